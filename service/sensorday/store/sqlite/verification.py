"""Looking for damage in the whole file, and mending what is stored twice."""

import asyncio
import logging
import sqlite3
import threading
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from time import monotonic
from typing import Any

from sensorday.core.errors import Damaged, Unavailable
from sensorday.core.time_budget import use_budget
from sensorday.core.times import DAY, EARLIEST, LATEST
from sensorday.store.codec.chunks import BadBytes, Chunk
from sensorday.store.sqlite.connections import WRONG_TOTAL, DamagedDay, DamagedFile, connect, is_damage, unavailable
from sensorday.store.sqlite.database import Database
from sensorday.store.sqlite.log import Entry, decode_entries
from sensorday.store.sqlite.schema import (
    LOG_BITS,
    LOG_IS_DAMAGED,
    RECORD_CHECKSUM,
    RECORD_TABLES,
    TOTAL_ID,
    wrong_definitions,
)

log = logging.getLogger(__name__)

_EVERY_SECONDS = 24 * 3600
_RETRY_SECONDS = 600
_MENDING_SECONDS = 600
_ROWS_AT_ONCE = 64
_BROKEN_TREE = "***"
"""SQLite's verdict on a page or the order of a tree begins with this, unlike that on a row or its index entry."""

_CHUNKS = "SELECT id, device, first_us, last_us, count, head, body FROM chunks WHERE id > ? ORDER BY id LIMIT ?"
_ENTRIES = f"""
SELECT log.id, device, day, first_us, last_us, checksum, hex(data)
FROM log LEFT JOIN log_days ON log_days.id = log.id >> {LOG_BITS}
WHERE log.id > ? AND log.id IS NOT {TOTAL_ID} ORDER BY log.id LIMIT ?"""
_WRONG_TOTALS = f"SELECT id, device, day FROM log_days WHERE id > ? AND {LOG_IS_DAMAGED} ORDER BY id LIMIT ?"
_OVERLAPS = """
SELECT device, last_us FROM (
    SELECT device, first_us, last_us, lag(last_us) OVER (PARTITION BY device ORDER BY last_us) AS before FROM chunks
) WHERE first_us <= before"""
# A checksum is a call into Python, so unless ?1 is set, only records that differ from their copy get one.
_RECORDS = f"""
SELECT count(*), count(*) >= (SELECT count(*) FROM {{other}}) AND NOT total(CASE WHEN ?1 OR NOT EXISTS (
    SELECT 1 FROM {{other}} WHERE (pk, sk, body, checksum) = (one.pk, one.sk, one.body, one.checksum)
) THEN checksum IS NOT {RECORD_CHECKSUM} OR NOT json_valid(body) END) FROM {{table}} AS one"""


class DamagedCopy(Damaged):
    """Damage that `sql` mends from what is whole."""

    def __init__(self, name: str, sql: str) -> None:
        super().__init__(f"{name} is damaged, and its copy is whole", "start the service anew, which mends it")
        self.sql = sql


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
    """Checks the file's structure, its indexes and its checksums. `in_full` also unpacks everything.

    It may run beside a writer. Raises `Unavailable` for a fault that is not damage, and once `stop` is set.
    """
    findings = Findings()
    with _noting(findings.damage), closing(connect(path)) as db:
        if stop:
            db.set_progress_handler(stop.is_set, 1000)
        findings.damage += map(DamagedFile, _verdicts(db, "sqlite_master")[:1])  # That covers the free pages.
        if db.execute("SELECT 1 FROM sqlite_master WHERE name = 'broken_chunks'").fetchall():
            findings.damage.append(DamagedFile("it had a broken page before its upgrade"))
        if wrong := wrong_definitions(db):
            return Findings([*findings.damage, DamagedFile(f"its definition of {min(wrong)} is wrong or missing")])
        for verify in (_verify_records, _verify_log, _verify_chunks):
            with _noting(findings.damage):
                verify(db, findings, in_full)
    return findings


@asynccontextmanager
async def verifying(database: Database) -> AsyncIterator[None]:
    """Verifies the file at once and then daily, so that damage shows while backups still have the data."""
    stop, damage = threading.Event(), database.damage

    async def verify_and_mend() -> bool:
        """True if it mended something."""
        found = (await asyncio.to_thread(verify_file, database.path, in_full=False, stop=stop)).damage
        left = [one for one in found if not (isinstance(one, DamagedCopy) and await _mend(database, one))]
        damage.note_verified(left)
        return len(left) < len(found)

    async def run() -> None:
        while True:
            due, was_asked = monotonic() + _EVERY_SECONDS, damage.do_copies_differ
            try:
                is_in_vain = not await verify_and_mend() and was_asked
            except Unavailable:
                due, is_in_vain = 0, True
            damage.do_copies_differ = False
            await asyncio.sleep(_RETRY_SECONDS if is_in_vain else 0)
            while monotonic() < due and not damage.do_copies_differ:  # noqa: ASYNC110
                await asyncio.sleep(1)

    database.stats.damaged = database.stats.damaged or None
    task = asyncio.create_task(run())
    try:
        yield
    finally:
        stop.set()
        task.cancel()


