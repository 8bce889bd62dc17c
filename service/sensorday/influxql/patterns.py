"""Users' regular expressions. RE2 has InfluxDB's syntax and never backtracks, so a match takes linear time."""

from time import thread_time

import re2

from sensorday.domain.errors import Invalid, TooLarge, shown
from sensorday.influxql.budget import Budget

# One match cannot be interrupted. At worst it takes a step for each instruction and character: 0.3 s for this many.
_MAX_STEPS = 50_000_000
_MAX_REMEMBERED = 20_000


class Pattern:
    def __init__(self, source: str, budget: Budget) -> None:
        options = re2.Options()
        options.log_errors, options.never_capture, options.max_mem = False, True, 4 * 2**20
        self._source = source
        self._budget = budget
        self._known: dict[str, bool] = {}
        started = thread_time()
        try:
            self._compiled = re2.compile(source, options)
        except re2.error as error:
            reason = shown(error.args[0].decode(errors="replace"))
            raise Invalid(f"the regular expression {shown(source)} is refused: {reason}; see RE2's syntax") from None
        re2.purge()  # Its cache would keep megabytes for each of 128 patterns.
        self._size: int = self._compiled.programsize
        budget.hold(self._size)
        budget.spend_on_patterns(thread_time() - started)

    def matches(self, text: str) -> bool:
        """Whether the pattern occurs anywhere in `text`."""
        if (found := self._known.get(text)) is None:
            if self._size * len(text) > _MAX_STEPS:
                raise TooLarge(f"the regular expression {shown(self._source)} is too large for such long text; cut it")
            started = thread_time()
            found = self._compiled.search(text.encode()) is not None
            self._budget.spend_on_patterns(thread_time() - started)
            if len(self._known) < _MAX_REMEMBERED:
                self._known[text] = found
        return found
