"""Tables whose columns are lined up with spaces, where a title belongs to the column that it stands over."""

import re
from statistics import mode

from sensorday.importer.questions import Question
from sensorday.importer.tables.records import Record

_WORD = re.compile(r'"[^"]*"|\S+')
_PHRASE = re.compile(r"\S+(?: \S+)*")

_Span = tuple[int, int]


class AlignedColumns:
    def __init__(self, lines: list[str], rows: list[Record]) -> None:
        """`lines` are the file's first, and `rows` the rows of data among them."""
        self._lines = lines
        self.width = mode(len(row.cells) for row in rows)
        self._widest = max(len(row.cells) for row in rows)
        spans = [self._spans(row) for row in rows if len(row.cells) == self.width]
        self._columns = [
            (min(start for start, _ in column), max(end for _, end in column)) for column in zip(*spans, strict=False)
        ]

    def header(self, record: Record) -> Record:
        """The header with one cell a column, where titles hold spaces. Raises a `Question` if that cannot be told."""
        if len(record.cells) <= self._widest:
            if len(record.cells) == self.width:
                pairs = zip(self._columns, self._spans(record), strict=False)
                self._columns = [(min(data[0], title[0]), max(data[1], title[1])) for data, title in pairs]
            return record
        cells: list[str] = []
        for cell in record.cells:
            if cells and cell.startswith(("(", "[")):
                cells[-1] += f" {cell}"
            elif cell != "#":
                cells.append(cell)
        if len(cells) != self.width and "  " in self._line(record).strip():
            cells = self._placed(record, _PHRASE) or self._placed(record, _WORD) or []
        if len(cells) != self.width or cells.count("") > 1:
            raise Question(
                f"line {record.line} has {len(record.cells)} words for {self.width} columns, and they do not stand "
                "over them; give the titles (--columns A,B,C)"
            )
        return Record(record.line, cells, len(cells), True)

    def row(self, record: Record) -> Record | None:
        """A row of the heading with each word in the column that it stands over; None if some word has none."""
        if len(record.cells) == self.width and self._spans(record)[0][0] < self._columns[0][1]:
            return record
        cells = self._placed(record, _WORD) if "  " in self._line(record).rstrip() else None
        return Record(record.line, cells, len(cells), True) if cells else None

    def _placed(self, record: Record, pattern: re.Pattern[str]) -> list[str] | None:
        cells = [""] * len(self._columns)
        flush: tuple[int, int] | None = None
        for word in reversed(list(pattern.finditer(self._line(record)))):
            below = [n for n, (start, end) in enumerate(self._columns) if word.start() < end and start < word.end()]
            if not below and flush and word.end() + 1 == flush[1]:
                below = [flush[0]]  # The start of a title that is flush right, and wider than its column.
            if len(below) != 1:
                return None
            cells[below[0]] = f"{word[0]} {cells[below[0]]}".strip()
            flush = (below[0], word.start()) if word.end() == self._columns[below[0]][1] else None
        return cells

    def _spans(self, record: Record) -> list[_Span]:
        return [word.span() for word in _WORD.finditer(self._line(record))]

    def _line(self, record: Record) -> str:
        return self._lines[record.line - 1].expandtabs()
