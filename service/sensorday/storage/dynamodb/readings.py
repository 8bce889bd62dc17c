"""The readings store that keeps one item a reading, and packs hours that are over into blocks when they are read."""

from collections.abc import AsyncIterator, Callable, Collection, Sequence
from datetime import date

from sensorday.domain.frames import Frame
from sensorday.domain.ranges import TimeRange
from sensorday.domain.reading_table import ReadingTable, table_of
from sensorday.domain.readings import Reading
from sensorday.domain.selection import Selection
from sensorday.domain.times import DAY
from sensorday.runtime.tasks import Background
from sensorday.storage.dynamodb.blocks import BlockStore
from sensorday.storage.dynamodb.calendar import local_days
from sensorday.storage.dynamodb.days import metric_tag, read_days
from sensorday.storage.dynamodb.deleter import Deleter
from sensorday.storage.dynamodb.newest import ANY_METRIC, LatestSearch
from sensorday.storage.dynamodb.packer import Packer
from sensorday.storage.dynamodb.pages import read_page
from sensorday.storage.dynamodb.recorder import DayWrite, Recorder
from sensorday.storage.layout import data_id_time, item_reading, readings_pk
from sensorday.storage.ports import Batch, Objects, Table

_TABLE_READINGS = 1000
_COUNTED_AT_ONCE = 10_000


class DynamoReadings:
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

    async def get(self, device_id: str, data_id: str) -> Reading | None:
        time_us = data_id_time(data_id)
        item = None if time_us is None else await self._table.get(readings_pk(device_id, time_us // DAY), data_id)
        return item_reading(device_id, data_id, item) if item else None

    async def page(
        self, selection: Selection, limit: int, after: str | None = None
    ) -> tuple[list[Reading], str | None]:
        return await read_page(self._table, selection, limit, after)

    async def tables(self, selection: Selection) -> AsyncIterator[ReadingTable]:
        after = None
        while True:
            readings, after = await self.page(selection, _TABLE_READINGS, after)
            yield table_of(readings)
            if after is None:
                return

    async def count(self, selection: Selection) -> int:
        total, after = 0, None
        while True:
            readings, after = await self.page(selection, _COUNTED_AT_ONCE, after)
            total += len(readings)
            if after is None:
                return total

    def frames(self, device_id: str, span: TimeRange, names: Collection[str] | None) -> AsyncIterator[Frame]:
        self._recorder.note_time()
        return self._packer.frames(device_id, span, names)

    async def latest(self, device_id: str, span: TimeRange, names: Collection[str]) -> dict[str, Reading]:
        return await LatestSearch(self._table, self._packer, device_id).run(span, names)

    async def newest(self, device_id: str, span: TimeRange) -> Reading | None:
        return (await self.latest(device_id, span, [ANY_METRIC])).get(ANY_METRIC)

    async def days(self, device_id: str, span: TimeRange) -> list[date]:
        return await local_days(self._table, device_id, span)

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
