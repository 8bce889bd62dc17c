"""`sensorday import http://HOST:8086 --database DB`, which sends a database's points to the service's own `/write`."""

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from typing import Any

from sensorday.cli.import_run import RemoteService, print_facts, print_lines, reach_service, with_naming_rule
from sensorday.cli.output import progress_bar
from sensorday.core.errors import Invalid, SensordayError, amount, shown
from sensorday.core.names import check_device_id
from sensorday.core.readings import Rejection
from sensorday.core.times import DAY, format_time, now_us, parse_time, to_us
from sensorday.imports.model import FileRow, FileSettings
from sensorday.imports.options import Options, listed
from sensorday.imports.run.batches import stored_before
from sensorday.imports.run.plan import metric_facts
from sensorday.imports.run.survey import Survey
from sensorday.imports.sources.influx_database import InfluxDatabase, InfluxServer
from sensorday.ingest.formats.line_protocol import name_series, read_lines
from sensorday.ingest.formats.series_names import bucket_name, fitted
from sensorday.ingest.formats.values import warnings_left

_MAX_REASONS = 30


@dataclass(slots=True)
class _Tally:
    stored: int = 0
    already_stored: int = 0
    conflicting: int = 0
    refused: int = 0
    values_lost: int = 0
    """Left out of points that were otherwise stored."""
    reasons: Counter[tuple[str, str]] = field(default_factory=Counter)
    examples: dict[tuple[str, str], str] = field(default_factory=dict)

    def note(self, kind: str, reason: str, line: str) -> None:
        self.refused += kind == "Refused"
        self.values_lost += " is not stored: " in reason
        if "pass precision=" in reason:  # InfluxDB's times are nanoseconds, whatever a sender meant.
            reason = "InfluxDB has it in 1970, as when a sender's clock or precision was wrong"
        key = kind, reason if (kind, reason) in self.reasons or len(self.reasons) < _MAX_REASONS else "other reasons"
        self.reasons[key] += 1
        self.examples.setdefault(key, line)

    def losses(self) -> str:
        values = f", {amount(self.values_lost, 'value')} left out" if self.values_lost else ""
        return f"{self.refused:,} refused{values}"

    def sentences(self) -> list[str]:
        return [
            f"{kind} {amount(count, 'point')} such as {shown(self.examples[kind, reason])}: {reason}"
            for (kind, reason), count in self.reasons.items()
        ]


