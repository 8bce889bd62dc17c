"""The tail of a day: its hours that cannot be packed yet. A replica keeps what is settled, and reads the rest."""

import asyncio
from dataclasses import dataclass

from cachetools import TTLCache

from sensorday.core.frames import Frame, join_frames
from sensorday.core.tasks import Background
from sensorday.core.times import DAY
from sensorday.store.codec.ids import merge
from sensorday.store.codec.items import from_rows
from sensorday.store.dynamodb.days import Day
from sensorday.store.layout import hour_instants, readings_pk, time_key, walk
from sensorday.store.ports import Table

# About 16 MB. A day that nobody has looked at for some minutes is no longer being watched.
_MAX_CELLS = 800_000
_CELLS_OF_AN_HOUR = 50
_WATCHED_SECONDS = 180


@dataclass(frozen=True, slots=True)
class _Settled:
    """The readings of an hour before an instant, which hold while the hour has this version."""

    version: str
    until_us: int
    frame: Frame


class Tails:
    def __init__(self, table: Table, background: Background) -> None:
        self._table = table
        self._background = background
        self._kept: TTLCache[tuple[str, int], dict[int, _Settled]] = TTLCache(
            _MAX_CELLS, _WATCHED_SECONDS, getsizeof=_size
        )
        self._running: dict[object, asyncio.Task[Frame]] = {}
        self._next: dict[object, asyncio.Task[Frame]] = {}

    def queries_worth_trying(self, device_id: str, day: int) -> int:
        """How often a search should ask for the newest items before the day's outline is the cheaper way."""
        kept = self._kept.get((device_id, day))
        return 2 if kept is None else 0 if any(len(one.frame) for one in kept.values()) else 1

    async def read(self, device_id: str, day: Day, hours: list[int], now_us: int) -> dict[int, Frame]:
        """Each hour's whole readings. `day` was read before any of them is."""
        key, steady = (device_id, day.day), day.versions(now_us)
        kept = {hour: one for hour, one in self._kept.get(key, {}).items() if hour not in steady}
        spans: list[list[int]] = []
        for hour in hours:
            start_us, end_us = hour_instants(day.day, hour, hour)
            if hour not in kept or kept[hour].version != day.version(hour):
                kept[hour] = _Settled(day.version(hour), start_us, _NOTHING)
            if spans and spans[-1][1] == kept[hour].until_us:
                spans[-1][1] = end_us
            elif kept[hour].until_us < end_us:
                spans.append([kept[hour].until_us, end_us])
        new, frames = join_frames([await self._shared(device_id, *span) for span in spans]), {}
        for hour in hours:
            (start_us, end_us), old = hour_instants(day.day, hour, hour), kept[hour]
            frames[hour] = frame = join_frames([old.frame, new.between(old.until_us, end_us)])
            if (until_us := day.settled_until(hour, now_us)) > old.until_us:
                kept[hour] = _Settled(old.version, until_us, frame.between(start_us, until_us))
        self._kept.pop(key, None)
        if _size(kept) <= _MAX_CELLS:
            self._kept[key] = kept
        return frames

    async def _shared(self, device_id: str, start_us: int, end_us: int) -> Frame:
        """A read under way may have missed a write, so those who come meanwhile share the next."""
        key = device_id, start_us, end_us

        async def read(previous: asyncio.Task[Frame] | None) -> Frame:
            if previous:
                await asyncio.wait([previous])
            self._running[key] = self._next.pop(key)
            try:
                return merge(await read_items(self._table, *key))
            finally:
                del self._running[key]

        if key not in self._next:
            self._next[key] = self._background.start(read(self._running.get(key)))
        return await asyncio.shield(self._next[key])


_NOTHING = join_frames([])


async def read_items(table: Table, device_id: str, start_us: int, end_us: int) -> list[Frame]:
    """A span within one UTC day. Each page becomes columns as it comes, which take a tenth of the memory."""
    pages = walk(table, readings_pk(device_id, start_us // DAY), time_key(start_us), time_key(end_us))
    return [from_rows(rows) async for rows in pages]


def _size(hours: dict[int, _Settled]) -> int:
    return sum(_CELLS_OF_AN_HOUR + int(one.frame.weights().sum()) for one in hours.values())
