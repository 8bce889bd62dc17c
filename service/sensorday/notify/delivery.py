"""Delivers stored messages. Each channel has a queue and a task of its own, so a slow one delays no other."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Sequence
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field
from time import monotonic

from msgspec.structs import replace

from sensorday.core.errors import SensordayError, Unavailable
from sensorday.core.tasks import each
from sensorday.core.times import DAY, SECOND
from sensorday.notify import webhook
from sensorday.notify.apprise_sender import AppriseSender
from sensorday.notify.messages import Attachment, Message
from sensorday.notify.model import Channel, is_webhook
from sensorday.notify.records import OUTBOX, ChannelRecords, Outbox
from sensorday.notify.webhook import NotDelivered
from sensorday.store.changes import Changes
from sensorday.store.pictures import Pictures

log = logging.getLogger(__name__)

RETRIED_FOR = DAY
# However old a message is when the service comes back, or looks after a step of the clock, it is tried for this long.
_MIN_TRIED_SECONDS = 3600
_MAX_PAUSE_SECONDS = 300
# A 5xx is mostly an outage. After this many it may be the message itself, so those behind it are tried too.
_TRIES_IN_ORDER = 4
_RUN_SECONDS = 60
_NOW = float("-inf")


@dataclass(slots=True)
class _Waiting:
    about: frozenset[str]
    topics: set[str]
    since: float
    unstored: Message | None = None
    """The message itself, if the store did not take it."""
    outdated: set[str] = field(default_factory=set)
    attempts: int = 0
    due: float = _NOW
    is_done: bool = False
    """It has only to be removed from the store."""


@dataclass(eq=False)
class Delivery:
    outbox: Outbox
    _channels: ChannelRecords
    _changes: Changes
    _pictures: Pictures
    _using_reserve: Callable[[], AbstractAsyncContextManager[None]]
    """Within it, a full disk can still be written."""
    _clock: Callable[[], int]
    revise: Callable[[Message], Awaitable[Message]] | None = None
    """Brings a message up to date before each attempt. One that has no parts left is dropped."""
    outcomes: Counter[str] = field(default_factory=lambda: Counter(delivered=0, failed=0, dropped=0))
    """Since the start, for `/metrics`."""
    failing: dict[str, bool] = field(default_factory=dict)
    """By channel id, whether its last delivery failed."""
    _apprise: AppriseSender = field(default_factory=AppriseSender)
    _wake: asyncio.Event = field(default_factory=asyncio.Event)
    _generation: int = -1
    _queues: dict[str, dict[str, _Waiting]] = field(default_factory=dict)
    """By channel, then by the message's key."""

    @property
    def waiting(self) -> int:
        return sum(map(len, self._queues.values()))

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
        for message in messages:
            queue = self._queues.setdefault(message.channel_id, {})
            if message.key not in queue:
                about = set(message.about)
                for earlier in reversed(queue.values()):
                    if not about.isdisjoint(earlier.about):  # It has to go first, and the channel may be back.
                        earlier.due = _NOW
                        about |= earlier.about
                topics = {part.topic for part in message.parts if part.topic}
                queue[message.key] = _Waiting(message.about, topics, monotonic(), None if is_stored else message)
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
        channels = await self._channels.all()
        health = await self._channels.health() if channels else {}
        self.failing = {key: key in health and health[key].error is not None for key in channels}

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
                    for channel_id in self.due_channels():
                        if channel_id not in tasks:
                            tasks[channel_id] = group.create_task(self._deliver_or_log(channel_id))
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self._wake.wait(), 1)
        finally:
            self._queues = {}

    def due_channels(self) -> list[str]:
        return [channel_id for channel_id, queue in self._queues.items() if _has_due(queue)]

    async def deliver(self, channel_id: str) -> None:
        """Tries the channel's messages, oldest first, until none is due.

        A message waits behind an earlier one about the same thing, unless the channel has just refused that.
        """
        queue = self._queues[channel_id]
        while _has_due(queue):
            blocked = set[str]()
            for key, waiting in sorted(queue.items()):
                if waiting.due > monotonic() or not blocked.isdisjoint(waiting.about):
                    blocked.update(() if waiting.is_done else waiting.about)
                    continue
                waiting.attempts += 1
                waiting.due = monotonic() + _pause_seconds(waiting.attempts)
                failure = None if waiting.is_done else await self._try(channel_id, key)
                if failure is None:
                    waiting.is_done = True
                    async with self._using_reserve():
                        await self.outbox.remove(key)
                    del queue[key]
                elif not failure.is_refusal and not (failure.status >= 500 and waiting.attempts >= _TRIES_IN_ORDER):
                    blocked |= waiting.about

    async def attempt(self, channel: Channel, message: Message) -> NotDelivered | None:
        """Sends once and records how it went."""
        failure = None
        try:
            await self.send(channel, message)
        except NotDelivered as error:
            failure = error
        except Exception as fault:  # Only its type is shown, since its text may hold the URL.
            failure = NotDelivered(f"sending failed with {type(fault).__name__}", is_refusal=True)
        self.outcomes["failed" if failure else "delivered"] += 1
        if failure:
            log.warning("the message %s to the channel %s was not delivered: %s", message.id, channel.id, failure)
        with suppress(SensordayError):
            if not failure or await self._channels.get(channel.id) == channel:  # Else it was mended meanwhile.
                self.failing[channel.id] = failure is not None
                await self._channels.record_attempt(channel.id, self._clock(), str(failure) if failure else None)
        return failure

    async def _try(self, channel_id: str, key: str) -> NotDelivered | None:
        """None if the message needs no further attempt."""
        queue = self._queues[channel_id]
        waiting = queue[key]
        channel, message = await self._channels.get(channel_id), waiting.unstored or await self.outbox.get(key)
        if channel is None or message is None:
            return None
        later = set[str]().union(*(other.topics for other_key, other in queue.items() if other_key > key))
        # A channel that comes back gets the newest reminder, rather than a night's worth.
        parts = (one for one in message.parts if not (one.is_reminder and one.topic in later))
        message = replace(message, parts=tuple(one for one in parts if one.topic not in waiting.outdated))
        if self.revise:
            message = await self.revise(message)
        if not message.parts:
            return None
        if failure := await self.attempt(channel, message):
            if waiting.due != _NOW:  # Else its channel was mended meanwhile.
                waiting.due = monotonic() + _pause_seconds(waiting.attempts)
            tried = monotonic() - waiting.since
            if tried < _MIN_TRIED_SECONDS or max(tried * SECOND, self._clock() - message.created_us) < RETRIED_FOR:
                return failure
            self.outcomes["dropped"] += 1
            log.error("the message %s to the channel %s was given up after a day", message.id, channel_id)
            return None
        for other_key, other in [*queue.items()]:
            if other_key != key and not other.is_done:
                other.due = _NOW  # The channel works, so the rest need not wait out their pauses.
            if other_key < key and (topics := other.topics & {one.topic for one in message.parts if one.topic}):
                other.outdated |= topics
                with suppress(Unavailable):
                    await self.outbox.outdate(other_key, topics)
        return None

    async def _deliver_or_log(self, channel_id: str) -> None:
        try:
            await self.deliver(channel_id)
        except SensordayError as error:
            log.warning("messages to the channel %s wait for the store: %s", channel_id, error)

    async def send(self, channel: Channel, message: Message) -> None:
        if is_webhook(channel.url):
            await webhook.send(channel, message, self._clock() // SECOND)
        else:
            await self._apprise.send(channel.url, message, await self._picture(message))

    async def _picture(self, message: Message) -> Attachment | None:
        """The first that it has. A message goes without one that cannot be read."""
        if key := next((part.picture_key for part in message.parts if part.picture_key), None):
            with suppress(SensordayError):
                data, content_type = await self._pictures.read(key)
                return Attachment(f"picture.{key.rpartition('.')[2]}", content_type, data)
        return None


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
