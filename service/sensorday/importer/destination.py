"""What an import asks of the service. The command reaches it over HTTP, and the dashboard's import from within."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Protocol

import msgspec

from sensorday.domain.errors import shown
from sensorday.importer.questions import Question
from sensorday.importer.text.units import is_same_unit


@dataclass(frozen=True, slots=True)
class DeviceFacts:
    zone: tzinfo | None = None
    """The device's own, or the one that it inherits."""
    units: dict[str, str | None] = field(default_factory=dict)
    """Of every metric that it has."""
    with_origin: set[str] = field(default_factory=set)
    exists: bool = False

    def unit_conflicts(self, device_id: str, in_file: dict[str, str]) -> Iterator[tuple[str, Question]]:
        """Each metric whose unit in the file is not the one that it has."""
        for name, unit in in_file.items():
            if (stored := self.units.get(name)) and not is_same_unit(unit, stored):
                message = (
                    f"{shown(name)} of {shown(device_id)} is in {shown(stored)} and the file says {shown(unit)}, and "
                    "values are never converted; store it under another name (--rename), or correct the unit (--unit)"
                )
                yield name, Question(message)


@dataclass(frozen=True, slots=True)
class KnownDevices:
    """What the service knows of the devices that a file may be for."""

    device_tags: tuple[str, ...] = ()
    own_device: str | None = None
    """The one device that the token reaches."""
    facts_of: Callable[[str], DeviceFacts] = lambda device_id: DeviceFacts()


class BatchRemark(msgspec.Struct):
    index: int
    reason: str


class BatchVerdict(msgspec.Struct, rename="camel"):
    accepted: int
    rejected: list[BatchRemark]
    warnings: list[BatchRemark]
    already_stored: int = 0
    """How many of the accepted were there before this import."""
    conflicting: int = 0
    """How many give a metric a second value at a time for which it had one before this import."""


class ImportTarget(Protocol):
    """An import that has been started."""

    def post(self, body: bytes) -> BatchVerdict:
        """Stores a JSON array of readings."""

    def has_reading(self, device_id: str, data_id: str) -> bool | None:
        """None if the token may not know."""
