"""Where the table is in a delimited file, and which of its rows are data, to be skipped or to be refused."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import islice, takewhile, zip_longest
from statistics import mode
from typing import NamedTuple

from sensorday.core.errors import Invalid, amount, shown
from sensorday.imports.model import RefusedLine, SkippedLine
from sensorday.imports.options import Options, listed
from sensorday.imports.tables.delimited import (
    RawRows,
    TableRow,
    check_quotes,
    find_delimiter,
    read_raw_rows,
    read_records,
)
from sensorday.imports.tables.header import (
    AlignedColumns,
    complete_titles,
    find_data,
    find_header,
    is_unit_row,
    is_words,
    spread,
)
from sensorday.imports.tables.time_columns import TimeColumns, find_time_columns, join_parts
from sensorday.imports.text.cells import read_number, time_rank, unit_in_cell
from sensorday.imports.text.file import TextFile
from sensorday.imports.times.timestamps import is_clock, is_time

_HEAD_LINES = 400
_HEAD_CHARS = 2**20

_DIGIT_FIRST = re.compile(r"\W*\d")
_CELLS_AT_ONCE, _ROWS_AT_ONCE = 8_000, 1_000
_SUMMARY = re.compile(
    r"\b(?:totals?|sum(?:me)?|gesamt|average|avg|mean|median|mittelwert|moyenne|m(?:in|ax)(?:imum)?|std|count)\b|合計|平均",
    re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Layout:
    delimiter: str
    above: list[TableRow]
    """Titles and logger details."""
    header: TableRow | None
    below: list[TableRow]
    """The rows between the header and the data, such as units."""
    heading: list[TableRow]
    """All the rows before the data, as they are written."""
    titles: list[str]
    units: list[str]
    """What the row of units says for each column, if there is one."""
    groups: list[list[str]]
    """What the rows above the header say for each column, the nearest first, to tell equal titles apart."""
    title_rows: list[TableRow]
    """The rows of words next to the header, which may be a part of the titles."""
    time: TimeColumns
    sample: list[TableRow]
    """The first rows of data."""


def find_layout(file: TextFile, options: Options) -> Layout:
    lines = _head(file, _HEAD_LINES + (options.header_line or 0))
    delimiter = options.delimiter or find_delimiter(lines[max((options.header_line or 0) - 1, 0) :])
    head = list(read_records(lines, delimiter))
    if not head:
        raise Invalid("the file is empty; export it again")
    for record in head:
        check_quotes(record, delimiter)
    place = find_header(head, delimiter, options)
    if place is None:
        start = find_data(head) or 0
        above, header, rest = head[:start], None, head[start:]
    else:
        above, header, rest = head[:place], head[place], head[place + 1 :]
    if not rest:
        raise Invalid(f"the file has no rows of data below line {head[-1].line}; export it again")
    heading = [*above, *([header] if header else [])]
    rows = [record for record in rest if any(map(is_time, record.cells)) and not record.is_comment]
    rows = rows or [record for record in rest if record.cells[0][:1].isdigit()]
    aligned = None
    if delimiter == " " and header and rows and not options.columns:
        aligned = AlignedColumns(lines, rows, asks=not options.header_line)
        header = aligned.header(header)
    titles = _given_titles(options.columns, rows or rest) if options.columns else _titles(header, rows or rest)
    time = find_time_columns(titles, [record for record in rest if not record.is_comment], options)
    below = list(takewhile(lambda record: _is_heading_text(record, time.places, (rows or rest)[-1]), rest))
    sample = [record for record in rest[len(below) :] if _has_digit(time.text(record)) and not record.is_comment]
    upper, lower = above[-1] if above else None, below
    if aligned and header:
        upper = aligned.row(upper, header) if upper and upper.line == header.line - 1 else None
        lower = [placed for record in below if (placed := aligned.row(record, header))]
    units = next((record for record in lower if is_unit_row(record)), None)
    beside = []
    if header and not options.columns:
        subtitles = [one for one in takewhile(lambda one: one is not units, lower) if "".join(one.cells).strip("-=:+")]
        beside = [upper, *subtitles] if upper and upper.line == header.line - 1 else subtitles
        titles = complete_titles(titles, time.places, header, upper, [] if units else subtitles, bool(aligned))
    groups = [one for one in above[-3:-1] if len(one.cells) == len(titles) and not aligned] + ([upper] if upper else [])
    return Layout(
        delimiter,
        above,
        header,
        below,
        [*heading, *below],
        titles,
        [unit_in_cell(units.cell(column)) if units else "" for column in range(len(titles))],
        [spread(record, len(titles)) for record in reversed(groups) if len(record.cells) > 1],
        [record for record in beside if len(record.cells) <= len(titles) and is_words(record)],
        time,
        sample,
    )


def _given_titles(titles: tuple[str, ...], rows: list[TableRow]) -> list[str]:
    widest = max(rows, key=lambda record: len(record.cells))
    if not mode(len(record.cells) for record in rows) <= len(titles) <= max(record.width for record in rows):
        raise Invalid(
            f"the list has {amount(len(titles), 'title')} (--columns), and line {widest.line} {len(widest.cells)} "
            f"cells ({listed(widest.cells)}); give a title for each"
        )
    return [title or f"column{number}" for number, title in enumerate(titles, 1)]


def _head(file: TextFile, count: int) -> list[str]:
    lines, size = [], 0
    for line in islice(file.lines(), count):
        lines.append(line)
        if (size := size + len(line)) > _HEAD_CHARS:
            break
    return lines


def _titles(header: TableRow | None, data: list[TableRow]) -> list[str]:
    """A title for each column: `column3` for the third if it has none."""
    if header is None:
        return [f"column{number}" for number in range(1, max(len(record.cells) for record in data) + 1)]
    rows = [record for record in data if any(map(is_time, record.cells))]
    titles = [" ".join(header.cell(column).split()) for column in range(header.width)]
    if rows and _lacks_first_title(header, rows):
        titles.insert(0, "")
    elif rows and (place := _untitled_clock(header, rows)):
        titles.insert(place, "")
    return [title or f"column{number}" for number, title in enumerate(titles, 1)]


def _lacks_first_title(header: TableRow, rows: list[TableRow]) -> bool:
    """R writes each row's name first, and no title for it."""
    place = next(place for place, cell in enumerate(rows[0].cells) if is_time(cell))
    if not place or 2 * sum(record.width == header.width + 1 for record in rows) <= len(rows):
        return False
    is_last_used = any(len(record.cells) == record.width for record in rows)
    return time_rank(header.cell(place - 1)) > 0 or (is_last_used and not time_rank(header.cell(place)))


