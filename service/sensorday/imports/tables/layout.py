"""Where the table is in a delimited file, worked out from the file's first lines."""

from dataclasses import dataclass
from itertools import islice, takewhile
from statistics import mode

from sensorday.core.errors import Invalid, amount
from sensorday.imports.options import Options
from sensorday.imports.questions import listed
from sensorday.imports.tables.delimited import TableRow, check_quotes, find_delimiter, read_records
from sensorday.imports.tables.header import (
    AlignedColumns,
    complete_titles,
    find_data,
    find_header,
    is_unit_row,
    is_words,
    spread,
)
from sensorday.imports.tables.time_columns import TimeColumns, find_time_columns
from sensorday.imports.text.cells import read_number, unit_in_cell
from sensorday.imports.text.file import TextFile
from sensorday.imports.text.vocabulary import time_rank
from sensorday.imports.times.timestamps import is_clock, is_time

_HEAD_LINES = 400
_HEAD_CHARS = 2**20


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
