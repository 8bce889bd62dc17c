"""How fast each device sends: the limit that `maxPerMinute` sets, and the problem of a device that is in a loop.

Both count in a replica's memory, in minutes that begin with a device's first reading after the last such minute.
A device's usual rate is saved with its last arrival, so that a restart does not make a loop the usual.
"""

from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass

from sensorday.core.devices import Device
from sensorday.core.times import MINUTE, SECOND
from sensorday.fleet.last_seen import LastSeen
from sensorday.fleet.problems import Problems
from sensorday.ingest.sender import Stored
from sensorday.ingest.writer import DeviceWrite
from sensorday.store.ports import Item

_MAX_DEVICES = 100_000


def over_limit(device: Device, *, is_dropped: bool) -> str:
    fate = "dropped, since MQTT cannot refuse them" if is_dropped else "refused until the minute is over"
    return (
        f"the device sends more than its maxPerMinute of {device.settings.max_per_minute}, and the further readings "
        f"are {fate}; slow it down, or raise the limit in its settings"
    )


@dataclass(slots=True)
class _Taken:
    arrival_us: int
    time_us: int
    count: int = 0


class RateLimits:
    def __init__(self) -> None:
        self._minutes: dict[str, _Taken] = {}

    def take(self, device: Device, arrival_us: int, time_us: int = 0, *, regardless: bool = False) -> bool:
        """Counts a reading if there is room. With `time_us`, a minute of the device's own clock ends the minute too."""
        minute = self._minute(device, arrival_us, time_us)
        is_taken = regardless or minute.count < (device.settings.max_per_minute or 0)
        minute.count += is_taken
        return is_taken

    def take_all(self, writes: Collection[DeviceWrite], arrival_us: int) -> bool:
        """Counts all of the readings, or none if some device has no room for all of its own."""
        counts = []
        for write in writes:
            if limit := write.profile.device.settings.max_per_minute:
                minute = self._minute(write.profile.device, arrival_us, 0)
                counts.append((minute, count := minute.count + sum(len(one.times) for one in write.batches.values())))
                if count > limit:
                    return False
        for minute, count in counts:
            minute.count = count
        return True

    def forget(self, device_ids: Iterable[str]) -> None:
        """After a write that failed, so that the readings do not count twice when they come again."""
        for device_id in device_ids:
            self._minutes.pop(device_id, None)

    def _minute(self, device: Device, arrival_us: int, time_us: int) -> _Taken:
        minute = self._minutes.get(device.device_id)
        if (
            minute is None
            or abs(arrival_us - minute.arrival_us) >= MINUTE
            or (time_us and minute.time_us and abs(time_us - minute.time_us) >= MINUTE)
        ):
            if len(self._minutes) >= _MAX_DEVICES:
                self._minutes.clear()
            minute = self._minutes[device.device_id] = _Taken(arrival_us, time_us)
        return minute


_TIMES_USUAL = 20
_LEAST_A_MINUTE = 30
# A run of such minutes is a loop once it has this many readings and requests, and has lasted this long.
_RUN_READINGS, _RUN_REQUESTS, _RUN_LENGTH = 300, 20, 10 * SECOND
_JUDGED_EVERY = 5 * SECOND
_REQUESTS_WITHOUT_USUAL = 900
"""In a new device's first minute, which otherwise becomes its usual one."""


