"""Which limits a device's readings are held to, and when."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from sensorday.domain.alerts.rules import Limit, Rule, State
from sensorday.domain.times import EARLIEST, LATEST


@dataclass(frozen=True, slots=True)
class Period:
    """From `start_us` up to `end_us`, a rule had this condition and covered the device."""

    rule: Rule
    condition: Limit | State
    start_us: int
    end_us: int = LATEST
    ended_by: str | None = None


@dataclass(frozen=True, slots=True)
class Stay:
    """The device was in this group, or in none, from the end of the stay before up to `end_us`."""

    group: str | None
    end_us: int = LATEST


def periods_of(versions: Sequence[Rule], device_id: str, stays: Iterable[Stay]) -> list[Period]:
    """`versions` are those of all rules. They and the stays come oldest first."""
    periods: list[Period] = []
    start_us = EARLIEST
    for stay in stays:
        for one in _periods_in_group(versions, device_id, stay.group):
            if one.start_us >= stay.end_us or one.end_us <= start_us:
                continue
            is_under_way = one.start_us < start_us
            cut = replace(one, end_us=stay.end_us, ended_by="device left the rule") if one.end_us > stay.end_us else one
            cut = replace(cut, start_us=max(one.start_us, start_us))
            # A rule that covers the device in both groups goes on through the move.
            for earlier in periods if is_under_way else ():
                if (earlier.rule.id, earlier.condition, earlier.end_us) == (one.rule.id, one.condition, start_us):
                    periods.remove(earlier)
                    cut = replace(cut, start_us=earlier.start_us)
                    break
            periods.append(cut)
        start_us = stay.end_us
    return sorted(periods, key=lambda one: (one.rule.created_us, one.rule.id, one.start_us))


def _periods_in_group(versions: Iterable[Rule], device_id: str, group: str | None) -> list[Period]:
    """As if the device had always been in the group.

    The first version of a rule that still exists also applies to the time before it, so that imported history is
    judged. A later change therefore never alters the report of an earlier time.
    """
    periods: list[Period] = []
    current: dict[str, Period] = {}
    seen, deleted = set[str](), set[str]()
    for rule in versions:
        condition, last = rule.condition, current.pop(rule.id, None)
        applies = not rule.deleted and rule.covers(device_id, group)
        if last and applies and last.condition == condition:
            current[rule.id] = replace(last, rule=rule)
            continue
        if last:
            reason = "rule deleted" if rule.deleted else "rule changed" if applies else "device left the rule"
            periods.append(replace(last, end_us=rule.changed_us, ended_by=reason))
        if applies and isinstance(condition, Limit | State):
            current[rule.id] = Period(rule, condition, rule.changed_us if rule.id in seen else EARLIEST)
        (deleted if rule.deleted else seen).add(rule.id)
    return [
        replace(one, start_us=max(one.start_us, one.rule.created_us)) if one.rule.id in deleted else one
        for one in (*periods, *current.values())
    ]
