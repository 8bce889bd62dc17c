"""How the stored alerts of one rule and device must change to agree with the readings."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count

from msgspec.structs import replace

from sensorday.domain.alerts.alert import Alert, Notified, alert_id
from sensorday.domain.alerts.excursions import Excursion
from sensorday.domain.alerts.rules import Rule
from sensorday.domain.frames import Integers
from sensorday.domain.times import DAY, MINUTE

LATE_TOLD_FOR = DAY
"""An excursion that ended longer ago than this is recorded, and told to nobody."""


@dataclass(frozen=True, slots=True)
class Evaluation:
    """What a stretch of one device's readings holds for one rule."""

    excursions: Sequence[Excursion]
    times: Integers
    resolving_times: Integers
    """The times of those readings that would resolve an alert."""
    due_us: int | None = None
    """When a state that is being held will fire."""


def reconcile(
    rule: Rule, device_id: str, found: Evaluation, stored: Sequence[Alert], arrived: tuple[int, int], now_us: int
) -> tuple[list[Alert], list[Alert]]:
    """The alerts to raise, and the stored ones as they should be. Stored in that order, a repeat mends a crash.

    `arrived` is the first and last time of the readings that have come. Excursions elsewhere are left alone: they are
    from imports, or from before the rule.
    """
    start_us, end_us = arrived
    affected = [alert for alert in stored if not alert.closed and (alert.is_firing or alert.touches(start_us, end_us))]
    unmatched, matches = _match(found.excursions, [alert for alert in stored if not alert.closed])

    raised: list[Alert] = []
    taken = {alert.id for alert in stored}
    for excursion in unmatched:
        since_us, until_us = excursion.since_us, excursion.until_us
        is_new = since_us <= end_us and (until_us is None or until_us >= start_us)
        if is_new or any(alert.touches(since_us, until_us) for alert in affected):
            ids = (alert_id(rule.id, device_id, since_us, number) for number in count())
            raised.append(new_alert(next(one for one in ids if one not in taken), rule, device_id, excursion, now_us))
            taken.add(raised[-1].id)

    changed = []
    for alert in affected:
        if not alert.is_firing and alert.condition != rule.condition:
            continue  # History stays as the rule of its day judged it.
        match = matches.get(alert.id)
        wanted = _follow(alert, rule, match, now_us) if match else _without_excursion(alert, rule, found, now_us)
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
            for one in left.values():
                if one.until_us is not None and alert.touches(one.since_us, one.until_us):
                    matches[alert.id] = left.pop(one.since_us)
                    break
    return list(left.values()), matches


def _follow(alert: Alert, rule: Rule, excursion: Excursion, now_us: int) -> Alert:
    until_us = excursion.until_us
    # A logger that uploads its buffer in several requests raises an alert with one and ends it with the next.
    was_over = (
        alert.is_firing and not alert.notified.rounds and until_us is not None and until_us < alert.raised_us - MINUTE
    )
    is_stale = was_over and until_us is not None and now_us - until_us > LATE_TOLD_FOR
    return replace(
        alert,
        rule_name=rule.name,
        condition=rule.condition,
        since_us=excursion.since_us,
        fired_us=excursion.fired_us,
        until_us=until_us,
        peak=excursion.peak,
        late=alert.late or was_over,
        notified=Notified(finished=True) if is_stale else alert.notified,
    )


def _without_excursion(alert: Alert, rule: Rule, found: Evaluation, now_us: int) -> Alert:
    """Only a good reading ends an alert. One whose bad readings were deleted, or have just stopped, stays as it is."""
    has_its_readings = alert.since_us in found.times and alert.condition == rule.condition
    if not alert.is_firing:
        return alert.close("withdrawn", now_us) if has_its_readings else alert
    good = found.resolving_times
    if not len(good) or good[-1] != found.times[-1]:
        return alert
    if alert.condition != rule.condition:
        return alert.close("rule changed", now_us)
    # A device whose clock was put back sends its good readings with times before the alert's.
    later = good[good > alert.since_us]
    ended = replace(alert, until_us=int(later[0]) if len(later) else alert.since_us)
    return ended.close("withdrawn", now_us) if has_its_readings else ended
