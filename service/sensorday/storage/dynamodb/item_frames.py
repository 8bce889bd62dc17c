"""Hours of reading items as frames."""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from itertools import groupby

from sensorday.domain.frames import Frame
from sensorday.domain.times import DAY
from sensorday.runtime.tasks import Background, each
from sensorday.storage.columns.items import from_rows
from sensorday.storage.columns.merging import merge
from sensorday.storage.layout import hour_instants, key_time, readings_pk, time_key, walk
from sensorday.storage.ports import Table

# A page is decoded on the event loop, and this many items hold up other requests for a few milliseconds.
_PAGE_ITEMS = 2000

_Frames = dict[int, Frame]


class ItemFrames:
    def __init__(self, table: Table, background: Background) -> None:
        self._table = table
        self._background = background
        self._running: dict[object, asyncio.Task[_Frames]] = {}
        self._next: dict[object, asyncio.Task[_Frames]] = {}

    async def fresh(self, device_id: str, day: int, hours: list[int]) -> _Frames:
        """Hours that may still change. A read under way may have missed a write, so those who come share the next."""
        key = (device_id, day, *hours)

        async def read(previous: asyncio.Task[_Frames] | None) -> _Frames:
            if previous:
                await asyncio.wait([previous])
            self._running[key] = self._next.pop(key)
            frames: _Frames = {}

            async def take(hour: int, frame: Frame) -> None:
                frames[hour] = frame

            try:
                await self.read(device_id, day, hours, take)
            finally:
                del self._running[key]
            return frames

        if key not in self._next:
            self._next[key] = self._background.start(read(self._running.get(key)))
        return await asyncio.shield(self._next[key])

    async def read(
        self, device_id: str, day: int, hours: list[int], take: Callable[[int, Frame], Awaitable[None]]
    ) -> None:
        """Hands `take` each hour's items as a frame: by one Query if they are few, else hour by hour, overlapped."""
        pk = readings_pk(device_id, day)
        for run in _runs(hours):
            low, high = map(time_key, hour_instants(day, run[0], run[-1]))
            page = await self._table.query(pk, low, high, limit=_PAGE_ITEMS)
            head = from_rows(page.rows)
            reached_us = key_time(page.last_key) if page.last_key else (day + 1) * DAY

            async def finish(hour: int, head: Frame = head, reached_us: int = reached_us) -> None:
                start_us, end_us = hour_instants(day, hour, hour)
                parts = [head.between(start_us, min(end_us, reached_us))]
                if reached_us < end_us:
                    pages = walk(self._table, pk, time_key(max(start_us, reached_us)), time_key(end_us))
                    parts += [from_rows(rows) async for rows in pages]
                await take(hour, merge(parts).outline())

            await each(run, finish, 3 if page.last_key else 1)


def _runs(hours: Iterable[int]) -> list[list[int]]:
    return [[hour for _, hour in run] for _, run in groupby(enumerate(hours), key=lambda pair: pair[1] - pair[0])]
