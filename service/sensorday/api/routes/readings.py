"""Reading readings back, and deleting them."""

from dataclasses import astuple, replace
from typing import Annotated, Literal

from fastapi import Path, Response
from fastapi.responses import RedirectResponse
from pydantic import Field

from sensorday.api.dependencies import (
    Admin,
    Caller,
    DevicePath,
    MetricParameters,
    PageParameters,
    RangeParameters,
    Reader,
)
from sensorday.api.downloads import download_readings
from sensorday.api.links import Links, ReadingAnswer
from sensorday.api.openapi import text_answers
from sensorday.api.routing import TokenRouter
from sensorday.api.signing import foreign_cursor
from sensorday.app.device_view import no_reading
from sensorday.domain.answers import (
    EXAMPLE_DATA_ID,
    Answer,
    Deleted,
    NextCursor,
    RangeAnswer,
    Warnings,
    about,
    range_answer,
)
from sensorday.domain.errors import Invalid, NotFound
from sensorday.domain.filters import parse_filter
from sensorday.domain.names import check_metric_name
from sensorday.domain.ranges import TimeRange
from sensorday.domain.readings import Reading
from sensorday.domain.selection import Selection
from sensorday.domain.times import parse_zone

router = TokenRouter("readings")

DataIdPath = Annotated[str, Path(alias="dataId", examples=[EXAMPLE_DATA_ID])]


class ReadingParameters(MetricParameters, PageParameters):
    order: Literal["asc", "desc"] = "asc"
    where: list[str] = Field([], description="METRIC:OP[:ARG], such as temperature:gt:30. All must hold.")
    format: Literal["json", "csv", "ndjson"] = Field("json", description="csv and ndjson stream the whole range.")
    corrected: bool = Field(False, description="Applies valid ranges and calibration to the values and the filters.")
    withInvalid: bool = Field(False, description="With corrected and metric: also readings whose value is left out.")


class ReadingPage(Answer):
    readings: list[ReadingAnswer]
    next_cursor: NextCursor
    range: RangeAnswer
    warnings: Warnings


@router.get("/v1/devices/{deviceId}/readings", responses=text_answers("text/csv", "application/x-ndjson"))
async def list_readings(caller: Reader, device_id: DevicePath, params: ReadingParameters) -> ReadingPage | Response:
    """The readings of a range. Repeat the request with `cursor` until `nextCursor` is null."""
    view = await caller.device(device_id)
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
    cursors = caller.cursors(kind, device_id, params.order, sorted(params.names), sorted(map(astuple, filters)))
    after = None
    if params.cursor:
        start_us, end_us, zone, after = cursors.read(params.cursor)
        # "Today" and "up to now" move between pages, so the cursor's range rules, unless it is plainly another's.
        last_us = end_us if params.start is not None and params.to is None else span.end_us
        if params.range.is_given and not span.start_us - 1 <= view.position_time(after) <= last_us:
            raise foreign_cursor()
        span = TimeRange(start_us, end_us, parse_zone(zone))
    readings, after = await view.page(replace(selection, span=span), params.limit, after, corrected=params.corrected)
    cursor = cursors.write(after and (span.start_us, span.end_us, str(span.zone), after))
    return ReadingPage(await Links(caller.request).readings(readings), cursor, range_answer(span), warnings)


class DeleteParameters(RangeParameters):
    where: list[str] = Field([], description="As in a read, and judged on the values as sent. All must hold.")
    having: list[str] = Field([], description="Only the readings that have one of these metrics. Each goes whole.")
    only: Literal["images"] | None = Field(None, description="Deletes the pictures alone. The values stay.")
    dryRun: bool = Field(False, description="Deletes nothing, and answers `matched`.")


class Matched(Answer):
    matched: Annotated[int, about("How many the same request would delete, in all its steps.")]


@router.delete("/v1/devices/{deviceId}/readings")
async def delete_readings(caller: Admin, device_id: DevicePath, params: DeleteParameters) -> Deleted | Matched:
    """Deletes the readings of a range, with their pictures. Repeat the request until `done`."""
    view, deletion = await caller.device(device_id), caller.app.deletion
    if not params.range.is_given:
        raise Invalid("a delete needs an explicit range; give date=, month=, or from= and to=")
    chosen, only_pictures = (device_id, params.resolve(caller, view.zone), params.where), params.only is not None
    having = [check_metric_name(name) for name in dict.fromkeys(params.having)]
    if params.dryRun:
        return Matched(await deletion.count(*chosen, having, only_pictures=only_pictures))
    return Deleted(*await deletion.matching(*chosen, having, only_pictures=only_pictures, by=caller.grant))


@router.get("/v1/devices/{deviceId}/readings/{dataId}")
async def get_reading(caller: Reader, device_id: DevicePath, data_id: DataIdPath) -> ReadingAnswer:
    """One reading."""
    return (await Links(caller.request).readings([await _find(caller, device_id, data_id)]))[0]


@router.delete("/v1/devices/{deviceId}/readings/{dataId}")
async def delete_reading(caller: Admin, device_id: DevicePath, data_id: DataIdPath) -> Deleted:
    """Deletes one reading, with its picture."""
    if not await caller.app.deletion.readings(device_id, [data_id], by=caller.grant):
        raise no_reading(data_id)
    return Deleted(1, done=True)


@router.get("/v1/devices/{deviceId}/readings/{dataId}/image", status_code=307, response_class=Response)
async def get_reading_image(caller: Reader, device_id: DevicePath, data_id: DataIdPath) -> Response:
    """Redirects to a fresh link to the reading's picture."""
    reading = await _find(caller, device_id, data_id)
    if reading.image is None:
        raise NotFound("this reading has no picture; where=image:exists lists those that have")
    url, _expires = await Links(caller.request).url(reading.image)
    return RedirectResponse(url, headers={"Cache-Control": "no-store"})


async def _find(caller: Caller, device_id: str, data_id: str) -> Reading:
    return await (await caller.device(device_id)).reading(data_id)
