"""CSV and its relatives, wide (a column a metric) or long (a row a value)."""

import unicodedata
from collections.abc import Iterator
from datetime import datetime, timedelta, tzinfo
from functools import partial
from itertools import repeat
from operator import eq
from statistics import median_high

from sensorday.core.errors import Invalid, shown
from sensorday.core.memo import Memo
from sensorday.core.numbers import Scaled
from sensorday.core.readings import Draft, Value
from sensorday.imports.model import BlockColumn, FileEntry, FileReader, FileRow, RefusedLine, RowBlock, left_out
from sensorday.imports.options import DateOrder, Options, Question, choice, keep_name, listed
from sensorday.imports.tables.columns import (
    ColumnValues,
    Roles,
    choose_decimal_marks,
    find_roles,
    lost_titles,
    title_questions,
)
from sensorday.imports.tables.delimited import DELIMITERS, RawRows, TableRow
from sensorday.imports.tables.layout import Layout, TableRows, find_layout
from sensorday.imports.text.file import TextFile
from sensorday.imports.times.date_order import NAMES, choose_order, uncertain_dates
from sensorday.imports.times.timestamps import TimeReader
from sensorday.imports.times.zones import ClockTime, choose_zone, read_zone, zone_in_heading

_SHORT_ROW = "fewer cells than the other rows have; they are read from the left"
_zones = Memo(read_zone, size=1024, keep=lambda name: len(name) < 64)


