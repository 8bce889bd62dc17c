"""The checks that the alert job owes: marks that readings have left, and timers for a rule's `for`.

A reading that may change an alert leaves its mark before it is acknowledged. The filter errs towards a mark, since the
alert job decides from the stored readings. A reading that is well leaves none.
"""

import secrets
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import groupby

import msgspec

from sensorday.alerts.evaluation.formula_watch import FormulaWatch, awaited_inputs, formula_watches
from sensorday.alerts.evaluation.history import LOOK_BACK
from sensorday.alerts.records import AlertRecords, RuleRecords
from sensorday.alerts.rules.model import Limit, Rule, RuleSet, Silence, State, as_state
from sensorday.core.devices import BOOLEAN, TEXT, Metric
from sensorday.core.errors import Damaged, shown
from sensorday.core.numbers import Scaled
from sensorday.core.times import DAY, MINUTE, SECOND
from sensorday.fleet.activity import Activity
from sensorday.fleet.catalog import Profile
from sensorday.fleet.last_seen import REQUEST_SECONDS, LastSeen
from sensorday.fleet.problems import Problems
from sensorday.ingest.device_warnings import SlowClocks
from sensorday.ingest.sender import Stored
from sensorday.ingest.writer import DeviceWrite
from sensorday.query.corrections import invalid_values, sent_bounds
from sensorday.store.changes import Changes
from sensorday.store.layout import STORE, read_all
from sensorday.store.ports import Attributes, Batch, Table

ALERT_CHECKS = "#alert-checks"

_SWEPT = (STORE, "rules-applied")

# A reading that arrives this soon is in order, so it is not looked for in the alerts that have ended.
_PROMPT = 5 * SECOND
# A steady lag of this much is a slow clock. Less comes of times that are cut to the minute.
_SLOW = MINUTE


class Check(msgspec.Struct, frozen=True, array_like=True):
    """A reason to evaluate one rule for one device."""

    rule_id: str
    device_id: str
    first_us: int
    last_us: int
    """The times of the readings in question."""
    lag_us: int = 0
    """By how much the device's clock is slow, where that is known."""
    due_us: int = 0
    """For a timer, the service's time at which to check."""


class CheckRecords:
    def __init__(self, table: Table, changes: Changes) -> None:
        self.has_new_marks = False
        """This replica has stored marks since it last read them."""
        self._table = table
        self._changes = changes

    async def add_marks(self, checks: Sequence[Check], now_us: int) -> None:
        prefix = f"mark#{now_us:018}#{secrets.token_hex(6)}"
        await self._table.put([(ALERT_CHECKS, f"{prefix}#{n}", _item(check)) for n, check in enumerate(checks)])
        self.has_new_marks = True

    async def marks(self, limit: int) -> dict[str, Check]:
        """The oldest, by key."""
        self.has_new_marks = False
        page = await self._table.query(ALERT_CHECKS, "mark#", "mark$", limit=limit)
        self.has_new_marks |= page.last_key is not None
        return {key: _check(item) for key, item in page.rows}

    async def delete_marks(self, keys: Sequence[str]) -> None:
        await self._table.delete([(ALERT_CHECKS, key) for key in keys])

    def generation(self) -> int:
        """Rises when a restore may have added timers."""
        return self._changes.generation(ALERT_CHECKS)

    async def timers(self) -> list[Check]:
        return [_check(item) for _, item in await read_all(self._table, ALERT_CHECKS, "timer#", "timer$")]

    async def save_timer(self, timer: Check) -> None:
        await self._table.put([(ALERT_CHECKS, _timer_key(timer), _item(timer))])

    async def delete_timer(self, timer: Check) -> None:
        await self._table.delete([(ALERT_CHECKS, _timer_key(timer))])

    async def swept_us(self) -> int:
        """The rules up to this version have been checked for all their devices."""
        return int((await self._table.get(*_SWEPT) or {}).get("version", 0))

    async def save_swept(self, rules_us: int) -> None:
        await self._table.put([(*_SWEPT, {"version": rules_us})])


def _timer_key(timer: Check) -> str:
    return f"timer#{timer.rule_id}#{timer.device_id}"


def _item(check: Check) -> Attributes:
    return {"check": msgspec.json.encode(check).decode()}


def _check(item: Attributes) -> Check:
    return msgspec.json.decode(item["check"], type=Check)


@dataclass(frozen=True, slots=True)
class _Watch:
    """One attribute of a device's items that a rule judges."""

    rule: Rule
    condition: Limit | State
    """The rule's own, or the state of its `unless`."""
    metric: Metric
    kind: str
    attribute: str
    bounds: tuple[float, float] | None
    """For a limit, the least and the greatest stored integer that is surely good."""

    def is_touched_by(self, batch: Batch) -> bool:
        return self.attribute in batch.attributes


