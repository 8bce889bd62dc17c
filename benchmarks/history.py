"""Years of one device's readings: a chart of them, an export, and deleting them."""

import json
import time
from collections import defaultdict
from itertools import islice

from benchmarks import data
from benchmarks.plan import Plan
from benchmarks.reading import check_stats
from benchmarks.report import table
from benchmarks.systems import DAY_MS, EarlierRelease, Sensorday, System

_DEVICE = "freezer"
_YEAR = 365 * 1440
_END_MS = (int(time.time() * 1000) // DAY_MS - 1) * DAY_MS
_AGAINST = [EarlierRelease.name, "InfluxDB", "VictoriaMetrics"]


def history(plan: Plan) -> None:
    """Once for each system: a second read would not be a first one, and a second delete has nothing to do."""
    values = list(islice(data.walk(-2), 3 * _YEAR))
    start_ms = _END_MS - len(values) * 60_000
    last_year = data.bucket_stats(values[-_YEAR:], 1440)
    wall: dict[str, dict[str, list[float]]] = defaultdict(dict)
    cpu: dict[str, dict[str, list[float]]] = defaultdict(dict)

    def timed(work: str, system: System, path: str, method: str | None = None) -> bytes:
        started, used = time.perf_counter(), system.cpu_seconds()
        answer = system.request(path, method=method)
        while method == "DELETE" and not json.loads(answer)["done"]:
            answer = system.request(path, method=method)
        wall[work][system.name] = [(time.perf_counter() - started) * 1000]
        cpu[work][system.name] = [max(system.cpu_seconds() - used, 0.01) * 1000]
        return answer

    for make in (*plan.embedded, *plan.peers):
        with make().running() as system:
            system.load([(_DEVICE, start_ms + minute * 60_000, one) for minute, one in enumerate(values)])
            system.come_to_rest()
            time.sleep(2)  # For the work that follows a start.
            system.request(system.chart_path(_DEVICE, start_ms - DAY_MS, start_ms))
            path = system.chart_path(_DEVICE, _END_MS - 365 * DAY_MS, _END_MS)
            chart = timed("A year at one a minute as daily min, mean and max, first read", system, path)
            check_stats(system, system.stats(chart), last_year)
            if isinstance(system, Sensorday):
                path = f"/v1/devices/{_DEVICE}/readings?from={start_ms}&to={_END_MS}"
                exported = timed("Three years as CSV", system, path + "&format=csv").count(b"\n") - 1
                timed("Deleting them", system, path, "DELETE")
                if exported != len(values) or json.loads(system.request(path))["readings"]:
                    raise SystemExit(f"{system.name} exported {exported:,} readings, or did not delete them all")
                plan.note_memory(system)
    for work in wall:
        table(work, "ms", wall[work], _AGAINST)
        table("The same, by the service's CPU time", "ms", cpu[work], _AGAINST)
