"""The fields of a SELECT as named columns, with `*` spelt out, and refusals of what cannot be answered."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace

from sensorday.core.errors import Invalid, TooLarge
from sensorday.query.influxql.language.aggregates import AGGREGATES, SELECTORS
from sensorday.query.influxql.language.budget import MAX_COLUMNS
from sensorday.query.influxql.language.expressions import ARITHMETIC, MATH, MATH_OF_TWO
from sensorday.query.influxql.language.patterns import Pattern
from sensorday.query.influxql.language.series import FieldType
from sensorday.query.influxql.language.syntax import (
    Call,
    Duration,
    Expression,
    Field,
    Literal,
    Operation,
    Ref,
    Wildcard,
    is_time,
)
from sensorday.query.influxql.language.transforms import DERIVATIVES, TRANSFORMS

OF_ANY_TYPE = ("count", "first", "last", "distinct", "mode", "elapsed")
"""The functions that take text too."""

_WITH_UNIT = (*DERIVATIVES, "elapsed", "integral")
_ALONE = ("distinct", "top", "bottom")


def innermost(call: Call) -> Call:
    """The call that is given the field, such as `mean(x)` in `derivative(mean(x))`."""
    return innermost(call.args[0]) if call.args and isinstance(call.args[0], Call) else call


def leaves(expression: Expression) -> Iterator[Expression]:
    """The names, wildcards and functions that the expression's arithmetic works on."""
    if isinstance(expression, Operation) or (isinstance(expression, Call) and expression.name in MATH):
        for arg in expression.args:
            yield from leaves(arg)
    elif not isinstance(expression, Literal):
        yield expression


def expand(fields: Sequence[Field], types: Mapping[str, FieldType], tag_keys: Collection[str]) -> list[Field]:
    """Replaces each `*` and regular expression by the fields and tags that it stands for."""
    expanded: list[Field] = []
    for field in fields:
        expression = field.expression
        if isinstance(expression, Wildcard | Pattern):
            refs = [Ref(name, "field") for name in types] + [Ref(key, "tag") for key in tag_keys]
            expanded += [Field(ref) for ref in sorted(refs, key=lambda ref: ref.name) if _stands_for(expression, ref)]
        elif isinstance(expression, Call) and (wildcard := wildcard_of(expression)):
            function = innermost(expression).name
            for name in sorted(types):
                fits = function in OF_ANY_TYPE or types[name] == "float"
                fits |= types[name] == "boolean" and function in ("min", "max")
                if fits and _stands_for(wildcard, ref := Ref(name, "field")):
                    expanded.append(Field(applied_to(expression, ref), f"{field.alias or expression.name}_{name}"))
        else:
            expanded.append(field)
        if len(expanded) > MAX_COLUMNS:
            raise TooLarge(f"the statement has over {MAX_COLUMNS:,} columns; name the fields that you need")
    return expanded


def wildcard_of(call: Call) -> Wildcard | Pattern | None:
    first = next(iter(innermost(call).args), None)
    return first if isinstance(first, Wildcard | Pattern) else None


def _stands_for(wildcard: Wildcard | Pattern, ref: Ref) -> bool:
    return wildcard.matches(ref.name) if isinstance(wildcard, Pattern) else wildcard.cast in (None, ref.cast)


def applied_to(call: Call, ref: Ref) -> Call:
    first = call.args[0]
    return replace(call, args=(applied_to(first, ref) if isinstance(first, Call) else ref, *call.args[1:]))


def column_names(fields: Sequence[Field]) -> list[str]:
    """A name that is taken gets `_1`, `_2` and so on. Aliases stay as they are."""
    taken = {field.alias: 1 for field in fields if field.alias}
    names = []
    for field in fields:
        name = base = field.alias or "_".join(_words(field.expression))
        while not field.alias and name in taken:
            name = f"{base}_{taken[base]}"
            taken[base] += 1
        taken.setdefault(name, 1)
        names.append(name)
    return names


def _words(expression: Expression) -> Iterator[str]:
    if isinstance(expression, Ref | Call):
        yield expression.name
    elif isinstance(expression, Operation):
        for arg in expression.args:
            yield from _words(arg)


