"""The date in a cell, in every order of day, month and year that its text allows."""

import re
from datetime import date

from sensorday.core.memo import Memo
from sensorday.imports.options import DateOrder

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
_COMPACT = re.compile(r"((?:19|20)[0-9]{2})([01][0-9])([0-3][0-9])")
_NAMED = re.compile(
    r"(?:([0-9]{1,4})(?:st|nd|rd|th)?[ ./-]*)?([^\W\d_]{3,})[ .,/-]*([0-9]{1,4})(?:\w\w)??(?:[ ,/-]+([0-9]{2,4}))?"
)
_PATTERN_IN_TITLE = re.compile(r"\b(dd?|mm?|yy(?:yy)?|tt|jj(?:jj)?)[/.-](?:dd?|mm?|tt)[/.-](\w+)", re.IGNORECASE)

Dates = dict[DateOrder, date]


def _read_dates(text: str) -> Dates:
    text = _WEEKDAY.sub("", text.lower())
    parts: dict[DateOrder, tuple[str, str, str]] = {}
    if found := _YEAR_FIRST.fullmatch(text) or _COMPACT.fullmatch(text):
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


def order_in_title(title: str) -> DateOrder | None:
    """The order that a title such as `Date (dd/mm/yyyy)` states."""
    found = _PATTERN_IN_TITLE.search(title)
    if found is None:
        return None
    first = found[1].lower()
    # JJ is the year in German, where it is followed by TT, and the day in French.
    if first[0] == "y" or (first[0] == "j" and found[2].lower() == "tt"):
        return "ymd"
    return "mdy" if first[0] == "m" else "dmy"
