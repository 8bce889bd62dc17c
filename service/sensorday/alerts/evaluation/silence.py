"""Raises and resolves the alerts of silence rules, from arrivals alone."""

from bisect import bisect_left
from collections.abc import Iterable
from datetime import UTC
from functools import partial

from msgspec.structs import replace

from sensorday.alerts.evaluation.excursions import Excursion
from sensorday.alerts.evaluation.open_alerts import OpenAlerts
from sensorday.alerts.evaluation.reconcile import new_alert
from sensorday.alerts.model import Alert, Notified, alert_id
from sensorday.alerts.rules.model import Condition, Rule, RuleSet, Silence
from sensorday.core.tasks import each
from sensorday.core.times import MINUTE, SECOND
from sensorday.fleet.activity import Activity
from sensorday.fleet.catalog import Catalog, Profile
from sensorday.fleet.last_seen import LastSeen

# A reading that comes this soon after silence was declared, and before anyone was told, has merely crossed with it.
_CROSSING = 10 * SECOND
_MAX_RECOVERY_WAIT = MINUTE


def _together_us(condition: Condition) -> int:
    """Devices whose last arrivals lie this close have dropped together, and are told of together."""
    return min(condition.for_us // 2, 5 * MINUTE)


class SilenceWatch:
    def __init__(self, last_seen: LastSeen, alerts: OpenAlerts, catalog: Catalog) -> None:
        self._last_seen = last_seen
        self._alerts = alerts
        self._catalog = catalog
        self._met_us: dict[int, int] = {}
        self._next_to_fire: dict[Condition, int] = {}
        """For each condition, the earliest last arrival of the devices that are overdue and have no alert yet."""

    async def resolve(self) -> None:
        now_us, ended = self._last_seen.now_us(), []
        for alert in self._alerts.all_firing():
            if alert.is_silence:
                heard_us = _heard_us(self._last_seen.of(alert.device_id), alert.condition.metric)
                # After the clock was set back, an arrival can lie before the alert's start.
                is_recent = heard_us != alert.since_us and 0 <= now_us - heard_us < alert.condition.for_us
                if heard_us > alert.since_us or is_recent:
                    ended.append((alert.id, partial(_resolved, heard_us)))
        await each(ended, lambda pair: self._alerts.change(*pair))

    async def raise_due(self, rules: RuleSet) -> None:
        due = await self._due(rules)
        if due and not self._last_seen.is_alone:
            await self._last_seen.refresh(0)
            due = await self._due(rules)
        await each(due, self._alerts.create)

    def held_back(self, alerts: Iterable[Alert]) -> set[str]:
        """Those of these alerts whose message waits for other devices that dropped, or are coming back, with them."""
        now_us, held = self._last_seen.now_us(), set()
        silent: dict[Condition, list[int]] = {}
        for alert in sorted(self._alerts.all_firing(), key=lambda alert: alert.since_us):
            silent.setdefault(alert.condition, []).append(alert.since_us)
        for alert in alerts:
            if not alert.is_silence or alert.closed:
                continue
            together_us = _together_us(alert.condition)
            if alert.until_us is None:
                next_us = self._next_to_fire.get(alert.condition)
                is_waiting = (
                    not alert.notified.rounds and next_us is not None and abs(next_us - alert.since_us) <= together_us
                )
                is_waiting &= abs(now_us - alert.raised_us) <= together_us + 2 * SECOND
            else:
                others = silent.get(alert.condition, [])
                nearest = others[bisect_left(others, alert.since_us - together_us) :][:1]
                is_waiting = bool(nearest) and nearest[0] <= alert.since_us + together_us
                is_waiting &= abs(now_us - alert.until_us) <= min(together_us, _MAX_RECOVERY_WAIT)
            if is_waiting:
                held.add(alert.id)
        return held

    async def _due(self, rules: RuleSet) -> list[Alert]:
        now_us, due = self._last_seen.complete_us(), []
        next_to_fire: dict[Condition, int] = {}
        for device_id, profile in (await self._catalog.profiles.get_many(self._overdue(rules, now_us))).items():
            activity = self._last_seen.of(device_id)
            for rule in rules.covering(device_id, profile.device.group):
                condition = rule.condition
                if not isinstance(condition, Silence) or self._alerts.firing(rule.id, device_id):
                    continue
                if (since_us := self._since_us(rule, rules, activity, profile)) is None:
                    continue
                if rule.group:  # The group is told nothing from before the device was moved into it.
                    since_us = max(since_us, self._past(profile.device.shared_from_us or 0))
                start_us = since_us
                if condition.hours:  # Only silence within the hours counts.
                    window = next(condition.hours.windows(now_us, now_us, profile.device.zone or UTC), None)
                    if window is None:
                        continue
                    start_us = max(since_us, window[0])
                if self._last_seen.is_silent(activity, start_us, now_us, condition.for_us):
                    excursion = Excursion(since_us, now_us, None, None)
                    due.append((rule, device_id, excursion))
                elif _is_overdue(activity, now_us - start_us, condition.for_us):
                    next_to_fire[condition] = min(since_us, next_to_fire.get(condition, since_us))
        self._next_to_fire = next_to_fire
        if next_to_fire:  # A crash would otherwise turn the whole silence so far into downtime.
            self._last_seen.save_within(min(condition.for_us for condition in next_to_fire) / SECOND / 20)
        return await each(due, lambda one: self._new_alert(*one))

    async def _new_alert(self, rule: Rule, device_id: str, excursion: Excursion) -> Alert:
        """An earlier alert for the same silence may have been closed, when the device left the rule for a while."""
        records, since_us = self._alerts.records, excursion.since_us
        earlier = await records.get_many(await records.ended_ids(device_id, since_us))
        number = sum(one.rule_id == rule.id and one.since_us == since_us and not one.is_firing for one in earlier)
        new_id = alert_id(rule.id, device_id, since_us, number)
        return new_alert(new_id, rule, device_id, excursion, self._last_seen.now_us())

    def _since_us(self, rule: Rule, rules: RuleSet, activity: Activity, profile: Profile) -> int | None:
        """From when the rule counts the device as silent. None: it expects nothing of the device."""
        metric, is_named = rule.condition.metric, rule.device_id is not None
        if not activity.arrival_us:
            return self._past(rule.created_us) if is_named and activity.deleted_us < rule.created_us else None
        if metric is None:
            return activity.arrival_us
        has_had_it = metric in activity.metrics or (metric in profile.metrics and profile.metrics[metric].kinds)
        if not is_named and not has_had_it:
            return None
        # A metric's arrivals are noted only while a rule names it.
        noted_since_us = self._past(rules.silence_since_us[metric])
        return max(activity.metrics.get(metric, 0), min(activity.arrival_us, noted_since_us))

    def _past(self, time_us: int) -> int:
        """A time that was recorded while the clock was ahead counts as the moment at which it was first met here."""
        now_us = self._last_seen.now_us()
        return self._met_us.setdefault(time_us, now_us) if time_us > now_us else self._met_us.get(time_us, time_us)

    def _overdue(self, rules: RuleSet, now_us: int) -> set[str]:
        """The devices worth a closer look. This runs over the whole fleet every second."""
        shortest: dict[str | None, int] = {}
        found = set()
        for rule in rules.current.values():
            if isinstance(condition := rule.condition, Silence):
                shortest[condition.metric] = min(condition.for_us, shortest.get(condition.metric, condition.for_us))
                if rule.device_id and not self._last_seen.of(rule.device_id).arrival_us:
                    found.add(rule.device_id)
        for metric, for_us in shortest.items():
            recent_us = now_us - for_us // 2
            for device_id, one in self._last_seen.devices.items():
                heard_us = one.arrival_us if metric is None else one.metrics.get(metric, 0)
                if heard_us <= recent_us and one.arrival_us and _is_overdue(one, now_us - heard_us, for_us):
                    found.add(device_id)
        return found


def _heard_us(activity: Activity, metric: str | None) -> int:
    return activity.arrival_us if metric is None else activity.metrics.get(metric, 0)


def _is_overdue(activity: Activity, quiet_us: int, for_us: int) -> bool:
    return quiet_us >= for_us or quiet_us >= max(for_us // 2, (activity.rhythm_us or 0) * 11 // 10)


def _resolved(heard_us: int, alert: Alert) -> Alert:
    if not alert.is_firing:
        return alert
    has_crossed = not alert.notified.rounds and heard_us <= alert.raised_us + _CROSSING
    return replace(
        alert,
        until_us=max(heard_us, alert.since_us),
        notified=Notified(finished=True) if has_crossed else alert.notified,
    )
