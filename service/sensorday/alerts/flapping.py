"""A device that goes in and out of alarm: one message says so, and the next says how it has settled.

The alert whose message said so stays open until then, with the reminders and the escalation of one that is firing. The
latest stays open too, and takes them over if it lasts. The alerts between are told to nobody.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass

from msgspec.structs import replace

from sensorday.alerts.model import Alert, Event, Notification
from sensorday.core.times import MINUTE

FLAPPING_WITHIN = 30 * MINUTE
ALERTS_BEFORE_FLAPPING = 3
SETTLES_IN = 10 * MINUTE
"""How long the device must stay good, or bad."""


def is_flapping(alert: Alert, others: Iterable[Alert]) -> bool:
    """Whether it is the fourth in a short time. `others` are of its device, and have ended."""
    earlier = (one for one in others if one.topic == alert.topic and not one.closed)
    recent_us = alert.raised_us - FLAPPING_WITHIN
    return sum(recent_us <= one.fired_us < alert.fired_us for one in earlier) >= ALERTS_BEFORE_FLAPPING


def _is_unsettled(alert: Alert, now_us: int) -> bool:
    """By the service's clock, from when it last saw the alert begin or end."""
    lasted_us = 0 if alert.until_us is None or alert.late else alert.until_us - alert.fired_us
    steady_us = max(lasted_us, abs(now_us - alert.raised_us - lasted_us))
    return alert.flapping and not alert.closed and steady_us < SETTLES_IN


@dataclass(frozen=True, slots=True)
class _Spell:
    """One rule and device from the first of their alerts that flaps."""

    first: Alert
    latest: Alert


class Flapping:
    def __init__(
        self, open_alerts: Iterable[Alert], due_alone: Callable[[Alert], Notification | None], now_us: int
    ) -> None:
        """`due_alone` gives what would be told of an alert if it were the only one."""
        self._due_alone = due_alone
        self._now_us = now_us
        by_topic: dict[str, list[Alert]] = {}
        for alert in open_alerts:
            by_topic.setdefault(alert.topic, []).append(alert)
        self._spells = {topic: spell for topic, alerts in by_topic.items() if (spell := self._spell_of(alerts))}

    def _spell_of(self, alerts: Sequence[Alert]) -> _Spell | None:
        begun = (one for one in alerts if one.notified.flapping)
        new = (one for one in alerts if not one.notified.rounds and _is_unsettled(one, self._now_us))
        if first := next(begun, None) or min(new, key=lambda one: one.fired_us, default=None):
            return _Spell(first, max(alerts, key=lambda one: (one.is_firing, one.fired_us)))
        return None

    def _is_over(self, spell: _Spell) -> bool:
        """It also ends when an alarm is for someone who has not heard of it, such as the next person on duty."""
        first, latest = spell.first, spell.latest
        due = self._due_alone(latest) if first.notified.flapping and latest.is_firing and latest is not first else None
        is_for_others = due is not None and not set(due.channels) <= set(first.notified.channels)
        return is_for_others or not _is_unsettled(latest, self._now_us)

    def due(self, alert: Alert) -> Notification | None:
        due, spell = self._due_alone(alert), self._spells.get(alert.topic)
        if spell is None or not alert.is_open:
            return due
        is_settled = self._is_over(spell)
        if alert.id == spell.first.id:
            if alert.notified.flapping and not is_settled:
                return self._due_alone(replace(alert, until_us=None))
            return _of_first(alert, due, is_settled)
        if due is None or alert.notified.rounds or not alert.flapping or alert.fired_us < spell.first.fired_us:
            return due
        if not spell.first.notified.flapping:  # Whether that is told decides what is left to tell of this one.
            return None
        if alert.id != spell.latest.id:
            is_brief = alert.until_us is not None and alert.until_us - alert.fired_us < SETTLES_IN
            return _told(alert, due, due.event, ()) if is_brief else due
        if not is_settled:
            return None
        if alert.is_firing:
            return _taken_over(spell.first, due)
        if not (due.channels or alert.closed):
            return due
        return _told(alert, due, "closed" if alert.closed else "resolved", spell.first.notified.channels)


def _of_first(alert: Alert, due: Notification | None, is_settled: bool) -> Notification | None:
    if not alert.notified.flapping:
        if due is None or not due.channels or is_settled:
            return due
        return Notification(alert.id, "flapping", due.channels, replace(due.notified, flapping=True, finished=False))
    if due or not alert.is_firing:
        return due and replace(due, notified=replace(due.notified, flapping=False))
    notified = replace(alert.notified, rounds=alert.notified.rounds + 1, flapping=False)
    return Notification(alert.id, "settled", notified.channels, notified)


def _taken_over(first: Alert, due: Notification) -> Notification:
    """The time until an escalation does not begin anew. One that is past is made again, for this alert."""
    is_unheeded = first.acknowledged_us is None
    return replace(due, notified=replace(due.notified, first_us=first.notified.first_us)) if is_unheeded else due


def _told(alert: Alert, due: Notification, event: Event, channels: tuple[str, ...]) -> Notification:
    return Notification(alert.id, event, channels, replace(due.notified, channels=channels))
