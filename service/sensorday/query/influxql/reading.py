"""Feeding a scan with the readings of the series that it has chosen. Heavy computing is done in threads."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import aclosing
from dataclasses import replace
from typing import TypeVar, TypeVarTuple

from sensorday.access.model import Scope
from sensorday.core.frames import Frame, join_frames
from sensorday.core.ranges import TimeRange
from sensorday.core.tasks import each
from sensorday.core.times import HOUR
from sensorday.core.turns import make_room
from sensorday.query.device_view import DeviceView
from sensorday.query.influxql.language.budget import Budget
from sensorday.query.influxql.language.points import Rows
from sensorday.query.influxql.language.scan import Scan, ScannedSeries
from sensorday.query.service import Queries

R = TypeVar("R")
Args = TypeVarTuple("Args")

# A pool of its own: in the loop's default one, queries could take every thread from pictures and files.
# It has one more than there are large reads at once, so that a small query never waits for those.
_POOL = ThreadPoolExecutor(3, "influxql")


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
