"""Whether a file writes the day, the month or the year first, from all of its dates."""

import re
from collections import defaultdict, deque
from collections.abc import Callable, Hashable, Iterable
from datetime import date, timedelta

from sensorday.core.errors import shown
from sensorday.core.times import DAY
from sensorday.imports.options import DateOrder, Question, choice
from sensorday.imports.times.timestamps import ORDERS, date_text, read_dates
from sensorday.imports.times.zones import ClockTime

NAMES: dict[DateOrder, str] = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}
_PATTERN_IN_TITLE = re.compile(r"\b(dd?|mm?|yy(?:yy)?|tt|jj(?:jj)?)[/.-](?:dd?|mm?|tt)[/.-](\w+)", re.IGNORECASE)


class DateEvidence:
    def __init__(self) -> None:
        self._spans: dict[DateOrder, tuple[date, date]] = {}
        self._ruled_out: dict[DateOrder, tuple[int, str]] = {}
        self._open: tuple[int, str] | None = None
        self._last = ""

    @property
    def matters(self) -> bool:
        """Whether any date depends on the order."""
        return bool(self._open or self._ruled_out)

    def add_times(self, times: Iterable[tuple[int, str]]) -> None:
        """Takes the text of each time with its line."""
        known = "\0"
        for line, text in times:
            if not text.startswith(known) and not text.isdigit():
                self._add(line, date_text(text))
                # What precedes the first colon is the date and the hour, unless the clock comes first.
                head, colon, _ = text.partition(":")
                known = head + colon if colon and len(head) > len("1/2/24 ") else "\0"

    def _add(self, line: int, text: str) -> None:
        if text == self._last:
            return
        self._last = text
        dates = read_dates(text)
        if not dates:
            return
        if self._open is None and len(set(dates.values())) > 1:
            self._open = line, text
        for order in ORDERS:
            if day := dates.get(order):
                first, last = self._spans.get(order, (day, day))
                self._spans[order] = min(first, day), max(last, day)
            else:
                self._ruled_out.setdefault(order, (line, text))

    def decide(self, stated: DateOrder | None, times_under: Callable[[DateOrder], Iterable[ClockTime]]) -> DateOrder:
        """`stated` is what the header says. It counts only if it fits: a spreadsheet may have changed the dates.

        `times_under` reads the file's times in a given order, and is called only if the dates alone leave it open.
        """
        orders = [order for order in ORDERS if order not in self._ruled_out]
        if not orders:
            (line, text), (other_line, other_text) = sorted((self._ruled_out["dmy"], self._ruled_out["mdy"]))
            raise Question(
                f"line {line} has the date {shown(text)} and line {other_line} has {shown(other_text)}, which no one "
                "order of day and month fits; mend the file, or choose an order and have the misfits refused",
                *(choice(NAMES[order].capitalize(), "date-order", order) for order in ORDERS[:2]),
            )
        if stated in orders:
            return stated
        if self._open is None:
            return orders[0]
        line, text = self._open
        if "dmy" in orders and "." in text:
            return "dmy"  # No country writes the month first with dots.
        orders = self._plausible(orders)
        if len({self._spans[order] for order in orders}) == 1 and len({read_dates(text)[o] for o in orders}) == 1:
            return orders[0]
        if len(even := [order for order in orders if _is_even_over_midnight(times_under(order))]) == 1:
            return even[0]
        raise Question(
            f"line {line}: {shown(text)} can be read {' or '.join(map(NAMES.__getitem__, orders))}, "
            "and no date in the file settles it",
            *(choice(f"{NAMES[one].capitalize()}: {read_dates(text)[one]}", "date-order", one) for one in orders),
        )

    def _plausible(self, orders: list[DateOrder]) -> list[DateOrder]:
        """Decides only which end a two-digit year is at. Taken for the day, it gives dates years apart or ahead."""
        year_last: list[DateOrder] = [order for order in orders if order != "ymd"]
        if "ymd" not in orders or not year_last:
            return orders
        ends: list[list[DateOrder]] = [year_last, ["ymd"]]
        tomorrow = date.today() + timedelta(days=1)
        past = [end for end in ends if any(self._spans[order][1] <= tomorrow for order in end)]
        if len(past) == 1:
            return past[0]
        days = [min((self._spans[order][1] - self._spans[order][0]).days for order in end) for end in ends]
        if max(days) >= 365 and max(days) > 10 * min(days):
            return ends[days.index(min(days))]
        return orders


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


def _is_even_over_midnight(times: Iterable[ClockTime]) -> bool:
    """Whether most steps from one date to the next are as long as the step before or after, and under a day."""
    recent: dict[Hashable, deque[int]] = defaultdict(lambda: deque(maxlen=3))
    even = uneven = 0
    for _, series, now in times:
        last = recent[series]
        if last and last[-1] == now:
            continue
        last.append(now)
        if len(last) == 3 and last[0] // DAY != now // DAY:
            first, second = last[1] - last[0], now - last[1]
            is_even = abs(first) < DAY and abs(second - first) <= abs(first) / 10
            even, uneven = even + is_even, uneven + (not is_even)
    return even >= max(uneven, 1)
