"""The fleet in order of id or of newest reading, as a whole or by group."""

import zlib

from sensorday.core.devices import Device
from sensorday.core.errors import Unavailable
from sensorday.core.tasks import Background
from sensorday.core.times import MINUTE
from sensorday.fleet.catalog import FLEET, seen_key
from sensorday.store.conditions import Test
from sensorday.store.layout import DEVICES, FLEET_BY_SEEN, GROUP_BY_ID, GROUP_BY_SEEN, walk
from sensorday.store.ports import Change, Index, Table

_MAX_UPDATERS = 4


class FleetIndex:
    def __init__(self, table: Table, background: Background) -> None:
        self._table = table
        self._background = background
        self._lagging: dict[str, tuple[Device, int]] = {}
        self._updaters = 0

    async def device_ids(self, group: str | None) -> list[str]:
        """Those of a group, or of the whole fleet, in order."""
        if group is None:
            items = {key: item async for rows in walk(self._table, DEVICES) for key, item in rows}
        else:
            found = await self._table.get_many((DEVICES, key) for key in await self._keys(GROUP_BY_ID, group))
            items = {key: item for (_, key), item in found.items()}
        return sorted(key for key, item in items.items() if "deleted" not in item)

    async def seen_keys(self, group: str | None) -> dict[str, str]:
        """Each device's sort key in the order of newest readings, by its id."""
        return await self._keys(FLEET_BY_SEEN if group is None else GROUP_BY_SEEN, group or FLEET)

    async def _keys(self, index: Index, partition: str) -> dict[str, str]:
        keys, after = dict[str, str](), None
        while True:
            page, more = await self._table.query_index(index, partition, limit=5000, after=after, descending=False)
            keys |= {device_id: sort_key for sort_key, device_id in page}
            if not (more and page):
                return keys
            after = page[-1]

    def update_last_seen(self, device: Device, time_us: int) -> None:
        """Moves the device forward in the index if it lags by most of an hour. Never waits and never fails."""
        lag = time_us - (device.indexed_us or 0)
        if device.indexed_us is not None and lag < 50 * MINUTE:
            return
        # Each device has its own period, so that a fleet switched on together is not updated together.
        due = device.indexed_us is None or lag >= 50 * MINUTE + zlib.crc32(device.device_id.encode()) % (10 * MINUTE)
        if due:
            self._lagging[device.device_id] = device, max(time_us, self._lagging.get(device.device_id, (0, time_us))[1])
            if self._updaters < _MAX_UPDATERS:
                self._updaters += 1
                self._background.start(self._update_lagging())

    async def reset_last_seen(self, device_id: str, newest_us: int | None) -> None:
        """Moves the device back in the index, after its newest readings were deleted."""
        seen = seen_key(device_id, newest_us)
        await self._table.update(DEVICES, device_id, Change({"seen": seen}), Test("seen", ">", (seen,)))

    async def _update_lagging(self) -> None:
        try:
            while self._lagging:
                device, time_us = self._lagging.pop(next(iter(self._lagging)))
                previous_us, device.indexed_us = device.indexed_us, time_us
                seen = seen_key(device.device_id, time_us)
                try:
                    await self._table.update(
                        DEVICES, device.device_id, Change({"seen": seen}), Test("seen", "<", (seen,))
                    )
                except Unavailable:
                    device.indexed_us = previous_us  # Its next reading tries again.
        finally:
            self._updaters -= 1
