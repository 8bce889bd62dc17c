"""Which limits a device's readings are held to, and when."""

from collections.abc import Iterable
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


def periods_of(versions: Iterable[Rule], device_id: str, group: str | None) -> list[Period]:
    """`versions` are those of all rules, oldest first.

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
    return sorted(
        (
            replace(one, start_us=max(one.start_us, one.rule.created_us)) if one.rule.id in deleted else one
            for one in (*periods, *current.values())
        ),
        key=lambda one: (one.rule.created_us, one.rule.id, one.start_us),
    )