@dataclass(frozen=True, slots=True)
class _Watches:
    """All that the rules mean for one device. It is worked out once, since a batch may hold hundreds of devices."""

    made_from: dict[str, Metric]
    sent: list[_Watch]
    formulas: list[FormulaWatch]
    own: list[_Watch | FormulaWatch]
    flags: list[_Watch | FormulaWatch]
    """The same watches, by whether they are of a rule's own condition or of its `unless`."""
    inputs: list[tuple[str, str, Metric]]
    """The attribute, kind and metric of all that is awaited."""
    awaited: list[tuple[str, list[str]]]
    """See `awaited_inputs`."""

    def rule_ids_with_value(self, write: DeviceWrite) -> set[str]:
        return {one.rule.id for one in self.own if any(map(one.is_touched_by, write.batches.values()))}

    def lone_flags(self, write: DeviceWrite) -> dict[str, int]:
        """The rules for which it has a value of their `unless` alone, each with the longest time that it can excuse."""
        rules = [one.rule for one in self.flags if any(map(one.is_touched_by, write.batches.values()))]
        with_value = self.rule_ids_with_value(write)
        return {
            rule.id: own.unless.at_most_us
            for rule in rules
            if rule.id not in with_value and not isinstance(own := rule.condition, Silence) and own.unless
        }


