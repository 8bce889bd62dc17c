"""The systems under measurement, each a real process on loopback with its default settings."""

import atexit
import copy
import http.client
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import ClassVar
from urllib.parse import urlencode

from benchmarks import data
from tests.support import ROOT
from tests.support.embedded import count_rows, run_sql
from tests.support.processes import clean_environment, free_port, is_listening, stop, wait_until
from tests.support.service import ADMIN_TOKEN, COMMAND
from tests.support.stand_ins import Backend

DAY_MS = 86_400_000


def scratch() -> Path:
    """A new folder on the checkout's disk. The system's temporary folder may be memory, where a sync is free."""
    folder = tempfile.mkdtemp(prefix=".bench-", dir=ROOT)
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Path(folder)


class System:
    name: str
    write_paths: ClassVar[dict[str, str]]
    """By the form of the body: json or lines."""

    def __init__(self) -> None:
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.headers: dict[str, str] = {}
        self.next_tick = 0
        self.folder = scratch()

    @contextmanager
    def running(self) -> Iterator["System"]:
        try:
            self._start()
            yield self
        finally:
            self._connection.close()
            stop(self.process)
            shutil.rmtree(self.folder)

    @contextmanager
    def another_connection(self) -> Iterator["System"]:
        twin = copy.copy(self)
        with closing(self._connect()) as twin._connection:
            yield twin

    def _start(self) -> None:
        command, environment = self.launch()
        quiet = subprocess.DEVNULL
        self.process = subprocess.Popen(command, env=clean_environment(**environment), stdout=quiet, stderr=quiet)
        self._connection = self._connect()
        wait_until(lambda: is_listening(self.port), self.name)
        self.prepare()

    def _connect(self) -> http.client.HTTPConnection:
        return http.client.HTTPConnection("127.0.0.1", self.port, timeout=300)

    def launch(self) -> tuple[list[str], dict[str, object]]:
        raise NotImplementedError

    def prepare(self) -> None:
        """Runs once the process listens."""

    def request(self, path: str, body: str | None = None, method: str | None = None) -> bytes:
        for may_be_closed in (True, False):
            try:
                self._connection.request(method or ("GET" if body is None else "POST"), path, body, self.headers)
                response = self._connection.getresponse()
                break
            except ConnectionError:  # The server closed the connection while it was idle.
                self._connection.close()
                if not may_be_closed:
                    raise
        answer = response.read()
        if response.status == 503:
            time.sleep(1)
            return self.request(path, body, method)
        if response.status not in (200, 201, 204):
            raise SystemExit(f"{self.name} answered {path} with {response.status}: {answer[:300]!r}")
        return answer

    def load(self, readings: list[tuple[str, object, data.Values]]) -> None:
        form = next(iter(self.write_paths))
        for start in range(0, len(readings), 5000):
            self.request(self.write_paths[form], data.body(form, readings[start : start + 5000]))

    def count(self) -> int:
        """How many readings the load's devices have."""
        raise NotImplementedError

    def sealed(self) -> int | None:
        """How many readings are in their lasting form, if the system tells."""

    def come_to_rest(self) -> None:
        """Waits until what was loaded is stored in its lasting form."""

    def restart(self) -> None:
        self._connection.close()
        stop(self.process)
        self._start()

    def bytes_on_disk(self) -> int:
        return sum(path.stat().st_size for path in self.folder.rglob("*") if path.is_file())

    def bytes_written(self) -> int:
        return int(re.findall(r"^write_bytes: (\d+)", Path(f"/proc/{self.process.pid}/io").read_text(), re.M)[0])

    def cpu_seconds(self) -> float:
        fields = Path(f"/proc/{self.process.pid}/stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def megabytes(self, field: str = "VmRSS") -> float:
        """Resident memory; VmHWM is its peak."""
        return (
            int(re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[0]) * 1024 / 1e6
        )


class Sensorday(System):
    write_paths: ClassVar = {"json": "/v1/readings", "lines": "/write?precision=ms"}

    def __init__(self, backend: Backend | None = None) -> None:
        super().__init__()
        self.backend = backend or Backend("embedded", self.folder)
        self.name = f"Sensorday, {self.backend.kind}"

    def launch(self):
        settings = {**self.backend.environment, "SENSORDAY_ADMIN_TOKEN": ADMIN_TOKEN}
        return [*COMMAND, "serve", "--port", str(self.port)], settings

    def prepare(self) -> None:
        # Stored tokens, as devices and dashboards have: the admin token of the environment is cheaper to check.
        self.headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
        token = json.loads(self.request("/v1/tokens", '{"role": "admin"}'))["token"]
        self.headers = {"Authorization": f"Bearer {token}"}

    def sealed(self) -> int | None:
        if self.backend.kind == "embedded" and run_sql(self.backend, "PRAGMA user_version")[0][0]:
            return run_sql(self.backend, "SELECT coalesce(sum(count), 0) FROM chunks")[0][0]
        return None

    def come_to_rest(self) -> None:
        self.restart()  # A new process seals past days without waiting for them to be quiet.
        wait_until(lambda: not count_rows(self.backend, "log_days"), "the days to be sealed", 600)
        wait_until(lambda: not run_sql(self.backend, "PRAGMA freelist_count")[0][0], "the space to be released", 600)
        self.restart()

    def chart_path(self, device: str, start_ms: int, end_ms: int) -> str:
        """Each day's min, mean and max."""
        return f"/v1/devices/{device}/series?from={start_ms}&to={end_ms}&interval=1d&tz=UTC"

    def count(self) -> int:
        now_ms, total = int(time.time() * 1000), 0
        asked = urlencode({"from": now_ms - DAY_MS, "to": now_ms + DAY_MS, "interval": "1d", "stats": "count"})
        for device in json.loads(self.request("/v1/devices"))["devices"]:
            metrics = json.loads(self.request(f"/v1/devices/{device['deviceId']}/series?{asked}"))["metrics"]
            total += sum(sum(stats["count"]) for stats in metrics.values())
        return total // len(data.METRICS)

    def stats_path(self, device: str, start_ms: int) -> str:
        return f"/v1/devices/{device}/series?from={start_ms}&to={start_ms + DAY_MS}&interval=5m"

    def raw_path(self, device: str, start_ms: int) -> str:
        return f"/v1/devices/{device}/series?from={start_ms}&to={start_ms + DAY_MS}&interval=raw"

    def stats(self, answer: bytes):
        return json.loads(answer)["metrics"]

    raw = stats


class EarlierRelease(Sensorday):
    name = "the earlier release"

    def __init__(self, checkout: Path) -> None:
        super().__init__()
        self.name = EarlierRelease.name
        self._checkout = checkout

    def launch(self):
        command, settings = super().launch()
        return command, settings | {"PYTHONPATH": self._checkout.resolve() / "service"}

    def come_to_rest(self) -> None:
        self.restart()


class Baseline(System):
    """The plain way to write the service: see baseline.py."""

    name = "baseline, dynalite"
    write_paths: ClassVar = {"json": "/readings"}

    def __init__(self, backend: Backend) -> None:
        super().__init__()
        self.backend = backend

    def launch(self):
        options = ["--app-dir", str(ROOT), "--port", str(self.port), "--no-access-log"]
        return [sys.executable, "-m", "uvicorn", "benchmarks.baseline:app", *options], self.backend.environment

    def load(self, readings) -> None:
        for start in range(0, len(readings), 5000):
            self.request("/load", data.body("json", readings[start : start + 5000]))

    def count(self) -> int:
        pages = self.backend.boto3_client("dynamodb").get_paginator("scan")
        return sum(page["Count"] for page in pages.paginate(TableName=self.backend.name, Select="COUNT"))

    def stats_path(self, device: str, start_ms: int) -> str:
        return f"/series/{device}/{start_ms}"

    def stats(self, answer: bytes):
        return json.loads(answer)
