"""Tells a device whose clock is behind from one that uploads old readings."""

from cachetools import LRUCache

from sensorday.domain.arrival import USE_ARRIVAL_TIME
from sensorday.domain.times import HOUR, MINUTE, SECOND

MIN_LAG = 50 * MINUTE
"""Just under the hour by which a wrong zone or a missed change to summer time puts a clock out."""

_REQUESTS_IN_A_ROW = 3


class SlowClocks:
    """A slow clock lags by the same time, request after request. A backlog's lag shrinks as it is sent."""

    def __init__(self) -> None:
        self._last: LRUCache[str, tuple[int, int, int]] = LRUCache(10_000)

    def observe(self, device_id: str, newest_us: int, arrival_us: int) -> str | None:
        """Takes a request whose newest reading lags by `MIN_LAG` or more. Gives the problem once that is steady."""
        last_newest_us, last_arrival_us, count = self._last.get(device_id, (newest_us, arrival_us, 1))
        by_device, by_service = newest_us - last_newest_us, arrival_us - last_arrival_us
        # Times come in whole seconds or minutes, and a request may be delayed.
        is_steady = by_device >= 0 and abs(by_device - by_service) <= 2 * SECOND + min(by_service // 2, 5 * MINUTE)
        count = count + (by_device > 0) if is_steady else 1
        self._last[device_id] = newest_us, arrival_us, count
        if count < _REQUESTS_IN_A_ROW:
            return None
        return (
            f"the device's clock is {(arrival_us - newest_us) / HOUR:.1f} h behind, so its readings are charted at the "
            f"wrong times; check its clock and zone, or {USE_ARRIVAL_TIME}"
        )
