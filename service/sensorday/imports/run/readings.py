"""The rows of any kind of file as readings that are ready to send: each with a device, an instant and values."""

from collections.abc import Iterable, Iterator
from datetime import UTC, datetime, timedelta, tzinfo

from sensorday.core.errors import Invalid, shown
from sensorday.core.memo import Memo
from sensorday.core.names import check_device_id, check_metric_name
from sensorday.core.readings import Draft, Value
from sensorday.core.times import DAY
from sensorday.imports.destination import KnownDevices
from sensorday.imports.entries import FileEntry, FileReader, FileRow, RefusedLine, RowBlock, SkippedLine, left_out
from sensorday.imports.options import Options
from sensorday.imports.questions import Question
from sensorday.imports.run.survey import parse_marks
from sensorday.imports.times.wall_clock import WallClock, steady_offset

UNNAMED = "(unnamed)"
"""Stands for the device while nothing names one."""

_NO_TIME = (
    "it has no time, so importing it twice would store it twice; name its key (--time-column), or give one (--at)"
)


class Readings:
    """One pass. What only the user or the service can supply is left in `questions`, so that a preview can go on.

    The file and the options come before what `devices` knows.
    """

    def __init__(self, source: FileReader, options: Options, devices: KnownDevices) -> None:
        self.questions: dict[str, Question] = {}
        self.zones: dict[str, tzinfo | None] = {}
        """The zone that was applied to each device's wall-clock times."""
        self._source = source
        self._options = options
        self._facts_of = devices.facts_of
        self._missing = Memo[str, set[Value]](lambda name: parse_marks(options.missing_in(name)), size=4096)
        self._clock = WallClock(options)
        self._first_device: str | None = None
        self._untimed = 0
        self._device_ids = Memo(check_device_id, size=4096)
        self._metric_names = Memo(check_metric_name, size=4096)

    def __iter__(self) -> Iterator[FileEntry | RowBlock]:
        for entry in self._source.entries():
            if not isinstance(entry, RowBlock):
                yield from self._timed(entry)
            elif self._complete_block(entry):
                yield entry
            else:
                for row in entry.entries():
                    yield from self._timed(row)
        yield from self._clock.finish()

    def _timed(self, entry: FileEntry) -> Iterable[FileEntry]:
        done = self._complete(entry) if isinstance(entry, FileRow) else entry
        if isinstance(done, FileRow) and isinstance(local := done.draft.time, datetime):
            return self._clock.add(done, local, done.zone or self._zone(done, local))
        return (done,)

    def _complete_block(self, block: RowBlock) -> bool:
        """False, with the block unchanged, if any of its rows needs attention of its own."""
        device_id = self._options.device or self._options.own_device or UNNAMED
        if self._clock.is_holding or (device_id == UNNAMED and "device" not in self.questions):
            return False
        for name, _, numbers in block.columns:
            if (numbers and name not in self._metric_names) or not self._missing[name].isdisjoint(numbers.values()):
                return False
        if block.is_wall_clock:
            if device_id not in self.zones:
                return False
            zone = self.zones[device_id] or UTC
            offsets = {day: steady_offset(day, zone) for day in {time // DAY for time in block.times}}
            if None in offsets.values():
                return False
            block.times = [time - (offsets[time // DAY] or 0) for time in block.times]
        block.device_id, block.is_wall_clock = device_id, False
        return True

    def _complete(self, row: FileRow) -> FileEntry:
        draft = row.draft
        if isinstance(draft.time, Invalid):
            return RefusedLine(row.line, str(draft.time))
        if self._options.missing:
            self._drop_missing(draft)
        if not draft.values and draft.image is None:
            if row.pictured_id is not None:
                return SkippedLine(row.line, "only a picture, which an export does not hold")
            return SkippedLine(row.line, ", as ".join(("a row without values", *draft.warnings[:1])))
        if draft.time is None:
            if (at := self._options.at) is None:
                return RefusedLine(row.line, _NO_TIME)
            # A microsecond for each place keeps equal readings apart and in order, the same on every run.
            draft.time = at + self._untimed if isinstance(at, int) else at + timedelta(microseconds=self._untimed)
            self._untimed += 1
        device_id = self._device(row)
        if device_id is None:
            return RefusedLine(row.line, "it names no device, though other rows do; fill it in")
        try:
            draft.device_id = self._device_ids[device_id]
            for name in draft.values:
                self._metric_names[name]
        except Invalid as error:
            return RefusedLine(row.line, str(error))
        return row

    def _drop_missing(self, draft: Draft) -> None:
        for name in [name for name, value in draft.values.items() if value in self._missing[name]]:
            draft.warnings += (left_out(draft.values.pop(name), name),)
            if draft.quoted:
                draft.quoted.pop(name, None)

    def _device(self, row: FileRow) -> str | None:
        named, given = row.draft.device_id, self._options.device
        if named is not None:
            self._first_device = self._first_device or named
            if given and named != self._first_device:
                raise Invalid(
                    f"line {row.line}: the file has several devices ({shown(self._first_device)}, {shown(named)}), "
                    "which would be merged; let their column name the metrics (--metric-column), "
                    "or run the command without a device"
                )
        if device_id := given or named:
            return device_id
        if self._first_device:
            return None
        if self._options.own_device:
            return self._options.own_device
        self.questions.setdefault(
            "device",
            Question(f"line {row.line} names no device; give one (--device ID), or its column (--device-column)"),
        )
        return UNNAMED

    def _zone(self, row: FileRow, local: datetime) -> tzinfo:
        device_id = row.draft.device_id or UNNAMED
        if device_id not in self.zones:
            self.zones[device_id] = zone = self._source.zone or self._facts_of(device_id).zone
            if zone is None:
                self.questions.setdefault(
                    "zone",
                    Question(
                        f"line {row.line}: {local} has no time zone, and none is known for the device; give the "
                        "zone of the logger's clock (--timezone Europe/Berlin or --timezone=+01:00)"
                    ),
                )
        return self.zones[device_id] or UTC
