"""The one way in: drafts from any format become stored readings and a verdict."""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from operator import attrgetter
from time import monotonic

from msgspec.structs import replace

from sensorday.access.model import WHOLE_FLEET
from sensorday.core.errors import Invalid, Unavailable
from sensorday.core.images import check_whole
from sensorday.core.readings import Draft, Note, Reading, RegularBatch, Rejection, Verdict
from sensorday.core.tasks import Background, each
from sensorday.core.time_budget import current_budget
from sensorday.fleet.catalog import Catalog
from sensorday.fleet.loggers import LoggerRecords
from sensorday.fleet.problems import Kind, Problems
from sensorday.ingest.device_warnings import MIN_LAG, SlowClocks
from sensorday.ingest.gatherer import Gatherer
from sensorday.ingest.loggers.assigning import assign, assign_regular
from sensorday.ingest.pictures import PictureAdmission
from sensorday.ingest.rates import Loops, RateLimits
from sensorday.ingest.replays import mark_replays
from sensorday.ingest.sender import Sender, Stored, admit, valid_ids
from sensorday.ingest.submission import Submission, regular_writes
from sensorday.ingest.timestamps import Arrivals
from sensorday.ingest.writer import DeviceWrite, OrderedWriter
from sensorday.query.service import Queries
from sensorday.store.clock import ServiceClock
from sensorday.store.disk_watch import PICTURES_REFUSED, DiskWatch
from sensorday.store.layout import IMAGE

# A request is read and stored a slice at a time, which bounds its memory and lets other requests in between.
_SLICE_CELLS = 6_000
_SLICE_SECONDS = 0.05

_GATHERED = Sender(WHOLE_FLEET, is_gathered=True)


