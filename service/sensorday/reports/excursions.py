"""A report's excursions: found in the readings by the alert evaluator, with the notes of their alerts."""

from collections.abc import Sequence
from typing import Any

from sensorday.alerts.answers import note_answers
from sensorday.alerts.evaluation.history import read_history
from sensorday.alerts.evaluation.value_check import LOOK_BACK
from sensorday.alerts.model import Alert
from sensorday.alerts.rules.model import State
from sensorday.core.answers import JsonNumber, optional_time
from sensorday.core.numbers import Scaled
from sensorday.core.ranges import TimeRange
from sensorday.core.readings import Value
from sensorday.core.times import DAY, HOUR, SECOND, to_datetime
from sensorday.query.device_view import DeviceView
from sensorday.reports.model import ReportExcursion
from sensorday.reports.periods import Period

_MARGINS = (HOUR, DAY, LOOK_BACK)


async def read_excursions(
    view: DeviceView, periods: Sequence[Period], span: TimeRange, alerts: Sequence[Alert], now_us: int
) -> tuple[list[ReportExcursion], list[ReportExcursion]]:
    """Those that touch the span, whole, and the alerts among `alerts` that none of them shows."""
    excursions, matched, cut_short = [], set[str](), set[str]()
    for period in periods:
        start_us = await _resolved_at(view, period, span.start_us, -1)
        end_us = await _resolved_at(view, period, span.end_us, 1)
        history = await read_history(view, period.condition, start_us, end_us)
        for found in history.evaluate(min(now_us, end_us))[0]:
            is_cut = found.until_us is None and period.ended_by is not None and end_us == period.end_us
            until_us = period.end_us if is_cut else found.until_us
            if found.since_us >= span.end_us or (until_us is not None and until_us <= span.start_us):
                continue
            # A state holds until the next value. A number says nothing of the time after it.
            known_us = max(int(history.times[-1]), min(now_us, end_us) if isinstance(period.condition, State) else 0)
            own = [one for one in alerts if one.rule_id == period.rule.id and _overlaps(one, found.since_us, until_us)]
            for alert in own:
                (cut_short if _is_cut_short(alert, period) else matched).add(alert.id)
            excursions.append(
                ReportExcursion(
                    rule_id=period.rule.id,
                    rule_name=period.rule.name,
                    severity=period.rule.severity,
                    since=to_datetime(found.since_us),
                    until=optional_time(until_us),
                    seconds=((known_us if until_us is None else until_us) - found.since_us) / SECOND,
                    peak=_plain(found.peak),
                    ended_by=period.ended_by if is_cut else None,
                    **handled(own),
                )
            )
    others = [one for one in alerts if one.id not in matched and _overlaps(one, span.start_us, span.end_us)]
    earlier: list[ReportExcursion] = []
    for alert in others:
        if alert.closed != "withdrawn":  # The readings alone do not show that the next was overdue.
            is_overdue = alert.last_value_us is not None and alert.id not in cut_short
            (excursions if is_overdue else earlier).append(_as_excursion(alert, now_us))
    return sorted(excursions, key=lambda one: one.since), earlier


def handled(alerts: Sequence[Alert]) -> dict[str, Any]:
    """The fields of `Handled`: the first acknowledgement, and all notes."""
    at_us, by = next(
        ((one.acknowledged_us, one.acknowledged_by) for one in alerts if one.acknowledged_us), (None, None)
    )
    notes = [note for alert in alerts for note in note_answers(alert)]
    return {"acknowledged_at": optional_time(at_us), "acknowledged_by": by, "notes": notes}


def _is_cut_short(alert: Alert, period: Period) -> bool:
    """Whether the excursion lacks the start of its alert, and perhaps the peak, because the rule was deleted."""
    return period.has_lost_past and alert.since_us < period.rule.created_us


def _overlaps(alert: Alert, since_us: int, until_us: int | None) -> bool:
    return alert.since_us == since_us or alert.touches(since_us + 1, None if until_us is None else until_us - 1)


async def _resolved_at(view: DeviceView, period: Period, edge_us: int, direction: int) -> int:
    """Where the evaluator can begin or stop: at the nearest resolving reading before (-1) or after (1) the range."""
    for margin_us in _MARGINS:
        ends = sorted(
            min(max(one, period.start_us), period.end_us) for one in (edge_us, edge_us + direction * margin_us)
        )
        history = await read_history(view, period.condition, *ends)
        if len(times := history.times[history.resolving]):
            return int(times[-1]) if direction < 0 else int(times[0]) + 1
    return ends[direction > 0]


def _as_excursion(alert: Alert, now_us: int) -> ReportExcursion:
    return ReportExcursion(
        rule_id=alert.rule_id,
        rule_name=alert.rule_name,
        severity=alert.severity,
        since=to_datetime(alert.since_us),
        until=optional_time(alert.until_us),
        seconds=((alert.until_us or max(now_us, alert.since_us)) - alert.since_us) / SECOND,
        peak=_plain(alert.peak),
        ended_by=alert.closed,
        **handled([alert]),
    )


def _plain(value: Value | None) -> JsonNumber | bool | str | None:
    return value.as_decimal() if isinstance(value, Scaled) else value
