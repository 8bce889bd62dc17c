"""One metric's part of a report."""

from collections.abc import Sequence

from sensorday.alerts.answers import condition_answer
from sensorday.alerts.model import Alert
from sensorday.core.devices import Metric
from sensorday.core.frames import integers
from sensorday.core.ranges import TimeRange
from sensorday.core.times import DAY, HOUR, SECOND, to_datetime
from sensorday.fleet.answers import valid_answer
from sensorday.query.buckets import bucket_starts
from sensorday.reports import figures
from sensorday.reports.excursions import notes_of
from sensorday.reports.figures import TimedValues
from sensorday.reports.model import MetricReport, ReportCalibration, ReportGap, ReportLimit
from sensorday.reports.periods import Period


def metric_report(
    metric: Metric,
    values: TimedValues,
    invalid: TimedValues,
    span: TimeRange,
    periods: Sequence[Period],
    silences: Sequence[Alert],
    reports_every_us: int | None,
) -> MetricReport:
    """All but the excursions. A contact or a text may be sent only when it changes, so by itself it has no gaps."""
    longest_us = figures.gap_length(reports_every_us or figures.usual_interval(values, invalid) or HOUR)
    has_gaps = metric.has_numbers or (reports_every_us is not None and len(values) > 0)
    [whole] = figures.statistics(values, integers([span.start_us]), span)
    return MetricReport(
        unit=metric.unit,
        decimals=metric.decimals,
        count=whole.count,
        invalid=len(invalid),
        min=whole.min,
        mean=whole.mean,
        max=whole.max,
        mean_kinetic_temperature=(
            figures.mean_kinetic_temperature(values, metric.name, metric.unit) if metric.has_numbers else None
        ),
        time_in_limits=figures.time_in_limits(values, span, periods, longest_us),
        days=figures.statistics(values, bucket_starts(span, DAY), span),
        limits=[_limit(period, span) for period in periods],
        excursions=[],
        earlier_alerts=[],
        gap_after_seconds=longest_us / SECOND if has_gaps else None,
        gaps=[_gap(*ends, silences) for ends in figures.gaps(values, span, longest_us)] if has_gaps else [],
        valid=valid_answer(metric.valid),
        excluded=figures.excluded(invalid),
        calibrations=_calibrations(metric, span),
    )


def _limit(period: Period, span: TimeRange) -> ReportLimit:
    since_us, rule = max(period.start_us, span.start_us), period.rule
    return ReportLimit(
        rule_id=rule.id,
        rule_name=rule.name,
        condition=condition_answer(period.condition),
        since=to_datetime(since_us),
        until=to_datetime(min(period.end_us, span.end_us)),
        rule_created_at=to_datetime(rule.created_us) if rule.created_us > since_us else None,
        ended_by=period.ended_by if period.end_us < span.end_us else None,
    )


def _gap(since_us: int, until_us: int, silences: Sequence[Alert]) -> ReportGap:
    notes = notes_of([alert for alert in silences if alert.touches(since_us + 1, until_us - 1)])
    seconds = (until_us - since_us) / SECOND
    return ReportGap(since=to_datetime(since_us), until=to_datetime(until_us), seconds=seconds, notes=notes)


def _calibrations(metric: Metric, span: TimeRange) -> list[ReportCalibration]:
    """Those that were in force at some time of the span."""
    entries = [entry for entry in metric.calibration or () if entry.from_us < span.end_us]
    superseded = max(sum(entry.from_us <= span.start_us for entry in entries) - 1, 0)
    return [
        ReportCalibration(
            start=to_datetime(one.from_us), gain=one.gain.as_decimal(), offset=one.offset.as_decimal(), note=one.note
        )
        for one in entries[superseded:]
    ]
