"""Each device's status, for one device or the whole fleet, from what this replica holds in memory."""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass

from sensorday.app.activity import FleetActivity
from sensorday.domain.activity import Status
from sensorday.storage.records.alerts import AlertRecords
from sensorday.storage.records.mutes import Mutes


@dataclass(frozen=True, slots=True)
class StatusView:
    """The fleet at one moment. Its methods take a microsecond or two, and check no scope."""

    activity: FleetActivity
    in_alarm: Collection[str]
    mutes: Mapping[str, int]
    now_us: int
    complete_us: int

    def status(self, device_id: str, reports_every_us: int | None = None) -> Status:
        if device_id in self.in_alarm:
            return "alarm"
        if self.is_silent(device_id, reports_every_us):
            return "silent"
        one = self.activity.of(device_id)
        if one.problem_us and one.has_problem(self.now_us):
            return "problem"
        return "ok" if one.arrival_us else "waiting"

    def is_silent(self, device_id: str, reports_every_us: int | None = None) -> bool:
        """Whether it has stopped reporting, which the status `alarm` would hide."""
        one = self.activity.of(device_id)
        return bool(one.arrival_us) and self.activity.is_silent(
            one, one.arrival_us, self.complete_us, one.silent_after_us(reports_every_us), reports_every_us
        )

    def last_arrival_us(self, device_id: str) -> int | None:
        return self.activity.of(device_id).arrival_us or None

    def learnt_rhythm_us(self, device_id: str) -> int | None:
        return self.activity.of(device_id).rhythm_us

    def muted_until_us(self, device_id: str) -> int | None:
        until_us = self.mutes.get(device_id, 0)
        return until_us if until_us > self.now_us else None


class FleetStatus:
    def __init__(self, activity: FleetActivity, alerts: AlertRecords, mutes: Mutes, clock: Callable[[], int]) -> None:
        self._activity = activity
        self._alerts = alerts
        self._mutes = mutes
        self._clock = clock

    async def view(self) -> StatusView:
        """Take one for each request. It costs a few small reads, and mostly none."""
        in_alarm, mutes = await self._alerts.firing_devices(), await self._mutes.all()
        await self._activity.refresh()
        return StatusView(self._activity, in_alarm, mutes, self._clock(), self._activity.complete_us())
