"""Which days and metrics a span has, mostly without unpacking its readings."""

import sqlite3
from contextlib import suppress
from datetime import date, timedelta

import msgspec

from sensorday.domain.frames import metric_of
from sensorday.domain.ranges import TimeRange, whole_days
from sensorday.domain.times import DAY, to_datetime
from sensorday.storage.columns.chunks import BadBytes, head_keys
from sensorday.storage.sqlite.damage import search_twice
from sensorday.storage.sqlite.log import ENTRY_JSON, Entry, metric_names_in
from sensorday.storage.sqlite.windows import CHUNKS_IN_SPAN, LOG_IN_DAYS, OVERLAPS, read_window, span_parameters

_EXTENTS = f"""
SELECT json_group_array(json_array(first_us, last_us)) FROM (
    SELECT first_us, last_us FROM {CHUNKS_IN_SPAN}
    UNION ALL SELECT log.first_us, log.last_us FROM {LOG_IN_DAYS} AND {OVERLAPS}
)"""
_HEADS = f"SELECT json_group_array(hex(head)) FROM (SELECT DISTINCT head FROM {CHUNKS_IN_SPAN})"
_ENTRIES_AT_ONCE = 64


def local_days(db: sqlite3.Connection, device_id: str, span: TimeRange) -> list[date]:
    """The ends of a chunk or log entry are readings, and prove their days. Only a day between two ends is looked up."""
    if span.start_us >= span.end_us:
        return []
    [text] = search_twice(db, _EXTENTS, span_parameters(device_id, span.start_us, span.end_us))
    proven: set[date] = set()
    possible: set[date] = set()
    for first_us, last_us in msgspec.json.decode(text, type=list[tuple[int, int]]):
        first = to_datetime(max(first_us, span.start_us), span.zone).date()
        last = to_datetime(min(last_us, span.end_us - 1), span.zone).date()
        proven.update(day for day, at in ((first, first_us), (last, last_us)) if span.start_us <= at < span.end_us)
        possible.update(first + timedelta(days) for days in range((last - first).days + 1))
    for day in possible - proven:
        whole = whole_days(day, day, span.zone)
        window = read_window(db, device_id, max(whole.start_us, span.start_us), min(whole.end_us, span.end_us))
        if len(window.readings(lambda _: False)):
            proven.add(day)
    return sorted(proven)


def stored_metrics(db: sqlite3.Connection, device_id: str, span: TimeRange, names: set[str]) -> set[str]:
    """Those of `names` that the span's whole UTC days have. Amid damage all of them, so that a delete goes on."""
    if span.start_us >= span.end_us:
        return set()
    asked = span_parameters(device_id, span.first_day * DAY, (span.last_day + 1) * DAY)
    with suppress(BadBytes), db:
        db.execute("BEGIN")
        heads = msgspec.json.decode(search_twice(db, _HEADS, asked)[0], type=list[str])
        unseen = names - {metric_of(key) for head in heads for key in head_keys(bytes.fromhex(head))}
        entries = db.execute(f"SELECT {ENTRY_JSON} FROM {LOG_IN_DAYS} AND ?2 < ?3", asked)
        while unseen and (rows := entries.fetchmany(_ENTRIES_AT_ONCE)):
            unseen -= metric_names_in([msgspec.json.decode(text, type=Entry) for [text] in rows])
        entries.close()
        return names - unseen
    return names
