"""A report's figures worked out one reading at a time, with nothing of the service. Times are epoch seconds."""

from collections import Counter
from datetime import datetime, timedelta
from decimal import Decimal
from fractions import Fraction
from itertools import pairwise
from statistics import median_low


def corrected(sent, valid, calibrations):
    """The valid values calibrated, and the others, each as (time, value)."""
    good, bad = [], []
    for time, value in sent:
        if not valid["min"] <= value <= valid["max"] or value in valid["except"]:
            bad.append((time, value))
            continue
        gain, offset = next(((gain, offset) for start, gain, offset in calibrations[::-1] if start <= time), (1, 0))
        good.append((time, value * gain + offset))
    return good, bad


def statistics(values):
    if not values:
        return {"count": 0, "min": None, "mean": None, "max": None}
    mean = float(sum(map(Fraction, values)) / len(values))
    return {"count": len(values), "min": min(values), "mean": Decimal(repr(mean)), "max": max(values)}


def days(points, start, end, zone):
    day, last = (datetime.fromtimestamp(time, zone).date() for time in (start, end - 1))
    while day <= last:
        own = [value for time, value in points if datetime.fromtimestamp(time, zone).date() == day]
        yield {"date": day.isoformat(), **statistics(own)}
        day += timedelta(days=1)


def excursions(points, rule):
    """Each as [since, until, peak]."""

    def excess(value):
        return max(value - rule["above"], rule["below"] - value)

    found, run, firing = [], [], False
    for time, value in points:
        if firing and excess(value) <= -rule["hysteresis"]:
            found[-1][1], run, firing = time, [], False
        elif firing or excess(value) > 0:
            run.append((time, value))
            if not firing and time - run[0][0] >= rule["for"]:
                found.append([run[0][0], None, None])
                firing = True
            if firing:
                found[-1][2] = max((value for _, value in run), key=lambda value: (excess(value), value))
        else:
            run = []
    return found


def longest_interval(points, reports_every):
    intervals = [later - earlier for (earlier, _), (later, _) in pairwise(points)]
    return 3 * (reports_every or (median_low(intervals) if len(intervals) >= 2 else 3600))


def gaps(points, start, end, longest):
    return [pair for pair in pairwise([start, *(time for time, _ in points), end]) if pair[1] - pair[0] > longest]


def seconds_within_and_outside(points, end, longest, rule):
    seconds = Counter()
    for (time, value), (following, _) in pairwise([*points, (end, None)]):
        if following - time <= longest:
            seconds[rule["below"] <= value <= rule["above"]] += following - time
    return seconds[True], seconds[False]


def mean_kinetic_celsius(values):
    terms = [(-10_000 / (value + Decimal("273.15"))).exp() for value in values]
    return -10_000 / (sum(terms) / len(terms)).ln() - Decimal("273.15")
