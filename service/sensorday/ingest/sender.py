"""Who sends a request's readings, and for which devices."""

from collections.abc import Awaitable, Callable, Collection, Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Literal

import msgspec

from sensorday.access.model import Scope
from sensorday.core.errors import Invalid, shown
from sensorday.core.names import check_device_id
from sensorday.fleet.catalog import Catalog
from sensorday.fleet.loggers import SET_ASIDE, LoggerRecords
from sensorday.ingest.writer import DeviceWrite


@dataclass(slots=True)
class Sender:
    """What the route and the token say about a request's readings."""

    scope: Scope
    device_id: str | None = None
    """The device that the path names. A reading that names another is a mistake."""
    zone: tzinfo | None = None
    historic: bool = False
    import_id: str | None = None
    """Set for the readings of an import, which tell nothing of how the device is doing now."""
    copied_from: Literal["backup", "device"] | None = None
    """Set for readings that were stored before. Rules judge those from another device, but not a backup's."""
    is_gathered: bool = False
    """Each reading is a request of its own, so one that repeats another is a resend."""
    select: Callable[[Collection[DeviceWrite]], Awaitable[Collection[DeviceWrite]]] | None = None
    """Gives the part of the writes that is to be stored. The rest is acknowledged as stored already."""
    new_texts: dict[str, set[str]] | None = None
    """If set, quoted values of line protocol stay text in metrics without numbers. It collects those, by device."""
    admitted: set[str] = field(default_factory=set)
    """The ids that were found to be of devices in the scope's groups, or of their loggers."""
    has_swapped: bool = False
    """One of those has a part in a swap, so the time of a reading decides whether the scope may send it."""
    counting: Literal["requests", "messages", "none"] = "requests"
    """How its readings count towards a device's rate.

    A request is taken whole while its device has room, since one that is larger than the limit could never pass.
    A broker's messages cannot be sent again, so they count one by one, in the minutes of their own times.
    """

    @property
    def own_device(self) -> str | None:
        """The one device that the path or the token allows."""
        return self.device_id or self.scope.device_id

    def device_of(self, named: str | None) -> str:
        """The device of a reading that names this one, or none. Raises `Invalid`, or `Forbidden` outside the scope."""
        device_id = named if named is not None else self.own_device
        if device_id is None:
            raise Invalid('the reading names no device; add "deviceId", or post it to /v1/devices/{deviceId}/readings')
        if self.device_id and device_id != self.device_id:
            raise Invalid(
                f"the reading names the device {shown(device_id)} and the path another; post it to /v1/readings"
            )
        self.require(device_id)
        return device_id

    def require(self, device_id: str) -> None:
        if device_id not in self.admitted:
            self.scope.require(device_id)


async def admit(catalog: Catalog, loggers: LoggerRecords, sender: Sender, named: Iterable[str | None]) -> None:
    """Adds the ids that the sender's groups may send under to `sender.admitted`. A new device joins the first group."""
    profiles = await catalog.profiles.get_many(valid_ids(set(named) - sender.admitted))
    for logger_id in catalog.swapped.intersection(profiles):
        if (assignments := await loggers.cached(logger_id))[1:] or assignments[0].device.loggers:
            del profiles[logger_id]
            if await loggers.device_of(sender.scope, logger_id):
                sender.admitted.add(logger_id)
                sender.has_swapped = True
    if new := [one for one, profile in profiles.items() if not profile.device.exists and not one.endswith(SET_ASIDE)]:
        await catalog.create_in_group(new, sender.scope.groups[0])
        profiles |= await catalog.profiles.get_many(new)
    sender.admitted |= {device_id for device_id, profile in profiles.items() if sender.scope.reaches(profile.device)}


def valid_ids(named: Iterable[str | None]) -> set[str]:
    device_ids = set()
    for name in named:
        with suppress(Invalid):
            device_ids.add(check_device_id(name))
    return device_ids


class Stored(msgspec.Struct, frozen=True):
    """What listeners are told once readings are durable."""

    writes: Collection[DeviceWrite]
    arrival_us: int
    sender: Sender
    is_live: bool
    """Whether the readings come from the devices, rather than from an import, a backup or a cache."""
