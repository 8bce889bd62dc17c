"""A table's header among titles, logger details and rows of units, with titles that take several rows or words."""

import re
from collections import Counter
from statistics import mode

from sensorday.core.errors import Invalid
from sensorday.imports.options import Choice, Options, Question, choice, folded, listed
from sensorday.imports.tables.delimited import TableRow
from sensorday.imports.text.cells import is_bare_number, is_unit, read_number, split_title, time_rank, unit_in_cell
from sensorday.imports.times.timestamps import is_time

_MAX_ROWS_BELOW_HEADER = 8
_WORD = re.compile(r'"[^"]*"|\S+')
_PHRASE = re.compile(r"\S+(?: \S+)*")

_Span = tuple[int, int]


def find_header(head: list[TableRow], delimiter: str, options: Options) -> int | None:
    """The header's place in `head`; None for a table without one."""
    if options.header_line:
        for place, record in enumerate(head):
            if record.line == options.header_line:
                return place
        raise Invalid(
            f"line {options.header_line} is empty or past the end of the file; give the header's (--header-line)"
        )
    if wanted := set(map(folded, options.time_columns)):
        for place, record in enumerate(head):
            if record.filled > len(wanted) and wanted <= set(map(folded, record.cells)):
                return place
    times = [[] if record.is_comment or _is_setting(record) else _time_places(record) for record in head]
    places = [place for place, record in enumerate(head) if delimiter != " " or not _is_sentence(record)]
    scores = [score for place in places if (score := _score(head, times, place))]
    if scores:
        best = head[max(scores)[-1]].cells
        return next(place for place, record in enumerate(head) if record.cells == best)
    start = find_data(head)
    if start is not None and times[start]:
        return None
    # No time is recognised. The caller says so, and can name the column if this finds a header.
    worded = [place for place in range(len(head) if start is None else start) if head[place].filled > 1]
    if start is not None:
        width = len(head[start].cells)
        worded = [
            place for place in worded if len(head[place].cells) >= width - 1 and not _is_mostly_digits(head[place])
        ]
    return max(worded or range(start is None), key=lambda place: _looks_like_header(head[place]), default=None)


def find_data(head: list[TableRow]) -> int | None:
    """Where the rows of data begin: at the first row of the commonest shape among those with times or numbers."""
    shapes: dict[int, tuple[int, ...]] = {}
    for place, record in enumerate(head):
        if record.filled > 1 and not record.is_comment:
            times = _time_places(record)
            if _is_mostly_digits(record) or (times and any(map(read_number, record.cells))) or times[:1] == [0]:
                shapes[place] = (times[0],) if times else (-1, record.width)
    if not shapes:
        return next((place for place, record in enumerate(head) if _time_places(record)), None)
    counts = Counter(reversed(shapes.values()))
    commonest = max(counts, key=counts.__getitem__)
    start = next(place for place, shape in shapes.items() if shape == commonest)
    # Rows of numbers right above it are data of another width.
    while commonest[0] < 0 and start - 1 in shapes and len(head[start - 1].cells) > 2:
        start -= 1
    return start


def is_words(record: TableRow) -> bool:
    has_values = any(is_time(cell) or read_number(cell) for cell in record.cells)
    return not (record.is_comment or has_values) and any(map(str.isalpha, "".join(record.cells)))


def ask_about_titles(row: TableRow, header: TableRow, *choices: Choice) -> Question:
    return Question(
        f"line {row.line}, with {listed(row.texts)}, may be a part of the titles on line {header.line}; "
        "if so, give them whole (--columns A,B,C)",
        *choices,
        choice("It is no part of them", "header-line", str(header.line)),
    )


def is_unit_row(record: TableRow) -> bool:
    """Campbell loggers give TS and RN as the units of the time and the record number."""
    units = sum(is_unit(unit_in_cell(cell)) or cell[:1] in ("(", "[") for cell in record.cells)
    return record.cells[:2] == ["TS", "RN"] or 2 * units >= max(record.filled - 1, 1)


def _time_places(record: TableRow) -> list[int]:
    return [place for place, cell in enumerate(record.cells) if is_time(cell)]


def _score(head: list[TableRow], times: list[list[int]], place: int) -> tuple[int, ...] | None:
    """How well the row at `place` heads the rows with times below it. The place comes last, so the nearest wins."""
    record = head[place]
    below = range(place + 1, min(place + 2 + _MAX_ROWS_BELOW_HEADER, len(head)))
    timed = [row for row in below if times[row] and head[row].width > 1]
    start = max(timed, key=lambda row: head[row].filled > 1, default=None)  # The first with a value, if one has any.
    if record.filled < 2 or start is None or _time_places(record) or _is_setting(record):
        return None
    # R leaves the first column without a title, which moves the others one to the left.
    rank = max(time_rank(record.cell(title)) for column in times[start] for title in (column, max(column - 1, 0)))
    covered = sum(bool(title and cell) for title, cell in zip(record.cells, head[start].cells, strict=False))
    if not rank and not _fits_without_time_title(record, head[place + 1 : start], head[start], covered):
        return None
    end = next((row for row in range(start, len(head)) if not times[row]), len(head))
    gives_units = place > 0 and head[place - 1].filled >= record.filled and is_unit_row(record)
    return not gives_units, rank > 0, end - start, rank, covered, place


