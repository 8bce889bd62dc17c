"""A quick look at arriving values, so that the readings of a device that is well need not be read back.

It errs towards suspicion: the evaluator, which reads the store, decides.
"""

from collections.abc import Collection, Iterator
from typing import NamedTuple

from sensorday.app.writer import DeviceWrite
from sensorday.domain.activity import Event
from sensorday.domain.alerts.rules import Limit, RuleSet, State
from sensorday.domain.corrections import sent_bounds, valid_units_of_kind
from sensorday.domain.devices import BOOLEAN, TEXT, Metric
from sensorday.storage.ports import Batch
from sensorday.storage.records.alerts import AlertRecords
from sensorday.storage.records.catalog import Profile
from sensorday.storage.records.rules import RuleRecords


class _Plan(NamedTuple):
    """What to look for in one device's items, by attribute."""

    made_from: object
    bounds: tuple[tuple[str, float, float], ...]
    """The least and the greatest stored integer that is surely good."""
    states: tuple[tuple[str, bool | str], ...]
    awaited: tuple[tuple[str, Metric], ...]
    """Of the metrics that silence rules name."""


class Screen:
    def __init__(self, rules: RuleRecords, alerts: AlertRecords) -> None:
        self.rules_us = 0
        self.watched: Collection[str] = ()
        """Devices with a firing alert, whose every reading matters."""
        self._rule_records = rules
        self._alerts = alerts
        self._rules = RuleSet()
        self._plans: dict[str, _Plan] = {}

    async def refresh(self) -> None:
        rules, self.watched = await self._rule_records.cached(), await self._alerts.firing_devices()
        if rules is not self._rules:
            self._rules, self.rules_us, self._plans = rules, rules.changed_us, {}

    def examine(self, write: DeviceWrite, event: Event) -> None:
        """Sets the event's `suspect` and `metrics`."""
        if not self._rules.current:
            return
        plan = self._plans.get(event.device_id)
        if plan is None or plan.made_from is not write.profile.metrics:
            plan = self._plans[event.device_id] = self._plan(write.profile)
        for batch in write.batches.values():
            last = batch.attributes
            for attribute, low, high in plan.bounds:
                if attribute in last and not batch.lies_within(attribute, low, high):
                    event.suspect = True
            for attribute, state in plan.states:
                if attribute in last and state in batch.values_of(attribute):
                    event.suspect = True
            for attribute, metric in plan.awaited:
                if attribute in last and metric.name not in event.metrics and _has_valid(metric, attribute, batch):
                    event.metrics += (metric.name,)

    def _plan(self, profile: Profile) -> _Plan:
        bounds: dict[str, tuple[float, float]] = {}
        states = set()
        for rule in self._rules.covering(profile.device.device_id, profile.device.group):
            condition = rule.condition
            if isinstance(condition, State):
                kind = BOOLEAN if isinstance(condition.equals, bool) else TEXT
                states.add((f"{kind}:{condition.metric}", condition.equals))
                if kind == BOOLEAN:  # Many devices send 0 and 1 for a contact.
                    states.add((f"0:{condition.metric}", condition.equals))
            elif isinstance(condition, Limit) and (metric := profile.metrics.get(condition.metric)):
                for attribute, low, high in _bounds(condition, metric):
                    old_low, old_high = bounds.get(attribute, (low, high))
                    bounds[attribute] = max(low, old_low), min(high, old_high)
        named = (profile.metrics[name] for name in self._rules.silence_since_us if name in profile.metrics)
        awaited = tuple((f"{kind}:{metric.name}", metric) for metric in named for kind in metric.kinds)
        return _Plan(profile.metrics, tuple((name, *pair) for name, pair in bounds.items()), tuple(states), awaited)


def _bounds(limit: Limit, metric: Metric) -> Iterator[tuple[str, float, float]]:
    """The limit in terms of values as they are sent, for each of the metric's scales."""
    for kind in metric.kinds - {TEXT}:
        scale = 0 if kind == BOOLEAN else int(kind)
        yield f"{kind}:{metric.name}", *sent_bounds(metric, limit.below, limit.above, scale)


def _has_valid(metric: Metric, attribute: str, batch: Batch) -> bool:
    valid = valid_units_of_kind(metric, attribute.partition(":")[0])
    return valid is None or any(map(valid.holds, batch.values_of(attribute)))
