"""Writes a day's item, and a lease on its hours that are over, before that day's readings.

It remembers what it has written, so a steady device costs one write a reading. That memory is safe on every
replica because a day item is removed only when the day is long over and nobody holds a lease on it.
"""

import asyncio
import secrets
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import lru_cache
from weakref import WeakValueDictionary

from sensorday.domain.times import DAY, HOUR
from sensorday.runtime.tasks import Background, each
from sensorday.runtime.time_budget import locked
from sensorday.storage.dynamodb import days
from sensorday.storage.dynamodb.leases import Lease
from sensorday.storage.layout import date_key, days_pk, metric_names
from sensorday.storage.ports import Batch, Change, Table

# A backfill's next request usually follows within this time and shares the lease.
_LINGER_SECONDS = 1.0
# After a failed write, which may yet land.
_FAILED_LINGER_SECONDS = 60.0
_MAX_REMEMBERED = 200_000
# A lease that stays only makes reads dearer, so nobody waits long for its release.
_RELEASE_SECONDS = 0.4
# After a smaller step back of the clock, the hours that had ended stay ended. A larger one is taken as a correction.
_MAX_STEP_BACK = 2 * HOUR


@dataclass(slots=True)
class _DayRecord:
    """What this process has recorded for a device-day, and the lease that it holds there."""

    attributes: frozenset[str] = frozenset()
    lease: Lease | None = None
    writers: int = 0
    keep_until: float = 0
    failed_until: float = 0


