"""Opens the embedded store's file, which it creates or migrates if need be."""

import sqlite3
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing
from pathlib import Path

from filelock import FileLock, Timeout

from sensorday.core.errors import Misconfigured
from sensorday.store.layout import FORMAT_VERSION
from sensorday.store.sqlite.connections import connect, is_damage
from sensorday.store.sqlite.migration import migrate_from_1, migrate_from_2, stored_format
from sensorday.store.sqlite.schema import create_tables
from sensorday.store.sqlite.table import SqliteTable

_LOCK_SECONDS = 10


@asynccontextmanager
async def open_sqlite(path: Path) -> AsyncIterator[SqliteTable]:
    prepare_file(path)
    table = SqliteTable(path)
    try:
        yield table
    finally:
        await table.database.close()


def prepare_file(path: Path) -> None:
    """Raises `Misconfigured` unless the file is then of today's format."""
    try:
        # A migration replaces the file. A process that had opened the old one would pair it with the new one's WAL.
        with FileLock(path.with_name(path.name + ".lock"), timeout=_LOCK_SECONDS):
            _prepare(path)
    except Timeout:
        raise Misconfigured(f"another process is converting {path} to a new format; wait until it is done") from None
    except (OSError, sqlite3.DatabaseError) as error:
        remedy = "check its permissions and the free space, or set SENSORDAY_DATA_DIR"
        remedy = "it is damaged, so restore a backup into a new folder" if is_damage(error) else remedy
        raise Misconfigured(f"cannot open {path} ({error}); {remedy}") from error


def _prepare(path: Path) -> None:
    # Closing any descriptor of a database drops this process's locks on it, so an existing one is left alone.
    if not path.exists():
        path.touch(0o600)
    with closing(connect(path)) as db:
        if (version := stored_format(db)) is None:
            create_tables(db)
    if version == 1:
        migrate_from_1(path)
    elif version == 2:
        migrate_from_2(path)
    elif version not in (None, FORMAT_VERSION):
        raise Misconfigured(
            f"the store holds format {version} and this release reads up to {FORMAT_VERSION}; upgrade Sensorday"
        )
    with closing(connect(path)) as db:
        db.execute("PRAGMA journal_mode = WAL")
