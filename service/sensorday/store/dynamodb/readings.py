"""The readings store that keeps one item a reading, and packs hours that are over into blocks when they are read."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Sequence
from dataclasses import replace

from sensorday.core.frames import DIGEST, Frame
from sensorday.core.ranges import TimeRange
from sensorday.core.tasks import Background, each
from sensorday.core.times import DAY
from sensorday.store.dynamodb.blocks import BlockStore
from sensorday.store.dynamodb.days import SAMPLE, Day, list_days, metric_tag, read_days
from sensorday.store.dynamodb.deleter import Deleter
from sensorday.store.dynamodb.packer import Packer
from sensorday.store.dynamodb.recorder import DayWrite, Recorder
from sensorday.store.engine import ReadingStore
from sensorday.store.layout import key_time, readings_pk, time_key
from sensorday.store.ports import Batch, Objects, Page, Table
from sensorday.store.reads import Read, ReadPart, Wanted

# This many small items still take one read unit.
_LEAST_ITEMS = 4
_MOST_ITEMS = 2_500
_DAYS_AT_ONCE = 16


class ItemRead:
    """Whole readings come from their items, which are the record. Filters run in DynamoDB."""

    def __init__(self, table: Table, packer: Packer, read: Read) -> None:
        self._table = table
        self._packer = packer
        self._read = read

    async def parts(self) -> AsyncGenerator[ReadPart]:
        """Day items tell which days to look in, so a value sent once last year costs one day, not a year."""
        read, at_once = self._read, 1
        async for days in self._days():
            days = [day for day in days if day.may_have_arrivals_from(read.span.arrived_from_us)]
            while days := [day for day in days if read.has_use_for(day.has)]:
                chosen, days = days[:at_once], days[at_once:]
                # Days with few readings are asked for side by side.
                pages = await each(chosen, self._query) if at_once > 1 else [None]
                examined = 0
                for day, page in zip(chosen, pages, strict=True):
                    async for part in self._day_parts(day, page):
                        examined += part.examined
                        yield part
                enough = min(read.size, _MOST_ITEMS) // (examined // len(chosen) + 1)
                at_once = 1 if read.sought else max(1, min(enough, _DAYS_AT_ONCE, 4 * at_once))

    async def _days(self) -> AsyncIterator[list[Day]]:
        read, span = self._read, self._read.span
        if span.first_day == span.last_day and not read.any_of and not read.all_of:
            yield [Day(span.first_day, {})]  # Asking whether the day has readings would cost as much as reading them.
            return
        asked = read.device_id, span.first_day, span.last_day
        async for days in read_days(self._table, *asked, descending=read.descending, expect=8 if read.size > 1 else 2):
            yield days

    async def _day_parts(self, day: Day, page: Page | None) -> AsyncIterator[ReadPart]:
        """After its first queries, a search goes by the day's outline and reads only the items that it points to."""
        read, span = self._read, self._read.span
        after, outline = None, None
        queries_left = self._packer.tails.queries_worth_trying(read.device_id, day.day)
        while not day.item or read.has_use_for(day.has):
            if not page and read.sought and day.item and queries_left <= 0:
                unread = replace(span, end_us=key_time(after) + 1) if after else span
                if outline is None:
                    outline = await self._packer.of_day(read.device_id, day, unread, Wanted(frozenset(read.any_of)))
                if not outline:
                    return
                frame = outline.pop().between(unread.start_us, unread.end_us)
                if DIGEST in frame.columns:  # The tail has whole readings.
                    after = read.position_past(int(frame.times[0]), unread.end_us)
                    yield ReadPart(frame, after, len(frame))
                    if after is None:
                        return
                    continue
                if not len(rows := read.sought(frame)):
                    continue
                outline.append(frame)
                if (end_us := int(frame.times[rows[-1]]) + 1) < unread.end_us:
                    page = await self._query(day, None, end_us)
            page = page or await self._query(day, after)
            position = page.last_key or read.position_past(day.day * DAY, (day.day + 1) * DAY)
            yield ReadPart(page.rows[::-1] if read.descending else page.rows, position, page.examined)
            if page.last_key is None:
                return
            after, page, queries_left = page.last_key, None, queries_left - 1

    async def _query(self, day: Day, after: str | None = None, end_us: int | None = None) -> Page:
        """A search looks at just a few items wherever it begins, which `end_us` can move."""
        read = self._read
        low, high = time_key(read.span.start_us), time_key(read.span.end_us if end_us is None else end_us)
        if after is None and read.after and key_time(read.after) // DAY == day.day and low <= read.after <= high:
            after = read.after
        return await self._table.query(
            readings_pk(read.device_id, day.day),
            low,
            high,
            limit=max(_LEAST_ITEMS, min(read.size, _MOST_ITEMS) if after or not read.sought else 0),
            after=after,
            descending=read.descending,
            where=None if isinstance(read.where, bool) else read.where,
        )


