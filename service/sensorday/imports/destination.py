"""What the service knows of a file's devices, and what the file says of them."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import tzinfo

from sensorday.core.errors import shown
from sensorday.core.readings import Origin
from sensorday.imports.questions import Question
from sensorday.imports.text.cells import is_same_unit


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


@dataclass(frozen=True, slots=True)
class FileSettings:
    """What a file says of its devices."""

    units: dict[str, dict[str, str]]
    """By device, for every device in the file, and metric."""
    origins: dict[str, dict[str, Origin]]
    """Likewise, for InfluxDB's files."""
    timezone: str | None
    """Where the devices are, if the options name a place. An offset describes just a clock."""
    states_zone: bool
    """Whether the file or the options gave the zone or the offset of the logger's clock."""