def copy_database(
    address: str, options: Options, measurements: list[str], start: str | None, to: str | None, *, dry_run: bool
) -> bool:
    """False if points or values were refused. Raises a `SensordayError` for what stops the whole copy."""
    server = InfluxServer(address, options.database or "")
    if not options.database:
        names = listed(row[0] for row in server.rows("SHOW DATABASES") if row[0] != "_internal")
        raise Invalid(f"say which database to copy (--database NAME); {server.address} has {names or 'none'}")
    bucket, service = bucket_name(options.database), reach_service(is_needed=not dry_run)
    options = with_naming_rule(options, service)
    with progress_bar("Looking"):
        database = InfluxDatabase(server, measurements, _instant_ns(start), _instant_ns(to, is_end=True))
        devices, notes = _find_devices(database, options)
    if not database.span:
        raise Invalid(f"{shown(options.database)} has no points to copy; check --database, --from and --to")
    facts = [
        ("Database", f"{shown(options.database)} at {server.address}"),
        ("Measurements", listed(dict.fromkeys(one.name for one in database.measurements))),
        ("Devices", listed(devices)),
        ("Span", " to ".join(format_time(time_ns // 1000) for time_ns in database.span)),
    ]
    if dry_run or service is None:
        return _preview(database, options, facts, notes)
    print_facts(facts, notes)
    # It tells this copy from any other, so that the same command goes on with it.
    chosen = {"from": start, "to": to, "of": ",".join(sorted(measurements))}
    name = " ".join([f"{server.address} {options.database}", *(f"{key} {one}" for key, one in chosen.items() if one)])
    wanted = FileSettings({device_id: {} for device_id in devices}, {}, None, True, bucket)
    return _store(service, database, options, fitted(name), wanted)


def _instant_ns(text: str | None, *, is_end: bool = False) -> int | None:
    if text is None:
        return None
    is_date = re.fullmatch(r"\d{4}-\d\d-\d\d", text)
    time = parse_time(f"{text}T00:00" if is_date else text)
    if isinstance(time, datetime):
        time = to_us(time.replace(tzinfo=UTC) + timedelta(days=bool(is_date and is_end)))
    return time * 1000


def _find_devices(database: InfluxDatabase, options: Options) -> tuple[list[str], list[str]]:
    """Also gives a note on the measurements that are one device, though they have tags."""
    devices, untagged = set[str](), dict[str, set[str]]()
    for series in database.series():
        tags = {key: value for key, value in series.tags.items() if value}
        with suppress(Invalid):  # Its points are refused, each with the reason.
            device_id = name_series(options.device_tags, series.name, tags)[0] or options.own_device
            devices.add(device_id or check_device_id(series.name))
            if not device_id and tags:
                untagged.setdefault(series.name, set()).update(tags)
    note = (
        f"no tag names a device in {listed(untagged)}, so the measurement is the device, as in live lines; for a "
        f"device for each value of {listed(sorted(set().union(*untagged.values())))}, first start the service with "
        "SENSORDAY_DEVICE_TAGS set to that tag and every other that names a device"
    )
    return sorted(devices), [note] if untagged else []


def _preview(database: InfluxDatabase, options: Options, facts: list[tuple[str, str]], notes: list[str]) -> bool:
    survey, tally = Survey(), _Tally()
    with progress_bar("Checking") as show:
        for share_done, _, lines in (batch for window in database.windows() for batch in window.batches):
            drafts = read_lines("\n".join(lines).split("\n"), "ns", options.device_tags, options.own_device)
            for line, (_, draft) in zip(lines, drafts, strict=False):
                if isinstance(draft, Rejection) or isinstance(draft.time, Invalid):
                    tally.note("Refused", draft.reason if isinstance(draft, Rejection) else str(draft.time), line)
                    continue
                if isinstance(draft.time, int) and draft.time > now_us() + DAY:
                    tally.note("Refused", "its time is over 24 hours ahead", line)
                    continue
                draft.values |= draft.quoted or {}
                survey.add(FileRow(0, draft))
                for warning in warnings_left(draft, draft.quoted or ()):
                    tally.note("Note:", warning, line)
            show(share_done)
    print_facts([*facts, *metric_facts(survey)], notes)
    total = f"Dry run: {amount(survey.readings, 'reading')} to store, {tally.losses()}."
    print_lines([*tally.sentences(), total])
    return not (tally.refused or tally.values_lost)


def _store(service: RemoteService, database: InfluxDatabase, options: Options, name: str, wanted: FileSettings) -> bool:
    before: dict[str, Any] = {"added": 0, "refused": 0, "reached": None}
    if unfinished := service.resume(name):
        import_id, before = unfinished["id"], unfinished.get("progress", before)
    else:
        import_id, _ = service.start(name, wanted)
    print_lines([f"Import id: {import_id}"])
    if reached := before["reached"]:
        print_lines([f"Going on from {reached}, after {amount(before['added'], 'reading')} added."])
    tally, database_name = _Tally(refused=before["refused"]), (options.database or "").partition("/")[0]
    try:
        with progress_bar("Copying") as show:
            for window in database.windows(_instant_ns(reached)):
                for share_done, policy, lines in window.batches:
                    verdict = service.write(lines, bucket_name(database_name, policy), options.device_tags)
                    tally.stored += verdict.accepted
                    tally.already_stored += verdict.already_stored or 0
                    tally.conflicting += verdict.conflicting
                    for kind, notes in (("Refused", verdict.rejected), ("Note:", verdict.warnings)):
                        for note in notes:
                            tally.note(kind, note.reason, lines[note.index])
                    show(share_done, f"Copying: {amount(tally.stored, 'reading')}")
                added = before["added"] + tally.stored - tally.already_stored
                if window.end_ns is None:
                    service.finish(added)
                else:
                    service.note_progress(added, tally.refused, format_time(window.end_ns // 1000))
    except (SensordayError, KeyboardInterrupt):
        stopped = (
            f"Stopped after {amount(tally.stored, 'reading')}. The same command goes on from there. "
            f"Or take them back with `sensorday import --undo {import_id}`."
        )
        print_lines([*tally.sentences(), stopped])
        raise
    notes_at_end = (f"Note: {note}" for note in stored_before(tally.already_stored, tally.conflicting))
    total = f"{amount(tally.stored, 'more reading' if reached else 'reading')} stored, {tally.losses()}."
    print_lines([*notes_at_end, *tally.sentences(), total])
    return not (tally.refused or tally.values_lost)
