"""Records into a store, which may be in use. Only what it lacks is written, so a repeat finishes what was left."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import partial

from sensorday.app.application import Store
from sensorday.app.backup.dump import device_record
from sensorday.app.backup.patience import patiently
from sensorday.app.backup.records import DeviceRecord, ProblemRecord, ReadingRecord, Record, Tally, TokenRecord
from sensorday.domain.devices import DevicePatch
from sensorday.domain.errors import Invalid, shown
from sensorday.domain.times import DAY
from sensorday.runtime.tasks import each
from sensorday.storage.day_writes import DayWrite
from sensorday.storage.layout import DEVICES, IMAGE, TOKENS, key_time, problems_pk, readings_pk, stored_image, walk
from sensorday.storage.ports import Attributes, Item

# One batch is one commit on SQLite, which a running service's writes wait for.
_BATCH_CELLS = 12_000
_BATCH_BYTES = 8 * 2**20
_IMAGES_AT_ONCE = 4
# A restore may run on a farm's uplink of 1 Mbit/s, which the pictures under way share.
_UPLOAD_BYTES_PER_SECOND = 125_000 / _IMAGES_AT_ONCE


@dataclass(slots=True)
class Outcome:
    added: Tally = field(default_factory=Tally)
    kept_settings: int = 0
    """Settings on which the store and the backup differ, and the store's stayed."""
    refused: int = 0
    first_refusal: str | None = None

    def refuse(self, device_id: str, reason: str) -> None:
        self.refused += 1
        self.first_refusal = self.first_refusal or f"device {shown(device_id)}: {reason}"


class Loader:
    def __init__(self, store: Store, *, replace_settings: bool = False) -> None:
        self._store = store
        self._replace_settings = replace_settings
        self._outcome = Outcome()

    async def load(self, records: Iterable[Record]) -> Outcome:
        for batch in _batches(records):
            await each(
                (partial(self._device, record) for record in batch if isinstance(record, DeviceRecord)), patiently
            )
            await patiently(partial(self._plain_items, batch))
            await patiently(partial(self._readings, [record for record in batch if isinstance(record, ReadingRecord)]))
        # A running service may have cached that a token or a device does not exist.
        await patiently(self._store.changes.announce)
        await patiently(self._store.settle)
        return self._outcome

    async def _device(self, record: DeviceRecord) -> None:
        table, device_id = self._store.table, record.device_id
        item = await table.get(DEVICES, device_id)
        is_new = item is None or "deleted" in item
        current = await device_record(table, device_id, item or {})
        patch = DevicePatch(self._settings_to_write(record.settings, current.settings))
        for name, settings in record.metrics.items():
            if wanted := self._settings_to_write(settings, current.metrics.get(name, {})):
                patch.metrics[name] = wanted
        if is_new or patch.settings or patch.metrics:
            try:
                await self._store.catalog.patch(device_id, patch)
            except Invalid as error:
                self._outcome.refuse(device_id, str(error))
                await self._store.catalog.patch(device_id, DevicePatch(patch.settings))
        self._outcome.added.devices += is_new

    def _settings_to_write(self, saved: Attributes, current: Attributes) -> Attributes:
        different = {name: value for name, value in saved.items() if current.get(name) != value}
        if self._replace_settings:
            return different
        self._outcome.kept_settings += len(different.keys() & current.keys())
        return {name: value for name, value in different.items() if name not in current}

    async def _plain_items(self, batch: list[Record]) -> None:
        items: list[Item] = [(TOKENS, one.hash, one.item) for one in batch if isinstance(one, TokenRecord)]
        items += [(problems_pk(one.device_id), one.key, one.item) for one in batch if isinstance(one, ProblemRecord)]
        present = await self._store.table.get_many(item[:2] for item in items)
        absent = [item for item in items if item[:2] not in present]
        await self._store.table.put(absent)
        self._outcome.added.tokens += sum(pk == TOKENS for pk, _, _ in absent)

    async def _readings(self, records: list[ReadingRecord]) -> None:
        """In the order of any other write: what leads readers to a reading, its picture, then the reading."""
        store = self._store
        writes = await self._lacking(records)
        failed = False
        try:
            refused = await store.recorder.begin(writes, None)
            pictured = [record for place, record in enumerate(records) if record.image and place not in refused]
            await each(pictured, self._image, _IMAGES_AT_ONCE)
            failed = True
            await store.table.put([item for write in writes for item in write.items.values()])
            failed = False
            await store.recorder.confirm(writes)
        finally:
            store.recorder.end(writes, failed=failed)
        await store.recorder.release()
        self._outcome.added.readings += sum(len(write.items) for write in writes)
        for place, reason in refused.items():
            self._outcome.refuse(records[place].device_id, reason)

    async def _lacking(self, records: list[ReadingRecord]) -> list[DayWrite]:
        """Looking costs far less than writing, keeps a later `receivedAt`, and leaves packed blocks standing."""
        by_day: dict[tuple[str, int], dict[str, int]] = {}
        for place, record in enumerate(records):
            by_day.setdefault((record.device_id, key_time(record.data_id) // DAY), {})[record.data_id] = place
        devices = await self._store.catalog.look_up({device_id for device_id, _ in by_day})

        async def lacking(key: tuple[str, int]) -> DayWrite:
            pk, places = readings_pk(*key), by_day[key]
            async for rows in walk(self._store.table, pk, min(places), max(places)):
                for data_id, _ in rows:
                    places.pop(data_id, None)
            write = DayWrite(devices[key[0]], key[1])
            for data_id, place in places.items():
                write.add(place, (pk, data_id, records[place].item), key_time(data_id))
            return write

        return [write for write in await each(by_day, lacking) if write.items]

    async def _image(self, record: ReadingRecord) -> None:
        """Also for a reading that is there, which brings back a picture that the store has lost."""
        image, data = stored_image(record.item[IMAGE]), record.image or b""
        if not await self._store.objects.exists(image.key):
            await self._store.objects.put(image.key, data, image.content_type, len(data) / _UPLOAD_BYTES_PER_SECOND)
            self._outcome.added.images += 1


def _batches(records: Iterable[Record]) -> Iterator[list[Record]]:
    batch: list[Record] = []
    cells = size_bytes = 0
    for record in records:
        batch.append(record)
        if isinstance(record, ReadingRecord):
            cells += len(record.item)
            size_bytes += len(record.image or b"") + sum(len(one) for one in record.item.values() if type(one) is str)
        else:
            cells += _BATCH_CELLS // 100
        if cells >= _BATCH_CELLS or size_bytes >= _BATCH_BYTES:
            yield batch
            batch, cells, size_bytes = [], 0, 0
    yield batch
