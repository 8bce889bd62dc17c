"""`sensorday export` and `sensorday report`, which write what the running service answers into a file."""

import csv
import sys
from collections.abc import Iterable, Iterator
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Annotated, Any, Literal, get_args

import msgspec
import typer

from sensorday.cli.client import Client, connect
from sensorday.cli.output import open_output, progress_bar
from sensorday.core.errors import Invalid, NotFound, Unavailable, amount, shown
from sensorday.core.names import device_path
from sensorday.query.export import CORRECTED_COLUMNS, FIXED_COLUMNS, INCOMPLETE, csv_header, csv_lines, unguard

_ROWS_AT_ONCE = 1000
_NDJSON_ENDINGS = (".ndjson", ".jsonl", ".json")
_BROKE_OFF = "the store failed during the export, so it is incomplete; run the command again"

ExportFormat = Literal["csv", "ndjson"]

_Range = dict[str, str]
"""The parameters `from`, `to` and `tz`."""

_Part = tuple[bytes, int, str]
"""Lines for the file, how many readings they hold, and the time of the last."""

# The service sends nothing until the report is whole, and on DynamoDB it may first have to pack every day.
_WAIT_SECONDS = 1800

ReportFormat = Literal["html", "csv", "json"]


def export(
    start: Annotated[str, typer.Option("--from", help="A date, an ISO instant or an epoch.")],
    to: Annotated[str | None, typer.Option(help="A date (included) or an instant (not). Default: now.")] = None,
    device: Annotated[list[str] | None, typer.Option(help="A device; repeat it for several.")] = None,
    group: Annotated[str | None, typer.Option(help="Every device of this group.")] = None,
    timezone: Annotated[str | None, typer.Option(help="For the days and CSV times. Default: each device's.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: standard output.")] = None,
    format: Annotated[ExportFormat | None, typer.Option(help="Default: by the file's ending, else csv.")] = None,
    corrected: Annotated[bool, typer.Option("--corrected", help="Apply valid ranges and calibration.")] = False,
) -> None:
    """Write readings as CSV or NDJSON, device after device."""
    if bool(device) == bool(group):
        raise Invalid("say what to export: --device ID, once or more, or --group NAME")
    format = format or ("ndjson" if output and output.suffix.lower() in _NDJSON_ENDINGS else "csv")
    is_ndjson = format == "ndjson"
    client = connect()
    members = (one["deviceId"] for one in client.listed("/v1/devices", "devices", group=group))
    if not (device_ids := list(dict.fromkeys(device or members))):
        raise NotFound(f"no device is in the group {shown(group)}; names are case-sensitive")
    is_hidden = output is None and sys.stdout.isatty()
    with progress_bar("Preparing", is_hidden=is_hidden, stays=True) as show:
        # This finds a mistyped device or range before anything is written.
        asked = {"from": start, "to": to, "tz": timezone}
        ranges: dict[str, _Range] = {}
        columns: set[str] = set()
        for done, device_id in enumerate(device_ids, 1):
            if pinned := _pinned_range(client, device_id, asked):
                ranges[device_id] = pinned
                columns.update(() if is_ndjson else _columns(client, device_id, pinned))
            show(done / len(device_ids))

    with progress_bar("Exporting", is_hidden=is_hidden, stays=True) as show:
        names, count, fixed = sorted(columns), 0, CORRECTED_COLUMNS if corrected else FIXED_COLUMNS
        wanted = {"format": format, "corrected": corrected or None}
        with open_output(output) as file:
            if not is_ndjson:
                file.write(csv_header(names, fixed))
            for done, (device_id, pinned) in enumerate(ranges.items()):
                with client.stream(_path(device_id), **pinned, **wanted) as answer:
                    lines = _lines(answer.iter_bytes())
                    parts = _ndjson_parts(lines) if is_ndjson else _csv_parts(lines, names, len(fixed))
                    for data, readings, reached in parts:
                        file.write(data)
                        count += readings
                        show((done + _share(pinned, reached)) / len(ranges))
                show((done + 1) / len(ranges))
    print(f"Exported {amount(count, 'reading')} of {amount(len(device_ids), 'device')}.", file=sys.stderr)


def _path(device_id: str) -> str:
    return device_path(device_id) + "/readings"


