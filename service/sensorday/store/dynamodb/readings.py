"""The readings store that keeps one item a reading, and packs hours that are over into blocks when they are read."""

from collections.abc import AsyncGenerator, AsyncIterator, Callable, Collection, Sequence

from sensorday.core.frames import Frame
from sensorday.core.ranges import TimeRange
from sensorday.core.tasks import Background
from sensorday.core.times import DAY
from sensorday.store.dynamodb.blocks import BlockStore
from sensorday.store.dynamodb.days import SAMPLE, list_days, metric_tag, read_days
from sensorday.store.dynamodb.deleter import Deleter
from sensorday.store.dynamodb.item_reads import ItemRead
from sensorday.store.dynamodb.packer import Packer
from sensorday.store.dynamodb.recorder import DayWrite, Recorder
from sensorday.store.engine import ReadingStore
from sensorday.store.layout import key_time, readings_pk
from sensorday.store.ports import Batch, Objects, Table
from sensorday.store.reads import Read, ReadPart, Wanted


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
