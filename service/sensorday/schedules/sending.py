"""The job that puts each schedule's periods in the outbox, once each."""

import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, date, tzinfo
from hashlib import blake2b

from sensorday.core.devices import NO_GROUP
from sensorday.core.errors import Damaged, Invalid, Misconfigured, NotFound, Unavailable
from sensorday.core.times import HOUR
from sensorday.fleet.catalog import Catalog
from sensorday.notify.delivery import Delivery
from sensorday.notify.messages import Message
from sensorday.notify.recipients import Directory, Recipient, Recipients
from sensorday.schedules.contents import Contents
from sensorday.schedules.model import Schedule
from sensorday.schedules.records import ScheduleRecords

log = logging.getLogger(__name__)

# No device's id holds a #.
_ABOUT = "schedule#"
# A clock that is years ahead must not send thousands of reports.
MOST_CAUGHT_UP = 62
NOBODY = "none of its recipients is there and may see the group; choose others"


def reached_by(schedule: Schedule, directory: Directory, now_us: int) -> tuple[str, ...]:
    return directory.reach(schedule.to, now_us, lambda scope: scope.has_group(schedule.group))


@dataclass(eq=False)
class Sending:
    _records: ScheduleRecords
    _contents: Contents
    _recipients: Recipients
    _delivery: Delivery
    _catalog: Catalog
    _clock: Callable[[], int]
    _failed_us: dict[Schedule, int] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._delivery.on_delivered.append(self._note_delivered)
        self._delivery.on_given_up.append(self._note_given_up)

    async def zone(self, schedule: Schedule) -> tzinfo:
        group = (await self._catalog.groups.all()).get(schedule.group, NO_GROUP)
        return group.settings.zone or self._catalog.defaults.zone or UTC

    async def step(self) -> bool:
        """Sends one period that is due. True if more may be."""
        now_us = self._clock()
        self._failed_us = {one: at_us for one, at_us in self._failed_us.items() if 0 <= now_us - at_us < HOUR}
        for schedule, progress in await self._records.cached():
            pending = schedule.next_to_fall_due(now_us, await self.zone(schedule))
            # Further ahead than a change of zone explains, it was left by a clock that has since been put back.
            is_ahead = progress.next_day > schedule.following(pending)
            if (progress.next_day < pending or is_ahead) and schedule not in self._failed_us:
                await self._send_due(schedule, progress.next_day, pending)
                return True
        return False

    async def send(self, schedule: Schedule, first_day: date, occasion: str = "") -> int:
        """Gives the number of recipients. A repeat for the same `occasion` adds no message twice."""
        now_us, directory = self._clock(), await self._recipients.directory()
        if not (ids := reached_by(schedule, directory, now_us)):
            raise Invalid(NOBODY)
        part, files = await self._contents.make(schedule, first_day, await self.zone(schedule))
        for recipient_id in ids:
            digest = blake2b(
                f"{schedule.id} {first_day} {recipient_id} {occasion}".encode(), digest_size=12
            ).hexdigest()
            about, number = frozenset([_ABOUT + schedule.id]), first_day.toordinal()
            message = Message(
                f"msg_{digest}", recipient_id, now_us, (part,), None, files, about, number, schedule.group
            )
            # A delivery is noted before its message leaves the outbox, so one of these two looks finds it.
            if not await self._delivery.outbox.get(message.key):
                stored = await self._records.get(schedule.id)
                if stored and message.id not in stored[1].reached:
                    await self._delivery.outbox.add(message)
        await self._records.note_error(schedule.id, None)
        await self._delivery.retry_now()
        return len(ids)

    async def _send_due(self, schedule: Schedule, day: date, pending: date) -> None:
        stored = await self._records.get(schedule.id)
        if not stored or (stored[0], stored[1].next_day) != (schedule, day):
            await self._records.reload()
            return
        oldest = pending
        for _ in range(1 if schedule.send == "summary" else MOST_CAUGHT_UP):  # A summary tells of the present.
            oldest = schedule.preceding(oldest)
        if not oldest <= day < pending:
            await self._records.advance(schedule.id, day, oldest if day < oldest else pending)
            return
        try:
            await self.send(schedule, day)
        except Exception as error:
            if isinstance(error, Unavailable | Misconfigured) and not isinstance(error, Damaged):
                raise
            is_refused = isinstance(error, Invalid | NotFound)
            log.warning("the schedule %s failed: %s", schedule.id, error, exc_info=not is_refused)
            cause = error if is_refused else "the service could not make it, and its log has the cause"
            await self._records.note_error(schedule.id, f"The period from {day} was not sent: {cause}")
            # What can be mended is tried again, and what the period itself lacks is not.
            if not is_refused or str(error) == NOBODY:
                self._failed_us[schedule] = self._clock()
                return
        await self._records.advance(schedule.id, day, schedule.following(day))

    async def _note_delivered(self, message: Message, _: Recipient) -> None:
        for schedule_id in _schedules_of(message):
            await self._records.note_delivered(schedule_id, date.fromordinal(message.number), message.id, self._clock())

    async def _note_given_up(self, message: Message, recipient: Recipient) -> None:
        for schedule_id in _schedules_of(message):
            day = date.fromordinal(message.number)
            error = f"The period from {day} did not reach {recipient.name}, and was given up"
            await self._records.note_error(schedule_id, error)


def _schedules_of(message: Message) -> list[str]:
    return [one.removeprefix(_ABOUT) for one in message.about if one.startswith(_ABOUT)]
