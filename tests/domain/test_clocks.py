"""Telling a wrong clock from a right one: the service's own, and a device's."""

import pytest

from sensorday.core.times import DAY, HOUR, MINUTE, SECOND
from sensorday.ingest.device_warnings import SlowClocks
from sensorday.store.clock import ClockHistory, ServiceClock

START = 20_500 * DAY


def after(*steps):
    """The history after steps of (time that passed, what the clock shows from START)."""
    history = ClockHistory(START)
    for elapsed_us, shown_us in steps:
        history = history.after(elapsed_us, START + shown_us)
    return history


@pytest.mark.parametrize(
    ("steps", "certain_us"),
    [
        ([(0, -2 * DAY)], -2 * DAY),
        ([(0, 10 * DAY), (9 * DAY, 19 * DAY)], 9 * DAY),
        ([(0, 10 * DAY), (10 * DAY, 20 * DAY)], 20 * DAY),
        ([(0, 3650 * DAY), (2 * DAY, 3652 * DAY), (0, 2 * DAY)], 2 * DAY),
        ([(0, 3650 * DAY), (0, 1000 * DAY)], 0),
        ([(0, 365 * DAY), (DAY, 3650 * DAY), (DAY, 9000 * DAY)], 2 * DAY),
        ([(0, 365 * DAY), (DAY, 3650 * DAY), (DAY, 9000 * DAY), (DAY, 3 * DAY)], 3 * DAY),
    ],
    ids=[
        "a step back",
        "a jump ahead",
        "a jump that the clock has outrun",
        "a jump taken back",
        "a jump partly taken back",
        "a second jump does not settle the first",
        "several jumps taken back",
    ],
)
def test_expiry_leaves_out_a_jump_ahead_until_the_clock_has_run_as_long(steps, certain_us):
    assert after(*steps).certain_us == START + certain_us


def test_a_step_is_reported_for_an_hour(monkeypatch):
    seconds, offset_us = 0, 0
    monkeypatch.setattr("sensorday.store.clock.monotonic", lambda: seconds)
    clock = ServiceClock(None, lambda: START + seconds * SECOND + offset_us)
    offset_us, behind = -2 * HOUR, []
    for seconds in range(0, 3700, 10):
        assert clock.certain() == clock() == START + seconds * SECOND + offset_us
        behind.append(clock.behind_us)
    assert behind == [2 * HOUR] * 361 + [0] * 9


def test_a_first_start_without_a_time_does_not_hold_expiry_back():
    shown = [0]
    clock = ServiceClock(None, lambda: shown[-1])
    assert (clock() > 0, clock.is_unset) == (True, True)
    shown.append(START)
    assert (clock.certain(), clock.is_unset, clock.step) == (START, False, None)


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
