"""A range of readings, a page at a time."""

from sensorday.domain.devices import IMAGE_METRIC
from sensorday.domain.readings import Reading
from sensorday.domain.selection import Selection
from sensorday.domain.times import DAY
from sensorday.runtime.tasks import each
from sensorday.storage.conditions import Condition
from sensorday.storage.dynamodb.days import Day, metric_tag, read_days
from sensorday.storage.filtering import filter_condition
from sensorday.storage.layout import item_reading, key_time, readings_pk, time_key
from sensorday.storage.ports import Page, Table

# The work of one page. Whichever runs out first ends it, and the cursor carries on from there. Time is not
# among them, so that a busy machine gives the same pages as an idle one.
_MAX_EXAMINED = 30_000
_MAX_QUERIES = 1_000
_MAX_BYTES = 8 * 2**20

_QUERY_ITEMS = 2_500
_DAYS_AT_ONCE = 16


async def read_page(
    table: Table, selection: Selection, limit: int, after: str | None = None
) -> tuple[list[Reading], str | None]:
    """Up to `limit` readings that follow the position `after`, and the next position unless the range has ended."""
    condition = filter_condition(selection.filters, selection.metrics)
    if condition is False:
        return [], None
    pager = _Pager(table, selection, None if condition is True else condition, limit, after)
    return pager.readings, await pager.fill()


class _Pager:
    def __init__(self, table: Table, selection: Selection, where: Condition | None, limit: int, after: str | None):
        self.readings: list[Reading] = []
        self._table = table
        self._selection = selection
        self._where = where
        self._limit = limit
        self._after = after
        self._names = set(selection.names)
        self._examined = self._queries = self._bytes = 0
        self._chosen_tags = {metric_tag(name) for name in selection.names}
        self._needed_tags = {
            metric_tag(IMAGE_METRIC if one.is_field else one.name)
            for one in selection.filters
            if one.operator != "missing" and not (one.is_field and one.name == "sourceId")
        }

    async def fill(self) -> str | None:
        """Fills `readings`. A position is the dataId last examined, or the far edge of a finished day."""
        selection, span = self._selection, self._selection.span
        first_day, last_day = span.first_day, span.last_day
        if span.start_us == span.end_us:
            return None
        if self._after:
            resumed = key_time(self._after) // DAY
            first_day, last_day = (first_day, resumed) if selection.descending else (resumed, last_day)
        position, at_once = None, 1
        async for page in read_days(
            self._table, selection.device_id, first_day, last_day, descending=selection.descending, expect=8
        ):
            days = [day for day in page if self._may_match(day)]
            while days:
                if position and self._is_spent():
                    return position
                window, days = days[:at_once], days[at_once:]
                examined = self._examined
                for day, found in zip(window, await each(window, self._query), strict=True):
                    while True:
                        if full_at := self._take(found):
                            return full_at
                        if found.last_key is None:
                            break
                        if self._is_spent():
                            return found.last_key
                        found = await self._query(day, found.last_key)
                    position = self._past(day)
                # Days with few readings are asked for side by side.
                per_day = (self._examined - examined) // len(window) + 1
                at_once = max(1, min(self._wanted() // per_day, _DAYS_AT_ONCE, 4 * at_once))
        return None

    def _past(self, day: Day) -> str:
        """The position that precedes every reading of the next day in this order."""
        return time_key(day.day * DAY - 1) + "~" if self._selection.descending else time_key((day.day + 1) * DAY)

    def _may_match(self, day: Day) -> bool:
        """Whether the day has the metrics that the selection needs. One without them is not read."""
        return self._needed_tags.issubset(day.tags) and not (self._names and self._chosen_tags.isdisjoint(day.tags))

    def _wanted(self) -> int:
        # One more than fits, which tells whether the range goes on.
        wanted = self._limit - len(self.readings) + 1
        # Under a filter the first Query is hopeful, and each further one doubles what has been examined.
        return min(max(wanted, self._examined - len(self.readings)), _QUERY_ITEMS)

    def _is_spent(self) -> bool:
        return self._examined >= _MAX_EXAMINED or self._queries >= _MAX_QUERIES or self._bytes >= _MAX_BYTES

    async def _query(self, day: Day, after: str | None = None) -> Page:
        selection = self._selection
        low, high = time_key(selection.span.start_us), time_key(selection.span.end_us)
        if after is None and self._after and key_time(self._after) // DAY == day.day:
            after = self._after
        if after and not low <= after <= high:
            after = None
        page = await self._table.query(
            readings_pk(selection.device_id, day.day),
            low,
            high,
            limit=self._wanted(),
            after=after,
            descending=selection.descending,
            where=self._where,
        )
        self._queries += 1
        self._examined += page.examined
        self._bytes += page.size_bytes
        return page

    def _take(self, page: Page) -> str | None:
        """Adds the page's readings. Gives the last one's dataId if there is a further one that does not fit."""
        for data_id, attributes in page.rows:
            reading = item_reading(self._selection.device_id, data_id, attributes)
            if self._names:
                reading.values = {name: value for name, value in reading.values.items() if name in self._names}
                if not reading.values:
                    continue
            if len(self.readings) == self._limit:
                return self.readings[-1].data_id
            self.readings.append(reading)
        return None
