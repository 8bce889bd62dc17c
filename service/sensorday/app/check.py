"""Verifying readings and pictures against their dataIds, which are digests of what was sent."""

from collections.abc import AsyncIterator, Collection
from dataclasses import dataclass
from datetime import UTC
from functools import partial

from sensorday.app.application import Application
from sensorday.app.backup.retry import rows, with_retries
from sensorday.domain.errors import shown
from sensorday.domain.filters import parse_filter
from sensorday.domain.images import Image
from sensorday.domain.ranges import TimeRange
from sensorday.domain.readings import Reading
from sensorday.domain.selection import Selection
from sensorday.domain.times import DAY, EARLIEST, LATEST
from sensorday.runtime.tasks import each
from sensorday.storage.layout import DEVICES, reading_item
from sensorday.storage.records.picture_months import month_key

_PAGE_READINGS = 2000
_PICTURES_AT_ONCE = 4


@dataclass(slots=True)
class Checked:
    devices: int = 0
    readings: int = 0
    pictures: int = 0


async def find_faults(
    app: Application, checked: Checked, *, only_pictures: bool, skip: Collection[tuple[str, int]] = ()
) -> AsyncIterator[str]:
    """Words for each reading or picture that is not what was sent. `skip` has devices' UTC days to leave out."""
    filters = [parse_filter("image:exists")] if only_pictures else []
    async for device_id, _ in rows(app.table, DEVICES):
        checked.devices += 1
        find_fault = partial(_fault, app, await with_retries(partial(app.picture_months.of, device_id)))
        gaps = sorted(day * DAY for damaged_id, day in skip if damaged_id == device_id)
        for start_us, end_us in zip([EARLIEST, *(gap + DAY for gap in gaps)], [*gaps, LATEST], strict=True):
            selection, after = Selection(device_id, TimeRange(start_us, end_us, UTC), filters=filters), None
            while True:
                page, after = await with_retries(partial(app.readings.page, selection, _PAGE_READINGS, after))
                checked.readings += len(page)
                checked.pictures += sum(reading.image is not None for reading in page)
                for fault in await each((partial(find_fault, one) for one in page), with_retries, _PICTURES_AT_ONCE):
                    if fault:
                        yield fault
                if after is None:
                    break


async def _fault(app: Application, picture_months: set[str], reading: Reading) -> str | None:
    """`picture_months` are those in which a reading may have had a picture, without which it cannot be verified."""
    named, image = f"the reading {reading.data_id} of {shown(reading.device_id)}", None
    if reading.image:
        if (data := await app.objects.get(reading.image.key)) is None:
            current = await app.readings.get(reading.device_id, reading.data_id)
            is_deleted = current is None or current.image is None
            return None if is_deleted else f"{named} has lost its picture; restore a backup"
        image = Image(data, reading.image.content_type)
    item = reading_item(reading.device_id, reading.time_us, reading.values, reading.source_id, image, 0)
    if item[1] == reading.data_id or (image is None and month_key(reading.time_us) in picture_months):
        return None
    return f"{named} or its picture has been altered; delete that reading, and restore a backup"
