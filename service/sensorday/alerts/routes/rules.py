"""Rules: when an alert is raised, and who is told."""

from datetime import UTC
from typing import Annotated, Any

import msgspec
from msgspec.structs import asdict
from pydantic import ConfigDict, Field, ValidationError

from sensorday.alerts.answers import ConditionAnswer, RuleAnswer, condition_answer, rule_answer
from sensorday.alerts.routes.alerts import AlertPage, alert_answers
from sensorday.alerts.routes.rule_shapes import RuleRequest, read_rule
from sensorday.alerts.rules.model import Rule
from sensorday.core.answers import Answer, NextCursor, RangeAnswer, about, json_fields, range_answer
from sensorday.core.ranges import TimeRange
from sensorday.core.times import DAY
from sensorday.http.dependencies import Admin, Caller, DevicePath, IdPath, PageParameters, RangeParameters, Reader
from sensorday.http.errors import validation_error
from sensorday.http.openapi import REPEATABLE, json_body
from sensorday.http.routing import TokenRouter
from sensorday.http.shapes import Shape

router = TokenRouter("alerts")

_PREVIEW_DAYS = 30


class PreviewParameters(RangeParameters, PageParameters):
    date: str | None = Field(None, description="One calendar day. With no range at all: the last 30 days.")


class AnyFields(Shape):
    """A patch, which is checked once it is merged into the rule."""

    model_config = ConfigDict(extra="allow")


class RuleList(Answer):
    rules: list[RuleAnswer]
    next_cursor: NextCursor


class DeviceRule(ConditionAnswer):
    id: str
    name: str


class DeviceRules(Answer):
    rules: list[DeviceRule]


class PreviewAnswer(AlertPage):
    devices: Annotated[int, about("How many devices the rule covers.")]
    range: RangeAnswer


@router.post("/v1/rules", status_code=201, openapi_extra=REPEATABLE)
async def create_rule(caller: Admin, body: RuleRequest) -> RuleAnswer:
    """Makes a rule. It applies to the readings that arrive from now on, and to a limit that is broken already."""
    rule = msgspec.structs.replace(await _read(caller, body), id="rule_" + caller.unique_hex(12))
    return rule_answer(await caller.app.alerting.rules.save(caller.grant, rule))


@router.post("/v1/rules/preview")
async def preview_rule(caller: Admin, params: PreviewParameters, body: RuleRequest) -> PreviewAnswer:
    """The alerts that a rule would have raised, device by device. Silence is judged by the readings' own times."""
    app, rule = caller.app, await _read(caller, body)
    zone, now_us = app.default_zone or UTC, app.clock()
    if rule.device_id:
        zone = (await app.catalog.profiles.get(rule.device_id)).device.zone or zone
    cursors = caller.cursors("preview", rule_answer(rule), params.range)
    if params.cursor:
        start_us, end_us, *after = cursors.read(params.cursor)
        span = TimeRange(start_us, end_us, params.zone(zone))
    else:
        recent = TimeRange(now_us - _PREVIEW_DAYS * DAY, now_us, params.zone(zone))
        span, after = params.resolve(caller, zone) if params.range.is_given else recent, []
    found = await app.alerting.rules.preview(rule, span, params.limit, (after[0], after[1]) if after else None)
    cursor = cursors.write(found.after and (span.start_us, span.end_us, *found.after))
    return PreviewAnswer(await alert_answers(caller, found.alerts), cursor, found.devices, range_answer(span))


@router.get("/v1/rules")
async def list_rules(caller: Admin, params: PageParameters) -> RuleList:
    """All rules, oldest first."""
    every = (await caller.app.alerting.rules.all()).current.values()
    rules, cursor = params.page_of(caller.cursors("rules"), every, lambda one: [one.created_us, one.id])
    return RuleList([rule_answer(rule) for rule in rules], cursor)


@router.get("/v1/rules/{id}")
async def get_rule(caller: Admin, rule_id: IdPath) -> RuleAnswer:
    """One rule."""
    return rule_answer(await caller.app.alerting.rules.get(rule_id))


@router.patch("/v1/rules/{id}", openapi_extra=json_body(RuleRequest, is_patch=True))
async def patch_rule(caller: Admin, rule_id: IdPath) -> RuleAnswer:
    """Changes a rule by a merge patch. An alert that is firing goes on if the changed rule would raise it too."""
    old = await caller.app.alerting.rules.get(rule_id)
    fields = _merged(json_fields(rule_answer(old)), (await caller.json(AnyFields)).model_extra or {})
    try:
        rule = await _read(caller, RuleRequest.model_validate(fields), old.group)
    except ValidationError as error:
        raise validation_error(error.errors(), "field") from None
    rule = msgspec.structs.replace(rule, id=old.id, created_us=old.created_us, changed_us=old.changed_us)
    return rule_answer(old if rule == old else await caller.app.alerting.rules.save(caller.grant, rule))


@router.delete("/v1/rules/{id}")
async def delete_rule(caller: Admin, rule_id: IdPath) -> None:
    """Deletes a rule. Its firing alerts are closed, and its history stays."""
    await caller.app.alerting.rules.delete(caller.grant, rule_id)


@router.get("/v1/devices/{deviceId}/rules")
async def list_device_rules(caller: Reader, device_id: DevicePath) -> DeviceRules:
    """The conditions that the device is held to, without whom they notify."""
    group = (await caller.device(device_id)).device.group
    rules = sorted((await caller.app.alerting.rules.all()).covering(device_id, group), key=lambda rule: rule.created_us)
    return DeviceRules([DeviceRule(one.id, one.name, **asdict(condition_answer(one.condition))) for one in rules])


async def _read(caller: Caller, body: RuleRequest, old_group: str | None = None) -> Rule:
    rule = read_rule(body)
    if rule.group != old_group:
        await caller.app.fleet.check_group_name(rule.group)
    return rule


def _merged(old: dict[str, Any], patch: dict[str, Any]) -> dict[str, Any]:
    nested = {name: old[name] | value for name, value in patch.items() if type(value) is type(old.get(name)) is dict}
    return old | patch | nested
