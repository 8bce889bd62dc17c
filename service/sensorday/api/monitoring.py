"""The HTTP API's Prometheus metrics, and the readiness check. Other parts add metrics in server/metrics.py."""

import asyncio
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from functools import cache
from time import monotonic

from prometheus_client import CollectorRegistry, Counter, Histogram, disable_created_metrics, generate_latest
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from sensorday.app.application import Application
from sensorday.runtime.time_budget import current_budget

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_LATENCY_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0)
_READY_FOR_SECONDS = 1


class Monitor(Collector):
    def __init__(self, app: Application) -> None:
        self.in_flight = self.connections = 0
        self.registry = CollectorRegistry()
        """All that `/metrics` shows."""
        self._app = app
        self._check: asyncio.Task[None] | None = None
        self._checked_at = 0.0
        disable_created_metrics()  # type: ignore[no-untyped-call]
        # The method is a label because readings are posted to the path that they are read from.
        labels = ("method", "route")
        self._requests = Counter("sensorday_requests", "Requests answered.", (*labels, "status"), registry=None)
        self._durations = Histogram(
            "sensorday_request_duration_seconds", "Time to answer.", labels, buckets=_LATENCY_BUCKETS, registry=None
        )
        self._series = cache(self._find_series)  # Looking labels up costs more than counting.
        for collector in (self, self._requests, self._durations):
            self.registry.register(collector)

    def observe(self, method: str, route: str, status: int, seconds: float) -> None:
        count, observe = self._series(method, route, status)
        count()
        observe(seconds)

    async def check_stores(self) -> None:
        """Raises unless the stores answer. The route needs no token, so one check serves all callers for a second."""
        if self._check is None or (self._check.done() and monotonic() - self._checked_at > _READY_FOR_SECONDS):
            self._check, self._checked_at = self._app.background.start(self._app.check()), monotonic()
        with current_budget():
            await asyncio.shield(self._check)

    def exposition(self) -> bytes:
        return generate_latest(self.registry)

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("sensorday_requests_in_flight", "Requests being served.", self.in_flight)
        yield GaugeMetricFamily("sensorday_connections", "Open connections of clients.", self.connections)

    def _find_series(self, method: str, route: str, status: int) -> tuple[Callable[[], None], Callable[[float], None]]:
        return self._requests.labels(method, route, status).inc, self._durations.labels(method, route).observe
