"""The disk under the embedded store: its free space, and the reserve that lets a full one be emptied."""

import os
import shutil
import tempfile
import threading
from contextlib import suppress
from pathlib import Path
from time import monotonic
from typing import IO

from sensorday.store.disk_watch import DiskUse, margin_bytes, reserve_bytes
from sensorday.store.objects.folder import in_thread
from sensorday.store.sqlite.database import Database
from sensorday.store.sqlite.schema import PAGE_BYTES

# SQLite needs 32 KB to open the database at all. The rest is for a change of settings and the first delete.
_START_FILE, _START_BYTES = "reserve", 128 * 2**10
_COMPACTING_SECONDS = 1.0
_CHECKPOINT = "PRAGMA wal_checkpoint(TRUNCATE)"


def make_room_to_start(folder: Path) -> None:
    """For a disk that filled up while the service was stopped."""
    with suppress(OSError):
        if shutil.disk_usage(folder).free < _START_BYTES:
            (folder / _START_FILE).unlink()


class SqliteVolume:
    """The reserve is a file without a name. So it is in no copy of the folder, and is free for the next start."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._folder = database.path.parent
        self._reserve: IO[bytes] | None = None
        self._lock = threading.Lock()
        self._log_pages = 0

    async def limit_log(self) -> None:
        """Copying the write-ahead log into the file takes its size again, which the reserve has to cover."""
        total, free = await in_thread(self._room)
        pages = 1 if free < 2 * _START_BYTES else min(max(reserve_bytes(total) // 2 // PAGE_BYTES, 100), 16_000)
        if pages != self._log_pages:
            await self._database.writer.run_alone(f"PRAGMA wal_autocheckpoint = {pages}")
            self._log_pages = pages

    async def measure(self) -> DiskUse:
        return await in_thread(self._measure)

    async def take_reserve(self) -> None:
        await in_thread(self._take_reserve)
        await self.limit_log()

    async def release_reserve(self) -> None:
        await in_thread(self.close)

    async def compact(self) -> None:
        stop_at, has_more = monotonic() + _COMPACTING_SECONDS, True
        while has_more and monotonic() < stop_at:
            await self._database.writer.run_alone(_CHECKPOINT)
            # Freeing a page may move another, which goes through the write-ahead log with those that point to it.
            free_bytes = (await in_thread(lambda: shutil.disk_usage(self._folder))).free
            has_more = await self._database.release_space(max(1, free_bytes // (4 * PAGE_BYTES)))
        await self._database.writer.run_alone(_CHECKPOINT)

    def close(self) -> None:
        with self._lock:
            if self._reserve:
                self._reserve.close()
                self._reserve = None

    def _held_bytes(self) -> int:
        return os.fstat(self._reserve.fileno()).st_size if self._reserve else 0

    def _room(self) -> tuple[int, int]:
        """The disk's size, and its free bytes with the reserve."""
        with self._lock:
            total, _, free = shutil.disk_usage(self._folder)
            return total, free + self._held_bytes()

    def _measure(self) -> DiskUse:
        total, free = self._room()
        database_bytes = 0
        for suffix in ("", "-wal"):
            with suppress(FileNotFoundError):
                database_bytes += os.stat(f"{self._database.path}{suffix}").st_size
        return DiskUse(total, max(0, free - reserve_bytes(total)), database_bytes)

    def _take_reserve(self) -> None:
        with self._lock, suppress(OSError):
            total, _, free = shutil.disk_usage(self._folder)
            held, start_file = self._held_bytes(), self._folder / _START_FILE
            spare = free - margin_bytes(total) // 2
            if (size := min(reserve_bytes(total), held + spare)) > held:
                self._reserve = self._reserve or tempfile.TemporaryFile(dir=self._folder, buffering=0)  # noqa: SIM115
                _allocate(self._reserve, size)
            if spare - (size - held) > _START_BYTES and not start_file.exists():
                with open(os.open(start_file, os.O_CREAT | os.O_WRONLY, 0o600), "wb", buffering=0) as file:
                    _allocate(file, _START_BYTES)


def _allocate(file: IO[bytes], size_bytes: int) -> None:
    """Grows the file, where the system allows it without writing."""
    if hasattr(os, "posix_fallocate"):
        os.posix_fallocate(file.fileno(), 0, size_bytes)
    else:
        file.write(bytes(size_bytes - file.seek(0, os.SEEK_END)))