async def _mend(database: Database, copy: DamagedCopy) -> bool:
    with suppress(Unavailable), use_budget(_MENDING_SECONDS):
        await database.writer.run_alone(f"BEGIN IMMEDIATE; {copy.sql}; COMMIT")
        log.warning("%s; it was mended, but the disk may be failing", copy.fault)
        return True
    return False


@contextmanager
def _noting(damage: list[Damaged]) -> Iterator[None]:
    try:
        yield
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise unavailable(error) from error
        damage.append(DamagedFile(error))


def _verdicts(db: sqlite3.Connection, table: str, pragma: str = "integrity_check") -> list[str]:
    """SQLite's own complaints of a table and its indexes, each on one line."""
    try:
        found = db.execute(f"PRAGMA {pragma}({table})").fetchall()
    except sqlite3.DatabaseError as error:
        if not is_damage(error):
            raise
        return [f"{_BROKEN_TREE} {error}"]
    return [" ".join(verdict.splitlines()[:2]) for [verdict] in found if verdict != "ok"]


def _rows(db: sqlite3.Connection, sql: str) -> Iterator[tuple[Any, ...]]:
    """In short transactions, since the write-ahead log grows for as long as one is open."""
    after = 0
    while rows := db.execute(sql, (after, _ROWS_AT_ONCE)).fetchall():
        yield from rows
        if rows[-1][0] <= after:
            return  # The tree is out of order, which SQLite's own check has reported.
        after = rows[-1][0]


def _verify_records(db: sqlite3.Connection, findings: Findings, in_full: bool) -> None:
    faulty = []
    for table, other in (RECORD_TABLES, RECORD_TABLES[::-1]):
        # Emptying a broken tree could free the pages of another, so that is never mended.
        if broken := [one for one in _verdicts(db, table, "quick_check") if one.startswith(_BROKEN_TREE)]:
            findings.damage.append(DamagedFile(broken[0]))
            return
        findings.records, is_whole = db.execute(_RECORDS.format(table=table, other=other), (in_full,)).fetchone()
        if not is_whole or _verdicts(db, table):
            sql = f"DELETE FROM {table}; INSERT INTO {table} SELECT * FROM {other}"
            faulty.append(DamagedCopy(f"the table of records {table}", sql))
    findings.damage += faulty if len(faulty) < 2 else [DamagedFile("both copies of the records have faults")]


def _verify_indexes(db: sqlite3.Connection, table: str) -> Damaged | None:
    """An index is made anew only if the other agrees with the table."""
    if not (verdicts := _verdicts(db, table)):
        return None
    for index in (f"{table}_by_time", f"{table}_by_time_copy"):
        if all(one.endswith(f" index {index}") for one in verdicts):
            return DamagedCopy(f"the index {index}", f"REINDEX {index}")
    return DamagedFile(verdicts[0])


def _verify_chunks(db: sqlite3.Connection, findings: Findings, in_full: bool) -> None:
    of_indexes, before = _verify_indexes(db, "chunks"), len(findings.damage)
    for chunk_id, device_id, first_us, last_us, count, head, body in _rows(db, _CHUNKS):
        findings.chunks += 1
        if list(map(type, (last_us, head, body))) != [int, bytes, bytes] or not _is_day(device_id, last_us // DAY):
            findings.damage.append(DamagedFile(f"chunk {chunk_id} is unreadable"))
            continue
        try:
            if not (in_full or of_indexes):
                Chunk(head, body).verify()
                continue
            times = Chunk(head, body).unpack().times
            findings.readings += len(times)
            if (times[0], times[-1], len(times)) != (first_us, last_us, count):
                raise BadBytes("a chunk is filed under other times than it holds")
        except BadBytes as error:
            findings.damage.append(DamagedDay(device_id, last_us // DAY, error))
    if of_indexes:  # If a chunk is damaged too, it may be the index that is right.
        is_alone = len(findings.damage) == before
        findings.damage.append(of_indexes if is_alone else DamagedFile("the chunks differ from an index"))
    elif in_full and not findings.damage:
        findings.damage += [DamagedDay(one, at // DAY, "two chunks overlap") for one, at in db.execute(_OVERLAPS)]


def _verify_log(db: sqlite3.Connection, findings: Findings, in_full: bool) -> None:
    findings.damage += filter(None, [_verify_indexes(db, "log_days"), *map(DamagedFile, _verdicts(db, "log")[:1])])
    for _, device_id, day in _rows(db, _WRONG_TOTALS):
        is_named = _is_day(device_id, day)
        findings.damage.append(DamagedDay(device_id, day, WRONG_TOTAL) if is_named else DamagedFile(WRONG_TOTAL))
    for entry_id, device_id, day, first_us, last_us, checksum, text in _rows(db, _ENTRIES):
        if not _is_day(device_id, day):
            findings.damage.append(DamagedFile(f"log entry {entry_id} belongs to no device"))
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


def _is_day(device_id: object, day: object) -> bool:
    return type(device_id) is str and type(day) is int and EARLIEST - DAY <= day * DAY <= LATEST
