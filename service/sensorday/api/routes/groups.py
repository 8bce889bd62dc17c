"""Groups: their totals and settings, and moving devices between them."""

from typing import Annotated

from fastapi import Path, Query, Response
from pydantic import Field

from sensorday.api import models
from sensorday.api.dependencies import Admin, Caller, Cursor, Limit, NoParameters, Reader, json_response, token_router
from sensorday.api.openapi import BEARER, patch_body, problems, ref, request_body
from sensorday.api.routes.devices import json_totals
from sensorday.api.settings_patch import ConfirmParameters, read_patch
from sensorday.api.signing import read_cursor, write_cursor
from sensorday.domain.devices import DevicePatch
from sensorday.domain.times import format_time
from sensorday.formats.settings import json_metric_settings, json_settings

router = token_router("groups")

GroupPath = Annotated[models.Label, Path(description="It may hold `/`.", examples=["north"])]


class Group(models.GroupPatch):
    """A group's own settings."""

    group: str


class GroupTotals(models.Totals):
    group: str


class GroupPage(models.Shape):
    groups: list[GroupTotals]
    fleet: models.Totals = Field(description="All that the token reaches, in a group or not.")
    nextCursor: models.NextCursor


class GroupParameters(models.Shape):
    limit: Limit
    cursor: Cursor


class Moved(models.Shape):
    moved: int = Field(description="How many of the devices were not in the group yet.")


@router.get("/v1/groups", response_model=GroupPage, openapi_extra=BEARER)
async def list_groups(caller: Reader, params: Annotated[GroupParameters, Query()]) -> Response:
    """The groups that have devices or settings, by name, each with its devices counted by status."""
    secret, question = caller.app.identity.secret, ("groups", caller.grant.scope)
    after = read_cursor(secret, question, params.cursor) if params.cursor else ""
    totals = await caller.app.fleet.totals(caller.grant.scope)
    names = sorted(name for name in totals.groups if name > after)
    groups = [{"group": name, **json_totals(totals.groups[name])} for name in names[: params.limit]]
    cursor = write_cursor(secret, question, names[params.limit - 1]) if len(names) > params.limit else None
    return json_response({"groups": groups, "fleet": json_totals(totals.fleet), "nextCursor": cursor})


@router.get("/v1/groups/{group:path}", response_model=Group, openapi_extra=BEARER)
async def get_group(caller: Reader, group: GroupPath, _: NoParameters) -> Response:
    """The settings that the group's devices inherit."""
    return await _group_response(caller, group)


@router.patch(
    "/v1/groups/{group:path}",
    response_model=Group,
    responses=problems(408, 409, 413),
    openapi_extra=BEARER | patch_body(models.GroupPatch),
)
async def patch_group(caller: Admin, group: GroupPath, params: Annotated[ConfirmParameters, Query()]) -> Response:
    """Changes the settings that the group's devices inherit. The group need have no device yet."""
    await caller.app.fleet.check_group_name(group)
    patch = read_patch(await caller.json(models.GroupPatch))
    patch.is_confirmed = params.confirm
    await caller.app.configuration.patch_group(caller.grant, group, patch)
    return await _group_response(caller, group)


@router.post(
    "/v1/moves",
    response_model=Moved,
    responses=problems(408, 409, 413),
    openapi_extra=BEARER | request_body({"application/json": ref(models.Move)}),
)
async def move_devices(caller: Admin, params: Annotated[ConfirmParameters, Query()]) -> Response:
    """Moves many devices to a group, as a PATCH of each would. Repeating it finishes what a failure left."""
    body = await caller.json(models.Move)
    settings = {"group": body.group}
    if "sharedFrom" in body.model_fields_set:
        settings["sharedFrom"] = None if body.sharedFrom is None else format_time(body.sharedFrom)
    await caller.app.fleet.check_group_name(body.group, set(body.deviceIds))
    patch = DevicePatch(settings, is_confirmed=params.confirm)
    moved = await caller.app.configuration.move(caller.grant, set(body.deviceIds), patch)
    return json_response({"moved": moved})


async def _group_response(caller: Caller, name: str) -> Response:
    group = await caller.app.queries.group(caller.grant.scope, name)
    metrics = {name: json_metric_settings(metric) for name, metric in sorted(group.metrics.items())}
    return json_response({"group": group.name, **json_settings(group.settings), "metrics": metrics})
