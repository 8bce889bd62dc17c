"""The HTTP API's Prometheus metrics, and the readiness check. Other parts add metrics in server/metrics.py."""

import asyncio
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextvars import ContextVar
from itertools import accumulate
from time import monotonic

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from sensorday.application import Application
from sensorday.core.time_budget import current_budget

request_id: ContextVar[str | None] = ContextVar("request_id", default=None)

_BUCKETS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, float("inf"))
_BUCKET_LABELS = (*map(str, _BUCKETS[:-1]), "+Inf")
_READY_FOR_SECONDS = 1


class Monitor(Collector):
    def __init__(self, app: Application) -> None:
        self.in_flight = self.connections = 0
        self.sources: list[Callable[[], Iterable[Metric]]] = []
        """What `/metrics` shows besides."""
        self._app = app
        self._check: asyncio.Task[None] | None = None
        self._checked_at = 0.0
        # Plain numbers, since the library's own counters take a lock for each request.
        self._requests: defaultdict[tuple[str, str, int], int] = defaultdict(int)
        self._durations: defaultdict[tuple[str, str], list[float]] = defaultdict(lambda: [0] * (len(_BUCKETS) + 1))
        """The count of each bucket, and last the sum. The method tells posting readings from reading them."""

    def observe(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests[method, route, status] += 1
        durations = self._durations[method, route]
        durations[bisect_left(_BUCKETS, seconds)] += 1
        durations[-1] += seconds

    async def check_stores(self) -> None:
        """Raises unless the stores answer. The route needs no token, so one check serves all callers for a second."""
        if self._check is None or (self._check.done() and monotonic() - self._checked_at > _READY_FOR_SECONDS):
            self._check, self._checked_at = self._app.background.start(self._app.check()), monotonic()
        with current_budget():
            await asyncio.shield(self._check)

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("sensorday_requests_in_flight", "Requests being served.", self.in_flight)
        yield GaugeMetricFamily("sensorday_connections", "Open connections of clients.", self.connections)
        labels = ("method", "route")
        meaning = "Requests answered. The status 499 means that the client left before its body ended."
        requests = CounterMetricFamily("sensorday_requests", meaning, labels=(*labels, "status"))
        for (method, route, status), count in list(self._requests.items()):
            requests.add_metric((method, route, str(status)), count)
        durations = HistogramMetricFamily("sensorday_request_duration_seconds", "Time to answer.", labels=labels)
        for series, (*counts, total) in list(self._durations.items()):
            durations.add_metric(series, list(zip(_BUCKET_LABELS, accumulate(counts), strict=True)), total)
        yield from (requests, durations)
        for source in self.sources:
            yield from source()
