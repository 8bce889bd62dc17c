"""An MQTT broker's address, and how the subscription to it is doing."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal
from urllib.parse import unquote, urlsplit

import msgspec

from sensorday.core.errors import Invalid
from sensorday.core.times import CLOCK_TOLERANCE
from sensorday.store.layout import STORE
from sensorday.store.ports import Table

_PORTS = {"mqtt": 1883, "mqtts": 8883}


@dataclass(frozen=True, slots=True)
class Broker:
    host: str
    port: int
    uses_tls: bool
    user: str | None = field(default=None, repr=False)
    password: str | None = field(default=None, repr=False)

    def __str__(self) -> str:
        """The address without its credentials. Some brokers take a token as the user name."""
        host = f"[{self.host}]" if ":" in self.host else self.host
        return f"{'mqtts' if self.uses_tls else 'mqtt'}://{host}:{self.port}"


def parse_broker(url: str) -> Broker:
    """The error never quotes `url`, which may hold a password."""
    error = Invalid(
        "this is not a broker's address; write it like mqtt://HOST:1883 or mqtts://USER:PASSWORD@HOST, "
        "with / ? # [ ] and % in the password percent-encoded"
    )
    try:
        parts = urlsplit(url)
        port = parts.port or _PORTS.get(parts.scheme)
    except ValueError:
        raise error from None
    has_more = parts.path.strip("/") or "?" in url or "#" in url
    if parts.scheme not in _PORTS or not parts.hostname or not port or has_more:
        raise error
    user, password = (part and unquote(part) for part in (parts.username, parts.password))
    return Broker(parts.hostname, port, parts.scheme == "mqtts", user, password)


class BrokerStatus(msgspec.Struct, frozen=True):
    """What the replica that reads from the broker says of it."""

    state: Literal["connecting", "connected", "disconnected"] = "connecting"
    error: str | None = None
    """Why there is no connection, or why messages are not being stored."""
    since_us: int | None = None
    """When the state last changed."""
    last_message_us: int | None = None
    waiting: int = 0
    """Messages in memory that are not yet stored."""
    last_rejection: str | None = None
    """Of the last message that was rejected and names no device, so is among no device's problems."""
    session: str | None = None
    """The broker's address and the client id that the next three are about."""
    reading_us: int | None = None
    """When the service was last known to be reading from the broker."""
    session_seconds: int | None = None
    """How long the broker says that it keeps the session of an absent subscriber."""
    lost_us: tuple[int, int] | None = None
    """The last absence after which the broker had no session, so that its messages are lost."""


_KEY = (STORE, "mqtt")


class BrokerStatusRecord:
    def __init__(self, table: Table, clock: Callable[[], int]) -> None:
        self._table = table
        self._clock = clock

    async def save(self, status: BrokerStatus) -> None:
        await self._table.put([(*_KEY, {"status": msgspec.json.encode(status).decode(), "at": self._clock()})])

    async def load(self, *, if_recent: bool) -> BrokerStatus | None:
        """None if no replica has saved one, or with `if_recent` none lately."""
        item = await self._table.get(*_KEY)
        if item is None or (if_recent and self._clock() - item["at"] > 2 * CLOCK_TOLERANCE):
            return None
        return msgspec.json.decode(item["status"], type=BrokerStatus)
