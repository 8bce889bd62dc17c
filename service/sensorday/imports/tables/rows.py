"""Sorting the rows of a table into data, rows to skip and rows to refuse."""

import re
from collections.abc import Iterator, Sequence
from itertools import zip_longest
from typing import NamedTuple

from sensorday.core.errors import Invalid, shown
from sensorday.imports.entries import RefusedLine, SkippedLine
from sensorday.imports.tables.delimited import RawRows, TableRow, check_quotes, read_raw_rows
from sensorday.imports.tables.layout import Layout
from sensorday.imports.tables.time_columns import join_parts
from sensorday.imports.text.cells import read_number
from sensorday.imports.text.file import TextFile
from sensorday.imports.text.vocabulary import time_rank
from sensorday.imports.times.timestamps import is_time

_DIGIT_FIRST = re.compile(r"\W*\d")
_CELLS_AT_ONCE, _ROWS_AT_ONCE = 8_000, 1_000
_SUMMARY = re.compile(
    r"\b(?:totals?|sum(?:me)?|gesamt|average|avg|mean|median|mittelwert|moyenne|m(?:in|ax)(?:imum)?|std|count)\b|合計|平均",
    re.IGNORECASE,
)


class DataColumns(NamedTuple):
    """Rows of data as columns."""

    lines: Sequence[int]
    columns: list[Sequence[str]]
    """One for each title."""
    times: Sequence[str]


