"""Notes arrivals in memory as readings are stored, and adds them to this replica's log every few seconds."""

import asyncio
from collections import deque
from collections.abc import Callable
from contextlib import suppress

from sensorday.app.activity import FleetActivity
from sensorday.app.alerts.screen import Screen
from sensorday.app.clock import ServiceClock
from sensorday.app.ingest import Stored
from sensorday.domain.activity import Event, Outage
from sensorday.domain.errors import Unavailable
from sensorday.domain.times import MINUTE, SECOND
from sensorday.storage.records.arrivals import EVENTS_AN_ITEM, LOG_SECONDS, LogEntry

TICK_SECONDS = 1
# A longer pause between ticks is an outage. Among several replicas it is one only if the others' logs pause too.
_MAX_PAUSE = 4 * SECOND
_MAX_SHARED_PAUSE = 2 * LOG_SECONDS * SECOND
# Beyond this many devices, one is not remembered for a problem alone: its id may be junk.
_MAX_REMEMBERED = 50_000


class ArrivalRecorder:
    def __init__(self, activity: FleetActivity, screen: Screen, clock: ServiceClock) -> None:
        self.on_urgent: Callable[[], None] = lambda: None
        """Called when events that may change an alert have been logged."""
        self.refusals: list[Callable[[], bool]] = [lambda: clock.is_unset]
        """Each says whether the service is turning readings away. That time is an outage, and no device's silence."""
        self._activity = activity
        self._screen = screen
        self._clock = clock
        self._events: dict[str, Event] = {}
        self._screened_earlier: list[Event] = []
        self._outages: list[Outage] = []
        self._is_urgent = False
        self._unwritten: deque[LogEntry] = deque()
        self._number = 0
        self._written = float("-inf")
        self._ticked_us: int | None = None
        self._writing = asyncio.Lock()

    def note_stored(self, stored: Stored) -> None:
        if not stored.is_live:
            if stored.sender:
                for write in stored.writes:
                    device_id = write.profile.device.device_id
                    self._is_urgent |= self._clock() - self._activity.of(device_id).imported_us > MINUTE
                    self._mark(Event(device_id, imported_us=self._clock()))
            return
        activity, events, screen, arrival_us = self._activity, self._events, self._screen, stored.arrival_us
        future_us, rules_us, watched = activity.future_us(), screen.rules_us, screen.watched
        for write in stored.writes:
            device_id = write.profile.device.device_id
            event = events.get(device_id)
            if event is None or (event.arrival_us and event.rules_us != rules_us):
                if event:
                    self._screened_earlier.append(event)
                event = events[device_id] = Event(device_id)
            for batch in write.batches.values():
                times = batch.times
                first_us, last_us = (times[0], times[0]) if len(times) == 1 else (min(times), max(times))
                if not event.arrival_us:
                    event.arrival_us, event.first_us, event.last_us, event.rules_us = (
                        arrival_us,
                        first_us,
                        last_us,
                        rules_us,
                    )
                if first_us < event.first_us:
                    event.first_us = first_us
                if last_us > event.last_us:
                    event.last_us = last_us
            if not arrival_us < event.arrival_us <= future_us:
                event.arrival_us = arrival_us
            screen.examine(write, event)
            if event.suspect or device_id in watched or device_id not in activity.devices:
                self._is_urgent = True
            activity.apply(event, future_us)

    def note_problem(self, device_id: str) -> None:
        if device_id in self._activity.devices or len(self._activity.devices) < _MAX_REMEMBERED:
            self._is_urgent |= not self._activity.of(device_id).has_problem(self._clock())
            self._mark(Event(device_id, problem_us=self._clock()))

    def note_problems_cleared(self, device_id: str) -> None:
        self._is_urgent = True
        self._mark(Event(device_id, cleared_us=max(self._clock(), self._activity.of(device_id).problem_us)))

    async def note_deleted(self, device_id: str) -> None:
        self._mark(Event(device_id, deleted_us=self._clock()))
        if self._ticked_us is not None:
            with suppress(Unavailable):  # Then the next tick writes it.
                await self._write()
            self.on_urgent()

    def note_recovered(self, event: Event) -> None:
        """Logs an arrival that a crash had lost."""
        self._screened_earlier.append(event)
        self._activity.apply(event, self._activity.future_us())

    async def tick(self) -> None:
        activity = self._activity
        await self._screen.refresh()
        is_paused = self._ticked_us is None or abs(self._clock() - self._ticked_us) > _MAX_PAUSE
        await activity.refresh(0 if is_paused else LOG_SECONDS)
        if not activity.is_registered:
            await activity.log.register(activity.own_id)
            activity.is_registered = True
        self._notice_pause()
        if self._is_urgent or self._unwritten or activity.seconds() - self._written >= LOG_SECONDS - TICK_SECONDS / 2:
            was_urgent, self._is_urgent = self._is_urgent, False
            await self._write()
            if was_urgent:
                self.on_urgent()

    def is_up_to_date(self) -> bool:
        """False while an outage may have gone unnoticed, so that nothing is taken for silence."""
        return (
            self._ticked_us is not None and abs(self._clock() - self._ticked_us) <= _MAX_PAUSE and not self._unwritten
        )

    async def close(self) -> None:
        if self._ticked_us is not None:
            await self._write(is_last=True)

    def _mark(self, mark: Event) -> None:
        event = self._events.setdefault(mark.device_id, mark)
        for name in ("problem_us", "cleared_us", "imported_us", "deleted_us"):
            setattr(event, name, getattr(mark, name) or getattr(event, name))
        self._activity.apply(mark, self._activity.future_us())

    def _notice_pause(self) -> None:
        """A restart, a suspended machine, a store that was down and a step of the clock all look alike here."""
        activity, now_us = self._activity, self._clock()
        if self._unwritten or (self._ticked_us is not None and any(is_refusing() for is_refusing in self.refusals)):
            return  # Readings are still being refused, so the pause is not over.
        if self._ticked_us is not None and now_us < self._ticked_us:
            activity.notice_clock_set_back()
        running_us = max(self._ticked_us or 0, activity.others_seen_us)
        is_shared = bool(activity.others()) and not activity.is_alone
        allowed_us = _MAX_SHARED_PAUSE if is_shared else 0 if self._ticked_us is None else _MAX_PAUSE
        if running_us and now_us - running_us > allowed_us:
            self._outages.append((running_us, now_us))
            activity.add_outages(self._outages)
            self._is_urgent = True
        self._ticked_us = now_us

    async def _write(self, *, is_last: bool = False) -> None:
        async with self._writing:
            # A write that failed may have landed and been read, so it is repeated unchanged.
            await self._write_queued()
            events, now_us = [*self._screened_earlier, *self._events.values()], self._clock()
            own = self._activity.replicas.get(self._activity.own_id)
            starts = range(0, max(len(events), 1), EVENTS_AN_ITEM)
            for start in starts:
                self._number += 1
                entry = LogEntry(
                    self._number, own.complete_us if own else now_us, events[start : start + EVENTS_AN_ITEM]
                )
                if start == starts[-1]:
                    entry.complete_us, entry.outages, entry.is_last = now_us, self._outages, is_last
                self._unwritten.append(entry)
            self._events, self._screened_earlier, self._outages = {}, [], []
            await self._write_queued()
            self._written = self._activity.seconds()

    async def _write_queued(self) -> None:
        while self._unwritten:
            await self._activity.log.append(self._activity.own_id, self._unwritten[0])
            self._activity.take(self._activity.own_id, self._unwritten.popleft())
