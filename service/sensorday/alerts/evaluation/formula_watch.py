"""What arriving readings mean for the rules on a device's formulas."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

from sensorday.alerts.rules.model import Limit, Rule, State
from sensorday.core.devices import Metric
from sensorday.core.frames import metric_of
from sensorday.fleet.catalog import Profile
from sensorday.fleet.formulas import Formula, formulas_of
from sensorday.query.corrections import Corrections, correct, corrections_of, ended_at_swaps, sent_bounds
from sensorday.query.formulas.columns import calculate, lacking_inputs
from sensorday.store.codec.items import from_rows
from sensorday.store.ports import SMALL_ITEMS, Batch


@dataclass(frozen=True, slots=True)
class FormulaWatch:
    rule: Rule
    condition: Limit | State
    """The rule's own, or the state of its `unless`."""
    formula: Formula
    _formulas: dict[str, Formula]
    _corrections: Corrections

    def is_touched_by(self, batch: Batch) -> bool:
        return not {*self.formula.inputs, *self.formula.parts}.isdisjoint(map(metric_of, batch.attributes))

    def may_break(self, batch: Batch) -> bool:
        """False only where a few readings have all the inputs themselves, and give values within the rule's limits."""
        condition, name = self.condition, self.formula.metric.name
        if not isinstance(condition, Limit) or len(batch.times) > SMALL_ITEMS:
            return True
        frame = correct(self._corrections, from_rows([item[1:] for item in batch.items]))
        if lacking_inputs([self.formula], frame):
            return True
        if (found := calculate(self._formulas, [name], frame, {}).numbers().get(name)) is None:
            return not self.formula.parts.isdisjoint(frame.numbers())  # The device may send a part itself.
        low, high = sent_bounds(Metric(name), condition.below, condition.above, found.scale)
        return not low <= int(found.units.min()) <= int(found.units.max()) <= high


def formula_watches(watched: Iterable[tuple[Rule, Limit | State]], profile: Profile) -> Iterator[FormulaWatch]:
    """An input may be one that only another replica has met so far."""
    if not any(one.formula for one in profile.metrics.values()):
        return
    metrics = {name: ended_at_swaps(one, profile.device.swaps_us) for name, one in profile.metrics.items()}
    formulas, corrections = formulas_of(metrics, with_idle=True), corrections_of(metrics.values())
    for rule, condition in watched:
        if condition.metric in formulas:
            yield FormulaWatch(rule, condition, formulas[condition.metric], formulas, corrections)


def awaited_inputs(rules: Iterable[Rule], profile: Profile) -> dict[str, list[str]]:
    """For each of these rules' metrics that the device has, what must keep coming: itself, or a formula's inputs.

    A state may be reported only when it changes, so it counts only where all inputs are states.
    """
    formulas, names = formulas_of(profile.metrics), {rule.condition.metric for rule in rules}
    found = {name: [name] for name, metric in profile.metrics.items() if name in names and metric.value_types}
    for name in formulas.keys() & names:
        inputs = formulas[name].inputs
        found[name] = [one for one in inputs if profile.metrics[one].effective_kind != "state"] or list(inputs)
    return found
