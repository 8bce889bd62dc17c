"""Opening a SQLite connection, and wording its errors."""

import sqlite3
import zlib
from pathlib import Path

from sensorday.core.errors import Unavailable
from sensorday.store.objects.folder import DISK_FULL
from sensorday.store.sqlite.damage import CopiesDiffer, DamagedFile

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
