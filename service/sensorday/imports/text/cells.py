"""What one cell or title says: a number, a unit, a truth value, a mark for "no value", or the role of a column.

Titles are known in the languages that loggers are commonly sold in.
"""

import re
import unicodedata
from typing import NamedTuple

from sensorday.core.limits import MAX_UNIT_CHARS
from sensorday.core.memo import Memo
from sensorday.core.numbers import is_decimal, is_plain_decimal
from sensorday.imports.options import DecimalMark, folded

BOOLEANS = {"true": True, "false": False, "wahr": True, "falsch": False, "vrai": True, "faux": False}

_MISSING = re.compile(
    r"[+-]?(?:nan|inf|infinity|∞)|n/?a|n\.a\.|null|undefined|unavailable|unknown|\?|[-–—]+(?:[.,]-+)?|\\n"
    r"|#(?:n/a|nv|div/0!|value!|wert!|valeur!|ref!|num!|null!|name\?)",
    re.IGNORECASE,
)
_CODE = re.compile(r"0[0-9]{2,}|[0-9]+[eE][0-9]+")
_SIGNS = str.maketrans("−–’", "--'")
# Whole digits and one letter, as in 2F or 4K, are more often a label.
_NUMBER_AND_UNIT = re.compile(r"(.*?\d(?= |[°%]|[^\W\d]\D)|.*[.,]\d+) *([^\s\d].*)")
_SYMBOL = r"[pnuμmcdhkKMG]?(?:m|g|s|A|V|W|Wh|Ah|VA|var|J|N|Pa|Hz|S|Ω|[lL]|mol|bar|Sv|Bq|ohms?)"
_WORD = (
    r"(?:°|o|\*|deg(?:rees?)?[ _]?)?[CFK]|°|deg(?:rees?)?|celsius|fahrenheit|kelvin|‰|% ?(?:r\.?[hf]\.?|hr|vol|el)?|rh"
    r"|percent|pp[mbt]|psi|psu|mb|atm|(?:mm|in) ?hg|lux|lx|lum|lm|ft|in|inch|mph|kph|kmh|kt|knots|h|hr|min|sec|d|day"
    r"|db ?[amc]?|rpm|ntu|volts?|amps?|watts?|meters?|gal|lbs?|counts?|unitless|[hk]pa|mbar|k?wh|w/m2"
)
_TERM = rf"(?:{_SYMBOL}|(?i:{_WORD}))(?:(?:\^|\*\*)?[-−]?[123])?"
_UNIT_TEXT = re.compile(rf"{_TERM}(?:[/·* ]{_TERM}){{0,3}}")
_SYNONYMS = [
    (re.compile(spellings, re.IGNORECASE), plain)
    for plain, spellings in {
        "°C": r"(?:°|o|\*|deg(?:rees?)?)?(?:c|cel|celsius)",
        "°F": r"(?:°|o|\*|deg(?:rees?)?)?(?:f|fahrenheit)",
        "K": r"°?k|kelvin",
        "%": r"%?(?:r[hf]|hr)%|%?r[hf]|%(?:hr|el)?|percent",
        "°": r"°|deg(?:rees?)?",
        "hPa": r"hpa|mbar|(?-i:mb)",
        "lx": r"lx|lux",
        "km/h": r"km/?h|kph",
        "V": r"v|volts?",
        "A": r"a|amps?",
        "W": r"w|watts?",
    }.items()
]

