"""Finding which of many readings are stored already."""

from bisect import bisect_right
from collections.abc import Iterable
from datetime import UTC

from sensorday.domain.ranges import TimeRange
from sensorday.domain.selection import Selection
from sensorday.runtime.tasks import each
from sensorday.storage.layout import key_time
from sensorday.storage.ports import ReadingStore

_PAGE_READINGS = 2000
# A page that passes fewer of the wanted readings than this costs more than getting each by its key.
_MIN_WANTED_A_PAGE = 20


async def stored_arrivals(readings: ReadingStore, device_id: str, data_ids: Iterable[str]) -> dict[str, int]:
    """The arrival time of each of these readings that is stored, by its dataId."""
    wanted = set(data_ids)
    ordered = sorted(wanted)
    selection = Selection(device_id, TimeRange(key_time(ordered[0]), key_time(ordered[-1]) + 1, UTC))
    arrivals: dict[str, int] = {}
    after, passed = None, 0
    while True:
        page, after = await readings.page(selection, _PAGE_READINGS, after)
        arrivals |= {reading.data_id: reading.received_us for reading in page if reading.data_id in wanted}
        if after is None:
            return arrivals
        before, passed = passed, bisect_right(ordered, after)
        if len(page) == _PAGE_READINGS and passed - before < _MIN_WANTED_A_PAGE:
            rest = await each(ordered[passed:], lambda data_id: readings.get(device_id, data_id))
            return arrivals | {reading.data_id: reading.received_us for reading in rest if reading}
