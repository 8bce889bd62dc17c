"""The zone, the units and the bucket that an import gives to devices that lack them, and taking those back."""

from dataclasses import dataclass
from datetime import UTC, tzinfo

import msgspec

from sensorday.access.model import WHOLE_FLEET, Grant
from sensorday.core.device_settings import UNSET
from sensorday.core.devices import DevicePatch
from sensorday.core.errors import NotFound, amount, shown
from sensorday.core.ranges import TimeRange, all_time
from sensorday.core.readings import encode_origin
from sensorday.core.tasks import each
from sensorday.fleet.catalog import Catalog
from sensorday.fleet.configuration import Configuration
from sensorday.imports.model import DeviceFacts, FileSettings
from sensorday.imports.records import DeviceImport, Import, ImportRecords
from sensorday.ingest.formats.series_names import in_bucket
from sensorday.query.service import Queries
from sensorday.store.engine import ReadingStore


@dataclass(frozen=True, slots=True)
class ImportSettings:
    records: ImportRecords
    catalog: Catalog
    configuration: Configuration
    queries: Queries
    readings: ReadingStore
    default_zone: tzinfo | None

    async def current(self, device_id: str) -> DeviceFacts:
        try:
            view = await self.queries.device(WHOLE_FLEET, device_id)
        except NotFound:
            return DeviceFacts(self.default_zone)
        metrics = (await view.metrics()).values()
        units = {metric.name: metric.unit for metric in metrics}
        return DeviceFacts(view.device.zone, units, {one.name for one in metrics if one.origin}, exists=True)

    async def check(self, wanted: FileSettings) -> dict[str, DeviceFacts]:
        """What each device has now. Raises `Invalid` if a unit of the file is not its metric's."""
        devices = dict(zip(wanted.units, await each(wanted.units, self.current), strict=True))
        for device_id, now in devices.items():
            for _, question in now.unit_conflicts(device_id, wanted.units[device_id]):
                raise question
        return devices

    async def apply(self, by: Grant, import_id: str, wanted: FileSettings, have: dict[str, DeviceFacts]) -> list[str]:
        """Fills in what the devices lack. Gives the notes for the person who imports."""
        is_admin = by.role == "admin"
        # A device that exists and inherits a zone keeps it, since its live times are read in that.
        zones = {one: wanted.timezone for one, now in have.items() if wanted.timezone and not (now.exists and now.zone)}
        lacking = {
            one: {name: unit for name, unit in wanted.units[one].items() if not now.units.get(name)}
            for one, now in have.items()
        }

        async def change(device_id: str) -> None:
            now, origins = have[device_id], wanted.origins.get(device_id, {})
            zone, units = (zones.get(device_id), lacking[device_id]) if is_admin else (None, {})
            if not now.exists or zone or units:
                await self.records.note_settings(
                    import_id, device_id, is_new_device=not now.exists, timezone=zone, units=units
                )
            if (bucket := wanted.bucket) and bucket != await self._first_bucket(import_id, device_id, bucket):
                origins = {
                    in_bucket(name, bucket): msgspec.structs.replace(one, database=bucket)
                    for name, one in origins.items()
                }
            patch = DevicePatch({"timezone": zone} if zone else {}, {name: {"unit": units[name]} for name in units})
            for name in origins.keys() - now.with_origin:
                patch.metrics.setdefault(name, {})["origin"] = encode_origin(origins[name], device_id)
            if zone or units:
                await self.configuration.patch_device(by, device_id, patch)
            elif patch.metrics:  # Origins are no settings, and stay out of the audit log.
                await self.catalog.patch(device_id, patch)

        await each(have, change)
        notes = []
        if zones:
            whose = shown(next(iter(zones))) if len(zones) == 1 else amount(len(zones), "device")
            unset = f"{wanted.timezone} is not set as the device's zone, which takes an admin token"
            notes.append(f"{whose} had no time zone; it is now {wanted.timezone}" if is_admin else unset)
        if not is_admin and any(lacking.values()):
            notes.append("the file's units are not set on the metrics, which takes an admin token")
        return notes

    async def _first_bucket(self, import_id: str, device_id: str, bucket: str) -> str | None:
        """The device's bucket, which becomes `bucket` if it has none, as with a live line."""
        device = (await self.catalog.profiles.get(device_id)).device
        if device.bucket is None:
            await self.records.note_bucket(import_id, device_id)
            await self.catalog.claim_bucket(device, bucket)
        return device.bucket

    async def keep_as_text(self, import_id: str, device_id: str, names: set[str]) -> None:
        """So that the live lines of these metrics stay text too."""
        await self.records.note_texts(import_id, device_id, names)
        await self.catalog.patch(device_id, DevicePatch({}, {name: {"text": True} for name in names}))

    async def revert(self, by: Grant | None, undone: Import, part: DeviceImport, others: list[Import]) -> None:
        """Takes back the settings that are still the import's, unless other readings have come to rely on them.

        `others` are the device's imports that still stand, oldest first.
        """
        device_id, ever = part.device_id, all_time(UTC)
        if not (part.timezone or part.units or part.is_new_device or part.gave_bucket or part.texts):
            return
        if not (await self.current(device_id)).exists:
            if part.gave_bucket:  # Before its first reading, which never came.
                await self.catalog.mark_deleted(device_id)
            return
        later = [one for one in others if one.started_us > undone.started_us]
        device, metrics = await self.catalog.device(device_id), await self.catalog.metrics(device_id)
        units = [name for name, unit in part.units.items() if name in metrics and metrics[name].unit == unit]
        in_use = await self.readings.latest(device_id, ever, units) if later else {}
        patch = DevicePatch({}, {name: {"unit": None} for name in units if name not in in_use})
        if part.texts:
            for name in (metrics.keys() & part.texts).difference(
                await self.readings.latest(device_id, ever, part.texts)
            ):
                patch.metrics.setdefault(name, {})["text"] = None
        newest = await self.readings.newest(device_id, ever)
        arrival_us = newest.received_us if newest else 0
        has_sent = arrival_us > undone.started_us and not any(one.has_arrival(arrival_us) for one in later)
        if part.gave_bucket and not (has_sent or any(one.bucket for one in later)):
            patch.settings["bucket"] = None
        if part.timezone and device and str(device.own.zone) == part.timezone:
            is_relied_on = (has_sent and not await self._sent_before(device_id, undone, others)) or (
                newest and later and not any(one.states_zone for one in later)
            )
            if heir := next((one for one in later if one.timezone), None):
                await self.records.note_settings(
                    heir.id, device_id, is_new_device=False, timezone=heir.timezone, units={}
                )
                patch.settings["timezone"] = heir.timezone
            elif not is_relied_on:
                patch.settings["timezone"] = None
        if patch.settings or patch.metrics:
            await self.configuration.patch_device(by, device_id, patch)
        if part.is_new_device and newest and later:
            await self.records.note_settings(later[0].id, device_id, is_new_device=True, timezone=None, units={})
        elif part.is_new_device and not newest and not await self._has_settings(device_id):
            await self.catalog.mark_deleted(device_id)

    async def _sent_before(self, device_id: str, undone: Import, others: list[Import]) -> bool:
        """Whether the device was sending while it had no zone, which shows that its times need none."""
        last = await self.readings.newest(device_id, TimeRange(all_time(UTC).start_us, undone.started_us, UTC))
        arrival_us = last.received_us if last else undone.started_us
        return arrival_us < undone.started_us and not any(one.has_arrival(arrival_us) for one in others)

    async def _has_settings(self, device_id: str) -> bool:
        device, metrics = await self.catalog.device(device_id), await self.catalog.metrics(device_id)
        is_plain = device is None or not (
            device.name or device.group or device.own != UNSET or device.clock == "server"
        )
        return not is_plain or any(metric.has_settings for metric in metrics.values())
