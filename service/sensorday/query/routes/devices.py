"""Devices: the fleet, one device, its settings, its latest values, its days and its problems."""

from collections.abc import Mapping
from contextlib import suppress
from datetime import date
from typing import Annotated, Any, Literal

from msgspec.structs import asdict
from pydantic import Field
from pydantic.alias_generators import to_camel

from sensorday.core.answers import (
    Answer,
    DataIdText,
    Deleted,
    Instant,
    JsonNumber,
    JsonValue,
    NextCursor,
    RangeAnswer,
    about,
    json_fields,
    json_value,
    optional_time,
    range_answer,
)
from sensorday.core.device_settings import Source
from sensorday.core.devices import BOOLEAN, IMAGE_METRIC, TEXT, Device, Metric
from sensorday.core.errors import Invalid, NotFound
from sensorday.core.limits import DEFAULT_PAGE, MAX_PAGE
from sensorday.core.ranges import all_time
from sensorday.core.readings import Reading
from sensorday.core.times import format_duration, to_datetime
from sensorday.fleet.activity import Status
from sensorday.fleet.answers import (
    LoggerAnswer,
    MetricSettings,
    OwnSettings,
    logger_answers,
    metric_settings,
    own_settings,
)
from sensorday.fleet.last_seen import StatusView
from sensorday.fleet.problems import Kind
from sensorday.fleet.routes import (
    ConfirmParameters,
    DevicePatchBody,
    TotalsAnswer,
    read_patch,
    settings_edits,
    totals_answer,
)
from sensorday.http.dependencies import Admin, Caller, Cursor, DevicePath, Manager, RangeParameters, Reader
from sensorday.http.openapi import json_body, problems
from sensorday.http.records import AnyFields, check_same, validated
from sensorday.http.routing import TokenRouter
from sensorday.http.shapes import Label, Shape
from sensorday.query.device_view import Overview
from sensorday.query.fleet_search import Search, Sort, health_of
from sensorday.query.routes.pictures import ImageAnswer, Links

router = TokenRouter("devices")

ValueType = Literal["number", "boolean", "text"]
Inheritable = Literal["timezone", "reportsEvery", "keepReadings", "keepPictures", "maxPerMinute"]

# Each device on a page costs a read of its newest reading, and the first letters of a search match thousands.
_SEARCH_PAGE = 300
_TYPES: dict[str, ValueType] = {BOOLEAN: "boolean", TEXT: "text"}
_INHERITED: dict[Inheritable, str] = {
    "timezone": "zone",
    "reportsEvery": "reports_every",
    "keepReadings": "keep_readings",
    "keepPictures": "keep_pictures",
    "maxPerMinute": "max_per_minute",
}


class FleetParameters(Shape):
    q: str = Field("", max_length=200, description="Words of an id or a name, in any order and case, accents or not.")
    group: Label | None = None
    ungrouped: bool = Field(False, description="Only the devices that are in no group.")
    status: Status | None = None
    silent: bool | None = Field(None, description="Whether it has stopped reporting, also while in alarm.")
    muted: bool | None = None
    retired: bool | None = Field(None, description="Unset, retired devices are listed only for `q`.")
    sort: Sort = Field("id", description="Across pages, the lastSeen order is good to the hour.")
    order: Literal["asc", "desc"] = "asc"
    limit: int | None = Field(
        None, ge=1, le=MAX_PAGE, description=f"Default: {DEFAULT_PAGE}, or {_SEARCH_PAGE} with q."
    )
    cursor: Cursor
    include: Literal["latest"] | None = Field(None, description="Adds each device's metrics and latest values.")


class PatchParameters(ConfirmParameters):
    create: bool = Field(True, description="False answers 404 for a device that does not exist, or no longer does.")


class LatestParameters(Shape):
    corrected: bool = Field(True, description="False gives the values as sent, without valid ranges and calibration.")


class LatestValue(Answer):
    value: JsonValue
    timestamp: Instant


class LatestImage(ImageAnswer):
    timestamp: Instant
    data_id: DataIdText


class Latest(Answer):
    values: dict[str, LatestValue]
    image: LatestImage | None


class Days(Answer):
    days: list[date]
    range: RangeAnswer


class MetricLimit(Answer):
    above: JsonNumber | None
    below: JsonNumber | None


class MetricAnswer(MetricSettings, kw_only=True):
    types: Annotated[list[ValueType], about("Empty until it is first sent. Those of deleted values stay.")]
    inherited: Annotated[tuple[str, ...], about("The settings here that come from the device's group.")] = ()
    limits: Annotated[tuple[MetricLimit, ...], about("Those of the rules that watch it.")] = ()


