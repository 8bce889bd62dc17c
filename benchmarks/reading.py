"""How fast a day comes back."""

import math
import time
from collections import defaultdict
from contextlib import ExitStack
from itertools import islice

from benchmarks import data
from benchmarks.peers import InfluxDB, SensordayByInfluxQL
from benchmarks.plan import Plan
from benchmarks.report import table
from benchmarks.systems import DAY_MS, Baseline, Sensorday, System

DEVICE = "one-hertz"
START_MS = (int(time.time() * 1000) // DAY_MS - 3) * DAY_MS
_DAY = list(islice(data.walk(-1), 86_400))
_READINGS = [(DEVICE, START_MS + second * 1000, values) for second, values in enumerate(_DAY)]
_PEERS = ["InfluxDB", "VictoriaMetrics"]


def packed(plan: Plan) -> None:
    systems = [Sensorday(), *([Sensorday(plan.new_table())] if plan.has_dynalite else []), *(p() for p in plan.peers)]
    _compare_day(plan, systems, "A packed 1 Hz day as 5-minute min, mean and max", "That day as raw columns")


def influxql(plan: Plan) -> None:
    """The same lines and the same statements for all."""
    systems = [SensordayByInfluxQL(), *([SensordayByInfluxQL(plan.new_table())] if plan.has_dynalite else [])]
    systems += [InfluxDB()] if InfluxDB in plan.peers else []
    _compare_day(plan, systems, "A 1 Hz day as 5-minute min, mean and max, on /query", "That day as rows, on /query")


def _compare_day(plan: Plan, systems: list[System], stats_title: str, raw_title: str) -> None:
    raw = {name: {"value": [float(values[n]) for values in _DAY]} for n, name in enumerate(data.METRICS)}
    with ExitStack() as stack:
        for system in systems:
            stack.enter_context(system.running()).load(_READINGS)
            check_stats(
                system, system.stats(system.request(system.stats_path(DEVICE, START_MS))), data.bucket_stats(_DAY)
            )
            check_stats(system, system.raw(system.request(system.raw_path(DEVICE, START_MS))), raw)
        stats = _in_turn({one.name: (one, one.stats_path(DEVICE, START_MS)) for one in systems}, 10 * plan.rounds)
        table(stats_title, "ms", stats, _PEERS)
        columns = _in_turn({one.name: (one, one.raw_path(DEVICE, START_MS)) for one in systems}, 5 * plan.rounds)
        table(raw_title, "ms", columns, _PEERS)
        for system in systems:
            plan.note_memory(system)


def cold(plan: Plan) -> None:
    if not plan.has_dynalite:
        return
    backends = {Sensorday: plan.new_table(), Baseline: plan.new_table()}
    for make, backend in backends.items():
        with make(backend).running() as system:
            system.load(_READINGS)
    samples = defaultdict(list)
    for _ in range(plan.rounds):
        for make, backend in backends.items():
            _drop_blocks(backend)
            with make(backend).running() as system:
                system.request(system.stats_path(DEVICE, START_MS - DAY_MS))  # An empty day, to open connections.
                milliseconds, answer = _timed(system, system.stats_path(DEVICE, START_MS))
                check_stats(system, system.stats(answer), data.bucket_stats(_DAY))
                samples[system.name].append(milliseconds)
                plan.note_memory(system)
    table("That day, first read by a new process", "ms", samples, [Baseline.name])


def scale(plan: Plan) -> None:
    """Beside the 1 Hz day: devices that report every ten minutes, for days that end with it."""
    sizes = {"10 devices, 7 days": (10, 7), "100 devices, 70 days": (100, 70)}
    with ExitStack() as stack:
        systems = {name: stack.enter_context(Sensorday().running()) for name in sizes}
        for name, (devices, days) in sizes.items():
            systems[name].load(_READINGS)
            for device in range(devices):
                times = range(START_MS - (days - 1) * DAY_MS, START_MS + DAY_MS, 600_000)
                systems[name].load([(f"dev-{device}", *pair) for pair in zip(times, data.walk(device), strict=False)])
        chart = systems[name].stats_path(DEVICE, START_MS)
        page = f"/v1/devices/dev-5/readings?from={START_MS}&to={START_MS + DAY_MS}"
        for title, path in (("the packed 1 Hz day", chart), ("a day of 144 readings as items", page)):
            samples = _in_turn({name: (system, path) for name, system in systems.items()}, 50 * plan.rounds)
            table(f"Ten times the days and devices in the embedded store: {title}", "ms", samples, list(sizes)[:1])
        plan.note_memory(systems[name])


def _in_turn(requests: dict[str, tuple[System, str]], count: int) -> dict[str, list[float]]:
    samples = defaultdict(list)
    for _ in range(count + 1):
        for name, (system, path) in requests.items():
            samples[name].append(_timed(system, path)[0])
    return {name: times[1:] for name, times in samples.items()}


def _timed(system: System, path: str) -> tuple[float, bytes]:
    started = time.perf_counter()
    answer = system.request(path)
    return (time.perf_counter() - started) * 1000, answer


def check_stats(system: System, found: dict, expected: dict) -> None:
    for name, columns in expected.items():
        for stat, values in columns.items():
            got = found[name][stat]
            if len(got) != len(values) or not all(map(math.isclose, got, values)):
                raise SystemExit(f"{system.name} gave the wrong {stat} of {name}")


def _drop_blocks(backend) -> None:
    client = backend.boto3_client("dynamodb")
    asked = {"KeyConditionExpression": "pk = :pk", "ExpressionAttributeValues": {":pk": {"S": f"{DEVICE}#packed"}}}
    for key in client.query(TableName=backend.name, ProjectionExpression="pk, dataId", **asked)["Items"]:
        client.delete_item(TableName=backend.name, Key=key)
