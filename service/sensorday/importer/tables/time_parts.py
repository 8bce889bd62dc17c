"""The columns that complete a table's time: the day of the year, milliseconds, the name of a zone."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from sensorday.domain.errors import shown
from sensorday.importer.options import Options, folded
from sensorday.importer.questions import Question, choice, keep_name
from sensorday.importer.tables.records import Record
from sensorday.importer.text.vocabulary import CLOCK_PARTS, DATE_PARTS, DAY_OF_YEAR, FRACTIONS, ZONE, key
from sensorday.importer.times.zones import read_zone

_MIDNIGHT = re.compile(r"[ T](?:0?0:00(?::00(?:\.0+)?)?|12:00(?::00)? ?AM)$")
_YEAR_DAY_CLOCK = re.compile(r"(?:19[7-9]|20[0-9])[0-9] ([0-3]?[0-9]{1,2}) ([0-9]{1,4})")


@dataclass(frozen=True, slots=True)
class TimeColumns:
    places: list[int]
    """The columns whose cells, joined with spaces, are the time."""
    pattern: str | None = None
    fraction: tuple[int, int] | None = None
    """The column that counts parts of the second, and the microseconds in one part."""
    zone: int | None = None
    """The column of zone names."""

    @property
    def all(self) -> list[int]:
        extra = (self.fraction[0] if self.fraction else None, self.zone)
        return [*self.places, *(place for place in extra if place is not None)]

    def text(self, record: Record) -> str:
        """The time of a row as one text; empty if a part of it is."""
        if len(self.places) == 1:
            return record.cell(self.places[0])
        return join_parts([record.cell(place) for place in self.places])


def join_parts(parts: Sequence[str]) -> str:
    if not all(parts):
        return ""
    return " ".join((without_midnight(parts[0]), *parts[1:]) if ":" in parts[0] else parts)


def without_midnight(cell: str) -> str:
    """A spreadsheet writes a date as its midnight."""
    return _MIDNIGHT.sub("", cell)


def find_day_of_year(titles: list[str], sample: list[Record]) -> TimeColumns | None:
    """Neighbouring columns of the year, its day and the clock as HHMM or hours, as Campbell's loggers write them."""
    rows = [record for record in sample if record.cells[0][:1].isdigit()]
    keys = list(map(key, titles))
    for first in range(len(titles) - 1):
        time = TimeColumns([first, first + 1, first + 2])
        is_titled = keys[first] in DATE_PARTS[0] and keys[first + 1] in (*DAY_OF_YEAR, *DATE_PARTS[2])
        if not is_titled and keys[first] != f"column{first + 1}":
            continue
        third, fourth = [*keys[first + 2 : first + 4], "", ""][:2]
        if is_titled and not {*DATE_PARTS[1]}.isdisjoint(keys):
            return None
        if is_titled and third in CLOCK_PARTS[0] and fourth in CLOCK_PARTS[1]:
            return TimeColumns([*time.places, first + 3], "%Y %j %H %M")
        if is_titled and not re.search("h(?:ou)?r|time|hhmm", third):
            is_daily = len({record.cell(first + 1) for record in rows}) == len(rows)
            return TimeColumns(time.places[:2], "%Y %j") if is_daily else None
        if is_titled and rows and ":" in rows[0].cell(first + 2):
            return TimeColumns(time.places, "%Y %j %H:%M" + ":%S" * (rows[0].cell(first + 2).count(":") - 1))
        found = [_YEAR_DAY_CLOCK.fullmatch(time.text(record)) for record in rows]
        times = [(int(match[1]), int(match[2])) for match in found if match]
        if 2 * len(times) <= len(rows) or not all(0 < day <= 366 and clock % 100 < 60 for day, clock in times):
            continue
        latest = max(clock for _, clock in times)
        # Without titles, the third number is a clock only if it rises through each day and cannot be a day of a month.
        steps = [after[1] - before[1] for before, after in pairwise(times) if before[0] == after[0]]
        if 31 < latest <= 2400 and (is_titled or (steps and min(steps) >= 0 and latest >= 100)):
            return TimeColumns(time.places, "%Y %j %H%M")
        if is_titled and latest <= 31:
            return TimeColumns(time.places, "%Y %j %H" if third in CLOCK_PARTS[0] else "%Y %j %H%M")
    return None


def fraction_us(title: str) -> int | None:
    """The microseconds in the unit that a title such as `ms` names."""
    return FRACTIONS.get(key(title))


def find_fraction(
    titles: list[str], sample: list[Record], time: TimeColumns, options: Options
) -> tuple[int, int] | None:
    """`ms` may as well be a measured delay, unless it tells the rows of one second apart."""
    rows = [record for record in sample if time.text(record)[:1].isdigit()]
    mentioned = set(map(folded, (*options.renames, *options.skip)))
    for place, title in enumerate(titles):
        unit_us = fraction_us(title)
        cells = [record.cell(place) for record in rows]
        if not unit_us or not cells or folded(title) in mentioned or len(titles) == len(time.places) + 1:
            continue
        if not all(
            cell.isascii() and cell.isdigit() and len(cell) < 7 and int(cell) * unit_us < 10**6 for cell in cells
        ):
            continue
        steps = [
            int(after.cell(place)) - int(before.cell(place))
            for before, after in pairwise(rows)
            if time.text(before) == time.text(after)
        ]
        is_beside = place == time.places[-1] + 1
        if (steps and (min(steps) >= 0 or max(steps) <= 0) and any(steps)) or (
            is_beside and (len(key(title)) > 2 or key(titles[place - 1]) in CLOCK_PARTS[2])
        ):
            return place, unit_us
        if is_beside:
            named = [titles[part] for part in (*time.places, place)]
            raise Question(
                f"{shown(title)} may be a part of the time or a measurement",
                choice("A part of the time", "time-column", *named),
                keep_name("A measurement", title),
            )
    return None


def find_zone_names(titles: list[str], columns: list[list[str]]) -> int | None:
    """The column whose cells name zones, as in `Europe/Berlin`."""
    for place, (title, cells) in enumerate(zip(titles, columns, strict=True)):
        is_titled = key(title) == f"column{place + 1}" or any(word in key(title) for word in ZONE)
        if is_titled and any("/" in cell and read_zone(cell) for cell in set(cells)):
            return place
    return None
