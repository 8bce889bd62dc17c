"""Writes a day's item before that day's readings: with a lease on hours that are over, and a claim on the others.

It remembers what it has written, so a steady device costs one write a reading. That memory is safe on every
replica because a day item is removed only when the day is long over and nobody holds a lease on it.
"""

import asyncio
import secrets
from collections.abc import Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from functools import lru_cache, partial
from weakref import WeakValueDictionary

from sensorday.core.errors import Unavailable
from sensorday.core.tasks import Background, each
from sensorday.core.time_budget import locked
from sensorday.core.times import DAY, HOUR, SECOND
from sensorday.store.conditions import exists
from sensorday.store.dynamodb import days
from sensorday.store.dynamodb.days import Claim, Lease
from sensorday.store.layout import date_key, days_pk, metric_names
from sensorday.store.ports import Batch, Change, Table

# A backfill's next request usually follows within this time and shares the lease.
_LINGER_SECONDS = 1.0
# After a failed write, which may yet land.
_FAILED_LINGER_SECONDS = 60.0
_MAX_REMEMBERED = 200_000
# A lease that stays only makes reads dearer, so nobody waits long for its release.
_RELEASE_SECONDS = 0.4
# After a smaller step back of the clock, the hours that had ended stay ended. A larger one is taken as a correction.
_MAX_STEP_BACK = 2 * HOUR
# A claim is narrowed, at the cost of one write, for each so many readings. One is taken off the count every half
# minute, so a device that sends less often, and whose tail is short anyway, never pays for it.
READINGS_TO_NARROW = 32
FORGET_ONE_EVERY = 30 * SECOND
# A call costs as much CPU as a batch of 25 readings, so a fast device is not narrowed more often than one at 1 Hz.
NARROW_SECONDS = 30.0
_MAX_SLACK = 30 * SECOND


