"""The newest reading of a device, and of each of its metrics."""

from collections.abc import Collection
from datetime import UTC

from sensorday.domain.ranges import TimeRange
from sensorday.domain.readings import Reading
from sensorday.domain.times import DAY, EARLIEST
from sensorday.runtime.tasks import each
from sensorday.storage.dynamodb.days import metric_tag, read_days
from sensorday.storage.dynamodb.packer import Packer
from sensorday.storage.layout import IMAGE_METRIC, item_reading, key_time, readings_pk, time_key, walk
from sensorday.storage.ports import Row, Table

# Most devices send every metric every time. Past these few items, blocks are the cheaper way to look.
_ITEM_STEPS = (4, 128)


class Newest:
    def __init__(self, table: Table, packer: Packer) -> None:
        self._table = table
        self._packer = packer

    async def time(self, device_id: str, before_us: int, *, try_last_day: bool = False) -> int | None:
        """The time of the newest reading before `before_us`. `try_last_day` saves a Query if it has one."""

        async def newest_of(day: int) -> int | None:
            pk = readings_pk(device_id, day)
            page = await self._table.query(pk, None, time_key(before_us), limit=1, descending=True)
            return key_time(page.rows[0][0]) if page.rows else None

        last_day = before_us // DAY
        if try_last_day and (found := await newest_of(last_day)) is not None:
            return found
        pages = read_days(self._table, device_id, EARLIEST // DAY, last_day - try_last_day, descending=True, expect=2)
        async for days in pages:
            for day in days:
                if (found := await newest_of(day.day)) is not None:
                    return found
        return None

    async def readings(self, device_id: str, names: Collection[str], before_us: int) -> dict[str, Reading]:
        """For each metric that has one, the newest reading with it before `before_us`.

        Day items tell which days to look in, so a value sent once last year costs one day, not a year.
        """
        found: dict[str, Reading] = {}
        tags = {name: metric_tag(name) for name in names}
        if not tags:
            return found
        async for days in read_days(
            self._table, device_id, EARLIEST // DAY, before_us // DAY, descending=True, expect=2
        ):
            for day in days:
                recorded = set(day.tags)
                if wanted := {name for name, tag in tags.items() if tag in recorded and name not in found}:
                    await self._search(device_id, day.day, min(before_us, (day.day + 1) * DAY), wanted, found)
                if len(found) == len(tags):
                    return found
        return found

    async def _search(self, device_id: str, day: int, end_us: int, wanted: set[str], found: dict[str, Reading]) -> None:
        def take(rows: list[Row], names: set[str]) -> None:
            for row in rows:
                reading = item_reading(device_id, *row)
                for name in names & {*reading.values, *([IMAGE_METRIC] if reading.image else [])}:
                    found.setdefault(name, reading)

        pk, after = readings_pk(device_id, day), None
        for limit in _ITEM_STEPS:
            page = await self._table.query(pk, None, time_key(end_us), limit=limit, after=after, descending=True)
            take(page.rows, wanted)
            wanted, after = wanted - found.keys(), page.last_key
            if not wanted or after is None:
                return

        times: dict[str, int] = {}

        async def fetch(time_us: int) -> None:
            async for rows in walk(self._table, pk, time_key(time_us), time_key(time_us + 1), descending=True):
                take(rows, {name for name in times if times[name] == time_us})

        end_us = key_time(after or "") + 1
        while wanted:
            times.clear()
            async for frame in self._packer.frames(device_id, TimeRange(day * DAY, end_us, UTC), wanted):
                times |= {name: time_us for name in wanted if (time_us := frame.newest(name)) is not None}
            await each(set(times.values()), fetch)
            # What was deleted between the frames and the fetch is looked for again, before it.
            wanted = times.keys() - found.keys()
            end_us = max((times[name] for name in wanted), default=0)
