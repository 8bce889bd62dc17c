"""Readings as the rows of Sensorday's own CSV, written a column at a time."""

import re
from collections.abc import Callable, Iterator, Sequence
from datetime import tzinfo
from itertools import compress

import msgspec
import numpy as np

from sensorday.domain.frames import Column, Integers, smallest_scales
from sensorday.domain.numbers import Scaled
from sensorday.domain.reading_table import ReadingTable
from sensorday.domain.time_texts import format_times
from sensorday.formats.csv_cells import guard, write_cell

_NEEDS_QUOTES = re.compile(r'[",\r\n]').search
_BOOLEANS = np.array([b"false", b"true"], object)
# Most cells of a device with many metrics may be empty, and each still takes its place in memory.
_CELLS_AT_ONCE = 200_000

_Cells = tuple[Integers, Integers]
"""Rows, and the bytes of a cell for each."""


def csv_rows(
    device_id: str,
    table: ReadingTable,
    names: Sequence[str],
    zone: tzinfo,
    picture_href: Callable[[str], str],
    *,
    corrected: bool = False,
) -> Iterator[bytes]:
    """A line for each reading, under `csv_header(names)`, in pieces. `picture_href` takes a dataId.

    A reading with a metric that the header lacks arrived after the export began, and is no part of it.
    """
    if not table.data_ids:
        return
    by_name: dict[str, list[_Cells]] = {name: [] for name in names}
    is_kept = np.ones(len(table.data_ids), bool)
    for columns, write in ((table.numbers, _numbers), (table.booleans, _booleans), (table.texts, _texts)):
        for name, column in columns.items():
            if name in by_name:
                by_name[name].append((column.rows, write(column)))
            else:
                is_kept[column.rows] = False
    hrefs = np.array([_quoted(picture_href(table.data_ids[row])) for row in table.pictures], object)
    sparse = [
        [(table.source_ids.rows, _texts(table.source_ids, guard))] if table.source_ids else [],
        [(np.array(table.pictures, np.int64), hrefs)],
        *([[_as_sent(table.as_sent)] if table.as_sent else []] if corrected else []),
        *by_name.values(),
    ]
    fixed = [
        [_quoted(guard(device_id))] * len(is_kept),
        format_times(table.times, zone),
        format_times(table.received, zone),
        ",".join(table.data_ids).encode().split(b","),
    ]
    step = _CELLS_AT_ONCE // (len(sparse) + len(fixed))
    for low in range(0, len(is_kept), step):
        high = min(low + step, len(is_kept))
        cells = [column[low:high] for column in fixed] + [_spread(parts, low, high) for parts in sparse]
        lines = compress(map(b",".join, zip(*cells, strict=True)), is_kept[low:high].tolist())
        yield b"\r\n".join([*lines, b""])


def _as_sent(table: ReadingTable) -> _Cells:
    """For each row that has values, a JSON object of them, quoted as a cell."""
    members = np.full(len(table.data_ids), b"", object)
    for columns, write in ((table.numbers, _numbers), (table.booleans, _booleans)):
        for name in sorted(columns):
            key = np.array(b"," + msgspec.json.encode(name).replace(b'"', b'""') + b":", object)
            members[columns[name].rows] += key + write(columns[name])
    rows = members.nonzero()[0]
    return rows, np.array([b'"{' + cell[1:] + b'}"' for cell in members[rows].tolist()], object)


def _spread(parts: list[_Cells], low: int, high: int) -> list[bytes]:
    cells = np.full(high - low, b"", object)
    for rows, written in parts:
        first, last = rows.searchsorted([low, high])
        cells[rows[first:last] - low] = written[first:last]
    return list(cells.tolist())


def _numbers(column: Column) -> Integers:
    distinct, places = np.unique(column.units, return_inverse=True)
    units, scales = smallest_scales(Column(distinct, distinct, column.scale))
    return np.array([str(number).encode() for number in map(Scaled, units.tolist(), scales.tolist())], object)[places]


def _booleans(column: Column) -> Integers:
    return _BOOLEANS[column.units]


def _texts(column: Column, write: Callable[[str], str] = write_cell) -> Integers:
    texts = column.units.tolist()
    cells = {text: _quoted(write(text)) for text in set(texts)}
    return np.array(list(map(cells.__getitem__, texts)), object)


def _quoted(cell: str) -> bytes:
    return ('"' + cell.replace('"', '""') + '"' if _NEEDS_QUOTES(cell) else cell).encode()
