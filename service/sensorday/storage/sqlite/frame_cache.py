"""The frames that were read last, since dashboards ask for the same day again and again."""

import sqlite3
from collections.abc import Collection
from functools import partial

from cachetools import LRUCache

from sensorday.domain.frames import Frame, is_chosen
from sensorday.storage.sqlite.database import Database
from sensorday.storage.sqlite.windows import Window, contents_mark, next_bounds, read_window

# A 1 Hz day of four metrics has 432,000, and each takes 8 to 16 bytes.
_MAX_CELLS = 800_000
_CELLS_OF_AN_ARRAY = 100

_Key = tuple[str, int, int, frozenset[str] | None]


class FrameCache:
    """A frame is used again only while the file holds the very chunks and log entries that it was made from."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._frames: LRUCache[_Key, tuple[str, Frame]] = LRUCache(_MAX_CELLS, lambda entry: _size(entry[1]))

    async def next_frame(
        self, device_id: str, start_us: int, end_us: int, names: Collection[str] | None, weight: int
    ) -> tuple[Frame, int]:
        """The beginning of a span, up to about this weight, and the instant at which the rest begins."""
        key = device_id, start_us, end_us, None if names is None else frozenset(names)
        cached = self._frames.get(key)

        def read(db: sqlite3.Connection) -> tuple[str, Window | None, int]:
            with db:
                db.execute("BEGIN")
                bounds = next_bounds(db, device_id, start_us, end_us, weight)
                mark = contents_mark(db, device_id, *bounds)
                return mark, None if cached and cached[0] == mark else read_window(db, device_id, *bounds), bounds[1]

        mark, window, rest_us = await self._database.read(read)
        if window is None:
            assert cached
            return cached[1], rest_us
        with self._database.damage.noting():
            frame = window.readings(partial(is_chosen, names=names)).with_columns(partial(is_chosen, names=names))
        if _size(frame) <= _MAX_CELLS:
            self._frames[key] = mark, frame
        return frame, rest_us


def _size(frame: Frame) -> int:
    return frame.count_cells() + _CELLS_OF_AN_ARRAY * (1 + len(frame.columns))
