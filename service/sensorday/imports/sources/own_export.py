"""Sensorday's own CSV export, read back as the very values that were written."""

from collections.abc import Iterator
from contextlib import suppress

import msgspec

from sensorday.core.errors import Invalid, shown
from sensorday.core.names import check_source_id
from sensorday.core.numbers import Scaled, parse_number, whole_number
from sensorday.core.readings import Draft, Value
from sensorday.imports.entries import FileEntry, FileReader, FileRow, RefusedLine, SkippedLine, left_out
from sensorday.imports.options import Options
from sensorday.imports.tables.delimited import KnownTable, TableRow
from sensorday.imports.text.vocabulary import key
from sensorday.ingest.formats.json_readings import read_time
from sensorday.query.csv_cells import AS_SENT, FIXED_COLUMNS, read_cell, unguard
from sensorday.query.export import INCOMPLETE

_FIXED_KEYS = tuple(map(key, FIXED_COLUMNS))
_decode = msgspec.json.Decoder(float_hook=parse_number).decode


def is_export_header(titles: list[str]) -> bool:
    return len(titles) >= len(_FIXED_KEYS) and set(_keys(titles)).issuperset(_FIXED_KEYS)


def _keys(titles: list[str]) -> list[str]:
    """A metric that is named like a fixed column stands behind an apostrophe."""
    return ["" if title.startswith("'") else key(title) for title in titles]


class _ExportHeader:
    def __init__(self, titles: list[str]) -> None:
        keys = _keys(titles)
        self.fixed = [keys.index(wanted) for wanted in _FIXED_KEYS]
        self.metrics = {place: unguard(title) for place, title in enumerate(titles) if place not in self.fixed}
        self.as_sent = next((place for place, title in enumerate(titles) if title.strip() == AS_SENT), None)
        if self.as_sent is not None:
            del self.metrics[self.as_sent]
        self.width = len(titles)


def _values_as_sent(cell: str) -> dict[str, Value]:
    """What a corrected export has changed or left out."""
    with suppress(msgspec.DecodeError, RecursionError):
        sent = _decode(cell or "{}")
        if isinstance(sent, dict) and all(isinstance(value, Scaled | int) for value in sent.values()):
            return {name: whole_number(value) if type(value) is int else value for name, value in sent.items()}
    raise Invalid(f"{shown(cell)} in {AS_SENT} is not as it was exported; export the readings again")


class OwnExport(FileReader):
    is_export = True

    def __init__(self, table: KnownTable, options: Options) -> None:
        super().__init__(options, "Sensorday's CSV export")
        self._table = table
        # As written, no number has a comma or a space in it, and 1,5 is a device's text.
        self._is_as_written = (table.delimiter, table.header_line, table.is_padded) == (",", 1, False)

    def entries(self) -> Iterator[FileEntry]:
        records = (record for record in self._table.records() if record.line >= self._table.header_line)
        header = _ExportHeader(next(records).cells)
        for record in records:
            # Exports joined into one file each bring their own metrics.
            if not record.cell(header.fixed[1])[:1].isdigit() and is_export_header(record.cells):
                header = _ExportHeader(record.cells)
                yield SkippedLine(record.line, "the header again")
                continue
            try:
                row = self._read(record, header)
            except Invalid as error:
                yield RefusedLine(record.line, str(error))
            else:
                self.renaming.apply(row.draft, row.line)
                yield row

    def _read(self, record: TableRow, header: _ExportHeader) -> FileRow:
        if record.cells == [INCOMPLETE]:
            raise Invalid("the export broke off here, so readings are missing; export them again")
        if len(record.cells) > header.width or (record.width < header.width and not record.is_ended):
            raise Invalid(f"it does not have the header's {header.width} cells; export the readings again")
        device, timestamp, _, data_id, source_id, image = (unguard(record.cell(place)) for place in header.fixed)
        draft = Draft(device or None, read_time(timestamp), {}, check_source_id(source_id) if source_id else None)
        as_sent = {} if header.as_sent is None else _values_as_sent(record.cell(header.as_sent))
        draft.values |= as_sent
        for place, name in header.metrics.items():
            if name not in as_sent and (cell := record.cell(place)):
                if (value := self._value(cell)) is None:
                    draft.warnings += (left_out(cell, name),)
                else:
                    draft.values[name] = value
        return FileRow(record.line, draft, pictured_id=data_id if image and self.renaming.name_for("image") else None)

    def _value(self, cell: str) -> Value | None:
        return (not self._is_as_written and self._table.number(cell)) or read_cell(cell)
