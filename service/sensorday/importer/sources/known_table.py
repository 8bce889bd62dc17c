"""Tables that a known program wrote, found by their titles even after a spreadsheet has saved them again."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import dropwhile

from sensorday.domain.numbers import Scaled, parse_number
from sensorday.importer.tables.records import Record, read_records
from sensorday.importer.text.cells import is_code, read_number
from sensorday.importer.text.file import TextFile


@dataclass(frozen=True, slots=True)
class KnownTable:
    file: TextFile
    delimiter: str
    header_line: int
    is_padded: bool
    """Whether spaces stand around the titles. Otherwise a space at the edge of a cell is part of its text."""

    def records(self) -> Iterator[Record]:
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
