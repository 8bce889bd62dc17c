"""Who is told of an alert, and when."""

from collections.abc import Iterable
from typing import Literal

import msgspec

from sensorday.domain.alerts.alert import Alert, Notified
from sensorday.domain.alerts.rules import Rule

Event = Literal["firing", "escalated", "repeat", "late", "resolved", "closed"]


class Notice(msgspec.Struct, frozen=True, array_like=True):
    """One round of telling of one alert."""

    alert_id: str
    event: Event
    channels: tuple[str, ...]
    notified: Notified
    """What the alert records once the messages are stored."""


def due_notice(alert: Alert, rule: Rule | None, now_us: int, *, muted: bool) -> Notice | None:
    """What there is to tell now. A notice without channels only records that nothing will be."""
    told = alert.notified

    def notice(event: Event, channels: Iterable[str], *, escalated: bool = told.escalated) -> Notice:
        chosen = tuple(dict.fromkeys(channels))
        every = tuple(dict.fromkeys(told.channels + chosen))
        first_us = told.first_us if told.rounds else now_us
        return Notice(
            alert.id, event, chosen, Notified(told.rounds + 1, every, first_us, now_us, escalated, not alert.is_firing)
        )

    if not alert.is_open:
        return None
    if not alert.is_firing and not told.rounds:
        return notice("late", () if muted or alert.closed or rule is None else rule.notify)
    if muted:
        return None
    if not alert.is_firing:
        return notice("closed" if alert.closed else "resolved", told.channels)
    if rule is None:
        return None
    if not told.rounds:
        return notice("firing", rule.notify)
    if alert.acknowledged_us is not None:
        return None
    if added := [channel for channel in rule.notify if channel not in told.channels]:
        return notice("firing", added)
    # The distance, not the difference: after the clock was set back, a reminder comes early rather than never.
    if rule.escalation and not told.escalated and abs(now_us - told.first_us) >= rule.escalation.after_us:
        reminded = rule.notify if rule.repeat_us and abs(now_us - told.last_us) >= rule.repeat_us else ()
        escalation = notice("escalated", rule.escalation.notify + reminded, escalated=True)
        last_us = now_us if reminded else told.last_us
        return msgspec.structs.replace(
            escalation, notified=msgspec.structs.replace(escalation.notified, last_us=last_us)
        )
    if rule.repeat_us and abs(now_us - told.last_us) >= rule.repeat_us:
        return notice("repeat", rule.channel_ids if told.escalated else rule.notify)
    return None
