"""The time in a cell: a date with a clock and a zone, an epoch, or a pattern that the user gives."""

import re
import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime, time, timedelta, timezone

from sensorday.core.errors import Invalid, shown
from sensorday.core.memo import Memo
from sensorday.core.numbers import fraction, parse_number
from sensorday.core.times import MINUTE, SECOND, epoch_us, now_us, parse_time, to_us
from sensorday.imports.options import DateOrder
from sensorday.imports.text.cells import read_number
from sensorday.imports.times.zones import clock_us, read_zone

ORDERS: tuple[DateOrder, ...] = ("dmy", "mdy", "ymd")

# English, German, French, Spanish, Italian, Dutch and Portuguese. Any start of three letters or more counts.
_MONTH_NAMES = (
    "january januar jänner janvier enero gennaio januari janeiro",
    "february februar février fevrier febrero febbraio februari fevereiro",
    "march märz mrz mars marzo maart mrt março",
    "april avril abril aprile",
    "may mai mayo maggio mei maio",
    "june juni juin junio giugno junho",
    "july juli juillet julio luglio julho",
    "august août aout agosto augustus",
    "september septembre septiembre settembre setembro",
    "october oktober octobre octubre ottobre outubro",
    "november novembre noviembre novembro",
    "december dezember décembre diciembre dicembre dezembro",
)
_MONTHS = {
    name[:length]: number
    for number, names in enumerate(_MONTH_NAMES, 1)
    for name in names.split()
    for length in range(3, len(name) + 1)
    if name[:length] != "jui"
}
_WEEKDAY = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? |^(?:mo|di|mi|do|fr|sa|so)\.?,? | ?\(\w\)$")
_NUMERIC = re.compile(r"([0-9]{1,4})([/.-]) ?([0-9]{1,2})\2 ?([0-9]{1,4})\.?")
_YEAR_FIRST = re.compile(r"([0-9]{4}) ?[年년] ?([0-9]{1,2}) ?[月월] ?([0-9]{1,2}) ?[日일]")
_COMPACT_DATE = re.compile(r"((?:19|20)[0-9]{2})([01][0-9])([0-3][0-9])")
_NAMED = re.compile(
    r"(?:([0-9]{1,4})(?:st|nd|rd|th)?[ ./-]*)?([^\W\d_]{3,})[ .,/-]*([0-9]{1,4})(?:\w\w)??(?:[ ,/-]+([0-9]{2,4}))?"
)

Dates = dict[DateOrder, date]

