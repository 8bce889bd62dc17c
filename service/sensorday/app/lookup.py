"""Finding what is stored already at the times of many readings."""

from bisect import bisect_left
from collections.abc import Collection
from datetime import UTC

from sensorday.domain.ranges import TimeRange
from sensorday.domain.readings import Reading
from sensorday.domain.selection import Selection
from sensorday.runtime.tasks import each
from sensorday.storage.engine import ReadingStore
from sensorday.storage.layout import key_time

_PAGE_READINGS = 2000
# A page that passes fewer of the wanted times than this costs more than asking for each.
_MIN_WANTED_A_PAGE = 20


async def stored_at(readings: ReadingStore, device_id: str, times: Collection[int]) -> dict[str, Reading]:
    """The device's readings that have one of these times, by dataId."""
    ordered, wanted, passed = sorted(times), set(times), 0
    selection, after = Selection(device_id, TimeRange(ordered[0], ordered[-1] + 1, UTC)), None
    found: dict[str, Reading] = {}
    while True:
        page, after = await readings.page(selection, _PAGE_READINGS, after)
        found |= {reading.data_id: reading for reading in page if reading.time_us in wanted}
        if after is None:
            return found
        before, passed = passed, bisect_left(ordered, key_time(after))
        if len(wanted) > 1 and len(page) == _PAGE_READINGS and passed - before < _MIN_WANTED_A_PAGE:
            for more in await each(ordered[passed:], lambda time_us: stored_at(readings, device_id, [time_us])):
                found |= more
            return found
