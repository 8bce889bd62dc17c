"""Rules: when an alert is raised, and who is told."""

from datetime import UTC
from decimal import Decimal
from typing import Annotated, Any

import msgspec
from fastapi import Path, Query, Response
from pydantic import Field, RootModel, ValidationError

from sensorday.api import alert_models as models
from sensorday.api.dependencies import (
    Admin,
    Caller,
    Cursor,
    DevicePath,
    Limit,
    NoParameters,
    RangeParameters,
    Reader,
    json_range,
    json_response,
    token_router,
)
from sensorday.api.errors import validation_error
from sensorday.api.openapi import BEARER, REPEATABLE, problems, ref, request_body
from sensorday.api.paging import PageParameters, page_of
from sensorday.api.routes.alerts import json_alerts
from sensorday.api.rule_request import read_rule
from sensorday.api.signing import read_cursor, write_cursor
from sensorday.domain.alerts.rules import Rule
from sensorday.domain.ranges import TimeRange
from sensorday.domain.times import DAY, format_time
from sensorday.formats.alert_json import json_condition, json_rule
from sensorday.formats.export import encode_json

router = token_router("alerts")

RulePath = Annotated[str, Path(alias="id")]

_RULE_BODY = BEARER | request_body({"application/json": ref(models.RuleRequest)})
_PREVIEW_DAYS = 30
_SET_BY_THE_SERVICE = ("id", "createdAt", "changedAt")
_decode_exactly = msgspec.json.Decoder(dict[str, Any], float_hook=Decimal).decode


class PreviewParameters(RangeParameters):
    date: str | None = Field(None, description="One calendar day. With no range at all: the last 30 days.")
    limit: Limit
    cursor: Cursor


@router.post(
    "/v1/rules",
    status_code=201,
    response_model=models.Rule,
    responses=problems(408, 413),
    openapi_extra=_RULE_BODY | REPEATABLE,
)
async def create_rule(caller: Admin, _: NoParameters) -> Response:
    """Makes a rule. It applies to the readings that arrive from now on, and to a limit that is broken already."""
    rule = msgspec.structs.replace(await _read(caller, {}), id="rule_" + caller.unique_hex(12))
    return json_response(_json(await caller.app.alerting.rules.save(caller.grant, rule)), 201)


@router.post("/v1/rules/preview", response_model=models.Preview, responses=problems(408, 413), openapi_extra=_RULE_BODY)
async def preview_rule(caller: Admin, params: Annotated[PreviewParameters, Query()]) -> Response:
    """The alerts that a rule would have raised, device by device. Silence is judged by the readings' own times."""
    app, rule = caller.app, await _read(caller, {})
    zone, now_us = app.default_zone or UTC, app.clock()
    if rule.device_id:
        zone = (await app.catalog.profiles.get(rule.device_id)).device.zone or zone
    question = ("preview", json_rule(rule), params.range)
    if params.cursor:
        start_us, end_us, *after = read_cursor(app.identity.secret, question, params.cursor)
        span = TimeRange(start_us, end_us, params.zone(zone))
    else:
        recent = TimeRange(now_us - _PREVIEW_DAYS * DAY, now_us, params.zone(zone))
        span, after = params.resolve(caller, zone) if params.range.is_given else recent, []
    found = await app.alerting.rules.preview(rule, span, params.limit, (after[0], after[1]) if after else None)
    cursor = found.after and write_cursor(app.identity.secret, question, (span.start_us, span.end_us, *found.after))
    alerts = await json_alerts(caller, found.alerts)
    return json_response({"alerts": alerts, "nextCursor": cursor, "devices": found.devices, "range": json_range(span)})


@router.get("/v1/rules", response_model=models.RuleList, openapi_extra=BEARER)
async def list_rules(caller: Admin, params: Annotated[PageParameters, Query()]) -> Response:
    """All rules, oldest first."""
    rules, cursor = page_of(caller, "rules", (await caller.app.alerting.rules.all()).current.values(), params)
    return json_response({"rules": [_json(rule) for rule in rules], "nextCursor": cursor})


@router.get("/v1/rules/{id}", response_model=models.Rule, openapi_extra=BEARER)
async def get_rule(caller: Admin, rule_id: RulePath, _: NoParameters) -> Response:
    """One rule."""
    return json_response(_json(await caller.app.alerting.rules.get(rule_id)))


@router.patch("/v1/rules/{id}", response_model=models.Rule, responses=problems(408, 413), openapi_extra=_RULE_BODY)
async def patch_rule(caller: Admin, rule_id: RulePath, _: NoParameters) -> Response:
    """Changes a rule by a merge patch. An alert that is firing goes on if the changed rule would raise it too."""
    old = await caller.app.alerting.rules.get(rule_id)
    rule = await _read(caller, _decode_exactly(encode_json(json_rule(old))))
    rule = msgspec.structs.replace(rule, id=old.id, created_us=old.created_us, changed_us=old.changed_us)
    return json_response(_json(old if rule == old else await caller.app.alerting.rules.save(caller.grant, rule)))


@router.delete("/v1/rules/{id}", status_code=204, openapi_extra=BEARER)
async def delete_rule(caller: Admin, rule_id: RulePath, _: NoParameters) -> Response:
    """Deletes a rule. Its firing alerts are closed, and its history stays."""
    await caller.app.alerting.rules.delete(caller.grant, rule_id)
    return Response(status_code=204)


@router.get("/v1/devices/{deviceId}/rules", response_model=models.DeviceRules, openapi_extra=BEARER)
async def list_device_rules(caller: Reader, device_id: DevicePath, _: NoParameters) -> Response:
    """The conditions that the device is held to, without whom they notify."""
    group = (await caller.device(device_id)).device.group
    rules = sorted((await caller.app.alerting.rules.all()).covering(device_id, group), key=lambda rule: rule.created_us)
    return json_response({"rules": [{"id": one.id, "name": one.name} | json_condition(one.condition) for one in rules]})


async def _read(caller: Caller, old: dict[str, Any]) -> Rule:
    """The rule that results from merging the request's body into `old`."""
    fields = _merged(old, (await caller.json(RootModel[dict[str, Any]])).root)
    try:  # A rule as it was read can be sent back.
        rule = read_rule(
            models.RuleRequest.model_validate({n: v for n, v in fields.items() if n not in _SET_BY_THE_SERVICE})
        )
    except ValidationError as error:
        raise validation_error(error.errors(), "field") from None
    if rule.group != old.get("group"):
        await caller.app.fleet.check_group_name(rule.group)
    return rule


def _merged(old: dict[str, Any], patch: dict[str, Any]) -> dict[str, Any]:
    nested = {name: old[name] | value for name, value in patch.items() if type(value) is type(old.get(name)) is dict}
    return old | patch | nested


def _json(rule: Rule) -> dict[str, Any]:
    times = {"createdAt": format_time(rule.created_us), "changedAt": format_time(rule.changed_us)}
    return {"id": rule.id} | json_rule(rule) | times
