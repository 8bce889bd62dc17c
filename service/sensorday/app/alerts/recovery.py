"""Finds again what a replica knew and had not yet logged when it died. The readings themselves are in the store."""

from collections import deque
from collections.abc import Callable, Collection

from sensorday.app.activity import FleetActivity
from sensorday.app.arrival_recorder import ArrivalRecorder
from sensorday.app.device_view import DeviceView
from sensorday.app.queries import Queries
from sensorday.domain.access import WHOLE_FLEET
from sensorday.domain.activity import Event
from sensorday.domain.alerts.reconcile import LATE_TOLD_FOR
from sensorday.domain.alerts.rules import RuleSet, Silence
from sensorday.domain.errors import Damaged, NotFound
from sensorday.domain.readings import Reading
from sensorday.domain.times import CLOCK_TOLERANCE, DAY, MINUTE, SECOND
from sensorday.runtime.tasks import each
from sensorday.storage.records.arrivals import Check

_DEVICES_A_STEP = 100
# A reading's arrival is the start of its request, which may have ended this much later.
_REQUEST_TIME = MINUTE
# The readings of one request are stamped a little apart, all after the arrival that was logged for it.
_SAME_ARRIVAL = 2 * SECOND


class Recovery:
    """One pass over the fleet, for the replicas that died, or for a store whose arrivals have never been logged."""

    def __init__(
        self,
        replicas: Collection[str],
        logged_us: int | None,
        device_ids: Collection[str],
        activity: FleetActivity,
        recorder: ArrivalRecorder,
        queries: Queries,
        clock: Callable[[], int],
    ) -> None:
        """`logged_us` is the time up to which the replicas' logs are complete, or None if there were no logs."""
        self.replicas = replicas
        self._logged_us = logged_us
        self._waiting = deque(device_ids)
        self._activity = activity
        self._recorder = recorder
        self._queries = queries
        self._clock = clock

    @property
    def is_done(self) -> bool:
        return not self._waiting

    async def step(self, rules: RuleSet) -> list[Check]:
        """Mends the last arrivals of some devices, and gives the checks that their readings need."""
        device_ids = [self._waiting[place] for place in range(min(len(self._waiting), _DEVICES_A_STEP))]
        found = await each(device_ids, lambda device_id: self._device(device_id, rules))
        for _ in device_ids:
            self._waiting.popleft()
        return [check for checks in found for check in checks]

    async def _device(self, device_id: str, rules: RuleSet) -> list[Check]:
        try:
            view = await self._queries.device(WHOLE_FLEET, device_id)
        except NotFound:
            return []
        known = self._activity.of(device_id)
        # The store does not say which readings were imported. An import that was under way may have gone on.
        after_us = max((self._logged_us or 0) - _REQUEST_TIME, known.deleted_us)
        if known.imported_us and known.imported_us >= after_us:
            after_us = known.imported_us + _SAME_ARRIVAL
        was_importing = self._logged_us is not None and known.imported_us >= self._logged_us - _REQUEST_TIME // 6
        for name, reading in (await _latest(view)).items():
            if self._logged_us is None:
                is_live = _looks_live(reading)
            else:
                is_live = not was_importing or abs(reading.time_us - reading.received_us) <= CLOCK_TOLERANCE
            if reading.received_us >= after_us and is_live:
                awaited = (name,) if name in rules.silence_since_us else ()
                known = self._activity.of(device_id)
                if reading.received_us - _SAME_ARRIVAL > (known.metrics.get(name, 0) if awaited else known.arrival_us):
                    self._recorder.note_recovered(
                        Event(device_id, reading.received_us, reading.time_us, reading.time_us, metrics=awaited)
                    )
        if self._logged_us is None:
            return []
        last_us = self._clock() + self._activity.of(device_id).ahead_us
        first_us = self._logged_us - (CLOCK_TOLERANCE if was_importing else LATE_TOLD_FOR)
        return [
            Check(rule.id, device_id, first_us, last_us, arrived_after_us=max(after_us, rule.created_us))
            for rule in rules.covering(device_id, view.device.group)
            if not isinstance(rule.condition, Silence)
        ]


async def last_live_arrival_us(queries: Queries, device_id: str) -> int:
    """As far as the readings tell, for a device whose arrivals were never logged. 0 if it only has imported ones."""
    try:
        latest = await _latest(await queries.device(WHOLE_FLEET, device_id))
    except NotFound:
        return 0
    return max((reading.received_us for reading in latest.values() if _looks_live(reading)), default=0)


def _looks_live(reading: Reading) -> bool:
    """A day allows for a clock in the wrong zone, and for a logger that uploads now and then."""
    return reading.received_us - reading.time_us <= DAY


async def _latest(view: DeviceView) -> dict[str, Reading]:
    """A damaged day must not hold up the fleet's alarms. The store reports it itself."""
    try:
        return await view.latest()
    except Damaged:
        return {}
