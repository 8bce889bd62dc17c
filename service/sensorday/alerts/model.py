"""An alert, a mute, and who gets a message about an alert, and when."""

from collections.abc import Iterable
from hashlib import blake2b
from typing import Literal

import msgspec
from msgspec.structs import replace

from sensorday.alerts.rules.model import Condition, Rule, Severity, Silence
from sensorday.core.readings import Value
from sensorday.core.times import CLOCK_TOLERANCE, DAY, SECOND, to_datetime

Closing = Literal[
    "rule deleted",
    "rule changed",
    "device deleted",
    "device retired",
    "device left the rule",
    "device changed hands",
    "withdrawn",
]
"""Why an alert ended without a good reading. It is withdrawn when readings that came later show there was none."""

Event = Literal[
    "firing", "flapping", "settled", "unmuted", "escalated", "repeat", "late", "muted", "resolved", "closed"
]

# An alarm that fired this shortly before a mute was still waiting for its message to be made.
_MESSAGE_DELAY = 10 * SECOND
# A muted excursion that is uploaded later than this is told.
_EARLIER_MUTES_KEPT = 31 * DAY
_MAX_EARLIER_MUTES = 100


class AlertNote(msgspec.Struct, frozen=True):
    at_us: int
    by: str | None
    """The name of the token."""
    text: str


class Notified(msgspec.Struct, frozen=True, omit_defaults=True):
    """The messages that have been stored for an alert. What is due follows from this and the alert's state."""

    rounds: int = 0
    channels: tuple[str, ...] = ()
    first_us: int = 0
    last_us: int = 0
    escalated: bool = False
    finished: bool = False
    """Nothing more will be sent."""
    mute_state: int = 0
    """That of the device's mute at the last message."""
    flapping: bool = False
    """A message has said that the device is flapping, and none yet how that ended."""


class Receipt(msgspec.Struct, frozen=True):
    """That a channel's service, or the mail server for a user, took a message about an alert."""

    recipient_id: str
    name: str
    is_user: bool
    groups: tuple[str, ...]
    """The user's at that time, which decide who may learn the name."""
    at_us: int


class Alert(msgspec.Struct, frozen=True, omit_defaults=True):
    id: str
    rule_id: str
    rule_name: str
    condition: Condition
    device_id: str
    since_us: int
    """The first bad reading, or the last arrival."""
    fired_us: int
    """When the condition had lasted long enough, on the same clock as `since_us`."""
    raised_us: int
    """When the service found it."""
    until_us: int | None = None
    peak: Value | None = None
    late: bool = False
    """It was over before anyone could be told."""
    last_value_us: int | None = None
    """Set if it fired because the reading after the one at this time was overdue."""
    closed: Closing | None = None
    acknowledged_us: int | None = None
    acknowledged_by: str | None = None
    notes: tuple[AlertNote, ...] = ()
    notified: Notified = msgspec.field(default=Notified(), name="told")
    reached: tuple[Receipt, ...] = ()
    """Earliest first. Each is an attribute of its own in the alert's item, so adding one conflicts with nothing."""
    severity: Severity = "alarm"
    flapping: bool = False
    """It is the fourth or later of its topic in a short time."""

    @property
    def is_firing(self) -> bool:
        return self.until_us is None

    @property
    def is_open(self) -> bool:
        """It is firing, or its end has yet to be told."""
        return self.is_firing or not self.notified.finished

    @property
    def is_silence(self) -> bool:
        return isinstance(self.condition, Silence)

    @property
    def topic(self) -> str:
        """Of the alerts that have the same, one fires at a time. A limit can be broken while its device is silent."""
        return topic_of(self.rule_id, self.device_id, self.is_silence)

    def touches(self, start_us: int, end_us: int | None) -> bool:
        """Whether it shares an instant with the span, ends included. None: the span has no end."""
        return (end_us is None or self.since_us <= end_us) and (self.until_us is None or self.until_us >= start_us)

    def close(self, reason: Closing, now_us: int) -> "Alert":
        until_us = max(now_us, self.since_us) if self.until_us is None else self.until_us
        return msgspec.structs.replace(self, until_us=until_us, closed=reason)


def topic_of(rule_id: str, device_id: str, is_silence: bool) -> str:
    return f"{rule_id}#{device_id}{'#silence' if is_silence else ''}"


def id_prefix(since_us: int) -> str:
    """Sorts before the id of every alert that began in this second or later."""
    moment = to_datetime(since_us)
    return f"{moment.year:04}{moment:%m%dT%H%M%S}Z"


def alert_id(rule_id: str, device_id: str, since_us: int, number: int = 0) -> str:
    """Two replicas that find the same alert give it the same id. `number` tells apart alerts that begin together."""
    digest = blake2b(f"{rule_id}#{device_id}#{since_us}#{number}".encode(), digest_size=8).hexdigest()
    return f"{id_prefix(since_us)}_{digest}"


