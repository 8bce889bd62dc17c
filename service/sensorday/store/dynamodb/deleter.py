"""Deleting reading items, with their pictures, their blocks and the item of a day that is left empty."""

from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager
from time import monotonic

from sensorday.core.devices import IMAGE_METRIC
from sensorday.core.ranges import TimeRange
from sensorday.core.tasks import each
from sensorday.core.times import DAY, EARLIEST, HOUR, LATEST
from sensorday.store.conditions import Condition, Test, all_of, exists, negate
from sensorday.store.dynamodb.blocks import BlockStore
from sensorday.store.dynamodb.days import (
    BORN,
    HOUR_VERSIONS,
    METRICS,
    STEADY_AFTER,
    Day,
    Lease,
    hour_mask,
    metric_tag,
    read_days,
)
from sensorday.store.layout import (
    IMAGE,
    RECEIVED,
    data_id_time,
    date_key,
    days_pk,
    key_time,
    metric_names,
    readings_pk,
    time_key,
    walk,
)
from sensorday.store.ports import Attributes, Change, Objects, Row, Table

_MAX_READINGS = 20_000
_MAX_SECONDS = 2.0


class Deleter:
    def __init__(self, table: Table, objects: Objects, blocks: BlockStore, clock: Callable[[], int]) -> None:
        self._table = table
        self._objects = objects
        self._blocks = blocks
        self._clock = clock

    async def delete_ids(self, device_id: str, data_ids: Collection[str]) -> int:
        by_day = await self._rows_by_day(device_id, data_ids)

        async def delete_in(day: int) -> None:
            await self._remove(device_id, day, by_day[day])
            await self._drop_day_if_empty(device_id, day)

        await each(by_day, delete_in, 4)
        return sum(map(len, by_day.values()))

    async def delete_pictures(self, device_id: str, data_ids: Collection[str]) -> int:
        by_day = await self._rows_by_day(device_id, data_ids)

        async def delete_in(day: int) -> int:
            if rows := [row for row in by_day[day] if IMAGE in row[1]]:
                async with self._changing(device_id, day, rows):
                    await each(rows, lambda row: self._delete_picture(readings_pk(device_id, day), *row))
                await self._drop_day_if_empty(device_id, day)
                await self._untag_pictures(device_id, day)
            return len(rows)

        return sum(await each(by_day, delete_in, 4))

    async def delete_span(self, device_id: str, span: TimeRange) -> tuple[int, bool]:
        deleted, stop_at = 0, monotonic() + _MAX_SECONDS
        low, high = time_key(span.start_us), time_key(span.end_us)
        async for days in read_days(self._table, device_id, span.first_day, span.last_day):
            for day in days:
                async for rows in walk(self._table, readings_pk(device_id, day.day), low, high):
                    if not rows:
                        continue
                    if deleted and (deleted >= _MAX_READINGS or monotonic() >= stop_at):
                        return deleted, False
                    await self._remove(device_id, day.day, rows)
                    deleted += len(rows)
                await self._drop_day_if_empty(device_id, day.day)
        if (span.start_us, span.end_us) == (EARLIEST, LATEST):
            await self._blocks.drop_all(device_id)
        return deleted, True

    async def _rows_by_day(self, device_id: str, data_ids: Collection[str]) -> dict[int, list[Row]]:
        times = {data_id: time_us for data_id in data_ids if (time_us := data_id_time(data_id)) is not None}
        items = await self._table.get_many((readings_pk(device_id, at // DAY), one) for one, at in times.items())
        by_day: dict[int, list[Row]] = {}
        for (_, data_id), item in items.items():
            by_day.setdefault(times[data_id] // DAY, []).append((data_id, item))
        return by_day

    @asynccontextmanager
    async def _changing(self, device_id: str, day: int, rows: list[Row]) -> AsyncIterator[None]:
        """Keeps the hours of these readings from being packed while the block changes them."""
        lease = Lease(self._table, self._clock, device_id, day)
        await lease.take(hour_mask({key_time(key) % DAY // HOUR for key, _ in rows}), Change())
        await self._blocks.drop(device_id, day)
        yield
        # After a failure the lease stays until it expires, since a delete that was given up on may yet land.
        await lease.release()

    async def _remove(self, device_id: str, day: int, rows: list[Row]) -> None:
        async with self._changing(device_id, day, rows):
            # Pictures first: only the item leads to its picture, so an interrupted delete could not find it again.
            # A resend in the midst of its own delete can still leave a spare object, which is never served.
            await each([item[IMAGE] for _, item in rows if IMAGE in item], self._objects.delete)
            await self._table.delete([(readings_pk(device_id, day), key) for key, _ in rows])

    async def _delete_picture(self, pk: str, data_id: str, item: Attributes) -> None:
        """A resend that came meanwhile may have lost its picture to this delete, so then it is done again."""
        while IMAGE in item:
            await self._objects.delete(item[IMAGE])
            is_as_read = Test(RECEIVED, "=", (item[RECEIVED],))
            if metric_names(item) == {IMAGE_METRIC}:
                is_done = await self._table.delete_if(pk, data_id, is_as_read)
            else:
                is_done = await self._table.update(pk, data_id, Change(remove=[IMAGE]), is_as_read) is not None
            item = {} if is_done else await self._table.get(pk, data_id) or {}

    async def _drop_day_if_empty(self, device_id: str, day: int) -> None:
        unchanged = await self._unchanged_day(device_id, day)
        if unchanged and not (await self._table.query(readings_pk(device_id, day), limit=1)).rows:
            await self._blocks.drop(device_id, day)
            await self._table.delete_if(days_pk(device_id), date_key(day), unchanged)

    async def _untag_pictures(self, device_id: str, day: int) -> None:
        """Lets searches for pictures pass over a day that has none left."""
        if unchanged := await self._unchanged_day(device_id, day):
            async for rows in walk(self._table, readings_pk(device_id, day), descending=True, first_limit=32):
                if any(IMAGE in item for _, item in rows):
                    return
            untag = Change(discard={METRICS: [metric_tag(IMAGE_METRIC)]})
            await self._table.update(days_pk(device_id), date_key(day), untag, unchanged)

    async def _unchanged_day(self, device_id: str, day: int) -> Condition | None:
        """For a day that is long over and not being written to, the condition that nobody has written to it since.

        Writers there take a lease, which changes a version first.
        """
        now_us = self._clock()
        if now_us < (day + 1) * DAY + STEADY_AFTER:
            return None
        item = await self._table.get(days_pk(device_id), date_key(day))
        if item is None or Day(day, item).leased_hours(now_us):
            return None
        unchanged = all_of(
            Test(name, "=", (item[name],)) if name in item else negate(exists(name)) for name in (BORN, *HOUR_VERSIONS)
        )
        assert not isinstance(unchanged, bool)
        return unchanged
