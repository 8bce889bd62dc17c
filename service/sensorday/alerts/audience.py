"""Who is told of an alert: those whom its rule and its device's group name, if they are on duty and may see it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field

from msgspec.structs import replace

from sensorday.access.model import Scope
from sensorday.alerts.model import Alert
from sensorday.alerts.rules.model import Rule, RuleSet
from sensorday.core.devices import NO_GROUP, Device, Group
from sensorday.fleet.catalog import Profile
from sensorday.notify.recipients import Directory

Reach = Callable[[tuple[str, ...]], tuple[str, ...]]
"""Gives the users and channels that get a message for these ids."""


def may_see(scope: Scope, alert: Alert, device: Device) -> bool:
    return scope.reaches(device) and alert.since_us >= scope.visible_from(device)


def is_shared(alert: Alert, device: Device) -> bool:
    """Whether the group that the device is in now may see the alert."""
    return device.group is not None and may_see(Scope(groups=(device.group,)), alert, device)


def first_told(rule: Rule, group: Group, directory: Directory, reach: Reach) -> tuple[str, ...]:
    """Who gets an alert's first message. An alarm that would reach nobody, even by escalation, goes to the admins."""
    if rule.severity != "alarm":
        return reach(rule.notify)
    return reach(rule.notify + group.notify) or (() if reach(rule.channel_ids) else directory.admins())


@dataclass(frozen=True, slots=True)
class Audience:
    """As it stands at one moment."""

    directory: Directory
    profiles: Mapping[str, Profile]
    now_us: int
    _addressed: dict[tuple[str, str | None], Rule] = field(default_factory=dict)
    _named: dict[tuple[str, str | None], set[str]] = field(default_factory=dict)

    def addressed(self, rule: Rule, alert: Alert) -> Rule:
        """The rule, naming the very users and channels that are to hear of this alert now.

        So whoever comes on duty is one that it newly names, and is told of an alarm that nobody has acknowledged.
        """
        device = self.profiles[alert.device_id].device
        name, group = (device.group, device.inherits_from) if is_shared(alert, device) else (None, NO_GROUP)
        if (rule.id, name) not in self._addressed:

            def reach(ids: tuple[str, ...]) -> tuple[str, ...]:
                return self.directory.reach(ids, self.now_us, lambda scope: may_see(scope, alert, device))

            escalation = rule.escalation and replace(rule.escalation, notify=reach(rule.escalation.notify))
            first = first_told(rule, group, self.directory, reach)
            self._addressed[rule.id, name] = replace(rule, notify=first, escalation=escalation)
        return self._addressed[rule.id, name]

    def is_outsider(self, recipient_id: str, rules: RuleSet, alert: Alert) -> bool:
        """Whether it is a channel that was told for a group which the device has left, or which no longer names it."""
        device = self.profiles[alert.device_id].device
        if (key := (alert.rule_id, device.group)) not in self._named:
            named = [one for rule in rules.versions if rule.id == alert.rule_id for one in rule.channel_ids]
            self._named[key] = self.directory.members([*named, *device.inherits_from.notify])
        return recipient_id in self.directory.channels and recipient_id not in self._named[key]
