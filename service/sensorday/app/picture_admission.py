"""Which pictures are left out of their readings: those that have expired, and those that the disk has no room for.

Such a reading is stored under the dataId that it has with its picture, so a resend or a restore never doubles it.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from sensorday.app.disk import DiskWatch
from sensorday.domain.devices import Device
from sensorday.domain.expiry import kept_from
from sensorday.runtime.tasks import each
from sensorday.storage.ports import Objects
from sensorday.storage.records.picture_months import PictureMonths


class OfferedPicture(NamedTuple):
    device: Device
    time_us: int
    size_bytes: int
    has_values: bool


class PictureAdmission:
    def __init__(self, objects: Objects, months: PictureMonths, disk: DiskWatch, certain: Callable[[], int]) -> None:
        self._objects = objects
        self._months = months
        self._disk = disk
        self._certain = certain

    async def expired(self, offered: Mapping[str, OfferedPicture]) -> set[str]:
        """Those of these object keys whose readings are to be stored without them."""
        keys = {
            key
            for key, one in offered.items()
            if one.time_us < kept_from(one.device.settings.keep_pictures_us, self._certain)
        }
        rewritten = [key for key in keys if offered[key].has_values]
        await self._note([offered[key] for key in rewritten])
        # An earlier copy of the reading may still have its picture, to which nothing would lead any more.
        await each(rewritten, self._objects.delete)
        return keys

    async def without_room(self, offered: Mapping[str, OfferedPicture]) -> set[str]:
        """Unless all fit, those that are not stored already. Their readings are to go without them."""
        if not offered or await self._disk.has_room_for_pictures(sum(one.size_bytes for one in offered.values())):
            return set()
        present = await each(offered, self._objects.exists)
        keys = {key for key, is_there in zip(offered, present, strict=True) if not is_there}
        self._disk.refused_pictures += len(keys)
        await self._disk.check()
        await self._note([offered[key] for key in keys if offered[key].has_values])
        return keys

    async def _note(self, pictures: list[OfferedPicture]) -> None:
        times: dict[str, list[int]] = {}
        for one in pictures:
            times.setdefault(one.device.device_id, []).append(one.time_us)
        await each(times, lambda device_id: self._months.note(device_id, times[device_id]))
