"""Brings the alerts of one limit or state rule and one device in line with the readings in the store."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import count

import numpy as np
from msgspec.structs import replace

from sensorday.alerts.evaluation.checks import Check
from sensorday.alerts.evaluation.excursions import Excursion, peak_of
from sensorday.alerts.evaluation.history import CLOCK_SLACK, MARGINS, History, arrivals_of, read_history
from sensorday.alerts.evaluation.history import LOOK_BACK as LOOK_BACK
from sensorday.alerts.model import Alert, alert_id
from sensorday.alerts.records import OpenAlerts
from sensorday.alerts.rules.model import Limit, Rule, Silence, State
from sensorday.core.numbers import Scaled
from sensorday.core.times import CLOCK_TOLERANCE, DAY, MINUTE, SECOND
from sensorday.fleet.last_seen import LastSeen
from sensorday.query.device_view import DeviceView


@dataclass(frozen=True, slots=True)
class _HistoryReader:
    """Reads the values that a check goes by."""

    view: DeviceView
    condition: Limit | State
    last_seen: LastSeen
    check: Check
    mistimed: set[int]
    """Arrivals from before the service's clock was set back. Once it has caught up, nothing else tells them apart."""
    horizon_us: int
    """No reading is dated later."""

    async def read(self, start_us: int, end_us: int | None = None, *, with_arrivals: bool = False) -> History:
        end_us = self.horizon_us if end_us is None else end_us
        exact = with_arrivals or self.check.lag_us > 0 or bool(self.mistimed)
        history = await read_history(self.view, self.condition, start_us, end_us, with_arrivals=exact)
        taken = np.minimum(history.times, history.received)
        # Taken after the read, during which readings may have come. The check's own may be by a faster clock.
        now_us = max(self.last_seen.now_us(), self.check.last_us, self.check.due_us)
        if (taken > now_us + self.last_seen.skew_us).any():
            if not exact:
                return await self.read(start_us, end_us, with_arrivals=True)
            self.mistimed.update(history.received[taken > now_us + CLOCK_SLACK].tolist())
        if self.mistimed:
            history = history.part(~np.isin(history.received, list(self.mistimed)))
        return history.by_slow_clock(self.check.lag_us) if self.check.lag_us else history

    async def around(self, from_us: int, to_us: int) -> tuple[History, int | None]:
        """From the last good one before `from_us` to the first resolving one after `to_us`.

        Also the time of that one, or None if they go on to the newest.
        """
        before = after = 0
        while True:
            end_us = to_us + MARGINS[after]
            reaches_newest = end_us + 2 * DAY >= self.horizon_us or after == len(MARGINS) - 1
            start_us = from_us - self.condition.for_us - MARGINS[before]
            history = await self.read(start_us, None if reaches_newest else end_us)
            starts = np.flatnonzero(~history.bad & (history.times < from_us))
            ends = np.flatnonzero(history.resolving & (history.times > to_us))
            has_start, has_end = len(starts) > 0 or before == len(MARGINS) - 1, reaches_newest or len(ends) > 0
            if has_start and has_end:
                start = int(starts[-1]) if len(starts) else 0
                if reaches_newest:
                    return history.part(slice(start, None)), None
                return history.part(slice(start, int(ends[0]) + 1)), int(history.times[ends[0]])
            before, after = before + (not has_start), after + (not has_end)