def _fits_without_time_title(record: TableRow, between: list[TableRow], data: TableRow, covered: int) -> bool:
    """A row that names no time is a header only if it is words, as wide as the data and right above it."""
    numbers = sum(map(is_bare_number, record.cells))
    if 2 * covered < data.filled or 2 * numbers >= record.filled or len(record.cells) < len(data.cells) - 1:
        return False
    if record.is_comment and (record.cells[0] != "#" or len(record.cells) != len(data.cells)):
        return False
    return all(row.filled > 1 or not any(map(str.isalnum, "".join(row.cells))) for row in between)


def _is_setting(record: TableRow) -> bool:
    """Whether the row is `[a section's title]` or a name with `=` or `:` and its value, cut up at its spaces."""
    first, last = record.cells[0], record.cells[-1]
    is_section = first.startswith("[") and "]" not in first and last.endswith("]")
    is_assignment = record.cell(1) == ":" or any(
        cell == "=" or (cell[:1] == "=" and cell[1:2].isalnum()) for cell in record.cells[1:]
    )
    is_timed = is_time(first) or (time_rank(first) == 2 and record.cell(1) != ":")
    return is_section or (is_assignment and not is_timed)


def _is_sentence(record: TableRow) -> bool:
    first, *rest = record.cells
    is_prose = len(rest) > 1 and all(word.isalpha() and word.islower() for word in rest)
    return is_prose and (first.istitle() or first == "#") and not time_rank(rest[0] if first == "#" else first)


def _is_mostly_digits(record: TableRow) -> bool:
    return 2 * sum(cell.lstrip("+-")[:1].isdigit() for cell in record.cells) > record.filled


def _looks_like_header(record: TableRow) -> tuple[bool, bool, int]:
    return any(map(time_rank, record.cells)), not any(map(is_bare_number, record.cells)), record.filled


def complete_titles(
    titles: list[str],
    time_places: list[int],
    header: TableRow,
    above: TableRow | None,
    below: list[TableRow],
    is_aligned: bool,
) -> list[str]:
    """`titles` with what the rows around the header add to them. `below` holds no row of units.

    `is_aligned` says that the words of `above` were found to stand right over the titles.
    """
    own = {place: title for place, title in enumerate(titles) if place not in time_places}
    repeated = {title for title, count in Counter(own.values()).items() if count > 1}
    twins = [place for place in own if own[place] in repeated]
    if below and all(header.cell(place).isdigit() or not place for place in own):
        # Tinytag numbers its channels, and says in the last row below what they measure.
        own = {place: below[-1].cell(place) or title for place, title in own.items() if place}
    elif below and "" in map(header.cell, range(len(below[0].cells))):
        # Merged cells: the header names groups, and the row below it their columns.
        groups = spread(header, len(titles))
        own = {place: f"{groups[place]} {cell}".strip() for place in own if (cell := below[0].cell(place))}
    elif below and (repeated or is_aligned):
        # Japan's weather agency repeats a quantity's title over its quality flags, and names those below.
        details = {place: [cell for record in below if (cell := record.cell(place))] for place in own}
        own = {
            place: " ".join([split_title(title)[0], *details[place]])
            for place, title in own.items()
            if (is_aligned or title in repeated) and details[place]
        }
    titles = [own.get(place, title) for place, title in enumerate(titles)]
    # WeatherLink breaks most titles over two rows, as `Dew` over `Pt.`.
    if above and (is_aligned or (repeated and not below and all(map(above.cell, twins)) and not above.cells[0])):
        return joined(titles, above, time_places, is_above=True)
    return titles


def joined(titles: list[str], row: TableRow, time_places: list[int], *, is_above: bool) -> list[str]:
    pairs = ((title, "" if place in time_places else row.cell(place)) for place, title in enumerate(titles))
    return [" ".join(pair[::-1] if is_above else pair).strip() for pair in pairs]


def spread(record: TableRow, width: int) -> list[str]:
    """Each cell also over the empty ones to its right, as merged cells are saved."""
    cells: list[str] = []
    for place in range(width):
        cells.append(record.cell(place) or (cells[-1] if cells else ""))
    return cells


class AlignedColumns:
    """Columns that are lined up with spaces, where a title belongs to the one that it stands over."""

    def __init__(self, lines: list[str], rows: list[TableRow], *, asks: bool) -> None:
        """`lines` are the file's first, and `rows` the rows of data among them."""
        self._lines = lines
        self._asks = asks
        self.width = mode(len(row.cells) for row in rows)
        self._widest = max(len(row.cells) for row in rows)
        spans = [self._spans(row) for row in rows if len(row.cells) == self.width]
        self._columns = [
            (min(start for start, _ in column), max(end for _, end in column)) for column in zip(*spans, strict=False)
        ]

    def header(self, record: TableRow) -> TableRow:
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
        return TableRow(record.line, cells, len(cells), True)

    def row(self, record: TableRow, header: TableRow) -> TableRow | None:
        """A row of the heading with each word in the column that it stands over; None for a sentence."""
        is_spaced = "  " in self._line(record).rstrip()
        starts_left = self._spans(record)[0][0] < self._columns[0][1]
        if len(record.cells) == self.width and starts_left and (is_spaced or record.line > header.line):
            return record
        if is_spaced and (cells := self._placed(record, _WORD)):
            return TableRow(record.line, cells, len(cells), True)
        if is_spaced and self._asks and is_words(record):
            raise ask_about_titles(record, header)
        return None

    def _placed(self, record: TableRow, pattern: re.Pattern[str]) -> list[str] | None:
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

    def _spans(self, record: TableRow) -> list[_Span]:
        return [word.span() for word in _WORD.finditer(self._line(record))]

    def _line(self, record: TableRow) -> str:
        return self._lines[record.line - 1].expandtabs()
