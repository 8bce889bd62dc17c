"""Deleting what an import added: the readings of its days that have one of its arrival times.

Those that another import has too stay, and that one takes over their days and arrival times.
"""

from collections.abc import Collection, Iterator
from datetime import UTC
from itertools import groupby
from time import monotonic

from sensorday.access.model import Grant
from sensorday.core.ranges import TimeRange
from sensorday.core.readings import Reading
from sensorday.core.selection import Selection
from sensorday.core.tasks import each
from sensorday.core.times import DAY
from sensorday.imports.records import DeviceImport, Import, ImportRecords
from sensorday.imports.settings import ImportSettings
from sensorday.ingest.deletion import Deletion
from sensorday.store.engine import ReadingStore
from sensorday.store.layout import key_time
from sensorday.store.ports import Batch

_STEP_SECONDS = 2.0
_PAGE_READINGS = 2000
_DEVICES_AT_ONCE = 4


class Undo:
    def __init__(
        self, records: ImportRecords, readings: ReadingStore, deletion: Deletion, settings: ImportSettings
    ) -> None:
        self._records = records
        self._readings = readings
        self._deletion = deletion
        self._settings = settings

    async def step(self, undone: Import, by: Grant | None) -> tuple[int, bool]:
        """Keeps its progress in the store, so that any replica can take the next step."""
        # First the state: a batch that is under way looks at it again after its write.
        await self._records.set_state(undone.id, "undoing")
        standing = [one for one in await self._records.all() if not one.is_taken_back]
        deleted, stop_at = 0, monotonic() + _STEP_SECONDS
        while parts := await self._records.devices(undone.id, _DEVICES_AT_ONCE):
            deleted += sum(await each(parts, lambda part: self._undo_device(undone, part, standing, stop_at, by)))
            if monotonic() >= stop_at:
                return deleted, False
        await self._records.set_state(undone.id, "undone")
        return deleted, True

    async def take_back(self, undone: Import, added: list[Batch]) -> None:
        """Deletes readings that were added while their import was being undone."""
        for batch in added:
            data_ids = batch.data_ids()
            for start in range(0, len(data_ids), _PAGE_READINGS):
                await self._delete(undone, batch.device_id, data_ids[start : start + _PAGE_READINGS], None)

    async def _undo_device(
        self, undone: Import, part: DeviceImport, standing: list[Import], stop_at: float, by: Grant | None
    ) -> int:
        deleted, others = 0, await self._records.of_device(standing, part.device_id)
        for span in _spans(part):
            selection, after = Selection(part.device_id, span), None
            while True:
                page, after = await self._readings.page(selection, _PAGE_READINGS, after)
                if added := [one for one in page if one.received_us - undone.started_us in part.delays]:
                    unshared = await self._hand_over(part.device_id, added, others)
                    deleted += await self._delete(undone, part.device_id, unshared, by)
                reached_us = span.end_us if after is None else key_time(after)
                if monotonic() >= stop_at and reached_us > span.start_us:
                    await self._records.note_undone(part, reached_us)
                    return deleted
                if after is None:
                    break
        await self._settings.revert(by, undone, part, others)
        await self._records.forget(part)
        return deleted

    async def _hand_over(self, device_id: str, added: list[Reading], others: list[Import]) -> set[str]:
        """Gives the dataIds of the readings that no other import has."""
        data_ids, kept = [one.data_id for one in added], set[str]()
        for other in others:
            if shared := await self._records.shared(other.id, device_id, data_ids):
                delays = {one.received_us - other.started_us for one in added if one.data_id in shared}
                await self._records.note_readings(other.id, device_id, set(), delays)
                kept |= shared
        return set(data_ids) - kept

    async def _delete(self, undone: Import, device_id: str, data_ids: Collection[str], by: Grant | None) -> int:
        return await self._deletion.readings(device_id, data_ids, by=by, importId=undone.id, file=undone.file)


def _spans(part: DeviceImport) -> Iterator[TimeRange]:
    """What is left of each run of neighbouring days."""
    for _, run in groupby(enumerate(part.days), key=lambda pair: pair[1] - pair[0]):
        days = [day for _, day in run]
        start_us, end_us = days[0] * DAY, (days[-1] + 1) * DAY
        if part.undone_until_us is not None:
            start_us = max(start_us, part.undone_until_us)
        if start_us < end_us:
            yield TimeRange(start_us, end_us, UTC)
