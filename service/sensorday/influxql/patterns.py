"""Users' regular expressions. RE2 has InfluxDB's syntax and never backtracks, so a match takes linear time."""

import re
from time import thread_time

import re2

from sensorday.domain.errors import Invalid, TooLarge, shown
from sensorday.influxql.budget import MAX_PATTERN_OPERATORS, Budget

# One match cannot be interrupted. At worst it takes a step for each instruction and character: 0.3 s for this many.
_MAX_STEPS = 50_000_000
_MAX_REMEMBERED = 20_000
_ESCAPE_OR_OPERATOR = re.compile(r"\\.|[(\[{?*+]")


class Pattern:
    def __init__(self, source: str, budget: Budget) -> None:
        # Compiling is not linear: classes are spelt out, and optional parts in a row cost the square of their number.
        # Alternatives are cheap, so a list of a whole fleet fits. A counted repetition copies its part many times.
        operators = [found for found in _ESCAPE_OR_OPERATOR.findall(source) if len(found) == 1 or found[1] in "pPDSW"]
        if len(operators) > MAX_PATTERN_OPERATORS:
            raise TooLarge(
                f"a regular expression has over {MAX_PATTERN_OPERATORS} groups, classes and repetitions; use fewer"
            )
        options = re2.Options()
        options.log_errors, options.never_capture = False, True
        options.max_mem = 2**17 if "{" in operators else 2**22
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
