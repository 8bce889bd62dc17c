"""Each device's status, for one device or the whole fleet, from what this replica holds in memory."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from dataclasses import dataclass

from sensorday.fleet.activity import Status
from sensorday.fleet.last_seen import LastSeen


@dataclass(frozen=True, slots=True)
class StatusView:
    """The fleet at one moment. Its methods take a microsecond or two, and check no scope."""

    last_seen: LastSeen
    in_alarm: Collection[str]
    mutes: Mapping[str, int]
    now_us: int
    complete_us: int

    def status(self, device_id: str, reports_every_us: int | None = None) -> Status:
        if device_id in self.in_alarm:
            return "alarm"
        if self.is_silent(device_id, reports_every_us):
            return "silent"
        one = self.last_seen.of(device_id)
        if one.problem_us and one.has_problem(self.now_us):
            return "problem"
        return "ok" if one.arrival_us else "waiting"

    def is_silent(self, device_id: str, reports_every_us: int | None = None) -> bool:
        """Whether it has stopped reporting, which the status `alarm` would hide."""
        one = self.last_seen.of(device_id)
        return bool(one.arrival_us) and self.last_seen.is_silent(
            one, one.arrival_us, self.complete_us, one.silent_after_us(reports_every_us), reports_every_us
        )

    def last_arrival_us(self, device_id: str) -> int | None:
        return self.last_seen.of(device_id).arrival_us or None

    def learnt_rhythm_us(self, device_id: str) -> int | None:
        return self.last_seen.of(device_id).rhythm_us

    def muted_until_us(self, device_id: str) -> int | None:
        until_us = self.mutes.get(device_id, 0)
        return until_us if until_us > self.now_us else None


@dataclass(frozen=True, slots=True)
class FleetStatus:
    last_seen: LastSeen
    devices_in_alarm: Callable[[], Awaitable[Collection[str]]]
    mutes: Callable[[], Awaitable[Mapping[str, int]]]

    async def view(self) -> StatusView:
        """Take one for each request. It costs a few small reads, and mostly none."""
        in_alarm, mutes = await self.devices_in_alarm(), await self.mutes()
        await self.last_seen.refresh()
        return StatusView(self.last_seen, in_alarm, mutes, self.last_seen.now_us(), self.last_seen.complete_us())
