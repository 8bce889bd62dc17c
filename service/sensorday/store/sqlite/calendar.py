"""Where a device's readings lie, which metrics they have and whether they have changed, without unpacking them."""

import sqlite3
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from sensorday.core.frames import metric_of
from sensorday.core.ranges import TimeRange
from sensorday.core.times import DAY
from sensorday.store.codec.chunks import BadBytes, head_keys
from sensorday.store.sqlite.connections import DamagedDay, check_log, search_twice
from sensorday.store.sqlite.log import ENTRY_JSON, Entry, metric_names_in
from sensorday.store.sqlite.schema import CHUNKS, LOG_DAYS, LOG_OF_DAY
from sensorday.store.sqlite.windows import CHUNKS_IN_SPAN, LOG_DAYS_IN_SPAN, LOG_IN_DAYS, OVERLAPS, span_parameters

_EXTENTS = f"""
SELECT json_group_array(json_array(first_us, last_us)) FROM (
    SELECT first_us, last_us FROM {CHUNKS_IN_SPAN}
    UNION ALL SELECT log.first_us, log.last_us FROM {LOG_IN_DAYS} AND {OVERLAPS}
)"""
_HEADS = f"SELECT json_group_array(hex(head)) FROM (SELECT DISTINCT head FROM {CHUNKS_IN_SPAN})"
_ENTRIES_AT_ONCE = 64
_DAYS = f"""SELECT (SELECT json_group_array(last_us) FROM {CHUNKS_IN_SPAN}),
    (SELECT json_group_array(day) FROM {LOG_DAYS_IN_SPAN})"""

# Chunks' ids are never used again. A day's log changes only at its ends, where checksums tell ids that are used again.
_LOG_END = f"(SELECT log.id || ' ' || checksum FROM log WHERE {LOG_OF_DAY} ORDER BY log.id {{}} LIMIT 1)"
_STAMPS = f"""
SELECT json_group_object(key, (
    SELECT count(*) || ' ' || coalesce(max(chunks.id), 0) FROM {CHUNKS}
    WHERE device = json_extract(asked.value, '$[0]') AND last_us >= json_extract(asked.value, '$[1]')
) || (
    SELECT coalesce(group_concat(' ' || {_LOG_END.format("ASC")} || ' ' || {_LOG_END.format("DESC")}), '')
    FROM {LOG_DAYS} WHERE device = json_extract(asked.value, '$[0]') AND day >= json_extract(asked.value, '$[2]')
)) FROM json_each(?) AS asked"""


def extents(db: sqlite3.Connection, device_id: str, span: TimeRange) -> list[tuple[int, int]]:
    """The first and the last instant of each chunk and log entry that overlaps the span."""
    check_log(db, device_id, span.first_day, span.last_day)
    [text] = search_twice(db, _EXTENTS, span_parameters(device_id, span.start_us, span.end_us))
    return msgspec.json.decode(text, type=list[tuple[int, int]])


def stamps(db: sqlite3.Connection, spans: Sequence[tuple[str, int]]) -> list[str]:
    asked = msgspec.json.encode([(device_id, from_us, from_us // DAY) for device_id, from_us in spans])
    found = msgspec.json.decode(db.execute(_STAMPS, (asked.decode(),)).fetchone()[0], type=dict[int, str])
    return [found[place] for place in range(len(spans))]


def stored_days(db: sqlite3.Connection, device_id: str, span: TimeRange) -> list[int]:
    """The UTC days on which a span has something stored, damaged or not."""
    found = search_twice(db, _DAYS, span_parameters(device_id, span.start_us, span.end_us))
    sealed, logged = (msgspec.json.decode(text, type=list[int]) for text in found)
    return sorted({time_us // DAY for time_us in sealed}.union(logged)) if span.start_us < span.end_us else []


def stored_metrics(db: sqlite3.Connection, device_id: str, span: TimeRange, names: set[str]) -> set[str]:
    """Those of `names` that the span's whole UTC days have. Amid damage all of them, so that a delete goes on."""
    if span.start_us >= span.end_us:
        return set()
    asked = span_parameters(device_id, span.first_day * DAY, (span.last_day + 1) * DAY)
    with suppress(BadBytes, DamagedDay), db:
        db.execute("BEGIN")
        check_log(db, device_id, span.first_day, span.last_day)
        heads = msgspec.json.decode(search_twice(db, _HEADS, asked)[0], type=list[str])
        unseen = names - {metric_of(key) for head in heads for key in head_keys(bytes.fromhex(head))}
        entries = db.execute(f"SELECT {ENTRY_JSON} FROM {LOG_IN_DAYS} AND ?2 < ?3", asked)
        while unseen and (rows := entries.fetchmany(_ENTRIES_AT_ONCE)):
            unseen -= metric_names_in([msgspec.json.decode(text, type=Entry) for [text] in rows])
        entries.close()
        return names - unseen
    return names
