"""The zone and the units that an import gives to devices that lack them, and taking those back."""

from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import UTC, tzinfo

from sensorday.app.configuration import Configuration
from sensorday.app.device_view import DeviceView
from sensorday.app.queries import Queries
from sensorday.domain.access import WHOLE_FLEET, Grant
from sensorday.domain.amounts import amount
from sensorday.domain.devices import DevicePatch
from sensorday.domain.errors import NotFound, shown
from sensorday.domain.imports import Import
from sensorday.domain.origins import Origin, encode_origin
from sensorday.domain.ranges import all_time
from sensorday.domain.settings import UNSET
from sensorday.importer.run.unit_check import unit_conflicts
from sensorday.runtime.tasks import each
from sensorday.storage.ports import ReadingStore
from sensorday.storage.records.catalog import Catalog
from sensorday.storage.records.imports import DeviceImport, ImportRecords


@dataclass(frozen=True, slots=True)
class Wanted:
    """What a file says of its devices."""

    units: dict[str, dict[str, str]]
    """By device, for every device in the file, and metric."""
    timezone: str | None = None
    origins: dict[str, dict[str, Origin]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Current:
    exists: bool
    zone: tzinfo | None
    """The device's own, or the one that it inherits."""
    units: dict[str, str]
    with_origin: Collection[str] = ()


@dataclass(slots=True)
class Changes:
    new_devices: set[str] = field(default_factory=set)
    zones: dict[str, str] = field(default_factory=dict)
    units: dict[str, dict[str, str]] = field(default_factory=dict)
    origins: dict[str, dict[str, str]] = field(default_factory=dict)
    notes: list[str] = field(default_factory=list)


class ImportSettings:
    def __init__(
        self,
        records: ImportRecords,
        catalog: Catalog,
        configuration: Configuration,
        queries: Queries,
        readings: ReadingStore,
        zone: tzinfo | None,
    ) -> None:
        self._records = records
        self._catalog = catalog
        self._configuration = configuration
        self._queries = queries
        self._readings = readings
        self._default_zone = zone

    async def current(self, device_id: str) -> Current:
        if (view := await self._view(device_id)) is None:
            return Current(False, self._default_zone, {})
        metrics = (await view.metrics()).values()
        units = {metric.name: metric.unit for metric in metrics if metric.unit}
        return Current(True, view.device.zone, units, {one.name for one in metrics if one.origin})

    async def plan(self, wanted: Wanted, *, may_change: bool) -> Changes:
        """Raises `Invalid` if a unit of the file is not its metric's."""
        changes = Changes()
        for (device_id, units), now in zip(wanted.units.items(), await each(wanted.units, self.current), strict=True):
            for _, question in unit_conflicts(device_id, units, now.units):
                raise question
            if not now.exists:
                changes.new_devices.add(device_id)
            # A device that exists and inherits a zone keeps it, since its live times are read in that.
            if wanted.timezone and not (now.exists and now.zone):
                changes.zones[device_id] = wanted.timezone
            if unset := {name: unit for name, unit in units.items() if name not in now.units}:
                changes.units[device_id] = unset
            origins = wanted.origins.get(device_id, {})
            if unset := {name: encode_origin(origins[name], device_id) for name in origins.keys() - now.with_origin}:
                changes.origins[device_id] = unset
        if not may_change:
            if changes.zones:
                changes.notes.append(f"{wanted.timezone} is not set as the device's zone, which takes an admin token")
            if changes.units:
                changes.notes.append("the file's units are not set on the metrics, which takes an admin token")
            changes.zones, changes.units = {}, {}
        elif changes.zones:
            whose = shown(min(changes.zones)) if len(changes.zones) == 1 else amount(len(changes.zones), "device")
            changes.notes.append(f"{whose} had no time zone; it is now {wanted.timezone}")
        return changes

    async def apply(self, by: Grant, import_id: str, changes: Changes) -> list[str]:
        """Gives the notes for the person who imports."""

        async def change(device_id: str) -> None:
            zone, units = changes.zones.get(device_id), changes.units.get(device_id, {})
            await self._records.note_settings(
                import_id, device_id, is_new_device=device_id in changes.new_devices, timezone=zone, units=units
            )
            patch = DevicePatch({"timezone": zone} if zone else {})
            for setting, values in (("unit", units), ("origin", changes.origins.get(device_id, {}))):
                for name, value in values.items():
                    patch.metrics.setdefault(name, {})[setting] = value
            if zone or units:
                await self._configuration.patch_device(by, device_id, patch)
            elif patch.metrics:  # Origins are no settings, and stay out of the audit log.
                await self._catalog.patch(device_id, patch)

        await each({*changes.new_devices, *changes.zones, *changes.units, *changes.origins}, change)
        return changes.notes

    async def revert(self, by: Grant | None, undone: Import, part: DeviceImport) -> None:
        """Takes back the settings that are still the import's, unless other readings have come to rely on them."""
        device_id = part.device_id
        if not (part.timezone or part.units or part.is_new_device) or (view := await self._view(device_id)) is None:
            return
        newest = await self._readings.newest(device_id, all_time(UTC))
        if newest and await self._has_later_import(undone, device_id):
            return
        metrics, patch = await self._catalog.metrics(device_id), DevicePatch({})
        for name, unit in part.units.items():
            if name in metrics and metrics[name].unit == unit:
                patch.metrics[name] = {"unit": None}
        has_own_zone = view.device.own.zone is not None and str(view.device.own.zone) != part.timezone
        if part.timezone and not has_own_zone and not (newest and newest.received_us > undone.started_us):
            patch.settings["timezone"] = None
        if patch.settings or patch.metrics:
            await self._configuration.patch_device(by, device_id, patch)
        if part.is_new_device and not newest and not await self._has_settings(device_id):
            await self._catalog.mark_deleted(device_id)

    async def _has_settings(self, device_id: str) -> bool:
        device, metrics = await self._catalog.device(device_id), await self._catalog.metrics(device_id)
        is_plain = device is None or not (
            device.name or device.group or device.own != UNSET or device.clock == "server"
        )
        return not is_plain or any(metric.has_settings for metric in metrics.values())

    async def _has_later_import(self, undone: Import, device_id: str) -> bool:
        after: str | None = undone.id
        while after:
            later, after = await self._records.page(100, after, newest_first=False)
            if await self._records.touching(device_id, [one.id for one in later]):
                return True
        return False

    async def _view(self, device_id: str) -> DeviceView | None:
        try:
            return await self._queries.device(WHOLE_FLEET, device_id)
        except NotFound:
            return None