_MAX_CHARS = 80
_ISO = re.compile(r"\d{4}-\d\d-\d\d[T ](?:[01]\d|2[0-3]):\d\d:\d\d(?:\.\d+)?(?:Z|[+-]\d\d:\d\d)?", re.ASCII)
_CLOCK = re.compile(
    r"(?:(?P<half_before>午前|午後|上午|下午|오전|오후) ?)?(?<![0-9])(?P<hour>[0-9]{1,2})"
    r"(?:[:h時时]|\.(?:(?<=\s\d\d\.)|(?<=\d\s\d\.))(?=[0-9]{2}(?:\.[0-9]{2})?$))(?P<minute>[0-9]{1,2})分?"
    r"(?:(?:[:.']|(?<=分))(?P<second>[0-9]{1,2})秒?(?:(?:[.,]|:(?=[0-9]{3}\b))(?P<fraction>[0-9]+))?)?(?![0-9])"
    r"(?: ?(?P<half>[ap])(?:\.? ?m\.?)?(?![a-z]))?(?: uhr)?"
    r"(?: ?(?P<zone>(?:utc|gmt)? ?[+-][0-9]{1,2}(?::?[0-9]{2})?(?![0-9])|z\b|utc\b|gmt\b|(?-i:[A-Z]{1,3}[TZ])\b))?",
    re.IGNORECASE,
)
_COMPACT = re.compile(
    r"((?:19|20)\d\d)(\d\d)(\d\d)[T _-]?(\d\d)(?::(?=\d\d$))?(\d\d)(\d\d(?:\.\d+)?)?(Z|[+-]\d{4})?", re.ASCII
)
# As file names and cameras have it, without the colons of a clock or the marks of a date.
_YEAR_TO_SECOND = re.compile(
    r"(\d{4})[-_.:](\d\d)[-_.:](\d\d)[T _-](\d\d)(?=-..-|_.._|:..:).(\d\d).(\d\d(?:\.\d+)?)", re.ASCII
)
_DATE_PARTS = re.compile(r"^(\d{4}) (\d\d?) (\d\d?)(?= |$)", re.ASCII)
_DATE_AND_HOUR = re.compile(r"((?:19|20)\d\d)(0[1-9]|1[0-2])([0-3]\d)([01]\d|2[0-3])", re.ASCII)
_CLOCK_PARTS = re.compile(
    r"(\d{1,4}[/.-]\d\d?[/.-]\d{1,4}|\d{8}|.*日)(?: |(?<=日))(\d\d?)[時时]?(?: (\d\d?))?(?: (\d\d?(?:[.,]\d+)?))?"
    r"( [A-Za-z+-].*)?",
    re.ASCII,
)
# Day, month and year with a 24-hour clock, as most loggers write them. Reading this takes a third of the usual time.
_PLAIN = re.compile(r"(\d{1,4}[/.-]\d\d?[/.-]\d{1,4}) ((?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d)?)", re.ASCII)
_ZONE_NAME = re.compile(r"(?:(?<=[+-]\d{4})|(?<=[+-]\d\d:\d\d))(?: \([^()]*\)| [A-Z]{2,4}T| UTC|\[[\w/+-]+\])$")
_DOTTED_CLOCK = re.compile(r"\d\d?\.[0-5]\d\.[0-5]\d", re.ASCII)
_JOINT = re.compile(r"(?<=[0-9])[tT_-]$|,? (?:at|um|à|-) $|[ ,]+$")
_EPOCH = re.compile(r"\d{9,19}(?:[.,]\d+)?", re.ASCII)
# From 2001 to 2100. Smaller numbers are more likely uptimes or serial numbers.
_PLAUSIBLE_EPOCHS = range(978_307_200 * SECOND, 4_102_444_800 * SECOND)
_UP_TO_HOUR = re.compile(r"[^:]{6,}[ T](?:[01]?[0-9]|2[0-3])")
_AFTER_HOUR = re.compile(r"([0-5][0-9])(?::([0-5][0-9])(?:\.([0-9]{1,6}))?)?((?:[ Z+-].*)?)")
_SPREADSHEET_DAY_ZERO = datetime(1899, 12, 30)
_SEPARATOR = re.compile(r"([ ,;/_-]+)")
_RUN_OF_FIELDS = re.compile(r"(?:%[ymdHMS]){2,}")
_END_OF_DAY = re.compile(r"24(?::?00){0,2}")


def _read_dates(text: str) -> Dates:
    """The date in every order of day, month and year that its text allows."""
    text = _WEEKDAY.sub("", text.lower())
    parts: dict[DateOrder, tuple[str, str, str]] = {}
    if found := _YEAR_FIRST.fullmatch(text) or _COMPACT_DATE.fullmatch(text):
        parts = dict.fromkeys(ORDERS, (found[1], found[2], found[3]))
    elif found := _NUMERIC.fullmatch(text):
        first, _, second, third = found.groups()
        if len(first) == 4:
            parts = dict.fromkeys(ORDERS, (first, second, third))
        else:
            parts = {"dmy": (third, second, first), "mdy": (third, first, second), "ymd": (first, second, third)}
    elif (found := _NAMED.fullmatch(text)) and found[2] in _MONTHS:
        numbers = [number for number in (found[1], found[3], found[4]) if number]
        if len(numbers) == 2:
            day, year = numbers[::-1] if len(numbers[0]) == 4 else numbers
            parts = dict.fromkeys(ORDERS, (year, str(_MONTHS[found[2]]), day))
    return {order: day for order, numbers in parts.items() if (day := _date(*numbers))}


def _date(year: str, month: str, day: str) -> date | None:
    if len(year) not in (2, 4) or len(day) > 2:
        return None
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900
    try:
        return date(century + int(year), int(month), int(day))
    except ValueError:
        return None