class TableFile(FileReader):
    """Opening one takes a pass over the file, as its last row may be what decides the dates or the decimal mark."""

    def __init__(self, file: TextFile, options: Options) -> None:
        super().__init__(options, "table")
        self._layout = layout = find_layout(file, options)
        self._roles = roles = find_roles(layout, options, self.renaming)
        if not roles.values:
            raise _nothing_to_store(layout, roles, options)
        _check_is_one_array(layout, roles)
        self._series_places = roles.labels if roles.device is None else [roles.device, *roles.labels]
        self._rows = TableRows(file, layout, label_places=self._series_places)
        self._columns = [
            ColumnValues(column, options, width=len(roles.values), mixes_series=bool(roles.labels))
            for column in roles.values
        ]
        widths = [record.width for record in layout.sample] or [0]
        self._usual_width = min(median_high(widths), roles.values[-1].place + 1)
        dates = uncertain_dates(self._learn())
        choose_decimal_marks(self._columns, layout.delimiter, options.decimal)
        time_title = " ".join(f"{layout.titles[place]} {layout.units[place]}" for place in layout.time.places)
        order = options.date_order or choose_order(dates, time_title, self._clock_times)
        self._times = self._time_reader(order)
        stated = zone_in_heading(time_title, [" ".join(record.cells) for record in layout.above])
        if stated and not options.ignore_file_zone and layout.time.zone is None:
            self.zone = choose_zone(stated, options.zone, lambda: self._clock_times(order, with_instants=False))
        self._units = {
            values.column.name: unit for values in self._columns if (unit := values.unit_in_cells or values.column.unit)
        }
        unnamed = [one for one in self._columns if not self.renaming.mentions(one.column.name, one.column.title)]
        texts = [one for one in self._columns if one.holds_text and one.column.place != roles.value]
        self.label_names = [one.column.name for one in texts if len(texts) < len(roles.values) and one in unnamed]
        self.questions = {f"units of {one.column.name}": _mixed_units(one) for one in unnamed if one.mixed_units}
        self.spare_columns = [column.name for column in roles.spare]
        self.questions |= title_questions(layout, roles, options, self.renaming)
        self.facts = [
            *describe_layout(layout, order if dates else None, stated, options.zone, self.zone),
            *describe_columns(layout, roles, self._columns),
        ]

    def entries(self) -> Iterator[FileEntry | RowBlock]:
        layout, roles = self._layout, self._roles
        has_blocks = (
            not (self._series_places or roles.units or self.label_names) and layout.time.all == layout.time.places
        )
        for number, raw in enumerate(self._rows.batches()):
            # The first batch gives the examples.
            if has_blocks and number and (block := self._block(raw)):
                yield block
            else:
                yield from self._entries(raw)

    def _learn(self) -> Iterator[tuple[int, str]]:
        """A pass in which the columns learn how they are written. Gives the text of each time with its line."""
        for chunk in self._rows.data():
            for values in self._columns:
                values.learn(chunk.columns[values.column.place], chunk.lines)
            if not self._layout.time.pattern:
                yield from zip(chunk.lines, chunk.times, strict=True)

    def _time_reader(self, order: DateOrder) -> TimeReader:
        return TimeReader(order, self._layout.time.pattern, zone_is_given=self._options.zone is not None)

    def _clock_times(self, order: DateOrder, *, with_instants: bool = True) -> Iterator[ClockTime]:
        """A pass over the times alone."""
        read = self._time_reader(order).read_us
        for chunk in self._rows.data():
            keys = (chunk.columns[place] for place in self._series_places)
            series = zip(*keys, strict=True) if self._series_places else repeat(())
            for line, key, time in zip(chunk.lines, series, map(read, chunk.times), strict=False):
                if time and (time[1] or with_instants):
                    yield ClockTime(line, key, time[0])

    def _block(self, raw: RawRows) -> RowBlock | None:
        chunk = self._rows.regular(raw)
        if chunk is None or len(raw.rows[0]) < self._usual_width:
            return None
        columns = []
        for values in self._columns:
            cells = chunk.columns[values.column.place]
            try:
                numbers = {cell: values.read(cell) for cell in set(cells) if cell}
            except Invalid:
                return None
            if not {Scaled}.issuperset(map(type, numbers.values())):
                return None
            columns.append(BlockColumn(values.column.name, cells, numbers))  # type: ignore[arg-type]
        if not all(map(any, zip(*(column.cells for column in columns), strict=True))):
            return None
        times, kinds = zip(*(self._times.read_us(text) or (0, None) for text in chunk.times), strict=True)
        if kinds[0] is None or len(set(kinds)) > 1 or any(map(eq, times, times[1:])):
            return None
        return RowBlock(chunk.lines, times, kinds[0], columns, partial(self._entries, raw), self._units)

    def _entries(self, raw: RawRows) -> Iterator[FileEntry]:
        for record in raw.records():
            found = self._rows.classify(record)
            if isinstance(found, str):
                try:
                    yield self._read(record, self._time(record, found))
                except Invalid as error:
                    yield RefusedLine(record.line, str(error))
            elif found:
                yield found

    def _time(self, record: TableRow, text: str) -> int | datetime:
        time = self._times.read(text)
        if self._layout.time.fraction is None:
            return time
        place, unit_us = self._layout.time.fraction
        cell = record.cell(place) or "0"
        if not (cell.isascii() and cell.isdigit() and len(cell) < 7) or (part_us := int(cell) * unit_us) >= 10**6:
            raise Invalid(f"{shown(cell)} in {shown(self._layout.titles[place])} is not a part of a second; mend it")
        return time + part_us if isinstance(time, int) else time + timedelta(microseconds=part_us)

    def _read(self, record: TableRow, time: int | datetime) -> FileRow:
        values: dict[str, Value] = {}
        notes: tuple[str, ...] = ()
        if record.width < self._usual_width:
            if self._layout.delimiter == " ":
                raise Invalid("it has fewer cells than the other rows, and spaces do not show which is empty; write NA")
            notes = (_SHORT_ROW,)
        units = self._units
        for column in self._columns:
            place, name = column.column.place, column.column.name
            if not (cell := record.cell(place)):
                continue
            if (value := column.read(cell)) is None:
                notes += (left_out(cell, name),)
                continue
            values[name] = value
            if place in self._roles.units and (unit := record.cell(self._roles.units[place])):
                units = {**units, name: unit}
        device = None
        if self._roles.device is not None:
            device = unicodedata.normalize("NFC", record.cell(self._roles.device)) or None
        row = FileRow(record.line, Draft(device, time, values, warnings=notes, units=units or None))
        if self._layout.time.zone is not None:
            row.zone = _zones[name := record.cell(self._layout.time.zone)]
            if row.zone is None:
                raise Invalid(f"{shown(name)} is not a time zone; write a name such as Europe/Berlin")
        if self._roles.labels:
            self._label(row, record)
        return row

    def _label(self, row: FileRow, record: TableRow) -> None:
        """Names the values of a long-form row after what the row says it measures."""
        roles = self._roles
        series = unicodedata.normalize("NFC", ".".join(filter(None, map(record.cell, roles.labels))))
        if not series:
            raise Invalid(
                f"{shown(self._layout.titles[roles.labels[0]])} is empty, so the value has no name; fill it in"
            )
        names = {
            column.name: series if column.place == roles.value else f"{series}.{column.name}" for column in roles.values
        }
        row.series = series
        row.draft.values = {names[name]: value for name, value in row.draft.values.items()}
        row.draft.units = {names[name]: unit for name, unit in (row.draft.units or {}).items()}
        self.renaming.apply(row.draft, row.line)


