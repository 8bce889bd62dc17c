"""This replica's picture of when each device was last heard from, kept in step with the other replicas' logs."""

import asyncio
import secrets
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from time import monotonic

from sensorday.domain.activity import Activity, Event, Outage, is_silent, join_outages
from sensorday.domain.times import CLOCK_TOLERANCE, SECOND
from sensorday.storage.records.arrivals import LOG_SECONDS, RESTORED_ARRIVALS, ArrivalLog, LogEntry, Snapshot
from sensorday.storage.records.changes import Changes

DEAD_SECONDS = 3 * LOG_SECONDS

_NEVER = Activity()


@dataclass(slots=True)
class Replica:
    """What is known of a replica from its log."""

    heard: float
    """When its last entry was read, in monotonic seconds."""
    number: int = 0
    complete_us: int = 0
    has_stopped: bool = False


class FleetActivity:
    def __init__(
        self,
        log: ArrivalLog,
        changes: Changes,
        clock: Callable[[], int],
        seconds: Callable[[], float] = monotonic,
    ) -> None:
        self.log = log
        self.is_alone = False
        """No other process can be serving this store."""
        self.own_id = secrets.token_hex(6)
        self.devices: dict[str, Activity] = {}
        self.outages: list[Outage] = []
        self.replicas: dict[str, Replica] = {}
        """This one too, once it has written."""
        self.snapshots: int | None = None
        """How many have been taken. None until the store has been read."""
        self.others_seen_us = 0
        """The last time at which some other replica is known to have been running."""
        self.is_registered = False
        self.seconds = seconds
        self._changes = changes
        self._clock = clock
        self._refreshed = float("-inf")
        self._refreshing = asyncio.Lock()
        self._restored: list[str] = []
        self._restored_generation = -1

    def of(self, device_id: str) -> Activity:
        return self.devices.get(device_id, _NEVER)

    def future_us(self) -> int:
        """No replica's clock shows more than this."""
        return self._clock() + (2 * SECOND if self.is_alone else CLOCK_TOLERANCE)

    def apply(self, event: Event, future_us: int) -> None:
        (self.devices.get(event.device_id) or self.devices.setdefault(event.device_id, Activity())).apply(
            event, future_us
        )

    def add_outages(self, outages: list[Outage]) -> None:
        self.outages = join_outages(self.outages + outages, self.future_us())

    def others(self) -> dict[str, Replica]:
        """The other replicas that have not said that they stopped."""
        return {key: one for key, one in self.replicas.items() if key != self.own_id and not one.has_stopped}

    def dead(self) -> dict[str, Replica]:
        """Those that stopped without a word, and so may have lost their last seconds of events."""
        now = self.seconds()
        return {key: one for key, one in self.others().items() if self.is_alone or now - one.heard > DEAD_SECONDS}

    def complete_us(self) -> int:
        """The time up to which the arrivals at every living replica are known. Silence is judged as of then."""
        dead = self.dead()
        living = (one.complete_us for key, one in self.others().items() if key not in dead and one.number)
        return min([self._clock(), *living])

    def is_silent(self, activity: Activity, since_us: int, now_us: int, limit_us: int, rhythm_us: int | None) -> bool:
        """Whether the device has been silent for `limit_us`, if it was last heard at `since_us`."""
        if activity.restart_us:  # It stands in for an arrival that cannot be counted from.
            since_us = max(activity.restart_us, 0 if since_us == activity.arrival_us else since_us)
        return now_us - since_us >= limit_us and is_silent(
            since_us, now_us, limit_us, rhythm_us or activity.rhythm_us, self.outages
        )

    def notice_clock_set_back(self) -> None:
        """Without this, a device would not fall silent until the clock had caught up with its last arrival."""
        future_us, now_us = self.future_us(), self._clock()
        self.add_outages([])
        for activity in self.devices.values():
            if (activity.restart_us or activity.arrival_us) > future_us:
                activity.restart_us = now_us

    async def refresh(self, max_age_seconds: float = 1) -> None:
        """Reads what other replicas have logged, unless that was done within `max_age_seconds`."""
        async with self._refreshing:
            has_restore = self._restored_generation != self._changes.generation(RESTORED_ARRIVALS)
            is_fresh = self.seconds() - self._refreshed < max_age_seconds or (self.is_alone and self.is_registered)
            if has_restore or not is_fresh:
                started = self.seconds()
                await self._read()
                self._refreshed = started

    async def fold(self, evaluated: Mapping[str, int], finished: list[str]) -> None:
        """Takes a snapshot, then drops the log entries up to those `evaluated`, and the logs of `finished` replicas."""
        now_us, restored = self._clock(), self._restored
        # A device that has only ever been rejected may be a typing mistake, so it is not kept for ever.
        self.devices = {
            key: one
            for key, one in self.devices.items()
            if one.arrival_us or one.deleted_us or one.imported_us or one.has_problem(now_us)
        }
        self.snapshots = await self.log.save_snapshot(Snapshot(now_us, self.devices, self.outages))
        if restored:
            await self.log.drop_restored(restored)
            self._restored = [key for key in self._restored if key not in restored]
        for key, number in evaluated.items():
            # A replica's last entry stays for as long as it is listed: it says when and how the replica ended.
            if number > 1:
                await self.log.trim(key, number - 1)
        for key in finished:
            await self.log.unregister(key)
            self.replicas.pop(key, None)
            await self.log.trim(key, evaluated.get(key, 0))

    def take(self, key: str, entry: LogEntry) -> None:
        replica = self.replicas.setdefault(key, Replica(self.seconds()))
        replica.heard, replica.number = self.seconds(), entry.number
        replica.complete_us, replica.has_stopped = entry.complete_us, entry.is_last
        if key != self.own_id:
            future_us = self.future_us()
            self.others_seen_us = max(self.others_seen_us, min(entry.complete_us, self._clock()))
            for event in entry.events:
                self.apply(event, future_us)
            if entry.outages:
                self.add_outages(entry.outages)

    async def _read(self) -> None:
        # The logs first, then the directory again: entries that a snapshot has replaced meanwhile are in that snapshot.
        listed, snapshots = await self.log.directory()
        self.is_registered = self.own_id in listed
        others = [key for key in listed if key != self.own_id]
        entries = {
            key: await self.log.read(key, self.replicas[key].number if key in self.replicas else 0) for key in others
        }
        if self.snapshots is None and others:
            _, snapshots = await self.log.directory()
        if snapshots != self.snapshots:
            for part in await self.log.snapshot():
                self._merge(part)
        self.replicas = {key: one for key, one in self.replicas.items() if key in listed or key == self.own_id}
        for key in others:
            self.replicas.setdefault(key, Replica(self.seconds()))
            for entry in entries[key]:
                self.take(key, entry)
        if (generation := self._changes.generation(RESTORED_ARRIVALS)) != self._restored_generation:
            restored = await self.log.restored()
            for part in restored.values():
                for activity in part.devices.values():
                    activity.restart_us = self._clock()
                self._merge(part, is_restored=True)
            self._restored, self._restored_generation = list(restored), generation
        if snapshots != self.snapshots:
            self.snapshots = snapshots
            self.notice_clock_set_back()

    def _merge(self, part: Snapshot, *, is_restored: bool = False) -> None:
        future_us = self.future_us()
        for device_id, activity in part.devices.items():
            own = self.devices.get(device_id)
            if own is None or (is_restored and not own.arrival_us):
                self.devices[device_id] = activity
            elif not is_restored:
                own.merge(activity, future_us)
        self.add_outages(part.outages)
        self.others_seen_us = max(self.others_seen_us, min(part.taken_us, self._clock()))
