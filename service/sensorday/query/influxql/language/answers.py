"""Results in InfluxDB's shape of JSON, whole or in chunks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from typing import Any

import msgspec
import numpy as np

from sensorday.core.errors import Invalid, shown
from sensorday.core.times import format_time
from sensorday.query.influxql.language.parser import UNITS_NS
from sensorday.query.influxql.language.points import Array, as_objects
from sensorday.query.influxql.language.tables import AnswerTable

# Rows become text a few at a time, which bounds both the Python objects and how long other threads wait.
_CELLS_AT_ONCE = 20_000


@dataclass(slots=True)
class Result:
    """What one statement gave."""

    tables: list[AnswerTable] = field(default_factory=list)
    zone: tzinfo | None = None
    error: str | None = None


def epoch_unit(epoch: str | None) -> int | None:
    """Nanoseconds in the unit that times are written in. None: as RFC 3339."""
    if not epoch or epoch == "rfc3339":
        return None
    unit = {"n": "ns", "us": "u"}.get(epoch, epoch)
    if unit not in UNITS_NS or unit in "dw":
        raise Invalid(f"{shown(epoch)} is not an epoch; use ns, u, ms, s, m or h")
    return UNITS_NS[unit]


def as_json(results: Sequence[Result], unit_ns: int | None) -> bytes:
    shaped = [
        _result(number, result, [_series(table, slice(None), result, unit_ns) for table in result.tables])
        for number, result in enumerate(results)
    ]
    return msgspec.json.encode({"results": shaped}) + b"\n"


def as_json_chunks(results: Sequence[Result], unit_ns: int | None, chunk_rows: int) -> bytes:
    """A line for each series, or for each `chunk_rows` of its rows. `partial` says that more of it follows."""
    lines = []
    for number, result in enumerate(results):
        pieces = [(table, start) for table in result.tables for start in range(0, _length(table), chunk_rows)]
        for count, (table, start) in enumerate(pieces, 1):
            series = _series(table, slice(start, start + chunk_rows), result, unit_ns)
            if start + chunk_rows < _length(table):
                series["partial"] = True
            shaped = _result(number, result, [series]) | ({"partial": True} if count < len(pieces) else {})
            lines.append(msgspec.json.encode({"results": [shaped]}))
        if not pieces:
            lines.append(msgspec.json.encode({"results": [_result(number, result, [])]}))
    return b"\n".join([*lines, b""])


def _result(number: int, result: Result, series: list[dict[str, Any]]) -> dict[str, Any]:
    shaped = {"statement_id": number, "series": series or None, "error": result.error}
    return {key: value for key, value in shaped.items() if value is not None}


def _series(table: AnswerTable, rows: slice, result: Result, unit_ns: int | None) -> dict[str, Any]:
    pieces = [msgspec.json.encode(piece)[1:-1] for piece in _rows(table, rows, result.zone, unit_ns)]
    values = msgspec.Raw(b"[" + b",".join(pieces) + b"]")
    shaped = {"name": table.name, "tags": table.tags, "columns": table.column_names}
    return {key: value for key, value in shaped.items() if value} | {"values": values}


def _length(table: AnswerTable) -> int:
    return len(table.columns[0])


def _rows(table: AnswerTable, rows: slice, zone: tzinfo | None, unit_ns: int | None) -> Iterator[list[tuple[Any, ...]]]:
    first, end, _ = rows.indices(_length(table))
    step = _CELLS_AT_ONCE // len(table.column_names) + 1
    for start in range(first, end, step):
        piece = slice(start, min(start + step, end))
        columns = [as_objects(column[piece]).tolist() for column in table.columns]
        times = [] if table.times is None else [_times(table.times[piece], zone, unit_ns)]
        yield list(zip(*times, *columns, strict=True))


def _times(times: Array, zone: tzinfo | None, unit_ns: int | None) -> list[Any]:
    if unit_ns:
        return list((np.abs(times) // unit_ns * np.sign(times)).tolist())
    if zone in (None, UTC):
        return [text.rstrip("0").rstrip(".") + "Z" for text in np.datetime_as_string(times.astype("M8[ns]")).tolist()]
    return [_local_time(time_ns, zone or UTC) for time_ns in times.tolist()]


def _local_time(time_ns: int, zone: tzinfo) -> str:
    seconds, fraction = divmod(time_ns, 10**9)
    text = format_time(seconds * 10**6, zone)
    return text[:19] + f".{fraction:09}".rstrip("0").rstrip(".") + text[19:].replace("+00:00", "Z")