class DayWrite:
    """A batch on its way into the table."""

    __slots__ = ("batch", "hours", "key", "record")

    def __init__(self, batch: Batch) -> None:
        self.batch = batch
        self.key = batch.device_id, batch.day
        self.hours = days.hour_mask({time_us % DAY // HOUR for time_us in batch.times})
        self.record: _DayRecord | None = None


@lru_cache(1024)
def _interned(attributes: frozenset[str]) -> frozenset[str]:
    """A fleet's devices mostly send the same attributes, and share one set of them."""
    return attributes


class Recorder:
    def __init__(self, table: Table, background: Background, clock: Callable[[], int]) -> None:
        self._table = table
        self._background = background
        self._clock = clock
        self._records: dict[tuple[str, int], _DayRecord] = {}
        self._leased: dict[tuple[str, int], _DayRecord] = {}
        self._locks: WeakValueDictionary[tuple[str, int], asyncio.Lock] = WeakValueDictionary()
        self._releases: dict[asyncio.Task[list[None]], set[str]] = {}
        self._latest_us = 0
        self._sweep: asyncio.TimerHandle | None = None

    def note_time(self) -> int:
        """Reads the clock, and gives the latest time that it has shown. Hours before that may have been packed."""
        now_us = self._clock()
        is_set_back = now_us < self._latest_us - _MAX_STEP_BACK
        if is_set_back or now_us // DAY > self._latest_us // DAY or len(self._records) > _MAX_REMEMBERED:
            self._records = {}
            for record in self._leased.values():
                record.attributes = frozenset()
        if is_set_back or now_us > self._latest_us:
            self._latest_us = now_us
        return self._latest_us

    async def begin(self, writes: Iterable[DayWrite]) -> None:
        """Records whatever is new. Call `end` afterwards, whatever happens."""

        async def record(write: DayWrite) -> None:
            async with locked(self._lock(write)):
                if not self._is_recorded(write):
                    await self._record(write)

        if unrecorded := [write for write in writes if not self._is_recorded(write)]:
            await each(unrecorded, record)

    async def confirm(self, writes: Iterable[DayWrite]) -> None:
        """After the put: voids the blocks of hours that ended, or whose lease ran out, while it was under way."""
        for write in writes:
            late, lease = self._late_hours(write), write.record.lease if write.record else None
            if late and not (lease and lease.still_covers(late, self._clock())):
                async with locked(self._lock(write)):
                    await self._record(write)

    def end(self, writes: Iterable[DayWrite], *, failed: bool) -> None:
        for write in writes:
            if record := write.record:
                record.writers -= 1
                if record.lease:
                    now = asyncio.get_running_loop().time()
                    record.keep_until = now + _LINGER_SECONDS
                    if failed:
                        record.failed_until = now + _FAILED_LINGER_SECONDS

    async def release(self, device_id: str | None = None) -> None:
        """Gives up idle leases now instead of in a moment, so that the hours can be packed."""
        self._release_idle(device_id, float("inf"))
        if under_way := [task for task, devices in self._releases.items() if device_id is None or device_id in devices]:
            await asyncio.wait(under_way, timeout=_RELEASE_SECONDS)

    def close(self) -> None:
        if self._sweep:
            self._sweep.cancel()

    def _find(self, write: DayWrite) -> _DayRecord | None:
        return self._leased.get(write.key) or self._records.get(write.key)

    def _lock(self, write: DayWrite) -> asyncio.Lock:
        return self._locks.setdefault(write.key, asyncio.Lock())

    def _late_hours(self, write: DayWrite) -> int:
        return write.hours & days.ended_hours(write.batch.day, self.note_time())

    def _is_recorded(self, write: DayWrite) -> bool:
        late, record = self._late_hours(write), self._find(write)
        if record is None or not record.attributes.issuperset(write.batch.attributes):
            return False
        if late and not (record.lease and record.lease.covers(late, self._clock())):
            return False
        self._join(write, record)
        return True

    def _join(self, write: DayWrite, record: _DayRecord) -> None:
        if write.record is not record:
            if write.record:
                write.record.writers -= 1
            write.record = record
            record.writers += 1

    async def _record(self, write: DayWrite) -> None:
        batch = write.batch
        ended = days.ended_hours(batch.day, self.note_time())
        record = self._find(write) or _DayRecord()
        self._join(write, record)
        attributes = record.attributes.union(batch.attributes)
        names = metric_names(attributes)
        change = Change(
            assign={days.SAMPLE: batch.items[0][1]},
            default={days.BORN: secrets.token_hex(6)},
            add={days.METRICS: sorted({days.metric_tag(name) for name in names})},
            # Hours that are open by this clock have blocks only if it was set back, as on a board that boots
            # without a battery clock. Those must not outlive the writes that will now take no lease.
            increment=[days.HOUR_VERSIONS[hour] for hour in days.mask_hours(days.ALL_HOURS & ~ended)],
        )
        has_all_metrics = bool(record.attributes) and names == metric_names(record.attributes)
        late = write.hours & ended
        if late and not (has_all_metrics and record.lease and record.lease.covers(late, self._clock())):
            record.lease = record.lease or Lease(self._table, self._clock, *write.key)
            self._leased[write.key] = record
            self._schedule_sweep()
            await record.lease.take(late, change)
        elif not has_all_metrics:  # The day item lists metrics, so a new scale of one changes nothing there.
            await self._table.update(days_pk(batch.device_id), date_key(batch.day), change)
        record.attributes = _interned(attributes)
        if ended != days.ALL_HOURS:
            self._records[write.key] = record

    def _release_idle(self, device_id: str | None, lingered_by: float) -> None:
        now = asyncio.get_running_loop().time()
        leases, devices = [], set()
        for key, record in list(self._leased.items()):
            is_idle = not record.writers and record.keep_until <= lingered_by and record.failed_until <= now
            if is_idle and record.lease and device_id in (None, key[0]):
                leases.append(record.lease)
                devices.add(key[0])
                record.lease = None
                del self._leased[key]
        if leases:
            task = self._background.start(each(leases, Lease.release))
            self._releases[task] = devices
            task.add_done_callback(self._releases.pop)

    def _schedule_sweep(self) -> None:
        if self._sweep is None:
            self._sweep = asyncio.get_running_loop().call_later(_LINGER_SECONDS / 2, self._sweep_leases)

    def _sweep_leases(self) -> None:
        self._sweep = None
        self._release_idle(None, asyncio.get_running_loop().time())
        if self._leased:
            self._schedule_sweep()
