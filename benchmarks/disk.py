"""How many bytes a reading takes at rest, and how many are written for it."""

import time

from benchmarks import data
from benchmarks.plan import Plan
from benchmarks.report import table
from benchmarks.systems import DAY_MS, EarlierRelease

_AGAINST = [EarlierRelease.name, "InfluxDB", "VictoriaMetrics"]
_DEVICES, _DAYS = 10, 30
_POSTS = 2000


def size(plan: Plan) -> None:
    """These readings arrive in batches, so their arrival times are nearly free. `shapes` has them arrive one by one."""
    end_ms = (int(time.time() * 1000) // DAY_MS - 1) * DAY_MS
    times = range(end_ms - _DAYS * DAY_MS, end_ms, 60_000)
    samples = {}
    for make in (*plan.embedded, *plan.peers):
        with make().running() as system:
            for device in range(_DEVICES):
                system.load([(f"dev-{device}", *pair) for pair in zip(times, data.walk(device), strict=False)])
            system.come_to_rest()
            samples[system.name] = [system.bytes_on_disk() / len(times) / _DEVICES]
    table(f"At rest: {_DEVICES} devices, {_DAYS} days, four values a minute", "bytes a reading", samples, _AGAINST)


def wear(plan: Plan) -> None:
    """One request at a time, so that none shares its sync. VictoriaMetrics is left out: it answers before it syncs."""
    samples = {}
    for make in (*plan.embedded, *(peer for peer in plan.peers if peer.name == "InfluxDB")):
        with make().running() as system:
            form, now_ms = next(iter(system.write_paths)), int(time.time() * 1000)
            walks = {f"dev-{device}": data.walk(device) for device in range(_DEVICES)}
            system.load([(name, now_ms - 9000 + n, next(walk)) for name, walk in walks.items() for n in range(300)])
            time.sleep(2)
            before = system.bytes_written()
            for n in range(_POSTS // _DEVICES):
                for name, walk in walks.items():
                    system.request(system.write_paths[form], data.body(form, [(name, now_ms + n, next(walk))]))
            time.sleep(12)  # Sealing and the checkpoint count too.
            samples[system.name] = [(system.bytes_written() - before) / _POSTS]
    table("Written to disk for one posted reading", "bytes", samples, _AGAINST[:2])
