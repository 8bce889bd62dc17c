"""What the service's clock has shown, by which a wrong reading of it can be told from a right one."""

from datetime import UTC, datetime

import msgspec

from sensorday.domain.times import HOUR, to_us

STEP_TOLERANCE = HOUR
"""Smaller steps are believed at once. A board without a battery clock restarts from a time that it saves hourly."""

EARLIEST_RIGHT_TIME = to_us(datetime(2020, 1, 1, tzinfo=UTC))


class ClockHistory(msgspec.Struct, frozen=True, array_like=True):
    latest_us: int = EARLIEST_RIGHT_TIME
    """The last believable time, moved on by the time that has passed since."""
    jumps: tuple[tuple[int, int], ...] = ()
    """Where recent jumps ahead landed, and their sizes. Downtime looks the same as a wrong clock, so a jump stays in
    doubt until the clock has run on for as long as the jump was."""

    @property
    def certain_us(self) -> int:
        """A time that has surely been reached, even if every jump in doubt was wrong."""
        return self.latest_us - sum(size for _, size in self.jumps)

    def after(self, elapsed_us: int, shown_us: int) -> "ClockHistory":
        """The history once the clock shows `shown_us`. If `latest_us` is then later than that, the clock is behind."""
        expected_us, jumps = self.latest_us + elapsed_us, list(self.jumps)
        while jumps and shown_us < jumps[-1][0] - STEP_TOLERANCE:  # The jump is being taken back.
            expected_us -= jumps.pop()[1]
        if shown_us < expected_us - STEP_TOLERANCE:
            return ClockHistory(self.latest_us + elapsed_us, self.jumps)
        if shown_us > expected_us + STEP_TOLERANCE:
            jumps.append((shown_us, shown_us - expected_us))
        # A later jump is no time that the clock has run, so it does not settle an earlier one.
        in_doubt: list[tuple[int, int]] = []
        run_to_us = shown_us
        for landed_us, size in reversed(jumps):
            if run_to_us < landed_us + size:
                in_doubt.insert(0, (landed_us, size))
                run_to_us -= size
        return ClockHistory(shown_us, tuple(in_doubt))
