"""A condition on items, evaluated on columns."""

import numpy as np

from sensorday.domain.frames import Frame, Mask, metric_of
from sensorday.storage.conditions import Condition, Not, Test, holds


def matches(condition: Condition, readings: Frame) -> Mask:
    """For each row, whether the condition holds for its item."""
    names = {metric_of(test.attribute) for test in _tests(condition)}
    needed = {key: column for key, column in readings.columns.items() if metric_of(key) in names}
    found = Frame(readings.times, readings.received, needed).attributes()
    attributes = {attribute: (rows, values.tolist()) for attribute, rows, values in found}

    def evaluate(part: Condition) -> Mask:
        if isinstance(part, Not):
            return ~evaluate(part.part)
        if not isinstance(part, Test):
            join = np.logical_and if part.operator == "AND" else np.logical_or
            return np.asarray(join.reduce([evaluate(inner) for inner in part.parts]))
        mask = np.zeros(len(readings), bool)
        if part.attribute in attributes:
            rows, values = attributes[part.attribute]
            verdicts = {value: holds(part, {part.attribute: value}) for value in set(values)}
            mask[rows] = list(map(verdicts.__getitem__, values))
        return mask

    return evaluate(condition)


def _tests(condition: Condition) -> list[Test]:
    if isinstance(condition, Test):
        return [condition]
    parts = [condition.part] if isinstance(condition, Not) else condition.parts
    return [test for part in parts for test in _tests(part)]
