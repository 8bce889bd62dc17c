"""Reading a whole store: a job of hours outlasts a throttle of seconds, and goes on past a damaged day."""

from collections.abc import AsyncIterator, Sequence
from datetime import UTC
from functools import partial

from sensorday.application import Application
from sensorday.core.errors import Damaged, shown
from sensorday.core.ranges import TimeRange
from sensorday.core.readings import Reading
from sensorday.core.retries import with_retries
from sensorday.core.selection import Filter, Selection
from sensorday.core.times import DAY, EARLIEST, LATEST
from sensorday.store.layout import date_key, key_time
from sensorday.store.ports import Row, Table

_PAGE_ITEMS = 2000
# A lost page of an index also fails the reads of empty days, and trying each of those would take hours.
_MAX_DAMAGED_DAYS = 400


async def pages(table: Table, pk: str, missing: list[str] | None = None) -> AsyncIterator[list[Row]]:
    """A whole partition. With `missing`, damage ends it and is described there."""
    after = None
    while True:
        try:
            page = await with_retries(partial(table.query, pk, limit=_PAGE_ITEMS, after=after))
        except Damaged:
            if missing is None:
                raise
            missing.append(f"records under {shown(pk)}")
            return
        yield page.rows
        if (after := page.last_key) is None:
            return


async def rows(table: Table, pk: str, missing: list[str] | None = None) -> AsyncIterator[Row]:
    async for page in pages(table, pk, missing):
        for row in page:
            yield row


async def reading_pages(
    app: Application, device_id: str, missing: list[str], filters: Sequence[Filter] = ()
) -> AsyncIterator[list[Reading]]:
    """All of a device's readings, newest first. UTC days that cannot be read are described in `missing`."""
    spans: list[tuple[int, int, str | None]] = [(EARLIEST // DAY, LATEST // DAY, None)]
    damaged: list[tuple[int, int]] = []
    while spans:
        first, last, after = spans.pop()
        selection = Selection(device_id, TimeRange(first * DAY, (last + 1) * DAY, UTC), True, filters=filters)
        try:
            page, after = await with_retries(partial(app.readings.page, selection, _PAGE_ITEMS, after))
        except Damaged:
            # The span is halved until the damage is in a part of its own. The future is one part.
            last, tomorrow = max(first, key_time(after) // DAY) if after else last, app.clock() // DAY + 1
            if first == last or first > tomorrow or len(damaged) >= _MAX_DAMAGED_DAYS:
                damaged.append((first, last))
            else:
                middle = (first + last) // 2 if last <= tomorrow else tomorrow
                spans += [(first, middle, None), (middle + 1, last, after)]
            continue
        yield page
        if after is not None:
            spans.append((first, last, after))
    for first, last in sorted(damaged):
        days = f"on {date_key(first)}" if first == last else f"from {date_key(first)} to {date_key(last)}"
        missing.append(f"readings of {shown(device_id)} {days} UTC")
