"""The embedded engine alone, with devices of several kinds: none should cost far more for each value than the rest."""

import asyncio
import time
from datetime import UTC

from benchmarks.plan import Plan
from benchmarks.report import table
from benchmarks.systems import scratch
from sensorday.core.ranges import all_time
from sensorday.core.selection import Selection
from sensorday.core.times import DAY, now_us
from sensorday.server.stores import open_embedded
from sensorday.store.sqlite.readings import SqliteReadings
from tests.support.device_shapes import SHAPES, shaped_batches

_READINGS = 43_200


def shapes(_: Plan) -> None:
    results = {shape: asyncio.run(_measure(shape)) for shape in SHAPES}
    for title, unit in next(iter(results.values())):
        table(title, unit, {shape: [found[title, unit]] for shape, found in results.items()}, list(SHAPES)[:1])


async def _measure(shape: str) -> dict[tuple[str, str], float]:
    folder, span = scratch(), all_time(UTC)
    batches = shaped_batches(shape, "d", (now_us() // DAY - 2000) * DAY, _READINGS)
    values = sum(len(item[2]) - 1 for batch in batches for item in batch.items)
    async with open_embedded(folder) as (table_, objects):
        for batch in batches:
            await SqliteReadings(table_, objects, now_us).append([batch])
        store, marks = SqliteReadings(table_, objects, now_us), [time.process_time()]
        while await store.maintain():
            pass
        await store.close()
        marks.append(time.process_time())
        framed = sum([len(frame.times) async for frame in store.frames("d", span, None)])
        marks.append(time.process_time())
        listed = sum([len(one) async for one in store.tables(Selection("d", span))])
        marks.append(time.process_time())
    if not framed == listed == _READINGS:
        raise SystemExit(f"of {_READINGS:,} readings with {shape}, {framed:,} and {listed:,} came back")
    size = (folder / "sensorday.db").stat().st_size
    return {
        ("At rest, with arrival times that are up to a second late", "bytes a reading"): size / _READINGS,
        ("The same, for each value", "bytes"): size / values,
        ("Sealing", "µs of CPU a value"): (marks[1] - marks[0]) / values * 1e6,
        ("Reading for a chart", "µs of CPU a value"): (marks[2] - marks[1]) / values * 1e6,
        ("Reading with dataIds", "µs of CPU a value"): (marks[3] - marks[2]) / values * 1e6,
    }
