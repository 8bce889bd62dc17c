"""The one way in: drafts from any format become stored readings and a verdict."""

import asyncio
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from datetime import tzinfo
from time import monotonic

from sensorday.domain.arrival import Arrivals, Timing
from sensorday.domain.devices import Device
from sensorday.domain.errors import Invalid, shown
from sensorday.domain.images import Image, check_whole
from sensorday.domain.limits import MAX_LABEL_CHARS, MAX_UNIT_CHARS
from sensorday.domain.names import check_device_id, is_label
from sensorday.domain.readings import Draft, Note, Rejection, Verdict
from sensorday.domain.times import DAY
from sensorday.runtime.deadline import Deadline
from sensorday.runtime.tasks import each
from sensorday.storage.day_writes import DayWrite
from sensorday.storage.dynamodb.recorder import Recorder
from sensorday.storage.layout import IMAGE, reading_item
from sensorday.storage.ports import STORE_SECONDS, Objects, Table, transfer_seconds
from sensorday.storage.records.catalog import Catalog

# A request is read and stored a slice at a time, which bounds its memory and lets other requests in between.
_SLICE_CELLS = 6_000
_SLICE_SECONDS = 0.05
# From this many values, or device-days, a request earns more time by making progress.
_LARGE_CELLS = 200
_LARGE_DAYS = 16
_MAX_WARNINGS = 40_000


@dataclass(slots=True)
class Sender:
    """What the route and the token say about a request's readings."""

    device_id: str | None = None
    """The device of readings that name none."""
    only_device: str | None = None
    """The one device that the token reaches."""
    is_device_route: bool = False
    """The path names `device_id`, so a reading that names another is a mistake."""
    zone: tzinfo | None = None
    historic: bool = False


