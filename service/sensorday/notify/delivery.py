"""Delivers stored messages. Each channel and user has a queue and a task of its own, so a slow one delays no other."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field
from time import monotonic

from msgspec.structs import replace

from sensorday.access.people.model import User
from sensorday.core.errors import SensordayError, Unavailable
from sensorday.core.images import Image
from sensorday.core.tasks import each
from sensorday.core.times import DAY, SECOND
from sensorday.notify import webhook
from sensorday.notify.apprise_sender import AppriseSender
from sensorday.notify.mail import NO_MAIL, Mailer
from sensorday.notify.messages import DELAYED_AFTER, LINKED_PARTS, Attachment, Message
from sensorday.notify.model import is_webhook
from sensorday.notify.recipients import Recipient, Recipients
from sensorday.notify.records import OUTBOX, ChannelRecords, Outbox
from sensorday.notify.webhook import NotDelivered
from sensorday.store.changes import Changes
from sensorday.store.pictures import Pictures

log = logging.getLogger(__name__)

RETRIED_FOR = 30 * DAY
MAX_WAITING = 1000
"""For each recipient."""
# However old a message is when the service comes back, or looks after a step of the clock, it is tried for this long.
_MIN_TRIED_SECONDS = 3600
_MAX_PAUSE_SECONDS = 300
# Mail providers turn away a sender that keeps trying a wrong address.
_REFUSED_PAUSE_SECONDS = 3600
# A 5xx is mostly an outage. After this many it may be the message itself, so those behind it are tried too.
_TRIES_IN_ORDER = 4
_RUN_SECONDS = 60
_MAILED_PICTURE_PIXELS = 800
_MAX_MAILED_PICTURE_BYTES = 2**20
_NOW = float("-inf")


@dataclass(slots=True)
class _Waiting:
    about: frozenset[str]
    topics: set[str]
    only_reminds: bool
    since: float
    """When it was first to be tried."""
    unstored: Message | None = None
    """The message itself, if the store did not take it."""
    outdated: set[str] = field(default_factory=set)
    attempts: int = 0
    error: NotDelivered | None = None
    due: float = _NOW
    is_surplus: bool = False
    """Its recipient has too many, so it is given up at its next failure."""
    is_done: bool = False
    """It has only to be removed from the store."""
    delivered: tuple[Message, Recipient] | None = None


@dataclass(eq=False)
class Delivery:
    outbox: Outbox
    _channels: ChannelRecords
    _recipients: Recipients
    _changes: Changes
    _pictures: Pictures
    _using_reserve: Callable[[], AbstractAsyncContextManager[None]]
    """Within it, a full disk can still be written."""
    _clock: Callable[[], int]
    mail: Mailer | None = None
    """None unless mail is set up."""
    revisers: list[Callable[[Message, Recipient], Awaitable[Message]]] = field(default_factory=list)
    """They bring a message up to date before each attempt. One that has no parts left is dropped."""
    on_delivered: list[Callable[[Message, Recipient], Awaitable[None]]] = field(default_factory=list)
    """They are called again for as long as one fails, while the message is not sent again."""
    on_given_up: list[Callable[[Message, Recipient], Awaitable[None]]] = field(default_factory=list)
    outcomes: Counter[str] = field(default_factory=lambda: Counter(delivered=0, failed=0, dropped=0))
    """Since the start, for `/metrics`."""
    failing: dict[str, bool] = field(default_factory=dict)
    """By recipient, whether its last delivery failed."""
    _apprise: AppriseSender = field(default_factory=AppriseSender)
    _wake: asyncio.Event = field(default_factory=asyncio.Event)
    _generation: int = -1
    _queues: dict[str, dict[str, _Waiting]] = field(default_factory=dict)
    """By recipient, then by the message's key."""

    def __post_init__(self) -> None:
        self._recipients.can_mail = lambda: self.mail is not None

    @property
    def waiting(self) -> int:
        return sum(map(len, self._queues.values()))

    def failures(self) -> dict[str, NotDelivered | None]:
        """The recipients for which messages wait, each with the error if one has failed for a quarter of an hour."""

        def error(queue: dict[str, _Waiting]) -> NotDelivered | None:
            old = (one for one in queue.values() if one.since <= monotonic() - DELAYED_AFTER / SECOND)
            return next((one.error for one in old if one.error and not one.is_done), None)

        return {recipient_id: error(queue) for recipient_id, queue in self._queues.items() if queue}

    async def post(self, messages: Sequence[Message]) -> None:
        """Stores messages for whichever replica delivers."""
        await each(messages, self.outbox.add)
        await self.retry_now()

    async def retry_now(self) -> None:
        """Has the replica that delivers read the outbox, and try all of it without waiting out its pauses."""
        await self._changes.announce([OUTBOX])
        self._wake.set()

    def add(self, messages: Iterable[Message], *, is_stored: bool = True) -> None:
        """For the replica that delivers. A message that is not stored lasts only as long as this process."""
        recipient_ids = set()
        for message in messages:
            recipient_ids.add(message.recipient_id)
            queue = self._queues.setdefault(message.recipient_id, {})
            if message.key not in queue:
                about = set(message.about)
                for earlier in reversed(queue.values()):
                    if not about.isdisjoint(earlier.about):  # It has to go first, and the channel may be back.
                        earlier.due = _NOW
                        about |= earlier.about
                topics = {part.topic for part in message.parts if part.topic}
                only_reminds = all(part.is_reminder for part in message.parts)
                unstored = None if is_stored else message
                queue[message.key] = _Waiting(message.about, topics, only_reminds, monotonic(), unstored)
        for recipient_id in recipient_ids:
            _thin_out(self._queues[recipient_id])
        self._wake.set()

    async def load(self) -> None:
        self.add(await self.outbox.all())

    async def catch_up(self) -> None:
        """Does what `retry_now` has asked for, on any replica."""
        await self._changes.catch_up()
        if (generation := self._changes.generation(OUTBOX)) != self._generation:
            await self.load()
            self._generation = generation
            for queue in self._queues.values():
                for waiting in queue.values():
                    waiting.due, waiting.attempts = _NOW, 0

    async def read_health(self) -> None:
        """Learns how the channels are doing, whichever replica delivers to them."""
        directory = await self._recipients.directory()
        ids = [*directory.channels, *directory.users]
        health = await self._channels.health() if ids else {}
        self.failing = {key: key in health and health[key].error is not None for key in ids}

    async def problems(self) -> dict[str, str]:
        """By recipient, why messages do not reach it."""
        errors = {key: health.error for key, health in (await self._channels.health()).items() if health.error}
        return errors if self.mail else errors | dict.fromkeys((await self._recipients.directory()).users, NO_MAIL)

    async def run(self) -> None:
        """Delivers what the store holds and what is added, and returns at a quiet moment after a minute."""
        tasks, until, self._generation = dict[str, asyncio.Task[None]](), monotonic() + _RUN_SECONDS, -1
        try:
            async with asyncio.TaskGroup() as group:
                while self.waiting or monotonic() < until or not all(task.done() for task in tasks.values()):
                    with suppress(Unavailable):  # What is known of already still goes out.
                        await self.catch_up()
                    self._wake.clear()
                    tasks = {key: task for key, task in tasks.items() if not task.done()}
                    for recipient_id in self.due_channels():
                        if recipient_id not in tasks:
                            tasks[recipient_id] = group.create_task(self._deliver_or_log(recipient_id))
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._wake.wait(), 1)
        finally:
            self._queues = {}

    def due_channels(self) -> list[str]:
        return [recipient_id for recipient_id, queue in self._queues.items() if _has_due(queue)]

    async def deliver(self, recipient_id: str) -> None:
        """Tries the channel's messages, oldest first, until none is due.

        A message waits behind an earlier one about the same thing, unless the channel has just refused that.
        """
        queue = self._queues[recipient_id]
        while _has_due(queue):
            blocked = set[str]()
            for key, waiting in sorted(queue.items()):
                if waiting.due > monotonic() or not blocked.isdisjoint(waiting.about):
                    blocked.update(() if waiting.is_done else waiting.about)
                    continue
                waiting.attempts += 1
                waiting.due = monotonic() + _pause_seconds(waiting.attempts)
                failure = None if waiting.is_done else await self._try(recipient_id, key)
                if failure is None:
                    waiting.is_done = True
                    async with self._using_reserve():
                        if waiting.delivered:
                            for listener in self.on_delivered:
                                await listener(*waiting.delivered)
                        await self.outbox.remove(key)
                    del queue[key]
                elif not failure.is_refusal and not (failure.status >= 500 and waiting.attempts >= _TRIES_IN_ORDER):
                    blocked |= waiting.about

    async def attempt(self, recipient: Recipient, message: Message) -> NotDelivered | None:
        """Sends once and records how it went."""
        failure = None
        try:
            await self.send(recipient, message)
        except NotDelivered as error:
            failure = error
        except Exception as fault:  # Only its type is shown, since its text may hold the URL.
            failure = NotDelivered(f"sending failed with {type(fault).__name__}", is_refusal=True)
        self.outcomes["failed" if failure else "delivered"] += 1
        if failure:
            log.warning("the message %s to %s was not delivered: %s", message.id, recipient.id, failure)
        with suppress(SensordayError):
            if not failure or await self._recipients.get(recipient.id) == recipient:  # Else it was mended meanwhile.
                self.failing[recipient.id] = failure is not None
                await self._channels.record_attempt(recipient.id, self._clock(), str(failure) if failure else None)
        return failure

    async def _try(self, recipient_id: str, key: str) -> NotDelivered | None:
        """None if the message needs no further attempt."""
        queue = self._queues[recipient_id]
        waiting = queue[key]
        recipient, message = await self._recipients.get(recipient_id), waiting.unstored or await self.outbox.get(key)
        if recipient is None or message is None:
            return None
        if isinstance(recipient, User) and message.group and not recipient.grant.scope.has_group(message.group):
            return None
        later = set[str]().union(*(other.topics for other_key, other in queue.items() if other_key > key))
        # A channel that comes back gets the newest reminder, rather than a night's worth.
        parts = (one for one in message.parts if not (one.is_reminder and one.topic in later))
        message = replace(message, parts=tuple(one for one in parts if one.topic not in waiting.outdated))
        for revise in self.revisers:
            message = await revise(message, recipient)
        if not message.parts:
            return None
        age_us, message = self._clock() - message.created_us, message.as_of(self._clock())
        if failure := await self.attempt(recipient, message):
            tried, waiting.error = monotonic() - waiting.since, failure.with_traceback(None)
            if waiting.due != _NOW:  # Else its channel was mended meanwhile.
                is_hopeless = failure.is_refusal and tried * SECOND > DAY
                waiting.due = monotonic() + (
                    _REFUSED_PAUSE_SECONDS if is_hopeless else _pause_seconds(waiting.attempts)
                )
            is_too_old = tried >= _MIN_TRIED_SECONDS and max(tried * SECOND, age_us) >= RETRIED_FOR
            if not is_too_old and not waiting.is_surplus:
                return failure
            self.outcomes["dropped"] += 1
            log.error("the message %s to %s was given up", message.id, recipient_id)
            for listener in self.on_given_up:
                await listener(message, recipient)
            return None
        waiting.delivered = message, recipient
        for other_key, other in [*queue.items()]:
            if other_key != key and not other.is_done:
                other.due = _NOW  # The channel works, so the rest need not wait out their pauses.
            if other_key < key and (topics := other.topics & {one.topic for one in message.parts if one.topic}):
                other.outdated |= topics
                with suppress(Unavailable):
                    await self.outbox.outdate(other_key, topics)
        return None

    async def _deliver_or_log(self, recipient_id: str) -> None:
        try:
            await self.deliver(recipient_id)
        except SensordayError as error:
            log.warning("messages to %s wait for the store: %s", recipient_id, error)

    async def send(self, recipient: Recipient, message: Message) -> None:
        if isinstance(recipient, User):
            if not self.mail:
                raise NotDelivered(NO_MAIL)
            await self.mail.send(recipient.email, message, await self._small_pictures(message))
        elif is_webhook(recipient.url):
            await webhook.send(recipient, message, self._clock() // SECOND)
        else:
            await self._apprise.send(recipient.url, message, await self._picture(message))

    async def _small_pictures(self, message: Message) -> dict[str, Image]:
        """By key. A mail goes without one that cannot be read, or made small."""
        pictures = {}
        for key in {part.picture_key for part in message.parts[:LINKED_PARTS] if part.picture_key}:
            with suppress(SensordayError):
                pictures[key] = await self._pictures.reduced(key, _MAILED_PICTURE_PIXELS)
        return {key: image for key, image in pictures.items() if len(image.data) <= _MAX_MAILED_PICTURE_BYTES}

    async def _picture(self, message: Message) -> Attachment | None:
        """The first that it has. A message goes without one that cannot be read."""
        if key := next((part.picture_key for part in message.parts if part.picture_key), None):
            with suppress(SensordayError):
                data, content_type = await self._pictures.read(key)
                return Attachment(f"picture.{key.rpartition('.')[2]}", content_type, data)
        return None


def _thin_out(queue: dict[str, _Waiting]) -> None:
    """Lets go of reminders that later news has replaced, and of the oldest messages beyond `MAX_WAITING`.

    The last word on a matter is the last to go.
    """
    later, kept = set[str](), []
    for _, waiting in sorted(queue.items(), reverse=True):
        is_followed = bool(waiting.topics) and waiting.topics <= later
        later |= waiting.topics
        if is_followed and waiting.only_reminds:
            waiting.is_done, waiting.about, waiting.due = True, frozenset(), _NOW
        elif not waiting.is_done and not waiting.is_surplus:
            kept.append((is_followed, waiting))
    for _, waiting in sorted(kept, key=lambda pair: pair[0])[MAX_WAITING:]:
        waiting.is_surplus, waiting.about, waiting.due = True, frozenset(), _NOW


def _has_due(queue: dict[str, _Waiting]) -> bool:
    now, blocked = monotonic(), set[str]()
    for _, waiting in sorted(queue.items()):
        if waiting.due <= now and blocked.isdisjoint(waiting.about):
            return True
        blocked.update(() if waiting.is_done else waiting.about)
    return False


def _pause_seconds(attempts: int) -> float:
    """2, 4, 8, 16, then 30 s for a quarter of an hour, then longer."""
    return min(2.0**attempts, 30) if attempts < 35 else _MAX_PAUSE_SECONDS
