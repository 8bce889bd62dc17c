"""What alerts cost: a fleet of 5,000 with two rules a device, beside the same service with no rule."""

import json
import time
from collections import defaultdict

from benchmarks import data, load
from benchmarks.plan import Plan
from benchmarks.report import table
from benchmarks.systems import Sensorday

FLEET = 5000
_WITHOUT, _WITH = "no rule", "two rules"
_IN_ALARM = 50
_STEADY_SECONDS = 20
# The walks stay far below 1,000 degrees, so only the devices that are sent this value are in alarm.
_RULES = ({"metric": "temperature", "above": 1000, "hysteresis": 1}, {"silentFor": "15m"})
_TOO_WARM = "1001"


def _add_rules(system: Sensorday) -> None:
    for rule in _RULES:
        system.request("/v1/rules", json.dumps(rule))


def _metric(system: Sensorday, name: str) -> float:
    lines = system.request("/metrics").decode().splitlines()
    return sum(float(line.split()[-1]) for line in lines if line.startswith(name))


def alerts(plan: Plan) -> None:
    """A fleet that reports once a minute, one request a reading, with one device in a hundred in alarm."""
    shares, pages = {}, {}
    for name in (_WITHOUT, _WITH):
        with Sensorday().running() as system:
            if name == _WITH:
                _add_rules(system)
            values = [next(data.walk(place)) for place in range(FLEET)]
            for place in range(0, FLEET, FLEET // _IN_ALARM):
                values[place] = (_TOO_WARM, *values[place][1:])
            for age_ms in (120_000, 60_000):
                system.load([(f"dev-{n}", int(time.time() * 1000) - age_ms, one) for n, one in enumerate(values)])
                time.sleep(2)
            while _metric(system, "sensorday_alert_checks_waiting"):
                time.sleep(0.5)

            started, cpu_seconds = time.monotonic(), system.cpu_seconds()
            for place in range(FLEET * _STEADY_SECONDS // 60):
                time.sleep(max(0, started + place * 60 / FLEET - time.monotonic()))
                system.load([(f"dev-{place}", int(time.time() * 1000), values[place])])
            shares[name] = [100 * (system.cpu_seconds() - cpu_seconds) / (time.monotonic() - started)]

            in_alarm = json.loads(system.request("/v1/devices?status=alarm"))["total"]
            if in_alarm != (_IN_ALARM if name == _WITH else 0):
                raise SystemExit(f"with {name}, {in_alarm} devices are in alarm")
            pages[name] = []
            for _ in range(5 * plan.rounds):
                started = time.perf_counter()
                system.request("/v1/devices?limit=100&include=latest")
                system.request("/v1/groups")
                pages[name].append(1000 * (time.perf_counter() - started))
    shares["the difference"] = [shares[_WITH][0] - shares[_WITHOUT][0]]
    table("5,000 devices at one a minute: the whole service's processor time", "% of a core", shares, [])
    table("The same: a page of 100 devices with status and values, and the fleet's counts", "ms", pages, [])


def alerts_ingest(plan: Plan) -> None:
    """The write loads, by processor time so that the jobs count."""
    for per_post, connections in ((1, 64), (500, 8)):
        rates = defaultdict(list)
        for _ in range(plan.rounds):
            for name in (_WITHOUT, _WITH):
                with Sensorday().running() as system:
                    if name == _WITH:
                        _add_rules(system)
                    load.warm_up(system, "json", per_post, connections)
                    rates[name].append(load.post(system, "json", per_post, connections, plan.seconds).per_cpu_second)
        table(f"Ingest under rules, {per_post} a POST", "readings per CPU second", rates, [_WITHOUT])