class Effective(Answer):
    value: str | int
    source: Source


class DeviceAnswer(OwnSettings, kw_only=True):
    """`timezone`, `reportsEvery` and `keep` are its own. `effective` and `metrics` include what it inherits."""

    effective_timezone: Annotated[str | None, about("Its own, else its group's or the service's. Null: UTC.")]
    effective: dict[Inheritable, Effective]
    last_seen: Annotated[Instant | None, about("The time of its newest reading.")]
    last_arrival: Annotated[Instant | None, about("When it last sent a reading, by the service's clock.")]
    status: Annotated[Status, about("The first of these that holds.")]
    silent: Annotated[bool, about("Whether it has stopped reporting, also while its status is `alarm`.")]
    learnt_rhythm: Annotated[str | None, about("How often it has lately reported.", example="5m")]
    muted_until: Instant | None
    loggers: Annotated[tuple[LoggerAnswer, ...], about("Oldest first. Present once it has had another.")] = ()
    effective_primary: Annotated[tuple[str, ...], about("Its own, its group's, or what alarm rules watch.")] = ()
    metrics: Annotated[dict[str, MetricAnswer] | None, about("In the fleet list, only with include=latest.")] = None
    latest: Annotated[Latest | None, about("Only in the fleet list, with include=latest.")] = None


class DevicePage(Answer):
    devices: list[DeviceAnswer]
    total: Annotated[int, about("How many match, on all pages.")]
    counts: Annotated[
        TotalsAnswer, about("Of those that match `q` and the group, whatever `status`, `silent` or `muted`.")
    ]
    next_cursor: NextCursor


@router.get("/v1/devices")
async def list_devices(caller: Reader, params: FleetParameters) -> DevicePage:
    """The devices that the token reaches, or those of them that match."""
    health = params.status, params.silent, params.muted
    search = Search(
        params.q, params.group, params.ungrouped, *health, params.sort, params.order == "desc", params.retired
    )
    cursors = caller.cursors("devices", search, caller.grant.scope)
    after = tuple(cursors.read(params.cursor)) if params.cursor else None
    limit = params.limit or (_SEARCH_PAGE if params.q else DEFAULT_PAGE)
    page = await caller.app.fleet.page(caller.grant.scope, search, limit, after, with_latest=params.include == "latest")
    devices = [await _device_answer(caller, view, page.statuses) for view in page.devices]
    return DevicePage(devices, page.total, totals_answer(page.counts), cursors.write(page.after))


@router.get("/v1/devices/{deviceId}")
async def get_device(caller: Reader, device_id: DevicePath) -> DeviceAnswer:
    """The device's settings, its metrics and the time of its newest reading."""
    view = await caller.device(device_id)
    statuses = await caller.app.alerting.status.view()
    return await _device_answer(caller, await view.overview(with_metrics=True), statuses)


@router.patch(
    "/v1/devices/{deviceId}", responses=problems(409), openapi_extra=json_body(DevicePatchBody, is_patch=True)
)
async def patch_device(caller: Manager, device_id: DevicePath, params: PatchParameters) -> DeviceAnswer:
    """Changes the device's settings, and creates the device if need be. A manager may only name one.

    A body with `deviceId` is the device as it was read, and only the settings that differ are changed.
    """
    fields = (await caller.json(AnyFields)).given
    if "deviceId" in fields:
        check_same("deviceId", fields["deviceId"], device_id)
        present: dict[str, Any] = {}
        with suppress(NotFound):
            present = json_fields(await get_device(caller, device_id))
        fields = settings_edits(fields, present, DeviceAnswer, DevicePatchBody, MetricAnswer)
        if present and "sharedFrom" in fields:  # A copy from before a move would show the former group's history.
            raise Invalid("sharedFrom is no longer as it was read; read the device again, or patch sharedFrom alone")
    await change_device(caller, device_id, validated(DevicePatchBody, fields), params)
    return await get_device(caller, device_id)


async def change_device(caller: Caller, device_id: str, body: DevicePatchBody, params: PatchParameters) -> None:
    caller.require_admin_beyond(body, "name")
    patch = read_patch(body, device_id)
    patch.may_create, patch.is_confirmed = params.create and caller.grant.role == "admin", params.confirm
    await caller.app.fleet.check_group_name(patch.settings.get("group"), [device_id])
    await caller.app.configuration.patch_device(caller.grant, device_id, patch)


@router.delete("/v1/devices/{deviceId}")
async def delete_device(caller: Admin, device_id: DevicePath) -> Deleted:
    """Deletes the device with its tokens, rules, readings, pictures and settings. Repeat the request until `done`."""
    return Deleted(*await caller.app.deletion.device(device_id, by=caller.grant))


