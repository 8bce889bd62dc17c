"""A report as one HTML file that needs nothing else, and prints on A4 and Letter."""

from base64 import b64encode
from collections.abc import Callable
from datetime import datetime, time, timedelta, tzinfo
from decimal import ROUND_HALF_UP, Decimal, localcontext
from functools import cache
from hashlib import sha256
from itertools import count
from math import floor
from pathlib import Path
from typing import TYPE_CHECKING

from sensorday import __version__
from sensorday.core.answers import JsonNumber, RangeAnswer
from sensorday.core.errors import amount
from sensorday.core.times import parse_zone
from sensorday.reports import chart, words
from sensorday.reports.model import MetricReport, Report

if TYPE_CHECKING:
    from jinja2 import Template

_FOLDER = Path(__file__).parent
_SIGNIFICANT_DIGITS = 5


def style_source() -> str:
    """What a Content Security Policy has to list for the page's style sheet to apply."""
    return f"'sha256-{b64encode(sha256(_style().encode()).digest()).decode()}'"


def report_html(report: Report) -> bytes:
    return _template().render(report=report).encode()


@cache
def _style() -> str:
    return (_FOLDER / "page.css").read_text(encoding="utf-8")


@cache
def _template() -> "Template":
    import jinja2

    environment = jinja2.Environment(
        autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"moment": _moment, "percent": _percent, "length": words.length, "number": "{:,}".format}
    names = {
        "words": words,
        "geometry": chart,
        "amount": amount,
        "parse_zone": parse_zone,
        "range_text": _range_text,
        "rounding": _rounding,
        "style": _style(),
        "style_source": style_source(),
        "version": __version__,
    }
    return environment.from_string((_FOLDER / "page.html").read_text(encoding="utf-8"), names)


def _moment(moment: datetime, zone: tzinfo) -> str:
    """With its offset where the clock showed that time twice."""
    local = moment.astimezone(zone)
    is_repeated = local.replace(fold=1 - local.fold).utcoffset() != local.utcoffset()
    return f"{local:%Y-%m-%d %H:%M}" + (f" ({local:%z})" if is_repeated else "")


def _range_text(span: RangeAnswer) -> str:
    zone = parse_zone(span.timezone)
    start, end = span.start.astimezone(zone), span.to.astimezone(zone)
    if start < end and start.time() == end.time() == time():
        return " to ".join(dict.fromkeys(map(str, (start.date(), end.date() - timedelta(days=1)))))
    return f"{_moment(start, zone)} to {_moment(end, zone)}"


def _percent(percent: float | None) -> str:
    """Rounded down, so that 100 % means always."""
    return "–" if percent is None else f"{floor(round(percent * 100, 9)) / 100:g} %"


def _rounding(metric: MetricReport) -> Callable[[JsonNumber | None], str]:
    """To the metric's `decimals`, or else to those that its values have. Halves go away from zero, as on a chart.

    A value keeps as many more decimals as it needs to stay on its side of each limit.
    """
    places = metric.decimals
    if places is None:
        ends = [Decimal(words.exact(end)) for day in metric.days if day.count for end in (day.min, day.max)]
        used = max((-int(end.as_tuple().exponent) for end in ends), default=0)
        places = max(min(used, _SIGNIFICANT_DIGITS - 1 - max(map(abs, ends), default=Decimal(0)).adjusted()), 1)
    limits = words.limit_levels(metric)

    def broken(value: Decimal) -> list[bool]:
        return [value > level if side == "above" else value < level for level, side, _ in limits]

    def rounded(value: JsonNumber | None) -> str:
        if value is None:
            return "–"
        exact = Decimal(str(value))
        with localcontext(rounding=ROUND_HALF_UP):
            texts = (f"{exact:z.{digits}f}" for digits in count(places))
            return next(text for text in texts if broken(Decimal(text)) == broken(exact))

    return rounded
