"""How the stored alerts of one rule and device must change to agree with the readings."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from msgspec.structs import replace

from sensorday.alerts.evaluation.excursions import Excursion, Flags
from sensorday.alerts.model import Alert, Notified, alert_id
from sensorday.alerts.rules.model import Limit, Rule
from sensorday.core.frames import Integers
from sensorday.core.numbers import Scaled
from sensorday.core.times import DAY, MINUTE

LATE_TOLD_FOR = DAY
"""An excursion that ended longer ago than this is recorded, and told to nobody."""


@dataclass(frozen=True, slots=True)
class RuleFindings:
    """What a stretch of one device's readings holds for one rule."""

    excursions: list[Excursion]
    pending: Excursion | None
    """The one that the newest readings begin, and that has not yet lasted for the rule's `for`."""
    times: Integers
    bad: Flags
    resolving: Flags


def reconcile(
    rule: Rule, device_id: str, found: RuleFindings, stored: Sequence[Alert], arrived: tuple[int, int], now_us: int
) -> tuple[list[Alert], list[Alert]]:
    """The alerts to raise, and the stored ones as they should be. Stored in that order, a repeat mends a crash.

    `arrived` is the first and last time of the readings that have come. Excursions that ended elsewhere are left
    alone: they are from imports, or from before the rule.
    """
    start_us, end_us = arrived
    standing = [alert for alert in stored if not alert.closed]
    unmatched, matches = _match(found.excursions, standing)

    def is_touched(one: Alert | Excursion | None) -> bool:
        return one is not None and (one.until_us is None or (one.since_us <= end_us and one.until_us >= start_us))

    affected = [alert for alert in standing if is_touched(alert) or is_touched(matches.get(alert.id))]

    raised: list[Alert] = []
    taken = {alert.id for alert in stored}
    for excursion in unmatched:
        since_us, until_us = excursion.since_us, excursion.until_us
        if is_touched(excursion) or any(alert.touches(since_us, until_us) for alert in affected):
            ids = (alert_id(rule.id, device_id, since_us, number) for number in count())
            raised.append(new_alert(next(one for one in ids if one not in taken), rule, device_id, excursion, now_us))
            taken.add(raised[-1].id)

    changed = []
    for alert in affected:
        if not alert.is_firing and alert.condition != rule.condition:
            continue  # History stays as the rule of its day judged it.
        if match := matches.get(alert.id):
            wanted = _follow(alert, rule, match, found, now_us)
        else:
            wanted = _without_excursion(alert, rule, found, arrived, now_us)
        if wanted != alert:
            changed.append(wanted)
    return raised, changed


def new_alert(new_id: str, rule: Rule, device_id: str, excursion: Excursion, now_us: int) -> Alert:
    until_us = excursion.until_us
    return Alert(
        new_id,
        rule.id,
        rule.name,
        rule.condition,
        device_id,
        excursion.since_us,
        excursion.fired_us,
        raised_us=now_us,
        until_us=until_us,
        peak=excursion.peak,
        late=until_us is not None,
        last_value_us=excursion.last_value_us,
        notified=Notified(finished=until_us is not None and now_us - until_us > LATE_TOLD_FOR),
    )


def _match(excursions: Sequence[Excursion], alerts: Sequence[Alert]) -> tuple[list[Excursion], dict[str, Excursion]]:
    """The excursions that have no alert, and the excursion of each alert that has one."""
    left = {excursion.since_us: excursion for excursion in excursions}
    matches = {}
    # An alarm that late readings have split stays with the part that goes on, so that no false recovery is told.
    if excursions and excursions[-1].until_us is None and (firing := [one for one in alerts if one.is_firing]):
        matches[firing[0].id] = left.pop(excursions[-1].since_us)
    # A resolved alert never fires again, so it can only be an excursion that has ended.
    for alert in alerts:
        if alert.id not in matches and alert.since_us in left and left[alert.since_us].until_us is not None:
            matches[alert.id] = left.pop(alert.since_us)
    for alert in alerts:
        if alert.id not in matches:
            # What was dated ahead of the clock counts at its arrival once the device's clock is put back.
            span = replace(alert, since_us=min(alert.since_us, alert.raised_us)) if alert.is_firing else alert
            for one in left.values():
                if one.until_us is not None and span.touches(one.since_us, one.until_us):
                    matches[alert.id] = left.pop(one.since_us)
                    break
    return list(left.values()), matches


def _follow(alert: Alert, rule: Rule, excursion: Excursion, found: RuleFindings, now_us: int) -> Alert:
    until_us, since_us, fired_us, peak = excursion.until_us, excursion.since_us, excursion.fired_us, excursion.peak
    if alert.since_us < since_us == found.times[0] and alert.condition == rule.condition:
        # Its first readings are out of sight: deleted, too old, or not restored yet.
        since_us, fired_us = alert.since_us, alert.fired_us
        if isinstance(alert.condition, Limit) and isinstance(peak, Scaled) and isinstance(alert.peak, Scaled):
            peak = max(alert.peak, peak, key=alert.condition.excess)
    # A logger that uploads its buffer in several requests raises an alert with one and ends it with the next.
    was_over = (
        alert.is_firing and not alert.notified.rounds and until_us is not None and until_us < alert.raised_us - MINUTE
    )
    is_stale = was_over and until_us is not None and now_us - until_us > LATE_TOLD_FOR
    return replace(
        alert,
        rule_name=rule.name,
        condition=rule.condition,
        since_us=since_us,
        fired_us=fired_us,
        until_us=until_us,
        peak=peak,
        last_value_us=excursion.last_value_us and (alert.last_value_us or excursion.last_value_us),
        late=alert.late or was_over,
        notified=Notified(finished=True) if is_stale else alert.notified,
    )


def _without_excursion(alert: Alert, rule: Rule, found: RuleFindings, arrived: tuple[int, int], now_us: int) -> Alert:
    """An alert whose bad readings were deleted, or have just stopped, stays as it is until a good reading comes."""
    times = found.times
    is_disproved = alert.since_us in times
    if alert.condition != rule.condition:
        if is_disproved:
            return alert.close("rule changed", now_us)
    elif alert.last_value_us is not None:  # It stands unless readings turn up for the time in which none came.
        meanwhile = (times >= alert.since_us) & (times < alert.raised_us)
        is_disproved &= bool((meanwhile & (~found.bad | (times > alert.last_value_us))).any())
    if alert.is_firing:
        if not len(times) or not found.resolving[-1]:
            return alert
        good = times[found.resolving]
        later = good[good >= alert.since_us]
        # A device whose clock was put back sends its good readings with times before the alert's.
        if not len(later) and not arrived[0] <= good[-1] <= arrived[1]:
            return alert
        alert = replace(alert, until_us=int(later[0]) if len(later) else alert.since_us)
    return alert.close("withdrawn", now_us) if is_disproved else alert
