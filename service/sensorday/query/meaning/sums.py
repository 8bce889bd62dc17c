"""What a metric's values add up to in each bucket, and the means and totals that follow from that."""

from collections import defaultdict
from fractions import Fraction
from math import atan2, degrees, hypot

import numpy as np

from sensorday.core.devices import Metric
from sensorday.core.frames import INT64_LIMIT, Integers, Mask, largest
from sensorday.core.times import SECOND, parse_duration
from sensorday.query.meaning.held import Floats, Spans
from sensorday.query.meaning.values import TimedValues

Figures = list[float | None]


class Sums:
    """A method in the plural gives a figure for each bucket, and one in the singular that of the whole range."""

    def __init__(self, metric: Metric, starts: Integers) -> None:
        self.kind = metric.effective_kind
        self._per, self._starts = metric.per, starts
        self._sums: defaultdict[str, Floats] = defaultdict(lambda: np.zeros(len(starts)))
        self._exact_total = Fraction()

    def means(self) -> Figures:
        """Of a direction's readings, round the circle."""
        return _bearings(*self._read(False, "east", "north", "count"))

    def mean(self) -> float | None:
        return _bearings(*self._read(True, "east", "north", "count"))[0]

    def time_means(self) -> Figures:
        """None where no value held."""
        return self._time_means(whole=False)

    def time_mean(self) -> float | None:
        return self._time_means(whole=True)[0]

    def totals(self) -> Figures:
        """None where nothing is known, and for a kind that has no total."""
        return self._totals(whole=False)

    def total(self) -> float | None:
        return self._totals(whole=True)[0]

    def _time_means(self, *, whole: bool) -> Figures:
        if self.kind == "direction":
            return _bearings(*self._read(whole, "held east", "held north", "held"))
        integral, held_us = self._read(whole, "integral", "held")
        return _where(held_us > 0, integral / np.maximum(held_us, 1))

    def _totals(self, *, whole: bool) -> Figures:
        [held_us] = self._read(whole, "held")
        if self.kind in ("counter", "amount"):
            count, total = self._read(whole, "count", "total")
            return _where(held_us + count > 0, np.array([float(self._exact_total)]) if whole else total)
        if self.kind == "state":
            return _where(held_us > 0, self._read(whole, "true")[0] / SECOND)
        if self.kind == "rate" and self._per:
            return _where(held_us > 0, self._read(whole, "integral")[0] / parse_duration(self._per))
        return [None] * len(held_us)

    def _read(self, whole: bool, *names: str) -> list[Floats]:
        return [self._sums[name].sum(keepdims=True) if whole else self._sums[name] for name in names]

    def _add_readings(self, values: TimedValues) -> None:
        """Each of the range's values, once."""
        if self.kind in ("amount", "direction", "counter"):
            self._sums["count"] += np.diff(values.times.searchsorted(self._starts), append=len(values))
        if self.kind == "amount":
            self._add_to_total(values)
        elif self.kind == "direction":
            places = self._starts.searchsorted(values.times, "right") - 1
            for name, part in zip(("east", "north"), _compass(values), strict=True):
                self._sums[name] += np.bincount(places, part, len(self._starts))

    def _add_spans(self, spans: Spans, values: TimedValues, *, only_totals: bool) -> None:
        sums, buckets = self._sums, spans.buckets
        sums["held"][buckets] += spans.held_us
        if self.kind == "direction":
            for name, part in zip(("held east", "held north"), _compass(values), strict=True):
                sums[name][buckets] += spans.integrate(part)
        elif self.kind == "rate" or not only_totals:
            sums["integral"][buckets] += spans.integrate(values.units) / 10.0**values.scale
        if self.kind == "state":
            sums["true"][buckets] += spans.integrate(values.units != 0)

    def _add_to_total(self, amounts: TimedValues) -> None:
        units = amounts.units if largest(amounts.units) * len(amounts) <= INT64_LIMIT else amounts.units.astype(object)
        firsts = amounts.times.searchsorted(self._starts)
        filled = np.flatnonzero(np.diff(firsts, append=len(amounts)))
        totals = np.add.reduceat(units, firsts[filled])
        self._sums["total"][filled] += totals.astype(float) / 10.0**amounts.scale
        self._exact_total += Fraction(int(totals.sum()), 10**amounts.scale)


def _where(is_known: Mask, figures: Floats) -> Figures:
    return [figure if known else None for known, figure in zip(is_known.tolist(), figures.tolist(), strict=True)]


def _compass(values: TimedValues) -> tuple[Floats, Floats]:
    """How far each direction points east, and north."""
    angles = np.radians(values.units.astype(float) / 10.0**values.scale)
    return np.sin(angles), np.cos(angles)


def _bearings(east: Floats, north: Floats, weights: Floats) -> Figures:
    """None where the directions cancel out. Rounded, so that due north is 0 and not 359.99999999999994."""
    return [
        round(degrees(atan2(x, y)) % 360, 6) % 360 if hypot(x, y) > 1e-9 * weight else None
        for x, y, weight in zip(east.tolist(), north.tolist(), weights.tolist(), strict=True)
    ]
