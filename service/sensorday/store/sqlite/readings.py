"""The embedded readings store: a log that takes every write, and compressed chunks that a job seals it into."""

import asyncio
import sqlite3
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Coroutine, Sequence
from functools import partial
from math import inf
from time import monotonic
from typing import Any, cast

import numpy as np
from cachetools import LRUCache

from sensorday.core.frames import Frame, Mask, metric_of
from sensorday.core.ranges import TimeRange
from sensorday.core.times import DAY
from sensorday.store.codec.ids import data_ids
from sensorday.store.engine import ReadingStore
from sensorday.store.filtering import matches
from sensorday.store.layout import data_id_time
from sensorday.store.ports import Batch, Objects, Table
from sensorday.store.reads import Read, ReadPart, Wanted
from sensorday.store.sqlite import calendar
from sensorday.store.sqlite.log import NewEntry, new_entries
from sensorday.store.sqlite.rewrite import Removal
from sensorday.store.sqlite.sealer import Sealer
from sensorday.store.sqlite.table import SqliteTable
from sensorday.store.sqlite.windows import Window, contents_mark, next_bounds, read_window

# A window is decoded on the event loop, and one of this weight holds up other requests for a few milliseconds.
_WINDOW_WEIGHT = 200_000
_WEIGHT_OF_A_READING = 8
_DELETE_SECONDS = 2.0
# A 1 Hz day of four metrics has 432,000, and each takes 8 to 16 bytes.
_MAX_CACHED_CELLS = 800_000
_CELLS_OF_AN_ARRAY = 100


