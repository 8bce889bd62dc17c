"""Making, changing, running and deleting schedules."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from msgspec.structs import replace

from sensorday.access.audit import Audit
from sensorday.access.model import Grant, Scope
from sensorday.core.errors import Forbidden, Invalid, NotFound, shown
from sensorday.core.times import to_datetime
from sensorday.notify.model import may_know
from sensorday.notify.recipients import Recipients, Use, groups_of
from sensorday.schedules.model import Schedule
from sensorday.schedules.records import ScheduleRecords, Stored
from sensorday.schedules.sending import Sending

MAX_SCHEDULES = 5000
MAX_OF_A_GROUP = 20


@dataclass(eq=False)
class Schedules:
    _records: ScheduleRecords
    sending: Sending
    _recipients: Recipients
    _audit: Audit
    _clock: Callable[[], int]

    def __post_init__(self) -> None:
        self._recipients.uses.append(self._uses)

    async def all(self, by: Grant) -> list[Stored]:
        """Oldest first. A manager has those that managers made for their groups."""
        return [one for one in await self._records.all() if _manages(by, one[0])]

    async def get(self, by: Grant, schedule_id: str) -> Stored:
        if (stored := await self._records.get(schedule_id)) and _manages(by, stored[0]):
            return stored
        raise NotFound(f"there is no schedule {shown(schedule_id)}; GET /v1/schedules lists their ids")

    async def save(self, by: Grant, schedule: Schedule) -> Stored:
        """Makes it, or changes the one with its id. Its first period is the next to fall due."""
        old, _ = await self._records.get(schedule.id) or (None, None)
        if not by.scope.has_group(schedule.group):
            raise Forbidden(f"you do not have the group {shown(schedule.group)}; GET /v1/groups lists yours")
        if old and not _manages(by, old):
            raise Forbidden(f"the id {shown(schedule.id)} is taken; choose another")
        others = [one.group for one, _ in await self._records.cached() if one.id != schedule.id]
        if len(others) >= MAX_SCHEDULES or others.count(schedule.group) >= MAX_OF_A_GROUP:
            raise Invalid(
                f"a group has at most {MAX_OF_A_GROUP} schedules, and a service {MAX_SCHEDULES:,}; delete one"
            )
        is_customers = await self._check_recipients(by, schedule, old)
        schedule = replace(schedule, created_us=old.created_us if old else self._clock(), is_customers=is_customers)
        if schedule != old:
            goes_on = old and (old.group, old.send, old.every) == (schedule.group, schedule.send, schedule.every)
            first_day = schedule.next_to_fall_due(self._clock(), await self.sending.zone(schedule))
            await self._records.save(schedule, None if goes_on else first_day)
            await self._record(by, "update" if old else "create", schedule, before=old, after=schedule)
        return await self.get(by, schedule.id)

    async def delete(self, by: Grant, schedule_id: str) -> None:
        schedule, _ = await self.get(by, schedule_id)
        await self._records.delete(schedule_id)
        await self._record(by, "delete", schedule, before=schedule)

    async def run(self, by: Grant, schedule_id: str, occasion: str) -> int:
        """Sends the last whole period, whether or not it has been sent, and gives the number of recipients."""
        schedule, _ = await self.get(by, schedule_id)
        today = to_datetime(self._clock(), await self.sending.zone(schedule)).date()
        try:
            count = await self.sending.send(schedule, schedule.preceding(schedule.first_day(today)), occasion)
        except NotFound:  # The group had no devices then, so its first period is sent as far as it has come.
            count = await self.sending.send(schedule, schedule.first_day(today), occasion)
        await self._record(by, "run", schedule)
        return count

    async def _check_recipients(self, by: Grant, schedule: Schedule, old: Schedule | None) -> bool:
        """Gives `is_customers`. An admin who adds one of the firm's own recipients takes the schedule over."""
        before = old.to if old and old.group == schedule.group else ()
        await self._recipients.check(by, schedule.to, before)
        added = [found for one in schedule.to if one not in before and (found := await self._recipients.get(one))]
        for recipient in added:
            if groups_of(recipient) and schedule.group not in groups_of(recipient):
                raise Invalid(f"{shown(recipient.name)} may not see {shown(schedule.group)}; give them the group first")
        are_customers = all(may_know(Scope(groups=(schedule.group,)), groups_of(one)) for one in added)
        return by.role == "manager" or bool(old and old.is_customers and are_customers)

    async def _uses(self) -> list[Use]:
        return [Use("schedule", one.id, one.name, (one.group,), one.to) for one, _ in await self._records.all()]

    async def _record(self, by: Grant, verb: str, schedule: Schedule, **versions: Schedule | None) -> None:
        detail: dict[str, Any] = {
            name: {"group": one.group, "send": one.send, "every": one.every, "to": one.to}
            for name, one in versions.items()
            if one
        }
        await self._audit.record(by, f"schedule.{verb}", None, {"id": schedule.id, "group": schedule.group} | detail)


def _manages(by: Grant, schedule: Schedule) -> bool:
    return by.role == "admin" or (schedule.is_customers and by.scope.has_group(schedule.group))
