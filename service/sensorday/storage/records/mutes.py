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
        if until_us is None:
            await self._table.delete([(MUTES, device_id)])
        else:
            await self._table.put([(MUTES, device_id, {"until": until_us})])
        await self._changes.announce([MUTES])

    async def _load(self, _: Collection[str]) -> dict[str, dict[str, int]]:
        return {MUTES: {device_id: item["until"] for device_id, item in await read_all(self._table, MUTES)}}