read_dates = Memo(_read_dates, size=4096).__getitem__
"""Empty for text that is no date. A date that can be read only one way is the same under every order."""


def split_timestamp(cell: str) -> tuple[str, re.Match[str] | None]:
    """The text of the date, and the clock that stood beside it."""
    if len(cell) > _MAX_CHARS:
        return "", None
    text = cell if cell.isascii() else unicodedata.normalize("NFKC", cell)
    text = _DATE_PARTS.sub(r"\1-\2-\3", text)
    if found := _COMPACT.fullmatch(text) or _YEAR_TO_SECOND.fullmatch(text) or _DATE_AND_HOUR.fullmatch(text):
        year, month, day, hour, minute, second, zone, *_ = (*found.groups(""), "", "", "")
        text = f"{year}-{month}-{day} {hour or 0}:{minute or 0}:{second or 0}{zone}"
    elif found := _CLOCK_PARTS.fullmatch(text):
        text = f"{found[1]} {found[2]}:{found[3] or 0}:{found[4] or 0}{found[5] or ''}"
    # JavaScript, Go and Java put the name of the zone behind its offset.
    text = _ZONE_NAME.sub("", text)
    clock = _CLOCK.search(text)
    if clock is None:
        return text, None
    before, after = _JOINT.sub("", text[: clock.start()]), text[clock.end() :]
    return " ".join((before + after if before else after.lstrip(",")).split()), clock


def date_text(cell: str) -> str:
    """The date in `cell`; empty for ISO 8601, which says nothing about the order of other dates."""
    if _ISO.fullmatch(cell):
        return ""
    return plain[1] if (plain := _PLAIN.fullmatch(cell)) else split_timestamp(cell)[0]


def is_dated(cell: str) -> bool:
    """Whether `cell` is a date, with or without a clock."""
    return bool(read_dates(split_timestamp(cell)[0]))


def is_time(cell: str) -> bool:
    return is_dated(cell) or is_epoch(cell)


def is_clock(cell: str) -> bool:
    text = unicodedata.normalize("NFKC", cell[:_MAX_CHARS])
    return bool(_CLOCK.fullmatch(text) or _DOTTED_CLOCK.fullmatch(text))


def is_epoch(cell: str) -> bool:
    if len(cell) > 30 or not _EPOCH.fullmatch(cell) or _epoch(cell) not in _PLAUSIBLE_EPOCHS:
        return False
    # Weather services write 2024031413 for a date and an hour. As an epoch it lies ahead.
    return not (_DATE_AND_HOUR.fullmatch(cell) and _epoch(cell) > now_us())


def _epoch(cell: str) -> int:
    return epoch_us(parse_number(cell.replace(",", ".")))


@dataclass(frozen=True, slots=True)
class TimeReader:
    order: DateOrder | None = None
    """None will do for a cell unless it `needs_order`."""
    pattern: str | None = None
    """`excel`, `epoch` or a `strptime` pattern, in place of the usual spellings."""
    zone_is_given: bool = False
    """Whether `--timezone` says what an abbreviation such as BST or CST stands for."""

    def needs_order(self, cell: str) -> bool:
        return not (self.order or self.pattern) and len(set(read_dates(date_text(cell)).values())) > 1

    def read(self, cell: str) -> int | datetime:
        """An instant, or a wall-clock time where the cell has no zone. Raises `Invalid`."""
        if not cell:
            raise Invalid("the time is empty; fill it in")
        try:
            if self.pattern:
                found = read_by_pattern(cell, self.pattern)
                return found if isinstance(found, int) else _checked(found)
            if self.order and (plain := _PLAIN.fullmatch(cell)) and (day := read_dates(plain[1]).get(self.order)):
                return _checked(datetime.combine(day, time.fromisoformat(plain[2])))
            if _ISO.fullmatch(cell):
                return parse_time(cell)
            return _epoch(cell) if is_epoch(cell) else self._spelled(cell)
        except (ValueError, OverflowError, re.error):
            remedy = f"it does not fit {shown(self.pattern)} (--time-format)" if self.pattern else "mend it"
            raise Invalid(f"{shown(cell)} is not a date and time; {remedy}") from None

    def _spelled(self, cell: str) -> int | datetime:
        text, clock = split_timestamp(cell)
        dates = read_dates(text)
        if not dates:
            raise Invalid(f"{shown(cell)} is not a date and time; mend it, or describe its format (--time-format)")
        if (day := dates.get(self.order or next(iter(dates)))) is None:
            raise Invalid(
                f"{shown(cell)} is not a date in the order {self.order}; mend it, or choose another (--date-order)"
            )
        moment = datetime.combine(day, time())
        if clock is None:
            return _checked(moment)
        moment += _since_midnight(clock)
        if not clock["zone"]:
            return _checked(moment)
        zone = read_zone(clock["zone"])
        if isinstance(zone, timezone):
            return _checked(moment.replace(tzinfo=zone))
        if self.zone_is_given and clock["zone"].isalpha():
            return _checked(moment)
        raise Invalid(f"{shown(clock['zone'])} does not name one time zone; name the logger's (--timezone)")


