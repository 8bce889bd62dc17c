"""Gaps, means by time and totals, read through a device's view as a chart reads them."""

from datetime import UTC
from fractions import Fraction
from itertools import accumulate, count, pairwise
from random import Random

import numpy as np
import pytest

from sensorday.core.devices import DevicePatch
from sensorday.core.numbers import parse_number
from sensorday.core.ranges import TimeRange
from sensorday.core.readings import Draft
from sensorday.core.times import DAY, HOUR, MINUTE, SECOND
from sensorday.query.buckets import bucket_starts
from sensorday.query.meaning import around, reading
from sensorday.query.meaning.counters import Meter
from sensorday.query.meaning.gaps import find_gaps
from sensorday.query.meaning.reading import Timelines
from sensorday.query.meaning.values import TimedValues
from tests.storage.meters import HONEST, LYING
from tests.storage.replicas import MARCH_1

pytestmark = pytest.mark.anyio
on_embedded = pytest.mark.parametrize("ports", ["embedded"], indirect=True)
on_both = pytest.mark.parametrize("ports", ["embedded", "dynalite"], indirect=True)

START = MARCH_1 - 400 * DAY


@pytest.mark.parametrize(
    ("readings", "total"),
    [
        ("5000 5010 2 7", "17"),
        ("5 20 0 30", "45"),
        ("0 0.2 0 0 0 0.2", "0.4"),
        ("5000 5001 0 5002 5003", "3"),
        ("5000 5001 0 0 0 5002", "2"),
        ("100 101 100.9 102", "2"),
        ("5000 0 5000 0 5000", "0"),
        ("5000 5001 0 5002 0 5003 0 5004", "4"),
        ("5000 5001 12 13 5002", "2"),
        ("5000 5001 0 5000.9 5002", "2"),
        ("5000 5001 0 5700", "700"),
        ("101" + " 100.9" * 50 + " 101 100.9 101 102", "1"),
        ("0 0.1 0.2 0.3 0 5", "5.3"),
        ("0 10 20 30 40 0 10 20 30 40", "80"),
        ("20 0 30", "30"),
        ("0 1 2 3 4 5 6 0 6 7", "7"),
        ("0 1 2 0 1 2 3 0 1 2 3 4 5 6 0 6 7", "18"),
        ("0 5000 5001 0 5002", "2"),
        ("0 5 5.1 5.2", "5.2"),
        ("5000 5001 65535 5002 5003", "3"),
        ("5000 5001 5400 5400 5001 5002", "2"),
        ("5000 5001 65535 70000 20000 5002", "2"),
        ("5000 5001 65535 5002 65535 5003 60000 5004", "4"),
        ("5000 5001 65535 0 5002", "2"),
        ("5000 65535 5001", "1"),
        ("5000 5001 3334 5002 5003 3335 5004", "4"),
        ("5000 5001" + " 0 5001" * 40 + " 5002", "2"),
        ("0 250" + " 0 250" * 39, "10000"),
        ("5000 5001 65535", "60535"),
        ("65500 65520 4 30", "66"),
        ("65000 65020 4 30", "50"),
        ("5000 5001 65535 65536", "60536"),
        ("5000 5001 5400", "400"),
        ("0 0.2 15", "15"),
        ("5000 5001 5400 5401", "401"),
        ("0 0.2 15 0.2 0.4", "15.4"),
        ("5.2 10.1 5.3 10.4 5.2 10.3", "25.6"),
        ("1e37 2e37 3 4", "1" + "0" * 36 + "4"),
    ],
)
def test_what_a_counter_counts(readings, total):
    units = np.array([int(Fraction(text) * 10) for text in readings.split()])
    rises = Meter(TimeRange(0, 100, UTC), []).count(TimedValues(np.arange(len(units)), units, 1), is_last=True)
    assert Fraction(int(rises.units.sum()), 10) == Fraction(total)


