"""A store as records, found by key: devices lead to their readings.

A device is recorded before its first reading, and that record never goes. So the walk meets every reading that was
acknowledged before it began and not deleted since.
"""

from collections.abc import AsyncIterator, Iterator
from datetime import UTC
from functools import partial

from sensorday.app.application import Application
from sensorday.app.backup.records import (
    DeviceRecord,
    GroupRecord,
    ItemRecord,
    ProblemRecord,
    ReadingRecord,
    Record,
    RevocationRecord,
    TokenRecord,
)
from sensorday.app.backup.retry import pages, rows, with_retries
from sensorday.domain.devices import DEVICE_SETTINGS, METRIC_ATTRIBUTES
from sensorday.domain.ranges import all_time
from sensorday.domain.readings import Reading
from sensorday.domain.selection import Selection
from sensorday.runtime.tasks import each
from sensorday.storage.layout import DEVICES, IMAGE, REVOKED, TOKENS, metrics_pk, problems_pk, reading_attributes
from sensorday.storage.ports import Attributes, Table
from sensorday.storage.records.arrivals import backup_items
from sensorday.storage.records.groups import GROUPS, stored_group
from sensorday.storage.records.partitions import DEVICE_PARTITIONS, SHARED_PARTITIONS

_IMAGES_AT_ONCE = 4
_PAGE_READINGS = 2000


async def count_devices(table: Table) -> int:
    return sum([len(page) async for page in pages(table, DEVICES)])


async def dump(app: Application) -> AsyncIterator[Record]:
    table = app.table
    # Revocations last: a token that is revoked in between is then in the backup with its revocation.
    async for hashed, item in rows(table, TOKENS):
        yield TokenRecord(hashed, item)
    async for hashed, item in rows(table, REVOKED):
        yield RevocationRecord(hashed, item)
    async for name, item in rows(table, GROUPS):
        group = stored_group(item)
        yield GroupRecord(name, group.settings, group.metrics)
    for pk in SHARED_PARTITIONS:
        async for key, item in rows(table, pk):
            yield ItemRecord(pk, key, item)
    await with_retries(app.alerting.activity.refresh)
    for arrivals in backup_items(app.alerting.activity.devices):
        yield ItemRecord(*arrivals)
    async for device_id, device in rows(table, DEVICES):
        # Another replica may have stored readings since a device was deleted, so those are looked for all the same.
        if "deleted" not in device:
            yield await device_record(table, device_id, device)
        async for key, item in rows(table, problems_pk(device_id)):
            yield ProblemRecord(device_id, key, item)
        for suffix in DEVICE_PARTITIONS:
            async for key, item in rows(table, device_id + suffix):
                yield ItemRecord(device_id + suffix, key, item)
        async for record in _device_readings(app, device_id):
            yield record


async def device_record(table: Table, device_id: str, item: Attributes) -> DeviceRecord:
    metrics = {name: _only(METRIC_ATTRIBUTES, metric) async for name, metric in rows(table, metrics_pk(device_id))}
    return DeviceRecord(device_id, _only(DEVICE_SETTINGS, item), {name: one for name, one in metrics.items() if one})


def _only(names: tuple[str, ...], item: Attributes) -> Attributes:
    return {name: item[name] for name in names if name in item}


async def _device_readings(app: Application, device_id: str) -> AsyncIterator[ReadingRecord]:
    # Newest first: a restore then moves the device in the fleet index once, and recent charts work soonest.
    selection, after = Selection(device_id, all_time(UTC), descending=True), None
    while True:
        page, after = await with_retries(partial(app.readings.page, selection, _PAGE_READINGS, after))
        for run in _runs(page):
            for record in await _with_pictures(app, run):
                yield record
        if after is None:
            return


def _runs(page: list[Reading]) -> Iterator[list[Reading]]:
    """The page in parts whose pictures fit in memory together."""
    start = images = 0
    for end, reading in enumerate(page, 1):
        images += reading.image is not None
        if images == _IMAGES_AT_ONCE or end == len(page):
            yield page[start:end]
            start, images = end, 0


async def _with_pictures(app: Application, run: list[Reading]) -> list[ReadingRecord]:
    records = [ReadingRecord(reading.device_id, reading.data_id, reading_attributes(reading)) for reading in run]
    deleted = set()

    async def fetch(record: ReadingRecord) -> None:
        record.image = await app.objects.get(record.item[IMAGE])
        if record.image is None and await app.readings.get(record.device_id, record.data_id) is None:
            deleted.add(record.data_id)

    await each((partial(fetch, record) for record in records if IMAGE in record.item), with_retries)
    return [record for record in records if record.data_id not in deleted]
