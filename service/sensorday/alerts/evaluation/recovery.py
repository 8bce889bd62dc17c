"""Takes over the maps of replicas that have gone, and finds in the readings the arrivals that a crash lost."""

from collections.abc import Awaitable, Callable

from sensorday.access.model import WHOLE_FLEET
from sensorday.alerts.rules.records import RuleRecords
from sensorday.core.errors import Damaged, NotFound
from sensorday.core.readings import Reading
from sensorday.core.tasks import each
from sensorday.core.times import DAY, SECOND
from sensorday.fleet.index import FleetIndex
from sensorday.fleet.last_seen import REQUEST_SECONDS, LastSeen
from sensorday.query.service import Queries

_DEVICES_A_STEP = 100
# The readings of one request are stamped a little apart, all after the arrival that was noted for it.
_SAME_ARRIVAL = 2 * SECOND


class Recovery:
    def __init__(
        self,
        last_seen: LastSeen,
        rules: RuleRecords,
        queries: Queries,
        index: FleetIndex,
        is_imported: Callable[[int], Awaitable[bool]],
    ) -> None:
        """`is_imported` tells whether an arrival is one that an import gave to its readings."""
        self._last_seen = last_seen
        self._rules = rules
        self._queries = queries
        self._index = index
        self._is_imported = is_imported
        self._gone: dict[str, int | None] = {}
        self._device_ids: list[str] = []

    async def step(self) -> bool:
        """True while arrivals may be missing."""
        gone = self._last_seen.gone()
        lost_us = min((time_us for time_us in gone.values() if time_us is not None), default=None)
        if gone != self._gone:
            self._device_ids = [] if lost_us is None else await self._index.device_ids(None)
            self._gone = gone
        await each(self._device_ids[-_DEVICES_A_STEP:], lambda device_id: self._recover(device_id, lost_us or 0))
        del self._device_ids[-_DEVICES_A_STEP:]
        # While the store refuses writes, the maps stay where they are.
        if not self._device_ids and self._last_seen.is_up_to_date():
            await self._last_seen.take_over(gone)
        return bool(self._device_ids)

    async def _recover(self, device_id: str, lost_us: int) -> None:
        """`lost_us` is the time from which arrivals may be missing, or 0 for all time."""
        last_seen, awaited = self._last_seen, (await self._rules.cached()).silence_since_us
        for name, reading in (await _latest(self._queries, device_id)).items():
            known, arrival_us = last_seen.of(device_id), reading.received_us
            heard_us = known.metrics.get(name, 0) if name in awaited else known.arrival_us
            after_us = max(lost_us - REQUEST_SECONDS * SECOND, heard_us + _SAME_ARRIVAL, known.deleted_us)
            is_missing = max(after_us, known.restored_us) <= arrival_us <= last_seen.now_us() + last_seen.skew_us
            if is_missing and (lost_us or _looks_live(reading)) and not await self._is_imported(arrival_us):
                activity = last_seen.change(device_id)
                if arrival_us >= activity.arrival_us + _SAME_ARRIVAL:
                    activity.note_arrival(arrival_us)
                if name in awaited:
                    activity.note_value(name, min(arrival_us, activity.arrival_us))


async def last_live_arrival_us(queries: Queries, device_id: str) -> int:
    """As far as the readings tell, for a device whose arrivals were never noted. 0 if it only has imported ones."""
    return max((one.received_us for one in (await _latest(queries, device_id)).values() if _looks_live(one)), default=0)


def _looks_live(reading: Reading) -> bool:
    """A day allows for a clock in the wrong zone, and for a logger that uploads now and then."""
    return reading.received_us - reading.time_us <= DAY


async def _latest(queries: Queries, device_id: str) -> dict[str, Reading]:
    """A damaged day must not hold up the fleet's alarms. The store reports it itself."""
    try:
        return await (await queries.device(WHOLE_FLEET, device_id)).latest()
    except (NotFound, Damaged):
        return {}
