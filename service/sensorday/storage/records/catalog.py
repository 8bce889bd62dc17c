"""Device and metric items. Neither is ever removed, since another replica may remember having written it."""

import zlib
from collections.abc import Collection, Iterable

from sensorday.domain.devices import Device, DevicePatch, Metric
from sensorday.domain.errors import Invalid, Unavailable
from sensorday.domain.limits import MAX_METRICS
from sensorday.domain.times import MINUTE, parse_zone
from sensorday.runtime.tasks import Background, each
from sensorday.storage.conditions import Test, exists
from sensorday.storage.layout import DEVICES, IMAGE_METRIC, key_time, metrics_pk, read_all, time_key
from sensorday.storage.ports import Attributes, Change, Table
from sensorday.storage.records.changes import Changes, remember

FLEET = "all"
DEVICE_SETTINGS = ("name", "group", "timezone", "clock")
METRIC_SETTINGS = ("unit", "decimals")
_MAX_REFRESHERS = 4


def item_device(device_id: str, item: Attributes | None) -> Device:
    if item is None:
        return Device(device_id, exists=False)
    return Device(
        device_id,
        item.get("name"),
        item.get("group"),
        parse_zone(item["timezone"]) if "timezone" in item else None,
        item.get("clock", "device"),
        None if item["seen"].startswith("#") else key_time(item["seen"]),
        exists="deleted" not in item,
    )


def counted(metrics: dict[str, Metric]) -> set[str]:
    """The names that count towards a device's limit."""
    return {name for name, metric in metrics.items() if not metric.gone and name != IMAGE_METRIC}


def _seen(device_id: str, time_us: int | None) -> str:
    return f"{'' if time_us is None else time_key(time_us)}#{device_id}"


def _merge_patch(fields: dict[str, str | None] | dict[str, str | int | None]) -> Change:
    assigned = {name: value for name, value in fields.items() if value is not None}
    return Change(assign=assigned, remove=[name for name in fields if name not in assigned])


