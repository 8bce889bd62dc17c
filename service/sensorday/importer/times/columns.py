"""A whole column of times at once, several times faster than cell by cell."""

import re
from collections.abc import Sequence
from datetime import datetime

from sensorday.domain.errors import Invalid
from sensorday.domain.memo import Memo
from sensorday.domain.times import MINUTE, SECOND
from sensorday.importer.times.timestamps import TimeReader
from sensorday.importer.times.zones import clock_us

_DATE_AND_HOUR = re.compile(r"[^:]{6,}[ T](?:[01]?[0-9]|2[0-3])")
_AFTER_HOUR = re.compile(r"([0-5][0-9])(?::([0-5][0-9])(?:\.([0-9]{1,6}))?)?((?:[ Z+-].*)?)")


class TimeColumnReader:
    """Cuts each cell at its first colon. Both halves repeat from row to row, so each is read once."""

    def __init__(self, reader: TimeReader) -> None:
        self._reader = reader
        self._hours = Memo(self._read_hour, size=256)
        self._rests = Memo(_read_rest, size=8192)

    def read(self, cells: Sequence[str]) -> tuple[list[int], bool] | None:
        """The times, and whether they are wall-clock times as `clock_us` counts them, not instants.

        None if a cell is unreadable, or if the column mixes the two kinds.
        """
        try:
            times = self._by_halves(cells) or self._as_epochs(cells) or [self._read(cell) for cell in cells]
        except Invalid:
            return None
        values, kinds = zip(*times, strict=True)
        return (list(values), kinds[0]) if len(set(kinds)) == 1 else None

    def _by_halves(self, cells: Sequence[str]) -> list[tuple[int, bool]] | None:
        if self._reader.pattern:
            return None
        hours, rests, times = self._hours, self._rests, []
        for cell in cells:
            head, _, rest = cell.partition(":")
            if not (within := rests[rest]) or not (hour := hours[head, within[1]]):
                return None
            times.append((hour[0] + within[0], hour[1]))
        return times

    def _as_epochs(self, cells: Sequence[str]) -> list[tuple[int, bool]] | None:
        digits = "".join(cells)
        if self._reader.pattern or not (digits.isascii() and digits.isdigit()) or len(set(map(len, cells))) > 1:
            return None
        for unit_us in (SECOND, 1000, 1):
            if all(self._reader.read(cell) == int(cell) * unit_us for cell in (min(cells), max(cells))):
                return [(int(cell) * unit_us, False) for cell in cells]
        return None

    def _read(self, cell: str) -> tuple[int, bool]:
        time = self._reader.read(cell)
        return (clock_us(time), True) if isinstance(time, datetime) else (time, False)

    def _read_hour(self, halves: tuple[str, str]) -> tuple[int, bool] | None:
        head, tail = halves
        return self._read(f"{head}:00:00{tail}") if _DATE_AND_HOUR.fullmatch(head) else None


def _read_rest(rest: str) -> tuple[int, str] | None:
    """The microseconds since the full hour, and what follows them, such as PM or an offset."""
    if found := _AFTER_HOUR.fullmatch(rest):
        minute, second, fraction, tail = found.groups("0")
        return int(minute) * MINUTE + int(second) * SECOND + int(fraction.ljust(6, "0")), tail
    return None
