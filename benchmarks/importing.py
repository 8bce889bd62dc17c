"""How fast `sensorday import` loads a logger's file, and in how much memory."""

import csv
import os
import random
import re
import subprocess
import time
from collections import defaultdict
from datetime import UTC, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo

from benchmarks.plan import Plan
from benchmarks.report import table
from benchmarks.systems import EarlierRelease, Sensorday, scratch
from tests.support.processes import clean_environment
from tests.support.service import ADMIN_TOKEN, COMMAND

_ZONE = "Europe/Berlin"
_METRICS = ((20, 5, 2), (55, 9, 1), (1013, 8, 1), (3, 0.1, 2))
_BARE = "Python's csv module, reading 1,000,000 rows"


def importing(plan: Plan) -> None:
    """One round, on the embedded store. The time runs from the command's start to its exit."""
    seconds, cpu_seconds, megabytes = defaultdict(list), defaultdict(list), defaultdict(list)
    path = scratch() / "log.csv"
    for rows, make in [(100_000, Sensorday), *((1_000_000, one) for one in plan.embedded)]:
        if make is Sensorday:
            write_log(path, rows)
        with make().running() as system:

            def measure(name: str, *arguments: str) -> str:
                said, *figures = _run(system, *arguments)
                for samples, figure in zip((seconds, cpu_seconds, megabytes), figures, strict=True):
                    samples[name].append(figure)
                return said

            name = f"{rows:,} rows" if make is Sensorday else system.name
            said = measure(name, str(path), "--device", "big", "--timezone", _ZONE)
            assert f"{rows:,} readings stored" in said, said
            plan.note_memory(system)
            if rows == 100_000:
                undone = measure(f"Undoing {rows:,} rows", "--undo", re.findall(r"Import id: (\w+)", said)[0])
                assert f"{rows:,} readings deleted" in undone, undone
    started = time.perf_counter()
    with path.open(newline="", encoding="utf-8") as file:
        assert sum(1 for _ in csv.reader(file, delimiter=";")) > rows
    seconds[_BARE].append(time.perf_counter() - started)
    table("Importing a table of four metrics with decimal commas", "s", seconds, [EarlierRelease.name, _BARE])
    table("The same: CPU time of the command", "s", cpu_seconds, [])
    table("The same: peak memory of the command", "MB", megabytes, [])


def write_log(path: Path, rows: int) -> None:
    """A row a minute on a clock that follows summer time, as a German spreadsheet saves it."""
    chance, zone, start = random.Random(1), ZoneInfo(_ZONE), datetime(2023, 1, 1, tzinfo=UTC)
    with path.open("w", encoding="utf-8") as file:
        file.write("Zeit;Temperatur (°C);Feuchte (%);Druck (hPa);Spannung (V)\n")
        for row in range(rows):
            moment = (start + timedelta(minutes=row)).astimezone(zone)
            values = ";".join(f"{chance.gauss(mean, spread):.{decimals}f}" for mean, spread, decimals in _METRICS)
            file.write(f"{moment:%d.%m.%Y %H:%M:%S};{values.replace('.', ',')}\n")


def _run(system: Sensorday, *arguments: str) -> tuple[str, float, float, float]:
    """What the command printed, its time, its CPU time and its peak memory."""
    environment = clean_environment(**system.launch()[1], SENSORDAY_URL=system.url, SENSORDAY_TOKEN=ADMIN_TOKEN)
    started = time.perf_counter()
    with subprocess.Popen([*COMMAND, "import", *arguments], env=environment, stdout=subprocess.PIPE, text=True) as run:
        peak_kib = 0
        # The peak that wait4 gives includes this process's own, from before the exec.
        while not (ended := os.wait4(run.pid, os.WNOHANG))[0]:
            peak_kib = max(
                [peak_kib, *map(int, re.findall(r"VmHWM:\s*(\d+)", Path(f"/proc/{run.pid}/status").read_text()))]
            )
            time.sleep(0.05)
        said = run.stdout.read()
    return said, time.perf_counter() - started, ended[2].ru_utime + ended[2].ru_stime, peak_kib * 1024 / 1e6
