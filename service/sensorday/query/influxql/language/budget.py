"""The limits of one request to /query."""

from time import monotonic

from sensorday.core.errors import TooLarge
from sensorday.core.limits import MAX_SERIES_POINTS

MAX_QUERY_BYTES = 256 * 2**10
MAX_TOKENS = 10_000
MAX_STATEMENTS = 100
MAX_DEPTH = 50
MAX_COLUMNS = 4_000
MAX_HELD_VALUES = 5_000_000
MAX_SECONDS = 30
MAX_PATTERN_SECONDS = 1
MAX_PATTERN_OPERATORS = 200


def too_many_points() -> TooLarge:
    return TooLarge(
        f"the answer would have over {MAX_SERIES_POINTS:,} values; "
        "use a shorter range, a longer GROUP BY time(), a LIMIT, or fewer fields and series"
    )


def slow_patterns() -> TooLarge:
    return TooLarge(f"the regular expressions took over {MAX_PATTERN_SECONDS} second; use simpler ones")


class Budget:
    """What the request's statements have used so far. Each method raises `TooLarge` past its limit."""

    def __init__(self) -> None:
        self._until = monotonic() + MAX_SECONDS
        self._answered = 0
        self._held = 0
        self._pattern_seconds = 0.0

    @property
    def values(self) -> int:
        """In memory now: those that are held, and the answer so far."""
        return self._held + self._answered

    def check_time(self) -> None:
        if monotonic() > self._until:
            raise TooLarge(f"the query took over {MAX_SECONDS} seconds; use a shorter range or fewer series")

    def check_room(self, values: int) -> None:
        """Whether the answer can take this many more values."""
        if self._answered + values > MAX_SERIES_POINTS:
            raise too_many_points()

    def answer(self, values: int) -> None:
        self.check_room(values)
        self._answered += values

    def hold(self, values: int) -> None:
        """Counts values that stay in memory until the statement ends. A negative number gives them back."""
        self._held += values
        if self._held > MAX_HELD_VALUES:
            raise TooLarge(
                f"the statement needs over {MAX_HELD_VALUES:,} values in memory; use a shorter range, a LIMIT, "
                "or count, sum, mean, min, max, first, last or spread, which need few"
            )

    def end_statement(self) -> None:
        self._held = 0

    def spend_on_patterns(self, seconds: float) -> None:
        self._pattern_seconds += seconds
        if self._pattern_seconds > MAX_PATTERN_SECONDS:
            raise slow_patterns()
