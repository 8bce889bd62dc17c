"""Keeps the database file current: what was committed to the write-ahead log is copied into it when writes pause."""

import sqlite3
from contextlib import suppress
from time import monotonic

from sensorday.store.sqlite.connections import BUSY_SECONDS

_IDLE_SECONDS = 1.0
# A checkpoint writes each changed page a second time. To spare flash memory, a pause brings one only once a minute in
# the long run. Records alone, a few readings and a batch each have their own allowance, since the jobs write a record
# every few seconds, and a fleet a few readings, which would leave nothing for the next kind.
_EVERY_SECONDS = 60.0
_BURST = 10
_BATCH_READINGS = 100


class Checkpoints:
    """For the thread that writes."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db
        self._first_write: float | None = None
        self._last_write = float("-inf")
        self._paid_until = [float("-inf")] * 3
        self._readings = 0

    @property
    def _kind(self) -> int:
        return (self._readings > 0) + (self._readings >= _BATCH_READINGS)

    def note_write(self, readings: int) -> None:
        self._readings += readings
        self._last_write = monotonic()
        if self._first_write is None:
            self._first_write = self._last_write

    def seconds_until_due(self) -> float | None:
        """None if the file is current."""
        if self._first_write is None:
            return None
        allowed = self._paid_until[self._kind] - (_BURST - 1) * _EVERY_SECONDS
        when_idle = max(self._last_write + _IDLE_SECONDS, allowed)
        return max(0, min(when_idle, self._first_write + _EVERY_SECONDS) - monotonic())

    def run(self) -> None:
        """If a reader is in the way or the disk is full, the log keeps its pages and it is tried again."""
        self._paid_until[self._kind] = max(self._paid_until[self._kind], monotonic()) + _EVERY_SECONDS
        self._first_write = self._last_write = monotonic()
        with suppress(sqlite3.DatabaseError):
            self._db.execute("PRAGMA busy_timeout = 0")
            try:
                is_busy, pages, copied = self._db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
            finally:
                self._db.execute(f"PRAGMA busy_timeout = {BUSY_SECONDS * 1000:.0f}")
            if not is_busy and pages == copied:
                self._first_write, self._readings = None, 0
