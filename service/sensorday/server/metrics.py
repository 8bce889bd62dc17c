"""What `/metrics` shows besides the HTTP API's own figures.

A part keeps plain numbers. To publish them, write a function here that yields metric families, list it in
`register_metrics`, and describe the metrics in docs/reliability.md. The functions run on the event loop at each
scrape, so they do no I/O.
"""

from collections.abc import Callable, Iterable, Iterator
from functools import partial

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from sensorday.application import Application
from sensorday.store.jobs import Scheduler


def alert_metrics(app: Application) -> Iterator[Metric]:
    alerting = app.alerting
    evaluation, delivery = alerting.evaluation, app.delivery
    yield GaugeMetricFamily(
        "sensorday_alerts_evaluating", "1 while this replica evaluates alerts.", alerting.is_working()
    )
    yield GaugeMetricFamily("sensorday_devices_in_alarm", "Devices with a firing alert.", alerting.devices_in_alarm)
    yield CounterMetricFamily("sensorday_alerts_raised", "Alerts raised.", alerting.open_alerts.raised)
    yield GaugeMetricFamily(
        "sensorday_alert_checks_waiting", "Rules waiting for a device's readings.", evaluation.waiting
    )
    yield CounterMetricFamily("sensorday_alert_checks_failed", "Checks that failed for good.", evaluation.failed_checks)
    yield GaugeMetricFamily("sensorday_messages_waiting", "Messages not yet delivered.", delivery.waiting)
    attempts = CounterMetricFamily(
        "sensorday_messages", "Attempts at delivery, and messages given up.", labels=["outcome"]
    )
    for outcome, count in delivery.outcomes.items():
        attempts.add_metric([outcome], count)
    yield attempts
    failing = GaugeMetricFamily("sensorday_channel_failing", "1 if the last delivery failed.", labels=["channel"])
    for channel_id, is_failing in delivery.failing.items():
        failing.add_metric([channel_id], is_failing)
    yield failing
    yield CounterMetricFamily("sensorday_heartbeat_failures", "Heartbeats not taken.", alerting.heartbeat.failures)


def storage_metrics(app: Application) -> Iterator[Metric]:
    expired = CounterMetricFamily("sensorday_expired", "Readings and pictures deleted for their age.", labels=["kind"])
    for kind, count in app.retention.deleted.items():
        expired.add_metric([kind], count)
    yield expired
    if use := app.disk.use:
        days = float("inf") if app.disk.days_left is None else app.disk.days_left
        yield GaugeMetricFamily("sensorday_disk_total_bytes", "The size of the data folder's disk.", use.total_bytes)
        yield GaugeMetricFamily("sensorday_disk_free_bytes", "Free space there, beyond the reserve.", use.free_bytes)
        yield GaugeMetricFamily("sensorday_disk_days_left", "Until it is full, at last week's rate.", days)
        yield GaugeMetricFamily("sensorday_database_bytes", "The size of sensorday.db.", use.database_bytes)
        yield CounterMetricFamily("sensorday_pictures_refused", "For lack of room.", app.disk.refused_pictures)


def _table_metrics(app: Application) -> Iterator[Metric]:
    stats = app.table.stats
    yield GaugeMetricFamily("sensorday_write_queue_depth", "Items waiting for the table.", stats.queued)
    yield CounterMetricFamily("sensorday_store_retries", "Calls to DynamoDB or S3 sent again.", stats.retries)
    capacity = CounterMetricFamily("sensorday_capacity_units", "DynamoDB capacity consumed.", labels=["kind"])
    capacity.add_metric(["read"], stats.read_units)
    capacity.add_metric(["write"], stats.write_units)
    yield capacity


def _ingest_metrics(app: Application) -> Iterator[Metric]:
    yield CounterMetricFamily("sensorday_readings_accepted", "Readings stored and acknowledged.", app.ingest.accepted)
    yield CounterMetricFamily("sensorday_readings_rejected", "Readings rejected with a reason.", app.ingest.rejected)
    yield GaugeMetricFamily("sensorday_clock_behind", "1 while the clock may be slow.", app.clock.behind_us > 0)


def _job_metrics(scheduler: Scheduler) -> Iterator[Metric]:
    gauge, counter = partial(GaugeMetricFamily, labels=["job"]), partial(CounterMetricFamily, labels=["job"])
    families: dict[str, GaugeMetricFamily | CounterMetricFamily] = {
        "is_running": gauge("sensorday_job_running", "1 on the replica that runs the job."),
        "last_success": gauge("sensorday_job_last_success_seconds", "When a step last ended well."),
        "steps": counter("sensorday_job_steps", "Steps that ended well."),
        "failures": counter("sensorday_job_failures", "Steps that failed."),
        "seconds": counter("sensorday_job_seconds", "Time spent in steps."),
    }
    for field, family in families.items():
        for name, stats in scheduler.stats.items():
            family.add_metric([name], getattr(stats, field))
        yield family


class FunctionCollector(Collector):
    """For a part that the store does not hold: `registry.register(FunctionCollector(lambda: its_metrics(part)))`."""

    def __init__(self, collect: Callable[[], Iterable[Metric]]) -> None:
        self._collect = collect

    def collect(self) -> Iterable[Metric]:
        return self._collect()


def register_metrics(registry: CollectorRegistry, app: Application, scheduler: Scheduler) -> None:
    ProcessCollector(registry=registry)
    for source in (_ingest_metrics, _table_metrics, alert_metrics, storage_metrics):
        registry.register(FunctionCollector(partial(source, app)))
    registry.register(FunctionCollector(lambda: _job_metrics(scheduler)))
