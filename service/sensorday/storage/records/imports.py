"""The record of each import, and of what it did to each device."""

import json
from collections.abc import Collection, Set
from dataclasses import dataclass

from sensorday.domain.imports import Import, ImportState
from sensorday.storage.conditions import Test, exists
from sensorday.storage.ports import Attributes, Change, Table

IMPORTS = "#imports"
IMPORT_DEVICES = "#import-devices"


@dataclass(frozen=True, slots=True)
class DeviceImport:
    """What one import did to one device. Each fact is recorded before the change that it tells of."""

    import_id: str
    device_id: str
    days: list[int]
    """The UTC days, counted from 1970 and in order, on which it may have added readings."""
    delays: set[int]
    """By how many microseconds after the import's start those arrived."""
    is_new_device: bool
    timezone: str | None
    units: dict[str, str]
    """Like `timezone`, the settings that it filled in."""
    undone_until_us: int | None


class ImportRecords:
    def __init__(self, table: Table) -> None:
        self._table = table

    async def create(self, one: Import) -> None:
        item = {"file": one.file, "startedAt": one.started_us, "state": one.state, "deviceCount": one.device_count}
        await self._table.put([(IMPORTS, one.id, item | {"devices": json.dumps(one.device_ids)})])

    async def get(self, import_id: str) -> Import | None:
        item = await self._table.get(IMPORTS, import_id)
        return None if item is None else _import(import_id, item)

    async def page(self, limit: int, after: str | None, *, newest_first: bool) -> tuple[list[Import], str | None]:
        page = await self._table.query(IMPORTS, limit=limit, after=after, descending=newest_first)
        return [_import(*row) for row in page.rows], page.last_key

    async def finish(self, import_id: str, added: int) -> None:
        change = Change({"state": "finished", "added": added})
        await self._table.update(IMPORTS, import_id, change, Test("state", "=", ("unfinished",)))

    async def set_state(self, import_id: str, state: ImportState) -> None:
        await self._table.update(IMPORTS, import_id, Change({"state": state}), exists("state"))

    async def note_settings(
        self, import_id: str, device_id: str, *, is_new_device: bool, timezone: str | None, units: dict[str, str]
    ) -> None:
        facts = {"newDevice": is_new_device, "timezone": timezone, "units": units and json.dumps(units)}
        change = Change({name: fact for name, fact in facts.items() if fact})
        await self._table.update(IMPORT_DEVICES, _key(import_id, device_id), change)

    async def note_readings(self, import_id: str, device_id: str, days: Set[int], delays: Set[int]) -> None:
        added = {name: [*map(str, numbers)] for name, numbers in (("days", days), ("delays", delays)) if numbers}
        await self._table.update(IMPORT_DEVICES, _key(import_id, device_id), Change(add=added))

    async def note_undone(self, part: DeviceImport, until_us: int) -> None:
        key = _key(part.import_id, part.device_id)
        await self._table.update(IMPORT_DEVICES, key, Change({"undoneUntil": until_us}), exists("days"))

    async def devices(self, import_id: str, limit: int) -> list[DeviceImport]:
        """The first devices of an import that have not been undone."""
        page = await self._table.query(IMPORT_DEVICES, f"{import_id}#", f"{import_id}$", limit=limit)
        return [_device_import(*row) for row in page.rows]

    async def touching(self, device_id: str, import_ids: Collection[str]) -> set[str]:
        """Those of these imports that changed the device, and have not been undone."""
        found = await self._table.get_many((IMPORT_DEVICES, _key(one, device_id)) for one in import_ids)
        return {key.partition("#")[0] for _, key in found}

    async def forget(self, part: DeviceImport) -> None:
        """After its undo. A restore that brings the readings back brings this item too."""
        await self._table.delete([(IMPORT_DEVICES, _key(part.import_id, part.device_id))])


def _key(import_id: str, device_id: str) -> str:
    return f"{import_id}#{device_id}"


def _import(import_id: str, item: Attributes) -> Import:
    device_ids = json.loads(item["devices"])
    return Import(
        import_id, item["file"], item["startedAt"], device_ids, item["deviceCount"], item["state"], item.get("added")
    )


def _device_import(key: str, item: Attributes) -> DeviceImport:
    import_id, _, device_id = key.partition("#")
    return DeviceImport(
        import_id,
        device_id,
        sorted(map(int, item.get("days", ()))),
        {0, *map(int, item.get("delays", ()))},
        "newDevice" in item,
        item.get("timezone"),
        json.loads(item.get("units", "{}")),
        item.get("undoneUntil"),
    )
