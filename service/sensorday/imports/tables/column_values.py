"""How each column writes its values, from all of its cells: the decimal mark, a unit behind the numbers, codes."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

from sensorday.core.errors import shown
from sensorday.core.memo import Memo
from sensorday.core.numbers import parse_number
from sensorday.core.readings import Value
from sensorday.imports.options import DecimalMark, Options
from sensorday.imports.questions import Question, choice
from sensorday.imports.tables.columns import TableColumn
from sensorday.imports.text.cells import BOOLEANS, is_code, is_missing, read_number
from sensorday.imports.text.vocabulary import is_code_title

_SERIAL_NUMBER = re.compile(r"[0-9]{39,}")
_CACHED_CELLS = 65_536


class ColumnValues:
    """Call `learn` with all the cells, then `choose_decimal_marks` with all the columns, and then `read`."""

    def __init__(self, column: TableColumn, options: Options, *, width: int, mixes_series: bool) -> None:
        self.column = column
        self.marks: set[DecimalMark] = set()
        self.ambiguous: tuple[int, str] | None = None
        self.mark: DecimalMark = "point"
        self._missing = options.missing_in(column.name)
        self._mixes_series = mixes_series
        self._numbers = self._texts = 0
        self._units: set[str | None] = set()
        self._has_code_title = is_code_title(column.name)
        self._cache_size = _CACHED_CELLS // width + 1
        self._known_numbers: set[str] = set()
        self.read = Memo(self._read, size=self._cache_size, keep=lambda cell: len(cell) <= 16).__getitem__
        """None for a missing-value mark. Raises `Invalid` for a number past the limits."""

    def learn(self, cells: Sequence[str], lines: Sequence[int]) -> None:
        new = set(cells) - self._known_numbers
        self._numbers += len(cells)
        if len(self._known_numbers) > self._cache_size:
            self._known_numbers.clear()
        for cell, count in Counter(filter(new.__contains__, cells)).items() if new else ():
            number = None if cell in self._missing else read_number(cell)
            if number is None:
                self._numbers -= count
                self._texts += count if cell and cell not in self._missing and not is_missing(cell) else 0
                continue
            self._known_numbers.add(cell)
            if len(self._units) < 3:
                self._units.add(number.unit)
            if mark := number.proves:
                self.marks.add(mark)
            elif self.ambiguous is None and number.is_ambiguous:
                self.ambiguous = lines[cells.index(cell)], cell

    @property
    def unit_in_cells(self) -> str | None:
        """The unit behind the numbers, if it is always the same: 900 W and 1.2 kW must not become 900 and 1.2."""
        units = self._units if self._mixes_series else self._units - {None}
        return next(iter(units)) if len(units) == 1 and not self._is_mostly_text else None

    @property
    def mixed_units(self) -> list[str]:
        """Some of the units behind the numbers, if there are several, so that the cells are stored as text."""
        units = sorted(filter(None, self._units))
        return units if len(units) > 1 and not self.holds_text else []

    @property
    def holds_text(self) -> bool:
        return self._texts >= self._numbers

    @property
    def _is_mostly_text(self) -> bool:
        return self.holds_text and not self._mixes_series

    def _read(self, cell: str) -> Value | None:
        if cell in self._missing:
            return None
        number = read_number(cell)
        if number is None or (number.unit and number.unit != self.unit_in_cells):
            return None if is_missing(cell) else BOOLEANS.get(cell.lower(), unicodedata.normalize("NFC", cell))
        if ((self._has_code_title or self._is_mostly_text) and is_code(cell)) or _SERIAL_NUMBER.fullmatch(cell):
            return cell
        return parse_number(number.under(self.mark))


def choose_decimal_marks(columns: list[ColumnValues], delimiter: str, given: DecimalMark | None) -> None:
    """Decides what `1,234` and `1.234` mean: by `given`, the column's other cells, the file's, or its delimiter."""
    in_file = {mark for values in columns for mark in values.marks}
    for values in columns:
        if values.ambiguous is None:
            continue
        line, cell = values.ambiguous
        marks = {given} if given else values.marks or in_file or _usual_marks(cell, delimiter)
        if len(marks) != 1:
            number = read_number(cell)
            assert number is not None
            raise Question(
                f"line {line}: {shown(cell)} in {shown(values.column.title)} can be {number.point} or {number.comma}, "
                "and the other numbers do not settle it",
                choice(str(number.point), "decimal", "point"),
                choice(str(number.comma), "decimal", "comma"),
            )
        (values.mark,) = marks


def _usual_marks(cell: str, delimiter: str) -> set[DecimalMark]:
    """Semicolons are what a spreadsheet turns to where the comma is the decimal mark."""
    if delimiter == ";":
        return {"comma"} if "," in cell else set()
    return {"point"} if "." in cell else set()
