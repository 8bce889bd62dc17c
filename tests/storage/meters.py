"""Simulated meters. Each gives its readings in whole units, as (time, reading), and what it counted."""

from sensorday.core.times import DAY, HOUR, MINUTE, SECOND

MIDNIGHTS = [0]


def meter(rng, wait, steps, *, level=0, daily=False, wraps_at=None, replaced=False, outages=False):
    """Adds one of `steps` before each reading."""
    readings, used, midnight, skipped = [(0, level)], 0, rng.choice(MIDNIGHTS), 0
    steps = list(steps(rng, wait, midnight))
    swap = rng.randrange(len(steps)) if replaced else None
    for place, step in enumerate(steps):
        at = (place + 1) * wait
        if place == swap or (daily and (at - midnight) // DAY > (at - wait - midnight) // DAY):
            level = step = skipped = 0
        level, used = (level + step) % (wraps_at or 2**62), used + step
        skipped = rng.randrange(200) if outages and rng.random() < 0.005 else max(skipped - 1, 0)
        if not skipped or place == len(steps) - 1:
            readings.append((at + rng.randrange(SECOND), level))
    return readings, used


def _hours(wait, midnight, days=30):
    return (((at - midnight) // DAY, (at - midnight) % DAY / HOUR) for at in range(wait, days * DAY, wait))


def rain(rng, wait, midnight):
    left = 0
    for _ in _hours(wait, midnight):
        left = rng.randint(1, 6 * HOUR // wait) if rng.random() < wait / DAY else max(left - 1, 0)
        yield 2 * rng.choices([0, 1, 2, rng.randint(10, 150)], [3, 8, 2, wait / HOUR * 2])[0] if left else 0


def sun(rng, wait, midnight):
    for _, hour in _hours(wait, midnight):
        yield round(max(36 - (hour - 13) ** 2, 0) * 280 * wait / HOUR * rng.uniform(0.5, 1))


def doses(sizes, hours=(6,), tail=0):
    """`sizes` gives a day's dose. Its last `tail` units come in the next reading."""

    def steps(rng, wait, midnight):
        rest = 0
        for day, hour in _hours(wait, midnight):
            is_due = any(0 <= hour - one < wait / HOUR - 1e-9 for one in hours)
            yield sizes(rng, day) - tail if is_due else rest
            rest = tail * is_due

    return steps


def draws(rng, wait, midnight):
    for _ in _hours(wait, midnight):
        yield rng.choices([0, 1, rng.randint(500, 20_000)], [100, 8, 0.4])[0]


def steady(rng, wait, midnight):
    return (rng.randint(20, 90) for _ in _hours(wait, midnight, 30 * max(wait // HOUR // 4, 1)))


_VARYING = doses(lambda rng, day: rng.randint(2000, 3000))
HONEST = {
    "daily rain, hourly": lambda rng: meter(rng, HOUR, rain, daily=True),
    "daily rain": lambda rng: meter(rng, 10 * MINUTE, rain, daily=True),
    "daily yield": lambda rng: meter(rng, 15 * MINUTE, sun, daily=True),
    "daily yield, hourly": lambda rng: meter(rng, HOUR, sun, daily=True),
    "a varying dose": lambda rng: meter(rng, HOUR, _VARYING, daily=True),
    "a nearly even dose": lambda rng: meter(rng, HOUR, doses(lambda rng, day: rng.randint(2498, 2502)), daily=True),
    "a fixed dose": lambda rng: meter(rng, 15 * MINUTE, doses(lambda rng, day: 1500, [0.5]), daily=True),
    "a growing dose": lambda rng: meter(rng, HOUR, doses(lambda rng, day: 1500 + day // 3 * 20), daily=True),
    "a dose that drips": lambda rng: meter(
        rng, HOUR, doses(lambda rng, day: rng.randint(200, 300), tail=2), daily=True
    ),
    "two doses": lambda rng: meter(rng, HOUR, doses(lambda rng, day: rng.choice([5, 900]), [6, 18]), daily=True),
    "rare draws from zero": lambda rng: meter(rng, HOUR, draws),
    "rare draws": lambda rng: meter(rng, HOUR, draws, level=rng.randrange(9000)),
    "daily draws": lambda rng: meter(rng, HOUR, draws, daily=True),
    "one reading a day": lambda rng: meter(rng, DAY, steady, level=5000),
    "sixteen bits": lambda rng: meter(rng, 15 * MINUTE, steady, level=rng.randrange(2**16), wraps_at=2**16),
    "replaced": lambda rng: meter(rng, HOUR, steady, level=500_000, replaced=True),
    "outages": lambda rng: meter(rng, HOUR, steady, level=rng.choice([0, 500_000]), outages=True),
}


def zeros(readings, used, is_false):
    return [(at, 0 if DAY < at < 29 * DAY and is_false(at) else level) for at, level in readings], used


def _standing(rng, wait, midnight):
    return (0 for _ in _hours(wait, midnight))


LYING = {
    "zeros at night": lambda rng: zeros(*meter(rng, HOUR, sun, level=9_000_000), lambda at: at % DAY < 6 * HOUR),
    "zeros at midnight": lambda rng: zeros(*meter(rng, HOUR, draws, level=900_000), lambda at: at % DAY < HOUR),
    "a standing meter that restarts each night": lambda rng: zeros(
        *meter(rng, 15 * MINUTE, _standing, level=51_234), lambda at: at % DAY < 15 * MINUTE
    ),
    "zeros in a new meter": lambda rng: zeros(*meter(rng, HOUR, steady, level=3000), lambda at: rng.random() < 0.03),
    "a new solar meter's zeros after midnight": lambda rng: zeros(
        *meter(rng, HOUR, sun, level=1), lambda at: at % DAY < 6 * HOUR
    ),
    "a new solar meter that sleeps": lambda rng: zeros(
        *meter(rng, HOUR, sun), lambda at: not 8 * HOUR < at % DAY < 19 * HOUR
    ),
    "a new meter that restarts each night": lambda rng: zeros(*meter(rng, HOUR, steady), lambda at: at % DAY < HOUR),
    "zeros in a daily yield": lambda rng: zeros(
        *meter(rng, 10 * MINUTE, sun, daily=True), lambda at: at % DAY // MINUTE == 13 * 60
    ),
}
