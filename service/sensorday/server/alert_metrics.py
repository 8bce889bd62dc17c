"""What `/metrics` shows of alerting. The replica that does not hold the lease shows zeros for the evaluation."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from sensorday.app.application import Application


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
