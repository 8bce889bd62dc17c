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

# HOBOware puts the logger's and the sensor's serial numbers, and the user's label, behind every title.
_SERIALS = re.compile(r" ?[(（]LGR S/N:.*?(?:LBL: ?([^)]*))?[)）]$")
# HOBOlink writes the sensor's serial number, the unit and the station: `RH (S-THB 1:2-3), %, Farm`.
_STATION = re.compile(r"(.*\)), ([^,]+), [^,]+")
_BRACKETED = re.compile(r"(.*?[^\s,]),?[ _]?[(\[（]([^()\[\]（）]*)[)\]）]")
_TRAILING = re.compile(r"(.*?[^\s,])(?: ?, ?| [/-] | in |[ _]?(?=[°º℃℉%µμ]))(\S+(?: \S+)?)")


def is_unit(text: str) -> bool:
    if text == "S/N" or len(text) > MAX_UNIT_CHARS:  # A serial number, not siemens per newton.
        return False
    return _UNIT.fullmatch(unicodedata.normalize("NFKC", text)) is not None


def split_title(title: str) -> tuple[str, str | None]:
    """A column's title as its name and its unit: `Temp (°C)`, `Temp [°C]`, `Temp, °C`, `Temp °C`."""
    label = ""
    if serials := _SERIALS.search(title):
        title, label = title[: serials.start()], f" {serials[1]}" if serials[1] else ""
    for pattern in (_BRACKETED, _STATION, _TRAILING):
        if (found := pattern.fullmatch(title)) and is_unit(unit := found[2].strip()):
            return found[1] + label, unit
    return title + label, None
