"""What `/metrics` shows besides the HTTP API's own figures.

A part keeps plain numbers. To publish one, yield it here and describe it in docs/reference/reliability.md. This runs
on the event loop at each scrape, so it does no I/O.
"""

from collections.abc import Iterator, Mapping

from prometheus_client import ProcessCollector
from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import Metric

from sensorday.application import Application
from sensorday.store.jobs import Scheduler

_PROCESS = ProcessCollector(registry=None)


def service_metrics(app: Application, scheduler: Scheduler) -> Iterator[Metric]:
    yield from _PROCESS.collect()
    yield Counter("sensorday_readings_accepted", "Readings stored and acknowledged.", app.ingest.accepted)
    yield Counter("sensorday_readings_rejected", "Readings rejected with a reason.", app.ingest.rejected)
    yield Gauge("sensorday_clock_behind", "1 while the clock may be slow.", app.clock.behind_us > 0)
    yield Gauge("sensorday_event_streams", "Open streams of events.", len(app.events.streams))

    alerting = app.alerting
    evaluation, delivery = alerting.evaluation, app.delivery
    yield Gauge("sensorday_alerts_evaluating", "1 while this replica evaluates alerts.", alerting.is_working())
    yield Gauge("sensorday_devices_in_alarm", "Devices with the status alarm.", alerting.devices_in_alarm)
    yield Counter("sensorday_alerts_raised", "Alerts raised.", alerting.open_alerts.raised)
    yield Gauge("sensorday_alert_checks_waiting", "Rules waiting for a device's readings.", evaluation.waiting)
    yield Counter("sensorday_alert_checks_failed", "Checks that failed for good.", evaluation.failed_checks)
    yield Gauge("sensorday_messages_waiting", "Messages not yet delivered.", delivery.waiting)
    yield _by("outcome", Counter, "sensorday_messages", "Attempts at delivery, and those given up.", delivery.outcomes)
    yield _by("channel", Gauge, "sensorday_channel_failing", "1 if the last delivery failed.", delivery.failing)
    yield Counter("sensorday_heartbeat_failures", "Heartbeats not taken.", alerting.heartbeat.failures)

    yield _by("kind", Counter, "sensorday_expired", "Readings and pictures deleted for age.", app.retention.deleted)
    if use := app.disk.use:
        days = float("inf") if app.disk.days_left is None else app.disk.days_left
        yield Gauge("sensorday_disk_total_bytes", "The size of the data folder's disk.", use.total_bytes)
        yield Gauge("sensorday_disk_free_bytes", "Free space there, beyond the reserve.", use.free_bytes)
        yield Gauge("sensorday_disk_days_left", "Until it is full, at the last days' rate.", days)
        yield Gauge("sensorday_database_bytes", "The size of sensorday.db.", use.database_bytes)
        yield Counter("sensorday_pictures_refused", "For lack of room.", app.disk.refused_pictures)
    stats = app.table.stats
    yield Gauge("sensorday_write_queue_depth", "Items waiting for the table.", stats.queued)
    yield Counter("sensorday_store_retries", "Calls to DynamoDB or S3 sent again.", stats.retries)
    units = {"read": stats.read_units, "write": stats.write_units}
    yield _by("kind", Counter, "sensorday_capacity_units", "DynamoDB capacity consumed.", units)

    for field, kind, name, meaning in (
        ("is_running", Gauge, "sensorday_job_running", "1 on the replica that runs the job."),
        ("last_success", Gauge, "sensorday_job_last_success_seconds", "When a step last ended well."),
        ("steps", Counter, "sensorday_job_steps", "Steps that ended well."),
        ("failures", Counter, "sensorday_job_failures", "Steps that failed."),
        ("seconds", Counter, "sensorday_job_seconds", "Time spent in steps."),
    ):
        yield _by("job", kind, name, meaning, {job: getattr(stats, field) for job, stats in scheduler.stats.items()})


def _by(label: str, kind: type[Counter | Gauge], name: str, meaning: str, values: Mapping[str, float]) -> Metric:
    family = kind(name, meaning, labels=[label])
    for key, value in values.items():
        family.add_metric([key], value)
    return family
