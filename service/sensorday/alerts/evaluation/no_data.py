"""The silence rules that limit and state rules imply, since a value that does not come cannot break them."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from functools import partial
from math import inf
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from sensorday.access.model import WHOLE_FLEET
from sensorday.alerts.evaluation.formula_watch import awaited_inputs
from sensorday.alerts.evaluation.history import arrivals_of, read_history
from sensorday.alerts.model import Alert
from sensorday.alerts.records import OpenAlerts
from sensorday.alerts.rules.model import Limit, Rule, RuleSet, Silence
from sensorday.core.devices import Device
from sensorday.core.errors import Damaged, NotFound
from sensorday.core.frames import integers
from sensorday.core.ranges import TimeRange, all_time
from sensorday.core.selection import Selection
from sensorday.core.times import DAY, MINUTE, SECOND
from sensorday.fleet.activity import Activity
from sensorday.fleet.catalog import Catalog, Profile
from sensorday.fleet.last_seen import LastSeen
from sensorday.query.device_view import DeviceView
from sensorday.query.service import Queries

LEAST_WAIT = 90 * MINUTE
"""Many sensors that report on change also report once an hour, which is overdue after this time."""
_WAIT_FOR_UNKNOWN_GAP = 3 * DAY
# A pause that a device has made so many times in a week is usual for it, such as a quiet night.
_USUAL_PAUSES = 3
# A device is listed from half its wait on, so the fleet need not be gone through every second.
_LOOK_SECONDS = 30
_READS_A_LOOK = 40
_ARRIVALS_A_READ = 20_000
# A metric that is always rare is asked about again within this time, and so is read from the store only once.
_RHYTHM_KEPT_SECONDS = 7200


class Quiet(NamedTuple):
    """A device that a silence rule may be about to fire for."""

    rule: Rule
    device: Device
    since_us: int


@dataclass(slots=True)
class _StoredValues:
    """The arrivals of one metric's last valid values, as the store had them when the map's last was `noted_us`."""

    noted_us: int
    arrivals: Activity = field(default_factory=Activity)
    pause_us: int = 0
    """The longest that is usual."""
    failed_early: bool = False
    """It turned invalid before its gaps were known. So it is not merely rare, and has its device's wait."""
    used: float = 0


