"""The rows of any kind of file as readings that are ready to send: each with a device, an instant and values."""

from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta, tzinfo

from sensorday.domain.errors import Invalid, shown
from sensorday.domain.memo import Memo
from sensorday.domain.names import check_device_id, check_metric_name
from sensorday.domain.numbers import parse_number
from sensorday.domain.readings import Draft, Value
from sensorday.importer.entries import Entry, Refused, Row, Skipped, Source, left_out
from sensorday.importer.options import Options
from sensorday.importer.run.series_check import SeriesCheck
from sensorday.importer.run.survey import Survey
from sensorday.importer.tables.table import Table
from sensorday.importer.text.cells import read_number
from sensorday.importer.times.wall_clock import WallClock

UNNAMED = "(unnamed)"
"""Stands for the device while nothing names one."""

_NO_TIME = "it has no time, so importing it twice would store it twice; name its --time-column, or give one with --at"


class Readings:
    """One pass. What only the user or the service can supply is left in `questions`, so that a preview can go on.

    `own_device` is the token's device and `zone_of` gives a device's zone. The file and the options come before both.
    """

    def __init__(
        self,
        source: Source,
        options: Options,
        own_device: str | None = None,
        zone_of: Callable[[str], tzinfo | None] = lambda device_id: None,
    ) -> None:
        self.questions: dict[str, str] = {}
        self.zones: dict[str, tzinfo | None] = {}
        """The zone that was applied to each device's wall-clock times."""
        self._source = source
        self._options = options
        self._own_device = own_device
        self._zone_of = zone_of
        self._missing = _missing_values(options.missing)
        self._first_device: str | None = None
        self._untimed = 0
        self._device_ids = Memo(check_device_id, size=4096)
        self._metric_names = Memo(check_metric_name, size=4096)

    def __iter__(self) -> Iterator[Entry]:
        clock = WallClock(self._options.repeated_hour)
        for entry in self._source.entries():
            done = self._complete(entry) if isinstance(entry, Row) else entry
            if isinstance(done, Row) and isinstance(local := done.draft.time, datetime):
                yield from clock.add(done, local, self._zone(done, local))
            else:
                yield done
        yield from clock.finish()

    def survey(self) -> Survey:
        """Takes the pass, and completes `questions`."""
        survey = Survey()
        label_names = self._source.label_names if isinstance(self._source, Table) else []
        series = SeriesCheck(label_names)
        for entry in self:
            survey.add(entry)
            if label_names and isinstance(entry, Row):
                series.add(entry)
        if unused := self._source.renaming.unused():
            self.questions["names"] = f"{', '.join(unused)} matches nothing in the file; --dry-run lists its names"
        if column := series.sensor_column():
            self.questions["series"] = (
                f"the times repeat for each value of {shown(column)}, so it seems to tell sensors apart; add "
                f"--metric-column {shown(column)} for one device, --device-column {shown(column)} for several, "
                f"or --rename {shown(f'{column}={column}')} to store it as a value"
            )
        return survey

    def _complete(self, row: Row) -> Entry:
        draft = row.draft
        if isinstance(draft.time, Invalid):
            return Refused(row.line, str(draft.time))
        if self._missing:
            self._drop_missing(draft)
        if not draft.values and draft.image is None and row.pictured_id is None:
            return Skipped(row.line, ", as ".join(("a row without values", *draft.warnings[:1])))
        if draft.time is None:
            if (at := self._options.at) is None:
                return Refused(row.line, _NO_TIME)
            # A microsecond for each place keeps equal readings apart and in order, the same on every run.
            draft.time = at + self._untimed if isinstance(at, int) else at + timedelta(microseconds=self._untimed)
            self._untimed += 1
        device_id = self._device(row)
        if device_id is None:
            return Refused(row.line, "it names no device, though other rows do; fill it in")
        try:
            draft.device_id = self._device_ids[device_id]
            for name in draft.values:
                self._metric_names[name]
        except Invalid as error:
            return Refused(row.line, str(error))
        return row

    def _drop_missing(self, draft: Draft) -> None:
        for name in [name for name, value in draft.values.items() if value in self._missing]:
            draft.warnings += (left_out(draft.values.pop(name), name),)

    def _device(self, row: Row) -> str | None:
        named, given = row.draft.device_id, self._options.device
        if named is not None:
            self._first_device = self._first_device or named
            if given and named != self._first_device:
                raise Invalid(
                    f"line {row.line}: the file has several devices ({shown(self._first_device)}, {shown(named)}), "
                    "which --device would merge; leave it out, or in a table make their column the --metric-column"
                )
        if device_id := given or named:
            return device_id
        if self._first_device:
            return None
        if self._own_device:
            return self._own_device
        self.questions.setdefault(
            "device", f"line {row.line} names no device; add --device ID, or --device-column if a column holds it"
        )
        return UNNAMED

    def _zone(self, row: Row, local: datetime) -> tzinfo:
        device_id = row.draft.device_id or UNNAMED
        if device_id not in self.zones:
            self.zones[device_id] = zone = self._source.zone or self._zone_of(device_id)
            if zone is None:
                self.questions.setdefault(
                    "zone",
                    f"line {row.line}: {local} has no time zone, and none is known for the device; add the zone of the "
                    "logger's clock, as in --timezone Europe/Berlin, --timezone=+01:00 or --timezone UTC",
                )
        return self.zones[device_id] or UTC


def _missing_values(marks: tuple[str, ...]) -> set[Value]:
    """A number counts in any spelling: -9999 is also -9999.0."""
    numbers = [number.under("point") for number in map(read_number, marks) if number and not number.is_ambiguous]
    numbers += [mark for mark in marks if "," not in mark and (number := read_number(mark)) and number.point == mark]
    return {*marks, *map(parse_number, numbers)}