@dataclass(slots=True)
class _DayRecord:
    """What this process has recorded for a device-day, and the lease that it holds there."""

    attributes: frozenset[str] = frozenset()
    lease: Lease | None = None
    writes: set["DayWrite"] = field(default_factory=set)
    """Those under way."""
    keep_until: float = 0
    failed_until: float = 0
    claim: Claim | None = None
    claim_names: tuple[str, ...] = ()
    """Those that the day item may have."""
    newest_us: int = 0
    slack_us: int = 0
    """How far before its newest reading the device has been seen to write."""
    readings: float = 0
    counted_us: int = 0
    narrow_after: float = 0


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
        self._to_narrow: dict[tuple[str, int], _DayRecord] = {}
        self._locks: WeakValueDictionary[tuple[str, int], asyncio.Lock] = WeakValueDictionary()
        self._releases: dict[asyncio.Task[list[None]], set[str]] = {}
        self._latest_us = 0
        self._sweep: asyncio.TimerHandle | None = None

    def note_time(self) -> int:
        """Reads the clock, and gives the latest time that it has shown. Hours before that may have been packed."""
        now_us = self._clock()
        is_set_back = now_us < self._latest_us - _MAX_STEP_BACK
        if is_set_back or now_us // DAY > self._latest_us // DAY or len(self._records) > _MAX_REMEMBERED:
            # A claim that is forgotten stays, and keeps readers from keeping that day's tail.
            is_new_day = not is_set_back and len(self._records) <= _MAX_REMEMBERED
            self._records = {key: one for key, one in self._records.items() if is_new_day and key[1] >= now_us // DAY}
            for record in self._leased.values():
                record.attributes = frozenset()
        if is_set_back or now_us > self._latest_us:
            self._latest_us = now_us
        return self._latest_us

    async def begin(self, writes: Iterable[DayWrite]) -> None:
        """Records whatever is new. Call `end` afterwards, whatever happens."""

        async def record(write: DayWrite) -> None:
            async with locked(self._lock(write.key)):
                if not self._is_recorded(write):
                    await self._record(write)

        if unrecorded := [write for write in writes if not self._is_recorded(write)]:
            await each(unrecorded, record)

    async def confirm(self, writes: Iterable[DayWrite]) -> None:
        """After the put: voids the blocks of hours that ended, or whose lease ran out, while it was under way."""
        for write in writes:
            late, lease = self._late_hours(write), write.record.lease if write.record else None
            if late and not (lease and lease.still_covers(late, self._clock())):
                async with locked(self._lock(write.key)):
                    await self._record(write)

    def end(self, writes: Iterable[DayWrite], *, failed: bool) -> None:
        now = asyncio.get_running_loop().time()
        for write in writes:
            if record := write.record:
                record.writes.discard(write)
                record.keep_until = now + _LINGER_SECONDS
                if failed:
                    record.failed_until = now + _FAILED_LINGER_SECONDS
                elif record.claim and write.hours & ~days.ended_hours(write.batch.day, self._latest_us):
                    self._count(write, record)

    async def release(self, device_id: str | None = None) -> None:
        """Gives up idle leases and narrows claims now instead of in a moment, so that readers can keep more."""
        self._release_idle(device_id, float("inf"))
        if under_way := [task for task, devices in self._releases.items() if device_id is None or device_id in devices]:
            await asyncio.wait(under_way, timeout=_RELEASE_SECONDS)

    def close(self) -> None:
        if self._sweep:
            self._sweep.cancel()

    def _find(self, write: DayWrite) -> _DayRecord | None:
        return self._leased.get(write.key) or self._records.get(write.key)

    def _lock(self, key: tuple[str, int]) -> asyncio.Lock:
        return self._locks.setdefault(key, asyncio.Lock())

    def _late_hours(self, write: DayWrite) -> int:
        return write.hours & days.ended_hours(write.batch.day, self.note_time())

    def _is_recorded(self, write: DayWrite) -> bool:
        late, record = self._late_hours(write), self._find(write)
        if record is None or not record.attributes.issuperset(write.batch.attributes):
            return False
        if late and not (record.lease and record.lease.covers(late, self._clock())):
            return False
        if write.hours & ~late and not self._is_claimed(write, record):
            return False
        self._join(write, record)
        return True

    def _is_claimed(self, write: DayWrite, record: _DayRecord) -> bool:
        first_us, claim = max(min(write.batch.times), self._latest_us // HOUR * HOUR), record.claim
        return claim is not None and claim.start_us <= first_us and max(write.batch.times) < claim.end_us

    def _count(self, write: DayWrite, record: _DayRecord) -> None:
        now_us = self._latest_us
        forgotten, record.counted_us = (now_us - record.counted_us) / FORGET_ONE_EVERY, now_us
        record.readings = min(max(record.readings - forgotten, 0) + len(write.batch.times), 4 * READINGS_TO_NARROW)
        # One reading from the future counts only until the next.
        record.newest_us = max(min(record.newest_us, now_us), *write.batch.times)
        if record.readings >= READINGS_TO_NARROW:
            self._to_narrow[write.key] = record
            self._schedule_sweep()

    async def _narrow(self, key: tuple[str, int], record: _DayRecord) -> None:
        """Gives up the time before the device's newest reading, and the hours after it."""
        async with self._lock(key):
            if not record.claim or record.failed_until > asyncio.get_running_loop().time():
                return
            under_way = [extreme(write.batch.times) for write in record.writes for extreme in (min, max)]
            start_us = min([record.newest_us - record.slack_us, *under_way])
            end_us = (max([record.newest_us, *under_way]) // HOUR + 1) * HOUR
            if not record.claim.start_us < start_us < record.claim.end_us:
                return
            record.readings -= READINGS_TO_NARROW
            record.claim = Claim(start_us, min(end_us, record.claim.end_us))
            change = self._replacing_claims(record, record.claim)
            with suppress(Unavailable):  # The wider claim stays, which only makes reads dearer.
                # The condition keeps a late update from bringing back a deleted day.
                await self._table.update(days_pk(key[0]), date_key(key[1]), change, exists(days.BORN))
                record.claim_names = record.claim_names[-1:]

    @staticmethod
    def _replacing_claims(record: _DayRecord, claim: Claim) -> Change:
        old, name = record.claim_names[-8:], claim.new_name()
        record.claim_names = *old, name
        return Change(assign={name: True}, remove=old)

    def _join(self, write: DayWrite, record: _DayRecord) -> None:
        if write.record is not record:
            if write.record:
                write.record.writes.discard(write)
            write.record = record
            record.writes.add(write)

    async def _record(self, write: DayWrite) -> None:
        batch = write.batch
        ended = days.ended_hours(batch.day, self.note_time())
        record = self._find(write) or _DayRecord()
        self._join(write, record)
        attributes = record.attributes.union(batch.attributes)
        names = metric_names(attributes)
        change, claim = Change(), None
        if write.hours & ~ended and not self._is_claimed(write, record):
            start_us = max(batch.day * DAY, self._latest_us // HOUR * HOUR)
            claim = Claim(min(start_us, record.claim.start_us if record.claim else start_us), (batch.day + 1) * DAY)
            change = self._replacing_claims(record, claim)
            lateness = record.newest_us - min(batch.times)
            record.slack_us = max(record.slack_us, 2 * lateness if lateness <= _MAX_SLACK // 2 else 0)
        change.assign[days.SAMPLE] = batch.items[0][1]
        change.assign[days.WRITTEN] = self._latest_us // SECOND
        change.default[days.BORN] = secrets.token_hex(6)
        change.add[days.METRICS] = sorted({days.metric_tag(name) for name in names})
        # This voids the tails that readers keep of the open hours. Those have blocks too if the clock was set back,
        # as on a board that boots without a battery clock.
        change.increment = [days.HOUR_VERSIONS[hour] for hour in days.mask_hours(days.ALL_HOURS & ~ended)]
        has_all_metrics = bool(record.attributes) and names == metric_names(record.attributes)
        late = write.hours & ended
        if late and not (has_all_metrics and record.lease and record.lease.covers(late, self._clock())):
            record.lease = record.lease or Lease(self._table, self._clock, *write.key)
            self._leased[write.key] = record
            self._schedule_sweep()
            await record.lease.take(late, change)
        elif claim or not has_all_metrics:  # The day item lists metrics, so a new scale of one changes nothing there.
            await self._table.update(days_pk(batch.device_id), date_key(batch.day), change)
        record.attributes = _interned(attributes)
        if claim:
            record.claim, record.claim_names = claim, record.claim_names[-1:]
        if ended != days.ALL_HOURS:
            self._records[write.key] = record

    def _release_idle(self, device_id: str | None, lingered_by: float) -> None:
        now = asyncio.get_running_loop().time()
        work: list[Callable[[], Awaitable[None]]] = []
        devices = set()
        for key, record in list(self._leased.items()):
            is_idle = not record.writes and record.keep_until <= lingered_by and record.failed_until <= now
            if is_idle and record.lease and device_id in (None, key[0]):
                work.append(record.lease.release)
                devices.add(key[0])
                record.lease = None
                del self._leased[key]
        for key, record in list(self._to_narrow.items()):
            if record.narrow_after <= lingered_by and device_id in (None, key[0]):
                work.append(partial(self._narrow, key, self._to_narrow.pop(key)))
                devices.add(key[0])
                record.narrow_after = now + NARROW_SECONDS
        if work:
            task = self._background.start(each(work, lambda step: step()))
            self._releases[task] = devices
            task.add_done_callback(self._releases.pop)

    def _schedule_sweep(self) -> None:
        if self._sweep is None:
            self._sweep = asyncio.get_running_loop().call_later(_LINGER_SECONDS / 2, self._sweep_leases)

    def _sweep_leases(self) -> None:
        self._sweep = None
        self._release_idle(None, asyncio.get_running_loop().time())
        if self._leased or self._to_narrow:
            self._schedule_sweep()