# HOBOware puts the logger's and the sensor's serial numbers, and the user's label, behind every title.
_SERIALS = re.compile(r" ?[(（]LGR S/N:.*?(?:LBL: ?([^)]*))?[)）]$")
# HOBOlink writes the sensor's serial number, the unit and the station: `RH (S-THB 1:2-3), %, Farm`.
_STATION = re.compile(r"(.*\)), ([^,]+), [^,]+")
# Govee adds a remark on the calibration, and writes `Humidity (RH(%))`.
_CALIBRATION = re.compile(r" ?\((?i:[ck]alib)[^()]*\)$|(?<=\()RH ?(?=\(%\)\))")
# A meter's `Energy Wh (C)` and `Voltage (A)` name a phase.
_POWER_UNIT = r"[mk]?(?:wh|vah?|varh?|hz)|[mk][wv]|(?<=power.)w|(?<=voltage.)v"
_PHASE = re.compile(rf"(.*\S)[ _][(\[]?({_POWER_UNIT})[)\]]? ?([(（][ABCN][)）])", re.IGNORECASE)
_ELECTRICAL = re.compile(r"(?:voltage|power|energy|factor|phase|current(?! ?.A)) ?[(（][ABCN][)）]$", re.IGNORECASE)
# Only a sign or a prefix tells a unit before a name from its first word: `°C Soil`, `kPa Pressure`, but `min Temp`.
_LEADING = re.compile(r"(\S*[°%²³µμ]\S*|[mkh][A-Z]\w*|m/s|mm) (\w{2}.*)")
_GARBLED_DEGREE = re.compile(r"Â?[^\w\s*]{1,3}(?=[CF]$)")
_BRACKETED = re.compile(r"(.*?[^\s,]),?[ _]?[(\[（]([^()\[\]（）]*)[)\]）]")
_TRAILING = re.compile(r"(.*?[^\s,])(?: ?, ?| [/-] | in |[ _]?(?=[°º℃℉%µμ]))(\S+(?: \S+)?)")

_TIME_WORDS = frozenset(
    {
        *("timestamp", "datetime", "time", "date", "ts", "epoch", "unix", "unixtime", "utc", "tmstamp", "hour"),
        *("zeit", "zeitstempel", "zeitpunkt", "uhrzeit", "datum", "messzeit", "heure", "horodatage", "horodate"),
        *("fecha", "hora", "data", "ora", "tijd", "tid", "dato", "aika", "czas", "čas", "дата", "время"),
    }
)
_TIME_SIGNS = ("日時", "日付", "時刻", "時間", "年月日", "时间", "日期", "시간", "날짜", "일시")
_TIME_KEYS = frozenset(
    {"lastchanged", "lastupdated", "createdat", "measuredat", "recordedat", "dateutc", "timeutc", "yyyymmdd"}
)

DATE_PARTS = (
    ("year", "yearrtm", "yyyy", "yy", "yr", "jahr", "année", "年"),
    ("month", "mon", "mo", "monat", "mois", "月"),
    ("day", "dy", "dd", "tag", "jour", "日"),
)
CLOCK_PARTS = (
    ("hour", "hr", "hh", "stunde", "heure", "時"),
    ("minute", "min", "mn", "mi", "分"),
    ("second", "sec", "ss", "sekunde", "seconde", "秒"),
)
DAY_OF_YEAR = ("doy", "dayofyear", "julianday", "julian", "jday", "jd", "yday", "dayrtm")
FRACTIONS = {
    **dict.fromkeys(("ms", "msec", "msecs", "millis", "millisec", "millisecond", "milliseconds", "millitm"), 1000),
    **dict.fromkeys(("us", "μs", "usec", "microsecond", "microseconds"), 1),
}
"""The microseconds in each part of a second that a column may count."""
DEVICE = (
    *("deviceid", "device", "devicename", "deveui", "sensorid", "loggerid", "stationid", "station", "nodeid", "node"),
    *("stationsid", "stn", "host", "gerät", "geräteid", "appareil", "デバイス", "デバイスid"),
)
SERIES = ("entityid", "sensor", "sensorname", "name")
"""A device or a metric, depending on whether something else names the device."""
METRIC = (
    "measurement",
    "topic",
    "channel",
    "metric",
    "field",
    "variable",
    "parameter",
    "quantity",
    "series",
    "key",
    "tagname",
    "type",
)
VAGUE = ("name", "series", "type", "key")
"""These name a row's value only where it has no other."""
VALUE = ("value", "state", "val", "reading", "wert", "messwert", "valeur", "valor", "値")
UNIT = ("unit", "units", "unitofmeasurement", "uom", "einheit", "unité", "単位")
ZONE = ("timezone", "tz", "tzcd", "zone", "utcoffset", "zeitzone")
COUNTER = (
    *("", "no", "nr", "n", "num", "number", "id", "index", "row", "record", "recnbr", "entryid", "unnamed0", "sn"),
    *("sample", "line", "lfdnr", "番号", "序号"),
)

