"""Which limits a device's readings are held to, and when."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from sensorday.alerts.rules.model import Limit, Rule, State
from sensorday.core.numbers import fraction
from sensorday.core.times import EARLIEST, HOUR, LATEST

_CORRECTED_WITHIN = HOUR


@dataclass(frozen=True, slots=True)
class Period:
    """From `start_us` up to `end_us`, a rule had this condition and covered the device."""

    rule: Rule
    condition: Limit | State
    start_us: int
    end_us: int = LATEST
    ended_by: str | None = None


@dataclass(frozen=True, slots=True)
class Membership:
    """The device was in this group, or in none, from the end of the one before up to `end_us`."""

    group: str | None
    end_us: int = LATEST


def periods_of(versions: Sequence[Rule], device_id: str, groups: Iterable[Membership]) -> list[Period]:
    """`versions` are those of all rules. They and the groups come oldest first."""
    periods: list[Period] = []
    start_us = EARLIEST
    for stay in groups:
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


def _periods_in_group(versions: Sequence[Rule], device_id: str, group: str | None) -> list[Period]:
    """As if the device had always been in the group.

    The first version of a rule that still exists also applies to the time before it, so that imported history is
    judged. A later change therefore never cleans up the report of an earlier time.
    """
    periods: list[Period] = []
    current: dict[str, Period] = {}
    seen, deleted = set[str](), set[str]()
    for rule in _without_slips(versions):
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


def _without_slips(versions: Sequence[Rule]) -> list[Rule]:
    """A change in a rule's first hour corrects it from the start, unless that would loosen it."""
    kept: dict[str, list[Rule]] = {}
    for rule in versions:
        earlier = kept.setdefault(rule.id, [])
        is_early = not rule.deleted and rule.changed_us - rule.created_us < _CORRECTED_WITHIN
        if earlier and is_early and not _loosens(earlier[0], rule):
            earlier[:] = [structs.replace(rule, changed_us=earlier[0].changed_us)]
        else:
            earlier.append(rule)
    return [rule for of_one_rule in kept.values() for rule in of_one_rule]


def _loosens(first: Rule, later: Rule) -> bool:
    """Another metric, text or device is taken for the correction of a misspelt one."""
    old, new = first.condition, later.condition
    if old.metric != new.metric:
        return False
    is_wider = isinstance(old, Limit) and isinstance(new, Limit) and not _lies_within(new, old)
    has_fewer_hours = new.hours not in (None, old.hours)
    return is_wider or has_fewer_hours or new.for_us > old.for_us or not set(later.excepted) <= set(first.excepted)


def _lies_within(inner: Limit, outer: Limit) -> bool:
    top = outer.above is None or (inner.above is not None and fraction(inner.above) <= fraction(outer.above))
    bottom = outer.below is None or (inner.below is not None and fraction(inner.below) >= fraction(outer.below))
    return top and bottom
