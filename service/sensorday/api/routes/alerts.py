"""Alerts: their history, and what an operator does about one."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC
from functools import cache, partial
from typing import Annotated, Any, Literal

from fastapi import Path, Query, Response
from pydantic import Field

from sensorday.api import alert_models as models
from sensorday.api.dependencies import (
    Caller,
    Cursor,
    DevicePath,
    Limit,
    NoParameters,
    Operator,
    RangeParameters,
    Reader,
    json_response,
    token_router,
)
from sensorday.api.models import DeviceId, Label
from sensorday.api.openapi import BEARER, problems, ref, request_body
from sensorday.api.signing import read_cursor, write_cursor
from sensorday.app.alerts.alerts import AlertFilter
from sensorday.domain.alerts.alert import Alert
from sensorday.domain.durations import parse_duration
from sensorday.domain.ranges import TimeRange
from sensorday.domain.times import DAY, EARLIEST, LATEST
from sensorday.formats.alert_json import json_alert, json_instant

router = token_router("alerts")

AlertPath = Annotated[str, Path(alias="id")]

_OPTIONAL_NOTE = request_body({"application/json": ref(models.Acknowledgement)})
_OPTIONAL_NOTE["requestBody"]["required"] = False


class AlertParameters(RangeParameters):
    date: str | None = Field(
        None,
        description="Alerts that were firing on this day, in their device's zone. With no range at all: every alert.",
    )
    state: Literal["firing", "resolved"] | None = None
    group: Label | None = None
    deviceId: DeviceId | None = None
    ruleId: str | None = None
    limit: Limit
    cursor: Cursor


@router.get("/v1/alerts", response_model=models.AlertPage, openapi_extra=BEARER)
async def list_alerts(caller: Reader, params: Annotated[AlertParameters, Query()]) -> Response:
    """Alerts, newest first."""
    app, scope = caller.app, caller.grant.scope
    if params.deviceId is not None:
        await app.queries.require(scope, params.deviceId)
    if params.group is not None and scope.groups:
        await app.queries.group(scope, params.group)
    firing = None if params.state is None else params.state == "firing"
    wanted = AlertFilter(firing, params.deviceId, params.group, params.ruleId)
    if params.range.is_given:
        span = params.resolve(caller, app.default_zone or UTC)
        in_any_zone = TimeRange(max(span.start_us - 2 * DAY, EARLIEST), min(span.end_us + 2 * DAY, LATEST), UTC)
        wanted = replace(wanted, span=in_any_zone, span_in=cache(partial(params.resolve, caller)))
    question = ("alerts", params.model_dump(exclude={"limit", "cursor"}))
    after = read_cursor(app.identity.secret, question, params.cursor) if params.cursor else None
    alerts, after = await app.alerting.alerts.page(scope, wanted, params.limit, after)
    cursor = after and write_cursor(app.identity.secret, question, after)
    return json_response({"alerts": await json_alerts(caller, alerts), "nextCursor": cursor})


@router.get("/v1/alerts/{id}", response_model=models.Alert, openapi_extra=BEARER)
async def get_alert(caller: Reader, alert_id: AlertPath, _: NoParameters) -> Response:
    """One alert."""
    return await _answer(caller, await caller.app.alerting.alerts.get(caller.grant.scope, alert_id))


@router.post(
    "/v1/alerts/{id}/acknowledge",
    response_model=models.Alert,
    responses=problems(408, 413),
    openapi_extra=BEARER | _OPTIONAL_NOTE,
)
async def acknowledge_alert(caller: Operator, alert_id: AlertPath, _: NoParameters) -> Response:
    """Stops repeats and escalation. The alert goes on firing, and its end is still told."""
    note = ((await caller.json(models.Acknowledgement, optional=True)).note or "").strip()
    return await _answer(
        caller, await caller.app.alerting.alerts.annotate(caller.grant, alert_id, note, acknowledge=True)
    )


@router.post(
    "/v1/alerts/{id}/notes",
    response_model=models.Alert,
    responses=problems(408, 413),
    openapi_extra=BEARER | request_body({"application/json": ref(models.NoteRequest)}),
)
async def add_note(caller: Operator, alert_id: AlertPath, _: NoParameters) -> Response:
    """Adds a note to an alert, firing or past. Notes cannot be changed."""
    note = (await caller.json(models.NoteRequest)).note.strip()
    return await _answer(
        caller, await caller.app.alerting.alerts.annotate(caller.grant, alert_id, note, acknowledge=False)
    )


@router.post(
    "/v1/devices/{deviceId}/mute",
    response_model=models.Mute,
    responses=problems(408, 413),
    openapi_extra=BEARER | request_body({"application/json": ref(models.MuteRequest)}),
)
async def mute_device(caller: Operator, device_id: DevicePath, _: NoParameters) -> Response:
    """Holds back the device's messages. Its alerts are still recorded, and one that outlasts the mute is sent then."""
    await caller.device(device_id)
    length_us = parse_duration((await caller.json(models.MuteRequest)).length, allow_zero=True)
    return json_response(
        {"mutedUntil": json_instant(await caller.app.alerting.alerts.mute(caller.grant, device_id, length_us))}
    )


@router.delete("/v1/devices/{deviceId}/mute", status_code=204, openapi_extra=BEARER)
async def unmute_device(caller: Operator, device_id: DevicePath, _: NoParameters) -> Response:
    """Ends the device's mute."""
    await caller.device(device_id)
    await caller.app.alerting.alerts.mute(caller.grant, device_id, 0)
    return Response(status_code=204)


async def json_alerts(caller: Caller, alerts: Sequence[Alert]) -> list[dict[str, Any]]:
    profiles = await caller.app.alerting.alerts.profiles(alerts)
    muted_until_us = (await caller.app.alerting.status.view()).muted_until_us
    pairs = ((alert, profiles[alert.device_id]) for alert in alerts)
    return [json_alert(alert, one.device, one.metrics, muted_until_us(alert.device_id)) for alert, one in pairs]


async def _answer(caller: Caller, alert: Alert) -> Response:
    return json_response((await json_alerts(caller, [alert]))[0])
