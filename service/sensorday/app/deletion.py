"""Deleting a reading, a range or a device. Each call does bounded work, and repeating one finishes what it left."""

from collections.abc import Callable
from datetime import UTC
from time import monotonic

from sensorday.domain.ranges import TimeRange, all_time
from sensorday.domain.times import DAY, HOUR, LATEST
from sensorday.runtime.tasks import each
from sensorday.storage.conditions import Test, all_of, exists, negate
from sensorday.storage.dynamodb.block_store import BlockStore
from sensorday.storage.dynamodb.days import BORN, HOUR_VERSIONS, STEADY_AFTER, Day, hour_mask, read_days
from sensorday.storage.dynamodb.leases import Lease
from sensorday.storage.dynamodb.newest import Newest
from sensorday.storage.dynamodb.recorder import Recorder
from sensorday.storage.layout import (
    IMAGE,
    date_key,
    days_pk,
    get_reading_item,
    key_time,
    metric_names,
    readings_pk,
    time_key,
)
from sensorday.storage.ports import Change, Objects, Row, Table
from sensorday.storage.records.catalog import Catalog
from sensorday.storage.records.problems import Problems
from sensorday.storage.records.tokens import Tokens

_MAX_READINGS = 20_000
_MAX_SECONDS = 2.0
_PAGE_ITEMS = 1_000


class Deletion:
    def __init__(
        self,
        table: Table,
        objects: Objects,
        catalog: Catalog,
        tokens: Tokens,
        recorder: Recorder,
        blocks: BlockStore,
        newest: Newest,
        problems: Problems,
        clock: Callable[[], int],
    ) -> None:
        self._table = table
        self._objects = objects
        self._catalog = catalog
        self._tokens = tokens
        self._recorder = recorder
        self._blocks = blocks
        self._newest = newest
        self._problems = problems
        self._clock = clock

    async def reading(self, device_id: str, data_id: str) -> bool:
        """Whether there was such a reading."""
        if not (item := await get_reading_item(self._table, device_id, data_id)):
            return False
        day = key_time(data_id) // DAY
        await self._recorder.release(device_id)
        await self._remove(device_id, day, [(data_id, item)], set())
        await self._drop_day_if_empty(device_id, day)
        await self._tidy(device_id)
        return True

    async def range(self, device_id: str, span: TimeRange) -> tuple[int, bool]:
        """How many readings were deleted, and whether the range is now done."""
        await self._recorder.release(device_id)
        deleted, stop_at = 0, monotonic() + _MAX_SECONDS
        doubted: set[str] = set()
        low, high = time_key(span.start_us), time_key(span.end_us)
        async for days in read_days(self._table, device_id, span.first_day, span.last_day):
            for day in days:
                after = None
                while True:
                    pk = readings_pk(device_id, day.day)
                    page = await self._table.query(pk, low, high, limit=_PAGE_ITEMS, after=after)
                    if page.rows:
                        if deleted and (deleted >= _MAX_READINGS or monotonic() >= stop_at):
                            return deleted, False
                        await self._remove(device_id, day.day, page.rows, doubted)
                        deleted += len(page.rows)
                    if (after := page.last_key) is None:
                        break
                await self._drop_day_if_empty(device_id, day.day)
        await self._tidy(device_id)
        return deleted, True

    async def device(self, device_id: str) -> tuple[int, bool]:
        # Tokens first, so that the device stops adding to what is being deleted.
        await self._tokens.revoke_device(device_id)
        deleted, done = await self.range(device_id, all_time(UTC))
        if done:
            await self._problems.clear(device_id)
            await self._blocks.drop_all(device_id)
            await self._catalog.mark_deleted(device_id)
            self._recorder.forget(device_id)
        return deleted, done

    async def _remove(self, device_id: str, day: int, rows: list[Row], doubted: set[str]) -> None:
        names = metric_names(attribute for _, item in rows for attribute in item) - doubted
        await self._catalog.doubt_metrics(device_id, names)
        doubted |= names
        self._recorder.forget(device_id)
        lease = Lease(self._table, self._clock, device_id, day)
        await lease.take(hour_mask({key_time(key) % DAY // HOUR for key, _ in rows}), Change())
        await self._blocks.drop(device_id, day)
        # Pictures first: only the item leads to its picture, so an interrupted delete could not find it again.
        await each([item[IMAGE] for _, item in rows if IMAGE in item], self._objects.delete)
        await self._table.delete([(readings_pk(device_id, day), key) for key, _ in rows])
        # After a failure the lease stays until it expires, since a delete that was given up on may yet land.
        await lease.release()

    async def _drop_day_if_empty(self, device_id: str, day: int) -> None:
        """Removes the item of a day that is long over. Writers there take a lease, which changes a version first."""
        key = (days_pk(device_id), date_key(day))
        now_us = self._clock()
        if now_us < (day + 1) * DAY + STEADY_AFTER:
            return
        item = await self._table.get(*key)
        if item is None or Day(day, item).leased_hours(now_us):
            return
        if (await self._table.query(readings_pk(device_id, day), limit=1)).rows:
            return
        unchanged = all_of(
            Test(name, "=", (item[name],)) if name in item else negate(exists(name)) for name in (BORN, *HOUR_VERSIONS)
        )
        assert not isinstance(unchanged, bool)
        await self._blocks.drop(device_id, day)
        await self._table.delete_if(*key, unchanged)

    async def _tidy(self, device_id: str) -> None:
        """Brings the metric items and the fleet index in line with the readings that are left."""
        names = [
            name for name, one in (await self._catalog.metrics(device_id)).items() if one.doubtful and not one.gone
        ]
        present = await self._newest.readings(device_id, names, LATEST)
        await each(names, lambda name: self._catalog.settle_metric(device_id, name, has_values=name in present))
        await self._catalog.refile(device_id, await self._newest.time(device_id, LATEST))
