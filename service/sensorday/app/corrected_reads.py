"""Pages, tables and latest values with valid ranges and calibration applied. `DeviceView` is the only caller."""

from collections.abc import AsyncIterator
from dataclasses import replace
from functools import cache
from math import inf

from msgspec import structs

from sensorday.domain.corrections import Corrections, correct, correct_reading
from sensorday.domain.devices import BOOLEAN, Metric
from sensorday.domain.frames import Frame
from sensorday.domain.ranges import TimeRange
from sensorday.domain.reading_table import ReadingTable, table_of
from sensorday.domain.readings import Reading
from sensorday.domain.selection import Selection, recency
from sensorday.domain.times import HOUR
from sensorday.storage.conditions import Condition, holds
from sensorday.storage.filtering import filter_condition
from sensorday.storage.layout import split_attribute, value_attributes
from sensorday.storage.ports import ReadingStore

_PAGE_READINGS = 1000
# The work of one page whose filters few readings meet.
_MAX_STORE_PAGES = 10


async def corrected_page(
    store: ReadingStore, corrections: Corrections, selection: Selection, limit: int, after: str | None
) -> tuple[list[Reading], str | None]:
    """The store knows values only as they were sent, so filters on corrected metrics are applied here."""
    filter_condition(selection.filters, selection.metrics)  # Refuses what it would refuse uncorrected.
    own = [one for one in selection.filters if not one.is_field and one.name in corrections]
    filtered, names = {one.name for one in own}, selection.names
    asked = replace(
        selection,
        filters=[one for one in selection.filters if one not in own],
        names=names and [*names, *filtered.difference(names)],
    )

    @cache
    def condition_for(attributes: tuple[str, ...]) -> Condition | bool:
        kinds = map(split_attribute, attributes)
        return filter_condition(own, {name: _with_kind(corrections[name], kind) for kind, name in kinds})

    def meets_filters(reading: Reading) -> bool:
        attributes = value_attributes({name: reading.values[name] for name in filtered if name in reading.values})
        condition = condition_for(tuple(attributes))
        return condition if isinstance(condition, bool) else holds(condition, attributes)

    found: list[Reading] = []
    for _ in range(_MAX_STORE_PAGES if own else 1):
        sent, after = await store.page(asked, max(limit, _PAGE_READINGS) if own else limit, after)
        readings = [correct_reading(corrections, reading) for reading in sent]
        if own:
            readings = list(filter(meets_filters, readings))
        chosen = (_only(one, selection) for one in readings)
        found += [one for one in chosen if not names or one.values or (selection.with_invalid and one.as_sent)]
        if len(found) > limit:
            return found[:limit], found[limit - 1].data_id
        if after is None or len(found) == limit or len(sent) < _PAGE_READINGS:
            break
    return found, after


async def corrected_tables(
    store: ReadingStore, corrections: Corrections, selection: Selection
) -> AsyncIterator[ReadingTable]:
    """Corrects whole columns, unless the corrections decide which readings there are or change a value's type."""
    deciding = {*selection.names, *(one.name for one in selection.filters)}
    if deciding.isdisjoint(corrections) and not any(BOOLEAN in metric.kinds for metric in corrections.values()):
        async for table in store.tables(selection):
            yield _correct_table(corrections, table)
        return
    after = None
    while True:
        readings, after = await corrected_page(store, corrections, selection, _PAGE_READINGS, after)
        as_sent = table_of([structs.replace(reading, values=reading.as_sent or {}) for reading in readings])
        yield replace(table_of(readings), as_sent=as_sent)
        if after is None:
            return


async def latest_valid(
    store: ReadingStore, metric: Metric, visible: TimeRange, newest: Reading, most_invalid: float = inf
) -> Reading | None:
    """The most recent reading with a valid value of the metric, corrected. `newest` has its most recent value.

    It looks no further back once it has passed `most_invalid` values.
    """
    name, corrections = metric.name, {metric.name: metric}
    if name in (corrected := correct_reading(corrections, newest)).values:
        return corrected

    async def valid_in(start_us: int, end_us: int) -> list[Reading]:
        selection = Selection(newest.device_id, replace(visible, start_us=start_us, end_us=end_us), True, [name])
        found, after = await corrected_page(store, corrections, selection, _PAGE_READINGS, None)
        while after and not found:
            found, after = await corrected_page(store, corrections, selection, _PAGE_READINGS, after)
        return found

    # Readings from a clock that is ahead lie after this instant, and may still be older by their arrival.
    end_us, length_us = max(recency(newest)[0], visible.start_us), HOUR
    candidates = await valid_in(end_us, visible.end_us)
    while end_us > visible.start_us and most_invalid > 0:
        span, last_us = replace(visible, start_us=max(visible.start_us, end_us - length_us), end_us=end_us), None
        async for frame in store.frames(newest.device_id, span, [name]):
            most_invalid -= len(frame.rows_with(name))
            if len(rows := correct(corrections, frame).rows_with(name)):
                last_us = int(frame.times[rows[-1]])
        if last_us is not None:
            candidates += await valid_in(last_us, last_us + 1)
            break
        end_us, length_us = span.start_us, length_us * 8
    return max(candidates, key=recency, default=None)


def _with_kind(metric: Metric, kind: str) -> Metric:
    """Calibration can give a number a scale that no stored value has."""
    return replace(metric, kinds=metric.kinds | {kind})


def _only(reading: Reading, selection: Selection) -> Reading:
    if not (names := selection.names):
        return reading
    values = {name: value for name, value in reading.values.items() if name in names}
    as_sent = {name: value for name, value in (reading.as_sent or {}).items() if name in names}
    return structs.replace(reading, values=values, as_sent=as_sent or None)


def _correct_table(corrections: Corrections, table: ReadingTable) -> ReadingTable:
    sent = Frame(table.times, table.received, {f"n:{name}": column for name, column in table.numbers.items()})
    frame = correct(corrections, sent, keep_sent=True)
    as_sent = replace(table, numbers=frame.as_sent().numbers(), booleans={}, texts={})
    return replace(table, numbers=frame.numbers(), as_sent=as_sent)
