"""The service's time: the system clock, which is believed from 2020 on."""

import logging
from collections.abc import Callable
from dataclasses import dataclass
from datetime import UTC, datetime
from time import monotonic

import msgspec

from sensorday.core.errors import Unavailable
from sensorday.core.times import CLOCK_TOLERANCE, DAY, HOUR, SECOND, format_time, now_us, to_us
from sensorday.store.layout import STORE
from sensorday.store.ports import Table

log = logging.getLogger(__name__)

_KEY = (STORE, "clock")
_EARLIEST_RIGHT_TIME = to_us(datetime(2020, 1, 1, tzinfo=UTC))
_STEP_LASTS_SECONDS = 3600
# Smaller jumps do not hold expiry back, so the record need not be fresher than this.
_SMALLEST_HELD_JUMP = HOUR
_SAVE_EVERY = HOUR // 2
# While the clock is not set, the true time is taken to be at most this long after the last that the store has seen.
_MAX_DOWNTIME = 400 * DAY
# The clock is looked at every few seconds. A longer pause is a suspended machine, which counts as downtime.
_MAX_ELAPSED_SECONDS = 60


class ClockHistory(msgspec.Struct, frozen=True, array_like=True):
    latest_us: int
    jumps: tuple[tuple[int, int], ...] = ()
    """Where recent jumps ahead landed, and their sizes. Downtime looks the same as a wrong clock, so expiry leaves a
    jump out until the clock has run on for as long as the jump was."""

    @property
    def certain_us(self) -> int:
        return self.latest_us - sum(size for _, size in self.jumps)

    def after(self, elapsed_us: int, shown_us: int) -> "ClockHistory":
        """The history once the clock shows `shown_us`."""
        expected_us, jumps = self.latest_us + elapsed_us, list(self.jumps)
        while jumps and shown_us < jumps[-1][0] - _SMALLEST_HELD_JUMP:  # The jump is being taken back.
            expected_us -= jumps.pop()[1]
        if shown_us > expected_us + _SMALLEST_HELD_JUMP:
            jumps.append((shown_us, shown_us - expected_us))
        # A later jump is no time that the clock has run, so it does not settle an earlier one.
        held: list[tuple[int, int]] = []
        run_to_us = shown_us
        for landed_us, size in reversed(jumps):
            if run_to_us < landed_us + size:
                held.insert(0, (landed_us, size))
                run_to_us -= size
        return ClockHistory(shown_us, tuple(held))


@dataclass(frozen=True, slots=True)
class ClockStep:
    from_us: int
    to_us: int
    noticed: float
    """By `monotonic`."""

    def __str__(self) -> str:
        return (
            f"the service's clock stepped {'back' if self.to_us < self.from_us else 'ahead'} from "
            f"{_to_the_second(self.from_us)} to {_to_the_second(self.to_us)}; check that the server's clock is right"
        )


class ServiceClock:
    """Call it for the time in microseconds. While the system clock is not set, that is the least that it can be."""

    def __init__(self, table: Table, system_clock: Callable[[], int] = now_us) -> None:
        self.is_unset = False
        """The system clock shows a year before 2020."""
        self.step: ClockStep | None = None
        """The latest step of over ten minutes, for an hour after it."""
        self._table = table
        self._system_clock = system_clock
        self._history = ClockHistory(max(system_clock(), _EARLIEST_RIGHT_TIME))
        self._saved: ClockHistory | None = None
        self._observed = monotonic()

    def __call__(self) -> int:
        shown_us = self._system_clock()
        if self.is_unset or abs(shown_us - self._history.latest_us) > CLOCK_TOLERANCE:
            return self._observe(shown_us)
        return shown_us

    def certain(self) -> int:
        """A time that has surely been reached, even if the clock has wrongly jumped ahead. Expiry goes by it."""
        self._observe(self._system_clock())
        return self._history.certain_us

    def future(self) -> int:
        """An arrival from this instant on was recorded while the clock was ahead."""
        return self() + CLOCK_TOLERANCE + self.is_unset * _MAX_DOWNTIME

    @property
    def behind_us(self) -> int:
        """By how much the clock may be slow: nothing, unless it is not set or has just stepped back."""
        if self.is_unset:
            return _MAX_DOWNTIME
        return max(0, self.step.from_us - self.step.to_us) if self.step else 0

    def check(self) -> None:
        """Raises while the system clock is not set."""
        self()
        if self.is_unset:
            raise self.error()

    def error(self) -> Unavailable:
        return Unavailable(
            f"the service's clock shows {_to_the_second(self._system_clock())}, so it takes only readings that bring "
            "their time, and no import; set the server's clock"
        )

    async def load(self, *, trust: bool = False) -> None:
        """`trust` discards the record, so that expiry counts every jump at once."""
        if not trust and (item := await self._table.get(*_KEY)):
            self._history = self._saved = msgspec.json.decode(item["history"], type=ClockHistory)
        self._observe(self._system_clock(), is_start=True)

    async def keep_record(self) -> None:
        """Looks at the clock, and stores its history now and then."""
        self._observe(self._system_clock())
        history, saved = self._history, self._saved
        is_news = not saved or history.jumps != saved.jumps or abs(history.latest_us - saved.latest_us) >= _SAVE_EVERY
        if is_news and not self.is_unset:
            await self._table.put([(*_KEY, {"history": msgspec.json.encode(history).decode()})])
            self._saved = history

    def _observe(self, shown_us: int, *, is_start: bool = False) -> int:
        elapsed, self._observed = monotonic() - self._observed, monotonic()
        elapsed_us = int(min(max(elapsed, 0), _MAX_ELAPSED_SECONDS) * SECOND)
        expected_us = self._history.latest_us + elapsed_us
        was_unset, self.is_unset = self.is_unset, shown_us < _EARLIEST_RIGHT_TIME
        if self.is_unset:
            if not was_unset:
                log.error("%s", self.error())
            self._history = ClockHistory(expected_us, self._history.jumps)
            return expected_us
        # The record tells nothing of how long the service was stopped, or ran without a time.
        may_be_later = is_start or was_unset
        if shown_us < expected_us - CLOCK_TOLERANCE or (shown_us > expected_us + CLOCK_TOLERANCE and not may_be_later):
            self.step = ClockStep(expected_us, shown_us, self._observed)
            log.warning("%s", self.step)
        elif self.step and self._observed - self.step.noticed > _STEP_LASTS_SECONDS:
            self.step = None
        is_first_time = was_unset and not self._saved
        self._history = ClockHistory(shown_us) if is_first_time else self._history.after(elapsed_us, shown_us)
        return shown_us


def _to_the_second(time_us: int) -> str:
    return format_time(time_us - time_us % SECOND)
