"""Feeding a scan with the readings of the series that it has chosen."""

import asyncio
from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing, suppress
from dataclasses import replace

from sensorday.app.device_view import DeviceView
from sensorday.app.influxql.workers import in_thread
from sensorday.app.queries import Queries
from sensorday.domain.access import Scope
from sensorday.domain.errors import Forbidden, NotFound
from sensorday.domain.frames import Frame, join_frames
from sensorday.domain.ranges import TimeRange
from sensorday.domain.readings import Reading
from sensorday.domain.selection import Selection
from sensorday.domain.times import HOUR
from sensorday.influxql.budget import Budget
from sensorday.influxql.points import Rows
from sensorday.influxql.scan import Scan, Source
from sensorday.runtime.tasks import each

_DEVICES_AT_ONCE = 8
# Small frames are joined up to this size over all devices being read, since each step of a scan has a fixed cost.
_CELLS_AT_ONCE = 500_000

Part = list[Frame] | list[Reading]


async def read_into(scan: Scan, queries: Queries, scope: Scope, now_us: int, budget: Budget) -> None:
    by_device: dict[str, list[Source]] = {}
    for source in scan.sources:
        by_device.setdefault(source.series.device_id, []).append(source)
    whole = scan.plan.read_bounds().span()
    one_at_a_time = asyncio.Lock()
    part_cells = 0 if scan.enough else _CELLS_AT_ONCE // min(len(by_device) or 1, _DEVICES_AT_ONCE)

    async def read_device(device_id: str) -> None:
        view = None
        with suppress(Forbidden, NotFound):  # It has been moved or deleted since the series were listed.
            view = await queries.device(scope, device_id)
        sources = by_device[device_id]
        for span in _newest_first(whole, now_us) if scan.enough and scan.newest_first else [whole]:
            budget.check_time()
            if view is None or not sources:
                return
            async with aclosing(_parts(view, span, sources, budget, part_cells)) as parts:
                async for part in parts:
                    async with one_at_a_time:
                        await in_thread(_add, scan, sources, part)
                    if not scan.newest_first and all(map(scan.is_satisfied, sources)):
                        return
            sources = [source for source in sources if not scan.is_satisfied(source)]

    if whole.start_us < whole.end_us:
        await each(by_device, read_device, _DEVICES_AT_ONCE)


def _newest_first(whole: TimeRange, now_us: int) -> Iterator[TimeRange]:
    """The range in pieces that grow backwards from now, so that the last value costs no scan of all history."""
    end_us, length = whole.end_us, HOUR
    while end_us > whole.start_us:
        start_us = max(whole.start_us, min(end_us, now_us) - length)
        yield replace(whole, start_us=start_us, end_us=end_us)
        end_us, length = start_us, length * 8


async def _parts(
    view: DeviceView, span: TimeRange, sources: Sequence[Source], budget: Budget, part_cells: int
) -> AsyncGenerator[Part]:
    """The span, oldest first. The readings of one instant are in one part."""
    fields = [stored for source in sources for stored in source.fields.values()]
    names = sorted({stored.metric for stored in fields})
    if any(stored.type == "string" for stored in fields):  # Frames hold no text.
        held: list[Reading] = []
        async for page in view.stream(Selection(view.device.device_id, span, names=names)):
            budget.check_time()
            held += page
            if page and held[0].time_us < (last_us := held[-1].time_us):
                yield [reading for reading in held if reading.time_us < last_us]
                held = [reading for reading in held if reading.time_us == last_us]
        if held:
            yield held
        return
    frames, cells = [], 0
    async for frame in view.frames(span, names):
        budget.check_time()
        if frame.columns:
            frames.append(frame)
            cells += frame.count_cells()
            if cells >= part_cells:
                yield frames
                frames, cells = [], 0
    if frames:
        yield frames


def _add(scan: Scan, sources: Sequence[Source], part: Part) -> None:
    frames = [one for one in part if isinstance(one, Frame)]
    rows = Rows(join_frames(frames) if frames else [one for one in part if isinstance(one, Reading)])
    for source in sources:
        scan.add(source, rows.points(source.fields, overwrites=source.series.overwrites))