def check_fields(fields: Sequence[Field], *, has_windows: bool) -> None:
    """Raises `Invalid` unless the fields, as written or expanded, can be answered together."""
    found = []
    for field in fields:
        _check_expression(field.expression, has_windows=has_windows, is_whole=True)
        if not (own := list(leaves(field.expression))):
            raise Invalid("each column must name a field")
        found += own
    calls = [leaf for leaf in found if isinstance(leaf, Call)]
    if has_windows and not calls:
        raise Invalid("GROUP BY time() needs a function such as mean() around each field")
    if len(set(calls)) > 1 and (alone := [call.name for call in calls if call.name in _ALONE]):
        raise Invalid(f"{alone[0]}() cannot be combined with other functions; give it a statement of its own")
    if calls and len(calls) < len(found) and (len(set(calls)) > 1 or calls[0].name not in SELECTORS):
        raise Invalid("mixing functions and plain fields is not supported, except beside one selector such as last()")


def _check_expression(expression: Expression, *, has_windows: bool, is_whole: bool = False) -> None:
    if isinstance(expression, Call) and expression.name not in MATH:
        _check_call(expression, has_windows=has_windows)
        if not is_whole and wildcard_of(expression):
            raise Invalid("arithmetic on * or a regular expression is not supported; name the fields")
    elif isinstance(expression, Call | Operation):
        if isinstance(expression, Operation) and expression.operator not in ARITHMETIC:
            raise Invalid(f"{expression.operator} is not supported in SELECT; move the test to WHERE")
        if isinstance(expression, Call) and len(expression.args) != (count := 1 + (expression.name in MATH_OF_TWO)):
            raise Invalid(f"{expression.name}() takes {'one argument' if count == 1 else 'two arguments'}")
        for arg in expression.args:
            _check_expression(arg, has_windows=has_windows, is_whole=is_whole and isinstance(expression, Call))
    elif isinstance(expression, Wildcard | Pattern):
        if not is_whole:
            raise Invalid("arithmetic on * or a regular expression is not supported; name the fields")
    elif isinstance(expression, Duration) or is_time(expression):
        raise Invalid("arithmetic on times and durations is not supported in SELECT; use elapsed()")
    elif isinstance(expression, Literal) and isinstance(expression.value, str | bool):
        raise Invalid("text and booleans are not supported in SELECT; put a field's name in double quotes")


def _check_call(call: Call, *, has_windows: bool) -> None:
    name = call.name
    if name not in AGGREGATES and name not in TRANSFORMS:
        raise Invalid(f"the function {name}() is not supported; use one of {', '.join([*AGGREGATES, *TRANSFORMS])}")
    _check_options(name, call.args[1:])
    first = next(iter(call.args), None)
    if isinstance(first, Call) and first.name not in MATH:
        _check_call(first, has_windows=has_windows)
        if name in TRANSFORMS and first.name not in _ALONE:
            if not has_windows:
                raise Invalid(f"{name}() of another function needs GROUP BY time()")
        elif (name, first.name) != ("count", "distinct"):
            raise Invalid(f"{name}() of {first.name}() is not supported; use a subquery")
    elif not isinstance(first, Ref | Wildcard | Pattern) or is_time(first):
        raise Invalid(f"{name}() takes a field; do arithmetic outside it, or in a subquery")
    elif name in TRANSFORMS and has_windows:
        raise Invalid(f"with GROUP BY time(), {name}() needs a function inside it, as in {name}(mean(x))")


def _check_options(name: str, options: tuple[Expression, ...]) -> None:
    match options:
        case (Duration(ns),) if name in _WITH_UNIT and ns > 0:
            return
        case (Literal(int(number) | float(number)),) if name == "percentile" and 0 <= number <= 100:
            return
        case (Literal(int(count)),) if name in ("top", "bottom", "moving_average") and count > (
            name == "moving_average"
        ):
            return
    if name in ("top", "bottom"):
        raise Invalid(f"{name}() takes a field and a count; tags as its arguments are not supported")
    if name in ("percentile", "moving_average"):
        raise Invalid(f"{name}() takes a field and {'a number from 0 to 100' if name[0] == 'p' else 'a count above 1'}")
    if options:
        raise Invalid(f"{name}() takes a field" + (" and a duration above 0" if name in _WITH_UNIT else " alone"))
