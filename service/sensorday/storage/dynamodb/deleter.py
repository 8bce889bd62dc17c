"""Deleting reading items, with their pictures, their blocks and the item of a day that is left empty."""

from collections.abc import Callable, Collection
from time import monotonic

from sensorday.domain.ranges import TimeRange
from sensorday.domain.times import DAY, EARLIEST, HOUR, LATEST
from sensorday.runtime.tasks import each
from sensorday.storage.conditions import Test, all_of, exists, negate
from sensorday.storage.dynamodb.block_store import BlockStore
from sensorday.storage.dynamodb.days import BORN, HOUR_VERSIONS, STEADY_AFTER, Day, hour_mask, read_days
from sensorday.storage.dynamodb.leases import Lease
from sensorday.storage.layout import IMAGE, data_id_time, date_key, days_pk, key_time, readings_pk, time_key
from sensorday.storage.ports import Change, Objects, Row, Table

_MAX_READINGS = 20_000
_MAX_SECONDS = 2.0
_PAGE_ITEMS = 1_000


class Deleter:
    def __init__(self, table: Table, objects: Objects, blocks: BlockStore, clock: Callable[[], int]) -> None:
        self._table = table
        self._objects = objects
        self._blocks = blocks
        self._clock = clock

    async def delete_ids(self, device_id: str, data_ids: Collection[str]) -> int:
        times = {data_id: time_us for data_id in data_ids if (time_us := data_id_time(data_id)) is not None}
        items = await self._table.get_many((readings_pk(device_id, at // DAY), one) for one, at in times.items())
        by_day: dict[int, list[Row]] = {}
        for (_, data_id), item in items.items():
            by_day.setdefault(times[data_id] // DAY, []).append((data_id, item))

        async def delete_in(day: int) -> None:
            await self._remove(device_id, day, by_day[day])
            await self._drop_day_if_empty(device_id, day)

        await each(by_day, delete_in, 4)
        return len(items)

    async def delete_span(self, device_id: str, span: TimeRange) -> tuple[int, bool]:
        deleted, stop_at = 0, monotonic() + _MAX_SECONDS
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
                        await self._remove(device_id, day.day, page.rows)
                        deleted += len(page.rows)
                    if (after := page.last_key) is None:
                        break
                await self._drop_day_if_empty(device_id, day.day)
        if (span.start_us, span.end_us) == (EARLIEST, LATEST):
            await self._blocks.drop_all(device_id)
        return deleted, True

    async def _remove(self, device_id: str, day: int, rows: list[Row]) -> None:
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
