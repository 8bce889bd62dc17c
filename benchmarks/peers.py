"""The peers, as Debian packages them."""

import json
import time
from typing import ClassVar
from urllib.parse import urlencode

from benchmarks import data
from benchmarks.systems import DAY_MS, Sensorday, System
from tests.support.influxd import influxd_command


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

    def launch(self):
        return influxd_command(self.folder, self.port)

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
        return [self.program, f"-storageDataPath={self.folder}", f"-httpListenAddr=127.0.0.1:{self.port}"], {}

    def load(self, readings) -> None:
        super().load(readings)
        self._flush()

    def count(self) -> int:
        self._flush()
        asked = {"query": "sum(count_over_time(env_co2[2d]))", "time": int(time.time()) + 86_400, "nocache": 1}
        found = json.loads(self.request("/api/v1/query?" + urlencode(asked)))
        return sum(int(series["value"][1]) for series in found["data"]["result"])

    def stats_path(self, device: str, start_ms: int) -> str:
        # Its windows end at a step and include their end, so they are moved back by a millisecond.
        window = f'{{__name__=~"env_.*",device="{device}"}}[5m] offset 1ms'
        parts = (
            f'label_set({name}({window}) keep_metric_names, "stat", "{stat}")' for stat, name in self._FUNCTIONS.items()
        )
        span = {"start": start_ms // 1000 + 300, "end": (start_ms + DAY_MS) // 1000, "step": 300}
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
