"""Watches the embedded store's disk. As it fills, pictures are refused first, then readings, and deletes never."""

import logging
from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from time import monotonic
from typing import Literal, Protocol

import msgspec

from sensorday.core.errors import Unavailable
from sensorday.core.time_budget import use_budget
from sensorday.core.times import DAY, HOUR
from sensorday.store.engine import ReadingStore
from sensorday.store.layout import STORE
from sensorday.store.ports import Table

State = Literal["ok", "low", "full"]
"""When it is low, pictures are refused. When it is full, readings are too."""

_MIB = 2**20
_MIN_SAMPLES = 4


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
    """By these times and free bytes. None unless the disk has been filling in both halves of that time.

    It goes by the slower half, and the halves do not meet, so that one large import is not taken for a rate.
    """
    if use.state == "full":
        return 0
    if len(history) < _MIN_SAMPLES:
        return None
    middle = (len(history) - 1) // 2
    halves = (history[0], history[middle]), (history[middle + 1], (now_us, use.free_bytes))
    rate = min((before - after) * DAY / max(end_us - start_us, HOUR) for (start_us, before), (end_us, after) in halves)
    return use.free_bytes / rate if rate > 0 else None


log = logging.getLogger(__name__)

_REMEDY = "delete readings or pictures, set `keep`, or make room on it, then send the request again"
FULL = f"the disk is full; {_REMEDY}"
PICTURES_REFUSED = f"the disk is full for pictures, and its last room is kept for values, which are stored; {_REMEDY}"

_KEY = (STORE, "disk")
# More samples would only wear the disk.
_SAMPLE_EVERY = 12 * HOUR
_HISTORY = 4 * DAY + HOUR
_TIDY_SECONDS = 10
_COMPACTING_SECONDS = 30


class Volume(Protocol):
    """The disk under the embedded store. A part of it is reserved, since a delete has to write before it frees."""

    async def measure(self) -> DiskUse: ...

    async def take_reserve(self) -> None:
        """Sets aside as much of the reserve as there is room for."""

    async def release_reserve(self) -> None: ...

    async def compact(self) -> None:
        """Gives space that the store no longer needs back to the file system, in bounded work."""


class DiskWatch:
    """Without a volume, as on DynamoDB, there is always room."""

    def __init__(self, volume: Volume | None, table: Table, readings: ReadingStore, clock: Callable[[], int]) -> None:
        self.use: DiskUse | None = None
        """As it was last measured."""
        self.is_low = False
        """Also when it is full."""
        self.refused_pictures = 0
        self._volume = volume
        self._table = table
        self._readings = readings
        self._clock = clock
        self._history: list[tuple[int, int]] | None = None
        self._reserve_users = 0
        self._tidied = monotonic()

    @property
    def days_left(self) -> float | None:
        return days_left(self._history or [], self._clock(), self.use) if self.use else None

    def is_full(self) -> bool:
        return self.use is not None and self.use.state == "full"

    async def measure(self) -> DiskUse | None:
        if self._volume is None:
            return None
        use = await self._volume.measure()
        if use.state != (self.use.state if self.use else "ok"):
            refused = {"ok": "nothing is", "low": "pictures are", "full": "readings and pictures are"}[use.state]
            log.warning("the disk has %s bytes free, and %s refused", f"{use.free_bytes:,}", refused)
        self.use, self.is_low = use, use.state != "ok"
        return use

    async def check(self) -> None:
        """Raises `Unavailable` if there is no room for readings."""
        if (use := await self.measure()) and use.state == "full":
            raise Unavailable(FULL)

    async def has_room_for_pictures(self, size_bytes: int) -> bool:
        use = await self.measure()
        return use is None or size_bytes <= use.picture_room_bytes

    @asynccontextmanager
    async def using_reserve(self) -> AsyncIterator[None]:
        """For deletes and other changes that have to work on a full disk. What they free is returned at the end."""
        use, volume = await self.measure(), self._volume
        if not (use and volume and use.free_bytes < reserve_bytes(use.total_bytes)):
            yield
            return
        self._reserve_users += 1
        try:
            await volume.release_reserve()
            yield
        finally:
            self._reserve_users -= 1
            with suppress(Unavailable), use_budget(_COMPACTING_SECONDS):
                await volume.compact()
            with suppress(Unavailable), use_budget():
                await self.take_reserve()

    async def step(self) -> None:
        await self.take_reserve()
        if not self.is_full():
            self._tidied = monotonic()
            await self._keep_history()
        elif monotonic() - self._tidied > _TIDY_SECONDS:
            # Sealing and emptying the write-ahead log give room back, but need some first.
            self._tidied = monotonic()
            async with self.using_reserve():
                await self._readings.maintain()

    async def take_reserve(self) -> None:
        if self._volume and not self._reserve_users:
            await self._volume.take_reserve()
        await self.measure()

    async def _keep_history(self) -> None:
        if self.use is None:
            return
        if self._history is None:
            item = await self._table.get(*_KEY)
            self._history = msgspec.json.decode(item["history"], type=list[tuple[int, int]]) if item else []
        now_us, free_bytes = self._clock(), self.use.free_bytes
        if not self._history or abs(now_us - self._history[-1][0]) >= _SAMPLE_EVERY:
            recent = [sample for sample in self._history if 0 < now_us - sample[0] <= _HISTORY]
            self._history = [*recent, (now_us, free_bytes)]
            await self._table.put([(*_KEY, {"history": msgspec.json.encode(self._history).decode()})])