def _since_midnight(clock: re.Match[str]) -> timedelta:
    hour, minute, second = int(clock["hour"]), int(clock["minute"]), int(clock["second"] or 0)
    microsecond = int((clock["fraction"] or "")[:6].ljust(6, "0"))
    if half := clock["half"] or clock["half_before"]:
        afternoon = half in ("p", "P", "午後", "下午", "오후")
        if hour > 12 and not afternoon:
            raise ValueError(half)
        hour = hour % 12 + 12 * afternoon if hour <= 12 else hour
    # Campbell loggers write the end of a day as 24:00.
    if (hour > 23 and (hour, minute, second, microsecond) != (24, 0, 0, 0)) or minute > 59 or second > 59:
        raise ValueError(clock[0])
    return timedelta(0, hour * 3600 + minute * 60 + second, microsecond)


def _checked(moment: datetime) -> int | datetime:
    if not 1 < moment.year < 9999:
        raise ValueError(moment)
    return moment if moment.tzinfo is None else to_us(moment)


class TimeColumnReader:
    """Reads a whole column several times faster than cell by cell.

    It cuts each cell at its first colon. Both halves repeat from row to row, so each is read once.
    """

    def __init__(self, reader: TimeReader) -> None:
        self._reader = reader
        self._hours = Memo(self._read_hour, size=256)
        self._rests = Memo(_read_rest, size=8192)

    def read(self, cells: Sequence[str]) -> tuple[list[int], bool] | None:
        """The times, and whether they are wall-clock times as `clock_us` counts them, not instants.

        None if a cell is unreadable, or if the column mixes the two kinds.
        """
        times = self.read_each(cells)
        if not all(times):
            return None
        values, kinds = zip(*times, strict=True)
        return (list(values), kinds[0]) if len(set(kinds)) == 1 else None

    def read_each(self, cells: Sequence[str]) -> Sequence[tuple[int, bool] | None]:
        return self._by_halves(cells) or self._as_epochs(cells) or list(map(self._read, cells))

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
            if all(self._read(cell) == (int(cell) * unit_us, False) for cell in (min(cells), max(cells))):
                return [(int(cell) * unit_us, False) for cell in cells]
        return None

    def _read(self, cell: str) -> tuple[int, bool] | None:
        try:
            time = self._reader.read(cell)
        except Invalid:
            return None
        return (clock_us(time), True) if isinstance(time, datetime) else (time, False)

    def _read_hour(self, halves: tuple[str, str]) -> tuple[int, bool] | None:
        head, tail = halves
        return self._read(f"{head}:00:00{tail}") if _UP_TO_HOUR.fullmatch(head) else None


def _read_rest(rest: str) -> tuple[int, str] | None:
    """The microseconds since the full hour, and what follows them, such as PM or an offset."""
    if found := _AFTER_HOUR.fullmatch(rest):
        minute, second, decimals, tail = found.groups("0")
        return int(minute) * MINUTE + int(second) * SECOND + int(decimals.ljust(6, "0")), tail
    return None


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
    steps = round(fraction(exact) * 86_400 * steps_a_second)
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
