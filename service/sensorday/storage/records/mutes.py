"""Until when each muted device's alerts are told to nobody."""

from collections.abc import Collection

from sensorday.storage.layout import read_all
from sensorday.storage.ports import Table
from sensorday.storage.records.changes import Changes, RecordCache

MUTES = "#mutes"


class Mutes:
    def __init__(self, table: Table, changes: Changes) -> None:
        self._table = table
        self._changes = changes
        self._cache = RecordCache(changes, self._load)

    async def all(self) -> dict[str, int]:
        """By device id, those that have run out included."""
        return await self._cache.get(MUTES)

    async def set(self, device_id: str, until_us: int | None) -> None:
        """None ends the mute. Its item stays, or a restore would put the mute back."""
        await self._table.put([(MUTES, device_id, {"until": until_us or 0})])
        await self._changes.announce([MUTES])

    async def end(self, device_ids: Collection[str]) -> None:
        mutes = (await self._cache.reload([MUTES]))[MUTES]
        if ended := [(MUTES, device_id, {"until": 0}) for device_id in device_ids if mutes.get(device_id)]:
            await self._table.put(ended)
            await self._changes.announce([MUTES])

    async def _load(self, _: Collection[str]) -> dict[str, dict[str, int]]:
        return {MUTES: {device_id: item["until"] for device_id, item in await read_all(self._table, MUTES)}}
