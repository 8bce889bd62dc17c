"""A SELECT's answer from what its scan kept: functions, fill(), arithmetic, order and LIMIT."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from sensorday.query.influxql.language.aggregates import NEVER_FILLED, RANK, aggregate
from sensorday.query.influxql.language.budget import Budget
from sensorday.query.influxql.language.columns import innermost
from sensorday.query.influxql.language.conditions import EARLIEST_NS, Bounds
from sensorday.query.influxql.language.expressions import evaluate
from sensorday.query.influxql.language.plan import Plan
from sensorday.query.influxql.language.points import VALUE, Array, Points, is_present, repeated, spread_over
from sensorday.query.influxql.language.scan import PLAIN, Scan, SeriesGroup
from sensorday.query.influxql.language.syntax import Call, Expression, Ref, kept_by
from sensorday.query.influxql.language.transforms import TRANSFORMS, carry_forward, fill_windows, transform


@dataclass(slots=True)
class AnswerTable:
    """One series of an answer."""

    name: str | None
    tags: dict[str, str]
    column_names: list[str]
    columns: list[Array]
    times: Array | None = None
    """The first column of a SELECT."""


def tables(scan: Scan, budget: Budget) -> Iterator[AnswerTable]:
    plan = scan.plan
    for group in reversed(scan.groups) if plan.select.descending else scan.groups:
        budget.check_time()
        if group.accumulators and len(rows := _rows(plan, group, budget)):
            budget.answer(len(rows) * len(plan.column_names))
            columns = [evaluate(field.expression, rows.columns.__getitem__, len(rows)) for field in plan.fields]
            yield AnswerTable(group.measurement, group.tags, plan.column_names, columns, rows.times)


def _rows(plan: Plan, group: SeriesGroup, budget: Budget) -> Points:
    """A column for each function and plain name of the statement."""
    select = plan.select
    kept = kept_by(select.offset, select.limit)
    if not plan.calls:
        rows = group.accumulators[PLAIN].result().take(slice(None, None, -1 if select.descending else 1)).take(kept)
        for ref in plan.refs:
            _fill_column(plan, rows, ref, ~is_present(rows.columns[ref]))
        return rows
    results: dict[Call, Points] = {}
    for call in plan.calls:
        budget.check_time()
        if (points := _call(plan, group, call, plan.bounds)) is not None:
            budget.hold(points.count_cells())
            results[call] = points
    budget.hold(-sum(points.count_cells() for points in results.values()))
    times, places = _align([points.times for points in results.values()], descending=select.descending)
    budget.check_room(len(times[kept]) * len(plan.calls))
    rows = Points(times, {})
    placed = dict(zip(results, places, strict=True))
    for call in plan.calls:
        is_gap = np.ones(len(times), bool)
        rows.columns[call] = repeated(None, len(times))
        if call in results:
            is_gap[placed[call]] = False
            for key in results[call].columns.keys() - {RANK}:
                rows.columns[call if key == VALUE else key] = spread_over(
                    results[call].columns[key], placed[call], len(times)
                )
        _fill_column(plan, rows, call, is_gap)
    for ref in plan.refs:
        _fill_column(plan, rows, ref, ~is_present(rows.columns[ref]))
    return rows.take(kept)


def _call(plan: Plan, group: SeriesGroup, call: Call, bounds: Bounds) -> Points | None:
    """In the order of the answer. None if the group has no value of the field."""
    windows, descending, inner = plan.windows, plan.select.descending, call.args[0]
    in_order = slice(None, None, -1 if descending else 1)
    if call.name in TRANSFORMS and isinstance(inner, Call):
        points = _call(plan, group, inner, plan.inner_bounds(call, bounds))
        return None if points is None else transform(call, points, windows.interval_ns if windows else None)
    source = plan.input_of(call, bounds)
    if (source, next(iter(plan.inputs[source]))) not in group.accumulators:
        return None
    if call.name in TRANSFORMS:
        return transform(call, group.accumulators[source, "all"].result().take(in_order), None)
    points = aggregate(call, lambda kind: group.accumulators[source, kind].result(), windows)
    if not len(points):
        return None
    if call.name in ("top", "bottom") or (plan.selects and windows is None):
        return points.take(in_order)
    if windows is None:
        start_ns = 0 if bounds.start_ns == EARLIEST_NS or call.name == "integral" else bounds.start_ns
        return Points(np.full(len(points), start_ns), points.columns).take(in_order)
    first_ns = int(points.times[0])
    starts = windows.starts(
        first_ns if bounds.start_ns == EARLIEST_NS else min(bounds.start_ns, first_ns), bounds.end_ns
    )
    points = Points(starts[starts.searchsorted(points.times, "right") - 1], points.columns)
    if plan.select.fill != "none" and call.name not in NEVER_FILLED:
        points = fill_windows(points, starts, plan.select.fill, descending=descending, counts=call.name == "count")
    return points.take(in_order)


def _align(runs: list[Array], *, descending: bool) -> tuple[Array, list[Array]]:
    """The times of the rows that hold all the runs, and each run's rows. A time may repeat, in a run and the rows."""
    if not runs:
        return np.empty(0, np.int64), []
    if all(np.array_equal(run, runs[0]) for run in runs[1:]):
        return runs[0], [np.arange(len(runs[0]))] * len(runs)
    sign = -1 if descending else 1
    runs = [run * sign for run in runs]
    instants = np.unique(np.concatenate(runs))
    repeats = np.zeros(len(instants), np.int64)
    for run in runs:
        repeats = np.maximum(repeats, run.searchsorted(instants, "right") - run.searchsorted(instants))
    times = np.repeat(instants, repeats)
    return times * sign, [times.searchsorted(run) + np.arange(len(run)) - run.searchsorted(run) for run in runs]


def _fill_column(plan: Plan, rows: Points, key: Expression, is_gap: Array) -> None:
    """Where a row has no value for a column, InfluxDB applies fill() once more."""
    fill = plan.select.fill
    if (isinstance(fill, str) and fill != "previous") or not is_gap.any():
        return
    if fill == "previous":
        rows.columns[key] = carry_forward(rows.columns[key], is_gap)
    elif (ref := _ref_of(key)).name in plan.types or ref.name in plan.tag_keys:
        rows.columns[key] = np.where(is_gap, fill, rows.columns[key])


def _ref_of(column: Expression) -> Ref:
    ref = innermost(column).args[0] if isinstance(column, Call) else column
    assert isinstance(ref, Ref)
    return ref
