"""Opens the embedded store, which it creates or migrates if need be. One process at a time writes to a data folder.

A second `serve` would take the first one's address file and raise its alerts again, and SQLite before 3.51.3 can lose
a commit when two processes write and checkpoint at once.
"""

import logging
import os
import sqlite3
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from sensorday.core.errors import Misconfigured
from sensorday.store.layout import FORMAT_VERSION
from sensorday.store.sqlite.connections import connect, is_damage
from sensorday.store.sqlite.migration import migrate_from_1, migrate_from_2, stored_format
from sensorday.store.sqlite.schema import create_tables, wrong_definitions
from sensorday.store.sqlite.table import SqliteTable

log = logging.getLogger(__name__)

_LOCK, _OWNER = "owner.lock", "owner"
# A service that is being restarted may still be closing its store, and a backup owns the folder for a moment.
_WAIT_SECONDS = 2.0


class FolderInUse(Misconfigured):
    def __init__(self, folder: Path) -> None:
        self.command, process = "serve", ""
        with suppress(OSError, ValueError):
            self.command, number = (folder / _OWNER).read_text().split()
            process = f" (process {number})"
        remedy = "stop it first" if self.command == "serve" else "wait until it is done"
        super().__init__(
            f"another `sensorday {self.command}`{process} is using the data folder {folder}; "
            f"{remedy}, or set SENSORDAY_DATA_DIR to another folder"
        )


@contextmanager
def own_folder(folder: Path, command: str) -> Iterator[None]:
    """Raises `FolderInUse`. The system frees the lock when its process ends, however it ends."""
    lock = FileLock(folder / _LOCK, mode=0o600)
    try:
        try:
            lock.acquire(0)
        except Timeout:
            lock.acquire(0 if FolderInUse(folder).command == "serve" != command else _WAIT_SECONDS)
    except Timeout:
        raise FolderInUse(folder) from None
    except OSError as error:
        raise Misconfigured(
            f"cannot write in {folder} ({error.strerror}); check its permissions, or set SENSORDAY_DATA_DIR"
        ) from None
    try:
        with suppress(OSError):  # The disk may be full.
            (folder / _OWNER).touch(0o600)
            (folder / _OWNER).write_text(f"{command} {os.getpid()}\n")
        _give_to_folder_owner(folder)
        yield
    finally:
        with suppress(OSError):
            (folder / _OWNER).unlink()
        lock.release()


def _give_to_folder_owner(folder: Path) -> None:
    """A command that root runs must not lock the service's user out."""
    with suppress(OSError, AttributeError):
        os.chown(folder / _LOCK, folder.stat().st_uid, -1, follow_symlinks=False)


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
        _mend_definitions(db)


def _mend_definitions(db: sqlite3.Connection) -> None:
    """A new `schema_version` makes a running service read them again, where it would keep the wrong ones."""
    for name, sql in wrong_definitions(db).items():
        if db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchall():
            db.executescript("PRAGMA writable_schema = ON; BEGIN IMMEDIATE")
            db.execute("UPDATE sqlite_master SET sql = ? WHERE name = ?", (sql, name))
            [version] = db.execute("PRAGMA schema_version").fetchone()
            db.execute(f"PRAGMA schema_version = {version + 1}")
            db.commit()
            log.warning("the database's definition of %s was damaged; it was mended, but the disk may be failing", name)
