"""The embedded store's file: reads on a pool of threads, and writes through the one thread that commits."""

import asyncio
import sqlite3
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeVar

import msgspec

from sensorday.core.time_budget import current_budget
from sensorday.store.ports import TableStats
from sensorday.store.sqlite.connections import DamagedFile, KnownDamage, connect, unavailable
from sensorday.store.sqlite.writer import Writer

T = TypeVar("T")

# Enough that a look-up of one item seldom waits behind pages.
_READ_THREADS = 4
# Free pages that stay in the file for each day with a log, which will soon need them again.
_SPARE_PAGES = 32
_PAGES_AT_ONCE = 2_048
_SURPLUS = f"SELECT freelist_count - {_SPARE_PAGES} * (SELECT count(*) FROM log_days) FROM pragma_freelist_count"


class Database:
    def __init__(self, path: Path, stats: TableStats) -> None:
        self.path = path
        self.stats = stats
        self.damage = KnownDamage(stats)
        self.writer = Writer(path, stats, self.damage)
        self._readers = ThreadPoolExecutor(_READ_THREADS, "sqlite-read")
        self._connections: dict[int, sqlite3.Connection] = {}

    async def read(self, read: Callable[[sqlite3.Connection], T], items: int = 1) -> T:
        """Never on the event loop, however small the read: a stalled disk would stall the whole process."""

        def run() -> T:
            thread = threading.get_ident()
            if thread not in self._connections:
                self._connections[thread] = connect(self.path)
            return read(self._connections[thread])

        with self.damage.noting():
            try:
                with current_budget() as budget:
                    result = await asyncio.get_running_loop().run_in_executor(self._readers, run)
            except sqlite3.DatabaseError as error:
                raise unavailable(error) from error
            except msgspec.DecodeError as error:
                raise DamagedFile(error) from error
        budget.note_progress(items)
        return result

    async def release_space(self, most_pages: int = _PAGES_AT_ONCE) -> bool:
        """Gives some free pages back to the file system. True if it did."""
        [surplus] = await self.read(lambda db: db.execute(_SURPLUS).fetchone())
        if surplus <= 0:
            return False
        await self.writer.run_alone(f"PRAGMA incremental_vacuum({min(surplus, most_pages, _PAGES_AT_ONCE)})")
        return bool((await self.read(lambda db: db.execute(_SURPLUS).fetchone()))[0] < surplus)

    async def close(self) -> None:
        await asyncio.to_thread(self._readers.shutdown)
        for connection in self._connections.values():
            connection.close()
        await self.writer.close()
