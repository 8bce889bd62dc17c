"""The metrics of retention and of the embedded store's disk."""

from collections.abc import Iterator

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric

from sensorday.app.application import Application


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