@dataclass(eq=False)
class Ingest:
    _writer: OrderedWriter
    _catalog: Catalog
    _loggers: LoggerRecords
    _problems: Problems
    loops: Loops
    _clock: ServiceClock
    _disk: DiskWatch
    _pictures: PictureAdmission
    _queries: Queries

    def __post_init__(self) -> None:
        self.accepted = self.rejected = 0
        """Readings since the start, for `/metrics`."""
        self.listeners: list[Callable[[Stored], None]] = [self._note_slow_clocks, self.loops.note_stored]
        """Called on the request's path, so they touch memory alone and never raise."""
        self.before_acknowledging: list[Callable[[Stored], Awaitable[None]]] = []
        """Awaited after the listeners. An error fails the request, though its readings are durable."""
        self.on_refused: Callable[[], None] = lambda: None
        """Called when a sender is told to send its readings again."""
        self._arrivals = Arrivals()
        self._limits = RateLimits()
        self._gatherer: Gatherer | None = None
        self._slow_clocks = SlowClocks()
        # Checking a large picture takes tens of megabytes.
        self._image_checks = asyncio.Semaphore(2)

    def gather_in(self, background: Background) -> None:
        """From now on, single readings that arrive together are written together, as tasks of `background`."""
        self._gatherer = Gatherer(self._write_gathered, background)

    async def write(self, entries: Iterable[Draft | Rejection], sender: Sender) -> Verdict:
        """Returns once every accepted reading is durable. After `Unavailable` some may be stored: send all again."""
        try:
            if self._gatherer and type(entries) is list and len(entries) == 1:
                gathered = self._gatherer.add(entries[0], sender)
                if gathered and (verdict := await gathered):
                    return verdict
            submission = Submission(sender, self._arrivals, self._clock)
            try:
                return await self._write(entries, submission)
            except Exception:
                self._limits.forget(submission.profiles)
                raise
        except Unavailable:
            self.on_refused()
            raise

    async def _write_gathered(self, drafts: list[Draft]) -> Verdict | None:
        """None, with nothing stored, unless one append is all that they take. So no request waits for another's."""
        submission = Submission(_GATHERED, self._arrivals, self._clock)
        timing, profiles = submission.timing, submission.profiles
        if timing.behind_us or self._disk.is_low:
            return None
        await self._find_devices(submission, {draft.device_id for draft in drafts})
        part = assign(list(enumerate(drafts)), submission) if submission.assignments else list(enumerate(drafts))
        for _, draft in part:
            if draft.bucket and draft.device_id in profiles and profiles[draft.device_id].device.bucket is None:
                return None
        submission.verdict.data_ids += [None] * len(drafts)
        timing.reserve(len(drafts))
        submission.place(part)
        writes = submission.build_writes()
        if not all(write.is_recorded() for write in writes) or not self._limits.take_all(writes, timing.arrival_us):
            return None
        try:
            await self._store_new(writes, submission)
        except Exception:
            self._limits.forget(profiles)
            # They may be stored. With these arrivals, those without a time are the same readings when they go alone.
            for index, draft in enumerate(drafts):
                draft.received_us = timing.received_us(index)
            raise
        submission.acknowledge()
        return await self._finish(submission)

    async def _write(self, entries: Iterable[Draft | Rejection], submission: Submission) -> Verdict:
        if self._disk.is_low:
            await self._disk.check()
        if isinstance(entries, RegularBatch) and await self._store_regular(entries, submission):
            entries = ()
        for part, is_full in _slices(entries, submission):
            if part:
                await self._find_devices(submission, {draft.device_id for _, draft in part})
                part = assign(part, submission) if submission.assignments else part
                await self._claim_buckets(submission, [(draft.device_id, draft.bucket) for _, draft in part])
                part = await self._worth_storing(part, submission)
                submission.timing.reserve(len(submission.verdict.data_ids))
                submission.place(part)
                await self._store(submission)
            if is_full:
                current_budget().extend()
                if self._disk.is_low:
                    await self._disk.check()
                await asyncio.sleep(0)  # A slice of nothing but rejections has let nobody else in.
        if submission.timing.waiting:
            submission.place_waiting()
            await self._store(submission)
        return await self._finish(submission)

    async def _finish(self, submission: Submission) -> Verdict:
        sender, timing, verdict = submission.sender, submission.timing, submission.verdict
        if verdict.rejected or submission.unassigned:
            self._note("rejected", verdict.rejected)
            await self._note_unassigned(sender, submission.unassigned)
            verdict.rejected = sorted(verdict.rejected + submission.unassigned, key=attrgetter("index"))
            self.rejected += len(verdict.rejected)
        self.accepted += verdict.accepted
        if verdict.warnings:
            verdict.warnings.sort(key=attrgetter("index"))
            self._note("warning", verdict.warnings)
        if timing.behind_us and timing.first_untimed is not None:  # It is no problem of the device.
            reason = f"the reading is stored at its arrival, and {self._clock.step}"
            verdict.warnings.insert(0, Note(timing.first_untimed, reason, None))
        if submission.needs_resend:
            raise Unavailable(PICTURES_REFUSED)
        return verdict

    def reserve_arrivals(self, count: int) -> int:
        """The first of `count` arrival times in a row that this replica gives to no reading of any request."""
        self._clock.check()
        now_us = self._clock()
        return self._arrivals.reserve(now_us, count, now_us)

    async def admit(self, sender: Sender, named: Iterable[str | None]) -> None:
        await admit(self._catalog, self._loggers, sender, named)

    async def note_refusal(self, sender: Sender, reason: str) -> None:
        """Counts a whole request among the problems of the sender's own device, if it has one."""
        await self._note_unassigned(sender, [Note(0, reason, None)])

    async def restore(
        self, readings: Sequence[Reading], pictures: Mapping[str, bytes], *, is_move: bool = False
    ) -> Submission:
        """Stores a backup's readings of one device, with the checks of any write. The result has the verdict.

        With `is_move` they come from another device, and the rules of this one judge them.
        """
        await self._disk.check()
        sender = Sender(WHOLE_FLEET, historic=True, counting="none", copied_from="device" if is_move else "backup")
        submission = Submission(sender, self._arrivals, self._clock)
        submission.place_restored(await self._catalog.profiles.get(readings[0].device_id), readings, pictures)
        await self._store(submission)
        if submission.needs_resend:
            raise Unavailable(PICTURES_REFUSED)
        return submission

    async def _store_regular(self, regular: RegularBatch, submission: Submission) -> bool:
        """False, with no reading stored, if the batch has to take the general path."""
        await self._find_devices(submission, regular.devices)
        if len(submission.device_ids) < len(regular.devices):
            return False
        if submission.assignments:
            if (assigned := assign_regular(regular, submission)) is None:
                return False
            regular = assigned
        await self._claim_buckets(submission, [(named, regular.bucket) for named in regular.devices])
        submission.timing.reserve(len(regular))
        if not (built := regular_writes(regular, submission)) or await self._writer.record(built[0]):
            return False
        if submission.sender.counting != "none" and not self._limits.take_all(built[0], submission.timing.arrival_us):
            return False
        await self._store_new(built[0], submission)
        submission.verdict.data_ids += built[1].data_ids() if regular.needs_ids else [""] * len(regular)
        return True

    async def _claim_buckets(self, submission: Submission, named: list[tuple[str | None, str | None]]) -> None:
        """Takes devices as drafts name them, with their buckets. A device that has none yet gets its first."""
        claims = {
            device_id: bucket
            for name, bucket in reversed(named)
            if bucket and (device_id := submission.device_ids.get(name))
            if submission.profiles[device_id].device.bucket is None
        }
        await each(claims, lambda key: self._catalog.claim_bucket(submission.profiles[key].device, claims[key]))

    async def _find_devices(self, submission: Submission, named: Collection[str | None]) -> None:
        sender = submission.sender
        if sender.scope.groups and not sender.device_id:
            await self.admit(sender, named)
        device_ids, profiles = submission.find_devices(named), self._catalog.profiles
        submission.profiles |= await profiles.get_many(device_ids)
        for logger_id in self._catalog.swapped & device_ids:
            assignments = submission.assignments[logger_id] = await self._loggers.cached(logger_id)
            submission.profiles |= await profiles.get_many({one.device.device_id for one in assignments})

    async def _worth_storing(self, part: list[tuple[int, Draft]], submission: Submission) -> list[tuple[int, Draft]]:
        """Without the drafts whose picture is broken, and the cached states that only repeat their device's values."""
        dropped: set[int] = set()
        states: dict[str, list[Draft]] = {}
        for index, draft in part:
            if (draft.image or draft.may_be_cached) and (device_id := submission.device_ids.get(draft.device_id)):
                try:
                    if draft.image:
                        async with self._image_checks:
                            await asyncio.to_thread(check_whole, draft.image)
                    if draft.may_be_cached:
                        states.setdefault(device_id, []).append(draft)
                except Invalid as error:
                    submission.reject(index, str(error), device_id)
                    dropped.add(id(draft))
        profiles, now_us = submission.profiles, submission.timing.arrival_us
        found = await each(states, lambda key: mark_replays(self._queries, profiles[key].device, states[key], now_us))
        dropped.update(id(draft) for repeats in found for draft in repeats)
        return [entry for entry in part if id(entry[1]) not in dropped] if dropped else part

    async def _store(self, submission: Submission) -> None:
        if submission.sender.counting != "none":
            submission.keep_to(self._limits)
        writes = submission.build_writes()
        if submission.offered_pictures and any(left_out := await self._pictures.refused(submission.offered_pictures)):
            submission.drop_pictures(*left_out)
            writes = submission.build_writes()
        if refused := await self._writer.record(writes):
            submission.drop_values(refused)
            writes = submission.build_writes()
        await self._store_new(writes, submission)
        submission.acknowledge()

    async def _store_new(self, writes: Collection[DeviceWrite], submission: Submission) -> None:
        sender, offered, pictures = submission.sender, submission.offered_pictures, {}
        if sender.select:
            writes = await sender.select(writes)
        if offered:  # Only those of the selected readings: one that is there already may have had its picture deleted.
            keys = (key for write in writes for batch in write.batches.values() for key in batch.values_of(IMAGE))
            pictures = {key: image.data for key in keys if (image := offered[key].draft.image)}
        stored = Stored(writes, submission.timing.arrival_us, sender, not (sender.import_id or sender.copied_from))
        if replays := [write for write in writes if write.is_replay]:
            await self._commit(replace(stored, writes=replays, is_live=False), {})
            stored = replace(stored, writes=[write for write in writes if not write.is_replay])
        await self._commit(stored, pictures)

    async def _commit(self, stored: Stored, pictures: dict[str, bytes]) -> None:
        await self._writer.store(stored.writes, pictures, stored.arrival_us)
        if stored.writes:
            for listener in self.listeners:
                listener(stored)
            for step in self.before_acknowledging:
                await step(stored)

    def _note(self, kind: Kind, notes: Iterable[Note]) -> None:
        for (device_id, reason), count in Counter((note.device_id, note.reason) for note in notes).items():
            if device_id:
                self._problems.note(device_id, kind, reason, count)

    async def _note_unassigned(self, sender: Sender, notes: list[Note]) -> None:
        """A sender that is limited to one id leaves its problems at that logger's device, whatever it names."""
        own = sender.own_device
        with suppress(Unavailable):  # The sender has to hear of the rejections all the same.
            named = await self._catalog.profiles.get_many(valid_ids({own or note.device_id for note in notes}))
            devices = {one: await self._loggers.device_of(sender.scope, one) for one in named}
            found = ((devices.get(own or note.device_id or ""), note) for note in notes)
            self._note("rejected", (replace(note, device_id=device.device_id) for device, note in found if device))

    def _note_slow_clocks(self, stored: Stored) -> None:
        if stored.is_live and not stored.sender.historic:
            for write in stored.writes:
                if stored.arrival_us - (newest_us := write.newest_us) >= MIN_LAG:
                    device_id = write.profile.device.device_id
                    if reason := self._slow_clocks.observe(device_id, newest_us, stored.arrival_us):
                        self._problems.note(device_id, "warning", reason)


def _slices(
    entries: Iterable[Draft | Rejection], submission: Submission
) -> Iterator[tuple[list[tuple[int, Draft]], bool]]:
    """Drafts with their places, and whether that is a full slice.

    Rejections go straight to the submission. Odd input can be slow to read, so time fills a slice too.
    """
    part: list[tuple[int, Draft]] = []
    verdict, cells, until = submission.verdict, 0, monotonic() + _SLICE_SECONDS
    for index, entry in enumerate(entries):
        verdict.data_ids.append(None)
        if type(entry) is Draft:
            part.append((index, entry))
            cells += len(entry.values) + 1
        elif type(entry) is Rejection:
            submission.unassigned.append(Note(index, entry.reason, entry.device_id))
        if cells >= _SLICE_CELLS or (index & 15 == 15 and monotonic() > until):
            yield part, True
            part, cells, until = [], 0, monotonic() + _SLICE_SECONDS
    yield part, False
