"""A range as outlines: from packed blocks where they are up to date, else from items, which it then packs.

A day has one block, which grows as its hours end. An hour with very many values gets a block of its own.
"""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from dataclasses import dataclass
from itertools import groupby

from cachetools import TTLCache

from sensorday.core.errors import Unavailable
from sensorday.core.frames import Frame, join_frames
from sensorday.core.ranges import TimeRange
from sensorday.core.tasks import Background, each
from sensorday.core.times import DAY
from sensorday.store.codec.items import from_rows, merge
from sensorday.store.dynamodb.blocks import Block, BlockStore, day_block, hour_block, pack_block
from sensorday.store.dynamodb.days import Day, list_days
from sensorday.store.dynamodb.recorder import Recorder
from sensorday.store.layout import date_key, days_pk, hour_instants, hours_of, key_time, readings_pk, time_key, walk
from sensorday.store.ports import Table
from sensorday.store.reads import Wanted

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
    """A day's tail is its hours that cannot be packed yet. A replica keeps what is settled, and reads the rest."""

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


COLD_SECONDS = 25.0
"""How long one request waits for packing. Grafana gives up at 60 s and many proxies at 30."""

_DENSE_HOUR_CELLS = 50_000
_DAYS_AT_ONCE = 32
_COLD_DAYS_AT_ONCE = 4
_MAX_COLD_DAYS_WAITING = 256
_SAVE_SECONDS = 1.0
# A page is decoded on the event loop, and this many items hold up other requests for a few milliseconds.
_PAGE_ITEMS = 2000

_Sources = dict[int, Block | Frame]
"""Where each hour of a day is to be had."""

_Blocks = dict[int, Block]


