"""The embedded readings store: a log that takes every write, and compressed chunks that a job seals it into."""

import sqlite3
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Sequence
from contextlib import aclosing
from datetime import date
from functools import partial
from time import monotonic
from typing import cast

import msgspec
import numpy as np

from sensorday.domain.frames import Frame, Mask, is_chosen
from sensorday.domain.ranges import TimeRange
from sensorday.domain.reading_table import ReadingTable
from sensorday.domain.readings import Reading
from sensorday.domain.selection import Selection
from sensorday.domain.times import DAY
from sensorday.storage.columns.ids import data_ids
from sensorday.storage.columns.items import to_readings
from sensorday.storage.filtering import filter_condition
from sensorday.storage.layout import data_id_time
from sensorday.storage.ports import Batch, Objects, Table
from sensorday.storage.sqlite.calendar import local_days, stored_metrics
from sensorday.storage.sqlite.damage import search_twice
from sensorday.storage.sqlite.frame_cache import FrameCache
from sensorday.storage.sqlite.latest import ANY_METRIC, LatestSearch
from sensorday.storage.sqlite.log import NewEntry, new_entries
from sensorday.storage.sqlite.pages import TABLE_WEIGHT, Pager, chunk_test, select, tables_of
from sensorday.storage.sqlite.rewrite import Removal
from sensorday.storage.sqlite.sealer import Sealer
from sensorday.storage.sqlite.table import SqliteTable
from sensorday.storage.sqlite.windows import (
    CHUNKS_IN_SPAN,
    LOG_DAYS_IN_SPAN,
    HeadTest,
    Window,
    next_window,
    read_window,
    span_parameters,
)

# A window is decoded on the event loop, and one of this weight holds up other requests for a few milliseconds.
_WINDOW_WEIGHT = 200_000
_WEIGHT_OF_A_READING = 8
_DELETE_SECONDS = 2.0

_DAYS_IN_SPAN = f"""
SELECT json_group_array(json_array(last_us, is_day)) FROM (
    SELECT * FROM (SELECT last_us, 0 AS is_day FROM {CHUNKS_IN_SPAN} ORDER BY last_us LIMIT ?6)
    UNION ALL SELECT * FROM (
        SELECT day, 1 FROM {LOG_DAYS_IN_SPAN} ORDER BY day LIMIT ?6
    )
)"""
_LISTED_AT_ONCE = 32


