"""Lists of devices for the parts of alerting that go through many."""

from sensorday.storage.records.fleet_index import FleetIndex


async def device_ids_in(index: FleetIndex, group: str | None) -> list[str]:
    """Those of a group, or of the whole fleet, in order."""
    found, after = list[str](), None
    while True:
        devices, after = await index.page(group, by_seen=False, descending=False, count=1000, after=after)
        found += (device.device_id for device in devices if device.exists)
        if after is None:
            return found