@dataclass(eq=False)
class NoData:
    _last_seen: LastSeen
    _alerts: OpenAlerts
    _catalog: Catalog
    _queries: Queries
    _is_imported: Callable[[int], Awaitable[bool]]
    _quiet: list[Quiet] = field(default_factory=list)
    _looked: tuple[float, RuleSet | None] = -inf, None
    _stored: dict[tuple[str, str], _StoredValues] = field(default_factory=dict)
    """By device and metric."""
    _reads_left: int = 0

    async def quiet(self, rules: RuleSet) -> list[Quiet]:
        """The devices that have been quiet for half their wait, each with the silence rule that is implied."""
        now, (looked, known) = self._last_seen.seconds(), self._looked
        if now - looked >= _LOOK_SECONDS or rules is not known:
            self._reads_left = _READS_A_LOOK
            self._stored = {key: one for key, one in self._stored.items() if now - one.used < _RHYTHM_KEPT_SECONDS}
            profiles = await self._catalog.profiles.get_many(self._suspects(rules))
            found = [one for profile in profiles.values() for one in await self._of_device(rules, profile)]
            # A look that runs out of reads goes on at the next step, so that devices which stopped together stay so.
            self._quiet, self._looked = (found, (now, rules)) if self._reads_left > 0 else ([], (-inf, rules))
        profiles = await self._catalog.profiles.get_many({one.device.device_id for one in self._quiet})

        def is_unchanged(rule: Rule, device: Device, since_us: int) -> bool:
            heard_us = self._last_seen.of(device.device_id).heard_us(rule.condition.metric)
            return heard_us <= since_us and device == profiles[device.device_id].device

        return [one for one in self._quiet if is_unchanged(*one)]

    def _suspects(self, rules: RuleSet) -> Iterator[str]:
        names = {rule.condition.metric for rule in rules.current.values() if rule.implies_silence}
        now_us, half_us = self._last_seen.now_us(), LEAST_WAIT // 2
        for device_id, one in self._last_seen.devices.items() if names else ():
            quiet_us, missed_us = now_us - one.arrival_us, one.arrival_us - half_us
            if one.arrival_us and (
                quiet_us >= half_us or any(us <= missed_us and name in names for name, us in one.metrics.items())
            ):
                yield device_id

    async def _of_device(self, rules: RuleSet, profile: Profile) -> list[Quiet]:
        """Leaves out each rule whose people another rule tells of the same silence."""
        device, found, waiting = profile.device, [], []
        covering = [] if device.retired_us else rules.covering(device.device_id, device.group)
        telling = [rule for rule in covering if isinstance(rule.condition, Silence)]
        for rule in covering:
            if rule.implies_silence and (alert := self._alerts.firing(rule.id, device.device_id, True)):
                telling.append(replace(rule, condition=alert.condition))
            elif rule.implies_silence:
                waiting.append(rule)
        for rule in sorted(waiting, key=_loudest_first):
            one = await self._implied(rule, profile)
            if one and not any(_takes_place(other, one.rule, rule.condition.metric) for other in telling):
                telling.append(one.rule)
                found.append(one)
        return found

    async def _implied(self, rule: Rule, profile: Profile) -> Quiet | None:
        """The metric is missed if the device goes on reporting without it, and else the device itself."""
        device, condition, name = profile.device, rule.condition, rule.condition.metric or ""
        activity, every_us = self._last_seen.of(device.device_id), device.settings.reports_every_us
        # A state may be sent only when it changes, so its gaps say nothing of when the next is due.
        is_regular = isinstance(condition, Limit) and name in profile.metrics
        is_regular = is_regular and profile.metrics[name].effective_kind != "state"
        if not (every_us or is_regular):
            return None
        metric, since_us, noted_us = None, activity.arrival_us, activity.metrics.get(name)
        now_us, wait_us = self._last_seen.now_us(), _wait_us(activity, every_us)
        # It has not reported since a rule first watched the metric, and may have been thrown away long before.
        if noted_us is None and (now_us - since_us > wait_us + DAY or not awaited_inputs([rule], profile)):
            return None
        if is_regular and noted_us is not None and _reports_without(activity, noted_us, wait_us):
            values = await self._values(device.device_id, name, noted_us)
            # Values may have come while no rule had them noted. A formula's outlast an input that has stopped.
            is_noted = noted_us > 0 and profile.metrics[name].formula
            last_us = noted_us if is_noted else max(noted_us, values.arrivals.arrival_us)
            own_wait_us = max(0 if values.failed_early else _wait_us(values.arrivals), 3 * values.pause_us, wait_us)
            is_recent = noted_us > 0 or since_us - last_us <= own_wait_us + DAY
            if is_recent and since_us - last_us >= own_wait_us // 2:
                metric, since_us, wait_us = name, last_us, own_wait_us
        if metric is None and not every_us and now_us - since_us >= wait_us // 2:
            wait_us = max(wait_us, 3 * (await self._values(device.device_id, name, noted_us or 0)).pause_us)
        if now_us - since_us < wait_us // 2:
            return None
        silence = Silence(-(-wait_us // MINUTE) * MINUTE, metric, condition.hours, is_implied=True)
        return Quiet(replace(rule, name=f"No data for {rule.name}", condition=silence), device, since_us)

    async def _values(self, device_id: str, name: str, noted_us: int) -> _StoredValues:
        """A metric may come more rarely than its device reports. To keep its gaps in the map would add to each save."""
        known, missing_us = self._stored.get((device_id, name)), self._last_seen.now_us() - noted_us
        if known is None or (known.noted_us != noted_us and missing_us >= (known.arrivals.rhythm_us or 0) * 3 // 2):
            if self._reads_left <= 0:
                return _StoredValues(noted_us)
            self._reads_left -= 1
            known = self._stored[device_id, name] = await self._read(device_id, name, noted_us)
        known.used = self._last_seen.seconds()
        return known

    async def _read(self, device_id: str, name: str, noted_us: int) -> _StoredValues:
        """A damaged day must not hold up the fleet's alarms. The store reports it itself."""
        found = _StoredValues(noted_us)
        with suppress(NotFound, Damaged):
            view = await self._queries.device(WHOLE_FLEET, device_id)
            if last := (await view.latest()).get(name):
                read = partial(read_history, view, Limit(name), end_us=last.time_us + 1)
                found.arrivals = await arrivals_of(read, last.time_us)
                found.pause_us = await self._usual_pause_us(view, name, last.time_us + 1)
            if not found.arrivals.rhythm_us and (sent := (await view.latest(corrected=False)).get(name)):
                found.failed_early = not last or sent.time_us > last.time_us
                if not last:  # It has never had a valid value, so one has been missing since its first.
                    first, _ = await view.page(Selection(device_id, all_time(view.zone), names=[name]), 1)
                    last = first[0] if first else sent
                    found.arrivals.arrival_us = last.received_us
            if last and (last.received_us > self._last_seen.now_us() or await self._is_imported(last.received_us)):
                found.arrivals.arrival_us = 0
        return found

    async def _usual_pause_us(self, view: DeviceView, name: str, end_us: int) -> int:
        """Between the arrivals of its last week. One in which the service was mostly down is not the device's."""
        frames = view.frames(TimeRange(end_us - 7 * DAY, end_us, view.zone), [name], whole=True)
        parts = [np.unique(frame.received[frame.rows_with(name)] // SECOND) async for frame in frames]
        arrivals = np.unique(np.concatenate(parts or [integers([])])) * SECOND
        self._reads_left -= len(arrivals) // _ARRIVALS_A_READ
        rows = np.flatnonzero(np.diff(arrivals) > LEAST_WAIT // 3)
        pauses = [
            end - start
            for start, end in zip(arrivals[rows].tolist(), arrivals[rows + 1].tolist(), strict=True)
            if self._last_seen.is_silent(Activity(), start, end, (end - start) // 2)
        ]
        return int(sorted(pauses)[-_USUAL_PAUSES]) if len(pauses) >= _USUAL_PAUSES else 0


def _wait_us(activity: Activity, every_us: int | None = None) -> int:
    least_us = LEAST_WAIT if every_us or activity.rhythm_us else _WAIT_FOR_UNKNOWN_GAP
    return max(activity.silent_after_us(every_us), least_us)


def _reports_without(activity: Activity, noted_us: int, wait_us: int) -> bool:
    """Whether the device has gone on reporting for half its wait since a metric last came."""
    missed_us, gap_us = activity.arrival_us - noted_us, activity.gaps[-1] * SECOND if activity.gaps else 0
    # The first request after a long pause may lack the metric, and the next have it. So only the time before counts.
    return missed_us - gap_us >= wait_us if gap_us >= wait_us // 2 else missed_us >= wait_us // 2


def as_implied(rule: Rule, alert: Alert, device: Device) -> Rule:
    """The rule that a firing alert goes by. For a silence that it still implies, that is a silence rule."""
    silence = alert.condition
    if not (isinstance(silence, Silence) and silence.is_implied and rule.implies_silence):
        return rule
    every_us = device.settings.reports_every_us
    wait_us = max(silence.for_us, Activity().silent_after_us(every_us) if every_us else 0)
    return replace(rule, condition=replace(silence, for_us=wait_us, metric=silence.metric and rule.condition.metric))


def _loudest_first(rule: Rule) -> tuple[object, ...]:
    has_hours = rule.condition.hours is not None
    return rule.severity != "alarm", has_hours, -len(rule.notify), not rule.escalation, not rule.repeat_us, rule.id


def _takes_place(other: Rule, implied: Rule, metric: str | None) -> bool:
    """Whether a silence rule tells of all that an implied one would. One that somebody wrote may wait as they chose."""
    assert isinstance(other.condition, Silence)
    if other.condition.is_implied:
        is_alike = other.condition.metric == implied.condition.metric
        is_alike &= implied.escalation in (None, other.escalation) and implied.repeat_us in (None, other.repeat_us)
    else:
        is_alike = other.condition.metric in (implied.condition.metric, metric)
    return (
        is_alike
        and other.manager_groups == implied.manager_groups
        and other.severity in ("alarm", implied.severity)
        and other.condition.hours in (None, implied.condition.hours)
        and set(other.notify) >= set(implied.notify)
    )
