"""Telling a unit from other text, in a column's title or behind a number."""

import re
import unicodedata

from sensorday.domain.limits import MAX_UNIT_CHARS

_SYMBOL = r"[pnuμmcdhkKMG]?(?:m|g|s|A|V|W|Wh|Ah|VA|var|J|N|Pa|Hz|S|Ω|[lL]|mol|bar|Sv|Bq|ohms?)"
_WORD = (
    r"(?:°|o|\*|deg(?:rees?)?[ _]?)?[CFK]|°|deg(?:rees?)?|celsius|fahrenheit|kelvin|‰|% ?(?:r\.?[hf]\.?|hr|vol|el)?|rh"
    r"|percent|pp[mbt]|psi|psu|mb|atm|(?:mm|in) ?hg|lux|lx|lum|lm|ft|in|inch|mph|kph|kmh|kt|knots|h|hr|min|sec|d|day"
    r"|db ?[amc]?|rpm|ntu|volts?|amps?|watts?|meters?|gal|lbs?|counts?|unitless|[hk]pa|mbar|k?wh|w/m2"
)
_TERM = rf"(?:{_SYMBOL}|(?i:{_WORD}))(?:(?:\^|\*\*)?[-−]?[123])?"
_UNIT = re.compile(rf"{_TERM}(?:[/·* ]{_TERM}){{0,3}}")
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
_PHASE = re.compile(r"(.*\S)[ _][(\[]?([mkM]?(?:Wh?|VAh?|varh?|V|A|Hz))[)\]]? ?(\([ABCN]\))")
_ELECTRICAL = re.compile(r"(?:voltage|power|energy|factor|phase) ?\([ABCN]\)$|current ?\([BCN]\)$", re.IGNORECASE)
# Only a sign or a prefix tells a unit before a name from its first word: `°C Soil`, `kPa Pressure`, but `min Temp`.
_LEADING = re.compile(r"(\S*[°%²³µμ]\S*|[mkh][A-Z]\w*|m/s|mm) (\w{2}.*)")
_GARBLED_DEGREE = re.compile(r"Â?[^\w\s*]{1,3}(?=[CF]$)")
_BRACKETED = re.compile(r"(.*?[^\s,]),?[ _]?[(\[（]([^()\[\]（）]*)[)\]）]")
_TRAILING = re.compile(r"(.*?[^\s,])(?: ?, ?| [/-] | in |[ _]?(?=[°º℃℉%µμ]))(\S+(?: \S+)?)")


def is_unit(text: str) -> bool:
    if text == "S/N" or len(text) > MAX_UNIT_CHARS:  # A serial number, not siemens per newton.
        return False
    return _UNIT.fullmatch(unicodedata.normalize("NFKC", text)) is not None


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
