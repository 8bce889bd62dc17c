"""Who is told of what in one group, worked out in the same way as for a real alarm."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Annotated

from sensorday.access.model import Scope
from sensorday.alerts.audience import first_told
from sensorday.alerts.records import RuleRecords
from sensorday.alerts.rules.model import Rule
from sensorday.core.answers import Answer, DurationText, about
from sensorday.core.devices import Device, Group
from sensorday.core.errors import amount, shown
from sensorday.core.times import format_duration
from sensorday.fleet.catalog import Catalog
from sensorday.notify.delivery import Delivery
from sensorday.notify.recipients import Recipients, RecipientState

_NAMED_DEVICES = 5

Told = Annotated[list[RecipientState], about("Those who would get a message now.")]


class EscalationOverview(Answer):
    after: DurationText
    told: Told


class RuleOverview(Answer):
    id: str
    name: str
    severity: str
    devices: Annotated[int, about("How many of the group's devices it watches.")]
    told: Told
    escalate: EscalationOverview | None


class ScheduleOverview(Answer):
    id: str
    name: str
    told: Told


class RotaOverview(Answer):
    rota: RecipientState
    on_duty: Told


class GroupOverview(Answer):
    group: str
    notify: Annotated[list[RecipientState], about("Those that the group's own `notify` names.")]
    rules: list[RuleOverview]
    schedules: list[ScheduleOverview]
    rotas: Annotated[list[RotaOverview], about("Those that any of the above name.")]
    warnings: Annotated[list[str], about("Where nobody would be told, and why.")]


@dataclass(eq=False)
class Overviews:
    _rules: RuleRecords
    _catalog: Catalog
    _recipients: Recipients
    _delivery: Delivery
    _clock: Callable[[], int]

    async def of(self, group: Group, viewer: Scope) -> GroupOverview:
        directory, problems = await self._recipients.directory(), await self._delivery.problems()
        rule_set, now_us = await self._rules.cached(), self._clock()

        def states(ids: Iterable[str]) -> list[RecipientState]:
            return [RecipientState.of(found, viewer, problems) for one in ids if (found := directory.get(one))]

        def reach(ids: Iterable[str]) -> tuple[str, ...]:
            return directory.reach(ids, now_us, lambda scope: scope.has_group(group.name))

        def told(ids: Iterable[str]) -> list[RecipientState]:
            return states(reach(ids))

        devices = [one for one in await self._catalog.all_devices() if one.group == group.name and not one.retired_us]
        counts, unwatched = {rule.id: 0 for rule in rule_set.covering("", group.name)}, []
        for device in devices:
            covering = rule_set.covering(device.device_id, group.name)
            counts |= {rule.id: counts.get(rule.id, 0) + 1 for rule in covering}
            unwatched += [] if any(rule.severity == "alarm" for rule in covering) else [device]
        rules = [rule_set.current[key] for key, count in counts.items() if count or not devices]

        def rule_overview(rule: Rule) -> RuleOverview:
            later = rule.escalation
            escalate = EscalationOverview(format_duration(later.after_us), told(later.notify)) if later else None
            first = states(first_told(rule, group, directory, reach))
            return RuleOverview(rule.id, rule.name, rule.severity, counts[rule.id], first, escalate)

        uses = [use for use in await self._recipients.all_uses() if use.kind == "schedule" and group.name in use.groups]
        named = [*group.notify, *(one for rule in rules for one in rule.channel_ids)]
        named += [one for use in uses for one in use.recipients]
        rotas = [key for key, channel in directory.channels.items() if channel.rota and key in named]
        overview = GroupOverview(
            group.name,
            states(group.notify),
            sorted(map(rule_overview, rules), key=lambda one: (one.severity, one.name.casefold())),
            [ScheduleOverview(use.id, use.name, told(use.recipients)) for use in uses],
            [RotaOverview(states([key])[0], told([key])) for key in rotas],
            [],
        )
        outsiders = states(one for one in group.notify if one in directory.users and not told([one]))
        overview.warnings += _warnings(overview, unwatched, outsiders)
        return overview


def _warnings(overview: GroupOverview, unwatched: Sequence[Device], outsiders: list[RecipientState]) -> Iterator[str]:
    if unwatched:
        names = ", ".join(shown(one.name or one.device_id) for one in unwatched[:_NAMED_DEVICES])
        more = " and others" if len(unwatched) > _NAMED_DEVICES else ""
        yield f"no alarm rule watches {amount(len(unwatched), 'device')}: {names}{more}"
    matters = [(f"the alarm {shown(one.name)}", one.told) for one in overview.rules if one.severity == "alarm"]
    matters += [(f"the escalation of {shown(one.name)}", one.escalate.told) for one in overview.rules if one.escalate]
    matters += [(f"the schedule {shown(one.name)}", one.told) for one in overview.schedules]
    for matter, told in matters:
        if not told:
            yield f"nobody is told of {matter}"
        elif all(one.problem for one in told):
            yield f"{matter} would reach nobody: {told[0].problem}"
    for one in outsiders:
        yield f"{shown(one.name) if one.name else 'a person'} is named, but may not see this group and is told nothing"
