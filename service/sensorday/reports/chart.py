"""The geometry of a metric's chart: a bar a day from its minimum to its maximum, the mean, limits, and bands."""

from datetime import datetime, time, timedelta, tzinfo
from math import ceil, floor, log10

from sensorday.core.answers import RangeAnswer
from sensorday.reports.model import MetricReport
from sensorday.reports.words import limit_levels

WIDTH, HEIGHT = 720, 150
LEFT, RIGHT, TOP, BOTTOM = 52, 712, 12, 130

_MOST_DATES = 8
_LEAST_BAND = 1.5


def chart_of(metric: MetricReport, span: RangeAnswer, zone: tzinfo) -> dict[str, object] | None:
    """For the template: paths for SVG, and labels with their places."""
    if metric.min is None or metric.max is None:
        return None
    limits = [(float(level), one) for level, _, one in limit_levels(metric)]
    shown = [float(metric.min), float(metric.max), *(level for level, _ in limits)]
    levels = _levels(min(shown), max(shown))

    def x(moment: datetime) -> float:
        share = min(max((moment - span.start) / (span.to - span.start), 0), 1)
        return round(LEFT + share * (RIGHT - LEFT), 1)

    def y(value: float) -> float:
        return round(BOTTOM - (value - levels[0]) / (levels[-1] - levels[0]) * (BOTTOM - TOP), 1)

    def bands(spans: list[tuple[datetime, datetime]], top: float, height: float) -> str:
        edges = dict.fromkeys((x(since), round(max(x(until) - x(since), _LEAST_BAND), 1)) for since, until in spans)
        return "".join(f"M{left} {top}h{width}v{height}h{-width}z" for left, width in edges)

    bars, means, dates, is_joined = [], [], [], False
    for place, day in enumerate(metric.days):
        midnight = datetime.combine(day.date, time(), zone)
        middle = round((x(midnight) + x(midnight + timedelta(days=1))) / 2, 1)
        if place % ceil(len(metric.days) / _MOST_DATES) == 0:
            dates.append((middle, day.date.isoformat()))
        if day.min is not None and day.mean is not None and day.max is not None:
            bars.append(f"M{middle} {y(float(day.min)) + 0.5}V{y(float(day.max)) - 0.5}")
            means.append(f"{'L' if is_joined else 'M'}{middle} {y(float(day.mean))}h0")
        is_joined = day.count > 0
    lasting = [(one.since, one.since + timedelta(seconds=one.seconds)) for one in metric.excursions]
    return {
        "bar_width": round(min(0.6 * (RIGHT - LEFT) / len(metric.days), 14), 2),
        "bars": "".join(bars),
        "means": "".join(means),
        "limits": "".join(f"M{x(one.since)} {y(level)}H{x(one.until)}" for level, one in limits),
        "excursions": bands(lasting, 2, TOP - 6),
        "gaps": bands([(gap.since, gap.until) for gap in metric.gaps], TOP, BOTTOM - TOP),
        "levels": [(y(level), f"{level:.10g}") for level in levels],
        "dates": dates,
    }


def _levels(low: float, high: float) -> list[float]:
    """Round values for the axis, from below `low` to above `high`."""
    spread = max(high - low, abs(high) * 1e-6) if high > low else abs(high) / 10 or 1
    size = 10.0 ** floor(log10(spread / 4))
    step = next(size * factor for factor in (1, 2, 5, 10) if size * factor >= spread / 4)
    return [step * place for place in range(floor(low / step - 0.05), ceil(high / step + 0.05) + 1)]