def _untitled_clock(header: TableRow, rows: list[TableRow]) -> int | None:
    """A script that prints the delimiter between date and clock often gives the two one title."""
    place = next(place for place, cell in enumerate(rows[0].cells) if is_time(cell)) + 1
    is_wider = 2 * sum(len(record.cells) == len(header.cells) + 1 for record in rows) > len(rows)
    return place if is_wider and is_clock(rows[0].cell(place)) and not time_rank(header.cell(place)) else None


def _is_heading_text(record: TableRow, time_places: list[int], data: TableRow) -> bool:
    """Whether a row below the header is not data yet. It may hold numbers, behind a label such as `S/N`."""
    is_labelled = record.cells[0][:1].isalpha() and data.cells[0].isdigit() and 0 not in time_places
    has_values = any(_is_value(cell, data.cell(place)) for place, cell in enumerate(record.cells))
    return not _has_digit(record.cell(time_places[0])) and (is_labelled or not has_values)


def _is_value(cell: str, data_cell: str) -> bool:
    """Above bare numbers, `10 cm` says where they were measured."""
    number, data_number = read_number(cell), read_number(data_cell)
    return number is not None and not (number.unit and data_number and not data_number.unit)


def _has_digit(text: str) -> bool:
    return any(map(str.isdigit, text))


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
