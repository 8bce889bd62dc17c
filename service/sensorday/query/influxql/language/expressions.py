"""Arithmetic and comparisons over columns."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from sensorday.query.influxql.language.patterns import Pattern
from sensorday.query.influxql.language.points import Array, as_floats, as_objects, is_present, repeated
from sensorday.query.influxql.language.syntax import Call, Expression, Literal, Operation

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
