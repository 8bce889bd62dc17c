"""Takes messages from the inbox through ingest. A message leaves the inbox once it is durable or rejected for good."""

import asyncio
import logging
from collections.abc import Callable, Iterator
from time import monotonic

from sensorday.access.model import WHOLE_FLEET
from sensorday.core.errors import Invalid, SensordayError, shown
from sensorday.core.names import check_device_id
from sensorday.core.readings import Draft, Rejection
from sensorday.core.time_budget import use_budget
from sensorday.core.times import SECOND
from sensorday.ingest.mqtt.inbox import Inbox, Message
from sensorday.ingest.mqtt.payloads import read_message
from sensorday.ingest.sender import Sender
from sensorday.ingest.service import Ingest
from sensorday.store.clock import ServiceClock

log = logging.getLogger(__name__)

_BATCH_MESSAGES = 1_000
_MAX_PAUSE_SECONDS = 2.0
_LOG_EVERY_SECONDS = 60


class MessageWriter:
    def __init__(self, ingest: Ingest, clock: ServiceClock, inbox: Inbox, device_tags: tuple[str, ...]) -> None:
        self.rejected = 0
        """Readings since the start."""
        self.error: str | None = None
        """Why messages are waiting."""
        self.last_rejection: str | None = None
        self._ingest, self._clock, self._inbox, self._device_tags = ingest, clock, inbox, device_tags
        self._next_us = 0
        self._logged_at = -float("inf")

    async def run(self, on_room: Callable[[], None]) -> None:
        """Never returns. Calls `on_room` whenever messages have left the inbox."""
        pause, singly = 0.0, 0
        while True:
            await self._inbox.has_messages.wait()
            batch = self._inbox.next_batch(1 if singly else _BATCH_MESSAGES)
            try:
                await self._store(batch)
            except SensordayError as error:
                if self.error is None:
                    log.warning("MQTT messages wait in memory: %s", error)
                self.error = f"messages wait, since {error}"
                await asyncio.sleep(pause := min(2 * pause + 0.1, _MAX_PAUSE_SECONDS))
                continue
            except Exception:
                # A fault of the service's own. The message that causes it must not hold up the rest for ever.
                if len(batch) > 1:
                    singly = len(batch)
                    continue
                log.exception("the MQTT message on %s could not be stored", shown(batch[0].topic))
                self.rejected += 1
                self.last_rejection = f"{shown(batch[0].topic)}: the service failed on it; its log has the cause"
            self.error, pause, singly = None, 0.0, max(0, singly - 1)
            self._inbox.finish(batch)
            on_room()
            await asyncio.sleep(0)

    async def _store(self, batch: list[Message]) -> None:
        if any(message.source for message in batch):
            with use_budget():
                verdict = await self._ingest.write(self._entries(batch), Sender(WHOLE_FLEET))
            self.rejected += len(verdict.rejected)

    def _entries(self, batch: list[Message]) -> Iterator[Draft | Rejection]:
        clock = self._clock
        now_us, now = clock(), monotonic()
        is_clock_right = not clock.is_unset
        if self._next_us - now_us > 10 * SECOND:  # The clock was set back.
            self._next_us = 0
        for message in batch:
            if (source := message.source) is None:
                continue
            if message.received_us is None and is_clock_right:
                message.received_us = max(now_us - int((now - message.came_at) * SECOND), self._next_us)
            received_us = message.received_us
            for entry in read_message(source, message.payload, self._device_tags, received_us or clock.error()):
                if isinstance(entry, Draft) and received_us:
                    entry.received_us = received_us
                    entry.may_be_cached |= message.may_be_cached
                    if source.dialect == "tasmota":  # It ships fixed at UTC+1, and sends no offset.
                        entry.sent_after_us = message.queued_since_us or received_us
                    received_us += 1
                yield self._with_device(entry, message.topic)
            self._next_us = max(self._next_us, received_us or 0)

    def _with_device(self, entry: Draft | Rejection, topic: str) -> Draft | Rejection:
        """Without a valid device, a rejection has no list of problems to go to. The status and the log show it."""
        try:
            check_device_id(entry.device_id)
        except Invalid as fault:
            entry = Rejection(entry.reason if isinstance(entry, Rejection) else str(fault))
            self.last_rejection = f"{shown(topic)}: {entry.reason}"
            if monotonic() - self._logged_at >= _LOG_EVERY_SECONDS:
                self._logged_at = monotonic()
                log.warning("rejected the MQTT message on %s", self.last_rejection)
        return entry
