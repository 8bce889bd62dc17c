"""The report for a group or a device, within a token's scope and a bound on memory."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, timedelta, tzinfo

from sensorday.access.audit import Audit, AuditEntry
from sensorday.access.model import WHOLE_FLEET, Grant, Scope
from sensorday.alerts.alerting import Alerting
from sensorday.alerts.evaluation.history import excused_spans
from sensorday.alerts.model import Alert
from sensorday.alerts.service import AlertFilter
from sensorday.core.answers import optional_time, range_answer
from sensorday.core.errors import Invalid, NotFound, shown
from sensorday.core.ranges import RangeRequest, TimeRange, all_time
from sensorday.core.selection import Selection
from sensorday.core.time_budget import current_budget
from sensorday.core.times import DAY, EARLIEST, LATEST, to_datetime
from sensorday.core.turns import make_room
from sensorday.fleet.membership import FormerMembers, is_move, memberships
from sensorday.notes.model import note_answer
from sensorday.notes.service import Notes
from sensorday.query.device_view import DeviceView
from sensorday.query.fleet_search import natural_order
from sensorday.query.service import Queries
from sensorday.reports.excursions import read_excursions
from sensorday.reports.figures import metric_report
from sensorday.reports.limits import time_in_limits
from sensorday.reports.model import DeviceReport, MetricReport, Report, ReportPeriod, ReportSwap
from sensorday.reports.periods import Period, deletions_in, mutes_in
from sensorday.reports.reported_device import ReportedDevice
from sensorday.reports.values import DeviceValues

MAX_DEVICE_DAYS = 50_000
MAX_LINES = 300_000
"""Days, excursions and gaps of all metrics together."""

# A line takes about as much memory as this many values.
_VALUES_A_LINE = 30
_ALERTS_A_PAGE = 1000


@dataclass(frozen=True, slots=True)
class ReportRequest:
    group: str | None
    device_id: str | None
    range: RangeRequest
    zone: tzinfo | None = None
    """None: each device's own."""
    names: Sequence[str] = ()
    """Only these metrics."""


