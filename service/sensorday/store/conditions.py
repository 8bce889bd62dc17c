"""Conditions on an item: one tree, evaluated in process or written as a DynamoDB expression."""

import operator
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any

MAX_EXPRESSION_BYTES = 4096
MAX_OPERATORS = 300
_MAX_IN_OPERANDS = 100

_TESTS: dict[str, Callable[..., bool]] = {
    "=": operator.eq,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
    "BETWEEN": lambda value, low, high: low <= value <= high,
    "IN": lambda value, *choices: value in choices,
    "begins_with": str.startswith,
    "contains": operator.contains,
    "attribute_exists": lambda value: True,
}


@dataclass(frozen=True, slots=True)
class Test:
    """False for an absent attribute. The operands have the attribute's type."""

    attribute: str
    operator: str
    operands: tuple[str | int | bool, ...] = ()


@dataclass(frozen=True, slots=True)
class Not:
    part: "Condition"


@dataclass(frozen=True, slots=True)
class Joined:
    operator: str
    parts: tuple["Condition", ...]


Condition = Test | Not | Joined


def exists(attribute: str) -> Condition:
    return Test(attribute, "attribute_exists")


def one_of(attribute: str, choices: Iterable[str | int | bool]) -> Condition | bool:
    listed = tuple(dict.fromkeys(choices))
    if len(listed) <= 2:  # As short as IN, and some servers get IN wrong for false.
        return any_of(Test(attribute, "=", (choice,)) for choice in listed)
    return any_of(
        Test(attribute, "IN", listed[start : start + _MAX_IN_OPERANDS])
        for start in range(0, len(listed), _MAX_IN_OPERANDS)
    )


def negate(part: Condition | bool) -> Condition | bool:
    return not part if isinstance(part, bool) else part.part if isinstance(part, Not) else Not(part)


def all_of(parts: Iterable[Condition | bool]) -> Condition | bool:
    """A boolean stands for a condition that is already decided."""
    return _join("AND", parts, decisive=False)


def any_of(parts: Iterable[Condition | bool]) -> Condition | bool:
    return _join("OR", parts, decisive=True)


def _join(joiner: str, parts: Iterable[Condition | bool], *, decisive: bool) -> Condition | bool:
    open_parts = []
    for part in parts:
        if not isinstance(part, bool):
            open_parts.append(part)
        elif part is decisive:
            return decisive
    return Joined(joiner, tuple(open_parts)) if len(open_parts) > 1 else open_parts[0] if open_parts else not decisive


def count_operators(condition: Condition) -> int:
    """Operators and functions, of which DynamoDB takes `MAX_OPERATORS` in a filter as in an update."""
    if isinstance(condition, Joined):
        return len(condition.parts) - 1 + sum(map(count_operators, condition.parts))
    return 1 + count_operators(condition.part) if isinstance(condition, Not) else 1


def holds(condition: Condition, attributes: Mapping[str, Any]) -> bool:
    if isinstance(condition, Test):
        value = attributes.get(condition.attribute)
        return value is not None and _TESTS[condition.operator](value, *condition.operands)
    if isinstance(condition, Not):
        return not holds(condition.part, attributes)
    return (all if condition.operator == "AND" else any)(holds(part, attributes) for part in condition.parts)


class Expression:
    """Writes DynamoDB expressions. Every name and value goes in as a placeholder, so no text is ever syntax."""

    def __init__(self) -> None:
        self.names: dict[str, str] = {}
        self.values: dict[str, Any] = {}

    def name(self, attribute: str) -> str:
        return self.names.setdefault(attribute, f"#{len(self.names):x}")

    def value(self, value: object) -> str:
        placeholder = f":{len(self.values):x}"
        self.values[placeholder] = value
        return placeholder

    def condition(self, condition: Condition) -> str:
        if isinstance(condition, Not):
            return f"NOT ({self.condition(condition.part)})"
        if isinstance(condition, Joined):
            # DynamoDB refuses doubled parentheses, so only joined parts get them.
            return f" {condition.operator} ".join(
                f"({self.condition(part)})" if isinstance(part, Joined) else self.condition(part)
                for part in condition.parts
            )
        name, operands = self.name(condition.attribute), [self.value(operand) for operand in condition.operands]
        if condition.operator == "BETWEEN":
            return f"{name} BETWEEN {operands[0]} AND {operands[1]}"
        if condition.operator == "IN":
            return f"{name} IN ({','.join(operands)})"
        if condition.operator.islower():
            return f"{condition.operator}({','.join([name, *operands])})"
        return f"{name} {condition.operator} {operands[0]}"