def _pinned_range(client: Client, device_id: str, asked: dict[str, Any]) -> _Range | None:
    """The range as instants, which stay put while the export runs. None if the device has no reading in it."""
    page = client.get(_path(device_id), **asked, limit=1)
    if not page["readings"] and page["nextCursor"] is None:
        return None
    return {"from": page["range"]["from"], "to": page["range"]["to"], "tz": page["range"]["timezone"]}


def _columns(client: Client, device_id: str, pinned: _Range) -> list[str]:
    with client.stream(_path(device_id), **pinned, format="csv") as answer:
        return _metric_names(next(_csv_rows(_lines(answer.iter_bytes()))))


def _metric_names(header: list[str], fixed: int = len(FIXED_COLUMNS)) -> list[str]:
    return [unguard(cell) for cell in header[fixed:]]


def _csv_rows(lines: Iterable[bytes]) -> Iterator[list[str]]:
    return csv.reader(line.decode() for line in lines)


def _lines(chunks: Iterable[bytes]) -> Iterator[bytes]:
    """Split at line feeds alone: text values may hold the other characters that Python takes for line ends."""
    rest = b""
    for chunk in chunks:
        *lines, rest = (rest + chunk).split(b"\n")
        yield from (line + b"\n" for line in lines)
    if rest:
        raise Unavailable(_BROKE_OFF)


def _ndjson_parts(lines: Iterator[bytes]) -> Iterator[_Part]:
    while part := list(islice(lines, _ROWS_AT_ONCE)):
        if part[-1].startswith(INCOMPLETE.encode()):
            raise Unavailable(_BROKE_OFF)
        yield b"".join(part), len(part), msgspec.json.decode(part[-1])["timestamp"]


def _csv_parts(lines: Iterator[bytes], names: list[str], fixed: int) -> Iterator[_Part]:
    """Moves one device's cells under the columns of all."""
    rows = _csv_rows(lines)
    own = {name: place for place, name in enumerate(_metric_names(next(rows), fixed), fixed)}
    if not own.keys() <= set(names):
        raise Unavailable("a device sent a new metric during the export; run the command again")
    places = [*range(fixed), *map(own.get, names)]
    while part := list(islice(rows, _ROWS_AT_ONCE)):
        if part[-1] == [INCOMPLETE]:
            raise Unavailable(_BROKE_OFF)
        moved = (["" if place is None else row[place] for place in places] for row in part)
        yield csv_lines(moved), len(part), part[-1][1]


def _share(pinned: _Range, timestamp: str) -> float:
    """How much of the range lies before the timestamp."""
    first, now, last = map(datetime.fromisoformat, (pinned["from"], timestamp, pinned["to"]))
    return (now - first) / (last - first)


def report(
    group: Annotated[str | None, typer.Option(help="Every device of this group.")] = None,
    device: Annotated[str | None, typer.Option(help="One device.")] = None,
    month: Annotated[str | None, typer.Option(help="A calendar month, as 2026-03.")] = None,
    date: Annotated[str | None, typer.Option(help="A calendar day, as 2026-03-01.")] = None,
    start: Annotated[str | None, typer.Option("--from", help="A date, an ISO instant or an epoch.")] = None,
    to: Annotated[str | None, typer.Option(help="A date (included) or an instant (not). Default: now.")] = None,
    timezone: Annotated[str | None, typer.Option(help="For the days and times. Default: each device's.")] = None,
    metric: Annotated[list[str] | None, typer.Option(help="Only this metric; repeat it for several.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: standard output.")] = None,
    format: Annotated[ReportFormat | None, typer.Option(help="Default: by the file's ending, else html.")] = None,
) -> None:
    """Write the record of a group or a device, for an inspector."""
    if bool(device) == bool(group):
        raise Invalid("say what the report is of: either --group NAME or --device ID")
    if bool(month) + bool(date) + bool(start) != 1 or (to and not start):
        raise Invalid("give one range: --month 2026-03, --date 2026-03-01, or --from with or without --to")
    ending = output.suffix.lower().removeprefix(".") if output else ""
    if ending == "pdf":
        raise Invalid("a report is not written as PDF; write it as .html, and print that to PDF from a browser")
    asked = {"group": group, "deviceId": device, "month": month, "date": date, "from": start, "to": to, "tz": timezone}
    parameters = {name: value for name, value in asked.items() if value}
    chosen = {"metric": metric or [], "format": format or (ending if ending in get_args(ReportFormat) else "html")}
    answer = connect().request("GET", "/v1/reports", params=parameters | chosen, timeout=_WAIT_SECONDS)
    with open_output(output) as file:
        file.write(answer.content)