class Catalog:
    def __init__(self, table: Table, changes: Changes, background: Background) -> None:
        self._table = table
        self._changes = changes
        self._background = background
        self._lagging: dict[str, tuple[Device, int]] = {}
        self._refreshers = 0

    async def device(self, device_id: str) -> Device | None:
        """The device item as it is now, that of a deleted device included."""
        item = await self._table.get(DEVICES, device_id)
        return None if item is None else item_device(device_id, item)

    async def cached(self) -> dict[str, Device]:
        """The devices that writers have looked up lately."""
        return await self._changes.cache("devices")

    async def look_up(self, device_ids: Collection[str]) -> dict[str, Device]:
        """Reads devices into the cache, with a blank for each that does not exist."""
        cache = await self.cached()
        items = await self._table.get_many((DEVICES, device_id) for device_id in device_ids)
        return {one: remember(cache, one, item_device(one, items.get((DEVICES, one)))) for one in device_ids}

    async def register(self, device: Device, newest_us: int | None, name: str | None = None) -> None:
        """Makes the device exist, and gives it `name` if it has none."""
        defaults = {"fleet": FLEET, "seen": _seen(device.device_id, newest_us)} | ({"name": name} if name else {})
        item = await self._table.update(DEVICES, device.device_id, Change(default=defaults, remove=["deleted"]))
        stored = item_device(device.device_id, item)
        device.exists, device.name, device.indexed_us = True, stored.name, stored.indexed_us

    def saw(self, device: Device, time_us: int) -> None:
        """Moves the device in the fleet index if it lags by most of an hour. Never waits and never fails."""
        lag = time_us - (device.indexed_us or 0)
        if device.indexed_us is not None and lag < 50 * MINUTE:
            return
        # Each device has its own period, so that a fleet switched on together does not refresh together.
        due = device.indexed_us is None or lag >= 50 * MINUTE + zlib.crc32(device.device_id.encode()) % (10 * MINUTE)
        if due:
            self._lagging[device.device_id] = device, max(time_us, self._lagging.get(device.device_id, (0, time_us))[1])
            if self._refreshers < _MAX_REFRESHERS:
                self._refreshers += 1
                self._background.start(self._refresh())

    async def _refresh(self) -> None:
        try:
            while self._lagging:
                device, time_us = self._lagging.pop(next(iter(self._lagging)))
                previous_us, device.indexed_us = device.indexed_us, time_us
                seen = _seen(device.device_id, time_us)
                try:
                    await self._table.update(
                        DEVICES, device.device_id, Change({"seen": seen}), Test("seen", "<", (seen,))
                    )
                except Unavailable:
                    device.indexed_us = previous_us  # Its next reading tries again.
        finally:
            self._refreshers -= 1

    async def refile(self, device_id: str, newest_us: int | None) -> None:
        """Moves the device back in the fleet index, after its newest readings were deleted."""
        seen = _seen(device_id, newest_us)
        # Or equal, so that a retry whose first attempt landed still announces it.
        if await self._table.update(DEVICES, device_id, Change({"seen": seen}), Test("seen", ">=", (seen,))):
            await self._changes.announce()

    async def patch(self, device_id: str, patch: DevicePatch) -> None:
        metrics = await self.metrics(device_id)
        wanted: dict[str, dict[str, str | int | None]] = {}
        if patch.clear_metrics:
            wanted = {name: dict.fromkeys(METRIC_SETTINGS) for name in metrics}
        for name, fields in patch.metrics.items():
            if fields and (name in metrics or any(value is not None for value in fields.values())):
                wanted[name] = fields
        if wanted.keys() - metrics.keys() and len(counted(metrics) | (wanted.keys() - metrics.keys())) > MAX_METRICS:
            raise Invalid(f"a device has at most {MAX_METRICS:,} metrics; spread them over several devices")
        change = _merge_patch(patch.settings)
        change.default = {"fleet": FLEET, "seen": _seen(device_id, None)}
        change.remove = [*change.remove, "deleted"]
        await self._table.update(DEVICES, device_id, change)
        await each(wanted, lambda name: self._table.update(metrics_pk(device_id), name, _merge_patch(wanted[name])))
        await self._changes.announce()

    async def mark_deleted(self, device_id: str) -> None:
        """Drops the device's settings, and has readers confirm that it and its metrics are still gone."""
        blank = Change({"doubtful": True, "gone": True}, remove=METRIC_SETTINGS)
        await each(await self.metrics(device_id), lambda name: self._table.update(metrics_pk(device_id), name, blank))
        change = Change({"deleted": True, "seen": _seen(device_id, None)}, remove=DEVICE_SETTINGS)
        await self._table.update(DEVICES, device_id, change, exists("fleet"))
        await self._changes.announce()

    async def metrics(self, device_id: str) -> dict[str, Metric]:
        """Every metric item, the doubtful and the pictures' included."""
        return {
            name: Metric(
                name,
                frozenset(item.get("kinds", ())),
                item.get("unit"),
                item.get("decimals"),
                doubtful="doubtful" in item,
                gone="gone" in item,
            )
            for name, item in await read_all(self._table, metrics_pk(device_id))
        }

    async def record_metric(self, device_id: str, name: str, kinds: Iterable[str], unit: str | None) -> None:
        change = Change(
            add={"kinds": sorted(kinds)}, default={"unit": unit} if unit else {}, remove=["doubtful", "gone"]
        )
        await self._table.update(metrics_pk(device_id), name, change)

    async def doubt_metrics(self, device_id: str, names: Iterable[str]) -> None:
        change = Change({"doubtful": True}, remove=["gone"])
        await each(names, lambda name: self._table.update(metrics_pk(device_id), name, change))

    async def settle_metric(self, device_id: str, name: str, *, has_values: bool) -> None:
        """One without values stays doubtful, since a replica that remembers it may write it again unannounced."""
        change = Change(remove=["doubtful"]) if has_values else Change({"gone": True})
        await self._table.update(metrics_pk(device_id), name, change, exists("doubtful"))
