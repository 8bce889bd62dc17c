"""What a schedule sends. It is made with the rights of a reader of its group alone, which every recipient has."""

import asyncio
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from datetime import date, timedelta, tzinfo
from urllib.parse import urlencode

from sensorday.access.model import Grant, Scope
from sensorday.alerts.messages import Subject, message_part
from sensorday.alerts.service import AlertFilter, Alerts
from sensorday.core.errors import amount
from sensorday.core.ranges import RangeRequest
from sensorday.core.times import SECOND, parse_zone, to_datetime
from sensorday.notify.messages import Attachment, MessagePart
from sensorday.query.fleet_search import Fleet, Search
from sensorday.reports import words
from sensorday.reports.digits import figure_writer
from sensorday.reports.model import DeviceReport, MetricReport, Report
from sensorday.reports.page import report_html
from sensorday.reports.service import ReportRequest, Reports
from sensorday.reports.table import report_csv
from sensorday.schedules.model import Schedule

# Mail grows by a third as it is encoded, and many servers take no more than 10 MB.
MAX_ATTACHED_BYTES = 7_000_000
_MOST_LISTED = 50

Letter = tuple[MessagePart, tuple[Attachment, ...]]


@dataclass(eq=False)
class Contents:
    _reports: Reports
    _alerts: Alerts
    _fleet: Fleet
    _base_url: Callable[[], str]
    _clock: Callable[[], int]

    async def make(self, schedule: Schedule, first_day: date, zone: tzinfo) -> Letter:
        scope = Scope(groups=(schedule.group,))
        links = (("", f"{self._base_url()}/?{urlencode({'group': schedule.group})}"),)
        if schedule.send == "summary":
            counts, text = await self._summary(scope, zone)
            return MessagePart(f"Summary for {schedule.group}: {counts}", text, links=links), ()
        last_day = min(schedule.following(first_day) - timedelta(1), to_datetime(self._clock(), zone).date())
        days = first_day.isoformat(), last_day.isoformat()
        request = ReportRequest(schedule.group, None, RangeRequest(start=days[0], end=days[1]), zone)
        report = await self._reports.make(Grant("read", scope), request)
        (counts, text), files = _findings(report), await asyncio.to_thread(_files, report, days)
        if sum(len(one.data) for one in files) > MAX_ATTACHED_BYTES:
            text, files = f"{text}\n\nThe report is too large to attach. Press Report in Sensorday to get it.", ()
        heading = f"Report for {schedule.group}, {words.range_text(report.range)}: {counts}"
        return MessagePart(heading, text, links=links), files

    async def _summary(self, scope: Scope, zone: tzinfo) -> tuple[str, str]:
        """The counts, and the lists."""
        now_us, alerts, after = self._clock(), [], None
        while True:
            page, after = await self._alerts.page(scope, AlertFilter(firing=True), 1000, after)
            alerts += page
            if after is None:
                break
        profiles, lines = await self._alerts.profiles(alerts), {"alarm": list[str](), "warning": list[str]()}
        for alert in reversed(alerts):
            profile = profiles[alert.device_id]
            part = message_part(Subject(alert, "firing", profile.device, profile.metrics), "", now_us)
            lines[alert.severity].append(f"{alert.rule_name}. {part.text}")
        silent = await self._fleet.page(scope, Search(silent=True, sort="silence"), _MOST_LISTED)
        quiet = [
            f"{one.device.name or one.device.device_id}: last heard on {words.moment(to_datetime(heard_us), zone)}, "
            f"{words.length((now_us - heard_us) / SECOND)} ago."
            for one in silent.devices
            if (heard_us := silent.statuses.last_arrival_us(one.device.device_id))
        ]
        sections = [(noun, found, len(found)) for noun, found in lines.items()] + [
            ("silent device", quiet, silent.total)
        ]
        if not (listed := [one for one in sections if one[2]]):
            watched = amount(sum(n for health, n in silent.counts.items() if health.status != "retired"), "device")
            return "nothing is open", f"There is no open alarm or warning, and of {watched} none is silent."
        texts = [f"{amount(count, noun)}:\n{_listed(found, count)}" for noun, found, count in listed]
        return ", ".join(amount(count, noun) for noun, _, count in listed), "\n\n".join(texts)


def _files(report: Report, days: tuple[str, str]) -> tuple[Attachment, ...]:
    name = "_".join(["report", report.group or "", *dict.fromkeys(days)])
    return Attachment(f"{name}.html", "text/html", report_html(report)), Attachment(
        f"{name}.csv", "text/csv", report_csv(report)
    )


def _findings(report: Report) -> tuple[str, str]:
    """The counts, and a line for each device, first those with something to look at."""
    metrics = [
        (one, name in words.leading(device)) for device in report.devices for name, one in device.metrics.items()
    ]
    severities = [excursion.severity for one, _ in metrics for excursion in one.excursions]
    counts = {
        "excursion": severities.count("alarm"),
        "warning": severities.count("warning"),
        "gap": sum(len(one.gaps) for one, leads in metrics if leads),
    }
    parts = [amount(count, noun) for noun, count in counts.items() if count]
    if empty := sum(not device.readings for device in report.devices):
        parts.append(f"{amount(empty, 'device')} without data")
    found = ", ".join(parts) or "no excursion or gap"
    lines = [
        line for _, line in sorted((one for device in report.devices for one in _lines(device)), key=lambda one: one[0])
    ]
    return found, f"{_listed(lines, len(lines))}\n\nDays and times are in {report.range.timezone}."


def _lines(device: DeviceReport) -> Iterator[tuple[int, str]]:
    """Each with its rank."""
    label, leading = device.name or device.device_id, words.leading(device)
    if not device.metrics:
        yield 1, f"{label}: {'no numbers to report' if device.readings else 'no data'}."
    for name, metric in device.metrics.items():
        if name in leading or metric.excursions:
            facts = "; ".join(_facts(metric, parse_zone(device.range.timezone)))
            yield 0 if metric.excursions else 2 if metric.gaps else 3, f"{label}, {name}: {facts}."


def _facts(metric: MetricReport, zone: tzinfo) -> Iterator[str]:
    if longest := max(metric.excursions, key=lambda one: one.seconds, default=None):
        which = "the longest " if len(metric.excursions) > 1 else ""
        yield (
            f"{amount(len(metric.excursions), 'excursion')}, {which}{words.length(longest.seconds)} from "
            f"{words.moment(longest.since, zone)} (peak {words.exact(longest.peak, metric.unit)})"
        )
    if metric.time_in_limits and metric.time_in_limits.percent is not None:
        yield f"{words.percent(metric.time_in_limits.percent)} within limits"
    if metric.gaps:
        yield f"{amount(len(metric.gaps), 'gap')} of {words.length(sum(gap.seconds for gap in metric.gaps))} in all"
    figure, total_unit = figure_writer(metric), "true" if metric.kind == "state" else metric.total_unit
    figures = (
        f"{name} {figure(metric, name)} {(total_unit if name == 'total' else metric.unit) or ''}".rstrip()
        for name in words.figure_names(metric)
        if getattr(metric, name) is not None
    )
    yield ", ".join(figures) or "no figures"


def _listed(lines: Sequence[str], count: int) -> str:
    more = [f"And {count - _MOST_LISTED:,} more."] if count > _MOST_LISTED else []
    return "\n".join([*(f"- {line}" for line in lines[:_MOST_LISTED]), *more])