_CODE_WORDS = frozenset(
    {"id", "serial", "sn", "code", "no", "nr", "number", "address", "mac", "zip", "tag", "label", "batch", "lot"}
)
_EXTREMES = frozenset({"max", "min", "maximum", "minimum", "high", "hi", "low", "lo", "peak", "gust", "tmax", "tmin"})
_LETTERS = re.compile(r"[^\W\d_]+")
_CAMEL_HUMP = re.compile(r"(?<=[a-z])(?=[A-Z])")


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?P<group>[{group} '])\d{{3}}(?:(?P=group)\d{{3}})*|\d*"
    return re.compile(rf"(?P<whole>{whole})(?:[{mark}](?P<fraction>\d*))?(?P<exponent>[eE][+-]?\d+)?", re.ASCII)


_WITH_POINT, _WITH_COMMA = _pattern(".", ","), _pattern(",", ".")


class CellNumber(NamedTuple):
    """A cell as plain decimal text under each decimal mark; None under a mark that it rules out."""

    point: str | None
    comma: str | None
    unit: str | None = None

    @property
    def proves(self) -> DecimalMark | None:
        return "comma" if self.point is None else "point" if self.comma is None else None

    @property
    def is_ambiguous(self) -> bool:
        """`1,234` and `1.234` are, and differ by a factor of a thousand."""
        return self.point != self.comma and self.proves is None

    def under(self, mark: DecimalMark) -> str:
        """The reading under `mark`, or the only reading there is."""
        return (self.point or self.comma if mark == "point" else self.comma or self.point) or ""


def is_missing(cell: str) -> bool:
    """Whether `cell` is a word for "no value". A number never is."""
    return _MISSING.fullmatch(cell) is not None


def is_bare_number(cell: str) -> bool:
    """`10 cm` is not: it has a unit, or is a title."""
    return (number := read_number(cell)) is not None and not number.unit


def is_code(cell: str) -> bool:
    """Whether `cell` is digits that may be meant as a label: `0012`, `1E5`."""
    return _CODE.fullmatch(cell) is not None


def _read_number(cell: str) -> CellNumber | None:
    if len(cell) > 100:
        return None
    if is_plain_decimal(cell) and cell[-4:-3] != ".":
        return CellNumber(cell, None if "." in cell else cell)
    text = cell if cell.isascii() else "".join(map(_fold, cell))
    unit = None
    if (found := _NUMBER_AND_UNIT.fullmatch(text)) and is_unit(found[2]):
        text, unit = found[1], found[2]
    sign = ""
    if text.startswith("(") and text.endswith(")") and not text[1:-1].isdigit():
        # The accounting format. A whole number in brackets is as likely a footnote or a channel.
        sign, text = "-", text[1:-1]
    elif text.startswith(("+", "-")):
        sign, text = text[0], text[1:].lstrip()
    elif text.endswith("-"):
        sign, text = "-", text[:-1]
    point, comma = _plain(sign, text, _WITH_POINT), _plain(sign, text, _WITH_COMMA)
    return CellNumber(point, comma, unit) if point or comma else None


def _fold(char: str) -> str:
    """Full-width forms, odd spaces and typographic signs as ASCII. A superscript must not become a digit."""
    is_of_a_unit = char == "µ" or (char.isdigit() and not char.isdecimal())
    return char if is_of_a_unit else unicodedata.normalize("NFKC", char).translate(_SIGNS)


def _plain(sign: str, text: str, pattern: re.Pattern[str]) -> str | None:
    found = pattern.fullmatch(text)
    if found is None:
        return None
    whole = found["whole"].replace(found["group"], "") if found["group"] else found["whole"]
    plain = sign + whole + (f".{found['fraction']}" if found["fraction"] else "") + (found["exponent"] or "")
    return plain if is_decimal(plain) else None


read_number = Memo(_read_number, size=32_768, keep=lambda cell: len(cell) <= 16).__getitem__
"""None for a cell that is no number."""


def is_unit(text: str) -> bool:
    if text == "S/N" or len(text) > MAX_UNIT_CHARS:  # A serial number, not siemens per newton.
        return False
    return _UNIT_TEXT.fullmatch(unicodedata.normalize("NFKC", text)) is not None


def split_title(title: str) -> tuple[str, str | None]:
    """A column's title as its name and its unit: `Temp (°C)`, `Temp [°C]`, `Temp, °C`, `Temp °C`, `°C Temp`."""
    label = ""
    if serials := _SERIALS.search(title):
        title, label = title[: serials.start()], f" {serials[1]}" if serials[1] else ""
    if found := _PHASE.fullmatch(title):
        return f"{found[1]} {found[3]}{label}", found[2]
    plain = _CALIBRATION.sub("", title).replace("((%))", "(%)")
    for pattern in () if _ELECTRICAL.search(title) else (_BRACKETED, _STATION, _TRAILING):
        if (found := pattern.fullmatch(plain)) and is_unit(unit := found[2].strip()):
            return found[1] + label, unit
    if (found := _LEADING.fullmatch(title)) and is_unit(found[1]):
        return found[2] + label, found[1]
    return title + label, None


def unit_in_cell(cell: str) -> str:
    """A cell of a row of units without its brackets. A degree sign that a wrong encoding has garbled is mended."""
    text = cell.strip("()[]")
    return "°" + text[-1] if _GARBLED_DEGREE.match(text) else text


def is_same_unit(first: str, second: str) -> bool:
    """Whether two spellings mean one unit, as `C`, `°C` and `degC` do. `mW` and `MW` differ."""
    return _plain_unit(first) == _plain_unit(second)


def _plain_unit(unit: str) -> str:
    text = re.sub(r"[ _^.]|\*\*", "", unicodedata.normalize("NFKC", unit)).replace("μ", "u")
    for spellings, plain in _SYNONYMS:
        if spellings.fullmatch(text):
            return plain
    # Case matters in a prefix alone: m is milli, and M mega.
    return text[:1] + text[1:].lower() if text[:1] in "mM" and text[1:2].isupper() else text.lower()


def key(title: str) -> str:
    """`title` as the lists above spell it."""
    return "".join(filter(str.isalnum, folded(title)))


def time_rank(title: str) -> int:
    """2 if `title` says nothing but "time", 1 if it mentions time among other things, else 0."""
    words = _words(re.split(r"[(\[,]", title)[0])
    if key(title) in _TIME_KEYS or (words and all(word in _TIME_WORDS or word in _TIME_SIGNS for word in words)):
        return 2
    return int(any(word in _TIME_WORDS for word in _words(title)) or any(sign in title for sign in _TIME_SIGNS))


def is_time_of_extreme(title: str) -> bool:
    """Whether a column such as `Time of max` says when a value occurred, and so is not the time of its row."""
    # Govee titles its times "every 15 min".
    return not _EXTREMES.isdisjoint(_words(re.sub(r"\d.*", "", title)))


def is_unit_title(title: str) -> bool:
    return any(word in UNIT for word in _words(title))


def is_code_title(title: str) -> bool:
    """Whether a column of this title holds labels, whose leading zeros matter."""
    return title != "NO" and any(word in _CODE_WORDS for word in _words(title))


def _words(title: str) -> list[str]:
    return _LETTERS.findall(folded(_CAMEL_HUMP.sub(" ", title)))
