"""Devices: the fleet, one device, its settings, its latest values and its days."""

from collections import Counter
from typing import Annotated, Any, Literal

from fastapi import Query, Response
from pydantic import Field

from sensorday.api import models
from sensorday.api.dependencies import (
    Admin,
    Caller,
    Cursor,
    DevicePath,
    NoParameters,
    RangeParameters,
    Reader,
    json_range,
    json_response,
    token_router,
)
from sensorday.api.links import Links
from sensorday.api.openapi import BEARER, patch_body, problems
from sensorday.api.settings_patch import ConfirmParameters, read_patch
from sensorday.api.signing import read_cursor, write_cursor
from sensorday.app.device_view import Overview
from sensorday.app.fleet import Health, Search, Sort, health_of
from sensorday.app.status import StatusView
from sensorday.domain.activity import STATUSES, Status
from sensorday.domain.devices import BOOLEAN, IMAGE_METRIC, TEXT, Device, Metric
from sensorday.domain.durations import format_duration
from sensorday.domain.limits import DEFAULT_PAGE, MAX_PAGE
from sensorday.domain.ranges import all_time
from sensorday.domain.readings import Reading
from sensorday.domain.times import format_time
from sensorday.formats.export import json_value
from sensorday.formats.settings import json_metric_settings, json_own_settings

router = token_router("devices")

# Each device on a page costs a read of its newest reading, and the first letters of a search match thousands.
_SEARCH_PAGE = 300
_TYPES = {BOOLEAN: "boolean", TEXT: "text"}
_INHERITED = {
    "timezone": "zone",
    "reportsEvery": "reports_every",
    "keepReadings": "keep_readings",
    "keepPictures": "keep_pictures",
}


class FleetParameters(models.Shape):
    q: str = Field("", max_length=200, description="Words of an id or a name, in any order and case, accents or not.")
    group: models.Label | None = None
    ungrouped: bool = Field(False, description="Only the devices that are in no group.")
    status: Status | None = None
    silent: bool | None = Field(None, description="Whether it has stopped reporting, also while in alarm.")
    muted: bool | None = None
    sort: Sort = Field("id", description="Across pages, the lastSeen order is good to the hour.")
    order: Literal["asc", "desc"] = "asc"
    limit: int | None = Field(
        None, ge=1, le=MAX_PAGE, description=f"Default: {DEFAULT_PAGE}, or {_SEARCH_PAGE} with q."
    )
    cursor: Cursor
    include: Literal["latest"] | None = Field(None, description="Adds each device's metrics and latest values.")


class PatchParameters(ConfirmParameters):
    create: bool = Field(True, description="False answers 404 for a device that does not exist, or no longer does.")


class LatestParameters(models.Shape):
    corrected: bool = Field(True, description="False gives the values as sent, without valid ranges and calibration.")


@router.get("/v1/devices", response_model=models.DevicePage, openapi_extra=BEARER)
async def list_devices(caller: Reader, params: Annotated[FleetParameters, Query()]) -> Response:
    """The devices that the token reaches, or those of them that match."""
    health = params.status, params.silent, params.muted
    search = Search(params.q, params.group, params.ungrouped, *health, params.sort, params.order == "desc")
    secret, question = caller.app.identity.secret, ("devices", search, caller.grant.scope)
    after = tuple(read_cursor(secret, question, params.cursor)) if params.cursor else None
    limit = params.limit or (_SEARCH_PAGE if params.q else DEFAULT_PAGE)
    page = await caller.app.fleet.page(caller.grant.scope, search, limit, after, with_latest=params.include == "latest")
    devices = [await _json_device(caller, view, page.statuses) for view in page.devices]
    cursor = page.after and write_cursor(secret, question, page.after)
    return json_response(
        {"devices": devices, "total": page.total, "counts": json_totals(page.counts), "nextCursor": cursor}
    )


@router.get("/v1/devices/{deviceId}", response_model=models.Device, openapi_extra=BEARER)
async def get_device(caller: Reader, device_id: DevicePath, _: NoParameters) -> Response:
    """The device's settings, its metrics and the time of its newest reading."""
    return await _device_response(caller, device_id)


@router.patch(
    "/v1/devices/{deviceId}",
    response_model=models.Device,
    responses=problems(408, 409, 413),
    openapi_extra=BEARER | patch_body(models.DevicePatch),
)
async def patch_device(caller: Admin, device_id: DevicePath, params: Annotated[PatchParameters, Query()]) -> Response:
    """Changes the device's settings, and creates the device if need be."""
    patch = read_patch(await caller.json(models.DevicePatch), device_id)
    patch.may_create, patch.is_confirmed = params.create, params.confirm
    await caller.app.fleet.check_group_name(patch.settings.get("group"), [device_id])
    await caller.app.configuration.patch_device(caller.grant, device_id, patch)
    return await _device_response(caller, device_id)


