"""Telling a wrong clock from a right one: the service's own, and a device's."""

import pytest

from sensorday.domain.clock_history import ClockHistory
from sensorday.domain.slow_clocks import SlowClocks
from sensorday.domain.times import DAY, HOUR, MINUTE, SECOND

START = 20_500 * DAY


def after(*steps):
    """The history after steps of (time that passed, what the clock shows from START), and whether it is behind."""
    history = ClockHistory(START)
    for elapsed_us, shown_us in steps:
        history = history.after(elapsed_us, START + shown_us)
    return history, history.latest_us > START + shown_us


@pytest.mark.parametrize(
    ("steps", "is_behind"),
    [
        ([(0, -2 * DAY)], True),
        ([(0, -START)], True),
        ([(0, -13 * MINUTE)], False),
        ([(0, -2 * DAY), (MINUTE, MINUTE)], False),
        ([(0, 3650 * DAY), (2 * DAY, 3652 * DAY), (0, 2 * DAY)], False),
        ([(0, 3650 * DAY), (0, -2 * DAY)], True),
        ([(0, 10 * DAY), (5 * DAY, 15 * DAY), (0, 13 * DAY)], True),
        ([(0, 2 * DAY), (3 * DAY, 5 * DAY), (0, DAY)], True),
    ],
    ids=[
        "two days back",
        "1970",
        "a small step back",
        "set right again",
        "a wrong jump taken back",
        "too far back after a wrong jump",
        "back into the run that followed downtime",
        "back into downtime that is long past",
    ],
)
def test_a_clock_is_behind_unless_it_takes_back_a_jump(steps, is_behind):
    assert after(*steps)[1] == is_behind


def test_a_jump_ahead_is_not_certain_until_the_clock_has_run_as_long():
    assert after((0, 10 * DAY), (9 * DAY, 19 * DAY))[0].certain_us == START + 9 * DAY
    assert after((0, 10 * DAY), (10 * DAY, 20 * DAY))[0].certain_us == START + 20 * DAY


def test_a_second_jump_does_not_make_the_first_certain():
    jumps = (0, 365 * DAY), (DAY, 3650 * DAY), (DAY, 9000 * DAY)
    assert after(*jumps)[0].certain_us == START + 2 * DAY
    assert after(*jumps, (DAY, 3 * DAY)) == (ClockHistory(START + 3 * DAY), False)


@pytest.mark.parametrize(
    ("by_device", "by_service", "is_slow"),
    [(MINUTE, MINUTE + SECOND, True), (HOUR, HOUR, True), (MINUTE, SECOND, False), (0, MINUTE, False), (0, 0, False)],
    ids=["every minute", "every hour", "a backlog", "resends", "quick resends"],
)
def test_a_steady_lag_is_a_slow_clock(by_device, by_service, is_slow):
    clocks = SlowClocks()
    found = [clocks.observe("d", START - 5 * HOUR + n * by_device, START + n * by_service) for n in range(3)]
    assert [bool(reason) for reason in found] == [False, False, is_slow]
    assert not is_slow or "5.0 h behind" in found[2]
