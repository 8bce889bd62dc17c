"""SELECT … FROM (SELECT …): the inner answer is the outer statement's series."""

from collections.abc import Hashable, Iterable
from dataclasses import replace

import numpy as np

from sensorday.core.errors import Invalid
from sensorday.query.influxql.language.budget import Budget
from sensorday.query.influxql.language.columns import applied_to, leaves, wildcard_of
from sensorday.query.influxql.language.conditions import Bounds
from sensorday.query.influxql.language.plan import Plan
from sensorday.query.influxql.language.points import Array, Points, as_objects, is_present
from sensorday.query.influxql.language.scan import Scan
from sensorday.query.influxql.language.series import FieldType, Series, StoredField
from sensorday.query.influxql.language.syntax import Call, Field, Ref, Select, Wildcard
from sensorday.query.influxql.language.tables import AnswerTable
from sensorday.query.influxql.language.transforms import TRANSFORMS


def inner_select(outer: Select) -> Select:
    """The subquery, with the tags, zone and order of the outer statement, and its windows if it has none."""
    inner = outer.subquery
    assert inner is not None
    if inner.descending and not outer.descending:
        raise Invalid("a subquery must be ordered as the statement around it; add ORDER BY time DESC there too")
    calls = [leaf for field in inner.fields for leaf in leaves(field.expression) if isinstance(leaf, Call)]
    aggregates = any(call.name not in TRANSFORMS or isinstance(next(iter(call.args), None), Call) for call in calls)
    needs_windows = aggregates and not any(isinstance(dimension, Call) for dimension in inner.group_by)
    # GROUP BY * stands for the tags that the subquery gives, and asks for no more.
    inherited = [
        one for one in outer.group_by if (needs_windows if isinstance(one, Call) else not isinstance(one, Wildcard))
    ]
    return replace(
        inner,
        group_by=(*inner.group_by, *inherited),
        fill="none" if calls and inner.fill == "null" else inner.fill,
        descending=outer.descending,
        zone=inner.zone or outer.zone,
    )


def inner_bounds(outer: Select, now_ns: int, within: Bounds) -> Bounds:
    """The range that the outer statement reads, which is the same whatever fields the subquery gives."""
    plan = Plan(replace(outer, fields=tuple(map(_with_any_field, outer.fields))), [], now_ns, within)
    ranges = {one.bounds for one in plan.inputs} or {plan.bounds}
    if len(ranges) > 1:
        raise Invalid("a derivative or the like beside other functions is not supported on a subquery; split them")
    return ranges.pop()


def _with_any_field(field: Field) -> Field:
    expression = field.expression
    return (
        Field(applied_to(expression, Ref("any"))) if isinstance(expression, Call) and wildcard_of(expression) else field
    )


def scan_tables(outer: Select, inner: Iterable[AnswerTable], now_ns: int, within: Bounds, budget: Budget) -> Scan:
    points: dict[Series, Points] = {}
    for table in inner:
        assert table.name is not None and table.times is not None
        columns: dict[Hashable, Array] = dict(zip(table.column_names[1:], table.columns, strict=True))
        fields = {name: StoredField(name, _type_of(columns[name])) for name in table.column_names[1:]}
        series = Series("", table.name, table.tags, fields=fields)
        points[series] = Points(table.times, columns).take(np.argsort(table.times, kind="stable"))
    scan = Scan(Plan(outer, list(points), now_ns, within), list(points), budget)
    for source in scan.sources:
        scan.add(source, points[source.series])
    return scan


def _type_of(column: Array) -> FieldType:
    types = set(map(type, as_objects(column[is_present(column)]))) if column.dtype == object else set()
    return "string" if str in types else "boolean" if types == {bool} else "float"