@router.delete("/v1/devices/{deviceId}", response_model=models.Deleted, openapi_extra=BEARER)
async def delete_device(caller: Admin, device_id: DevicePath, _: NoParameters) -> Response:
    """Deletes the device with its tokens, readings, pictures and settings. Repeat the request until `done`."""
    deleted, done = await caller.app.deletion.device(device_id, by=caller.grant)
    return json_response({"deleted": deleted, "done": done})


@router.get("/v1/devices/{deviceId}/latest", response_model=models.Latest, openapi_extra=BEARER)
async def get_latest(caller: Reader, device_id: DevicePath, params: Annotated[LatestParameters, Query()]) -> Response:
    """Each metric's newest value, and the newest picture. A reading counts as no newer than its arrival."""
    view = await caller.device(device_id)
    return json_response(await _json_latest(caller, await view.latest(corrected=params.corrected)))


@router.get("/v1/devices/{deviceId}/days", response_model=models.Days, openapi_extra=BEARER)
async def list_days(caller: Reader, device_id: DevicePath, params: Annotated[RangeParameters, Query()]) -> Response:
    """The local days that have data. With no range: all of them."""
    view = await caller.device(device_id)
    span = params.resolve(caller, view.zone) if params.range.is_given else all_time(params.zone(view.zone))
    return json_response({"days": await view.days(span), "range": json_range(span)})


async def _device_response(caller: Caller, device_id: str) -> Response:
    view = await caller.device(device_id)
    statuses = await caller.app.alerting.status.view()
    return json_response(await _json_device(caller, await view.overview(with_metrics=True), statuses))


async def _json_device(caller: Caller, view: Overview, statuses: StatusView) -> dict[str, Any]:
    device = view.device
    effective = {name: getattr(device.settings, field) for name, field in _INHERITED.items()}
    shaped: dict[str, Any] = {
        "deviceId": device.device_id,
        **json_own_settings(device),
        "effectiveTimezone": device.zone and str(device.zone),
        "effective": {
            name: {"value": str(value), "source": device.source(_INHERITED[name])}
            for name, value in effective.items()
            if value is not None
        },
        "lastSeen": None if view.last_seen_us is None else format_time(view.last_seen_us),
        **_json_activity(caller, device, statuses),
    }
    if view.metrics is not None:
        shaped["metrics"] = {name: _json_metric(metric) for name, metric in view.metrics.items()}
    if view.latest is not None:
        shaped["latest"] = await _json_latest(caller, view.latest)
    return shaped


def _json_activity(caller: Caller, device: Device, statuses: StatusView) -> dict[str, Any]:
    arrival_us, muted_us = statuses.last_arrival_us(device.device_id), statuses.muted_until_us(device.device_id)
    if arrival_us is not None and arrival_us < caller.grant.scope.visible_from(device):
        arrival_us = None
    rhythm_us = arrival_us and statuses.learnt_rhythm_us(device.device_id)
    health = health_of(statuses, caller.grant.scope, device)
    return {
        "lastArrival": arrival_us and format_time(arrival_us),
        "status": health.status,
        "silent": health.silent,
        "learntRhythm": format_duration(rhythm_us) if rhythm_us else None,
        "mutedUntil": muted_us and format_time(muted_us),
    }


def json_totals(counts: Counter[Health]) -> dict[str, Any]:
    by_status = {status: sum(n for one, n in counts.items() if one.status == status) for status in STATUSES}
    return {
        "devices": counts.total(),
        "status": {status: n for status, n in by_status.items() if n},
        "silent": sum(n for one, n in counts.items() if one.silent),
        "muted": sum(n for one, n in counts.items() if one.muted),
    }


def _json_metric(metric: Metric) -> dict[str, Any]:
    types = sorted({_TYPES.get(kind, "number") for kind in metric.kinds})
    return (
        json_metric_settings(metric) | {"types": types} | ({"inherited": metric.inherited} if metric.inherited else {})
    )


async def _json_latest(caller: Caller, latest: dict[str, Reading]) -> dict[str, Any]:
    values = {
        name: {"value": json_value(latest[name].values[name]), "timestamp": format_time(latest[name].time_us)}
        for name in sorted(latest.keys() - {IMAGE_METRIC})
    }
    image = None
    if (pictured := latest.get(IMAGE_METRIC)) and (image := await Links(caller.request).image(pictured)):
        image |= {"timestamp": format_time(pictured.time_us), "dataId": pictured.data_id}
    return {"values": values, "image": image}
