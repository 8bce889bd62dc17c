"""Brings the alerts of one limit or state rule and one device in line with the readings in the store."""

from dataclasses import dataclass
from functools import partial

import numpy as np
from msgspec.structs import replace

from sensorday.alerts.evaluation.excursions import limit_excursions
from sensorday.alerts.evaluation.history import CLOCK_SLACK, History, read_history
from sensorday.alerts.evaluation.open_alerts import OpenAlerts
from sensorday.alerts.evaluation.reconcile import reconcile
from sensorday.alerts.evaluation.records import Check
from sensorday.alerts.model import Alert
from sensorday.alerts.rules.model import Limit, Rule, State
from sensorday.core.numbers import Scaled
from sensorday.core.times import CLOCK_TOLERANCE, DAY, HOUR, MINUTE, SECOND
from sensorday.fleet.activity import Activity
from sensorday.fleet.last_seen import LastSeen
from sensorday.query.device_view import DeviceView

LOOK_BACK = 31 * DAY
"""The start of an excursion is sought no further back. Readings that are later than this, and older than the rule,
raise no alert."""

_MARGINS = (10 * MINUTE, 3 * HOUR, 2 * DAY, LOOK_BACK)


@dataclass(frozen=True, slots=True)
class _Values:
    """The values that a check goes by."""

    view: DeviceView
    condition: Limit | State
    lag_us: int
    now_us: int
    future_us: int
    """An arrival after this is from before the service's clock was set back."""
    mistimed: set[int]
    """The arrivals that were found to be so. Once the clock has caught up with them, nothing else tells them apart."""
    horizon_us: int
    """No reading is dated later."""

    async def read(self, start_us: int, end_us: int | None = None, *, with_arrivals: bool = False) -> History:
        end_us = self.horizon_us if end_us is None else end_us
        exact = with_arrivals or self.lag_us > 0 or bool(self.mistimed)
        history = await read_history(self.view, self.condition, start_us, end_us, with_arrivals=exact)
        taken = np.minimum(history.times, history.received)
        if (taken > self.future_us).any():
            if not exact:
                return await self.read(start_us, end_us, with_arrivals=True)
            self.mistimed.update(history.received[taken > self.now_us + CLOCK_SLACK].tolist())
        if self.mistimed:
            history = history.part(~np.isin(history.received, list(self.mistimed)))
        return history.by_slow_clock(self.lag_us) if self.lag_us else history

    async def around(self, from_us: int, to_us: int) -> tuple[History, int | None]:
        """From the last good one before `from_us` to the first resolving one after `to_us`.

        Also the time of that one, or None if they go on to the newest.
        """
        before = after = 0
        while True:
            end_us = to_us + _MARGINS[after]
            reaches_newest = end_us + 2 * DAY >= self.horizon_us or after == len(_MARGINS) - 1
            start_us = from_us - self.condition.for_us - _MARGINS[before]
            history = await self.read(start_us, None if reaches_newest else end_us)
            starts = np.flatnonzero(~history.bad & (history.times < from_us))
            ends = np.flatnonzero(history.resolving & (history.times > to_us))
            has_start, has_end = len(starts) > 0 or before == len(_MARGINS) - 1, reaches_newest or len(ends) > 0
            if has_start and has_end:
                start = int(starts[-1]) if len(starts) else 0
                if reaches_newest:
                    return history.part(slice(start, None)), None
                return history.part(slice(start, int(ends[0]) + 1)), int(history.times[ends[0]])
            before, after = before + (not has_start), after + (not has_end)

    async def arrivals(self, last_us: int) -> Activity:
        """When the newest values arrived. A device may send them more rarely than it reports."""
        for margin_us in _MARGINS:
            history, activity = await self.read(last_us - margin_us, with_arrivals=True), Activity()
            for second in np.unique(history.received // SECOND).tolist():
                activity.note_arrival(second * SECOND)
            if activity.has_all_gaps:
                break
        return activity


class ValueCheck:
    def __init__(self, alerts: OpenAlerts, last_seen: LastSeen) -> None:
        self._alerts = alerts
        self._last_seen = last_seen
        self._mistimed: dict[str, set[int]] = {}
        """By device."""

    async def run(self, rule: Rule, view: DeviceView, check: Check, now_us: int) -> tuple[bool, Check | None]:
        """Whether an alert began, ended or moved, and the timer that a pending excursion needs.

        Running it twice changes nothing.
        """
        condition, device_id = rule.condition, check.device_id
        assert isinstance(condition, Limit | State)
        oldest_us = min(now_us - check.lag_us - LOOK_BACK, rule.created_us)
        first_us, last_us = max(check.first_us, check.last_us - 2 * LOOK_BACK, oldest_us), check.last_us
        if first_us > last_us or not await view.metrics([condition.metric]):
            return False, None
        horizon_us = max(last_us, now_us - check.lag_us + DAY) + CLOCK_TOLERANCE
        # A timer from before the service's clock was set back still goes by that clock, and by its readings.
        is_current = now_us <= self._last_seen.now_us() + self._last_seen.skew_us
        mistimed = self._mistimed.setdefault(device_id, set()) if is_current else set()
        values = _Values(view, condition, check.lag_us, now_us, now_us + self._last_seen.skew_us, mistimed, horizon_us)
        firing = self._alerts.firing(rule.id, device_id)
        if firing and firing.condition == condition and firing.fired_us < first_us:
            history = await values.read(first_us)
            if not history.resolving.any():
                await self._update_peak(firing, history)
                return False, None

        known = await self._stored(rule, device_id, first_us)
        touched = [alert for alert in known if not alert.closed and alert.touches(first_us, last_us)]
        from_us = min([first_us, *(alert.since_us for alert in touched)])
        to_us = max([last_us, *(alert.until_us or horizon_us for alert in touched)])
        history, end_us = await values.around(from_us, to_us)
        start_us = min([from_us, *history.times[:1].tolist()])
        if start_us < first_us:
            known = await self._stored(rule, device_id, start_us)
        stored = [alert for alert in known if alert.touches(start_us, end_us)]

        lead_us = max([0, *(history.times[-1:] - history.received[-1:]).tolist()]) - check.lag_us
        found, timer = history.evaluate(now_us + lead_us), None
        if pending := found.pending:
            due_us = pending.fired_us - lead_us
            if due_us <= now_us and pending.last_value_us is not None:
                due_us = await self._overdue_us(values, pending.last_value_us, now_us)
            if due_us <= now_us:
                found.excursions.append(pending)
            else:
                timer = Check(rule.id, device_id, pending.since_us, pending.since_us, check.lag_us, due_us)
        arrived = first_us, last_us
        raised, changed = reconcile(rule, device_id, found, stored, arrived, self._last_seen.now_us())
        for alert in raised:
            await self._alerts.create(alert)
        for alert in changed:
            await self._alerts.change(alert.id, partial(_with_findings, alert))
        return bool(raised or changed), timer

    async def _overdue_us(self, values: _Values, last_value_us: int, now_us: int) -> int:
        """When the next value is overdue or, while an outage excuses it, when to look again."""
        last_seen, device, arrivals = self._last_seen, values.view.device, await values.arrivals(last_value_us)
        wait_us, activity = arrivals.overdue_after_us(device.settings.reports_every_us), last_seen.of(device.device_id)
        # Only the map has followed a clock that was set back.
        is_from_before = arrivals.arrival_us > last_seen.now_us() + last_seen.skew_us
        arrival_us = activity.arrival_us if is_from_before else arrivals.arrival_us
        if last_seen.is_up_to_date() and last_seen.is_silent(activity, arrival_us, last_seen.complete_us(), wait_us):
            return now_us
        late_us = now_us - arrival_us - wait_us
        return now_us + (-late_us if late_us < 0 else min(late_us + SECOND, wait_us // 4))

    async def _stored(self, rule: Rule, device_id: str, start_us: int) -> list[Alert]:
        """The rule's alerts for the device that are firing, or may have ended at `start_us` or later."""
        firing, ids = self._alerts.firing(rule.id, device_id), await self._alerts.records.ended_ids(device_id, start_us)
        alerts = await self._alerts.records.get_many([*ids, firing.id] if firing else ids)
        self._alerts.remember(alerts)
        return [alert for alert in alerts if alert.rule_id == rule.id]

    async def _update_peak(self, alert: Alert, history: History) -> None:
        limit = alert.condition
        if isinstance(limit, Limit) and isinstance(alert.peak, Scaled):
            at_once = replace(limit, for_us=0, hours=None)
            for excursion in limit_excursions(at_once, history.times, history.units, history.scale):
                peak = excursion.peak
                if isinstance(peak, Scaled) and limit.excess(peak) > limit.excess(alert.peak):
                    await self._alerts.change(alert.id, partial(replace, peak=peak))


def _with_findings(found: Alert, current: Alert) -> Alert:
    """Takes what the readings decide from `found`, and what people and messages have added meanwhile from `current`."""
    if found.is_firing and not current.is_firing:
        return current
    return replace(
        found,
        acknowledged_us=current.acknowledged_us,
        acknowledged_by=current.acknowledged_by,
        notes=current.notes,
        notified=current.notified if current.notified.rounds else found.notified,
    )
