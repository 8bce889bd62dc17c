"""Delivers stored messages. Each channel has a queue and a task of its own, so a slow one delays no other."""

import asyncio
import logging
from collections import Counter
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from time import monotonic

from sensorday.app.alerts import apprise_sender, webhook
from sensorday.app.alerts.webhook import NotDelivered
from sensorday.app.pictures import Pictures
from sensorday.domain.alerts.channels import Channel, is_webhook
from sensorday.domain.errors import SensordayError
from sensorday.domain.times import DAY, SECOND
from sensorday.storage.records.channels import ChannelRecords
from sensorday.storage.records.outbox import Message, Outbox

log = logging.getLogger(__name__)

RETRIED_FOR = DAY
# However old a message is when the service comes back, it is tried this often.
_MIN_ATTEMPTS = 10
_MAX_PAUSE_SECONDS = 300
_RUN_SECONDS = 60

Send = Callable[[Channel, Message], Awaitable[None]]


@dataclass(slots=True)
class _Waiting:
    alert_ids: frozenset[str]
    attempts: int = 0
    due: float = float("-inf")
    is_delivered: bool = False
    """It has only to be removed from the store."""


class Delivery:
    def __init__(
        self,
        outbox: Outbox,
        channels: ChannelRecords,
        pictures: Pictures,
        clock: Callable[[], int],
        seconds: Callable[[], float] = monotonic,
    ) -> None:
        self.send: Send = self._send
        self.outcomes = Counter[str](delivered=0, failed=0, dropped=0)
        """Since the start, for `/metrics`."""
        self.failing: dict[str, bool] = {}
        """By channel id, whether its last delivery failed."""
        self.wake = asyncio.Event()
        self._outbox = outbox
        self._channels = channels
        self._pictures = pictures
        self._clock = clock
        self._seconds = seconds
        self._queues: dict[str, dict[str, _Waiting]] = {}
        """By channel, then by the message's key."""

    @property
    def waiting(self) -> int:
        return sum(map(len, self._queues.values()))

    def add(self, messages: Iterable[Message]) -> None:
        for message in messages:
            queue = self._queues.setdefault(message.channel_id, {})
            if message.key not in queue:
                for earlier in queue.values():
                    if earlier.alert_ids & message.alert_ids:  # It has to go first, and the channel may be back.
                        earlier.due = float("-inf")
                queue[message.key] = _Waiting(message.alert_ids)
        self.wake.set()

    async def load(self) -> None:
        self.add(await self._outbox.all())

    async def read_health(self) -> None:
        """Learns how the channels are doing, whichever replica delivers to them."""
        channels = await self._channels.all()
        health = await self._channels.health() if channels else {}
        self.failing = {key: key in health and health[key].error is not None for key in channels}

    async def run(self) -> None:
        """Delivers what the store holds and what is added, and returns at a quiet moment after a minute."""
        self._queues, tasks = {}, dict[str, asyncio.Task[None]]()
        until = self._seconds() + _RUN_SECONDS
        await self.load()
        try:
            async with asyncio.TaskGroup() as group:
                while self.waiting or self._seconds() < until:
                    self.wake.clear()
                    tasks = {key: task for key, task in tasks.items() if not task.done()}
                    for channel_id in self.due_channels():
                        if channel_id not in tasks:
                            tasks[channel_id] = group.create_task(self._deliver_or_log(channel_id))
                    with suppress(TimeoutError):
                        await asyncio.wait_for(self.wake.wait(), 1)
        finally:
            self._queues = {}

    def due_channels(self) -> list[str]:
        return [channel_id for channel_id in self._queues if self._next_due(channel_id)]

    async def deliver(self, channel_id: str) -> None:
        """Tries the channel's messages until none is due."""
        queue = self._queues[channel_id]
        while key := self._next_due(channel_id):
            waiting = queue[key]
            waiting.attempts += 1
            waiting.due = self._seconds() + _pause_seconds(waiting.attempts)
            channel, message = await self._channels.get(channel_id), await self._outbox.get(key)
            if channel and message and not waiting.is_delivered and not _is_superseded(message, queue):
                if await self.attempt(channel, message):
                    waiting.due = self._seconds() + _pause_seconds(waiting.attempts)
                    if waiting.attempts < _MIN_ATTEMPTS or self._clock() - message.created_us < RETRIED_FOR:
                        continue
                    self.outcomes["dropped"] += 1
                    log.error("the message %s to the channel %s was given up after a day", message.id, channel_id)
                else:
                    waiting.is_delivered = True
                    for other in queue.values():  # The channel works, so the rest need not wait out their pauses.
                        other.due = min(other.due, self._seconds())
            await self._outbox.remove(key)
            del queue[key]

    async def attempt(self, channel: Channel, message: Message) -> str | None:
        """Sends once and records how it went. Gives the reason if the message was not taken."""
        error = None
        try:
            await self.send(channel, message)
        except NotDelivered as refusal:
            error = str(refusal)
        except Exception as fault:  # Only its type is shown, since its text may hold the URL.
            error = f"sending failed with {type(fault).__name__}"
        self.outcomes["failed" if error else "delivered"] += 1
        self.failing[channel.id] = error is not None
        if error:
            log.warning("the message %s to the channel %s was not delivered: %s", message.id, channel.id, error)
        with suppress(SensordayError):
            await self._channels.record_attempt(channel.id, self._clock(), error)
        return error

    def _next_due(self, channel_id: str) -> str | None:
        """The due message that has waited longest for its turn. None overtakes an earlier one about the same alert."""
        now, blocked, due = self._seconds(), set[str](), []
        for key, waiting in sorted(self._queues[channel_id].items()):
            if waiting.due <= now and blocked.isdisjoint(waiting.alert_ids):
                due.append((waiting.due, key))
            if not waiting.is_delivered:
                blocked |= waiting.alert_ids
        return min(due)[1] if due else None

    async def _deliver_or_log(self, channel_id: str) -> None:
        try:
            await self.deliver(channel_id)
        except SensordayError as error:
            log.warning("messages to the channel %s wait for the store: %s", channel_id, error)

    async def _send(self, channel: Channel, message: Message) -> None:
        if is_webhook(channel.url):
            headers = webhook.signed_headers(channel.secret, message.id, self._clock() // SECOND, message.body)
            await webhook.request("POST", channel.url, headers, message.body)
            return
        picture = None
        if message.picture_key:
            with suppress(SensordayError):
                data, content_type = await self._pictures.read(message.picture_key)
                picture = apprise_sender.Picture(
                    f"picture.{message.picture_key.rpartition('.')[2]}", content_type, data
                )
        await apprise_sender.send(channel.url, message.text, is_alarm=message.is_alarm, picture=picture)


def _is_superseded(message: Message, queue: Mapping[str, _Waiting]) -> bool:
    """A channel that comes back gets the newest reminder, rather than a night's worth."""
    later = (waiting.alert_ids for key, waiting in queue.items() if key > message.key)
    return message.is_reminder and message.alert_ids <= set[str]().union(*later)


def _pause_seconds(attempts: int) -> float:
    """2, 4, 8, 16, then 30 s for a quarter of an hour, then longer."""
    return min(2.0**attempts, 30) if attempts < 35 else _MAX_PAUSE_SECONDS