@dataclass(slots=True)
class _Pace:
    arrival_us: int
    time_us: int
    """When the current minute began, by the service's clock and by the device's."""
    run_us: int
    """When the run began: the current minute, and those just before it that were far above the usual."""
    usual: float
    """Readings in a minute in which the device sends at all. 0 until one has passed."""
    count: float = 0
    run_readings: int = 0
    run_requests: int = 0
    judged: tuple[int, int] = (0, 0)
    """When the run was last judged, and its readings by then. A problem gives the rate since."""

    def is_far_above(self, device: Device, count: float) -> bool:
        if count < _LEAST_A_MINUTE:
            return False
        stated = MINUTE / (device.settings.reports_every_us or MINUTE)
        return count >= _TIMES_USUAL * max(self.usual, stated)

    def learn(self, device: Device, usual: float, last_seen: LastSeen) -> None:
        if int(usual) != int(self.usual):
            last_seen.change(device.device_id).usual_rate = int(usual)
        self.usual = usual

    def next_minute(self, device: Device, arrival_us: int, time_us: int, last_seen: LastSeen) -> None:
        is_high = self.usual and self.is_far_above(device, self.count)
        if not is_high and self.count != self.usual:
            # It rises quickly and falls slowly, so a device that is busy now and then is judged by its busy minutes.
            self.learn(device, max(min(self.count, 2 * self.usual or self.count), 0.99 * self.usual, 1), last_seen)
        if not is_high or abs(arrival_us - self.arrival_us) >= 2 * MINUTE:
            self.run_us, self.run_readings, self.run_requests, self.judged = arrival_us, 0, 0, (0, 0)
        self.arrival_us, self.time_us, self.count = arrival_us, time_us, 0


class Loops:
    """A minute also ends when the readings' own times have moved by one, so a buffer has as many in each as ever."""

    def __init__(self, problems: Problems, last_seen: LastSeen) -> None:
        self.monthly_dollars: Callable[[Item, float], float] | None = None
        """Where writes are billed: what so many such items a second cost."""
        self._problems, self._last_seen = problems, last_seen
        self._paces: dict[str, _Pace] = {}

    def note_stored(self, stored: Stored) -> None:
        if not stored.is_live or stored.sender.counting == "none":
            return
        arrival_us, is_gathered, paces = stored.arrival_us, stored.sender.is_gathered, self._paces
        for write in stored.writes:
            device, time_us = write.profile.device, write.newest_us
            if (pace := paces.get(device.device_id)) is None:
                if len(paces) >= _MAX_DEVICES:
                    paces.clear()
                usual = self._last_seen.of(device.device_id).usual_rate
                pace = paces[device.device_id] = _Pace(arrival_us, time_us, arrival_us, usual)
            elif abs(arrival_us - pace.arrival_us) >= MINUTE or abs(time_us - pace.time_us) >= MINUTE:
                pace.next_minute(device, arrival_us, time_us, self._last_seen)
            for batch in write.batches.values():
                count = len(times := batch.times)
                pace.run_readings += count
                # Of readings that span longer, a minute's share counts.
                pace.count += count if count == 1 else max(1, count * MINUTE / max(abs(times[-1] - times[0]), MINUTE))
            pace.run_requests += count if is_gathered else 1
            if pace.run_readings >= _RUN_READINGS and arrival_us - pace.judged[0] >= _JUDGED_EVERY:
                self._judge(pace, write, arrival_us)

    def _judge(self, pace: _Pace, write: DeviceWrite, arrival_us: int) -> None:
        device, (since_us, readings_then) = write.profile.device, pace.judged
        pace.judged = arrival_us, pace.run_readings
        if not since_us or arrival_us - pace.run_us < _RUN_LENGTH or device.settings.max_per_minute:
            return
        if pace.run_requests < (_RUN_REQUESTS if pace.usual else _REQUESTS_WITHOUT_USUAL):
            return
        per_second, cost = (pace.run_readings - readings_then) * SECOND / (arrival_us - since_us), ""
        if not pace.is_far_above(device, min(pace.count, per_second * 60)):
            return
        pace.learn(device, pace.usual or 1, self._last_seen)
        if self.monthly_dollars:
            dollars = self.monthly_dollars(write.batches[max(write.batches)].items[-1], per_second)
            cost = f", which costs about US$ {dollars:.{2 if dollars < 10 else 0}f} a month in writes"
        reason = (
            f"the device is sending {per_second * 60:.0f} readings a minute, far more than usual{cost}; look for a "
            "loop in its firmware, or set its maxPerMinute to the most that it is meant to send"
        )
        self._problems.note(device.device_id, "warning", reason)
