"""Users' regular expressions, in InfluxDB's syntax, which is RE2's.

They run on the `regex` package, which has wheels for every platform. It backtracks, but unlike `re` it stops at a
timeout and lets other threads run meanwhile.
"""

import re
from time import thread_time

import regex

from sensorday.core.errors import Invalid, TooLarge, shown
from sensorday.query.influxql.language.budget import MAX_PATTERN_OPERATORS, MAX_PATTERN_SECONDS, Budget, slow_patterns

# Compiling spells out each counted repetition, and cannot be interrupted.
_MAX_REPEATED_CHARS = 10_000
_MAX_REMEMBERED = 20_000
# `regex` prepares a run of plain characters in cubic time, holding the interpreter. \K ends a run and matches nothing.
_MAX_RUN_CHARS = 64
_ESCAPE = r"\\[pPx]\{[^{}]*+\} | \\x.. | \\[pP]. | \\0[0-7]{0,2} | \\."
_TOKEN = re.compile(
    rf"""(?P<escape>{_ESCAPE}) | (?P<flags>\(\?[-ims]++\))
    | (?P<set>\[\^?+\]?+(?:\[:\^?\w++:\]|\\.|[^\]])*+\]?) | (?P<open>\((?:\?[-ims]*+:|\?P?<\w++>|[?*])?)
    | (?P<count>\{{[0-9]{{1,9}}(?:,[0-9]{{0,9}})?\}}) | (?P<repeat>[?*+])
    | [^\\\[()?*+{{|]{{1,{_MAX_RUN_CHARS}}} | .""",
    re.VERBOSE | re.DOTALL,
)
_QUOTED = re.compile(r"\\Q(.*?)(?:\\E|\Z)|\\.", re.DOTALL)
_ESCAPES = re.compile(_ESCAPE, re.VERBOSE | re.DOTALL)
# Where RE2 means something else by the same signs. Its \d, \s, \w and \b know ASCII alone.
_IN_SETS = {r"\d": "0-9", r"\s": r"\t\n\f\r ", r"\w": "0-9A-Z_a-z"}
_OUTSIDE_SETS = {f"\\{letter}": f"(?a:\\{letter})" for letter in "dDsSwWbB"} | {"{": r"\{", r"\z": r"\Z"}
_CLASSES = frozenset({r"\p", r"\d", r"\s", r"\w", r"\b"})
_BACKREFERENCE = re.compile(r"\\[1-9gk]")


class Pattern:
    def __init__(self, source: str, budget: Budget) -> None:
        self._budget = budget
        self._known: dict[str, bool] = {}
        started = thread_time()
        try:
            translated, size = _translate(source)
            self._compiled = regex.compile(translated, cache_pattern=False)
        except (regex.error, RecursionError) as error:
            reason = shown(getattr(error, "msg", "its groups are nested too deeply"))
            raise Invalid(f"the regular expression {shown(source)} is refused: {reason}; see RE2's syntax") from None
        budget.hold(size)
        budget.spend_on_patterns(thread_time() - started)

    def matches(self, text: str) -> bool:
        """Whether the pattern occurs anywhere in `text`."""
        if (found := self._known.get(text)) is None:
            started = thread_time()
            try:
                found = self._compiled.search(text, concurrent=True, timeout=MAX_PATTERN_SECONDS) is not None
            except TimeoutError:
                raise slow_patterns() from None
            self._budget.spend_on_patterns(thread_time() - started)
            if len(self._known) < _MAX_REMEMBERED:
                self._known[text] = found
        return found


def _translate(source: str) -> tuple[str, int]:
    """The pattern in the syntax of `regex`, and its size with the counted repetitions spelt out."""
    parts, group_sizes = [], [0]
    last_size = operators = run = 0
    unquoted = _QUOTED.sub(lambda found: found[0] if found[1] is None else re.escape(found[1]), source)
    for token in _TOKEN.finditer(unquoted):
        kind, text = token.lastgroup, token[0]
        if text in ("(?", "(*") or _BACKREFERENCE.fullmatch(text):
            raise regex.error("lookarounds, backreferences and flags other than i, m and s are not supported")
        operators += kind in ("set", "open", "count", "repeat") or text[:2].lower() in _CLASSES
        if kind == "open":
            group_sizes.append(0)
        elif text == ")" and len(group_sizes) > 1:
            last_size = group_sizes.pop() + 1
            group_sizes[-1] += last_size
        elif kind in ("count", "repeat"):
            copies = max(1, *map(int, re.findall("[0-9]+", text + "1"))) + (text == "+" or text.endswith(",}"))
            group_sizes[-1] += last_size * (copies - 1)
            last_size *= copies
        elif kind != "flags":
            last_size = len(text) // 8 + 1 if kind == "set" else 1
            group_sizes[-1] += last_size if kind else len(text)
        if operators > MAX_PATTERN_OPERATORS:
            raise TooLarge(
                f"a regular expression has over {MAX_PATTERN_OPERATORS} groups, classes and repetitions; use fewer"
            )
        if sum(group_sizes) > 2 * len(source) + _MAX_REPEATED_CHARS:
            raise TooLarge(f"the regular expression {shown(source)} is too large; use smaller counts in {{}}")
        run = 0 if text == "|" else run + len(text)
        if kind == "open" or (run > _MAX_RUN_CHARS and kind not in ("count", "repeat")):
            parts.append(r"\K")
            run = len(text)
        parts.append(_OUTSIDE_SETS.get(text) or _ESCAPES.sub(_translate_escape, text))
    return "".join(parts), sum(group_sizes)


def _translate_escape(escape: re.Match[str]) -> str:
    if code := re.fullmatch(r"\\x\{([0-9a-fA-F]{1,6})\}", escape[0]):
        return rf"\U{code[1]:0>8}"
    return _IN_SETS.get(escape[0], escape[0])
