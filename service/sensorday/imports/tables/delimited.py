"""Delimited text as rows of cells, each with the line that it starts on."""

import csv
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import dropwhile, islice
from typing import NamedTuple

import msgspec

from sensorday.core.errors import Invalid
from sensorday.core.numbers import Scaled, parse_number
from sensorday.imports.text.cells import is_code, read_number
from sensorday.imports.text.file import TextFile
from sensorday.imports.times.timestamps import is_time

DELIMITERS = {"\t": "tabs", ";": "semicolons", "|": "bars", ",": "commas", " ": "spaces"}

# Besides spaces: what pads a file on a memory card, ends one under DOS, and begins one that was appended.
_PADDING = " \t\r\n\xa0\u3000\0\x1a\ufeff"
# A spreadsheet writes ##### for a time that does not fit, and #N/A for one that it cannot work out.
_COMMENT = re.compile(r"#(?!#{2,}$|N/?[AV]$|[A-Z/0]+[!?]$|\d+$)")
_LINE_END = re.compile(r"\r\n?|\n")
_SEPARATOR_LINE = re.compile(r'"?sep=(.)', re.IGNORECASE)


class TableRow(msgspec.Struct, gc=False):
    line: int
    cells: list[str]
    """Without the empty cells at the end."""
    width: int
    """How many cells were written, empty ones too."""
    is_ended: bool
    """Whether a line end follows, which a file that was cut off lacks."""

    def cell(self, place: int) -> str:
        return self.cells[place] if place < len(self.cells) else ""

    @property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def texts(self) -> list[str]:
        """Each different cell once."""
        return list(dict.fromkeys(filter(None, self.cells)))

    @property
    def is_comment(self) -> bool:
        return _COMMENT.match(next(filter(None, self.cells), "")) is not None


class RawRows(NamedTuple):
    """Neighbouring rows as the csv module gives them, empty ones too."""

    first_line: int
    rows: list[list[str]]
    is_one_a_line: bool
    is_ended: bool
    """Whether a line end follows the last."""

    def records(self, *, verbatim: bool = False) -> list[TableRow]:
        """The rows that are not empty. `verbatim` keeps the spaces around cells."""
        records, line = [], self.first_line
        for written in self.rows:
            cells = written[:] if verbatim else [cell.strip(_PADDING) for cell in written]
            while cells and not cells[-1]:
                cells.pop()
            if cells:
                records.append(TableRow(line, cells, len(written), self.is_ended or written is not self.rows[-1]))
            line += 1 if self.is_one_a_line else _lines_in(written)
        return records

    def columns(self) -> list[Sequence[str]] | None:
        """The cells by column, without spaces around them. None unless all rows are whole lines of one width."""
        if not (self.is_one_a_line and self.is_ended) or len(set(map(len, self.rows))) != 1:
            return None
        return [
            [cell.strip(_PADDING) for cell in column] if any(map("".join(column).__contains__, _PADDING)) else column
            for column in zip(*self.rows, strict=True)
        ]


def read_raw_rows(lines: Iterable[str], delimiter: str, count: int, *, verbatim: bool = False) -> Iterator[RawRows]:
    """The rows, `count` at a time."""
    last = ""

    def remembered() -> Iterator[str]:
        nonlocal last
        for text in lines:
            last = text
            yield text.lstrip(" ") if delimiter == " " else text

    reader = csv.reader(remembered(), delimiter=delimiter, skipinitialspace=not verbatim)
    while True:
        rows: list[list[str]] = []
        before = reader.line_num
        try:
            rows.extend(islice(reader, count))
        except csv.Error:
            raise _open_quote(before + 1 + sum(map(_lines_in, rows))) from None
        if not rows:
            return
        yield RawRows(before + 1, rows, reader.line_num - before == len(rows), last.endswith(("\n", "\r")))


def read_records(lines: Iterable[str], delimiter: str, *, verbatim: bool = False) -> Iterator[TableRow]:
    """The rows that are not empty. `verbatim` keeps the spaces around cells."""
    for raw in read_raw_rows(lines, delimiter, 50, verbatim=verbatim):
        yield from raw.records(verbatim=verbatim)


def _lines_in(cells: list[str]) -> int:
    return 1 + len(_LINE_END.findall(",".join(cells)))


def check_quotes(record: TableRow, delimiter: str) -> None:
    """Raises `Invalid` if a stray quote has made the rows below it into one cell."""
    for cell in record.cells:
        if "\n" in cell or "\r" in cell:
            for inner in cell.splitlines()[1:]:
                parts = [part.strip(' "') for part in inner.split(delimiter)]
                if len(parts) > 1 and any(map(is_time, parts)):
                    raise _open_quote(record.line)


def find_delimiter(head: list[str]) -> str:
    """The delimiter under which the most lines are a time and another cell, even an empty one.

    A comma loses a tie, as it may be a decimal mark.
    """
    if head and (stated := _SEPARATOR_LINE.match(head[0])) and stated[1] in DELIMITERS:
        return stated[1]
    scores = {}
    for delimiter in DELIMITERS:
        # Line by line, so that one stray quote cannot hide the rest.
        rows = [record for line in head for record in read_records([line[:20_000]], delimiter) if record.width > 1]
        scores[delimiter] = sum(any(map(is_time, row.cells)) for row in rows), sum(row.filled > 1 for row in rows)
    spaced = scores.pop(" ")
    best = max(scores, key=scores.__getitem__)
    timed, split = scores[best]
    return " " if not timed and (spaced[0] if split else spaced[1]) > split else best


def _open_quote(line: int) -> Invalid:
    return Invalid(f'line {line} opens a quote (") that it does not close; close or remove it')


@dataclass(frozen=True, slots=True)
class KnownTable:
    """One that a known program wrote, found by its titles even after a spreadsheet has saved it again."""

    file: TextFile
    delimiter: str
    header_line: int
    is_padded: bool
    """Whether spaces stand around the titles. Otherwise a space at the edge of a cell is part of its text."""

    def records(self) -> Iterator[TableRow]:
        """The rows from the first header on, and the annotations above that."""
        records = read_records(self.file.lines(), self.delimiter, verbatim=not self.is_padded)
        rows = (record for record in records if any(map(str.strip, record.cells)))
        return dropwhile(lambda row: row.line < self.header_line and not row.cells[0].startswith("#"), rows)

    def number(self, cell: str) -> Scaled | None:
        """A number in any way that a spreadsheet shows one. Raises `Invalid` past the limits."""
        number = read_number(cell)
        if number is None or number.unit or is_code(cell):
            return None
        return parse_number(number.under("comma" if "," in cell and self.delimiter != "," else "point"))


def find_known_table(file: TextFile, head: list[str], is_header: Callable[[list[str]], bool]) -> KnownTable | None:
    for delimiter in ",;\t":
        if header := next((record for record in read_records(head, delimiter) if is_header(record.cells)), None):
            # Later titles may be a user's own, with spaces that count.
            is_padded = any(title != title.strip(" ") for title in head[header.line - 1].split(delimiter)[:2])
            return KnownTable(file, delimiter, header.line, is_padded)
    return None
