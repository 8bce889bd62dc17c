"""Feeding a scan with the readings of the series that it has chosen. Heavy computing is done in threads.

A fleet's dashboard repeats `SELECT last(...)`, so for that only the devices that have changed are read again.
"""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from dataclasses import dataclass, replace
from typing import TypeVar, TypeVarTuple

import numpy as np

from sensorday.access.model import Scope
from sensorday.core.frames import Frame, join_frames
from sensorday.core.ranges import TimeRange
from sensorday.core.tasks import each
from sensorday.core.times import DAY, HOUR, LATEST
from sensorday.core.turns import make_room
from sensorday.query.device_view import DeviceView
from sensorday.query.influxql.language.budget import Budget
from sensorday.query.influxql.language.expressions import EARLIEST_NS
from sensorday.query.influxql.language.points import Points, Rows
from sensorday.query.influxql.language.scan import Scan, ScannedSeries
from sensorday.query.influxql.language.series import StoredField
from sensorday.query.influxql.language.syntax import Call
from sensorday.query.influxql.language.tables import AnswerTable
from sensorday.query.service import Queries

R = TypeVar("R")
Args = TypeVarTuple("Args")

# A pool of its own: in the loop's default one, queries could take every thread from pictures and files.
# It has one more than there are large reads at once, so that a small query never waits for those.
_POOL = ThreadPoolExecutor(3, "influxql")

_NULL = np.array([None])


async def in_thread(work: Callable[[*Args], R], *args: *Args) -> R:
    return await asyncio.get_running_loop().run_in_executor(_POOL, work, *args)


DEVICES_AT_ONCE = 8
# Small frames are joined up to this size over all devices being read, since each step of a scan has a fixed cost.
_CELLS_AT_ONCE = 500_000
_LIGHT_CELLS = 10_000
_LIGHT_COLUMNS = 8


async def read_into(scan: Scan, queries: Queries, scope: Scope, now_us: int, budget: Budget) -> None:
    by_device: dict[str, list[ScannedSeries]] = {}
    for source in scan.sources:
        by_device.setdefault(source.series.device_id, []).append(source)
    whole = scan.plan.read_bounds().span()
    one_at_a_time = asyncio.Lock()
    part_cells = 0 if scan.enough else _CELLS_AT_ONCE // min(len(by_device) or 1, DEVICES_AT_ONCE)

    async def read_device(device_id: str) -> None:
        view = views.get(device_id)
        sources = by_device[device_id]
        for span in newest_first(whole, now_us) if scan.enough and scan.newest_first else [whole]:
            budget.check_time()
            if view is None or not sources:
                return
            async with aclosing(_parts(view, span, sources, budget, part_cells)) as parts:
                async for part in parts:
                    async with one_at_a_time:
                        if _is_light(scan, sources, part):
                            _add(scan, sources, part)
                        else:
                            await in_thread(_add, scan, sources, part)
                        await make_room(scan.count_values())
                    if not scan.newest_first and all(map(scan.is_satisfied, sources)):
                        return
            sources = [source for source in sources if not scan.is_satisfied(source)]

    if whole.start_us < whole.end_us:
        views = await queries.views_of(scope, by_device)
        await each(by_device, read_device, DEVICES_AT_ONCE)


def newest_first(whole: TimeRange, now_us: int) -> Iterator[TimeRange]:
    """The range in pieces that grow backwards from now, so that the last value costs no scan of all history."""
    end_us, length = whole.end_us, HOUR
    while end_us > whole.start_us:
        start_us = max(whole.start_us, min(end_us, now_us) - length)
        yield replace(whole, start_us=start_us, end_us=end_us)
        end_us, length = start_us, length * 8


async def _parts(
    view: DeviceView, span: TimeRange, sources: Sequence[ScannedSeries], budget: Budget, part_cells: int
) -> AsyncGenerator[list[Frame]]:
    """The span, oldest first. The readings of one instant are in one part."""
    fields = [stored for source in sources for stored in source.fields.values()]
    names = sorted({stored.metric for stored in fields})
    frames, cells = [], 0
    async for frame in view.frames(span, names, whole=any(stored.type == "string" for stored in fields)):
        budget.check_time()
        if frame.columns:
            frames.append(frame)
            cells += frame.count_cells()
            if cells >= part_cells:
                yield frames
                frames, cells = [], 0
    if frames:
        yield frames


def _is_light(scan: Scan, sources: Sequence[ScannedSeries], part: list[Frame]) -> bool:
    """Whether adding the part takes less than handing it to a thread. A fleet's query has thousands of such parts."""
    if len(sources) * len(scan.plan.fields) > _LIGHT_COLUMNS or any(source.condition for source in sources):
        return False
    return sum(frame.count_cells() for frame in part) <= _LIGHT_CELLS


def _add(scan: Scan, sources: Sequence[ScannedSeries], part: list[Frame]) -> None:
    rows = Rows(join_frames(part))
    for source in sources:
        scan.add(source, rows.points(source.fields, overwrites=source.series.overwrites))