class SqliteReadings:
    """Other processes may read the same file while this one writes."""

    def __init__(self, table: Table, objects: Objects, clock: Callable[[], int]) -> None:
        """`table` is the `SqliteTable`, whose file the readings share."""
        self._database = cast(SqliteTable, table).database
        self._damage = self._database.damage
        self._clock = clock
        self._sealer = Sealer(self._database, objects, clock)
        self._frames = FrameCache(self._database)

    async def append(self, batches: Sequence[Batch]) -> None:
        entries: list[NewEntry] = []
        count, now_us = 0, self._clock()
        for batch in batches:
            entries += new_entries(batch)
            count += len(batch.times)
            self._sealer.written[batch.device_id, batch.day] = now_us
        if entries:
            await self._database.writer.append(entries, count)

    async def get(self, device_id: str, data_id: str) -> Reading | None:
        if (time_us := data_id_time(data_id)) is None:
            return None
        window = await self._database.read(lambda db: read_window(db, device_id, time_us, time_us + 1))
        with self._damage.noting():
            readings = window.readings()
        if data_id not in (ids := data_ids(readings)):
            return None
        row = ids.index(data_id)
        return to_readings(device_id, readings.part(row, row + 1), [data_id])[0]

    async def page(
        self, selection: Selection, limit: int, after: str | None = None
    ) -> tuple[list[Reading], str | None]:
        condition = filter_condition(selection.filters, selection.metrics)
        if condition is False:
            return [], None
        pager = Pager(selection, None if condition is True else condition, limit, after)
        is_useful = chunk_test(selection)
        weight = (limit + 1) * _WEIGHT_OF_A_READING
        async with aclosing(
            self._windows(selection.device_id, pager.start_us, pager.end_us, weight, selection.descending, is_useful)
        ) as windows:
            async for window in windows:
                with self._damage.noting():
                    pager.take(window)
                if pager.position:
                    break
        return pager.readings, pager.position

    async def tables(self, selection: Selection) -> AsyncIterator[ReadingTable]:
        condition, span = filter_condition(selection.filters, selection.metrics), selection.span
        if condition is False:
            return
        asked = selection.descending, chunk_test(selection)
        # Windows stay small, since one is held for as long as a slow client takes.
        weight = 2 * TABLE_WEIGHT
        async for window in self._windows(selection.device_id, span.start_us, span.end_us, weight, *asked, weight):
            with self._damage.noting():
                readings = window.readings()
            for table in tables_of(readings, selection, None if condition is True else condition):
                yield table

    async def count(self, selection: Selection) -> int:
        condition, span = filter_condition(selection.filters, selection.metrics), selection.span
        if condition is False:
            return 0
        where, total = None if condition is True else condition, 0
        asked = _WINDOW_WEIGHT, False, chunk_test(selection)
        async for window in self._windows(selection.device_id, span.start_us, span.end_us, *asked):
            with self._damage.noting():
                readings = window.readings(None if where else partial(is_chosen, names=selection.names))
            total += len(select(readings, selection.names, where))
        return total

    async def frames(self, device_id: str, span: TimeRange, names: Collection[str] | None) -> AsyncIterator[Frame]:
        start_us = span.start_us
        while start_us < span.end_us:
            frame, start_us = await self._frames.next_frame(device_id, start_us, span.end_us, names, _WINDOW_WEIGHT)
            if len(frame.times):
                yield frame

    async def latest(self, device_id: str, span: TimeRange, names: Collection[str]) -> dict[str, Reading]:
        if not names:
            return {}
        search = LatestSearch(names)
        async with aclosing(self._windows(device_id, span.start_us, span.end_us, 1, True, search.is_useful)) as windows:
            async for window in windows:
                with self._damage.noting():
                    search.take(window)
                if not search.undecided:
                    break
        return search.found

    async def newest(self, device_id: str, span: TimeRange) -> Reading | None:
        return (await self.latest(device_id, span, [ANY_METRIC])).get(ANY_METRIC)

    async def days(self, device_id: str, span: TimeRange) -> list[date]:
        return await self._database.read(lambda db: local_days(db, device_id, span))

    async def metrics_in(self, device_id: str, span: TimeRange, names: Collection[str]) -> set[str]:
        return await self._database.read(lambda db: stored_metrics(db, device_id, span, set(names)))

    async def delete(self, device_id: str, span: TimeRange) -> tuple[int, bool]:
        removal = Removal(span.start_us, span.end_us)
        deleted, start_us, stop_at = 0, span.start_us, monotonic() + _DELETE_SECONDS
        while days := await self._database.read(partial(_first_days, device_id, start_us, span.end_us)):
            left = [(device_id, day) for day in days]
            while left:
                if deleted and monotonic() >= stop_at:
                    return deleted, False
                count, left = await self._sealer.rewrite(left, removal)
                deleted += count
            start_us = (days[-1] + 1) * DAY
        return deleted, True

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
        deleted, left = 0, sorted({(device_id, time_us // DAY) for time_us in times.values()})
        while left:
            count, left = await self._sealer.rewrite(left, removal)
            deleted += count
        return deleted

    async def _windows(
        self,
        device_id: str,
        start_us: int,
        end_us: int,
        weight: int,
        descending: bool = False,
        is_useful: HeadTest | None = None,
        most: int = _WINDOW_WEIGHT,
    ) -> AsyncGenerator[Window, None]:
        """They grow from `weight` to `most`, so a caller that stops early pays little."""
        while start_us < end_us:
            weight = min(weight, most)
            window = await self._database.read(
                partial(next_window, device_id, start_us, end_us, weight, descending, is_useful)
            )
            yield window
            start_us, end_us = (start_us, window.start_us) if descending else (window.end_us, end_us)
            weight = max(8 * weight, 200)


def _first_days(device_id: str, start_us: int, end_us: int, db: sqlite3.Connection) -> list[int]:
    """The first few UTC days on which a span has something stored."""
    if start_us >= end_us:
        return []
    [text] = search_twice(db, _DAYS_IN_SPAN, (*span_parameters(device_id, start_us, end_us), _LISTED_AT_ONCE))
    listed = msgspec.json.decode(text, type=list[tuple[int, int]])
    sealed, logged = [at // DAY for at, is_day in listed if not is_day], [day for day, is_day in listed if is_day]
    last = min((max(days) for days in (sealed, logged) if len(days) == _LISTED_AT_ONCE), default=end_us // DAY)
    return sorted({day for day in sealed + logged if day <= last})


def _has_one_of(times: dict[str, int], readings: Frame) -> Mask:
    """Marks the readings with these dataIds, which are given with their times."""
    mask = np.isin(readings.times, list(times.values()))
    mask[mask] = [data_id in times for data_id in data_ids(readings.take(np.flatnonzero(mask)))]
    return mask
