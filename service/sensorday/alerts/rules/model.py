"""An alert rule: which devices, what condition, and whom to tell."""

from collections.abc import Sequence
from contextlib import suppress
from fractions import Fraction
from functools import cached_property
from typing import Literal

import msgspec

from sensorday.access.model import WHOLE_FLEET, Scope
from sensorday.core.devices import Device
from sensorday.core.errors import Invalid
from sensorday.core.hours import Hours
from sensorday.core.numbers import Scaled, fraction, parse_number
from sensorday.core.readings import Value

Severity = Literal["alarm", "warning"]

_STATE_WORDS = {"true": 1, "on": 1, "yes": 1, "false": 0, "off": 0, "no": 0}


class Unless(msgspec.Struct, frozen=True):
    """While a flag has this value, and for the grace after it, time does not count towards an alert."""

    metric: str
    equals: bool | str
    grace_us: int
    at_most_us: int
    """At a stretch, the grace included."""

    @property
    def state(self) -> "State":
        return State(self.metric, self.equals)


class Limit(msgspec.Struct, frozen=True, tag="limit"):
    """A number must stay from `below` to `above`, both included."""

    metric: str
    above: Scaled | None = None
    below: Scaled | None = None
    for_us: int = 0
    hysteresis: Scaled = Scaled(0, 0)
    hours: Hours | None = None
    unless: Unless | None = None

    def excess(self, value: Scaled) -> Fraction:
        """How far the value lies outside the limit. Zero or less: it is good."""
        over = [] if self.above is None else [fraction(value) - fraction(self.above)]
        under = [] if self.below is None else [fraction(self.below) - fraction(value)]
        return max(over + under)


class State(msgspec.Struct, frozen=True, tag="state"):
    """A value must not be `equals`. A value holds until the next."""

    metric: str
    equals: bool | str
    for_us: int = 0
    hours: Hours | None = None
    unless: Unless | None = None

    def can_judge(self, value: Value) -> bool:
        """Whether a device that sends this value seems to tell its states in the same terms as the rule."""
        wanted, sent = as_state(self.equals), as_state(value)
        if isinstance(self.equals, bool):
            return sent in (0, 1)
        return isinstance(value, str) or not isinstance(wanted, str)


def as_state(value: Value) -> Fraction | int | str:
    """Equal for values that tell the same state: text in any case, a number in any spelling, and true, 1 and "ON"."""
    if not isinstance(value, str):
        return fraction(value) if isinstance(value, Scaled) else int(value)
    text = value.strip().casefold()
    with suppress(Invalid):
        return fraction(parse_number(text))
    return _STATE_WORDS.get(text, text)


class Silence(msgspec.Struct, frozen=True, tag="silence"):
    """Something must arrive every `for_us`: any reading, or a valid value of `metric`."""

    for_us: int
    metric: str | None = None
    hours: Hours | None = None
    is_implied: bool = False
    """It is that of an alert which a limit or state rule raised, because no values came."""


Condition = Limit | State | Silence


class Escalation(msgspec.Struct, frozen=True):
    after_us: int
    notify: tuple[str, ...]


