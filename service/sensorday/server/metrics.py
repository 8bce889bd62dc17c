"""What `/metrics` shows besides the HTTP API's own figures.

A part keeps plain numbers. To publish them, write a function here that yields metric families, list it in `_SOURCES`,
and describe the metrics in docs/reliability.md. The functions run on the event loop at each scrape, so they do no I/O.
"""

from collections.abc import Callable, Iterable, Iterator

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from sensorday.app.application import Store


def _table_metrics(store: Store) -> Iterator[Metric]:
    stats = store.table.stats
    yield GaugeMetricFamily("sensorday_write_queue_depth", "Items waiting for the table.", stats.queued)
    yield CounterMetricFamily("sensorday_store_retries", "Calls to DynamoDB or S3 sent again.", stats.retries)
    capacity = CounterMetricFamily("sensorday_capacity_units", "DynamoDB capacity consumed.", labels=["kind"])
    capacity.add_metric(["read"], stats.read_units)
    capacity.add_metric(["write"], stats.write_units)
    yield capacity


_SOURCES = [
    _table_metrics,
]


class FunctionCollector(Collector):
    """For a part that the store does not hold: `registry.register(FunctionCollector(lambda: its_metrics(part)))`."""

    def __init__(self, collect: Callable[[], Iterable[Metric]]) -> None:
        self._collect = collect

    def collect(self) -> Iterable[Metric]:
        return self._collect()


def register_metrics(registry: CollectorRegistry, store: Store) -> None:
    ProcessCollector(registry=registry)
    registry.register(FunctionCollector(lambda: (metric for source in _SOURCES for metric in source(store))))
