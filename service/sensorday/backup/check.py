"""Verifying readings and pictures against their dataIds, which are digests of what was sent."""

from collections.abc import AsyncIterator
from dataclasses import dataclass
from functools import partial

from sensorday.application import Application
from sensorday.backup.reading import reading_pages, rows
from sensorday.core.errors import shown
from sensorday.core.readings import Reading
from sensorday.core.retries import with_retries
from sensorday.core.selection import parse_filter
from sensorday.core.tasks import each
from sensorday.ingest.pictures import month_key
from sensorday.store.layout import DEVICES, is_as_sent

_PICTURES_AT_ONCE = 4


@dataclass(slots=True)
class Checked:
    devices: int = 0
    readings: int = 0
    pictures: int = 0


async def find_faults(app: Application, checked: Checked, *, only_pictures: bool) -> AsyncIterator[str]:
    """Words for each reading or picture that is not what was sent. Days that cannot be read are passed over."""
    filters = [parse_filter("image:exists")] if only_pictures else []
    async for device_id, _ in rows(app.table, DEVICES):
        checked.devices += 1
        find_fault = partial(_fault, app, await with_retries(partial(app.picture_months.of, device_id)))
        async for page in reading_pages(app, device_id, [], filters):
            checked.readings += len(page)
            checked.pictures += sum(reading.image is not None for reading in page)
            for fault in await each((partial(find_fault, one) for one in page), with_retries, _PICTURES_AT_ONCE):
                if fault:
                    yield fault


async def _fault(app: Application, picture_months: set[str], reading: Reading) -> str | None:
    """`picture_months` are those in which a reading may have had a picture, without which it cannot be verified."""
    named, picture = f"the reading {reading.data_id} of {shown(reading.device_id)}", None
    if reading.image and (picture := await app.objects.get(reading.image.key)) is None:
        current = await app.readings.get(reading.device_id, reading.data_id)
        is_deleted = current is None or current.image is None
        return None if is_deleted else f"{named} has lost its picture; restore a backup"
    if is_as_sent(reading, picture) or (picture is None and month_key(reading.time_us) in picture_months):
        return None
    return f"{named} or its picture has been altered; delete that reading, and restore a backup"