class Rule(msgspec.Struct, frozen=True):
    """One version of a rule. With neither `device_id` nor `group` it covers the whole fleet."""

    id: str
    name: str
    condition: Condition
    device_id: str | None = None
    group: str | tuple[str, ...] | None = None
    """One group or a list of them, as it was given."""
    excepted: tuple[str, ...] = ()
    notify: tuple[str, ...] = ()
    """Channel ids."""
    repeat_us: int | None = None
    escalation: Escalation | None = None
    created_us: int = 0
    changed_us: int = 0
    """When this version came into force."""
    deleted: bool = False
    """This version is the record of the rule's deletion."""
    severity: Severity = "alarm"
    manager_groups: tuple[str, ...] = ()
    """Those of the manager who made it. Empty for the firm's own rules, which only an admin may change."""
    ignores_silence: bool = False

    @property
    def implies_silence(self) -> bool:
        """Whether it is a limit or state rule that also fires when a device stops sending."""
        return not (self.ignores_silence or isinstance(self.condition, Silence))

    @property
    def identity(self) -> tuple[str, int]:
        """The same in all its versions, and another for a rule that is given its id after it has been deleted."""
        return self.id, self.created_us

    @property
    def groups(self) -> tuple[str, ...]:
        return (self.group,) if isinstance(self.group, str) else self.group or ()

    @property
    def scope(self) -> Scope:
        """A group's rule, like its tokens, sees nothing of a device from before it was moved in, or after it left."""
        if self.device_id and self.manager_groups:  # It goes where the device does, and sees what its customer may.
            return Scope(device_id=self.device_id, groups=self.manager_groups)
        return Scope(groups=self.groups) if self.group else WHOLE_FLEET

    def covers(self, device_id: str, group: str | None) -> bool:
        is_member = self.group is None or group in self.groups
        return self.device_id in (None, device_id) and is_member and device_id not in self.excepted

    @property
    def channel_ids(self) -> tuple[str, ...]:
        return self.notify + (self.escalation.notify if self.escalation else ())


class RuleSet:
    """Every version of every rule, with those in force indexed by what they cover."""

    def __init__(self, versions: Sequence[Rule] = ()) -> None:
        self.versions = versions
        """Oldest first."""
        self.changed_us = versions[-1].changed_us if versions else 0
        """Rises with every change, so it serves as the version of the whole set."""
        self.current = {rule.id: rule for rule in {rule.id: rule for rule in versions}.values() if not rule.deleted}

    def with_version(self, rule: Rule) -> "RuleSet":
        """Without going through the earlier versions again. The indexes are built when they are first used."""
        later = RuleSet([rule])
        later.versions, later.current = [*self.versions, rule], self.current | later.current
        if rule.deleted:
            later.current.pop(rule.id, None)
        return later

    @cached_property
    def metric_silences(self) -> list[Rule]:
        """One rule for each metric that a silence rule names."""
        silences = (rule for rule in self.current.values() if isinstance(rule.condition, Silence))
        return list({rule.condition.metric: rule for rule in silences if rule.condition.metric}.values())

    @cached_property
    def silence_since_us(self) -> dict[str | None, int]:
        """For each metric that a silence rule names, or None, since when one has without a break."""
        named: dict[str, tuple[str | None, int]] = {}
        for rule in self.versions:
            if rule.deleted or not isinstance(rule.condition, Silence):
                named.pop(rule.id, None)
            elif rule.id not in named or named[rule.id][0] != rule.condition.metric:
                named[rule.id] = rule.condition.metric, rule.changed_us
        earliest: dict[str | None, int] = {}
        for metric, since_us in named.values():
            earliest[metric] = min(since_us, earliest.get(metric, since_us))
        return earliest

    @cached_property
    def _by_scope(self) -> dict[tuple[str | None, str | None], list[Rule]]:
        by_scope: dict[tuple[str | None, str | None], list[Rule]] = {}
        for rule in self.current.values():
            for group in rule.groups or [None]:
                by_scope.setdefault((rule.device_id, group), []).append(rule)
        return by_scope

    def limits(self, device_id: str, group: str | None) -> list[Limit]:
        return [rule.condition for rule in self.covering(device_id, group) if isinstance(rule.condition, Limit)]

    def primary(self, device: Device) -> tuple[str, ...]:
        """The metrics that are shown first: as they were set, or else those that an alarm rule watches."""
        rules = self.covering(device.device_id, device.group)
        watched = (rule.condition.metric for rule in rules if rule.severity == "alarm")
        return device.settings.primary or tuple(sorted(set(filter(None, watched))))

    def covering(self, device_id: str, group: str | None) -> list[Rule]:
        scopes = dict.fromkeys([(None, None), (None, group), (device_id, None)])
        return [rule for scope in scopes for rule in self._by_scope.get(scope, ()) if device_id not in rule.excepted]
