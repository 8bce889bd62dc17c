"""Whether a file writes the day, the month or the year first, from all of its dates."""

from datetime import date, timedelta

from sensorday.domain.errors import Invalid, shown
from sensorday.importer.options import DateOrder
from sensorday.importer.times.dates import ORDERS, read_dates

NAMES: dict[DateOrder, str] = {"dmy": "day first", "mdy": "month first", "ymd": "year first"}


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

    def add(self, line: int, text: str) -> None:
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

    def decide(self, stated: DateOrder | None) -> DateOrder:
        """`stated` is what the header says. It counts only if it fits: a spreadsheet may have changed the dates."""
        orders = [order for order in ORDERS if order not in self._ruled_out]
        if not orders:
            (line, text), (other_line, other_text) = sorted((self._ruled_out["dmy"], self._ruled_out["mdy"]))
            raise Invalid(
                f"line {line} has the date {shown(text)} and line {other_line} has {shown(other_text)}, which no one "
                "order of day and month fits; mend the file, or add --date-order dmy or mdy to refuse the misfits"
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
        choices = " or ".join(f"--date-order {order} (for {read_dates(text)[order]})" for order in orders)
        raise Invalid(
            f"line {line}: {shown(text)} can be read {' or '.join(NAMES[order] for order in orders)}, "
            f"and no date in the file settles it; add {choices}"
        )

    def _plausible(self, orders: list[DateOrder]) -> list[DateOrder]:
        """Settles only which end a two-digit year is at: mistaken for the day, it leaps years or lies ahead."""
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
