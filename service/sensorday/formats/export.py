"""Readings and series on their way out, as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence

from sensorday.formats.csv_cells import AS_SENT, BOM, FIXED_COLUMNS, guard

INCOMPLETE = "ERROR: this export is incomplete because the store failed; run it again"
"""Ends a stream that broke off, in case the cut connection goes unnoticed."""


def csv_lines(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def csv_header(names: Iterable[str], fixed: Sequence[str] = FIXED_COLUMNS) -> bytes:
    """With a byte order mark, without which Excel takes UTF-8 for the local code page."""
    # A metric called timestamp would otherwise replace that column for anyone who reads cells by title.
    titles = ("'" + name if name in fixed or name == AS_SENT else guard(name) for name in names)
    return BOM.encode() + csv_lines([[*fixed, *titles]])