class Packer:
    def __init__(
        self, table: Table, blocks: BlockStore, recorder: Recorder, background: Background, clock: Callable[[], int]
    ) -> None:
        self._table = table
        self._blocks = blocks
        self._recorder = recorder
        self._background = background
        self._clock = clock
        self._cold: dict[tuple[str, int], asyncio.Task[_Blocks]] = {}
        self.tails = Tails(table, background)
        self._cold_slots = asyncio.Semaphore(_COLD_DAYS_AT_ONCE)

    async def outlines(self, device_id: str, span: TimeRange, wanted: Wanted) -> AsyncIterator[Frame]:
        give_up = asyncio.get_running_loop().time() + COLD_SECONDS
        await self._recorder.release(device_id)
        # Read before any item is, so that a block can only carry a version older than its content.
        days = await list_days(self._table, device_id, span.first_day, span.last_day)
        for start in range(0, len(days), _DAYS_AT_ONCE):
            some = days[start : start + _DAYS_AT_ONCE]
            for day, sources in zip(some, await self._find(device_id, some, span, give_up), strict=True):
                for frame in _unpack(day.day, sources, span, wanted):
                    yield frame
                    await asyncio.sleep(0)  # Unpacking and reducing take the event loop; let writes in between.

    async def of_day(self, device_id: str, day: Day, span: TimeRange, wanted: Wanted) -> list[Frame]:
        """As `outlines`, for a day whose item has just been read."""
        days = [day]
        if day.leased_hours(self._clock()):
            await self._recorder.release(device_id)
            days = await list_days(self._table, device_id, day.day, day.day)
        found = await self._find(device_id, days, span, asyncio.get_running_loop().time() + COLD_SECONDS)
        return [frame for sources in found for frame in _unpack(day.day, sources, span, wanted)]

    async def _find(self, device_id: str, days: list[Day], span: TimeRange, give_up: float) -> list[_Sources]:
        self._recorder.note_time()
        now_us = self._clock()
        plans = [(day, hours_of(day.day, span.start_us, span.end_us), day.versions(now_us)) for day in days]
        blocks = {day.day: self._blocks.cached(device_id, day_block(day.day)) for day in days}
        lacking = [day.day for day, hours, now in plans if (now.keys() & hours) - _current_hours(blocks[day.day], now)]
        stored = await self._blocks.fetch(device_id, day_block(lacking[0]), day_block(lacking[-1])) if lacking else {}

        async def find_day(plan: tuple[Day, range, dict[int, str]]) -> _Sources:
            day, hours, versions = plan
            name = day_block(day.day)
            block, other = self._blocks.cached(device_id, name) or blocks[day.day], stored.get(name)
            if other and len(_current_hours(other, versions)) > len(_current_hours(block, versions)):
                self._blocks.keep(device_id, name, block := other)
            sources: _Sources = dict.fromkeys(_current_hours(block, versions), block) if block else {}
            if missing := [hour for hour in hours if hour in versions and hour not in sources]:
                sources |= await self._shared(device_id, day.day, missing, versions, block)
            if unsteady := [hour for hour in hours if hour not in versions]:
                sources |= await self.tails.read(device_id, day, unsteady, now_us)
            return {hour: source for hour, source in sources.items() if hour in hours}

        try:
            async with asyncio.timeout_at(give_up):
                return await each(plans, find_day, _COLD_DAYS_AT_ONCE)
        except TimeoutError:
            raise Unavailable("the range is still being packed, and what is done is kept; ask again") from None

    async def _shared(
        self, device_id: str, day: int, hours: list[int], versions: dict[int, str], old: Block | None
    ) -> _Sources:
        """Packs a day for one caller at a time, and carries on if it leaves. The others share its result."""
        key = (device_id, day)
        sources: _Sources = {}
        while missing := [hour for hour in hours if hour not in sources]:
            if key not in self._cold or self._cold[key].done():
                if len(self._cold) >= _MAX_COLD_DAYS_WAITING:
                    raise Unavailable("too many days are being packed at once; ask again")
                old = self._blocks.cached(device_id, day_block(day)) or old
                self._cold[key] = self._background.start(self._pack(device_id, day, missing, versions, old))
                self._cold[key].add_done_callback(lambda task: self._cold.get(key) is task and self._cold.pop(key))
            for block in {id(block): block for block in (await asyncio.shield(self._cold[key])).values()}.values():
                sources |= dict.fromkeys(_current_hours(block, versions), block)
        return sources

    async def _pack(
        self, device_id: str, day: int, hours: list[int], versions: dict[int, str], old: Block | None
    ) -> _Blocks:
        sources = await self._hour_blocks(device_id, day, hours, versions)
        sparse: dict[int, Frame] = {}

        async def read_run(run: list[int]) -> None:
            """Neighbouring hours: by one Query if they have few items, else hour by hour, overlapped."""
            low, high = map(time_key, hour_instants(day, run[0], run[-1]))
            page = await self._table.query(readings_pk(device_id, day), low, high, limit=_PAGE_ITEMS)
            head, reached_us = from_rows(page.rows), key_time(page.last_key) if page.last_key else (day + 1) * DAY

            async def finish(hour: int) -> None:
                start_us, end_us = hour_instants(day, hour, hour)
                parts = [head.between(start_us, min(end_us, reached_us))]
                if reached_us < end_us:
                    parts += await read_items(self._table, device_id, max(start_us, reached_us), end_us)
                if (frame := merge(parts).outline()).count_cells() > _DENSE_HOUR_CELLS:
                    name = hour_block(day, hour)
                    sources[hour] = await self._save(device_id, day, name, frame, {hour: versions[hour]})
                else:
                    sparse[hour] = frame

            await each(run, finish, 3 if page.last_key else 1)

        if cold := [hour for hour in hours if hour not in sources]:
            async with self._cold_slots:
                for _, run in groupby(enumerate(cold), key=lambda pair: pair[1] - pair[0]):
                    await read_run([hour for _, hour in run])
        if sparse:
            fresh = list(sparse)
            if old and (unchanged := _current_hours(old, versions)):
                whole = old.chunk.unpack()
                sparse |= {hour: whole.between(*hour_instants(day, hour, hour)) for hour in unchanged - sparse.keys()}
            frame = join_frames([sparse[hour] for hour in sorted(sparse)])
            block = await self._save(device_id, day, day_block(day), frame, {hour: versions[hour] for hour in sparse})
            sources |= dict.fromkeys(fresh, block)
        return sources

    async def _hour_blocks(self, device_id: str, day: int, hours: list[int], versions: dict[int, str]) -> _Blocks:
        found: _Blocks = {}
        for hour in hours:
            if (block := self._blocks.cached(device_id, hour_block(day, hour))) and _current_hours(block, versions):
                found[hour] = block
        if rest := [hour for hour in hours if hour not in found]:
            stored = await self._blocks.fetch(device_id, hour_block(day, rest[0]), hour_block(day, rest[-1]))
            for hour in rest:
                if (block := stored.get(hour_block(day, hour))) and _current_hours(block, versions):
                    self._blocks.keep(device_id, hour_block(day, hour), block)
                    found[hour] = block
        return found

    async def _save(self, device_id: str, day: int, name: str, frame: Frame, versions: dict[int, str]) -> Block:
        block = await asyncio.to_thread(pack_block, frame, versions)
        self._blocks.keep(device_id, name, block)
        # The read is answered whether or not the store takes the block.
        await asyncio.wait([self._background.start(self._store(device_id, day, name, block))], timeout=_SAVE_SECONDS)
        return block

    async def _store(self, device_id: str, day: int, name: str, block: Block) -> None:
        await self._blocks.save(device_id, name, block)
        # A delete that ran meanwhile has voided the block, but could not remove its bytes.
        item = await self._table.get(days_pk(device_id), date_key(day))
        if _current_hours(block, Day(day, item or {}).versions(self._clock())) != block.versions.keys():
            await self._blocks.drop(device_id, day)


def _current_hours(block: Block | None, versions: dict[int, str]) -> set[int]:
    return {hour for hour, version in block.versions.items() if versions.get(hour) == version} if block else set()


def _unpack(day: int, sources: _Sources, span: TimeRange, wanted: Wanted) -> Iterator[Frame]:
    """Neighbouring hours of one block are unpacked once."""
    for _, group in groupby(sorted(sources), key=lambda hour: id(sources[hour])):
        run = list(group)
        source, (start_us, end_us) = sources[run[0]], hour_instants(day, run[0], run[-1])
        frame = source.chunk.unpack(wanted) if isinstance(source, Block) else source
        if len(frame := frame.between(max(start_us, span.start_us), min(end_us, span.end_us))):
            yield frame
