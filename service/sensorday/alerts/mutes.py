"""Each device's latest mute, with the times of those shortly before it."""

from collections.abc import Callable, Collection

import msgspec

from sensorday.alerts.notifications.model import Mute
from sensorday.store.changes import Changes, RecordCache
from sensorday.store.layout import read_all
from sensorday.store.ports import Attributes, Table

MUTES = "#mutes"


class Mutes:
    def __init__(self, table: Table, changes: Changes, clock: Callable[[], int]) -> None:
        self._table = table
        self._changes = changes
        self._clock = clock
        self._cache = RecordCache(changes, self._load)

    async def latest(self) -> dict[str, Mute]:
        """By device id, those that have ended included."""
        return (await self._cache.get(MUTES))[0]

    async def all(self) -> dict[str, int]:
        """The end of each mute that is on, by device id."""
        now_us, (_, unended) = self._clock(), await self._cache.get(MUTES)
        return {device_id: mute.until_us for device_id, mute in unended.items() if mute.is_on(now_us)}

    async def set(self, device_id: str, until_us: int, by: str | None) -> None:
        item = await self._table.get(MUTES, device_id)
        await self._save({device_id: (_mute(item) if item else Mute()).renewed(self._clock(), until_us, by)})

    async def end(self, device_ids: Collection[str]) -> None:
        """A mute's item stays, or a restore would put the mute back."""
        (mutes, _), now_us = (await self._cache.reload([MUTES]))[MUTES], self._clock()
        if ended := {one: mutes[one].ended(now_us) for one in device_ids if mutes.get(one, Mute()).until_us > now_us}:
            await self._save(ended)

    async def _save(self, mutes: dict[str, Mute]) -> None:
        await self._table.put([(MUTES, key, {"mute": msgspec.json.encode(one).decode()}) for key, one in mutes.items()])
        await self._changes.announce([MUTES])

    async def _load(self, _: Collection[str]) -> dict[str, tuple[dict[str, Mute], dict[str, Mute]]]:
        mutes = {device_id: _mute(item) for device_id, item in await read_all(self._table, MUTES)}
        now_us = self._clock()
        return {MUTES: (mutes, {device_id: one for device_id, one in mutes.items() if one.until_us > now_us})}


def _mute(item: Attributes) -> Mute:
    """Format 2 kept only the end."""
    if "mute" not in item:
        return Mute(version=int(item["until"] > 0), until_us=item["until"])
    return msgspec.json.decode(item["mute"], type=Mute)
