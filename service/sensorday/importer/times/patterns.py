"""Times in a format that is given, not recognised: a `strptime` pattern, a spreadsheet's day number or an epoch."""

import re
from datetime import UTC, datetime, timedelta
from fractions import Fraction

from sensorday.domain.numbers import parse_number
from sensorday.domain.times import parse_time
from sensorday.importer.text.cells import read_number

_SPREADSHEET_DAY_ZERO = datetime(1899, 12, 30)
_SEPARATOR = re.compile(r"([ ,;/_-]+)")
_RUN_OF_FIELDS = re.compile(r"(?:%[ymdHMS]){2,}")
_END_OF_DAY = re.compile(r"24(?::?00){0,2}")


def read_by_pattern(cell: str, pattern: str) -> int | datetime:
    """Raises `ValueError` for a cell that does not fit."""
    if pattern not in ("excel", "epoch"):
        moment = _strptime(cell, pattern)
        return moment.replace(tzinfo=UTC) if "%Z" in pattern and re.search("UTC|GMT", cell) else moment
    number = read_number(cell)
    if number is None:
        raise ValueError(cell)
    exact = parse_number(number.under("comma" if "," in cell else "point"))
    if pattern == "epoch":
        return parse_time(exact)
    # A spreadsheet's day number is rounded, so 09:30 comes as 09:29:59.99997. Nine decimals hold milliseconds.
    steps_a_second = 1000 if exact.scale >= 9 else 1
    steps = round(Fraction(exact.units, 10**exact.scale) * 86_400 * steps_a_second)
    return _SPREADSHEET_DAY_ZERO + timedelta(milliseconds=steps * 1000 // steps_a_second)


def _strptime(cell: str, pattern: str) -> datetime:
    """Adds what `strptime` lacks: 24:00, and the zeros that a number has lost, so that 30 as `%H%M` is 00:30."""
    parts, fields = _SEPARATOR.split(cell), _SEPARATOR.split(pattern)
    days = 0
    for place, field in enumerate(fields if len(fields) == len(parts) else ()):
        if _RUN_OF_FIELDS.fullmatch(field):
            parts[place] = parts[place].zfill(len(field))
        if field.startswith("%H") and _END_OF_DAY.fullmatch(parts[place]):
            parts[place], days = "00" + parts[place][2:], 1
    return datetime.strptime("".join(parts), pattern) + timedelta(days=days)