def _nothing_to_store(layout: Layout, roles: Roles, options: Options) -> Invalid:
    if roles.skipped or not layout.sample:
        return Invalid(f"no column is left to store (found {listed(layout.titles)}); leave out fewer (--skip)")
    row = layout.sample[0]
    remedy = "check the delimiter (--delimiter)" if options.delimiter else "export the file with its values"
    return Invalid(f"line {row.line} has no value to store beside {listed(row.texts)}; {remedy}")


def _check_is_one_array(layout: Layout, roles: Roles) -> None:
    """Campbell's older loggers mix tables in one file, and begin each row with the number of its table."""
    first = layout.titles[0]
    if layout.header or layout.time.places[0] != 1 or "%j" not in (layout.time.pattern or ""):
        return
    arrays = sorted({record.cell(0) for record in layout.sample})
    if len(arrays) > 1 and 0 not in (roles.device, *roles.labels, *(column.place for column in roles.spare)):
        raise Question(
            f"the rows belong to the arrays {listed(arrays)}, whose columns mean different things",
            choice("Keep them apart", "metric-column", first),
        )


def _mixed_units(values: ColumnValues) -> Question:
    name = values.column.name
    return Question(
        f"{shown(name)} mixes {listed(values.mixed_units)}, and values are never converted; export it in one unit",
        choice("Leave it out", "skip", name),
        keep_name("Store it as text", name),
    )


def describe_layout(
    layout: Layout, order: DateOrder | None, stated: tzinfo | None, given: tzinfo | None, zone: tzinfo | None
) -> Iterator[tuple[str, str]]:
    """`stated` is the file's zone, `given` that of `--timezone`, and `zone` the one that is used."""
    delimiter = DELIMITERS.get(layout.delimiter) or shown(layout.delimiter)
    header = f"header on line {layout.header.line}" if layout.header else "no header to give the titles (--columns)"
    yield "Format", f"table with {delimiter} between cells, {header}"
    if layout.below:
        yield "Below the header", f"units or notes on line {', '.join(str(record.line) for record in layout.below)}"
    how = f", as {shown(layout.time.pattern)}" if layout.time.pattern else f", {NAMES[order]}" if order else ""
    yield "Time", _titles(layout, layout.time.all) + how
    if given and str(given) != str(zone):
        yield "Not used", f"{given}, as the rows show that the clock keeps the file's own {zone}"
    elif stated and str(stated) != str(zone):
        yield "Not used", f"the file's own {stated}"


def describe_columns(layout: Layout, roles: Roles, columns: list[ColumnValues]) -> Iterator[tuple[str, str]]:
    for values in columns:
        if values.ambiguous and not values.marks and (values.mark == "comma" or "," in values.ambiguous[1]):
            example = f"{shown(values.ambiguous[1])} in {shown(values.column.name)}"
            yield "Numbers", f"{example} is read with a decimal {values.mark} (--decimal)"
    for row, _ in lost_titles(layout, roles):
        yield "Not in the titles", f"line {row.line}: {listed(row.texts)}"
    for label, sentence, places in (
        ("Device ids", "from {}", [] if roles.device is None else [roles.device]),
        ("Metric names", "from {}", roles.labels),
        ("Units", "from {}", list(roles.units.values())),
        ("Not stored", "{}, as no measurement (--rename keeps it)", [column.place for column in roles.spare]),
        ("Not stored", "{}", roles.skipped),
    ):
        if places:
            yield label, sentence.format(_titles(layout, places))


def _titles(layout: Layout, places: list[int]) -> str:
    return listed([layout.titles[place] for place in places])