class Mute(msgspec.Struct, frozen=True, omit_defaults=True):
    """A time in which a device's alerts are not told. It goes by the readings' times, whenever they arrive."""

    version: int = 0
    """Rises each time that the device is muted."""
    from_us: int = 0
    until_us: int = 0
    by: str | None = None
    earlier: tuple[tuple[int, int], ...] = ()
    """The start and end of recent mutes that are over."""

    def is_on(self, now_us: int) -> bool:
        """One that was set while the clock was ahead must not last until the clock gets there."""
        return self.from_us - CLOCK_TOLERANCE <= now_us < self.until_us

    def state(self, now_us: int) -> int:
        """Differs after each start, change and end."""
        return self.version if self.is_on(now_us) else -self.version

    def covers(self, alert: Alert) -> bool:
        """Whether the alert fired and ended within one mute."""
        spans = (*self.earlier, (self.from_us, self.until_us))
        return alert.until_us is not None and any(
            start_us - _MESSAGE_DELAY <= alert.fired_us and start_us <= alert.until_us <= end_us
            for start_us, end_us in spans
        )

    def holds_back(self, alert: Alert, now_us: int) -> bool:
        """News of an alert that lasted into the mute waits for the mute's end."""
        return self.is_on(now_us) and (alert.until_us is None or alert.until_us >= self.from_us)

    def renewed(self, now_us: int, until_us: int, by: str | None) -> "Mute":
        if self.is_on(now_us):
            return Mute(self.version + 1, self.from_us, until_us, by, self.earlier)
        return Mute(self.version + 1, now_us, until_us, by, self.ended(now_us).earlier)

    def ended(self, now_us: int) -> "Mute":
        spans = (*self.earlier, (self.from_us, min(self.until_us, now_us)))
        recent = tuple(span for span in spans if span[1] > now_us - _EARLIER_MUTES_KEPT)
        return Mute(self.version, earlier=recent[-_MAX_EARLIER_MUTES:])


class Notification(msgspec.Struct, frozen=True, array_like=True):
    """A message that is due for an alert: its first, a reminder, an escalation, a mute or its end."""

    alert_id: str
    event: Event
    channels: tuple[str, ...]
    notified: Notified
    """What the alert records once the messages are stored."""


class NotificationBatch(msgspec.Struct, frozen=True):
    """What is told together. There is one at a time, and it is stored before any of its messages."""

    number: int = 0
    token: str = ""
    """Random, and part of its messages' ids."""
    notifications: tuple[Notification, ...] = msgspec.field(default=(), name="notices")
    """Empty once its messages are stored and its alerts have recorded that."""


def due_notification(alert: Alert, rule: Rule | None, mute: Mute, now_us: int) -> Notification | None:
    """What there is to tell now. A notification without channels only records that nothing will be."""
    past = alert.notified

    def notification(event: Event, channels: Iterable[str], last_us: int = now_us) -> Notification:
        chosen = tuple(dict.fromkeys(channels))
        notified = replace(
            past,
            rounds=past.rounds + 1,
            channels=tuple(dict.fromkeys(past.channels + chosen)),
            first_us=past.first_us if past.rounds else now_us,
            last_us=last_us,
            escalated=past.escalated or event == "escalated",
            finished=not alert.is_firing,
            mute_state=mute.state(now_us),
        )
        return Notification(alert.id, event, chosen, notified)

    def has_passed(since_us: int, length_us: int) -> bool:
        """After the clock was set back, a reminder comes early rather than late."""
        return now_us - since_us >= length_us or since_us - now_us >= min(length_us, CLOCK_TOLERANCE)

    # Format 2 recorded no mute with a message. Its mutes have no start, and one that had ended by then is no news.
    is_old_mute = not mute.from_us and 0 < mute.until_us <= past.last_us
    is_mute_news = past.rounds and past.mute_state != mute.state(now_us) and not is_old_mute
    if not alert.is_open:
        return None
    if not past.rounds and not alert.is_firing and (alert.closed or rule is None or mute.covers(alert)):
        return notification("late", ())
    if mute.holds_back(alert, now_us):
        return notification("muted", past.channels) if is_mute_news and alert.is_firing and mute.from_us else None
    if not alert.is_firing and past.rounds:
        return notification("closed" if alert.closed else "resolved", past.channels)
    if rule is None:
        return None
    if not past.rounds:
        return notification("firing" if alert.is_firing else "late", rule.notify)
    if is_mute_news:
        return notification("unmuted", past.channels)
    if alert.acknowledged_us is not None:
        return None
    if added := [channel for channel in rule.notify if channel not in past.channels]:
        return notification("firing", added)
    is_repeat_due = rule.repeat_us and has_passed(past.last_us, rule.repeat_us)
    if rule.escalation and not past.escalated and has_passed(past.first_us, rule.escalation.after_us):
        if is_repeat_due:
            return notification("escalated", rule.escalation.notify + rule.notify)
        return notification("escalated", rule.escalation.notify, past.last_us)
    if is_repeat_due:
        return notification("repeat", rule.channel_ids if past.escalated else rule.notify)
    return None
