"""Schedules: reports and summaries by mail."""

from collections.abc import Sequence
from contextlib import suppress
from typing import Annotated

from msgspec.structs import replace
from pydantic import Field

from sensorday.core.answers import Answer, Instant, NextCursor, about, optional_time
from sensorday.core.errors import Invalid, NotFound
from sensorday.core.times import to_datetime
from sensorday.http.dependencies import Caller, IdPath, Manager, PageParameters
from sensorday.http.openapi import REPEATABLE
from sensorday.http.records import ChosenIdPath, RecordShape, refuse_customers
from sensorday.http.routing import TokenRouter
from sensorday.http.shapes import Label, RecipientIds
from sensorday.schedules.model import Content, Every, Schedule
from sensorday.schedules.records import Stored
from sensorday.schedules.sending import NOBODY, reached_by

router = TokenRouter("reports")


class ScheduleRecord(RecordShape):
    read_only = ("timezone", "createdAt", "nextAt", "lastDeliveredAt", "failing", "lastError")


class ScheduleRequest(ScheduleRecord):
    group: Label = Field(examples=["north"])
    send: Content
    every: Every
    to: RecipientIds


class SchedulePatch(ScheduleRecord):
    group: Label | None = None
    send: Content | None = None
    every: Every | None = None
    to: RecipientIds | None = None


class ScheduleAnswer(Answer):
    id: str
    group: str
    send: Content
    every: Every
    to: Annotated[tuple[str, ...], about("Ids of users and channels.")]
    timezone: Annotated[str, about("The group's, else the service's.")]
    created_at: Instant
    next_at: Instant
    last_delivered_at: Instant | None
    failing: bool
    last_error: Annotated[str | None, about("Why it could not be made, or why messages do not reach a recipient.")]


class ScheduleList(Answer):
    schedules: list[ScheduleAnswer]
    next_cursor: NextCursor


class ScheduleRun(Answer):
    recipients: Annotated[int, about("How many it is being delivered to.")]


@router.post("/v1/schedules", status_code=201, openapi_extra=REPEATABLE)
async def create_schedule(caller: Manager, body: ScheduleRequest) -> ScheduleAnswer:
    """Sends a group's report or summary at 06:00 in its zone, after each day, week or month."""
    body.refuse_id()
    return await put_schedule(caller, "schedule_" + caller.unique_hex(12), body)


@router.put("/v1/schedules/{id}")
async def put_schedule(caller: Manager, schedule_id: ChosenIdPath, body: ScheduleRequest) -> ScheduleAnswer:
    """Makes a schedule under this id, or replaces it whole."""
    with suppress(NotFound):
        old, _ = await caller.app.schedules.get(caller.grant, body.put_as(schedule_id))
        refuse_customers(caller.grant, schedule_id, old.is_customers)
    return await _save(caller, Schedule(schedule_id, body.group, body.send, body.every, tuple(body.to)))


@router.get("/v1/schedules")
async def list_schedules(caller: Manager, params: PageParameters) -> ScheduleList:
    """Oldest first. A manager gets those that managers made for their groups."""
    every, cursors = await caller.app.schedules.all(caller.grant), caller.cursors("schedules", caller.grant.scope)
    page, cursor = params.page_of(cursors, every, lambda one: [one[0].created_us, one[0].id])
    return ScheduleList(await _answers(caller, page), cursor)


@router.get("/v1/schedules/{id}")
async def get_schedule(caller: Manager, schedule_id: IdPath) -> ScheduleAnswer:
    """One schedule."""
    return (await _answers(caller, [await caller.app.schedules.get(caller.grant, schedule_id)]))[0]


@router.patch("/v1/schedules/{id}")
async def patch_schedule(caller: Manager, schedule_id: IdPath, body: SchedulePatch) -> ScheduleAnswer:
    """Changes a schedule by a merge patch."""
    old, _ = await caller.app.schedules.get(caller.grant, schedule_id)
    changes = body.model_dump(exclude_unset=True) | {"id": body.put_as(schedule_id)}
    if None in changes.values():
        raise Invalid("a schedule needs each of its fields; give a value, or leave the field out to keep it")
    return await _save(caller, replace(old, **changes | {"to": tuple(changes.get("to", old.to))}))


@router.delete("/v1/schedules/{id}")
async def delete_schedule(caller: Manager, schedule_id: IdPath) -> None:
    """Deletes a schedule."""
    await caller.app.schedules.delete(caller.grant, schedule_id)


@router.post("/v1/schedules/{id}/run", openapi_extra=REPEATABLE)
async def run_schedule(caller: Manager, schedule_id: IdPath) -> ScheduleRun:
    """Sends the last whole period now, or a new group's first so far, besides what the schedule sends by itself."""
    return ScheduleRun(await caller.app.schedules.run(caller.grant, schedule_id, caller.unique_hex(12)))


async def _save(caller: Caller, schedule: Schedule) -> ScheduleAnswer:
    if not schedule.to:
        raise Invalid('a schedule needs somebody to send to; give "to" the id of a user or a channel')
    if caller.grant.scope.whole_fleet:
        await caller.app.fleet.check_group_name(schedule.group)
    return (await _answers(caller, [await caller.app.schedules.save(caller.grant, schedule)]))[0]


async def _answers(caller: Caller, stored: Sequence[Stored]) -> list[ScheduleAnswer]:
    app, answers = caller.app, []
    directory, problems = await app.recipients.directory(), await app.delivery.problems() if stored else {}
    for schedule, progress in stored:
        reached = reached_by(schedule, directory, app.clock())
        errors = [progress.error, None if reached else NOBODY.capitalize()]
        for recipient in filter(None, (directory.get(one) for one in reached if one in problems)):
            # The cause may name the firm's mail server.
            cause = problems[recipient.id] if caller.grant.role == "admin" else "tell an admin"
            errors.append(f"Messages do not reach {recipient.name}: {cause}")
        zone, error = await app.schedules.sending.zone(schedule), next(filter(None, errors), None)
        answers.append(
            ScheduleAnswer(
                id=schedule.id,
                group=schedule.group,
                send=schedule.send,
                every=schedule.every,
                to=tuple(filter(directory.get, schedule.to)),
                timezone=str(zone),
                created_at=to_datetime(schedule.created_us),
                next_at=to_datetime(schedule.due_us(progress.next_day, zone)),
                last_delivered_at=optional_time(progress.sent_us),
                failing=error is not None,
                last_error=error,
            )
        )
    return answers
