"""The chart of a metric on a report's page."""

from datetime import datetime, time, timedelta, tzinfo
from math import ceil, floor, log10

from sensorday.core.times import to_datetime
from sensorday.reports import words
from sensorday.reports.model import DeviceReport, MetricReport, ReportDay, ReportLimit

WIDTH, HEIGHT = 720, 120
LEFT, RIGHT, TOP, BOTTOM = 52, 712, 12, 100
GEOMETRY = {"WIDTH": WIDTH, "HEIGHT": HEIGHT, "LEFT": LEFT, "RIGHT": RIGHT}

_MOST_DATES = 8
_LEAST_BAND = 1.5


def chart_of(metric: MetricReport, device: DeviceReport, zone: tzinfo) -> dict[str, object] | None:
    """SVG paths and labels: a bar a day, the mean, limits, bands and swaps."""
    span, names = device.range, words.figure_names(metric)
    ends = [_bar(metric, day) for day in metric.days]
    day_means = [float(day.mean) if day.mean is not None and "mean" in names else None for day in metric.days]
    # A mistyped limit that was soon corrected is too short to be seen, and would only flatten the bars.
    visible = (
        each for each in words.limit_levels(metric) if each[2].until - each[2].since > (span.to - span.start) / WIDTH
    )
    limits = [(float(level), one) for level, _, one in visible if "mean" in names]
    if not (shown := [*(end for bar in ends for end in bar), *(mean for mean in day_means if mean is not None)]):
        return None
    shown += [level for level, _ in limits]
    levels = [0.0, 90, 180, 270, 360] if metric.kind == "direction" else _levels(min(shown), max(shown))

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
        if bar := ends[place]:
            bars.append(f"M{middle} {y(min(bar)) + 0.5}V{y(max(bar)) - 0.5}")
        if (mean := day_means[place]) is not None:
            means.append(f"{'L' if is_joined else 'M'}{middle} {y(mean)}h0")
        is_joined = mean is not None and metric.kind != "direction"
    lasting = [(one.since, one.since + timedelta(seconds=one.seconds)) for one in metric.excursions]
    return {
        "bar_width": round(min(0.6 * (RIGHT - LEFT) / len(metric.days), 14), 2),
        "bars": "".join(bars),
        "means": "".join(means),
        "limits": "".join(
            f"M{x(since)} {y(level)}H{x(until)}" for level, one in limits for since, until in _applied(one)
        ),
        "excursions": bands(lasting, 2, TOP - 6),
        "gaps": bands([(gap.since, gap.until) for gap in metric.gaps], TOP, BOTTOM - TOP),
        "levels": [(y(level), f"{level:.10g}") for level in levels],
        "dates": dates,
        "swaps": "".join(f"M{x(swap.at)} 2V{BOTTOM}" for swap in device.swaps),
    }


def _applied(limit: ReportLimit) -> list[tuple[datetime, datetime]]:
    if limit.spans is None:
        return [(limit.since, limit.until)]
    return [(to_datetime(start_ms * 1000), to_datetime(end_ms * 1000)) for start_ms, end_ms in limit.spans]


def _bar(metric: MetricReport, day: ReportDay) -> tuple[float, ...]:
    """From the day's minimum to its maximum, or up to its total. That of a state is in hours."""
    if "min" in words.figure_names(metric):
        return () if day.min is None or day.max is None else (float(day.min), float(day.max))
    return () if day.total is None else (0, day.total / (3600 if metric.kind == "state" else 1))


def _levels(low: float, high: float) -> list[float]:
    """Round values for the axis, from below `low` to above `high`."""
    spread = max(high - low, abs(high) * 1e-6) if high > low else abs(high) / 10 or 1
    size = 10.0 ** floor(log10(spread / 4))
    step = next(size * factor for factor in (1, 2, 5, 10) if size * factor >= spread / 4)
    return [step * place for place in range(floor(low / step - 0.05) if low else 0, ceil(high / step + 0.05) + 1)]
