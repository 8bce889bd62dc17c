"""The report for a month of 40 devices at one reading a minute, beside the same month's daily series."""

import json
import time
from collections import defaultdict
from itertools import islice

from benchmarks import data
from benchmarks.plan import Plan
from benchmarks.report import table
from benchmarks.systems import Sensorday

_DEVICES = 40
_MINUTES = 31 * 1440
_MARCH_MS = 1_709_251_200_000
_SERIES = "40 daily series"


def reports(plan: Plan) -> None:
    """Four metrics, of which the temperature has a limit, a valid range and a calibration."""
    settings = {"unit": "°C", "valid": {"max": 84}, "calibration": [{"from": "2024-03-10T00:00:00Z", "offset": -0.4}]}
    paths = {kind: [f"/v1/reports?group=site&month=2024-03&format={kind}"] for kind in ("json", "html", "csv")}
    paths[_SERIES] = [f"/v1/devices/dev-{place}/series?month=2024-03&interval=1d" for place in range(_DEVICES)]
    with Sensorday().running() as system:
        for place in range(_DEVICES):
            device, month = f"dev-{place}", enumerate(islice(data.walk(place), _MINUTES))
            patch = {"group": "site", "metrics": {"temperature": settings}}
            system.request(f"/v1/devices/{device}", json.dumps(patch), "PATCH")
            system.load([(device, _MARCH_MS + 60_000 * minute, values) for minute, values in month])
        system.request("/v1/rules", json.dumps({"group": "site", "metric": "temperature", "above": 23, "for": "20m"}))
        system.come_to_rest()

        seconds, cpu_seconds = defaultdict(list), defaultdict(list)
        for _ in range(plan.rounds):
            for name, some in paths.items():
                started, used = time.perf_counter(), system.cpu_seconds()
                for path in some:
                    system.request(path)
                seconds[name].append(time.perf_counter() - started)
                cpu_seconds[name].append(system.cpu_seconds() - used)
        metrics = [device["metrics"] for device in json.loads(system.request(paths["json"][0]))["devices"]]
        counted = sum(metric["count"] for own in metrics for metric in own.values())
        if counted != _DEVICES * _MINUTES * len(data.METRICS):
            raise SystemExit(f"the report counts {counted:,} values")
        plan.note_memory(system)
    excursions = sum(len(own["temperature"]["excursions"]) for own in metrics)
    table(f"A month's report of 40 devices: {counted:,} values, {excursions:,} excursions", "s", seconds, [_SERIES])
    table("The same, in the service's processor time", "s", cpu_seconds, [_SERIES])
