"""Sorting the rows of a table into data, clutter and damage."""

import re
from collections.abc import Iterator

from sensorday.domain.errors import Invalid, shown
from sensorday.importer.entries import Refused, Skipped
from sensorday.importer.tables.layout import Layout
from sensorday.importer.tables.records import Record, check_quotes, is_time, read_records
from sensorday.importer.tables.time_columns import time_text
from sensorday.importer.text.cells import read_number
from sensorday.importer.text.file import TextFile
from sensorday.importer.text.vocabulary import time_rank

_DIGIT_FIRST = re.compile(r"\W*\d")
# A spreadsheet writes ##### for a time that does not fit, and #N/A for one that it cannot work out.
_COMMENT = re.compile(r"#(?!#+$|[A-Z/0]+[!?]?$)")
_SUMMARY = re.compile(
    r"\b(?:totals?|sum(?:me)?|gesamt|average|avg|mean|median|mittelwert|moyenne|m(?:in|ax)(?:imum)?|std|count)\b|合計|平均",
    re.IGNORECASE,
)


class TableRows:
    """A first pass of `data` finds where the data ends, which `sort` needs to tell a footer from a damaged row."""

    def __init__(self, file: TextFile, layout: Layout, *, label_places: list[int]) -> None:
        self._file = file
        self._layout = layout
        self._label_places = label_places
        self._heading = {tuple(record.cells) for record in layout.heading}
        self._heading_end = layout.heading[-1].line if layout.heading else 0
        self._data_end = 0
        self._narrowest = len(layout.titles)

    def data(self) -> Iterator[tuple[Record, str]]:
        """The rows that have a time, with its text. Raises `Invalid` where other columns begin."""
        other_header = None
        for record in self._records():
            check_quotes(record, self._layout.delimiter)
            if record.line <= self._heading_end:
                self._check_above(record)
                continue
            text = time_text(record, self._layout.time_places)
            if self._is_data(record, text):
                if other_header:
                    raise _second_table(other_header)
                self._data_end = record.line
                if record.is_ended:
                    self._narrowest = min(self._narrowest, record.width)
                if len(record.cells) <= len(self._layout.titles):
                    yield record, text
            elif tuple(record.cells) not in self._heading and self._is_header(record):
                other_header = other_header or record

    def sort(self) -> Iterator[tuple[Record, str] | Refused | Skipped]:
        width = len(self._layout.titles)
        for record in self._records():
            if record.line <= self._heading_end:
                if self._is_stray_data(record):
                    yield Refused(record.line, "it is above the header; move it, or point to another --header-line")
                continue
            text = time_text(record, self._layout.time_places)
            if not self._is_data(record, text):
                yield self._clutter(record) or (record, text)
            elif len(record.cells) > width:
                yield Refused(
                    record.line, f"it has more cells than the header's {width}; quote any cell that holds the delimiter"
                )
            elif not record.is_ended and record.width < self._narrowest and record != self._layout.sample[0]:
                yield Refused(record.line, "the file ends in the middle of this row; copy the file again")
            else:
                yield record, text

    def _records(self) -> Iterator[Record]:
        return read_records(self._file.lines(), self._layout.delimiter)

    def _is_data(self, record: Record, text: str) -> bool:
        if text.startswith("#") or record.cells[0].startswith("# "):
            return False
        return (bool(_DIGIT_FIRST.match(text)) or is_time(text)) and tuple(record.cells) not in self._heading

    def _check_above(self, record: Record) -> None:
        earlier = (above for above in self._layout.above if above.line < record.line)
        if self._layout.header and self._is_stray_data(record) and any(map(self._is_header, earlier)):
            raise _second_table(self._layout.header)

    def _is_header(self, record: Record) -> bool:
        """Whether a row without a time gives titles, so that the rows below it may mean something else."""
        if record.filled < 2 or record.cells[0].startswith("# ") or any(map(is_time, record.cells)):
            return False
        if self._layout.titles[self._layout.time_places[0]] in record.cells:
            return True
        rank = 0 if any(map(read_number, record.cells)) else max(map(time_rank, record.cells))
        return rank == 2 or (rank == 1 and record.filled >= len(self._layout.titles))

    def _is_stray_data(self, record: Record) -> bool:
        first = record.cells[0]
        return (
            record in self._layout.above
            and is_time(time_text(record, self._layout.time_places))
            and (is_time(first) or first.isdigit())
            and any(map(read_number, record.cells[1:]))
        )

    def _clutter(self, record: Record) -> Skipped | None:
        """None for a row that holds values, and so has to be refused for its time."""
        first = next(filter(None, record.cells))
        if tuple(record.cells) in self._heading:
            return Skipped(record.line, "the header again")
        is_text = record.filled == 1 and not read_number(first) and not is_time(first)
        if _COMMENT.match(first) or (is_text and not _DIGIT_FIRST.match(record.cell(self._layout.time_places[0]))):
            return Skipped(record.line, "a line of text")
        is_named = any(record.cell(place) for place in self._label_places)
        if _SUMMARY.match(first) or _SUMMARY.match(record.cell(self._layout.time_places[0])):
            return Skipped(record.line, "a summary row")
        is_numeric = len(record.cells) >= self._narrowest and all(map(read_number, record.cells[1:]))
        has_values = is_numeric or (is_named and record.width >= self._narrowest)
        if record.line > self._data_end and first[0].isalpha() and (first.endswith(":") or not has_values):
            return Skipped(record.line, "a footer")
        return None


def _second_table(record: Record) -> Invalid:
    return Invalid(
        f"line {record.line} starts a table with other columns ({shown(', '.join(record.cells))}); "
        "split the file there and import each part"
    )
