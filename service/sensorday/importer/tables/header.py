"""Finding a table's header among titles, logger details and rows of units."""

from sensorday.domain.errors import Invalid
from sensorday.importer.options import Options, folded
from sensorday.importer.tables.records import Record, is_time
from sensorday.importer.text.cells import read_number
from sensorday.importer.text.units import is_unit
from sensorday.importer.text.vocabulary import time_rank

_MAX_ROWS_BELOW_HEADER = 8


def find_header(head: list[Record], options: Options) -> int | None:
    """The header's place in `head`; None for a table without one."""
    if options.header_line:
        for place, record in enumerate(head):
            if record.line == options.header_line:
                return place
        raise Invalid(f"line {options.header_line} is empty or past the end of the file; correct --header-line")
    if wanted := set(map(folded, options.time_columns)):
        for place, record in enumerate(head):
            if record.filled > len(wanted) and wanted <= set(map(folded, record.cells)):
                return place
    times = [[place for place, cell in enumerate(record.cells) if is_time(cell)] for record in head]
    scores = [score for place in range(len(head)) if (score := _score(head, times, place))]
    if scores:
        best = head[max(scores)[-1]].cells
        return next(place for place, record in enumerate(head) if record.cells == best)
    if sum(map(bool, times)) * 2 > len(head):
        return None
    # No time is recognised. The caller says so, and can name the column if this finds one.
    return max(range(len(head)), key=lambda place: _looks_like_header(head[place]))


def is_unit_row(record: Record) -> bool:
    """Campbell loggers give TS and RN as the units of the time and the record number."""
    units = sum(is_unit(cell.strip("()[]")) or cell[:1] in ("(", "[") for cell in record.cells)
    return record.cells[:2] == ["TS", "RN"] or 2 * units >= max(record.filled - 1, 1)


def _score(head: list[Record], times: list[list[int]], place: int) -> tuple[int, ...] | None:
    """How well the row at `place` heads the rows with times below it. The place comes last, so the nearest wins."""
    record = head[place]
    below = range(place + 1, min(place + 2 + _MAX_ROWS_BELOW_HEADER, len(head)))
    start = next((row for row in below if times[row] and head[row].filled > 1), None)
    if times[place] or record.filled < 2 or start is None:
        return None
    # R leaves the first column without a title, which moves the others one to the left.
    rank = max(time_rank(record.cell(title)) for column in times[start] for title in (column, max(column - 1, 0)))
    covered = sum(bool(title and cell) for title, cell in zip(record.cells, head[start].cells, strict=False))
    if not rank and (2 * covered < head[start].filled or 2 * sum(map(_is_number, record.cells)) >= record.filled):
        return None
    end = next((row for row in range(start, len(head)) if not times[row]), len(head))
    gives_units = place > 0 and head[place - 1].filled >= record.filled and is_unit_row(record)
    return not gives_units, rank > 0, end - start, rank, covered, place


def _is_number(cell: str) -> bool:
    """`10 cm` is as likely a title."""
    return (number := read_number(cell)) is not None and not number.unit


def _looks_like_header(record: Record) -> tuple[bool, bool, int]:
    return (
        record.filled > 1 and any(map(time_rank, record.cells)),
        not any(map(_is_number, record.cells)),
        record.filled,
    )
