"""The routes of rules, and of what they ask of one device."""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC
from typing import Annotated, Any

import msgspec
from msgspec.structs import asdict
from pydantic import Field

from sensorday.alerts.answers import (
    ConditionAnswer,
    RuleAnswer,
    condition_answer,
    rule_answer,
)
from sensorday.alerts.evaluation.history import excused_spans
from sensorday.alerts.routes.alerts import AlertPage, alert_answers
from sensorday.alerts.routes.rule_requests import RuleRequest, read_rule
from sensorday.alerts.rules.model import Rule, Severity
from sensorday.core.answers import (
    Answer,
    NextCursor,
    RangeAnswer,
    about,
    json_fields,
    range_answer,
)
from sensorday.core.errors import Forbidden, Invalid, shown
from sensorday.core.hours import Span
from sensorday.core.ranges import TimeRange
from sensorday.core.times import DAY
from sensorday.http.dependencies import (
    Caller,
    DevicePath,
    IdPath,
    Manager,
    PageParameters,
    RangeParameters,
    Reader,
)
from sensorday.http.openapi import REPEATABLE, json_body
from sensorday.http.records import AnyFields, ChosenIdPath, refuse_customers, validated
from sensorday.http.routing import TokenRouter

router = TokenRouter("alerts")

_PREVIEW_DAYS = 30
_LIMITS_DAYS = 3660
_EXCUSED_DAYS = 93


class PreviewParameters(RangeParameters, PageParameters):
    date: str | None = Field(None, description="One calendar day. With no range at all: the last 30 days.")


class RuleList(Answer):
    rules: list[RuleAnswer]
    next_cursor: NextCursor


class DeviceRule(ConditionAnswer):
    id: str
    name: str
    severity: Severity


class DeviceRules(Answer):
    rules: list[DeviceRule]


class AppliedLimit(ConditionAnswer):
    """One version of a rule. Spans are pairs of from and to in epoch milliseconds."""

    rule_id: str
    name: str
    severity: Severity
    spans: Annotated[list[tuple[int, int]], about("When it applied: in force, and within its hours.")]
    excused: Annotated[list[tuple[int, int]], about("What `unless` excused. Empty for a range of over 93 days.")]


class AppliedLimits(Answer):
    limits: list[AppliedLimit]
    range: Annotated[RangeAnswer, about("At most the last ten years of the range asked for.")]


class PreviewAnswer(AlertPage):
    devices: Annotated[int, about("How many devices the rule covers.")]
    range: RangeAnswer


@router.post("/v1/rules", status_code=201, openapi_extra=REPEATABLE)
async def create_rule(caller: Manager, body: RuleRequest) -> RuleAnswer:
    """Makes a rule. It applies to the readings that arrive from now on, and to a limit that is broken already."""
    body.refuse_id()
    return await put_rule(caller, "rule_" + caller.unique_hex(12), body)


@router.put("/v1/rules/{id}")
async def put_rule(caller: Manager, rule_id: ChosenIdPath, body: RuleRequest) -> RuleAnswer:
    """Makes a rule under this id, or replaces it whole. One that is the same stays as it is, with its alerts."""
    old = await caller.app.alerting.rules.find(rule_id, caller.grant)
    refuse_customers(caller.grant, rule_id, bool(old and old.manager_groups))
    return await _save(caller, rule_id, body, old)


@router.post("/v1/rules/preview")
async def preview_rule(caller: Manager, params: PreviewParameters, body: RuleRequest) -> PreviewAnswer:
    """The alerts that a rule would have raised, device by device. Silence is judged by the readings' own times.

    A limit's or state's "No data" alerts are left out.
    """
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
async def list_rules(caller: Manager, params: PageParameters) -> RuleList:
    """All rules, oldest first. A manager gets those that managers have made for their groups."""
    service = caller.app.alerting.rules
    every = await service.managed(caller.grant, (await service.all()).current.values())
    rules, cursor = params.page_of(caller.cursors("rules"), every, lambda one: [one.created_us, one.id])
    profiles = await caller.app.catalog.profiles.get_many({rule.device_id for rule in rules if rule.device_id})
    answers = [rule_answer(rule) for rule in rules]
    for answer in answers:
        answer.device_name = answer.device_id and profiles[answer.device_id].device.name
    return RuleList(answers, cursor)


@router.get("/v1/rules/{id}")
async def get_rule(caller: Manager, rule_id: IdPath) -> RuleAnswer:
    """One rule."""
    return rule_answer(await caller.app.alerting.rules.get(rule_id, caller.grant))


