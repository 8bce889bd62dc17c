"""Finding a table's header, or that it has none, among titles, logger details, comments and rows of units."""

from collections import Counter

from sensorday.domain.errors import Invalid
from sensorday.importer.options import Options, folded
from sensorday.importer.tables.records import Record
from sensorday.importer.text.cells import is_bare_number, read_number
from sensorday.importer.text.units import is_unit, unit_in_cell
from sensorday.importer.text.vocabulary import time_rank
from sensorday.importer.times.timestamps import is_time

_MAX_ROWS_BELOW_HEADER = 8


def find_header(head: list[Record], delimiter: str, options: Options) -> int | None:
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


def find_data(head: list[Record]) -> int | None:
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


def is_unit_row(record: Record) -> bool:
    """Campbell loggers give TS and RN as the units of the time and the record number."""
    units = sum(is_unit(unit_in_cell(cell)) or cell[:1] in ("(", "[") for cell in record.cells)
    return record.cells[:2] == ["TS", "RN"] or 2 * units >= max(record.filled - 1, 1)


def _time_places(record: Record) -> list[int]:
    return [place for place, cell in enumerate(record.cells) if is_time(cell)]


def _score(head: list[Record], times: list[list[int]], place: int) -> tuple[int, ...] | None:
    """How well the row at `place` heads the rows with times below it. The place comes last, so the nearest wins."""
    record = head[place]
    below = range(place + 1, min(place + 2 + _MAX_ROWS_BELOW_HEADER, len(head)))
    start = next((row for row in below if times[row] and head[row].filled > 1), None)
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


def _fits_without_time_title(record: Record, between: list[Record], data: Record, covered: int) -> bool:
    """A row that names no time is a header only if it is words, as wide as the data and right above it."""
    numbers = sum(map(is_bare_number, record.cells))
    if 2 * covered < data.filled or 2 * numbers >= record.filled or len(record.cells) < len(data.cells) - 1:
        return False
    if record.is_comment and (record.cells[0] != "#" or len(record.cells) != len(data.cells)):
        return False
    return all(row.filled > 1 or not any(map(str.isalnum, "".join(row.cells))) for row in between)


def _is_setting(record: Record) -> bool:
    """Whether the row is `[a section's title]` or a name with `=` or `:` and its value, cut up at its spaces."""
    first, last = record.cells[0], record.cells[-1]
    is_section = first.startswith("[") and "]" not in first and last.endswith("]")
    is_assignment = record.cell(1) == ":" or any(
        cell == "=" or (cell[:1] == "=" and cell[1:2].isalnum()) for cell in record.cells[1:]
    )
    is_timed = is_time(first) or (time_rank(first) == 2 and record.cell(1) != ":")
    return is_section or (is_assignment and not is_timed)


def _is_sentence(record: Record) -> bool:
    first, *rest = record.cells
    is_prose = len(rest) > 1 and all(word.isalpha() and word.islower() for word in rest)
    return is_prose and (first.istitle() or first == "#") and not time_rank(rest[0] if first == "#" else first)


def _is_mostly_digits(record: Record) -> bool:
    return 2 * sum(cell.lstrip("+-")[:1].isdigit() for cell in record.cells) > record.filled


def _looks_like_header(record: Record) -> tuple[bool, bool, int]:
    return any(map(time_rank, record.cells)), not any(map(is_bare_number, record.cells)), record.filled
