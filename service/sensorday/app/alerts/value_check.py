"""Brings the alerts of one limit or state rule and one device in line with the readings in the store."""

from functools import partial

import numpy as np
from msgspec.structs import replace

from sensorday.app.alerts.history import History, read_history
from sensorday.app.alerts.open_alerts import OpenAlerts
from sensorday.app.clock import ServiceClock
from sensorday.app.device_view import DeviceView
from sensorday.domain.alerts.alert import Alert
from sensorday.domain.alerts.excursions import limit_excursions
from sensorday.domain.alerts.reconcile import reconcile
from sensorday.domain.alerts.rules import Limit, Rule, State
from sensorday.domain.numbers import Scaled
from sensorday.domain.ranges import TimeRange
from sensorday.domain.selection import Selection
from sensorday.domain.times import CLOCK_TOLERANCE, DAY, HOUR, MINUTE
from sensorday.storage.records.arrivals import Check

LOOK_BACK = 31 * DAY
"""Readings that arrive more than this late raise no alert, and the start of an excursion is sought no further back."""

_MARGINS = (10 * MINUTE, 3 * HOUR, 2 * DAY, LOOK_BACK)


class ValueCheck:
    def __init__(self, alerts: OpenAlerts, clock: ServiceClock) -> None:
        self._alerts = alerts
        self._clock = clock

    async def run(self, rule: Rule, view: DeviceView, check: Check, ahead_us: int) -> int | None:
        """Gives the device's time at which a state that is being held will fire. Running it twice changes nothing.

        `ahead_us` is how far the device's clock is ahead.
        """
        condition, now_us = rule.condition, self._clock()
        assert isinstance(condition, Limit | State)
        # By the time that is certain, or a clock that wrongly jumped ahead would make every reading too late.
        first_us, last_us = max(check.first_us, self._clock.certain() - LOOK_BACK), check.last_us
        if first_us > last_us or not await view.metrics([condition.metric]):
            return None
        # Once a device's clock is right, what it sent earlier with times far ahead must not count as its latest word.
        horizon_us = max(last_us, now_us + ahead_us) + CLOCK_TOLERANCE
        firing = self._alerts.firing(rule.id, check.device_id)
        if firing and firing.condition == condition and firing.fired_us < first_us:
            history = await read_history(view, condition, first_us, horizon_us)
            if not history.resolving.any():
                await self._update_peak(firing, history)
                return None

        known = await self._stored(rule, check.device_id, first_us)
        touched = [alert for alert in known if not alert.closed and alert.touches(first_us, last_us)]
        from_us = min([first_us, *(alert.since_us for alert in touched)])
        to_us = max([last_us, *(alert.until_us or horizon_us for alert in touched)])
        history, end_us = await _surroundings(view, condition, from_us, to_us, horizon_us)
        start_us = min([from_us, *history.times[:1].tolist()])
        if start_us < first_us:
            known = await self._stored(rule, check.device_id, start_us)
        stored = [alert for alert in known if alert.touches(start_us, end_us)]

        found = history.evaluate(now_us + ahead_us)
        raised, changed = reconcile(rule, check.device_id, found, stored, (first_us, last_us), now_us)
        for alert in raised:
            is_split_off = any(one.touches(alert.since_us, alert.until_us) and not one.closed for one in stored)
            if (
                check.arrived_after_us is None
                or is_split_off
                or await _arrived_after(
                    view, alert.since_us, alert.until_us or alert.raised_us + 2 * DAY, check.arrived_after_us
                )
            ):
                await self._alerts.create(alert)
        if firing and firing.condition == condition and not await _has_good_news(view, firing, history, check):
            changed = [alert for alert in changed if alert.id != firing.id or alert.is_firing]
        for alert in changed:
            await self._alerts.change(alert.id, partial(_with_findings, alert))
        return found.due_us

    async def _stored(self, rule: Rule, device_id: str, start_us: int) -> list[Alert]:
        """The rule's alerts for the device that are firing, or may have ended at `start_us` or later."""
        firing = self._alerts.firing(rule.id, device_id)
        has_ended = await self._alerts.last_end_us(device_id) >= start_us
        ids = await self._alerts.records.ended_ids(device_id, start_us) if has_ended else []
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


async def _surroundings(
    view: DeviceView, condition: Limit | State, from_us: int, to_us: int, horizon_us: int
) -> tuple[History, int | None]:
    """The readings from the last good one before `from_us` to the first resolving one after `to_us`.

    Also the time of that one, or None if the readings go on to the newest.
    """
    before = after = 0
    while True:
        end_us = to_us + _MARGINS[after]
        reaches_newest = end_us + DAY + HOUR >= horizon_us or after == len(_MARGINS) - 1
        start_us = from_us - condition.for_us - _MARGINS[before]
        history = await read_history(view, condition, start_us, horizon_us if reaches_newest else end_us)
        starts = np.flatnonzero(~history.bad & (history.times < from_us))
        ends = np.flatnonzero(history.resolving & (history.times > to_us))
        has_start, has_end = len(starts) > 0 or before == len(_MARGINS) - 1, reaches_newest or len(ends) > 0
        if has_start and has_end:
            start = int(starts[-1]) if len(starts) else 0
            if reaches_newest:
                return history.part(start, None), None
            return history.part(start, int(ends[0]) + 1), int(history.times[ends[0]])
        before, after = before + (not has_start), after + (not has_end)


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


async def _has_good_news(view: DeviceView, firing: Alert, history: History, check: Check) -> bool:
    """Whether a good reading follows the alert's start or, from a clock that was put back, has just arrived.

    Otherwise its bad readings are merely out of sight: deleted, or dated ahead of the clock.
    """
    good = history.times[history.resolving]
    if (good >= firing.since_us).any():
        return True
    good = good[(good >= check.first_us) & (good <= check.last_us)]
    if not len(good) or check.arrived_after_us is None:
        return len(good) > 0
    return await _arrived_after(view, int(good[-1]), int(good[-1]), max(check.arrived_after_us, firing.raised_us))


async def _arrived_after(view: DeviceView, first_us: int, last_us: int, after_us: int) -> bool:
    """Whether any reading from `first_us` to `last_us` arrived since then."""
    span = TimeRange(first_us, last_us + 1, view.zone)
    async for readings in view.stream(Selection(view.device.device_id, span, descending=True)):
        if any(reading.received_us >= after_us for reading in readings):
            return True
    return False
