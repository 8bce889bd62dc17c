"""Raises and resolves the alerts of silence rules from arrivals alone, and finds the arrivals that a crash lost."""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC
from functools import partial

from msgspec.structs import replace

from sensorday.access.model import WHOLE_FLEET
from sensorday.alerts.evaluation.excursions import Excursion
from sensorday.alerts.evaluation.no_data import LEAST_WAIT, NoData, Quiet
from sensorday.alerts.evaluation.value_check import new_alert
from sensorday.alerts.model import Alert, Notified, alert_id
from sensorday.alerts.records import OpenAlerts, RuleRecords
from sensorday.alerts.rules.model import Condition, Rule, RuleSet, Silence
from sensorday.core.devices import Device
from sensorday.core.errors import Damaged, NotFound
from sensorday.core.hours import hour_spans
from sensorday.core.readings import Reading
from sensorday.core.tasks import each
from sensorday.core.times import DAY, LATEST, MINUTE, SECOND
from sensorday.fleet.activity import Activity
from sensorday.fleet.catalog import Catalog, Profile
from sensorday.fleet.index import FleetIndex
from sensorday.fleet.last_seen import REQUEST_SECONDS, LastSeen
from sensorday.query.service import Queries

# A reading that comes this soon after silence was declared, and before anyone was told, has merely crossed with it.
_CROSSING = 10 * SECOND
_MAX_RECOVERY_WAIT = MINUTE

_DEVICES_A_STEP = 100
# The readings of one request are stamped a little apart, all after the arrival that was noted for it.
_SAME_ARRIVAL = 2 * SECOND