@pytest.mark.parametrize("seed", range(20))
def test_a_meter_with_resets_false_readings_and_jitter_totals_what_was_used(seed):
    rng, level, used, readings = Random(seed), 500_000, 0, [500_000]
    for _ in range(60):
        for _ in range(rng.randint(1, 40)):
            step = rng.randint(1, 9)
            level, used = level + step, used + step
            readings += [level] * rng.randint(1, 3)
        if level > 1000:  # Below that, a false zero cannot be told from a reset.
            highs = [rng.randint(2, 90) * level for _ in range(rng.randint(1, 4))]
            lows = [[0], [0, 0, 0], [3], [level * 2 // 3], [level - 1, level - 2, level - 1], [level - 1, 0]]
            fault = rng.choice([*lows, highs, [*highs, 0], [6_553_500, level, 6_553_500], None])
            readings += fault or []
            level = level if fault or rng.random() < 0.7 else 0
    values = TimedValues(np.arange(len(readings) + 1), np.array([*readings, level]), 2)
    assert Meter(TimeRange(0, DAY, UTC), []).count(values, is_last=True).units.sum() == used


@pytest.mark.parametrize("name", HONEST | LYING)
def test_a_month_of_an_ordinary_meter_totals_what_was_used(name):
    for seed in range(12):
        readings, used = (HONEST | LYING)[name](Random(seed))
        values = TimedValues(*np.array(readings).T, 0)
        assert Meter(TimeRange(0, 999 * DAY, UTC), []).count(values, is_last=True).units.sum() == used, seed


@pytest.mark.parametrize(
    ("waits", "gaps"),
    [
        ([60] * 23 + [1] * 60, []),
        ([5] * 100 + [30] * 100 + [5] * 100, []),
        ([5] * 30 + [15] + [5] * 30 + [16] + [5] * 30, [16]),
        ([5] * 30 + [120, 130, 140, 150] + [5] * 30, [120, 130, 140, 150]),
        ([10] * 5 + [0.1, 0.1, 0.1, 10] * 20 + [10] * 5, []),
        ([0.01] * 30 + [1] + [0.01] * 30 + [1.1], [1.1]),
        ([180], []),
        ([181], [181]),
        ([1, 1, 300], [300]),
    ],
)
def test_which_waits_are_gaps(waits, gaps):
    times = np.array([0, *accumulate(round(wait * MINUTE) for wait in waits)])
    assert [waits[place] for place in np.flatnonzero(find_gaps(times, times[-1] + 1))] == gaps


class Devices:
    def __init__(self, replica):
        self.replica, self._ids = replica, count()

    async def make(self, values, settings=None, others=(), **metric):
        """A device whose metric `m` has these values, by microseconds from `START`."""
        device_id = f"d{next(self._ids)}"
        await self.replica.app.catalog.patch(device_id, DevicePatch(settings or {}, {"m": metric}))
        drafts = [Draft(device_id, START + at, {"m": as_value(value)}) for at, value in values]
        drafts += [Draft(device_id, START + at, {"other": parse_number("1")}) for at in others]
        for first in range(0, len(drafts), 400):
            await self.replica.write(*drafts[first : first + 400])
        return device_id

    async def read(self, device_id, start, end, interval=None, weighted=True):
        span = TimeRange(START + start, START + end, UTC)
        starts = interval and bucket_starts(span, interval)
        view = await self.replica.view(device_id)
        return (await Timelines(view, span, ["m"], starts=starts, weighted=weighted, keep_held=weighted).read())["m"]


def as_value(value):
    return value if isinstance(value, bool) else parse_number(str(value))


def gaps_of(timeline):
    return [(since - START, until - START) for since, until in timeline.gaps]


@pytest.fixture
def devices(new_replica):
    return Devices(new_replica())


@on_embedded
async def test_a_value_weighs_as_much_as_the_time_that_it_held(devices):
    values = [(hour * HOUR, 4) for hour in range(23)] + [(23 * HOUR + minute * MINUTE, 10) for minute in range(60)]
    day = await devices.read(await devices.make(values), 0, DAY, 12 * HOUR)
    assert (day.time_mean(), day.time_means(), day.gaps, day.totals()) == (4.25, [4, 4.5], [], [None, None])
    assert day.held().lengths.sum() == DAY


@on_both
async def test_a_heater_that_repeats_itself_has_a_gap_and_a_door_holds_for_months(devices):
    heater = await devices.make((at, at // HOUR % 2 == 0) for at in [*range(0, 3 * HOUR, MINUTE), 2 * DAY])
    assert gaps_of(await devices.read(heater, 0, 2 * DAY)) == [(179 * MINUTE, 2 * DAY)]
    within = await devices.read(heater, DAY, DAY + MINUTE)
    assert (gaps_of(within), within.total(), within.before) == ([(DAY, DAY + MINUTE)], None, None)

    door = await devices.make([*((n * MINUTE, n % 2 == 0) for n in range(31)), (200 * DAY, False)])
    within = await devices.read(door, 199 * DAY, 201 * DAY, DAY)
    assert (within.gaps, within.totals(), within.time_mean(), str(within.before)) == ([], [86_400, 0], 0.5, "1")


@on_both
async def test_a_door_and_a_meter_on_a_busy_logger_go_on_from_their_last_value(devices, monkeypatch):
    monkeypatch.setattr(around, "_MOST_READINGS_IN_VAIN", 10)
    others = range(28 * DAY, 31 * DAY, HOUR)
    door = await devices.make([(0, True)], others=others)
    meter = await devices.make([(0, 100), (30 * DAY + HOUR, 130)], others=others, kind="counter")
    assert [(await devices.read(one, 30 * DAY, 31 * DAY)).total() for one in (door, meter)] == [86_400, 30]


@on_both
async def test_a_rare_metric_of_a_busy_device_means_the_same_in_every_range(devices, monkeypatch):
    monkeypatch.setattr(around, "_READINGS_OF_A_BUSY_DEVICE", 3)
    monkeypatch.setattr(around, "_MOST_READINGS_IN_VAIN", 30)
    days = [*range(0, 30, 3), *range(45, 70, 3)]
    device = await devices.make([(day * DAY, 2) for day in days], others=range(HOUR, 70 * DAY, 4 * HOUR))
    await devices.replica.app.catalog.patch(device, DevicePatch(metrics={"cost": {"formula": "m * other"}}))
    assert gaps_of(await devices.read(device, 0, 69 * DAY)) == [(27 * DAY, 45 * DAY)]
    view = await devices.replica.view(device)
    for day in (1, 14, 26, 38, 46, 68):
        start, end = day * DAY, day * DAY + 2 * HOUR
        assert gaps_of(await devices.read(device, start, end)) == [(start, end)] * (day == 38)
        frames = view.frames(TimeRange(START + start, START + end, UTC), ["cost"])
        assert any(["cost" in frame.numbers() async for frame in frames]) == (day != 38)


@on_embedded
async def test_a_false_high_that_lasts_for_days_counts_nothing_on_any_day(devices):
    values = [(hour * HOUR, 65_535 if 30 <= hour < 80 else 5000 + hour) for hour in range(120)]
    meter = await devices.make(values, kind="counter")
    assert [(await devices.read(meter, day * DAY, (day + 1) * DAY)).total() for day in range(5)] == [23, 6, 0, 66, 24]


@on_both
async def test_a_dead_probe_on_a_living_logger_is_a_gap(devices):
    living = range(0, 6 * HOUR, 5 * MINUTE)
    silent = await devices.make([(at, 4) for at in living if at <= HOUR], others=living)
    codes = [(at, 4 if at <= HOUR or at % HOUR == 0 else 85) for at in living]
    failing = await devices.make(codes, valid={"max": parse_number("60")})
    assert gaps_of(await devices.read(silent, 0, 5 * HOUR)) == [(65 * MINUTE, 5 * HOUR)]
    assert gaps_of(await devices.read(failing, 0, 5 * HOUR)) == list(pairwise(range(HOUR, 6 * HOUR, HOUR)))


@on_both
async def test_a_door_is_unknown_while_its_logger_is_dead(devices):
    living = [*range(0, 6 * HOUR + 1, 5 * MINUTE), *range(2 * DAY, 3 * DAY, 5 * MINUTE)]
    busy = [(341 * MINUTE + n * 2 * MINUTE + SECOND, n % 2 == 0) for n in range(9)]
    door = await devices.make([(0, False), *busy], others=living)
    days = await devices.read(door, 0, 4 * DAY, DAY)
    assert (gaps_of(days), days.totals()) == ([(6 * HOUR, 2 * DAY), (3 * DAY, 4 * DAY)], [659, None, 86_400, None])
    for start in (DAY, 100 * DAY):
        within = await devices.read(door, start, start + MINUTE)
        assert (gaps_of(within), within.total(), within.before) == ([(start, start + MINUTE)], None, None)


@on_embedded
async def test_a_logger_whose_readings_slip_across_the_minute_is_steady(devices):
    living = [n * MINUTE - SECOND * (n % 6 == 1) for n in [*range(60), *range(300, 360)]]
    door = await devices.make([(0, True)], others=living)
    assert gaps_of(await devices.read(door, 0, 350 * MINUTE)) == [(59 * MINUTE, 300 * MINUTE)]


_BY_CHANCE = list(accumulate(round(HOUR * Random(n).random() ** 4) + SECOND for n in range(150)))


@pytest.mark.parametrize(
    "others",
    [
        pytest.param(_BY_CHANCE, id="on change"),
        pytest.param([at + n * SECOND for at in range(0, 9 * DAY, 3 * HOUR) for n in range(15)], id="in bursts"),
        pytest.param([*range(0, DAY, 5 * MINUTE), *range(DAY, 9 * DAY, HOUR)], id="more slowly"),
        pytest.param([n * MINUTE for n in range(9 * 1440) if Random(n).random() < 0.3], id="what a poll finds changed"),
    ],
)
@on_embedded
async def test_a_door_holds_while_its_logger_sends(devices, others):
    door = await devices.read(await devices.make([(0, True)], others=others), 0, 8 * DAY)
    assert (door.gaps, door.total()) == ([], 8 * 86_400)


@on_embedded
async def test_a_pump_on_a_timer_holds_once_it_stops(devices):
    pump = await devices.make((-n * 4 * MINUTE, n % 2 == 0) for n in range(100))
    assert [(await devices.read(pump, start, DAY)).gaps for start in (-5 * HOUR, -HOUR, 0, HOUR)] == [[]] * 4


@on_embedded
async def test_a_pump_whose_plug_sends_only_while_it_runs_is_off_in_between(devices):
    switched = [(day * DAY + hour * HOUR, hour == 0) for day in range(3) for hour in (0, 2)]
    pump = await devices.make(switched, others=[day * DAY + n * MINUTE for day in range(3) for n in range(1, 120)])
    days = await devices.read(pump, 0, 4 * DAY, DAY)
    assert (days.gaps, days.totals()) == ([], [7200, 7200, 7200, 0])


def silences_one_by_one(heard, changes, now):
    """The rule for a silent device, for readings that each have a minute to themselves."""

    def rhythm_of(waits):
        return sorted(waits)[-4] if len(waits) > 3 else 0

    for place, (since, until) in enumerate(pairwise([*heard, now])):
        before, after = heard[max(place - 20, 0) : place + 1], heard[place + 1 : place + 21]
        every = [b - a for side in (before[-11:], after[:11]) for a, b in pairwise(side)]
        before, after = ([at for at in side if at not in changes] for side in (before, after))
        waits = [b - a for side in (before[-11:], after[:11]) for a, b in pairwise(side)]
        rhythm = rhythm_of(waits)
        is_steady = before and any(
            sum(abs(wait - beat) < 3 * SECOND + beat / 100 for wait in waits) >= 5 for beat in (rhythm, rhythm / 2)
        )
        is_long = until - since > max(3 * rhythm, 3 * rhythm_of(every), HOUR)
        is_off = since in changes[1::2] and (until == now or any(until <= at < until + MINUTE for at in changes))
        if is_steady and since - before[-1] <= 3 * rhythm and is_long and not is_off:
            yield since + rhythm * (until == now), until


@pytest.mark.parametrize("seed", range(3))
@on_embedded
async def test_the_gaps_of_a_door_are_its_loggers_in_every_range(devices, monkeypatch, seed):
    rng = Random(seed)
    heard = [at for at, _ in random_values(rng, "gauge")]
    heard = list({at // MINUTE: at for at in heard + [rng.randrange(heard[-1]) for _ in range(30)]}.values())
    heard.sort()
    changes = sorted({heard[0], *rng.sample(heard, 40)})
    door = await devices.make([(at, n % 2 == 0) for n, at in enumerate(changes)], others=set(heard) - set(changes))
    now = (await devices.replica.view(door)).now_us() - START
    gaps, end = list(silences_one_by_one(heard, changes, now)), heard[-1] + DAY
    assert gaps
    cuts = sorted({heard[0], end, *(rng.choice(gaps)[0] + rng.randrange(-HOUR, HOUR) for _ in range(8))})
    monkeypatch.setattr(reading, "_VALUES_AT_ONCE", 1)
    for since, until in [(heard[0], end), *pairwise(one for one in cuts if one >= heard[0])]:
        expected = [(max(a, since), min(b, until)) for a, b in gaps if a < until and b > since]
        assert gaps_of(await devices.read(door, since, until)) == expected


@on_both
async def test_under_reports_every_a_silent_device_has_gaps_and_a_rare_metric_has_none(devices):
    every, heard = {"reportsEvery": "5m"}, [*range(0, HOUR + 1, 5 * MINUTE), *range(2 * HOUR, DAY, 5 * MINUTE)]
    door = await devices.make([(0, True)], every, heard)
    battery = await devices.make([(hour * HOUR, 90) for hour in range(0, 24, 3)], every, heard)
    for device_id in (door, battery):
        assert gaps_of(await devices.read(device_id, 0, 20 * HOUR)) == [(HOUR, 2 * HOUR)]
    assert (await devices.read(door, 0, 20 * HOUR)).total() == 19 * 3600
    slowed = await devices.make([(at, 4) for at in range(0, DAY, HOUR)], every)
    assert len((await devices.read(slowed, 0, 20 * HOUR)).gaps) == 20


@on_embedded
async def test_means_of_a_direction_go_round_the_circle(devices):
    winds = [350, 10, 90, 270, 200, 250]
    wind = await devices.make([(n * 30 * MINUTE, degrees) for n, degrees in enumerate(winds)], kind="direction")
    hours = await devices.read(wind, 0, 3 * HOUR, HOUR)
    assert hours.means() == hours.time_means() == [0, None, 225]


@on_embedded
async def test_a_false_zero_that_lasts_for_days_counts_nothing_on_any_day(devices):
    values = [(hour * HOUR, 0 if 30 <= hour < 200 else 50_000 + hour) for hour in range(240)]
    meter = await devices.make(values, kind="counter")
    days = [(await devices.read(meter, day * DAY, (day + 1) * DAY)).total() for day in range(10)]
    assert days == [23, 6, 0, 0, 0, 0, 0, 0, 186, 24]


@on_embedded
async def test_false_highs_that_take_turns_with_true_readings_for_days_count_nothing_on_any_day(devices):
    values = [(hour * HOUR, 65_535 if 30 < hour < 200 and hour % 2 else 5000 + hour) for hour in range(240)]
    meter = await devices.make(values, kind="counter")
    days = [(await devices.read(meter, day * DAY, (day + 1) * DAY)).total() for day in range(10)]
    assert days == [23, 23, 24, 24, 24, 24, 24, 24, 25, 24]


@pytest.mark.slow
@pytest.mark.parametrize(
    "name",
    ["daily rain, hourly", "a fixed dose", "a dose that drips", "zeros at night", "a new solar meter that sleeps"],
)
@on_both
async def test_the_days_of_a_meter_that_reads_zero_each_night_add_up_when_read_apart(devices, name):
    readings, used = (HONEST | LYING)[name](Random(0))
    meter = await devices.make(readings, kind="counter")
    apart = [(await devices.read(meter, day * DAY, (day + 3) * DAY, DAY)).totals() for day in range(0, 30, 3)]
    days = (await devices.read(meter, 0, 30 * DAY, DAY)).totals()
    assert ([one for part in apart for one in part], sum(days)) == (days, used)


def random_values(rng, kind):
    """With changes of rhythm and outages, and for a counter with resets, false zeros, jitter and standstill."""
    at, wait, level = 0, 5 * MINUTE, 500_000
    for _ in range(500):
        wait = rng.choice([10 * SECOND, 5 * MINUTE, 2 * HOUR]) if rng.random() < 0.02 else wait
        at += wait * (rng.randint(2, 50) if rng.random() < 0.03 else 1) + rng.randrange(SECOND)
        if kind == "counter":
            level = 0 if rng.random() < 0.005 else level + rng.choice([0, 0, 5, 10, 40])
            yield at, rng.choices([level, 0, max(level - 1, 0), 6_553_500, at % 10**8], [20, 1, 1, 1, 2])[0] / 100
        elif kind == "state":
            level += rng.random() < 0.2
            yield at, level % 2 == 0
        else:
            yield at, rng.randrange(1000) / 10


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["counter", "amount", "rate", "state"])
@on_embedded
async def test_totals_and_gaps_are_the_same_at_every_interval_split_and_order_of_arrival(
    devices, monkeypatch, kind, seed
):
    rng = Random(seed)
    values = list(random_values(rng, kind))
    settings = {"reportsEvery": "1h"} if seed == 2 else {}
    ordered = await devices.make(values, settings, kind=kind, per="1h")
    shuffled = await devices.make(rng.sample(values, len(values)), settings, kind=kind, per="1h")
    start, end = values[0][0], values[-1][0] + DAY
    whole = await devices.read(ordered, start, end)
    total = pytest.approx(whole.total(), rel=1e-12)
    assert whole.gaps
    if kind != "counter":
        ends = [at for at, _ in values[1:]] + [whole.gaps[-1][0] - START]
        in_gap = {since for since, _ in gaps_of(whole)}
        seconds = [0 if at in in_gap else (until - at) / SECOND for (at, _), until in zip(values, ends, strict=True)]
        weights = {"amount": [1] * len(values), "state": seconds, "rate": [one / 3600 for one in seconds]}[kind]
        assert sum(value * weight for (_, value), weight in zip(values, weights, strict=True)) == total

    for interval in (7 * MINUTE, HOUR, DAY, "1w", "1mo", "1y"):
        found = await devices.read(shuffled, start, end, interval)
        assert (sum(filter(None, found.totals())), found.gaps) == (total, whole.gaps)

    cuts = sorted({start, end, *(rng.choice(values)[0] + rng.choice([0, 1, MINUTE]) for _ in range(12))})
    parts = [await devices.read(ordered, *ends) for ends in pairwise(cuts)]
    assert sum(part.total() or 0 for part in parts) == total
    for (since, until), part in zip(pairwise(cuts), parts, strict=True):
        assert gaps_of(part) == [(max(a, since), min(b, until)) for a, b in gaps_of(whole) if a < until and b > since]
        assert (await devices.read(ordered, since, until, weighted=False)).gaps == part.gaps

    view_frames = type(await devices.replica.view(ordered)).frames

    async def in_small_frames(*arguments, **options):
        async for frame in view_frames(*arguments, **options):
            for low in range(0, len(frame), 7):
                yield frame.part(low, min(low + 7, len(frame)))

    monkeypatch.setattr("sensorday.query.device_view.DeviceView.frames", in_small_frames)
    monkeypatch.setattr(reading, "_VALUES_AT_ONCE", 15)
    piecemeal = await devices.read(ordered, start, end, HOUR)
    assert (piecemeal.total(), piecemeal.gaps) == (total, whole.gaps)
    assert piecemeal.held().lengths.tolist() == whole.held().lengths.tolist()
