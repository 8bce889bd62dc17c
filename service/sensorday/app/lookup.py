"""Finding which of many readings are stored already."""

from bisect import bisect_right
from collections.abc import Collection
from datetime import UTC

from sensorday.domain.ranges import TimeRange
from sensorday.domain.selection import Selection
from sensorday.runtime.tasks import each
from sensorday.storage.ports import Batch, ReadingStore

_PAGE_READINGS = 2000
# A page that passes fewer of the wanted readings than this costs more than getting each by its key.
_MIN_WANTED_A_PAGE = 20


async def stored_arrivals(readings: ReadingStore, batches: Collection[Batch]) -> dict[str, int]:
    """The arrival time of each reading of one device's batches that is stored already, by its dataId."""
    device_id = next(iter(batches)).device_id
    first_us, last_us = min(min(one.times) for one in batches), max(max(one.times) for one in batches)
    selection = Selection(device_id, TimeRange(first_us, last_us + 1, UTC))
    page, after = await readings.page(selection, _PAGE_READINGS)
    if not page and after is None:
        return {}
    wanted = {data_id for batch in batches for data_id in batch.data_ids()}
    ordered, passed = sorted(wanted), 0
    arrivals: dict[str, int] = {}
    while True:
        arrivals |= {reading.data_id: reading.received_us for reading in page if reading.data_id in wanted}
        if after is None:
            return arrivals
        before, passed = passed, bisect_right(ordered, after)
        if len(page) == _PAGE_READINGS and passed - before < _MIN_WANTED_A_PAGE:
            rest = await each(ordered[passed:], lambda data_id: readings.get(device_id, data_id))
            return arrivals | {reading.data_id: reading.received_us for reading in rest if reading}
        page, after = await readings.page(selection, _PAGE_READINGS, after)
