"""Reading readings back, and deleting them."""

from dataclasses import astuple, replace
from typing import Annotated, Literal

from fastapi import Path, Query, Response
from fastapi.responses import RedirectResponse
from pydantic import Field

from sensorday.api import models
from sensorday.api.dependencies import (
    Admin,
    Caller,
    Cursor,
    DevicePath,
    Limit,
    MetricParameters,
    NoParameters,
    RangeParameters,
    Reader,
    json_range,
    json_response,
    token_router,
)
from sensorday.api.downloads import download_readings
from sensorday.api.links import Links
from sensorday.api.openapi import BEARER
from sensorday.api.signing import foreign_cursor, read_cursor, write_cursor
from sensorday.app.device_view import no_reading
from sensorday.domain.errors import Invalid, NotFound
from sensorday.domain.filters import parse_filter
from sensorday.domain.names import check_metric_name
from sensorday.domain.ranges import TimeRange
from sensorday.domain.readings import Reading
from sensorday.domain.selection import Selection
from sensorday.domain.times import parse_zone

router = token_router("readings")

DataIdPath = Annotated[str, Path(alias="dataId", examples=[models.EXAMPLE_DATA_ID])]
_STREAMS = {kind: {"schema": {"type": "string"}} for kind in ("text/csv", "application/x-ndjson")}


class ReadingParameters(MetricParameters):
    order: Literal["asc", "desc"] = "asc"
    limit: Limit
    cursor: Cursor
    where: list[str] = Field([], description="METRIC:OP[:ARG], such as temperature:gt:30. All must hold.")
    format: Literal["json", "csv", "ndjson"] = Field("json", description="csv and ndjson stream the whole range.")
    corrected: bool = Field(False, description="Applies valid ranges and calibration to the values and the filters.")
    withInvalid: bool = Field(False, description="With corrected and metric: also readings whose value is left out.")


@router.get(
    "/v1/devices/{deviceId}/readings",
    response_model=models.ReadingPage,
    responses={200: {"content": _STREAMS}},
    openapi_extra=BEARER,
)
async def list_readings(
    caller: Reader, device_id: DevicePath, params: Annotated[ReadingParameters, Query()]
) -> Response:
    """The readings of a range. Repeat the request with `cursor` until `nextCursor` is null."""
    view, secret = await caller.device(device_id), caller.app.identity.secret
    span = params.resolve(caller, view.zone)
    filters = [parse_filter(text) for text in params.where]
    warnings = await view.name_warnings([*params.names, *(one.name for one in filters if not one.is_field)])
    selection = Selection(
        device_id, span, params.order == "desc", params.names, filters, with_invalid=params.withInvalid
    )
    if params.format != "json":
        if params.cursor:
            raise Invalid(f"format={params.format} streams the whole range; leave out cursor")
        return await download_readings(caller, view, selection, params.format, warnings, corrected=params.corrected)

    kind = "corrected readings" if params.corrected else "readings"
    question = (kind, device_id, params.order, sorted(params.names), sorted(map(astuple, filters)))
    after = None
    if params.cursor:
        start_us, end_us, zone, after = read_cursor(secret, question, params.cursor)
        # "Today" and "up to now" move between pages, so the cursor's range rules, unless it is plainly another's.
        last_us = end_us if params.start is not None and params.to is None else span.end_us
        if params.range.is_given and not span.start_us - 1 <= view.position_time(after) <= last_us:
            raise foreign_cursor()
        span = TimeRange(start_us, end_us, parse_zone(zone))
    readings, after = await view.page(replace(selection, span=span), params.limit, after, corrected=params.corrected)
    cursor = after and write_cursor(secret, question, (span.start_us, span.end_us, str(span.zone), after))
    shaped = await Links(caller.request).readings(readings)
    return json_response({"readings": shaped, "nextCursor": cursor, "range": json_range(span), "warnings": warnings})


class DeleteParameters(RangeParameters):
    where: list[str] = Field([], description="As in a read, and judged on the values as sent. All must hold.")
    having: list[str] = Field([], description="Only the readings that have one of these metrics. Each goes whole.")
    only: Literal["images"] | None = Field(None, description="Deletes the pictures alone. The values stay.")
    dryRun: bool = Field(False, description="Deletes nothing, and answers `matched`.")


@router.delete("/v1/devices/{deviceId}/readings", response_model=models.Deleted | models.Matched, openapi_extra=BEARER)
async def delete_readings(
    caller: Admin, device_id: DevicePath, params: Annotated[DeleteParameters, Query()]
) -> Response:
    """Deletes the readings of a range, with their pictures. Repeat the request until `done`."""
    view, deletion = await caller.device(device_id), caller.app.deletion
    if not params.range.is_given:
        raise Invalid("a delete needs an explicit range; give date=, month=, or from= and to=")
    chosen, only_pictures = (device_id, params.resolve(caller, view.zone), params.where), params.only is not None
    having = [check_metric_name(name) for name in dict.fromkeys(params.having)]
    if params.dryRun:
        return json_response({"matched": await deletion.count(*chosen, having, only_pictures=only_pictures)})
    deleted, done = await deletion.matching(*chosen, having, only_pictures=only_pictures, by=caller.grant)
    return json_response({"deleted": deleted, "done": done})


@router.get("/v1/devices/{deviceId}/readings/{dataId}", response_model=models.Reading, openapi_extra=BEARER)
async def get_reading(caller: Reader, device_id: DevicePath, data_id: DataIdPath, _: NoParameters) -> Response:
    """One reading."""
    return json_response((await Links(caller.request).readings([await _find(caller, device_id, data_id)]))[0])


@router.delete("/v1/devices/{deviceId}/readings/{dataId}", response_model=models.Deleted, openapi_extra=BEARER)
async def delete_reading(caller: Admin, device_id: DevicePath, data_id: DataIdPath, _: NoParameters) -> Response:
    """Deletes one reading, with its picture."""
    if not await caller.app.deletion.readings(device_id, [data_id], by=caller.grant):
        raise no_reading(data_id)
    return json_response({"deleted": 1, "done": True})


@router.get(
    "/v1/devices/{deviceId}/readings/{dataId}/image", status_code=307, response_class=Response, openapi_extra=BEARER
)
async def get_reading_image(caller: Reader, device_id: DevicePath, data_id: DataIdPath, _: NoParameters) -> Response:
    """Redirects to a fresh link to the reading's picture."""
    reading = await _find(caller, device_id, data_id)
    if reading.image is None:
        raise NotFound("this reading has no picture; where=image:exists lists those that have")
    url, _expires = await Links(caller.request).url(reading.image)
    return RedirectResponse(url, headers={"Cache-Control": "no-store"})


async def _find(caller: Caller, device_id: str, data_id: str) -> Reading:
    return await (await caller.device(device_id)).reading(data_id)