class DynamoReadings(ReadingStore):
    """One replica's view. Several may share a table, with clocks up to ten minutes apart."""

    def __init__(self, table: Table, objects: Objects, clock: Callable[[], int]) -> None:
        self._table = table
        self._background = Background()
        self._recorder = Recorder(table, self._background, clock)
        blocks = BlockStore(table)
        self._packer = Packer(table, blocks, self._recorder, self._background, clock)
        self._deleter = Deleter(table, objects, blocks, clock)

    async def append(self, batches: Sequence[Batch]) -> None:
        writes = [DayWrite(batch) for batch in batches]
        is_in_doubt = False
        try:
            await self._recorder.begin(writes)
            is_in_doubt = True
            await self._table.put([item for batch in batches for item in batch.items])
            is_in_doubt = False
            await self._recorder.confirm(writes)
        finally:
            self._recorder.end(writes, failed=is_in_doubt)

    def _outlines(self, device_id: str, span: TimeRange, wanted: Wanted) -> AsyncIterator[Frame]:
        return self._packer.outlines(device_id, span, wanted)

    def _parts(self, read: Read) -> AsyncGenerator[ReadPart]:
        return ItemRead(self._table, self._packer, read).parts()

    async def _extents(self, device_id: str, span: TimeRange) -> tuple[Sequence[tuple[int, int]], list[int]]:
        """Each day item names one of its readings. A delete or a crash may have left it none, so they are fetched."""
        days = await list_days(self._table, device_id, span.first_day, span.last_day)
        keys = [(readings_pk(device_id, day.day), day.item[SAMPLE]) for day in days if SAMPLE in day.item]
        instants = [key_time(data_id) for _, data_id in await self._table.get_many(keys)]
        return [(day.day * DAY, (day.day + 1) * DAY - 1) for day in days], instants

    async def metrics_in(self, device_id: str, span: TimeRange, names: Collection[str]) -> set[str]:
        tags = {name: metric_tag(name) for name in names}
        unseen = set(tags.values())
        async for days in read_days(self._table, device_id, span.first_day, span.last_day):
            unseen.difference_update(*(day.tags for day in days))
            if not unseen:
                break
        return {name for name, tag in tags.items() if tag not in unseen}

    async def delete(self, device_id: str, span: TimeRange) -> tuple[int, bool]:
        await self._recorder.release(device_id)
        return await self._deleter.delete_span(device_id, span)

    async def delete_ids(self, device_id: str, data_ids: Collection[str]) -> int:
        await self._recorder.release(device_id)
        return await self._deleter.delete_ids(device_id, data_ids)

    async def delete_pictures(self, device_id: str, data_ids: Collection[str]) -> int:
        await self._recorder.release(device_id)
        return await self._deleter.delete_pictures(device_id, data_ids)

    async def maintain(self) -> bool:
        """Releases idle leases, and waits for blocks that are being saved."""
        self._recorder.note_time()
        await self._recorder.release()
        await self._background.finish()
        return False

    async def close(self) -> None:
        self._recorder.close()
        try:
            await self.maintain()
        finally:
            await self._background.cancel()