@dataclass(eq=False)
class ValueCheck:
    _alerts: OpenAlerts
    _last_seen: LastSeen
    _mistimed: dict[str, set[int]] = field(default_factory=dict)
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
        values = _HistoryReader(view, condition, self._last_seen, check, mistimed, horizon_us)
        firing = self._alerts.firing(rule.id, device_id)
        shared_us = view.device.shared_from_us if view.device.group else None
        is_hidden = firing and shared_us and firing.since_us < shared_us <= last_us
        if firing and firing.condition == condition and firing.fired_us < first_us and not is_hidden:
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
        (found, pending), timer = history.evaluate(now_us + lead_us), None
        if pending:
            due_us = pending.fired_us - lead_us
            if due_us <= now_us and pending.last_value_us is not None:
                due_us = await self._overdue_us(values, pending.last_value_us, now_us)
            if due_us <= now_us:
                found.append(pending)
            else:
                since_us = min(pending.since_us, int(history.times[-1]))  # Excused time may yet turn out shorter.
                timer = Check(rule.id, device_id, since_us, since_us, check.lag_us, due_us)
        if shared_us is not None:
            found, stored = await self._handed_over(history, found, stored, shared_us)
        arrived = first_us, last_us
        raised, changed = reconcile(rule, device_id, history, found, stored, arrived, self._last_seen.now_us())
        for alert in raised:
            await self._alerts.create(alert)
        for alert in changed:
            await self._alerts.change(alert.id, partial(_with_findings, alert))
        return bool(raised or changed), timer

    async def _handed_over(
        self, history: History, found: list[Excursion], stored: list[Alert], shared_us: int
    ) -> tuple[list[Excursion], list[Alert]]:
        """A device's new group sees no alert from before `shared_us`. So if the device is still bad, that alert is
        closed, and the rest of the excursion gets one of its own."""

        def as_told(one: Excursion) -> Excursion:
            alerts = (alert for alert in stored if alert.touches(one.since_us, one.until_us))
            is_split = any(one.until_us is None or alert.since_us >= shared_us for alert in alerts)
            return (one.since_us < shared_us and is_split and history.later_part(one, shared_us)) or one

        def closed(alert: Alert) -> Alert:
            return alert.close("device changed hands", found[-1].since_us) if alert.is_firing else alert

        found = list(map(as_told, found))
        old = next((alert for alert in stored if alert.is_firing and alert.since_us < shared_us), None)
        goes_on = found and found[-1].until_us is None and found[-1].since_us >= shared_us
        # An alert whose own excursion has ended meanwhile is resolved instead.
        if not old or not goes_on or any(old.touches(one.since_us, one.until_us) for one in found[:-1]):
            return found, stored
        await self._alerts.change(old.id, closed)
        return found, [closed(alert) if alert is old else alert for alert in stored]

    async def _overdue_us(self, values: _HistoryReader, last_value_us: int, now_us: int) -> int:
        """When the next value is overdue or, while an outage excuses it, when to look again."""
        last_seen, device = self._last_seen, values.view.device
        arrivals = await arrivals_of(values.read, last_value_us)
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
        return [alert for alert in alerts if alert.rule_id == rule.id and not alert.is_silence]

    async def _update_peak(self, alert: Alert, history: History) -> None:
        limit = alert.condition
        if isinstance(limit, Limit) and isinstance(alert.peak, Scaled) and len(history.units):
            peak = peak_of(limit, history.units, history.scale)
            if limit.excess(peak) > limit.excess(alert.peak):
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
        notified=current.notified,
    )


def reconcile(
    rule: Rule,
    device_id: str,
    history: History,
    found: Sequence[Excursion],
    stored: Sequence[Alert],
    arrived: tuple[int, int],
    now_us: int,
) -> tuple[list[Alert], list[Alert]]:
    """The alerts to raise, and the stored ones as they should be. Stored in that order, a repeat mends a crash.

    `arrived` is the first and last time of the readings that have come. Excursions that ended elsewhere are left
    alone: they are from imports, or from before the rule.
    """
    start_us, end_us = arrived
    standing = [alert for alert in stored if not alert.closed]
    unmatched, matches = _match(found, standing)

    def is_touched(one: Alert | Excursion | None) -> bool:
        return one is not None and (one.until_us is None or (one.since_us <= end_us and one.until_us >= start_us))

    affected = [alert for alert in standing if is_touched(alert) or is_touched(matches.get(alert.id))]

    raised: list[Alert] = []
    taken = {alert.id for alert in stored}
    for excursion in unmatched:
        since_us, until_us = excursion.since_us, excursion.until_us
        if is_touched(excursion) or any(alert.touches(since_us, until_us) for alert in affected):
            ids = (alert_id(rule.id, device_id, since_us, number) for number in count())
            raised.append(new_alert(next(one for one in ids if one not in taken), rule, device_id, excursion, now_us))
            taken.add(raised[-1].id)

    changed = []
    for alert in affected:
        if not alert.is_firing and alert.condition != rule.condition:
            continue  # History stays as the rule of its day judged it.
        if match := matches.get(alert.id):
            wanted = _follow(alert, rule, match, history)
        else:
            wanted = _without_excursion(alert, rule, history, arrived, now_us)
        if wanted != alert:
            changed.append(wanted)
    return raised, changed