class SqliteReadings(ReadingStore):
    """Other processes may read the same file while this one writes."""

    def __init__(self, table: Table, objects: Objects, clock: Callable[[], int]) -> None:
        """`table` is the `SqliteTable`, whose file the readings share."""
        self._database = cast(SqliteTable, table).database
        self._damage = self._database.damage
        self._clock = clock
        self._sealer = Sealer(self._database, objects, clock)
        self._cached: LRUCache[object, tuple[str, Frame]] = LRUCache(_MAX_CACHED_CELLS, lambda entry: _size(entry[1]))
        """The frames that were read last, since dashboards ask for the same day again and again."""

    def append(self, batches: Sequence[Batch]) -> Coroutine[Any, Any, None]:
        entries: list[NewEntry] = []
        count, now_us = 0, self._clock()
        for batch in batches:
            entries += new_entries(batch)
            count += len(batch.times)
            self._sealer.written[batch.device_id, batch.day] = now_us
        return self._database.writer.append(entries, count) if entries else asyncio.sleep(0)

    async def _outlines(self, device_id: str, span: TimeRange, wanted: Wanted) -> AsyncIterator[Frame]:
        def find(start_us: int, known: str | None, db: sqlite3.Connection) -> tuple[str, Window | None, int]:
            """No window while the file holds the very chunks and log entries that the cached frame was made from."""
            with db:
                db.execute("BEGIN")
                bounds = next_bounds(db, device_id, start_us, span.end_us, _WINDOW_WEIGHT)
                mark = contents_mark(db, device_id, *bounds)
                return mark, None if mark == known else read_window(db, device_id, *bounds), bounds[1]

        start_us = span.start_us
        while start_us < span.end_us:
            known, frame = self._cached.get(key := (device_id, start_us, span.end_us, wanted), (None, None))
            mark, window, start_us = await self._database.read(partial(find, start_us, known))
            if window:
                with self._damage.noting():
                    frame = window.readings(wanted).with_columns(wanted)
                if _size(frame) <= _MAX_CACHED_CELLS:
                    self._cached[key] = mark, frame
            assert frame is not None
            yield frame

    async def _parts(self, read: Read) -> AsyncGenerator[ReadPart]:
        """Windows grow, so a caller that stops early pays little."""

        def is_useful(keys: Sequence[str]) -> bool:
            return read.has_use_for(set(map(metric_of, keys)).__contains__)

        def find(start_us: int, end_us: int, weight: int, db: sqlite3.Connection) -> Window:
            asked = start_us, end_us, weight, read.descending, is_useful if read.any_of or read.all_of else None
            with db:
                db.execute("BEGIN")
                return read_window(db, read.device_id, *next_bounds(db, read.device_id, *asked))

        start_us, end_us = read.span.start_us, read.span.end_us
        weight = 1 + (read.size - 1) * _WEIGHT_OF_A_READING
        while start_us < end_us:
            weight = min(weight, read.most * _WEIGHT_OF_A_READING, _WINDOW_WEIGHT)
            window = await self._database.read(partial(find, start_us, end_us, weight))
            position = read.position_past(window.start_us, window.end_us)
            with self._damage.noting():
                items = window.few_items() if read.where is True else None
                frame = window.readings(read.wanted) if items is None else None
            if frame is None:
                yield ReadPart(items or [], position, len(items or ()))
            else:
                yield ReadPart(frame.where(matches(read.where, frame)), position, len(frame))
            start_us, end_us = (start_us, window.start_us) if read.descending else (window.end_us, end_us)
            weight = max(8 * weight, 200)

    async def _extents(self, device_id: str, span: TimeRange) -> tuple[Sequence[tuple[int, int]], list[int]]:
        """The ends of a chunk or a log entry are readings."""
        extents = await self._database.read(lambda db: calendar.extents(db, device_id, span))
        return extents, [time_us for extent in extents for time_us in extent]

    async def stamps(self, spans: Sequence[tuple[str, int]]) -> Sequence[str | None]:
        return await self._database.read(lambda db: calendar.stamps(db, spans), len(spans))

    async def metrics_in(self, device_id: str, span: TimeRange, names: Collection[str]) -> set[str]:
        return await self._database.read(lambda db: calendar.stored_metrics(db, device_id, span, set(names)))

    async def delete(self, device_id: str, span: TimeRange) -> tuple[int, bool]:
        days = await self._database.read(lambda db: calendar.stored_days(db, device_id, span))
        return await self._remove(device_id, days, Removal(span.start_us, span.end_us), monotonic() + _DELETE_SECONDS)

    async def delete_ids(self, device_id: str, data_ids: Collection[str]) -> int:
        return await self._remove_ids(device_id, data_ids, only_pictures=False)

    async def delete_pictures(self, device_id: str, data_ids: Collection[str]) -> int:
        return await self._remove_ids(device_id, data_ids, only_pictures=True)

    async def maintain(self) -> bool:
        has_more = await self._sealer.step()
        return await self._database.release_space() or has_more

    async def close(self) -> None:
        """Nothing is left for later."""

    async def _remove_ids(self, device_id: str, data_ids: Collection[str], *, only_pictures: bool) -> int:
        times = {data_id: time_us for data_id in data_ids if (time_us := data_id_time(data_id)) is not None}
        if not times:
            return 0
        removal = Removal(min(times.values()), max(times.values()) + 1, partial(_has_one_of, times), only_pictures)
        return (await self._remove(device_id, sorted({at // DAY for at in times.values()}), removal, inf))[0]

    async def _remove(self, device_id: str, days: list[int], removal: Removal, stop_at: float) -> tuple[int, bool]:
        deleted, left = 0, [(device_id, day) for day in days]
        while left and not (deleted and monotonic() >= stop_at):
            count, left = await self._sealer.rewrite(left, removal)
            deleted += count
        return deleted, not left


def _size(frame: Frame) -> int:
    return frame.count_cells() + _CELLS_OF_AN_ARRAY * (1 + len(frame.columns))


def _has_one_of(times: dict[str, int], readings: Frame) -> Mask:
    """Marks the readings with these dataIds, which are given with their times."""
    mask = np.isin(readings.times, list(times.values()))
    mask[mask] = [data_id in times for data_id in data_ids(readings.take(np.flatnonzero(mask)))]
    return mask
