"""The service's time: the system clock, unless that is behind what the store has seen."""

import logging
from collections.abc import Callable
from time import monotonic

import msgspec

from sensorday.domain.clock_history import EARLIEST_RIGHT_TIME, STEP_TOLERANCE, ClockHistory
from sensorday.domain.errors import Unavailable
from sensorday.domain.times import CLOCK_TOLERANCE, LATEST, MINUTE, SECOND, format_time, now_us
from sensorday.storage.layout import STORE
from sensorday.storage.ports import Table

log = logging.getLogger(__name__)

_KEY = (STORE, "clock")
_SAVE_EVERY = 10 * MINUTE
# The clock is looked at every few seconds. A longer pause is a suspended machine, which counts as downtime.
_MAX_ELAPSED_SECONDS = 60


class ServiceClock:
    """Call it for the time in microseconds. While the system clock is behind, that is the least that it can be."""

    def __init__(self, table: Table, system_clock: Callable[[], int] = now_us) -> None:
        self._table = table
        self._system_clock = system_clock
        self._history = self._saved = ClockHistory(system_clock())
        self._observed = monotonic()
        self.is_behind = False

    def __call__(self) -> int:
        shown_us = self._system_clock()
        if self.is_behind or abs(shown_us - self._history.latest_us) > STEP_TOLERANCE:
            return self._observe(shown_us)
        return shown_us

    def certain(self) -> int:
        """A time that has surely been reached, even if the clock has wrongly jumped ahead. Expiry goes by it."""
        self._observe(self._system_clock())
        return self._history.certain_us

    def future(self) -> int:
        """An arrival from this instant on was recorded while the clock was wrongly ahead."""
        now_us = self()
        return LATEST if self.is_behind else now_us + CLOCK_TOLERANCE

    def check(self) -> None:
        """Raises while the system clock is behind."""
        self()
        if self.is_behind:
            raise self.error()

    def error(self) -> Unavailable:
        return Unavailable(
            f"the service's clock shows {_to_the_second(self._system_clock())}, and its store has seen "
            f"{_to_the_second(self._history.latest_us)}, so it takes only readings that bring their time, "
            "and no import; "
            "set the server's clock, or if it is right, restart with `sensorday serve --trust-clock`"
        )

    async def load(self, newest_reading_us: int | None, *, trust: bool = False) -> None:
        """A store without a record of the clock is judged by its newest reading. `trust` discards the record."""
        shown_us = self._system_clock()
        item = None if trust else await self._table.get(*_KEY)
        if item:
            self._history = msgspec.json.decode(item["history"], type=ClockHistory)
        else:
            self._history = ClockHistory(max(EARLIEST_RIGHT_TIME, shown_us, 0 if trust else newest_reading_us or 0))
        self._saved = self._history if item else ClockHistory(0)
        self._observe(shown_us)

    async def keep_record(self) -> None:
        """Looks at the clock, and stores its history now and then."""
        self._observe(self._system_clock())
        history, saved = self._history, self._saved
        if history.jumps != saved.jumps or abs(history.latest_us - saved.latest_us) >= _SAVE_EVERY:
            await self._table.put([(*_KEY, {"history": msgspec.json.encode(history).decode()})])
            self._saved = history

    def _observe(self, shown_us: int) -> int:
        elapsed, self._observed = monotonic() - self._observed, monotonic()
        self._history = self._history.after(int(min(max(elapsed, 0), _MAX_ELAPSED_SECONDS) * SECOND), shown_us)
        was_behind, self.is_behind = self.is_behind, self._history.latest_us > shown_us
        if self.is_behind and not was_behind:
            log.error("%s", self.error())
        elif was_behind and not self.is_behind:
            log.warning("the service's clock is no longer behind")
        return self._history.latest_us


def _to_the_second(time_us: int) -> str:
    return format_time(time_us - time_us % SECOND)