class Ingest:
    def __init__(
        self,
        table: Table,
        objects: Objects,
        catalog: Catalog,
        recorder: Recorder,
        clock: Callable[[], int],
        default_zone: tzinfo | None,
    ) -> None:
        self._table = table
        self._objects = objects
        self._catalog = catalog
        self._recorder = recorder
        self._clock = clock
        self._default_zone = default_zone
        self._arrivals = Arrivals()
        # Checking a large picture takes tens of megabytes.
        self._image_checks = asyncio.Semaphore(2)

    async def write(
        self, entries: Iterable[Draft | Rejection], sender: Sender, deadline: Deadline | None = None
    ) -> Verdict:
        """Returns once every accepted reading is durable. After `Unavailable` some may be stored: send all again."""
        deadline = deadline or Deadline()
        verdict = Verdict()
        timing = Timing(self._arrivals, self._clock(), sender.zone, self._default_zone, sender.historic)
        for part, cells, is_full in _slices(entries, verdict):
            if part:
                with deadline:
                    timed = await self._place(part, sender, timing, verdict)
                    await self._store(timed, timing, verdict, deadline, is_large=cells >= _LARGE_CELLS)
                    if is_full:
                        deadline.renew()
            if is_full:
                await asyncio.sleep(0)  # A slice of nothing but rejections has let nobody else in.
        if timing.has_waiting:
            with deadline:
                await self._store(timing.settle(verdict), timing, verdict, deadline, is_large=True)
        if len(verdict.data_ids) > 1:
            verdict.rejected.sort(key=_note_index)
            verdict.warnings.sort(key=_note_index)
        return verdict

    async def _place(
        self, part: list[tuple[int, Draft]], sender: Sender, timing: Timing, verdict: Verdict
    ) -> list[tuple[int, Draft, Device, int]]:
        """Finds each draft's device and instant, and rejects those that have none."""
        cached = await self._catalog.cached()
        devices: dict[str | None, Device] = {}
        refusals: dict[str | None, str] = {}
        unknown: dict[str | None, str] = {}
        for named in {draft.device_id for _, draft in part}:
            try:
                device_id = _device_of(named, sender)
                if device := cached.get(device_id):
                    devices[named] = device
                else:
                    unknown[named] = check_device_id(device_id)
            except Invalid as error:
                refusals[named] = str(error)
        if unknown:
            found = await self._catalog.look_up(set(unknown.values()))
            devices |= {named: found[device_id] for named, device_id in unknown.items()}

        timing.reserve(part[-1][0] + 1, self._clock())
        timed = []
        for index, draft in part:
            device = devices.get(draft.device_id)
            if device is None:
                verdict.rejected.append(Note(index, refusals[draft.device_id], None))
                verdict.forbidden += sender.only_device is not None and not sender.is_device_route
                continue
            if draft.warnings and len(verdict.warnings) < _MAX_WARNINGS:
                verdict.warnings += [Note(index, warning, device.device_id) for warning in draft.warnings]
            try:
                if not draft.values and not draft.image:
                    raise Invalid('the reading has no value to store; send at least one, such as "temperature": 21.5')
                if draft.image:
                    async with self._image_checks:
                        await asyncio.to_thread(check_whole, draft.image)
                if (time_us := timing.instant(index, draft, device, verdict)) is not None:
                    timed.append((index, draft, device, time_us))
            except Invalid as error:
                verdict.rejected.append(Note(index, str(error), device.device_id))
        return timed

    async def _store(
        self,
        timed: list[tuple[int, Draft, Device, int]],
        timing: Timing,
        verdict: Verdict,
        deadline: Deadline,
        *,
        is_large: bool,
    ) -> None:
        by_day: dict[tuple[str, int], DayWrite] = {}
        images: dict[int, tuple[str, Image]] = {}
        for index, draft, device, time_us in timed:
            device_id = device.device_id
            try:
                item = reading_item(device_id, time_us, draft.values, draft.source_id, draft.image, timing.arrival_us)
            except (Invalid, UnicodeError) as error:
                reason = str(error) if isinstance(error, Invalid) else "the reading has broken text; send it as UTF-8"
                verdict.rejected.append(Note(index, reason, device_id))
                continue
            key = (device_id, time_us // DAY)
            write = by_day.get(key) or by_day.setdefault(key, DayWrite(device, key[1]))
            write.add(index, item, time_us)
            if draft.image:
                images[index] = (item[2][IMAGE], draft.image)
            if draft.units or draft.device_name:
                _take_labels(write, draft)

        writes = by_day.values()
        progress = deadline.renew if is_large or len(writes) >= _LARGE_DAYS or len(images) >= _LARGE_DAYS else None
        failed = False
        try:
            if refused := await self._recorder.begin(writes, progress):
                verdict.rejected += [
                    Note(index, refused[index], device.device_id) for index, _, device, _ in timed if index in refused
                ]
            pictures = dict(picture for index, picture in images.items() if index not in refused) if images else None
            if pictures:
                if extra_seconds := transfer_seconds(sum(len(image.data) for image in pictures.values())):
                    deadline.renew(STORE_SECONDS + extra_seconds)
                # First the object: a crash here leaves a spare one rather than a dead link.
                await each(pictures.items(), lambda picture: self._save(*picture, progress))
            failed = True
            await self._table.put([item for write in writes for item in write.items.values()], progress)
            failed = False
            if pictures:
                await each(pictures.items(), lambda picture: self._keep(*picture, progress))
            await self._recorder.confirm(writes)
        finally:
            self._recorder.end(writes, failed=failed)
        for write in writes:
            for index, item in write.items.items():
                verdict.data_ids[index] = item[1]

    async def _save(self, key: str, image: Image, progress: Callable[[], None] | None) -> None:
        await self._objects.put(key, image.data, image.content_type)
        if progress:
            progress()

    async def _keep(self, key: str, image: Image, progress: Callable[[], None] | None) -> None:
        """A delete of the same reading may have taken the object between its save and the item's."""
        if not await self._objects.exists(key):
            await self._save(key, image, progress)
        elif progress:
            progress()


def _slices(
    entries: Iterable[Draft | Rejection], verdict: Verdict
) -> Iterator[tuple[list[tuple[int, Draft]], int, bool]]:
    """Drafts with their places, their number of values, and whether that is a full slice.

    Rejections go straight to the verdict. Odd input can be slow to read, so time fills a slice too.
    """
    part: list[tuple[int, Draft]] = []
    cells, until = 0, monotonic() + _SLICE_SECONDS
    for index, entry in enumerate(entries):
        verdict.data_ids.append(None)
        if type(entry) is Draft:
            part.append((index, entry))
            cells += len(entry.values) + 1
        elif type(entry) is Rejection:
            verdict.rejected.append(Note(index, entry.reason, entry.device_id))
        if cells >= _SLICE_CELLS or (index & 15 == 15 and monotonic() > until):
            yield part, cells, True
            part, cells, until = [], 0, monotonic() + _SLICE_SECONDS
    yield part, cells, False


def _device_of(named: str | None, sender: Sender) -> str:
    device_id = named if named is not None else sender.device_id or sender.only_device
    if device_id is None:
        raise Invalid('the reading names no device; add "deviceId", or post it to /v1/devices/{deviceId}/readings')
    if sender.is_device_route and device_id != sender.device_id:
        raise Invalid(f"the reading names the device {shown(device_id)} and the path another; post it to /v1/readings")
    if sender.only_device not in (None, device_id):
        raise Invalid(f"this token is for the device {shown(sender.only_device)}; use one for {shown(device_id)}")
    return device_id


def _take_labels(write: DayWrite, draft: Draft) -> None:
    if draft.units:
        write.units = write.units or {}
        write.units.update((name, unit) for name, unit in draft.units.items() if is_label(unit, MAX_UNIT_CHARS))
    if is_label(draft.device_name, MAX_LABEL_CHARS):
        write.device_name = draft.device_name


def _note_index(note: Note) -> int:
    return note.index
