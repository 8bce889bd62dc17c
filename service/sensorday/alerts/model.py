"""An alert, and which messages have been made for it."""

from hashlib import blake2b
from typing import Literal

import msgspec

from sensorday.alerts.rules.model import Condition, Silence
from sensorday.core.readings import Value
from sensorday.core.times import to_datetime

Closing = Literal["rule deleted", "rule changed", "device deleted", "device left the rule", "withdrawn"]
"""Why an alert ended without a good reading. It is withdrawn when readings that came later show there was none."""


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

    def touches(self, start_us: int, end_us: int | None) -> bool:
        """Whether it shares an instant with the span, ends included. None: the span has no end."""
        return (end_us is None or self.since_us <= end_us) and (self.until_us is None or self.until_us >= start_us)

    def close(self, reason: Closing, now_us: int) -> "Alert":
        until_us = max(now_us, self.since_us) if self.until_us is None else self.until_us
        return msgspec.structs.replace(self, until_us=until_us, closed=reason)


def id_prefix(since_us: int) -> str:
    """Sorts before the id of every alert that began in this second or later."""
    moment = to_datetime(since_us)
    return f"{moment.year:04}{moment:%m%dT%H%M%S}Z"


def alert_id(rule_id: str, device_id: str, since_us: int, number: int = 0) -> str:
    """Two replicas that find the same alert give it the same id. `number` tells apart alerts that begin together."""
    digest = blake2b(f"{rule_id}#{device_id}#{since_us}#{number}".encode(), digest_size=8).hexdigest()
    return f"{id_prefix(since_us)}_{digest}"
