"""Arithmetic and comparisons over columns, and a WHERE clause as its time range, tests of tags and tests of fields."""

import operator
import re
from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import UTC, datetime, tzinfo
from typing import Any

import numpy as np

from sensorday.core.errors import Invalid, shown
from sensorday.core.ranges import TimeRange
from sensorday.core.times import to_us
from sensorday.query.influxql.language.patterns import Pattern
from sensorday.query.influxql.language.points import Array, as_floats, as_objects, is_present, repeated
from sensorday.query.influxql.language.series import Series
from sensorday.query.influxql.language.syntax import Call, Duration, Expression, Literal, Operation, Ref, is_time, walk

COMPARISONS: dict[str, Callable[[Any, Any], Any]] = {
    "=": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
MATCHES = ("=~", "!~")
ARITHMETIC: dict[str, Callable[..., Array]] = {
    "+": np.add,
    "-": np.subtract,
    "*": np.multiply,
    # InfluxDB divides by zero to zero.
    "/": lambda left, right: np.where((right == 0) & (left == left), 0.0, left / right),
    "%": np.fmod,
}
MATH: dict[str, Callable[..., Array]] = {
    **{name: getattr(np, name) for name in ("abs", "ceil", "floor", "sqrt", "exp", "log2", "log10")},
    **{name: getattr(np, name) for name in ("sin", "cos", "tan")},
    **{"a" + name: getattr(np, "arc" + name) for name in ("sin", "cos", "tan", "tan2")},
    "ln": np.log,
    "log": lambda value, base: np.log(value) / np.log(base),
    "pow": lambda base, power: np.where(np.isnan(base) | np.isnan(power), np.nan, np.power(base, power)),
    # Halves go away from zero, where numpy's go to the even neighbour.
    "round": lambda value: np.trunc(value) + np.trunc(2 * (value - np.trunc(value))),
}
MATH_OF_TWO = ("atan2", "log", "pow")

Lookup = Callable[[Expression], Array]
"""Gives the column of a name, or of a function that is not in `MATH`."""

# The years 1684 to 2255: inside int64, with room for the windows at either end.
EARLIEST_NS, LATEST_NS = -9 * 10**18, 9 * 10**18

_TIME = re.compile(r"(\d{4}-\d\d-\d\d)(?:[T ](\d\d:\d\d:\d\d)(?:\.(\d{1,9}))?(Z|[+-]\d\d:\d\d)?)?", re.ASCII)
_MIRRORED = {"<": ">", "<=": ">=", ">": "<", ">=": "<="}


def evaluate(expression: Expression, lookup: Lookup, length: int) -> Array:
    if isinstance(expression, Literal):
        value = expression.value
        return repeated(float(value) if type(value) is int and abs(value) <= 2**53 else value, length)
    if isinstance(expression, Operation):
        function = ARITHMETIC[expression.operator]
    elif isinstance(expression, Call) and expression.name in MATH:
        function = MATH[expression.name]
    else:
        return lookup(expression)
    args = [as_floats(evaluate(arg, lookup, length)) for arg in expression.args]
    with np.errstate(all="ignore"):
        return function(*args)


def holds(condition: Expression, lookup: Lookup, length: int) -> Array:
    """For each point, whether it passes. No comparison holds for null, or between values of different types."""
    assert isinstance(condition, Operation)
    if condition.operator in ("AND", "OR"):
        combine = np.logical_and if condition.operator == "AND" else np.logical_or
        passed = holds(condition.args[0], lookup, length)
        for part in condition.args[1:]:
            passed = combine(passed, holds(part, lookup, length))
        return passed
    left, other = evaluate(condition.args[0], lookup, length), condition.args[1]
    if isinstance(other, Pattern):
        return np.array([compare(condition.operator, value, other) for value in left], bool)
    right = evaluate(other, lookup, length)
    if isinstance(other, Literal) and condition.operator in ("=", "!=") and _all_of_type(left, type(other.value)):
        return np.asarray(COMPARISONS[condition.operator](left, other.value) & is_present(left))
    if left.dtype != object and right.dtype != object:
        return np.asarray(COMPARISONS[condition.operator](left, right) & is_present(left) & is_present(right))
    pairs = zip(as_objects(left), as_objects(right), strict=True)
    return np.array([compare(condition.operator, *pair) for pair in pairs], bool)


def _all_of_type(values: Array, wanted: type) -> bool:
    return values.dtype == object and set(map(type, values)) <= {wanted, type(None)}


def compare(sign: str, left: object, right: object) -> bool:
    if isinstance(right, Pattern):
        return isinstance(left, str) and right.matches(left) == (sign == "=~")
    if type(left) in (int, float) and type(right) in (int, float):
        return bool(COMPARISONS[sign](left, right))
    return left is not None and type(left) is type(right) and sign in ("=", "!=") and (left == right) == (sign == "=")


@dataclass(frozen=True, slots=True)
class Bounds:
    """Both ends are included."""

    start_ns: int = EARLIEST_NS
    end_ns: int = LATEST_NS

    def __and__(self, other: "Bounds") -> "Bounds":
        return Bounds(max(self.start_ns, other.start_ns), min(self.end_ns, other.end_ns))

    def span(self) -> TimeRange:
        start_us = -(-self.start_ns // 1000)
        return TimeRange(start_us, max(start_us, self.end_ns // 1000 + 1), UTC)


ALL_TIME = Bounds()


def split_time(condition: Expression | None, now_ns: int, zone: tzinfo | None) -> tuple[Bounds, Expression | None]:
    """The time range, and the checked rest of the condition.

    As in InfluxDB, the range of `a OR b AND time > x` holds for `a` too. Grafana's query builder relies on that.
    """
    if condition is None:
        return ALL_TIME, None
    if not isinstance(condition, Operation) or condition.operator in ARITHMETIC:
        raise Invalid("a condition must be a comparison, such as \"device\" = 'gh-1'")
    if condition.operator in ("AND", "OR"):
        parts = [split_time(arg, now_ns, zone) for arg in condition.args]
        rest = tuple(part for _, part in parts if part is not None)
        ranges = {bounds for bounds, _ in parts} - {ALL_TIME}
        if condition.operator == "OR" and (len(ranges) > 1 or len(rest) < len(parts)):
            raise Invalid("OR with a time range is not supported; use AND, or a statement for each range")
        bounds = ALL_TIME
        for one in ranges:
            bounds &= one
        return bounds, Operation(condition.operator, rest) if len(rest) > 1 else next(iter(rest), None)
    sign, (left, right) = condition.operator, condition.args
    if is_time(right):
        sign, left, right = _MIRRORED.get(sign, sign), right, left
    if is_time(left):
        return _bounds(sign, instant(right, now_ns, zone)), None
    for side in (left,) if sign in MATCHES else (left, right):
        _check_operand(side)
    if sign in _MIRRORED and any(isinstance(side, Literal) and type(side.value) is str for side in (left, right)):
        raise Invalid(f"{sign} is not supported for text; use =, != or =~, or write a number without quotes")
    return ALL_TIME, condition


def _bounds(sign: str, time_ns: int) -> Bounds:
    if sign not in ("=", *_MIRRORED):
        raise Invalid(f"time {sign} is not supported; use =, <, <=, > or >=")
    time_ns = min(max(time_ns, EARLIEST_NS - 1), LATEST_NS + 1)
    start_ns = EARLIEST_NS if sign[0] == "<" else time_ns + (sign == ">")
    return Bounds(start_ns, LATEST_NS if sign[0] == ">" else time_ns - (sign == "<")) & ALL_TIME


def _check_operand(operand: Expression) -> None:
    for part in walk(operand):
        if isinstance(part, Call):
            if part.name not in MATH or len(part.args) != 1 + (part.name in MATH_OF_TWO):
                raise Invalid(f"{part.name}() is not supported there in WHERE; test its result in an outer SELECT")
        elif is_time(part):
            raise Invalid("arithmetic on time is not supported; put time alone on one side of the comparison")
        elif not (isinstance(part, Ref | Literal) or (isinstance(part, Operation) and part.operator in ARITHMETIC)):
            raise Invalid("only fields, tags, text, numbers and arithmetic can be compared; =~ takes a /pattern/")


def instant(expression: Expression, now_ns: int, zone: tzinfo | None) -> int:
    match expression:
        case Call("now", ()):
            return now_ns
        case Duration(ns):
            return ns
        case Literal(str(text)):
            return _parse_time(text, zone)
        case Literal(int(number) | float(number)) if not isinstance(number, bool) and abs(number) < 1e40:
            return int(number)
        case Operation("+" | "-" as sign, (left, right)):
            return instant(left, now_ns, zone) + instant(right, now_ns, zone) * (1 if sign == "+" else -1)
        case Operation("*", (Duration(ns), Literal(int(times))) | (Literal(int(times)), Duration(ns))):
            return ns * times
    raise Invalid("that time is not supported; write it like now() - 6h, '2026-03-01T09:30:00Z' or 1772357400s")


def _parse_time(text: str, zone: tzinfo | None) -> int:
    try:
        if parts := _TIME.fullmatch(text):
            moment = datetime.fromisoformat(f"{parts[1]}T{parts[2] or '00:00'}{parts[4] or ''}")
            whole_us = to_us(moment if moment.tzinfo else moment.replace(tzinfo=zone or UTC))
            return whole_us * 1000 + int((parts[3] or "").ljust(9, "0"))
    except ValueError:
        pass
    raise Invalid(f"{shown(text)} is not a time; write it like '2026-03-01T09:30:00Z'")


def for_series(condition: Expression | None, series: Series, measurement_fields: Collection[str]) -> Expression | bool:
    """Whether the series' tags decide the condition, or else what remains to be tested on each of its points."""
    if condition is None:
        return True
    assert isinstance(condition, Operation)
    if condition.operator in ("AND", "OR"):
        decisive, open_parts = condition.operator == "OR", []
        for arg in condition.args:
            part = for_series(arg, series, measurement_fields)
            if part is decisive:
                return decisive
            if not isinstance(part, bool):
                open_parts.append(part)
        return Operation(condition.operator, tuple(open_parts)) if open_parts else not decisive
    sides: list[object] = []
    for side in condition.args:
        if isinstance(side, Ref) and not series.has_field(side):
            sides.append(series.constant(side, measurement_fields))
        elif isinstance(side, Literal | Pattern):
            sides.append(side.value if isinstance(side, Literal) else side)
        else:
            return condition
    return compare(condition.operator, *sides)