def _together_us(condition: Condition) -> int:
    """Devices whose last arrivals lie this close have dropped together, and are told of together."""
    return min(condition.for_us // 2, 5 * MINUTE)


def _told_as(condition: Condition) -> Condition:
    """Alerts are told together if this is the same. An implied silence has a wait of its own for each device."""
    return (
        replace(condition, for_us=LEAST_WAIT) if isinstance(condition, Silence) and condition.is_implied else condition
    )


def is_silence_new_groups(condition: Condition, device: Device, now_us: int) -> bool:
    """Whether the device changed hands long enough ago for its new group to have a silence of its own."""
    return bool(device.group and device.shared_from_us and device.shared_from_us + condition.for_us <= now_us)


@dataclass(eq=False)
class SilenceWatch:
    _last_seen: LastSeen
    _alerts: OpenAlerts
    _catalog: Catalog
    _no_data: NoData
    _met_us: dict[int, int] = field(default_factory=dict)
    _next_to_fire: dict[Condition, int] = field(default_factory=dict)
    """For each condition, the earliest last arrival of the devices that are overdue and have no alert yet."""

    async def resolve(self) -> None:
        now_us, ended = self._last_seen.now_us(), []
        for alert in self._alerts.all_firing():
            if alert.is_silence:
                heard_us = self._last_seen.of(alert.device_id).heard_us(alert.condition.metric)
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
        """Those of these alerts whose message waits for other devices that dropped with them, or may come back."""
        now_us, held = self._last_seen.now_us(), set()
        still_silent = {_told_as(alert.condition) for alert in self._alerts.all_firing()}
        for alert in alerts:
            if not alert.is_silence or alert.closed:
                continue
            together_us = _together_us(alert.condition)
            if alert.until_us is None:
                next_us = self._next_to_fire.get(_told_as(alert.condition), LATEST)
                is_waiting = not alert.notified.rounds and abs(next_us - alert.since_us) <= together_us
                is_waiting &= abs(now_us - alert.raised_us) <= together_us + 2 * SECOND
            else:
                is_waiting = _told_as(alert.condition) in still_silent
                is_waiting &= abs(now_us - alert.until_us) <= min(together_us, _MAX_RECOVERY_WAIT)
            if is_waiting:
                held.add(alert.id)
        return held

    async def _due(self, rules: RuleSet) -> list[Alert]:
        now_us, due = self._last_seen.complete_us(), []
        next_to_fire: dict[Condition, int] = {}
        quiet = await self._no_data.quiet(rules)
        for profile in (await self._catalog.profiles.get_many(self._overdue(rules, now_us))).values():
            quiet += self._quiet(rules, profile)
        for rule, device, since_us in quiet:
            condition, activity = rule.condition, self._last_seen.of(device_id := device.device_id)
            if self._alerts.firing(rule.id, device_id, True):
                continue
            # The group is told nothing from before the device was moved into it.
            if rule.group or is_silence_new_groups(condition, device, now_us):
                since_us = max(since_us, self._past(device.shared_from_us or 0))
            if not (hours := hour_spans(condition.hours, now_us, now_us, device.zone or UTC)):
                continue
            start_us = max(since_us, hours[0][0])  # Only silence within the hours counts.
            if start_us > since_us and _has_missed_its_hours(condition, device, since_us, start_us):
                start_us = since_us
            if self._last_seen.is_silent(
                activity, start_us, now_us, condition.for_us, device.settings.reports_every_us
            ):
                due.append((rule, device_id, Excursion(since_us, now_us, None, None)))
            elif _is_overdue(activity, now_us - start_us, condition.for_us):
                key = _told_as(condition)
                next_to_fire[key] = min(since_us, next_to_fire.get(key, since_us))
        self._next_to_fire = next_to_fire
        if next_to_fire:  # A crash would otherwise turn the whole silence so far into downtime.
            self._last_seen.save_within(min(condition.for_us for condition in next_to_fire) / SECOND / 20)
        return await each(due, lambda one: self._new_alert(*one))

    def _quiet(self, rules: RuleSet, profile: Profile) -> Iterator[Quiet]:
        device = profile.device
        for rule in () if device.retired_us else rules.covering(device.device_id, device.group):
            if isinstance(rule.condition, Silence) and (since_us := self._since_us(rule, rules, profile)) is not None:
                yield Quiet(rule, device, since_us)

    async def _new_alert(self, rule: Rule, device_id: str, excursion: Excursion) -> Alert:
        """An earlier alert for the same silence may have been closed, when the device left the rule for a while."""
        records, since_us = self._alerts.records, excursion.since_us
        earlier = await records.get_many(await records.ended_ids(device_id, since_us))
        # The limit of the same rule may have an alert that begins at this very time.
        name = rule.id + "#silence" if isinstance(rule.condition, Silence) and rule.condition.is_implied else rule.id
        number = sum(one.rule_id == rule.id and one.since_us == since_us and not one.is_firing for one in earlier)
        new_id = alert_id(name, device_id, since_us, number)
        return new_alert(new_id, rule, device_id, excursion, self._last_seen.now_us())

    def _since_us(self, rule: Rule, rules: RuleSet, profile: Profile) -> int | None:
        """From when the rule counts the device as silent. None: it expects nothing of the device."""
        metric, is_named = rule.condition.metric, rule.device_id is not None
        activity = self._last_seen.of(profile.device.device_id)
        if not activity.arrival_us:
            return self._past(rule.created_us) if is_named and activity.deleted_us < rule.created_us else None
        if metric is None:
            return activity.arrival_us
        has_had_it = metric in activity.metrics or (metric in profile.metrics and profile.metrics[metric].value_types)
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


def _has_missed_its_hours(condition: Condition, device: Device, since_us: int, until_us: int) -> bool:
    """Whether a whole stretch of them has passed in an implied silence, whose wait may be longer than any stretch."""
    if not (isinstance(condition, Silence) and condition.is_implied):
        return False
    spans = hour_spans(condition.hours, max(since_us, until_us - 8 * DAY), until_us, device.zone or UTC)
    return any(since_us <= start_us < until_us for start_us, _ in spans)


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


@dataclass(eq=False)
class Recovery:
    """Takes over the maps of replicas that have gone, and finds in the readings what those lack."""

    _last_seen: LastSeen
    _rules: RuleRecords
    _queries: Queries
    _index: FleetIndex
    _is_imported: Callable[[int], Awaitable[bool]]
    """Tells whether an arrival is one that an import gave to its readings."""
    _gone: dict[str, int | None] = field(default_factory=dict)
    _device_ids: list[str] = field(default_factory=list)

    async def step(self) -> bool:
        """True while arrivals may be missing."""
        gone = self._last_seen.gone()
        lost_us = min((time_us for time_us in gone.values() if time_us is not None), default=None)
        if gone != self._gone:
            self._device_ids = [] if lost_us is None else await self._index.device_ids(None)
            self._gone = gone
        await each(self._device_ids[-_DEVICES_A_STEP:], lambda device_id: self._recover(device_id, lost_us or 0))
        del self._device_ids[-_DEVICES_A_STEP:]
        # While the store refuses writes, the maps stay where they are.
        if not self._device_ids and self._last_seen.is_up_to_date():
            await self._last_seen.take_over(gone)
        return bool(self._device_ids)

    async def _recover(self, device_id: str, lost_us: int) -> None:
        """`lost_us` is the time from which arrivals may be missing, or 0 for all time."""
        last_seen, awaited = self._last_seen, (await self._rules.cached()).silence_since_us
        for name, reading in (await _latest(self._queries, device_id)).items():
            known, arrival_us = last_seen.of(device_id), reading.received_us
            heard_us = known.metrics.get(name, 0) if name in awaited else known.arrival_us
            after_us = max(lost_us - REQUEST_SECONDS * SECOND, heard_us + _SAME_ARRIVAL, known.deleted_us)
            is_missing = max(after_us, known.restored_us) <= arrival_us <= last_seen.now_us() + last_seen.skew_us
            if is_missing and (lost_us or _looks_live(reading)) and not await self._is_imported(arrival_us):
                activity = last_seen.change(device_id)
                if arrival_us >= activity.arrival_us + _SAME_ARRIVAL:
                    activity.note_arrival(arrival_us)
                if name in awaited:
                    activity.note_value(name, min(arrival_us, activity.arrival_us))


async def last_live_arrival_us(queries: Queries, device_id: str) -> int:
    """As far as the readings tell, for a device whose arrivals were never noted. 0 if it only has imported ones."""
    return max((one.received_us for one in (await _latest(queries, device_id)).values() if _looks_live(one)), default=0)


def _looks_live(reading: Reading) -> bool:
    """A day allows for a clock in the wrong zone, and for a logger that uploads now and then."""
    return reading.received_us - reading.time_us <= DAY


async def _latest(queries: Queries, device_id: str) -> dict[str, Reading]:
    """A damaged day must not hold up the fleet's alarms. The store reports it itself."""
    try:
        return await (await queries.device(WHOLE_FLEET, device_id)).latest()
    except (NotFound, Damaged):
        return {}
