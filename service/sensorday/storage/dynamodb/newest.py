"""The most recent reading of a device, and of each of its metrics."""

from collections.abc import Collection
from datetime import UTC

from sensorday.domain.devices import IMAGE_METRIC
from sensorday.domain.ranges import TimeRange
from sensorday.domain.readings import Reading
from sensorday.domain.selection import recency
from sensorday.domain.times import DAY
from sensorday.runtime.tasks import each
from sensorday.storage.dynamodb.days import metric_tag, read_days
from sensorday.storage.dynamodb.packer import Packer
from sensorday.storage.layout import item_reading, key_time, readings_pk, time_key, walk
from sensorday.storage.ports import Row, Table

ANY_METRIC = ""
"""A name that every reading has."""

# Most devices send every metric every time. Past these few items, blocks are the cheaper way to look.
_ITEM_STEPS = (4, 128)


class LatestSearch:
    """Reads a device's items from the newest back. It can stop once they are older than what it has found."""

    def __init__(self, table: Table, packer: Packer, device_id: str) -> None:
        self._table = table
        self._packer = packer
        self._device_id = device_id
        self._found: dict[str, Reading] = {}

    async def run(self, span: TimeRange, names: Collection[str]) -> dict[str, Reading]:
        """Day items tell which days to look in, so a value sent once last year costs one day, not a year."""
        tags = {name: metric_tag(name) for name in names}
        if not tags or span.start_us >= span.end_us:
            return {}
        pages = read_days(self._table, self._device_id, span.first_day, span.last_day, descending=True, expect=2)
        async for days in pages:
            for day in days:
                part = TimeRange(max(span.start_us, day.day * DAY), min(span.end_us, (day.day + 1) * DAY), UTC)
                recorded = {ANY_METRIC, *day.tags}
                if wanted := {name for name in self._undecided(tags, part.end_us - 1) if tags[name] in recorded}:
                    await self._search_day(part, wanted)
                if not self._undecided(tags, part.start_us - 1):
                    return self._found
        return self._found

    def _undecided(self, names: Collection[str], unread_us: int) -> set[str]:
        """The metrics for which a reading at `unread_us` could still be the most recent."""
        return {name for name in names if name not in self._found or recency(self._found[name])[0] <= unread_us}

    def _take(self, rows: list[Row], names: set[str]) -> None:
        for row in rows:
            reading = item_reading(self._device_id, *row)
            rank = recency(reading)
            for name in names & {ANY_METRIC, *reading.values, *([IMAGE_METRIC] if reading.image else [])}:
                if name not in self._found or recency(self._found[name]) < rank:
                    self._found[name] = reading

    async def _search_day(self, span: TimeRange, wanted: set[str]) -> None:
        pk, low, high = readings_pk(self._device_id, span.first_day), time_key(span.start_us), time_key(span.end_us)
        after = None
        for limit in _ITEM_STEPS:
            page = await self._table.query(pk, low, high, limit=limit, after=after, descending=True)
            self._take(page.rows, wanted)
            if (after := page.last_key) is None or not (wanted := self._undecided(wanted, key_time(after))):
                return

        unread_us = key_time(after or "")
        starts = dict.fromkeys(wanted & self._found.keys(), unread_us)
        if rare := wanted - starts.keys():
            async for frame in self._packer.frames(self._device_id, TimeRange(span.start_us, unread_us + 1, UTC), rare):
                starts |= {name: int(frame.times[rows[-1]]) for name in rare if len(rows := frame.rows_with(name))}

        async def read_back_from(start_us: int) -> None:
            names = {name for name in starts if starts[name] == start_us}
            async for rows in walk(self._table, pk, low, time_key(start_us + 1), descending=True, first_limit=4):
                self._take(rows, names)
                if rows and not self._undecided(names, key_time(rows[-1][0])):
                    return

        await each(set(starts.values()), read_back_from)