@dataclass(frozen=True, slots=True)
class _Last:
    """A field's last point, which holds while the device's readings from `day` on have this stamp."""

    day: int
    stamp: str | None = None
    time_us: int = LATEST
    """The point's. Without a point, the instant from which there is none."""
    point: Points | None = None


def asks_for_last_values(scan: Scan) -> bool:
    plan, select = scan.plan, scan.plan.select
    return (
        all(isinstance(field.expression, Call) and field.expression.name == "last" for field in plan.fields)
        and bool(plan.calls)
        and not (plan.windows or select.offset or select.fill not in ("null", "none"))
        and all(source.condition is None for source in scan.sources)
    )


async def last_values(scan: Scan, queries: Queries, scope: Scope, now_us: int, budget: Budget) -> list[AnswerTable]:
    """What `read_into` and `tables` would give."""
    whole, unknown = scan.plan.bounds.span(), _Last(now_us // DAY)
    views = await queries.views_of(scope, {source.series.device_id for source in scan.sources})
    sources = [source for source in scan.sources if source.series.device_id in views]
    known = [
        {name: one.series.last_values.get(stored, unknown) for name, stored in one.fields.items()} for one in sources
    ]
    asked = list(
        {(s.series.device_id, last.day * DAY) for s, k in zip(sources, known, strict=True) for last in k.values()}
    )
    # Before any reading is read, so that a stamp can only be older than the point that is kept with it.
    stamps = dict(zip(asked, await queries.stamps(asked), strict=True))
    found: dict[int, list[dict[str, Points]]] = {}

    async def read(pair: tuple[ScannedSeries, dict[str, _Last]]) -> None:
        source, lasts = pair
        device_id, fields = source.series.device_id, source.fields
        view = views[device_id]
        span, now = view.clip(whole), {name: stamps[device_id, last.day * DAY] for name, last in lasts.items()}
        is_kept = None not in now.values() and span.end_us > now_us - HOUR
        if is_kept and any(
            one.stamp != now[name] or (not one.point and one.time_us > span.start_us) for name, one in lasts.items()
        ):
            points = await _search(view, replace(span, end_us=LATEST), fields, now_us, budget)
            for name, stored in fields.items():
                time_us = int(points[name].times[0]) // 1000 if name in points else span.start_us
                stamp = now[name] if time_us // DAY == lasts[name].day else None
                lasts[name] = source.series.last_values[stored] = _Last(
                    time_us // DAY, stamp, time_us, points.get(name)
                )
        if is_kept and all(one.time_us < span.end_us for one in lasts.values()):
            points = {name: one.point for name, one in lasts.items() if one.point and one.time_us >= span.start_us}
        else:
            points = await _search(view, span, fields, now_us, budget)
        found.setdefault(id(source.group), []).append(points)

    await each(zip(sources, known, strict=True), read, DEVICES_AT_ONCE)
    return await in_thread(_tables, scan, found, budget)


async def _search(
    view: DeviceView, whole: TimeRange, fields: dict[str, StoredField], now_us: int, budget: Budget
) -> dict[str, Points]:
    found: dict[str, Points] = {}
    for span in newest_first(whole, now_us):
        if not (missing := {name: stored for name, stored in fields.items() if name not in found}):
            break
        names, has_text = (
            {one.metric for one in missing.values()},
            any(one.type == "string" for one in missing.values()),
        )
        budget.check_time()
        async for frame in view.frames(span, names, whole=has_text):
            budget.check_time()
            rows = Rows(frame)
            found |= {name: point for name, stored in missing.items() if (point := rows.last(stored))}
    return found


def _tables(scan: Scan, found: dict[int, list[dict[str, Points]]], budget: Budget) -> list[AnswerTable]:
    """`found` has, by the identity of each group, the last point of each field of each of its series."""
    plan, tables = scan.plan, []
    names = [
        plan.input_of(field.expression, plan.bounds).field
        for field in plan.fields
        if isinstance(field.expression, Call)
    ]
    start = np.array([0 if plan.bounds.start_ns == EARLIEST_NS else plan.bounds.start_ns])
    for group in reversed(scan.groups) if plan.select.descending else scan.groups:
        lasts: dict[str, Points] = {}
        for points in found.get(id(group), ()):
            lasts |= {name: max(lasts[name], one, key=_rank) if name in lasts else one for name, one in points.items()}
        if lasts:
            budget.answer(len(plan.column_names))
            columns = [lasts[name].values if name in lasts else _NULL for name in names]
            times = lasts[names[0]].times if plan.selects else start
            tables.append(AnswerTable(group.measurement, group.tags, plan.column_names, columns, times))
    return tables


def _rank(point: Points) -> tuple[int, bool, object]:
    """Where several series have a point at the last instant, InfluxDB takes the greatest value."""
    return point.times[0], isinstance(point.values[0], str), point.values[0]
