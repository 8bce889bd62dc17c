"""Keeps the database file current: what was committed to the write-ahead log is copied into it when writes pause."""

import sqlite3
from contextlib import suppress
from time import monotonic

from sensorday.storage.sqlite.connections import BUSY_SECONDS

_IDLE_SECONDS = 1.0
# A checkpoint writes each changed page a second time. To spare flash memory, there is one a minute in the long run.
_EVERY_SECONDS = 60.0
_BURST = 10
# A batch, whose loss from a copy would matter most, must not wait because small writes have used the burst up.
_BATCH_ITEMS = 100
_BATCH_BURST = 60


class Checkpoints:
    """For the thread that writes."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._first_write: float | None = None
        self._last_write = self._paid_until = float("-inf")
        self._items = 0

    def note_write(self, items: int) -> None:
        self._items += items
        self._last_write = monotonic()
        if self._first_write is None:
            self._first_write = self._last_write

    def seconds_until_due(self) -> float | None:
        """None if the file is current."""
        if self._first_write is None:
            return None
        burst = _BATCH_BURST if self._items >= _BATCH_ITEMS else _BURST
        when_idle = max(self._last_write + _IDLE_SECONDS, self._paid_until - (burst - 1) * _EVERY_SECONDS)
        return max(0, min(when_idle, self._first_write + _EVERY_SECONDS) - monotonic())

    def run(self) -> None:
        """If a reader is in the way or the disk is full, the log keeps its pages and it is tried again."""
        self._paid_until = max(self._paid_until, monotonic()) + _EVERY_SECONDS
        self._first_write = self._last_write = monotonic()
        self._items = 0
        with suppress(sqlite3.DatabaseError):
            self._db.execute("PRAGMA busy_timeout = 0")
            try:
                is_busy, pages, copied = self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            finally:
                self._db.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000:.0f}")
            if not is_busy and pages == copied:
                self._first_write = None