@router.get("/v1/devices/{deviceId}/latest")
async def get_latest(caller: Reader, device_id: DevicePath, params: LatestParameters) -> Latest:
    """Each metric's newest value, and the newest picture. A reading counts as no newer than its arrival."""
    view = await caller.device(device_id)
    return await _latest_answer(caller, await view.latest(corrected=params.corrected))


@router.get("/v1/devices/{deviceId}/days")
async def list_days(caller: Reader, device_id: DevicePath, params: RangeParameters) -> Days:
    """The local days that have data. With no range: all of them."""
    view = await caller.device(device_id)
    span = params.resolve(caller, view.zone) if params.range.is_given else all_time(params.zone(view.zone))
    return Days(await view.days(span), range_answer(span))


async def _device_answer(caller: Caller, view: Overview, statuses: StatusView) -> DeviceAnswer:
    device = view.device
    arrival_us = statuses.last_arrival_us(device.device_id)
    if arrival_us is not None and arrival_us < caller.grant.scope.visible_from(device):
        arrival_us = None
    rhythm_us = arrival_us and statuses.learnt_rhythm_us(device.device_id)
    health = health_of(statuses, caller.grant.scope, device)
    return DeviceAnswer(
        **asdict(own_settings(device)),
        effective_timezone=str(device.zone) if device.zone else None,
        effective={
            name: Effective(value if type(value) is int else str(value), device.source(field))
            for name, field in _INHERITED.items()
            if (value := getattr(device.settings, field)) is not None
        },
        last_seen=optional_time(view.last_seen_us),
        last_arrival=optional_time(arrival_us),
        status=health.status,
        silent=health.silent,
        learnt_rhythm=format_duration(rhythm_us) if rhythm_us else None,
        muted_until=optional_time(statuses.muted_until_us(device.device_id)),
        loggers=tuple(logger_answers(device, caller.grant.scope.visible_from(device))),
        effective_primary=(await caller.app.alerting.rules.all()).primary(device),
        metrics=None if view.metrics is None else await _metric_answers(caller, device, view.metrics),
        latest=None if view.latest is None else await _latest_answer(caller, view.latest),
    )


async def _metric_answers(caller: Caller, device: Device, metrics: Mapping[str, Metric]) -> dict[str, MetricAnswer]:
    limits = (await caller.app.alerting.rules.all()).limits(device.device_id, device.group)
    return {
        name: MetricAnswer(
            **asdict(metric_settings(metric)),
            types=sorted({_TYPES.get(kind, "number") for kind in metric.value_types}),
            inherited=tuple(map(to_camel, metric.inherited)),
            limits=tuple(
                MetricLimit(json_value(one.above), json_value(one.below)) for one in limits if one.metric == name
            ),
        )
        for name, metric in metrics.items()
    }


async def _latest_answer(caller: Caller, latest: dict[str, Reading]) -> Latest:
    values = {
        name: LatestValue(json_value(latest[name].values[name]), to_datetime(latest[name].time_us))
        for name in sorted(latest.keys() - {IMAGE_METRIC})
    }
    if (newest := latest.get(IMAGE_METRIC)) and (image := await Links(caller.request).image(newest)):
        return Latest(
            values, LatestImage(**asdict(image), timestamp=to_datetime(newest.time_us), data_id=newest.data_id)
        )
    return Latest(values, None)


class DeviceProblem(Answer):
    kind: Kind
    reason: Annotated[str, about("The latest of the reasons that differ only in their numbers and times.")]
    count: Annotated[int, about(example=12)]
    first_at: Instant
    last_at: Instant


class DeviceProblems(Answer):
    problems: Annotated[list[DeviceProblem], about("Newest first.")]


@router.get("/v1/devices/{deviceId}/problems")
async def get_problems(caller: Reader, device_id: DevicePath) -> DeviceProblems:
    """The device's recent rejections and warnings. It answers for a device whose every reading was rejected, too."""
    recent = await caller.app.queries.problems(caller.grant.scope, device_id)
    shaped = [
        DeviceProblem(one.kind, one.reason, one.count, to_datetime(one.first_us), to_datetime(one.last_us))
        for one in recent
    ]
    return DeviceProblems(shaped)


@router.delete("/v1/devices/{deviceId}/problems")
async def dismiss_problems(caller: Admin, device_id: DevicePath) -> None:
    """Dismisses the device's problems. One that happens again is listed anew."""
    await caller.app.deletion.problems(device_id, by=caller.grant)