class TableRows:
    """Take a pass of `data` first. It finds where the data ends, which tells a footer from a damaged row."""

    def __init__(self, file: TextFile, layout: Layout, *, label_places: list[int]) -> None:
        self._file = file
        self._layout = layout
        self._label_places = label_places
        self._heading = {tuple(record.cells) for record in layout.heading}
        self._heading_starts = {record.cells[0] for record in layout.heading}
        self._heading_end = layout.heading[-1].line if layout.heading else 0
        self._data_end = 0
        self._narrowest = len(layout.titles)
        self._other_header: TableRow | None = None

    def data(self) -> Iterator[DataColumns]:
        """The rows that have a time. Raises `Invalid` where other columns begin."""
        self._other_header = None
        for raw in self.batches():
            if not self._other_header and (chunk := self.regular(raw)):
                self._data_end = chunk.lines[-1]
                self._narrowest = min(self._narrowest, len(raw.rows[0]))
                yield chunk
            elif rows := list(filter(self._take, raw.records())):
                columns = zip_longest(*(record.cells for record in rows), fillvalue="")
                yield self._chunk([record.line for record in rows], list(columns))

    def batches(self) -> Iterator[RawRows]:
        count = min(_CELLS_AT_ONCE // len(self._layout.titles) + 1, _ROWS_AT_ONCE)
        return read_raw_rows(self._file.lines(), self._layout.delimiter, count)

    def regular(self, raw: RawRows) -> DataColumns | None:
        """The rows as columns, if all are whole rows of data."""
        if raw.first_line <= self._heading_end or not (columns := raw.columns()):
            return None
        if any(map(any, columns[len(self._layout.titles) :])) or "#" in "".join(columns[0]):
            return None
        chunk = self._chunk(range(raw.first_line, raw.first_line + len(raw.rows)), columns)
        is_timed = min(chunk.times) >= "0" and max(chunk.times)[:1] <= "9"
        return chunk if is_timed and self._heading_starts.isdisjoint(columns[0]) else None

    def classify(self, record: TableRow) -> str | RefusedLine | SkippedLine | None:
        """The text of the time for a row to read. None for a row of the heading."""
        if record.line <= self._heading_end:
            is_stray = self._is_stray_data(record)
            return (
                RefusedLine(
                    record.line, "it is above the header; move it, or point to the right header (--header-line)"
                )
                if is_stray
                else None
            )
        text, width = self._layout.time.text(record), len(self._layout.titles)
        if not self._is_data(record, text):
            return self._skipped(record) or text
        if len(record.cells) > width:
            reason = f"it has more cells than the header's {width}; quote any cell that holds the delimiter"
            return RefusedLine(record.line, reason)
        if not record.is_ended and record.width < self._narrowest and record not in self._layout.sample[:1]:
            return RefusedLine(record.line, "the file ends in the middle of this row; copy the file again")
        return text

    def _chunk(self, lines: Sequence[int], columns: list[Sequence[str]]) -> DataColumns:
        columns += [("",) * len(lines)] * (len(self._layout.titles) - len(columns))
        parts = [columns[place] for place in self._layout.time.places]
        return DataColumns(
            lines, columns, parts[0] if len(parts) == 1 else list(map(join_parts, zip(*parts, strict=True)))
        )

    def _take(self, record: TableRow) -> bool:
        """Whether the row is data that fits the header."""
        check_quotes(record, self._layout.delimiter)
        if record.line <= self._heading_end:
            self._check_above(record)
        elif self._is_data(record, self._layout.time.text(record)):
            if self._other_header:
                raise _second_table(self._other_header)
            self._data_end = record.line
            if record.is_ended:
                self._narrowest = min(self._narrowest, record.width)
            return len(record.cells) <= len(self._layout.titles)
        elif tuple(record.cells) not in self._heading and self._is_header(record):
            self._other_header = self._other_header or record
        return False

    def _is_data(self, record: TableRow, text: str) -> bool:
        if text.startswith("#") or record.cells[0].startswith("# "):
            return False
        return (bool(_DIGIT_FIRST.match(text)) or is_time(text)) and tuple(record.cells) not in self._heading

    def _check_above(self, record: TableRow) -> None:
        earlier = (above for above in self._layout.above if above.line < record.line)
        if self._layout.header and self._is_stray_data(record) and any(map(self._is_header, earlier)):
            raise _second_table(self._layout.header)

    def _is_header(self, record: TableRow) -> bool:
        """Whether a row without a time gives titles, so that the rows below it may mean something else."""
        if record.filled < 2 or record.cells[0].startswith("# ") or any(map(is_time, record.cells)):
            return False
        if self._layout.titles[self._layout.time.places[0]] in record.cells:
            return True
        rank = 0 if any(map(read_number, record.cells)) else max(map(time_rank, record.cells))
        return rank == 2 or (rank == 1 and record.filled >= len(self._layout.titles))

    def _is_stray_data(self, record: TableRow) -> bool:
        first = record.cells[0]
        return (
            record in self._layout.above
            and not record.is_comment
            and is_time(self._layout.time.text(record))
            and (is_time(first) or first.isdigit())
            and any(map(read_number, record.cells[1:]))
        )

    def _skipped(self, record: TableRow) -> SkippedLine | None:
        """None for a row that holds values, and so has to be refused for its time."""
        first = next(filter(None, record.cells))
        if tuple(record.cells) in self._heading:
            return SkippedLine(record.line, "the header again")
        is_text = record.filled == 1 and not read_number(first) and not is_time(first)
        if record.is_comment or (is_text and not _DIGIT_FIRST.match(record.cell(self._layout.time.places[0]))):
            return SkippedLine(record.line, "a line of text")
        is_named = any(record.cell(place) for place in self._label_places)
        if _SUMMARY.match(first) or _SUMMARY.match(record.cell(self._layout.time.places[0])):
            return SkippedLine(record.line, "a summary row")
        is_numeric = len(record.cells) >= self._narrowest and all(map(read_number, record.cells[1:]))
        has_values = is_numeric or (is_named and record.width >= self._narrowest)
        if self._layout.delimiter == " " and not any(map(read_number, record.cells[len(self._layout.time.places) :])):
            return SkippedLine(record.line, "a line of text")
        if record.line > self._data_end and first[0].isalpha() and (first.endswith(":") or not has_values):
            return SkippedLine(record.line, "a footer")
        return None


def _second_table(record: TableRow) -> Invalid:
    return Invalid(
        f"line {record.line} starts a table with other columns ({shown(', '.join(record.cells))}); "
        "split the file there and import each part"
    )
