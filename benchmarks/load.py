"""Write load from wrk."""

import re
import subprocess
import time
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from benchmarks import data
from benchmarks.systems import DAY_MS, Sensorday, System, scratch

_SCRIPT = Path(__file__).with_name("post.lua")
# The walks repeat after this many readings; their times do not.
_DISTINCT_READINGS = 100_000


@dataclass(frozen=True)
class Run:
    readings: int
    per_second: float
    p99_ms: float
    per_cpu_second: float
    refused: int
    sealed_percent: float | None
    """Of the embedded store's readings, when the load ended."""


@cache
def _bodies(form: str, per_post: int, devices: int) -> Path:
    """A batch holds readings of all the devices, as a gateway's does."""
    walks = [data.walk(device) for device in range(devices)]
    readings = [
        (f"dev-{n % devices}", f"@{n % per_post // devices:0{_digits(devices)}}", next(walks[n % devices]))
        for n in range(_DISTINCT_READINGS)
    ]
    path = scratch() / "bodies"
    path.write_text("|".join(data.body(form, readings[n : n + per_post]) for n in range(0, len(readings), per_post)))
    return path


def _digits(devices: int) -> int:
    """How many digits of a time in milliseconds tell a device's readings in one request apart."""
    return 3 if devices == 1 else 1


def warm_up(system: System, form: str, per_post: int, connections: int, devices: int = data.DEVICES) -> None:
    """Lets the system meet every device and metric, so that what follows is a fleet in its steady state."""
    now_ms = int(time.time() * 1000)
    walks = {f"dev-{device}": data.walk(device) for device in range(devices)}
    system.load([(device, now_ms - 500 + step, next(walk)) for device, walk in walks.items() for step in range(300)])
    post(system, form, per_post, connections, 1, devices)


def post(system: System, form: str, per_post: int, connections: int, seconds: int, devices: int = data.DEVICES) -> Run:
    """Posts live readings, then checks that the system holds every one that it acknowledged."""
    before = system.count()
    # Past the last run's times, which a fast system pushes ahead of the clock. One device's begin well behind it.
    now_ms = int(time.time() * 1000) - (DAY_MS * 5 // 6 if devices == 1 else 0)
    first = system.next_tick = max(now_ms // 10 ** _digits(devices), system.next_tick)
    share = max(1, devices // per_post)
    command = ["wrk", "-t1", f"-c{connections}", f"-d{seconds}s", "--timeout", "10s", "-s", str(_SCRIPT)]
    command += [f"-H{name}: {value}" for name, value in system.headers.items()]
    command += [
        system.url + system.write_paths[form],
        "--",
        str(_bodies(form, per_post, devices)),
        str(first),
        str(share),
    ]
    cpu_seconds = system.cpu_seconds()
    output = subprocess.run(command, capture_output=True, text=True, check=True, timeout=seconds + 60).stdout
    cpu_seconds = system.cpu_seconds() - cpu_seconds
    sealed = system.sealed()
    answered, refused, broken, duration_us, p99_us = map(int, re.findall(r"RESULT (.*)", output)[0].split())
    system.next_tick += (answered + connections) // share + 2
    acknowledged = (answered - refused) * per_post
    # InfluxDB needs many minutes to count a long load of one series. Taking a peer at its word can only favour it.
    stored = acknowledged
    is_counted = isinstance(system, Sensorday) or devices > 1
    # Requests were under way when wrk stopped, and VictoriaMetrics shows new series only after some seconds.
    for _ in range(10 if is_counted else 0):
        time.sleep(1)
        if (stored := system.count() - before) >= acknowledged:
            break
    if not acknowledged <= stored <= (answered + broken + connections + 1) * per_post:
        raise SystemExit(f"{system.name} acknowledged {acknowledged:,} readings and holds {stored:,}")
    per_second, per_cpu_second = acknowledged / duration_us * 1e6, acknowledged / cpu_seconds
    sealed_percent = None if sealed is None else 100 * sealed / (before + stored)
    return Run(acknowledged, per_second, p99_us / 1000, per_cpu_second, refused + broken, sealed_percent)
