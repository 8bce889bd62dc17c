"""The SHOW statements."""

from collections.abc import Collection, Iterable, Iterator, Sequence

import numpy as np

from sensorday.query.influxql.language.budget import Budget
from sensorday.query.influxql.language.expressions import for_series
from sensorday.query.influxql.language.patterns import Pattern
from sensorday.query.influxql.language.series import (
    ALL_DATABASES,
    DEFAULT_POLICY,
    Series,
    by_measurement,
    field_types,
    split_bucket,
)
from sensorday.query.influxql.language.syntax import Expression, Operation, Ref, Show, kept_by, walk
from sensorday.query.influxql.language.tables import AnswerTable

_POLICY_COLUMNS = ["name", "duration", "shardGroupDuration", "replicaN", "default"]
_MEASUREMENT_ESCAPES, _TAG_ESCAPES = ({ord(mark): "\\" + mark for mark in marks} for marks in (", ", ", ="))


def matching(series: Sequence[Series], condition: Expression | None, budget: Budget) -> list[Series]:
    """The series whose tags pass. As in InfluxDB, a test of a field is ignored: Grafana's builder sends its panel's."""
    fields = {name: field_types(members).keys() for name, members in by_measurement(series).items() if condition}
    found = []
    for one in series:
        budget.check_time()
        if condition is None or _passes(condition, one, fields[one.measurement]):
            found.append(one)
    return found


def _passes(condition: Expression, series: Series, fields: Collection[str]) -> bool:
    assert isinstance(condition, Operation)
    if condition.operator in ("AND", "OR"):
        return (all if condition.operator == "AND" else any)(_passes(part, series, fields) for part in condition.args)
    refs = (part for part in walk(condition) if isinstance(part, Ref) and part.cast != "tag")
    tests_field = any(ref.cast or (ref.name in fields and ref.name not in series.tags) for ref in refs)
    return tests_field or for_series(condition, series, ()) is True


def show(statement: Show, series: Sequence[Series], budget: Budget) -> Iterator[AnswerTable]:
    """`series` are those that the statement's FROM and WHERE have chosen."""
    for name, column_names, rows in _listings(statement, series):
        # Grafana offers the first policy, so that is the default one.
        ordered = sorted(set(rows), key=lambda row: (row[-1] is not True, row))
        if kept := ordered[kept_by(statement.offset, statement.limit)]:
            budget.answer(len(kept) * len(column_names))
            yield AnswerTable(name, {}, column_names, [np.array(column, object) for column in zip(*kept, strict=True)])


def _listings(
    statement: Show, series: Sequence[Series]
) -> Iterator[tuple[str | None, list[str], Iterable[tuple[str | int, ...]]]]:
    buckets = (split_bucket(one.bucket) for one in series if one.bucket and not one.hides_bucket)
    match statement.subject:
        case "DATABASES":
            yield "databases", ["name"], [(ALL_DATABASES,), *((database,) for database, _ in buckets)]
        case "RETENTION POLICIES":
            policies = {DEFAULT_POLICY, *(policy for _, policy in buckets)}
            yield None, _POLICY_COLUMNS, [(name, "0s", "168h0m0s", 1, name == DEFAULT_POLICY) for name in policies]
        case "MEASUREMENTS":
            yield "measurements", ["name"], ((one.measurement,) for one in series)
        case "SERIES":
            yield None, ["key"], ((_series_key(one),) for one in series)
        case subject:
            # A dashboard's list of hosts must not gain every device that has no such tag.
            written = {key for one in series for key in one.tags}
            for name, members in by_measurement(series).items():
                if subject == "FIELD KEYS":
                    yield name, ["fieldKey", "fieldType"], field_types(members).items()
                elif statement.key is None:
                    yield name, ["tagKey"], ((key,) for one in members for key in one.tags)
                else:
                    tags = ((one, key) for one in members for key in _chosen_keys(one, *statement.key))
                    pairs = ((key, one.tag(key)) for one, key in tags if key in one.tags or key not in written)
                    yield name, ["key", "value"], (pair for pair in pairs if pair[1])


def _chosen_keys(series: Series, keys: tuple[str, ...] | Pattern, negated: bool) -> Iterable[str]:
    if isinstance(keys, Pattern):
        return [key for key in series.tags if keys.matches(key) != negated]
    return series.tags.keys() - keys if negated else keys


def _series_key(series: Series) -> str:
    tags = (
        f"{key.translate(_TAG_ESCAPES)}={value.translate(_TAG_ESCAPES)}"
        for key, value in sorted(series.tags.items())
        if value
    )
    return ",".join([series.measurement.translate(_MEASUREMENT_ESCAPES), *tags])
