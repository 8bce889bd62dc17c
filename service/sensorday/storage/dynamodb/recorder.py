"""Writes what readers need to find a reading (device, metrics, day, lease) before the reading itself.

It remembers what it has written, so a steady device costs one write a reading. That memory is safe on every
replica because a day item is removed only when the day is long over and nobody holds a lease on it.
"""

import asyncio
import secrets
from collections.abc import Callable, Iterable
from weakref import WeakValueDictionary

from sensorday.domain.memo import Memo
from sensorday.domain.times import DAY
from sensorday.runtime.tasks import Background, each
from sensorday.storage.day_writes import DayRecord, DayWrite, known_attributes, metric_news, refuse_bad_metrics
from sensorday.storage.dynamodb import days
from sensorday.storage.dynamodb.leases import Lease
from sensorday.storage.layout import date_key, days_pk, metric_names
from sensorday.storage.ports import Change, Progress, Table
from sensorday.storage.records.catalog import Catalog

# A backfill's next request usually follows within this time and shares the lease.
_LINGER_SECONDS = 1.0
# After a failed write, which may yet land.
_FAILED_LINGER_SECONDS = 60.0
_MAX_REMEMBERED = 200_000
# A lease that stays only makes reads dearer, so nobody waits long for its release.
_RELEASE_SECONDS = 0.4


class Recorder:
    def __init__(self, table: Table, catalog: Catalog, background: Background, clock: Callable[[], int]) -> None:
        self._table = table
        self._catalog = catalog
        self._background = background
        self._clock = clock
        self._records: dict[tuple[str, int], DayRecord] = {}
        self._leased: dict[tuple[str, int], DayRecord] = {}
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        # A fleet's devices mostly send the same attributes, and share one set of them.
        self._shared: Memo[frozenset[str], frozenset[str]] = Memo(lambda names: names, size=1024)
        self._releases: dict[asyncio.Task[list[None]], set[str]] = {}
        self._today = 0
        self._sweep: asyncio.TimerHandle | None = None

    async def begin(self, writes: Iterable[DayWrite], progress: Progress | None) -> dict[int, str]:
        """Records whatever is new. Drops items with bad names or too many metrics, and gives the reason for each.

        Call `end` afterwards, whatever happens.
        """
        now_us = self._clock()
        if now_us // DAY != self._today or len(self._records) > _MAX_REMEMBERED:
            self._today = now_us // DAY
            self._records = {}
        unrecorded: dict[str, list[DayWrite]] = {}
        for write in writes:
            if not self._is_recorded(write, now_us):
                unrecorded.setdefault(write.device.device_id, []).append(write)
        refused: dict[int, str] = {}
        if unrecorded:
            await each(unrecorded.values(), lambda group: self._record(group, refused, progress))
        return refused

    async def confirm(self, writes: Iterable[DayWrite]) -> None:
        """After the put: voids the blocks of hours that ended, or whose lease ran out, while it was under way."""
        now_us = self._clock()
        for write in writes:
            late = write.hours & days.ended_hours(write.day, now_us)
            lease = write.record.lease if write.record else None
            if late and not (lease and lease.still_covers(late, now_us)):
                async with self._lock(write.device.device_id):
                    await self._record_day(write)
            if write.items:
                self._catalog.saw(write.device, min(write.newest_us, now_us))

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

    def forget(self, device_id: str) -> None:
        """After a delete: the device's next reading records everything anew."""
        for day in range(self._today, self._today + 3):
            if record := self._records.get((device_id, day)):
                record.attributes = record.units = record.known = frozenset()

    def close(self) -> None:
        if self._sweep:
            self._sweep.cancel()

    def _find(self, write: DayWrite) -> DayRecord | None:
        key = (write.device.device_id, write.day)
        return self._leased.get(key) or self._records.get(key)

    def _lock(self, device_id: str) -> asyncio.Lock:
        return self._locks.setdefault(device_id, asyncio.Lock())

    def _is_recorded(self, write: DayWrite, now_us: int) -> bool:
        record, device = self._find(write), write.device
        if record is None or not write.attributes <= record.attributes or not device.exists:
            return False
        if (write.units and not write.units.keys() <= record.units) or (write.device_name and not device.name):
            return False
        late = write.hours & days.ended_hours(write.day, now_us)
        if late and not (record.lease and record.lease.covers(late, now_us)):
            return False
        self._join(write, record)
        return True

    def _join(self, write: DayWrite, record: DayRecord) -> None:
        if write.record is not record:
            if write.record:
                write.record.writers -= 1
            write.record = record
            record.writers += 1

    async def _record(self, writes: list[DayWrite], refused: dict[int, str], progress: Progress | None) -> None:
        """The slow path, for the writes of one device."""
        device = writes[0].device
        async with self._lock(device.device_id):
            writes = [write for write in writes if not self._is_recorded(write, self._clock())]
            if not writes:
                return
            metrics = None
            if not all(map(self._has_known_metrics, writes)):
                metrics = await self._catalog.metrics(device.device_id)
                refused.update(refuse_bad_metrics(writes, metrics))
            writes = [write for write in writes if write.items]
            if not writes:
                return
            name = next((write.device_name for write in writes if write.device_name), None)
            if not device.exists or (name and not device.name):
                await self._catalog.register(device, min(max(w.newest_us for w in writes), self._clock()), name)

            async def record_metric(news: tuple[str, set[str], str | None]) -> None:
                await self._catalog.record_metric(device.device_id, *news)
                if progress:
                    progress()

            async def record_day(write: DayWrite) -> None:
                await self._record_day(write)
                if progress:
                    progress()

            if metrics is not None:
                await each(metric_news(writes, metrics), record_metric)
            await each(writes, record_day)
            if metrics is not None:
                known = self._shared[known_attributes(metrics)]
                for record in filter(None, (write.record for write in writes)):
                    record.known = known

    def _has_known_metrics(self, write: DayWrite) -> bool:
        record = self._find(write)
        if record is None or (write.units and not write.units.keys() <= record.units):
            return False
        return write.attributes - record.attributes <= record.known

    async def _record_day(self, write: DayWrite) -> None:
        key = (write.device.device_id, write.day)
        record = self._find(write) or DayRecord()
        self._join(write, record)
        now_us = self._clock()
        ended = days.ended_hours(write.day, now_us)
        names = metric_names(write.attributes | record.attributes)
        change = Change(
            assign={days.SAMPLE: next(iter(write.items.values()))[1]},
            default={days.BORN: secrets.token_hex(6)},
            add={days.METRICS: sorted({days.metric_tag(name) for name in names})},
            # Hours that are open by this clock have blocks only if it was set back, as on a board that boots
            # without a battery clock. Those must not outlive the writes that will now take no lease.
            increment=[days.HOUR_VERSIONS[hour] for hour in days.mask_hours(days.ALL_HOURS & ~ended)],
        )
        is_on_record = bool(record.attributes) and names == metric_names(record.attributes)
        if (late := write.hours & ended) and not (is_on_record and record.lease and record.lease.covers(late, now_us)):
            record.lease = record.lease or Lease(self._table, self._clock, *key)
            self._leased[key] = record
            self._schedule_sweep()
            await record.lease.take(late, change)
        elif not is_on_record:  # A new scale is news to the metric's item alone.
            await self._table.update(days_pk(key[0]), date_key(write.day), change)
        record.attributes = self._shared[record.attributes | write.attributes]
        record.units = self._shared[record.units.union(write.units or ())]
        if ended != days.ALL_HOURS:
            self._records[key] = record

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
