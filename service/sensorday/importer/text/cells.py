"""One cell of a table as a number, a truth value, text or a mark for "no value"."""

import re
import unicodedata
from typing import NamedTuple

from sensorday.domain.memo import Memo
from sensorday.domain.numbers import is_decimal, is_plain_decimal
from sensorday.importer.options import DecimalMark
from sensorday.importer.text.units import is_unit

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


def _pattern(mark: str, group: str) -> re.Pattern[str]:
    whole = rf"[1-9]\d{{0,2}}(?P<group>[{group} '])\d{{3}}(?:(?P=group)\d{{3}})*|\d*"
    return re.compile(rf"(?P<whole>{whole})(?:[{mark}](?P<fraction>\d*))?(?P<exponent>[eE][+-]?\d+)?", re.ASCII)


_WITH_POINT, _WITH_COMMA = _pattern(".", ","), _pattern(",", ".")


class Number(NamedTuple):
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


def _read_number(cell: str) -> Number | None:
    if len(cell) > 100:
        return None
    if is_plain_decimal(cell) and cell[-4:-3] != ".":
        return Number(cell, None if "." in cell else cell)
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
    return Number(point, comma, unit) if point or comma else None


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
