"""A store as records, found by key: devices lead to days, and days to readings.

A device and a day are recorded before their first reading, and neither record goes while a reading remains. So the
walk meets every reading that was acknowledged before it began and not deleted since.
"""

from collections.abc import AsyncIterator, Iterator
from datetime import date
from functools import partial

from sensorday.app.application import Store
from sensorday.app.backup.patience import pages, patiently, rows
from sensorday.app.backup.records import (
    DeviceRecord,
    ProblemRecord,
    ReadingRecord,
    Record,
    TokenRecord,
)
from sensorday.domain.times import utc_day
from sensorday.runtime.tasks import each
from sensorday.storage.layout import DEVICES, IMAGE, TOKENS, days_pk, metrics_pk, problems_pk, readings_pk
from sensorday.storage.ports import Attributes, Row, Table
from sensorday.storage.records.catalog import DEVICE_SETTINGS, METRIC_SETTINGS

_IMAGES_AT_ONCE = 4


async def count_devices(table: Table) -> int:
    return sum([len(page) async for page in pages(table, DEVICES)])


async def dump(store: Store) -> AsyncIterator[Record]:
    table = store.table
    async for hashed, item in rows(table, TOKENS):
        yield TokenRecord(hashed, item)
    async for device_id, device in rows(table, DEVICES):
        # Another replica may have stored readings since a device was deleted, so its days are walked all the same.
        if "deleted" not in device:
            yield await device_record(table, device_id, device)
        async for key, item in rows(table, problems_pk(device_id)):
            yield ProblemRecord(device_id, key, item)
        # Newest first: a restore then files the device in the fleet index once, and recent charts work soonest.
        async for day, _ in rows(table, days_pk(device_id), descending=True):
            pk = readings_pk(device_id, utc_day(date.fromisoformat(day)))
            async for page in pages(table, pk):
                for run in _runs(page):
                    for record in await _readings(store, device_id, pk, run):
                        yield record


async def device_record(table: Table, device_id: str, item: Attributes) -> DeviceRecord:
    metrics = {name: _only(METRIC_SETTINGS, metric) async for name, metric in rows(table, metrics_pk(device_id))}
    return DeviceRecord(device_id, _only(DEVICE_SETTINGS, item), {name: one for name, one in metrics.items() if one})


def _only(names: tuple[str, ...], item: Attributes) -> Attributes:
    return {name: item[name] for name in names if name in item}


def _runs(page: list[Row]) -> Iterator[list[Row]]:
    """The page in parts whose pictures fit in memory together."""
    start = images = 0
    for end, (_, item) in enumerate(page, 1):
        images += IMAGE in item
        if images == _IMAGES_AT_ONCE or end == len(page):
            yield page[start:end]
            start, images = end, 0


async def _readings(store: Store, device_id: str, pk: str, run: list[Row]) -> list[ReadingRecord]:
    records = [ReadingRecord(device_id, *row) for row in run]
    deleted = set()

    async def fetch(record: ReadingRecord) -> None:
        record.image = await store.objects.get(record.item[IMAGE])
        if record.image is None and await store.table.get(pk, record.data_id) is None:
            deleted.add(record.data_id)

    await each((partial(fetch, record) for record in records if IMAGE in record.item), patiently)
    return [record for record in records if record.data_id not in deleted]
