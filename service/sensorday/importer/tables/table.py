"""CSV and its relatives, wide (a column a metric) or long (a row a value)."""

import unicodedata
from collections.abc import Iterator
from datetime import datetime, tzinfo
from itertools import islice
from statistics import median_high

from sensorday.domain.errors import Invalid, shown
from sensorday.domain.readings import Draft, Value
from sensorday.importer.entries import Entry, Refused, Row, Skipped, left_out
from sensorday.importer.options import Options
from sensorday.importer.renaming import Renaming
from sensorday.importer.tables.column_values import ColumnValues, choose_decimal_marks
from sensorday.importer.tables.columns import find_roles
from sensorday.importer.tables.layout import find_layout
from sensorday.importer.tables.records import DELIMITERS, Record
from sensorday.importer.tables.rows import TableRows
from sensorday.importer.tables.time_columns import listed
from sensorday.importer.text.file import TextFile
from sensorday.importer.times.date_order import NAMES, DateEvidence
from sensorday.importer.times.dates import order_in_title
from sensorday.importer.times.timestamps import TimeReader, date_text
from sensorday.importer.times.zones import zone_in_heading, zone_in_title

_CELLS_AT_ONCE = 5_000
_SHORT_ROW = "fewer cells than the other rows have; they are read from the left"


class Table:
    """Opening one takes a pass over the file, as its last row may be what settles the dates or the decimal mark."""

    def __init__(self, file: TextFile, options: Options) -> None:
        self.renaming = Renaming(options)
        self._layout = layout = find_layout(file, options)
        self._roles = roles = find_roles(layout, options, self.renaming)
        if not roles.values:
            raise Invalid(f"no column is left to store (found {listed(layout.titles)}); check --delimiter and --skip")
        named_by = roles.labels if roles.device is None else [roles.device, *roles.labels]
        self._rows = TableRows(file, layout, label_places=named_by)
        self._columns = [
            ColumnValues(column, options, width=len(roles.values), mixes_series=bool(roles.labels))
            for column in roles.values
        ]
        widths = [record.width for record in layout.sample] or [0]
        self._usual_width = min(median_high(widths), roles.values[-1].place + 1)
        dates = self._learn(options)
        choose_decimal_marks(self._columns, layout.delimiter, options.decimal)
        time_title = " ".join(f"{layout.titles[place]} {layout.units[place]}" for place in layout.time_places)
        self._order = options.date_order or dates.decide(order_in_title(time_title))
        self._times = TimeReader(self._order, options.time_format, zone_is_given=options.zone is not None)
        above = [" ".join(record.cells) for record in layout.above]
        self._hinted_zone = zone_in_heading(time_title, above)
        self.zone: tzinfo | None = zone_in_title(time_title) or options.zone or self._hinted_zone
        self._units = {
            values.column.name: unit for values in self._columns if (unit := values.unit_in_cells or values.column.unit)
        }
        texts = [values.column for values in self._columns if values.holds_text and values.column.place != roles.value]
        self.label_names = [
            column.name
            for column in texts
            if len(texts) < len(roles.values) and not self.renaming.mentions(column.name, column.title)
        ]
        """The columns of text beside numbers, which may name a sensor unless the user says otherwise."""
        self.facts = list(self._describe(dates, options))

    def entries(self) -> Iterator[Entry]:
        for row in self._rows.sort():
            if isinstance(row, Refused | Skipped):
                yield row
                continue
            record, text = row
            try:
                yield self._read(record, self._times.read(text))
            except Invalid as error:
                yield Refused(record.line, str(error))

    def _learn(self, options: Options) -> DateEvidence:
        dates = DateEvidence()
        rows = self._rows.data()
        while chunk := list(islice(rows, _CELLS_AT_ONCE // len(self._layout.titles) + 1)):
            records = [record for record, _ in chunk]
            for values in self._columns:
                values.learn(records)
            if not options.time_format:
                for record, text in chunk:
                    dates.add(record.line, date_text(text))
        return dates

    def _read(self, record: Record, time: int | datetime) -> Row:
        values: dict[str, Value] = {}
        notes: tuple[str, ...] = (_SHORT_ROW,) if record.width < self._usual_width else ()
        for column in self._columns:
            if not (cell := record.cell(column.column.place)):
                continue
            if (value := column.read(cell)) is None:
                notes += (left_out(cell, column.column.name),)
            else:
                values[column.column.name] = value
        device = None
        if self._roles.device is not None:
            device = unicodedata.normalize("NFC", record.cell(self._roles.device)) or None
        row = Row(record.line, Draft(device, time, values, warnings=notes, units=self._units or None))
        if self._roles.labels:
            self._label(row, record)
        return row

    def _label(self, row: Row, record: Record) -> None:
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
        row.draft.units = {names[name]: unit for name, unit in self._units.items()}
        if roles.unit is not None and (unit := record.cell(roles.unit)):
            row.draft.units[series] = unit
        self.renaming.apply(row.draft, row.line)

    def _describe(self, dates: DateEvidence, options: Options) -> Iterator[tuple[str, str]]:
        layout, roles = self._layout, self._roles

        def titles(places: list[int]) -> str:
            return listed([layout.titles[place] for place in places])

        delimiter = DELIMITERS.get(layout.delimiter) or shown(layout.delimiter)
        header = f"header on line {layout.header.line}" if layout.header else "no header (--rename names the columns)"
        yield "Format", f"table with {delimiter} between cells, {header}"
        if layout.below:
            yield "Below the header", f"units or notes on line {', '.join(str(record.line) for record in layout.below)}"
        yield "Time", titles(layout.time_places) + (f", {NAMES[self._order]}" if dates.matters else "")
        if self.zone is not None and options.zone is not None and self.zone != options.zone:
            yield "Not used", f"--timezone, as the header says {self.zone}"
        elif self._hinted_zone not in (None, self.zone):
            yield "Not used", f"the file's own {self._hinted_zone}; leave out --timezone to use it"
        for values in self._columns:
            if units := values.mixed_units:
                mixed = f"{shown(values.column.name)} mixes {listed(units)}"
                yield "Numbers", f"{mixed}, so it is stored as text; export it unformatted, or in one unit"
            if values.ambiguous and not values.marks and (values.mark == "comma" or "," in values.ambiguous[1]):
                example = f"{shown(values.ambiguous[1])} in {shown(values.column.name)}"
                yield "Numbers", f"{example} is read with a decimal {values.mark}; --decimal changes that"
        if roles.device is not None:
            yield "Device ids", f"from {titles([roles.device])}"
        if roles.labels:
            yield "Metric names", f"from {titles(roles.labels)}"
        if roles.counters:
            yield "Not stored", f"{titles(roles.counters)}, which counts rows; --rename keeps it"
        if roles.clutter:
            yield "Not stored", f"{titles(roles.clutter)}, which holds no measurement; --rename keeps it"
        if roles.skipped:
            yield "Not stored", titles(roles.skipped)
