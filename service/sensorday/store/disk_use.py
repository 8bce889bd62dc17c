"""How much room the embedded store has left, and how long that will last."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sensorday.core.times import DAY, HOUR

State = Literal["ok", "low", "full"]
"""When it is low, pictures are refused. When it is full, readings are too."""

_MIB = 2**20


def reserve_bytes(total_bytes: int) -> int:
    """Set aside for deletes, which have to write before they free anything."""
    return min(32 * _MIB, total_bytes // 8)


def margin_bytes(total_bytes: int) -> int:
    """What readings leave free for alerts and other small records."""
    return min(4 * _MIB, total_bytes // 100)


@dataclass(frozen=True, slots=True)
class DiskUse:
    total_bytes: int
    free_bytes: int
    """Beyond the whole reserve."""
    database_bytes: int

    @property
    def picture_room_bytes(self) -> int:
        """Pictures leave enough for years of a small fleet's readings."""
        return self.free_bytes - min(512 * _MIB, self.total_bytes // 10)

    @property
    def state(self) -> State:
        if self.free_bytes < margin_bytes(self.total_bytes):
            return "full"
        return "ok" if self.picture_room_bytes > 0 else "low"


def days_left(history: Sequence[tuple[int, int]], now_us: int, use: DiskUse) -> float | None:
    """At the rate since the first of these times and free bytes. None unless an hour or more shows the disk filling."""
    if use.state == "full":
        return 0
    if not history or now_us - history[0][0] < HOUR or history[0][1] <= use.free_bytes:
        return None
    return use.free_bytes / (history[0][1] - use.free_bytes) * (now_us - history[0][0]) / DAY
