"""Looking for damage in the whole file: lightly in the background, and in full for `sensorday check`."""

import asyncio
import sqlite3
import threading
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic
from typing import Any

from sensorday.domain.errors import Damaged, Unavailable, shown
from sensorday.domain.times import DAY, EARLIEST, LATEST
from sensorday.storage.columns.chunks import BadBytes, Chunk
from sensorday.storage.sqlite.connections import connect, unavailable
from sensorday.storage.sqlite.damage import DamagedDay, damaged_file
from sensorday.storage.sqlite.database import Database
from sensorday.storage.sqlite.log import Entry, decode_entries
from sensorday.storage.sqlite.schema import LOG_BITS

_SCRUB_SECONDS = 24 * 3600
_RETRY_SECONDS = 600
_ROWS_AT_ONCE = 64
_CHUNKS = "SELECT id, device, first_us, last_us, count, head, body FROM chunks WHERE id > ? ORDER BY id LIMIT ?"
_ENTRIES = f"""
SELECT log.id, device, day, first_us, last_us, checksum, hex(data) FROM log
LEFT JOIN log_days ON log_days.id = log.id >> {LOG_BITS} WHERE log.id > ? ORDER BY log.id LIMIT ?"""
_OVERLAPS = """
SELECT device, last_us FROM (
    SELECT device, first_us, last_us, lag(last_us) OVER (PARTITION BY device ORDER BY last_us) AS before FROM chunks
) WHERE first_us <= before"""


@dataclass(slots=True)
class Findings:
    damage: list[Damaged] = field(default_factory=list)
    records: int = 0
    chunks: int = 0
    readings: int = 0
    """In the chunks that were unpacked."""
    logged: int = 0
    """In the log entries that were unpacked, resends included."""


def verify_file(path: Path, *, in_full: bool, stop: threading.Event | None = None) -> Findings:
    """Checks the file's structure and every checksum. `in_full` also compares the indexes and unpacks everything.

    It may run beside a writer. Raises `Unavailable` for a fault that is not damage, and once `stop` is set.
    """
    findings = Findings()
    try:
        with closing(connect(path)) as db:
            if stop:
                db.set_progress_handler(stop.is_set, 1000)
            verdicts = db.execute("PRAGMA integrity_check(1)" if in_full else "PRAGMA quick_check(1)").fetchall()
            if verdicts != [("ok",)]:
                findings.damage.append(damaged_file(" ".join(verdicts[0][0].splitlines()[-1:])))
            _verify_chunks(db, findings, in_full)
            _verify_log(db, findings, in_full)
            _verify_records(db, findings)
    except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
        # Without a code, it is Python's own complaint of text that is not UTF-8.
        fault = unavailable(error) if hasattr(error, "sqlite_errorcode") else damaged_file(error)
        if not isinstance(fault, Damaged):
            raise fault from error
        findings.damage.append(fault)
    return findings


class Scrubber:
    """Verifies the file after the start and then daily, so that damage shows while backups still have the data."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._next_at = float("-inf")
        self._stop = threading.Event()
        self._task: asyncio.Task[None] | None = None

    def start_if_due(self) -> None:
        if monotonic() >= self._next_at and (self._task is None or self._task.done()):
            self._next_at = monotonic() + _SCRUB_SECONDS
            self._task = asyncio.create_task(self._run())

    async def close(self) -> None:
        self._stop.set()
        if self._task:
            await self._task

    async def _run(self) -> None:
        try:
            findings = await asyncio.to_thread(verify_file, self._database.path, in_full=False, stop=self._stop)
        except Unavailable:
            self._next_at = monotonic() + _RETRY_SECONDS
            return
        for error in findings.damage:
            self._database.damage.note(error)


def _rows(db: sqlite3.Connection, sql: str) -> Iterator[tuple[Any, ...]]:
    """In short transactions, since the write-ahead log grows for as long as one is open."""
    after = 0
    while rows := db.execute(sql, (after, _ROWS_AT_ONCE)).fetchall():
        yield from rows
        if rows[-1][0] <= after:
            return  # The tree is out of order, which SQLite's own check has reported.
        after = rows[-1][0]


def _verify_chunks(db: sqlite3.Connection, findings: Findings, in_full: bool) -> None:
    for chunk_id, device_id, first_us, last_us, count, head, body in _rows(db, _CHUNKS):
        findings.chunks += 1
        if list(map(type, (device_id, last_us, head, body))) != [str, int, bytes, bytes] or not _is_time(last_us):
            findings.damage.append(damaged_file(f"chunk {chunk_id} is unreadable"))
            continue
        try:
            if not in_full:
                Chunk(head, body).verify()
                continue
            times = Chunk(head, body).unpack().times
            findings.readings += len(times)
            if (times[0], times[-1], len(times)) != (first_us, last_us, count):
                raise BadBytes("a chunk is filed under other times than it holds")
        except BadBytes as error:
            findings.damage.append(DamagedDay(device_id, last_us // DAY, error))
    if in_full and not findings.damage:
        findings.damage += [DamagedDay(one, at // DAY, "two chunks overlap") for one, at in db.execute(_OVERLAPS)]


def _verify_log(db: sqlite3.Connection, findings: Findings, in_full: bool) -> None:
    for entry_id, device_id, day, first_us, last_us, checksum, text in _rows(db, _ENTRIES):
        if (type(device_id), type(day)) != (str, int) or not _is_time(day * DAY):
            findings.damage.append(damaged_file(f"log entry {entry_id} belongs to no device"))
            continue
        entry = Entry(entry_id, first_us, last_us, checksum, text)
        try:
            if not in_full:
                entry.data()
                continue
            times = decode_entries([entry])[0].times
            findings.logged += len(times)
            if (times.min(), times.max(), times.min() // DAY) != (first_us, last_us, day):
                raise BadBytes("a log entry is filed under other times than it holds")
        except BadBytes as error:
            findings.damage.append(DamagedDay(device_id, day, error))


def _verify_records(db: sqlite3.Connection, findings: Findings) -> None:
    [findings.records] = db.execute("SELECT count(*) FROM items").fetchone()
    for [pk] in db.execute("SELECT DISTINCT pk FROM items WHERE NOT json_valid(body)").fetchall():
        findings.damage.append(damaged_file(f"a record under {shown(pk)} is unreadable"))


def _is_time(time_us: int) -> bool:
    return EARLIEST - DAY <= time_us <= LATEST
