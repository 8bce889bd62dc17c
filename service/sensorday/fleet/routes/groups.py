"""Groups: their totals and settings, and moving devices between them."""

from collections import Counter
from typing import Annotated

from fastapi import Path
from msgspec.structs import asdict

from sensorday.core.answers import Answer, NextCursor, about
from sensorday.core.devices import DevicePatch
from sensorday.core.times import format_time
from sensorday.fleet.activity import STATUSES, Status
from sensorday.fleet.answers import GroupAnswer, group_answer
from sensorday.fleet.routes.shapes import ConfirmParameters, GroupPatch, Move, read_patch
from sensorday.http.dependencies import Admin, PageParameters, Reader
from sensorday.http.openapi import problems
from sensorday.http.routing import TokenRouter
from sensorday.http.shapes import Label
from sensorday.query.fleet_search import Health

router = TokenRouter("groups")

GroupPath = Annotated[Label, Path(description="It may hold `/`.", examples=["north"])]


class TotalsAnswer(Answer, kw_only=True):
    devices: int
    status: Annotated[dict[Status, int], about("A status that no device has is left out.", example={"ok": 38})]
    silent: Annotated[int, about("How many have stopped reporting, those in alarm included.")]
    muted: int


class GroupTotals(TotalsAnswer):
    group: str


class GroupPage(Answer):
    groups: list[GroupTotals]
    fleet: Annotated[TotalsAnswer, about("All that the token reaches, in a group or not.")]
    next_cursor: NextCursor


class Moved(Answer):
    moved: Annotated[int, about("How many of the devices were not in the group yet.")]


@router.get("/v1/groups")
async def list_groups(caller: Reader, params: PageParameters) -> GroupPage:
    """The groups that have devices or settings, by name, each with its devices counted by status."""
    totals = await caller.app.fleet.totals(caller.grant.scope)
    names, cursor = params.page_of(caller.cursors("groups", caller.grant.scope), totals.groups, lambda name: [name])
    groups = [GroupTotals(**asdict(totals_answer(totals.groups[name])), group=name) for name in names]
    return GroupPage(groups, totals_answer(totals.fleet), cursor)


@router.get("/v1/groups/{group:path}")
async def get_group(caller: Reader, group: GroupPath) -> GroupAnswer:
    """The settings that the group's devices inherit."""
    return group_answer(await caller.app.queries.group(caller.grant.scope, group))


@router.patch("/v1/groups/{group:path}", responses=problems(409))
async def patch_group(caller: Admin, group: GroupPath, params: ConfirmParameters, body: GroupPatch) -> GroupAnswer:
    """Changes the settings that the group's devices inherit. The group need have no device yet."""
    await caller.app.fleet.check_group_name(group)
    patch = read_patch(body)
    patch.is_confirmed = params.confirm
    await caller.app.configuration.patch_group(caller.grant, group, patch)
    return group_answer(await caller.app.queries.group(caller.grant.scope, group))


@router.post("/v1/moves", responses=problems(409))
async def move_devices(caller: Admin, params: ConfirmParameters, body: Move) -> Moved:
    """Moves many devices to a group, as a PATCH of each would. Repeating it finishes what a failure left."""
    settings = {"group": body.group}
    if "sharedFrom" in body.model_fields_set:
        settings["sharedFrom"] = None if body.sharedFrom is None else format_time(body.sharedFrom)
    await caller.app.fleet.check_group_name(body.group, set(body.deviceIds))
    patch = DevicePatch(settings, is_confirmed=params.confirm)
    return Moved(await caller.app.configuration.move(caller.grant, set(body.deviceIds), patch))


def totals_answer(counts: Counter[Health]) -> TotalsAnswer:
    by_status = {status: sum(n for one, n in counts.items() if one.status == status) for status in STATUSES}
    return TotalsAnswer(
        devices=counts.total(),
        status={status: n for status, n in by_status.items() if n},
        silent=sum(n for one, n in counts.items() if one.silent),
        muted=sum(n for one, n in counts.items() if one.muted),
    )
