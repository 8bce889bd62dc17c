"""The running service, as `import` sees it over HTTP."""

from contextlib import suppress
from functools import cache
from typing import Any
from urllib.parse import quote

import msgspec

from sensorday.cli.client import Client
from sensorday.domain.errors import Forbidden, NotFound, shown
from sensorday.domain.limits import MAX_LABEL_CHARS
from sensorday.domain.names import device_path
from sensorday.domain.times import parse_zone
from sensorday.importer.destination import BatchVerdict, DeviceFacts, KnownDevices
from sensorday.importer.run.plan import Plan


class RemoteService:
    def __init__(self, client: Client) -> None:
        self._client = client
        about = client.get("/v1/service")
        self.devices = KnownDevices(tuple(about["deviceTags"]), about["deviceId"], cache(self._facts_of))
        self._role: str = about["role"]
        self._default_zone: str | None = about["timezone"]
        self._import_id = ""

    def start(self, name: str, plan: Plan) -> tuple[str, list[str]]:
        """Starts the import. Gives its id, and notes on the devices' settings."""
        if self._role not in ("write", "admin"):
            raise Forbidden("this token can only read; set SENSORDAY_TOKEN to a write or admin token")
        if (own := self.devices.own_device) and (other := next((one for one in plan.units if one != own), None)):
            raise Forbidden(
                f"this token is for the device {shown(own)} and the file has readings of {shown(other)}; "
                "set SENSORDAY_TOKEN to a token for all devices"
            )
        file = "".join(char if char.isprintable() else "?" for char in name[:MAX_LABEL_CHARS])
        origins = {
            device_id: {
                name: {"measurement": one.measurement, "field": one.field, "tags": dict(one.tags)}
                for name, one in by_name.items()
            }
            for device_id, by_name in plan.origins.items()
        }
        body: dict[str, Any] = {"file": file, "devices": plan.units, "origins": origins}
        body |= {"timezone": plan.zone, "statesZone": plan.states_zone}
        started = self._client.request("POST", "/v1/imports", json=body).json()
        self._import_id = started["id"]
        return started["id"], started["notes"]

    def post(self, body: bytes) -> BatchVerdict:
        response = self._client.request(
            "POST",
            "/v1/readings",
            params={"historic": "true", "importId": self._import_id},
            content=body,
            headers={"Content-Type": "application/json"},
        )
        return msgspec.json.decode(response.content, type=BatchVerdict)

    def has_reading(self, device_id: str, data_id: str) -> bool | None:
        if self._role != "admin":
            return None
        return self._get(f"{device_path(device_id)}/readings/{quote(data_id, safe='')}") is not None

    def finish(self, added: int) -> None:
        self._client.request("POST", f"/v1/imports/{self._import_id}/finish", json={"added": added})

    def _facts_of(self, device_id: str) -> DeviceFacts:
        """Nothing where the token may not see the device, whose own zone could differ from the default."""
        zone, metrics = None, {}
        with suppress(Forbidden):
            device = self._get(device_path(device_id))
            zone, metrics = (device["effectiveTimezone"], device["metrics"]) if device else (self._default_zone, {})
        return DeviceFacts(parse_zone(zone) if zone else None, {name: one["unit"] for name, one in metrics.items()})

    def _get(self, path: str) -> Any:
        try:
            return self._client.get(path)
        except NotFound:
            return None
