"""What an operator watches: Prometheus metrics, readiness and the log."""

import asyncio
import json
import logging
import sys
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from contextvars import ContextVar
from itertools import accumulate
from time import monotonic

from prometheus_client import CollectorRegistry, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from sensorday.app.application import Store
from sensorday.domain.times import format_time

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_LATENCY_BOUNDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0)
_READY_FOR_SECONDS = 1


class _Answers:
    def __init__(self) -> None:
        self.by_status: defaultdict[int, int] = defaultdict(int)
        self.by_latency = [0] * (len(_LATENCY_BOUNDS) + 1)
        self.seconds = 0.0


class Monitor(Collector):
    """Counts in plain numbers on the request path, and builds Prometheus's objects only when scraped."""

    def __init__(self, store: Store) -> None:
        self.accepted = self.rejected = self.in_flight = self.connections = 0
        self._store = store
        self._answers: defaultdict[tuple[str, str], _Answers] = defaultdict(_Answers)
        """By method and route: readings are posted to the path that they are read from."""
        self._registry = CollectorRegistry()
        self._registry.register(self)
        ProcessCollector(registry=self._registry)
        self._check: asyncio.Task[None] | None = None
        self._checked = 0.0

    def observe(self, method: str, route: str, status: int, seconds: float) -> None:
        answers = self._answers[method, route]
        answers.by_status[status] += 1
        answers.by_latency[bisect_left(_LATENCY_BOUNDS, seconds)] += 1
        answers.seconds += seconds

    async def check_stores(self) -> None:
        """Raises unless the stores answer. Anyone may ask, so one check serves all for a second."""
        if self._check is None or (self._check.done() and monotonic() - self._checked > _READY_FOR_SECONDS):
            self._check, self._checked = self._store.background.start(self._store.check()), monotonic()
        await asyncio.shield(self._check)

    def exposition(self) -> bytes:
        return generate_latest(self._registry)

    def collect(self) -> Iterator[Metric]:
        stats = self._store.table.stats
        yield CounterMetricFamily("sensorday_readings_accepted", "Readings stored and acknowledged.", self.accepted)
        yield CounterMetricFamily("sensorday_readings_rejected", "Readings rejected with a reason.", self.rejected)
        yield GaugeMetricFamily("sensorday_requests_in_flight", "Requests being served.", self.in_flight)
        yield GaugeMetricFamily("sensorday_connections", "Open connections of clients.", self.connections)
        yield GaugeMetricFamily("sensorday_write_queue_depth", "Items waiting for the table.", stats.queued)
        yield CounterMetricFamily("sensorday_store_retries", "Calls to DynamoDB or S3 sent again.", stats.retries)
        capacity = CounterMetricFamily("sensorday_capacity_units", "DynamoDB capacity consumed.", labels=["kind"])
        capacity.add_metric(["read"], stats.read_units)
        capacity.add_metric(["write"], stats.write_units)
        yield capacity
        labels = ["method", "route"]
        requests = CounterMetricFamily("sensorday_requests", "Requests answered.", labels=[*labels, "status"])
        latency = HistogramMetricFamily("sensorday_request_duration_seconds", "Time to answer.", labels=labels)
        for key, answers in self._answers.items():
            for status, count in answers.by_status.items():
                requests.add_metric([*key, str(status)], count)
            buckets = zip([*map(str, _LATENCY_BOUNDS), "+Inf"], accumulate(answers.by_latency), strict=True)
            latency.add_metric(key, list(buckets), answers.seconds)
        yield requests
        yield latency


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": format_time(int(record.created * 1000) * 1000),
            "level": record.levelname.lower(),
            "message": record.getMessage().strip(),
            "requestId": request_id.get(),
            **getattr(record, "fields", {}),
            "exception": self.formatException(record.exc_info) if record.exc_info else None,
        }
        return json.dumps({key: value for key, value in line.items() if value is not None})


def set_up_logging(level: str) -> None:
    """One JSON object a line on standard error."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_JsonLines())
    # Libraries stay at warning whatever the level: their debug lines hold signed headers and full addresses.
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.getLogger("sensorday").setLevel(level.upper())
    # That is how `Front` cuts a broken download, and it has logged the cause.
    logging.getLogger("uvicorn.error").addFilter(lambda record: "without completing response" not in str(record.msg))
    logging.getLogger("python_multipart").setLevel(logging.CRITICAL)
