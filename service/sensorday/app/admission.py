"""Which devices a token for groups may write to. Any other scope tells that by the device's id alone."""

from collections.abc import Iterable
from contextlib import suppress

from sensorday.app.sender import Sender
from sensorday.domain.errors import Invalid
from sensorday.domain.names import check_device_id
from sensorday.storage.records.catalog import Catalog


async def admit(catalog: Catalog, sender: Sender, named: Iterable[str | None], *, create: bool = True) -> None:
    """Adds the named devices that are in the sender's groups to `sender.admitted`. A new one joins the first group."""
    device_ids = set()
    for name in set(named) - sender.admitted:
        with suppress(Invalid):
            device_ids.add(check_device_id(name))
    profiles = await catalog.profiles.get_many(device_ids)
    if create and (new := [device_id for device_id, profile in profiles.items() if not profile.device.exists]):
        await catalog.create_in_group(new, sender.scope.groups[0])
        profiles |= await catalog.profiles.get_many(new)
    sender.admitted |= {device_id for device_id, profile in profiles.items() if sender.scope.reaches(profile.device)}