@dataclass(eq=False)
class RuleFilter:
    _rule_records: RuleRecords
    _alerts: AlertRecords
    _checks: CheckRecords
    _last_seen: LastSeen
    _problems: Problems
    _rules: RuleSet = field(default_factory=RuleSet)
    _watches: dict[str, _Watches] = field(default_factory=dict)
    """By device."""
    _slow_clocks: SlowClocks = field(default_factory=SlowClocks)
    _lags: dict[str, int] = field(default_factory=dict)
    """By device, how old the newest reading of its last request was, where that is a minute or more."""

    async def examine(self, stored: Stored) -> None:
        if stored.sender.copied_from == "backup" or stored.sender.import_id is not None:
            return
        last_seen, is_live = self._last_seen, stored.is_live
        arrival_us = min(stored.arrival_us, last_seen.now_us())
        if is_live:
            for write in stored.writes:
                device_id, lag_us = write.profile.device.device_id, arrival_us - write.newest_us
                change_us = -self._lags.pop(device_id, 0)
                if abs(lag_us) >= _SLOW:
                    self._lags[device_id], change_us = lag_us, change_us + lag_us
                last_seen.change(device_id).note_arrival(arrival_us, change_us)
        else:  # After a crash, what was stored around the last save is taken for an arrival.
            last_seen.save_within(2 * REQUEST_SECONDS)
        try:
            rules = await self._rule_records.cached()
        except Damaged:  # The alert job reports it, and readings must still be taken.
            return
        if rules is not self._rules:
            self._rules, self._watches = rules, {}
        if rules.current and (checks := await self._checks_for(stored, arrival_us)):
            await self._checks.add_marks(checks, arrival_us)

    async def _checks_for(self, stored: Stored, arrival_us: int) -> list[Check]:
        judged, firsts_us = [], {}
        for write in stored.writes:
            watches, device_id = self._watches_of(write.profile), write.profile.device.device_id
            if watches.awaited and stored.is_live:
                _note_values(self._last_seen.change(device_id), watches, write, arrival_us)
            if (maybe_broken := self._judge(watches, write)) is not None:
                judged.append((device_id, write, watches, maybe_broken))
                firsts_us[device_id] = min(write.batches[min(write.batches)].times)
        concerned: Collection[str] = firsts_us
        if judged:
            with suppress(Damaged):
                concerned = await self._alerts.in_alarm_since(firsts_us, arrival_us - _PROMPT)
        checks = []
        for device_id, write, watches, maybe_broken in judged:
            # A good reading matters if it may end an alert, or falls within one that has ended.
            marked_ids = watches.rule_ids_with_value(write) if device_id in concerned else maybe_broken
            last_us = write.newest_us
            if marked_ids or arrival_us - last_us >= _SLOW:
                is_steady = self._slow_clocks.observe(device_id, last_us, arrival_us)
                slow_us = arrival_us - last_us if is_steady and arrival_us - last_us >= _SLOW else 0
                for span in _spans(write) if marked_ids else ():
                    checks += [Check(rule_id, device_id, *span, slow_us) for rule_id in marked_ids]
            # A flag that comes late, and by itself, may change what was made of the values after it.
            if watches.flags and (first_us := firsts_us[device_id]) < arrival_us - _PROMPT:
                for rule_id, at_most_us in watches.lone_flags(write).items():
                    reach_us = max(last_us, min(last_us + at_most_us, arrival_us))
                    checks.append(Check(rule_id, device_id, first_us, reach_us))
        return checks

    def _judge(self, watches: _Watches, write: DeviceWrite) -> set[str] | None:
        """The ids of the rules that the write may break. None if it has nothing that a rule judges."""
        maybe_broken, is_judged = set(), False
        for batch in write.batches.values():
            for watch in watches.sent:
                if watch.attribute in batch.attributes:
                    is_judged = True
                    if self._may_break(watch, batch) and watch.condition is watch.rule.condition:
                        maybe_broken.add(watch.rule.id)
            for formula in watches.formulas:
                if formula.is_touched_by(batch):
                    is_judged = True
                    if formula.condition is formula.rule.condition and formula.may_break(batch):
                        maybe_broken.add(formula.rule.id)
        return maybe_broken if is_judged else None

    def _may_break(self, watch: _Watch, batch: Batch) -> bool:
        """Also gives the device a problem if it sends what the rule could never match."""
        if watch.bounds:
            low, high = watch.bounds
            return not batch.lies_within(watch.attribute, low, high)
        condition, kind, name = watch.condition, watch.kind, shown(watch.metric.name)
        values = [
            value if kind in (TEXT, BOOLEAN) else Scaled(value, int(kind))
            for value in set(batch.values_of(watch.attribute))
        ]
        if not isinstance(condition, State):
            reason = f"a rule has a limit for {name}, which is text; send a number, or give the rule `equals` instead"
            self._problems.note(batch.device_id, "warning", reason)
            return False
        if watch.metric.calibration:
            return True
        if odd := [value for value in values if not condition.can_judge(value)]:
            wanted, sent = (str(one).lower() if type(one) is bool else str(one) for one in (condition.equals, odd[0]))
            reason = (
                f"a rule waits for {name} to be {shown(wanted)}, which it cannot compare with {shown(sent)}; "
                "set the rule's `equals` to the bad value as the device sends it"
            )
            self._problems.note(batch.device_id, "warning", reason)
        return as_state(condition.equals) in map(as_state, values)

    def _watches_of(self, profile: Profile) -> _Watches:
        known = self._watches.get(device_id := profile.device.device_id)
        if known is None or known.made_from is not profile.metrics:
            known = self._watches[device_id] = self._new_watches(profile)
        return known

    def _new_watches(self, profile: Profile) -> _Watches:
        rules = self._rules.covering(profile.device.device_id, profile.device.group)
        watched: list[tuple[Rule, Limit | State]] = []
        for rule in rules:
            if not isinstance(own := rule.condition, Silence):
                watched += [(rule, own), (rule, own.unless.state)] if own.unless else [(rule, own)]
        formulas = list(formula_watches(watched, profile))
        for name in {one.metric for _, one in watched} - {one.condition.metric for one in formulas}:
            if name in profile.metrics and profile.metrics[name].formula:
                reason = f"a rule watches {shown(name)}, whose formula depends on a cycle; change one of its formulas"
                self._problems.note(profile.device.device_id, "warning", reason)
        # A silence rule's metric is noted for the whole fleet, so that it is known when a device joins the rule.
        awaited = awaited_inputs(
            [*self._rules.metric_silences, *(one for one in rules if one.implies_silence)], profile
        )
        metrics = [profile.metrics[name] for name in set(awaited).union(*awaited.values())]
        inputs = [(f"{kind}:{one.name}", kind, one) for one in metrics for kind in one.value_types]
        sent = list(self._sent_watches(watched, profile))
        every: list[_Watch | FormulaWatch] = [*sent, *formulas]
        of_rules = [one for one in every if one.condition is one.rule.condition]
        flags = [one for one in every if one.condition is not one.rule.condition]
        return _Watches(profile.metrics, sent, formulas, of_rules, flags, inputs, list(awaited.items()))

    def _sent_watches(self, watched: list[tuple[Rule, Limit | State]], profile: Profile) -> Iterator[_Watch]:
        for rule, condition in watched:
            metric = profile.metrics.get(condition.metric)
            if metric is None:
                continue
            for kind in metric.value_types:
                bounds = None
                if isinstance(condition, Limit) and kind != TEXT:
                    bounds = sent_bounds(metric, condition.below, condition.above, 0 if kind == BOOLEAN else int(kind))
                elif isinstance(condition, Limit) and len(metric.value_types) > 1:
                    continue  # Ingest warns of text among numbers.
                yield _Watch(rule, condition, metric, kind, f"{kind}:{metric.name}", bounds)


def _note_values(activity: Activity, watches: _Watches, write: DeviceWrite, arrival_us: int) -> None:
    """Notes the arrival for the awaited metrics. A formula was last heard of when the stalest of its inputs was."""
    for batch in write.batches.values():
        for attribute, kind, metric in watches.inputs:
            if attribute in batch.attributes and (not metric.valid or _has_valid(metric, kind, batch)):
                activity.note_value(metric.name, arrival_us)
    for name, inputs in watches.awaited:
        if name not in inputs or name not in activity.metrics:  # Else it was noted above, if it came.
            activity.note_value(name, min(map(activity.heard_us, inputs)))


def _spans(write: DeviceWrite) -> Iterator[tuple[int, int]]:
    """The first and last time of each stretch of its readings. A buffer may be longer than one check reads."""
    for _, group in groupby(sorted(write.batches), lambda day: day * DAY // LOOK_BACK):
        days = list(group)
        yield min(write.batches[days[0]].times), max(write.batches[days[-1]].times)


def _has_valid(metric: Metric, kind: str, batch: Batch) -> bool:
    values = batch.values_of(f"{kind}:{metric.name}")
    return len(invalid_values(metric, kind, values)) < len(values)