def new_alert(new_id: str, rule: Rule, device_id: str, excursion: Excursion, now_us: int) -> Alert:
    until_us = excursion.until_us
    return Alert(
        new_id,
        rule.id,
        rule.name,
        rule.condition,
        device_id,
        excursion.since_us,
        excursion.fired_us,
        raised_us=now_us,
        until_us=until_us,
        peak=excursion.peak,
        late=until_us is not None,
        last_value_us=excursion.last_value_us,
        severity=rule.severity,
    )


def _match(excursions: Sequence[Excursion], alerts: Sequence[Alert]) -> tuple[list[Excursion], dict[str, Excursion]]:
    """The excursions that have no alert, and the excursion of each alert that has one."""
    left = {excursion.since_us: excursion for excursion in excursions}
    matches = {}
    # An alarm that late readings have split stays with the part that goes on, so that no false recovery is told.
    if excursions and excursions[-1].until_us is None and (firing := [one for one in alerts if one.is_firing]):
        matches[firing[0].id] = left.pop(excursions[-1].since_us)
    # A resolved alert never fires again, so it can only be an excursion that has ended.
    for alert in alerts:
        if alert.id not in matches and alert.since_us in left and left[alert.since_us].until_us is not None:
            matches[alert.id] = left.pop(alert.since_us)
    for alert in alerts:
        if alert.id not in matches:
            # What was dated ahead of the clock counts at its arrival once the device's clock is put back.
            span = replace(alert, since_us=min(alert.since_us, alert.raised_us)) if alert.is_firing else alert
            for one in left.values():
                if one.until_us is not None and span.touches(one.since_us, one.until_us):
                    matches[alert.id] = left.pop(one.since_us)
                    break
    return list(left.values()), matches


def _follow(alert: Alert, rule: Rule, excursion: Excursion, history: History) -> Alert:
    until_us, since_us, fired_us, peak = excursion.until_us, excursion.since_us, excursion.fired_us, excursion.peak
    if alert.since_us < since_us == history.times[0] and alert.condition == rule.condition:
        # Its first readings are out of sight: deleted, too old, or not restored yet.
        since_us, fired_us = alert.since_us, alert.fired_us
        if isinstance(alert.condition, Limit) and isinstance(peak, Scaled) and isinstance(alert.peak, Scaled):
            peak = max(alert.peak, peak, key=alert.condition.excess)
    # A logger that uploads its buffer in several requests raises an alert with one and ends it with the next.
    was_over = (
        alert.is_firing and not alert.notified.rounds and until_us is not None and until_us < alert.raised_us - MINUTE
    )
    return replace(
        alert,
        rule_name=rule.name,
        condition=rule.condition,
        since_us=since_us,
        fired_us=fired_us,
        until_us=until_us,
        peak=peak,
        last_value_us=excursion.last_value_us and (alert.last_value_us or excursion.last_value_us),
        late=alert.late or was_over,
    )


def _without_excursion(alert: Alert, rule: Rule, history: History, arrived: tuple[int, int], now_us: int) -> Alert:
    """An alert whose bad readings were deleted, or have just stopped, stays as it is until a good reading comes."""
    times = history.times
    # One that began as excused time ended has no reading at its start.
    has_flag = not isinstance(alert.condition, Silence) and alert.condition.unless is not None
    is_disproved = alert.since_us in times or (has_flag and bool((times < alert.since_us).any()))
    if alert.condition != rule.condition:
        if is_disproved:
            return alert.close("rule changed", now_us)
    elif alert.last_value_us is not None:  # It stands unless readings turn up for the time in which none came.
        meanwhile = (times >= alert.since_us) & (times < alert.raised_us)
        is_disproved &= bool((meanwhile & (~history.bad | (times > alert.last_value_us))).any())
    if alert.is_firing:
        if not len(times) or not history.resolving[-1]:
            return alert
        good = times[history.resolving]
        later = good[good >= alert.since_us]
        # A device whose clock was put back sends its good readings with times before the alert's.
        if not len(later) and not arrived[0] <= good[-1] <= arrived[1]:
            return alert
        alert = replace(alert, until_us=int(later[0]) if len(later) else alert.since_us)
    return alert.close("withdrawn", now_us) if is_disproved else alert