@dataclass(eq=False)
class Reports:
    _queries: Queries
    _alerting: Alerting
    _audit: Audit
    _former_members: FormerMembers
    _notes: Notes
    _clock: Callable[[], int]

    async def make(self, grant: Grant, request: ReportRequest) -> Report:
        now_us = self._clock()
        listed = [one async for one in self._subjects(grant.scope, request, now_us)]
        if not listed:
            raise NotFound(
                f"no device is in the group {shown(request.group)} in that range; choose days on which it had devices, "
                "or check its name, in which case matters"
            )
        listed.sort(key=lambda one: natural_order(one.view.device.name or one.view.device.device_id))
        zones = {request.zone or one.view.zone for one in listed}
        whole = request.range.resolve(zones.pop() if len(zones) == 1 else UTC, now_us)
        if len(listed) * ((min(whole.end_us, now_us) - whole.start_us) // DAY) >= MAX_DEVICE_DAYS:
            raise Invalid(f"a report covers under {MAX_DEVICE_DAYS:,} device days; ask for a shorter range or a device")
        devices, lines = [], 0
        for reported in listed:
            current_budget().extend()
            devices.append(await self._device(grant, reported, request, now_us, MAX_LINES - lines))
            lines += sum(map(_count_lines, devices[-1].metrics.values()))
        return Report(group=request.group, range=range_answer(whole), generated_at=to_datetime(now_us), devices=devices)

    async def usual_period(self, scope: Scope, group: str | None, device_id: str | None) -> ReportPeriod:
        """Last month, or this month so far for a group or a device that is newer than that."""
        now_us, zone, is_new = self._clock(), None, False
        for asked in (RangeRequest(month="last"), RangeRequest()):
            if one := await anext(self._subjects(scope, ReportRequest(group, device_id, asked), now_us), None):
                zone = one.view.zone
                last_month = RangeRequest(month="last").resolve(zone, now_us)
                is_new = one.view.visible_from_us >= last_month.end_us or not await one.was_in_group(last_month)
                break
        today = to_datetime(now_us, zone or UTC).date()
        last = today if is_new else today - timedelta(days=today.day)
        return ReportPeriod(last.replace(day=1), last)

    async def periods(self, scope: Scope, view: DeviceView, since_us: int) -> list[Period]:
        """Each limit and state that a rule has had for the device, as its report shows them from `since_us` on."""
        # A chart asks at each refresh, and earlier entries matter only to a device that has moved since.
        entries = await self._audit.of_device(view.device.device_id, TimeRange(since_us, LATEST, UTC))
        if any(map(is_move, entries)):
            entries = await self._entries(view)
        return ReportedDevice(scope, view, entries).periods((await self._alerting.rules.all()).versions)

    async def _entries(self, view: DeviceView) -> list[AuditEntry]:
        return await self._audit.of_device(view.device.device_id, all_time(UTC))

    async def _subjects(self, scope: Scope, request: ReportRequest, now_us: int) -> AsyncIterator[ReportedDevice]:
        if request.device_id is not None and request.group is None:
            view = await self._queries.device(scope, request.device_id)
            yield ReportedDevice(scope, view, await self._entries(view))
        elif request.group is not None and request.device_id is None:
            async for member in self._members(scope, request.group, request, now_us):
                yield member
        else:
            raise Invalid("say what the report is of: either group= or deviceId=")

    async def _members(
        self, scope: Scope, name: str, request: ReportRequest, now_us: int
    ) -> AsyncIterator[ReportedDevice]:
        """One that has left is shown under the name that it had, and with this group's settings."""
        group = await self._queries.group(scope, name)
        former = await self._former_members.of(
            name, max(request.range.resolve(UTC, now_us).start_us - 2 * DAY, EARLIEST)
        )
        for present in await self._queries.views(WHOLE_FLEET):
            device = present.device
            if device.group != name and device.device_id not in former:
                continue
            current_budget().extend()
            if await _was_spare_logger(present):
                continue
            entries = await self._entries(present)
            for one in memberships(device, entries):
                then = replace(device, group=one.group, name=one.name, shared_from_us=one.shared_from_us)
                if one.group == name and (view := await self._queries.view_in(scope, then, group)):
                    reported = ReportedDevice(scope, view, entries, one)
                    if await reported.was_in_group(request.range.resolve(request.zone or view.zone, now_us)):
                        yield reported

    async def _device(
        self, grant: Grant, reported: ReportedDevice, request: ReportRequest, now_us: int, lines_left: int
    ) -> DeviceReport:
        view, device = reported.view, reported.view.device
        span = await reported.span(request.range.resolve(request.zone or view.zone, now_us), now_us)
        values, entries = DeviceValues(view, span), reported.entries() if span.start_us < span.end_us else []
        metrics = await self._metrics(reported, values, request.names, lines_left)
        swaps = [one for one in device.loggers if not one.is_rename and span.start_us <= one.from_us < span.end_us]
        notes = await self._notes.of_device(view, span, with_former=grant.scope.whole_fleet and not reported.membership)
        return DeviceReport(
            device_id=device.device_id,
            name=device.name,
            group=device.group,
            range=range_answer(span),
            kept_from=to_datetime(view.kept_from_us) if view.kept_from_us > span.start_us else None,
            readings=values.readings,
            metrics=metrics,
            mutes=mutes_in(entries, span),
            deletions=deletions_in(entries, span, (view.visible_from_us, reported.left_us), grant.role == "admin"),
            notes=[note_answer(one) for one in notes if reported.tells_of(one)],
            swaps=[ReportSwap(to_datetime(one.from_us), one.logger_id) for one in swaps],
            joined_at=to_datetime(span.start_us) if reported.joined_us == span.start_us > EARLIEST else None,
            left_at=to_datetime(span.end_us) if reported.left_us == span.end_us else None,
            retired_at=optional_time(device.retired_us) if (device.retired_us or LATEST) <= span.end_us else None,
        )

    async def _metrics(
        self, reported: ReportedDevice, values: DeviceValues, chosen: Sequence[str], lines_left: int
    ) -> dict[str, MetricReport]:
        """Those with numbers or booleans in the range, and those of the device that are primary or watched."""
        view, span, every = values.view, values.span, reported.periods((await self._alerting.rules.all()).versions)
        periods = [one for one in every if one.start_us < span.end_us and one.end_us > span.start_us]
        watched = [period.condition.metric for period in periods]
        alarms = [period.condition.metric for period in periods if period.rule.severity == "alarm"]
        primary = list(chosen or view.device.settings.primary or alarms)
        known = await view.metrics(chosen or {*primary, *watched, *await view.metric_names_in(span)})
        metrics = reported.metrics(one for one in known.values() if one.has_series or one.name in watched)
        await values.read(list(metrics))
        if not values.readings:
            return {}
        order = {name: place for place, name in enumerate(dict.fromkeys([*primary, *watched]))}
        alerts, reports = await self._alerts(reported, span), {}
        for name in sorted(metrics, key=lambda name: (order.get(name, len(order)), natural_order(name), name)):
            own, found = [period for period in periods if period.condition.metric == name], await values.take(name)
            if not (own or len(found.valid) or len(found.invalid) or name in primary):
                continue
            silences = [alert for alert in alerts if alert.is_silence and alert.condition.metric in (None, name)]
            raised = [alert for alert in alerts if not alert.is_silence and alert.condition.metric == name]
            every_us = view.device.settings.reports_every_us
            report = reports[name] = await asyncio.to_thread(
                metric_report, metrics[name], found, span, own, silences, every_us
            )
            current_budget().extend()
            report.primary = name in primary
            report.excursions, report.earlier_alerts = await read_excursions(view, own, span, raised, self._clock())
            if own:
                excused = [(one, await excused_spans(view, one.condition, span.start_us, span.end_us)) for one in own]
                report.time_in_limits = await asyncio.to_thread(
                    time_in_limits, found.timeline.held(), span, excused, report.excursions
                )
            if (lines_left := lines_left - _count_lines(report)) < 0:
                raise Invalid(
                    f"the report would have over {MAX_LINES:,} days, excursions and gaps; "
                    "ask for a shorter range, or choose some metrics with metric="
                )
            await make_room((MAX_LINES - lines_left) * _VALUES_A_LINE)
        return reports

    async def _alerts(self, reported: ReportedDevice, span: TimeRange) -> list[Alert]:
        """Oldest first."""
        found, after, has_left = list[Alert](), None, reported.left_us < LATEST
        scope, wanted = (
            WHOLE_FLEET if has_left else reported.scope,
            AlertFilter(None, reported.view.device.device_id, span=span),
        )
        while True:
            alerts, after = await self._alerting.alerts.page(scope, wanted, _ALERTS_A_PAGE, after)
            found += alerts
            if after is None:
                return reported.alerts_until_it_left(found[::-1]) if has_left else found[::-1]


def _count_lines(report: MetricReport) -> int:
    return len(report.days) + len(report.excursions) + len(report.gaps)


async def _was_spare_logger(view: DeviceView) -> bool:
    """It was switched on less than a week before it was given to another device, so it never stood for a place."""
    device = view.device
    if not (device.serves and device.retired_us):
        return False
    earlier, _ = await view.page(Selection(device.device_id, TimeRange(EARLIEST, device.retired_us - 7 * DAY, UTC)), 1)
    return not earlier