@router.patch("/v1/rules/{id}", openapi_extra=json_body(RuleRequest, is_patch=True))
async def patch_rule(caller: Manager, rule_id: IdPath) -> RuleAnswer:
    """Changes a rule by a merge patch. An alert that is firing goes on if the changed rule would raise it too."""
    old = await caller.app.alerting.rules.get(rule_id, caller.grant)
    fields = _merged(json_fields(rule_answer(old)), (await caller.json(AnyFields)).given)
    return await _save(caller, rule_id, validated(RuleRequest, fields), old)


@router.delete("/v1/rules/{id}")
async def delete_rule(caller: Manager, rule_id: IdPath) -> None:
    """Deletes a rule. Its firing alerts are closed, and its history stays."""
    await caller.app.alerting.rules.delete(caller.grant, rule_id)


@router.get("/v1/devices/{deviceId}/rules")
async def list_device_rules(caller: Reader, device_id: DevicePath) -> DeviceRules:
    """The conditions that the device is held to, without whom they notify."""
    group = (await caller.device(device_id)).device.group
    rules = sorted((await caller.app.alerting.rules.all()).covering(device_id, group), key=lambda rule: rule.created_us)
    return DeviceRules(
        [DeviceRule(one.id, one.name, one.severity, **asdict(condition_answer(one.condition))) for one in rules]
    )


@router.get("/v1/devices/{deviceId}/limits")
async def list_device_limits(caller: Reader, device_id: DevicePath, params: RangeParameters) -> AppliedLimits:
    """The limits and states that the device was held to within a range, and when, as its report has them."""
    view = await caller.device(device_id)
    asked, limits = params.resolve(caller, view.zone), []
    span = replace(asked, start_us=max(asked.start_us, asked.end_us - _LIMITS_DAYS * DAY))
    shows_excused = span.end_us - span.start_us <= _EXCUSED_DAYS * DAY
    for period in await caller.app.reports.periods(caller.grant.scope, view, span.start_us):
        rule, condition = period.rule, period.condition
        start_us, end_us = max(span.start_us, period.start_us, view.visible_from_us), min(span.end_us, period.end_us)
        if spans := _cut(period.applied(start_us, end_us), start_us, end_us):
            past_us = min(end_us, caller.app.clock())
            excused = await excused_spans(view, condition, start_us, past_us) if shows_excused else []
            times = spans, _cut(excused, start_us, past_us)
            limits.append(
                AppliedLimit(rule.id, rule.name, rule.severity, *times, **asdict(condition_answer(condition)))
            )
    return AppliedLimits(limits, range_answer(span))


def _cut(spans: Sequence[Span], start_us: int, end_us: int) -> list[tuple[int, int]]:
    """Their parts within a span, in milliseconds."""
    parts = ((max(first_us, start_us) // 1000, min(last_us, end_us) // 1000) for first_us, last_us in spans)
    return [part for part in parts if part[0] < part[1]]


async def _save(caller: Caller, rule_id: str, body: RuleRequest, old: Rule | None) -> RuleAnswer:
    body.put_as(rule_id)
    rule = msgspec.structs.replace(await _read(caller, body, old), id=rule_id)
    return rule_answer(await caller.app.alerting.rules.save(caller.grant, rule))


async def _read(caller: Caller, body: RuleRequest, old: Rule | None = None) -> Rule:
    """A manager's rule stays theirs unless an admin points it at other devices."""
    rule, scope = read_rule(body), caller.grant.scope
    if rule.device_id:
        await caller.app.queries.require(scope, rule.device_id)
    elif not all(map(scope.has_group, rule.groups or [None])):
        raise Forbidden("a manager's rule is for their own groups or devices; name one in group or deviceId")
    if old and (old.device_id, old.groups) == (rule.device_id, rule.groups):
        return msgspec.structs.replace(rule, manager_groups=old.manager_groups)
    if rule.device_id:
        own, *later = await caller.app.loggers.fresh(rule.device_id)
        if later and own.device.retired_us is not None and scope.reaches(home := later[-1].device):
            raise Invalid(f"{shown(rule.device_id)} is a logger of {shown(home.device_id)}; name that device instead")
    for group in rule.groups if scope.whole_fleet else ():
        if not old or group not in old.groups:
            await caller.app.fleet.check_group_name(group)
    return msgspec.structs.replace(rule, manager_groups=scope.groups)


def _merged(old: dict[str, Any], patch: dict[str, Any]) -> dict[str, Any]:
    nested = {name: old[name] | value for name, value in patch.items() if type(value) is type(old.get(name)) is dict}
    # Each of the two ways to name groups takes the place of the other.
    replaced = {"group": None, "groups": None} if patch.get("group") or patch.get("groups") else {}
    return old | replaced | patch | nested
