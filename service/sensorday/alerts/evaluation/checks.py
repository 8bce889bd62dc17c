"""The checks that the alert job owes: marks that readings have left, and timers for a rule's `for`.

A reading that may change an alert leaves its mark before it is acknowledged. The filter errs towards a mark, since the
alert job decides from the stored readings. A reading that is well leaves none.
"""

import secrets
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

import msgspec

from sensorday.alerts.evaluation.formula_watch import FormulaWatch, awaited_inputs, formula_watches, note_formulas
from sensorday.alerts.records import AlertRecords, RuleRecords
from sensorday.alerts.rules.model import Condition, Limit, Rule, RuleSet, Silence, State, as_state
from sensorday.core.devices import BOOLEAN, TEXT, Metric
from sensorday.core.errors import Damaged, shown
from sensorday.core.numbers import Scaled
from sensorday.core.times import MINUTE, SECOND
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


class _Watch(NamedTuple):
    """One attribute of a device's items that a rule judges."""

    rule: Rule
    condition: Condition
    """The rule's own, or the state of its `unless`."""
    metric: Metric
    kind: str
    attribute: str
    bounds: tuple[float, float] | None
    """For a limit, the least and the greatest stored integer that is surely good."""


class _Watches(NamedTuple):
    made_from: dict[str, Metric]
    sent: list[_Watch]
    formulas: list[FormulaWatch]
    awaited: dict[str, list[str]]
    """See `awaited_inputs`."""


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

    async def examine(self, stored: Stored) -> None:
        if stored.sender.copied_from == "backup" or stored.sender.import_id is not None:
            return
        last_seen, is_live = self._last_seen, stored.is_live
        arrival_us = min(stored.arrival_us, last_seen.now_us())
        if is_live:
            for write in stored.writes:
                last_seen.change(write.profile.device.device_id).note_arrival(arrival_us)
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
        judged = [(write, *self._judge(write, arrival_us if stored.is_live else 0)) for write in stored.writes]
        judged = [one for one in judged if one[1] or one[3]]
        firsts_us = {one.profile.device.device_id: min(one.batches[min(one.batches)].times) for one, *_ in judged}
        concerned: Collection[str] = firsts_us
        if judged:
            with suppress(Damaged):
                concerned = await self._alerts.in_alarm_since(firsts_us, arrival_us - _PROMPT)
        checks = []
        for write, rule_ids, broken_ids, flagged in judged:
            device_id, last_us = write.profile.device.device_id, write.newest_us
            first_us, lag_us = firsts_us[device_id], arrival_us - last_us
            # A good reading matters if it may end an alert, or falls within one that has ended.
            marked_ids = rule_ids if device_id in concerned else broken_ids
            is_steady = (marked_ids or lag_us >= _SLOW) and self._slow_clocks.observe(device_id, last_us, arrival_us)
            slow_us = lag_us if is_steady and lag_us >= _SLOW else 0
            checks += [Check(rule_id, device_id, first_us, last_us, slow_us) for rule_id in marked_ids]
            # A flag that comes late, and by itself, may change what was made of the values after it.
            for rule_id in flagged.keys() - rule_ids if first_us < arrival_us - _PROMPT else ():
                reach_us = max(last_us, min(last_us + flagged[rule_id], arrival_us))
                checks.append(Check(rule_id, device_id, first_us, reach_us))
        return checks

    def _judge(self, write: DeviceWrite, arrival_us: int) -> tuple[set[str], set[str], dict[str, int]]:
        """The limit and state rules that have a value here, those that a value may break, and those that have a
        value of their `unless`, each with the longest time that it can excuse.

        Given an arrival, it notes that for the metrics which silence rules name.
        """
        profile, device_id = write.profile, write.profile.device.device_id
        known = self._watches.get(device_id)
        if known is None or known.made_from is not profile.metrics:
            known = self._watches[device_id] = self._watches_of(profile)
        rule_ids, broken_ids, flagged = set[str](), set[str](), {}
        for batch in write.batches.values():
            for one in known.formulas:
                if not one.is_touched_by(batch):
                    continue
                if one.excuses_us:
                    flagged[one.rule.id] = one.excuses_us
                else:
                    rule_ids.add(one.rule.id)
                    broken_ids.update([one.rule.id] if one.may_break(batch) else ())
            for watch in known.sent:
                if watch.attribute not in batch.attributes:
                    continue
                condition = watch.rule.condition
                if not isinstance(condition, Silence) and condition.unless and watch.condition is not condition:
                    self._may_break(watch, batch)
                    flagged[watch.rule.id] = condition.unless.at_most_us
                elif not isinstance(condition, Silence):
                    rule_ids.add(watch.rule.id)
                    if self._may_break(watch, batch):
                        broken_ids.add(watch.rule.id)
                elif arrival_us and _has_valid(watch, batch):
                    self._last_seen.change(device_id).note_value(watch.metric.name, arrival_us)
        if arrival_us and known.awaited:
            note_formulas(self._last_seen, device_id, known.awaited)
        return rule_ids, broken_ids, flagged

    def _may_break(self, watch: _Watch, batch: Batch) -> bool:
        """Also gives the device a problem if it sends what the rule could never match."""
        if watch.bounds:
            return not batch.lies_within(watch.attribute, *watch.bounds)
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
        rules = self._rules.covering(profile.device.device_id, profile.device.group)
        # A metric's arrivals are noted for the whole fleet, so that they are known when a device joins the rule.
        watched: list[tuple[Rule, Condition]] = [(rule, rule.condition) for rule in self._rules.metric_silences]
        awaited = awaited_inputs(self._rules.metric_silences, profile)
        for rule in self._rules.metric_silences:
            inputs = awaited.get(rule.condition.metric or "", ())
            watched += [(rule, Silence(rule.condition.for_us, metric=name)) for name in inputs]
        for rule in rules:
            if not isinstance(own := rule.condition, Silence):
                watched += [(rule, own), (rule, own.unless.state)] if own.unless else [(rule, own)]
        sent, formulas = list(self._sent_watches(watched, profile)), list(formula_watches(watched, profile))
        judged = {one.formula.metric.name for one in formulas}
        for name in {one.metric for _, one in watched if not isinstance(one, Silence)} - judged:
            if name in profile.metrics and profile.metrics[name].formula:
                reason = f"a rule watches {shown(name)}, whose formula depends on a cycle; change one of its formulas"
                self._problems.note(profile.device.device_id, "warning", reason)
        return _Watches(profile.metrics, sent, formulas, awaited)

    def _sent_watches(self, watched: list[tuple[Rule, Condition]], profile: Profile) -> Iterator[_Watch]:
        for rule, condition in watched:
            metric = profile.metrics.get(condition.metric or "")
            if metric is None:
                continue
            for kind in metric.value_types:
                bounds = None
                if isinstance(condition, Limit) and kind != TEXT:
                    bounds = sent_bounds(metric, condition.below, condition.above, 0 if kind == BOOLEAN else int(kind))
                elif isinstance(condition, Limit) and len(metric.value_types) > 1:
                    continue  # Ingest warns of text among numbers.
                yield _Watch(rule, condition, metric, kind, f"{kind}:{metric.name}", bounds)


def _has_valid(watch: _Watch, batch: Batch) -> bool:
    values = batch.values_of(watch.attribute) if watch.metric.valid else None
    return values is None or len(invalid_values(watch.metric, watch.kind, values)) < len(values)
