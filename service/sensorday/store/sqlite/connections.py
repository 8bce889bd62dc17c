"""Connections to the embedded store and their errors. Damage is one wherever it is met, and `/readyz` tells of it."""

import logging
import sqlite3
import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from sensorday.core.errors import Damaged, Unavailable, shown
from sensorday.store.codec.chunks import BadBytes
from sensorday.store.layout import date_key
from sensorday.store.objects.folder import DISK_FULL
from sensorday.store.ports import TableStats
from sensorday.store.sqlite.schema import LOG_DAYS, LOG_IS_DAMAGED

log = logging.getLogger(__name__)

WRONG_TOTAL = "its log entries do not add up to their total"


class DamagedFile(Damaged):
    def __init__(self, cause: object) -> None:
        remedy = "back up what is left, and restore that and the last whole backup into a new folder"
        super().__init__(f"the database is damaged ({cause})", remedy)


class CopiesDiffer(DamagedFile):
    """What is stored twice differs. Only a verification can tell which copy is wrong, and whether it can be mended."""


class DamagedDay(Damaged):
    def __init__(self, device_id: str, day: int, cause: object) -> None:
        fault = f"the readings of {shown(device_id)} on {date_key(day)} UTC are damaged ({cause})"
        super().__init__(fault, "delete that UTC day and restore a backup")
        self.key = device_id, day


@contextmanager
def reading_day(device_id: str, day: int) -> Iterator[None]:
    """Says whose bytes were bad."""
    try:
        yield
    except BadBytes as error:
        raise DamagedDay(device_id, day, error) from None


def search_twice(db: sqlite3.Connection, sql: str, parameters: Sequence[object]) -> Any:
    """The one row of a search through `schema.CHUNKS` and `schema.LOG_DAYS`, if their copies give the same."""
    of_both = f"SELECT * FROM ({sql}) UNION ALL SELECT * FROM ({sql.replace('_by_time', '_by_time_copy')})"
    found, copy = db.execute(of_both, parameters).fetchall()
    if found != copy:
        raise CopiesDiffer("an index differs from its copy")
    return found


def check_log(db: sqlite3.Connection, device_id: str, first_day: int, last_day: int) -> None:
    """Raises `DamagedDay` if a search of these days' logs could miss an entry."""
    sql = f"SELECT day FROM {LOG_DAYS} WHERE device = ? AND day BETWEEN ? AND ? AND {LOG_IS_DAMAGED} LIMIT 1"
    for [day] in db.execute(sql, (device_id, first_day, last_day)).fetchall():
        raise DamagedDay(device_id, day, WRONG_TOTAL)


class KnownDamage:
    def __init__(self, stats: TableStats) -> None:
        self.do_copies_differ = False
        """A read has seen that since the last verification."""
        self._stats = stats
        self._found: set[tuple[str, int] | None] = set()
        """Devices' days, and None for the file as a whole."""

    def __contains__(self, key: tuple[str, int]) -> bool:
        return key in self._found

    def note(self, error: Damaged) -> None:
        key = error.key if isinstance(error, DamagedDay) else None
        if isinstance(error, CopiesDiffer):
            self.do_copies_differ = True
        elif key not in self._found:
            self._found.add(key)
            self._stats.damaged = True
            log.error("%s", error)

    def note_verified(self, damage: Sequence[Damaged]) -> None:
        """Takes the result of a verification of the whole file."""
        for error in damage:
            self.note(error)
        self._stats.damaged = bool(self._found)

    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except Damaged as error:
            self.note(error)
            raise

    def forget(self, device_id: str, day: int) -> None:
        if (device_id, day) in self._found:
            self._found.remove((device_id, day))
            self._stats.damaged = bool(self._found)

    def check(self) -> None:
        """`/readyz` needs no token, so the message names no device."""
        if self._found:
            raise Damaged("the database is damaged", "do as it says")


# Another process may hold the write lock. A write may wait this long twice.
BUSY_SECONDS = 1.7


def connect(path: Path) -> sqlite3.Connection:
    db = sqlite3.connect(path, timeout=BUSY_SECONDS, isolation_level=None, check_same_thread=False)
    try:
        db.create_function("crc32", 1, zlib.crc32, deterministic=True)
        db.execute("PRAGMA synchronous = FULL")
        db.execute("PRAGMA fullfsync = ON")  # On macOS a plain sync stops at the drive's cache.
        db.execute("PRAGMA secure_delete = FAST")  # Debian's default writes zeros over every page that is freed.
    except UnicodeDecodeError:  # SQLite's message quotes the damaged schema.
        db.close()
        raise sqlite3.DatabaseError("malformed database schema") from None
    except BaseException:
        db.close()
        raise
    return db


def error_code(error: BaseException) -> int:
    return getattr(error, "sqlite_errorcode", 0) & 0xFF


def is_damage(error: Exception) -> bool:
    code = error_code(error)
    if isinstance(error, sqlite3.OperationalError) and code in (0, sqlite3.SQLITE_ERROR):
        # A damaged value that SQLite's JSON functions or Python's decoding refuse has no code of its own.
        return "JSON" in str(error) or "UTF-8" in str(error)
    return type(error) is sqlite3.DatabaseError


def unavailable(error: Exception) -> Unavailable:
    if isinstance(error, Unavailable):
        return error
    code = error_code(error)
    if code == sqlite3.SQLITE_FULL:
        return Unavailable(DISK_FULL)
    if code == sqlite3.SQLITE_BUSY:
        return Unavailable("another process holds the database's write lock; send the request again")
    if code == sqlite3.SQLITE_CONSTRAINT:
        return CopiesDiffer(error)
    if is_damage(error):
        return DamagedFile(error)
    return Unavailable(f"the database failed ({error}); check the disk and its free space, then send the request again")
