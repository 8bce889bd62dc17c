"""What an import asks of the service. The command reaches it over HTTP, and the dashboard's import from within."""

from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Protocol

import msgspec


class Devices(Protocol):
    """What is known of the devices that a file may be for."""

    own_device: str | None
    """The one device that the token reaches."""
    device_tags: tuple[str, ...]

    def zone_of(self, device_id: str) -> tzinfo | None: ...

    def units_of(self, device_id: str) -> dict[str, str]: ...


@dataclass(slots=True)
class KnownDevices:
    """`Devices` that needs no connection."""

    own_device: str | None = None
    device_tags: tuple[str, ...] = ()
    zones: dict[str, tzinfo | None] = field(default_factory=dict)
    units: dict[str, dict[str, str]] = field(default_factory=dict)

    def zone_of(self, device_id: str) -> tzinfo | None:
        return self.zones.get(device_id)

    def units_of(self, device_id: str) -> dict[str, str]:
        return self.units.get(device_id, {})


class Answer(msgspec.Struct, rename="camel"):
    """The service's verdict on a batch."""

    class Note(msgspec.Struct):
        index: int
        reason: str

    accepted: int
    rejected: list[Note]
    warnings: list[Note]
    already_stored: int = 0
    """How many of the accepted were there before this import."""
    conflicting: int = 0
    """How many give a metric a second value at a time for which it had one before this import."""


class Destination(Protocol):
    """An import that has been started."""

    def post(self, body: bytes) -> Answer:
        """Stores a JSON array of readings."""

    def has_reading(self, device_id: str, data_id: str) -> bool | None:
        """None if the token may not know."""
