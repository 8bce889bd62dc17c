"""The peers, as Debian packages them."""

import json
import time
from contextlib import suppress
from typing import ClassVar
from urllib.parse import urlencode

from benchmarks import data
from benchmarks.systems import DAY_MS, Sensorday, System
from tests.support.influxd import influxd_command
from tests.support.processes import wait_until


class InfluxQLReads:
    """For a system that answers /query."""

    def stats_path(self, device: str, start_ms: int) -> str:
        return self._path(f"SELECT min(*), mean(*), max(*) FROM env {self._where(device, start_ms)} GROUP BY time(5m)")

    def raw_path(self, device: str, start_ms: int) -> str:
        return self._path(f"SELECT {','.join(data.METRICS)} FROM env {self._where(device, start_ms)}")

    def stats(self, answer: bytes):
        columns = self._columns(answer)
        return {name: {stat: columns[f"{stat}_{name}"] for stat in ("min", "mean", "max")} for name in data.METRICS}

    def raw(self, answer: bytes):
        columns = self._columns(answer)
        return {name: {"value": columns[name]} for name in data.METRICS}

    def _path(self, query: str) -> str:
        return "/query?" + urlencode({"db": "bench", "epoch": "ms", "q": query})

    def _where(self, device: str, start_ms: int) -> str:
        return f"WHERE device = '{device}' AND time >= {start_ms}ms AND time < {start_ms + DAY_MS}ms"

    def _columns(self, answer: bytes):
        for series in json.loads(answer)["results"][0].get("series", ()):
            return dict(zip(series["columns"], zip(*series["values"], strict=True), strict=True))
        return {}


class InfluxDB(InfluxQLReads, System):
    name = "InfluxDB"
    program = "influxd"
    write_paths: ClassVar = {"lines": "/write?db=bench&precision=ms"}

    def __init__(self) -> None:
        super().__init__()
        self._settings: dict[str, str] = {}

    def launch(self):
        command, settings = influxd_command(self.folder, self.port)
        return command, settings | self._settings

    def chart_path(self, device: str, start_ms: int, end_ms: int) -> str:
        where = f"WHERE device = '{device}' AND time >= {start_ms}ms AND time < {end_ms}ms"
        return self._path(f"SELECT min(*), mean(*), max(*) FROM env {where} GROUP BY time(1d)")

    def come_to_rest(self) -> None:
        """By default it keeps a shard in its log until that has been quiet for ten minutes."""
        self._settings = {"INFLUXDB_DATA_CACHE_SNAPSHOT_WRITE_COLD_DURATION": "1s"}
        self.restart()
        wait_until(self._has_snapshots, "InfluxDB's snapshots", 120)
        self._settings = {}
        self.restart()

    def bytes_on_disk(self) -> int:
        """Without its index of series, whose files are allocated far ahead."""
        return sum(path.stat().st_size for path in (self.folder / "DATA" / "bench").rglob("*.tsm"))

    def _has_snapshots(self) -> bool:
        """Each shard has a data file newer than its log, whose last segment stays behind."""
        with suppress(FileNotFoundError):
            for log in (self.folder / "DATA_WAL" / "bench").rglob("*.wal"):
                files = (self.folder / "DATA" / log.parent.relative_to(self.folder / "DATA_WAL")).glob("*.tsm")
                if log.stat().st_size and all(file.stat().st_mtime < log.stat().st_mtime for file in files):
                    return False
            return True
        return False

    def prepare(self) -> None:
        self.request("/query?q=CREATE+DATABASE+bench", "")

    def count(self) -> int:
        counts = self._columns(self.request(self._path("SELECT count(co2) FROM env WHERE time < now() + 1d")))
        return sum(counts.get("count", ()))


class SensordayByInfluxQL(InfluxQLReads, Sensorday):
    write_paths: ClassVar = InfluxDB.write_paths


class VictoriaMetrics(System):
    name = "VictoriaMetrics"
    program = "victoria-metrics"
    write_paths: ClassVar = {"lines": "/write?precision=ms"}
    _FUNCTIONS: ClassVar = {"min": "min_over_time", "mean": "avg_over_time", "max": "max_over_time"}

    def launch(self):
        options = [f"-storageDataPath={self.folder}", f"-httpListenAddr=127.0.0.1:{self.port}", "-retentionPeriod=10y"]
        return [self.program, *options], {}

    def come_to_rest(self) -> None:
        self.request("/internal/force_merge")
        time.sleep(3)
        self.restart()

    def load(self, readings) -> None:
        super().load(readings)
        self._flush()

    def count(self) -> int:
        self._flush()
        asked = {"query": "sum(count_over_time(env_co2[2d]))", "time": int(time.time()) + 86_400, "nocache": 1}
        found = json.loads(self.request("/api/v1/query?" + urlencode(asked)))
        return sum(int(series["value"][1]) for series in found["data"]["result"])

    def stats_path(self, device: str, start_ms: int) -> str:
        return self.chart_path(device, start_ms, start_ms + DAY_MS, 300)

    def chart_path(self, device: str, start_ms: int, end_ms: int, step: int = 86_400) -> str:
        # Its windows end at a step and include their end, so they are moved back by a millisecond.
        window = f'{{__name__=~"env_.*",device="{device}"}}[{step}s] offset 1ms'
        parts = (
            f'label_set({name}({window}) keep_metric_names, "stat", "{stat}")' for stat, name in self._FUNCTIONS.items()
        )
        span = {"start": start_ms // 1000 + step, "end": end_ms // 1000, "step": step}
        return "/api/v1/query_range?" + urlencode({"query": f"union({','.join(parts)})", **span})

    def raw_path(self, device: str, start_ms: int) -> str:
        span = {"start": start_ms // 1000, "end": (start_ms + DAY_MS) // 1000}
        return "/api/v1/export?" + urlencode({"match[]": f'{{device="{device}"}}', **span})

    def stats(self, answer: bytes):
        found = {name: {} for name in data.METRICS}
        for series in json.loads(answer)["data"]["result"]:
            labels = series["metric"]
            found[labels["__name__"].removeprefix("env_")][labels["stat"]] = [float(v) for _, v in series["values"]]
        return found

    def raw(self, answer: bytes):
        lines = map(json.loads, answer.splitlines())
        return {one["metric"]["__name__"].removeprefix("env_"): {"value": one["values"]} for one in lines}

    def _flush(self) -> None:
        self.request("/internal/force_flush")
        time.sleep(2)
