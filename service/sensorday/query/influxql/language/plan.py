"""A SELECT, checked and with its time range, windows and columns worked out."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from sensorday.core.errors import Invalid
from sensorday.query.influxql.language.aggregates import SELECTORS, accumulator_kinds
from sensorday.query.influxql.language.columns import OF_ANY_TYPE, check_fields, column_names, expand, innermost, leaves
from sensorday.query.influxql.language.conditions import ALL_TIME, EARLIEST_NS, LATEST_NS, Bounds, instant, split_time
from sensorday.query.influxql.language.patterns import Pattern
from sensorday.query.influxql.language.series import Series, field_types
from sensorday.query.influxql.language.syntax import Call, Duration, Expression, Ref, Select, Wildcard, is_time
from sensorday.query.influxql.language.transforms import TRANSFORMS
from sensorday.query.influxql.language.windows import Windows


@dataclass(frozen=True, slots=True)
class Input:
    """The values that a function is given."""

    field: str
    bounds: Bounds
    takes_text: bool


class Plan:
    """`series` are all those of the statement's measurements. `within` is the range of an enclosing statement."""

    def __init__(self, select: Select, series: Sequence[Series], now_ns: int, within: Bounds = ALL_TIME) -> None:
        self.select = select
        self.bounds, self.condition, self.windows = _time_frame(select, now_ns, within)
        self.types = field_types(series)
        self.tag_keys = {key for one in series for key in one.tags}
        self.group_keys = _group_keys(select.group_by, self.tag_keys)

        fields = [field for field in select.fields if not is_time(field.expression)]
        if not fields:
            raise Invalid("the statement selects time alone; add a field")
        check_fields(fields, has_windows=self.windows is not None)
        self.fields = expand(fields, self.types, self.tag_keys - set(self.group_keys))
        if self.fields:
            check_fields(self.fields, has_windows=self.windows is not None)
        time_name = next((field.alias for field in select.fields if is_time(field.expression)), None)
        self.column_names = [time_name or "time", *column_names(self.fields)]

        found = dict.fromkeys(leaf for field in self.fields for leaf in leaves(field.expression))
        self.calls = [leaf for leaf in found if isinstance(leaf, Call)]
        self.refs = [leaf for leaf in found if isinstance(leaf, Ref)]
        self.selects = len(self.calls) == 1 and self.calls[0].name in SELECTORS
        if self.fields and not self.calls and select.fill in ("none", "linear"):
            raise Invalid(f"fill({select.fill}) needs a function such as mean() around each field")
        if select.descending and any(innermost(call).name == "integral" for call in self.calls):
            raise Invalid("integral() with ORDER BY time DESC is not supported; leave out ORDER BY")

        self.inputs: dict[Input, set[str]] = {}
        """The kinds of accumulator that each input feeds."""
        for call in self.calls:
            self._add_inputs(call, self.bounds)

    def inner_bounds(self, call: Call, bounds: Bounds) -> Bounds:
        """A function of neighbouring windows also reads the window before the first, so that the first has a value."""
        if self.windows is None or call.name == "cumulative_sum":
            return bounds
        if self.select.descending:
            return replace(bounds, end_ns=min(bounds.end_ns + self.windows.interval_ns, LATEST_NS))
        return replace(bounds, start_ns=max(bounds.start_ns - self.windows.interval_ns, EARLIEST_NS))

    def input_of(self, call: Call, bounds: Bounds) -> Input:
        inner = innermost(call)
        assert isinstance(inner.args[0], Ref)
        return Input(inner.args[0].name, bounds, inner.name in OF_ANY_TYPE)

    def read_bounds(self) -> Bounds:
        ranges = [self.bounds, *(one.bounds for one in self.inputs)]
        return Bounds(min(one.start_ns for one in ranges), max(one.end_ns for one in ranges))

    def _add_inputs(self, call: Call, bounds: Bounds) -> None:
        if call.name in TRANSFORMS and isinstance(call.args[0], Call):
            self._add_inputs(call.args[0], self.inner_bounds(call, bounds))
        else:
            kinds = ("all",) if call.name in TRANSFORMS else accumulator_kinds(call)
            self.inputs.setdefault(self.input_of(call, bounds), set()).update(kinds)


def _time_frame(select: Select, now_ns: int, within: Bounds) -> tuple[Bounds, Expression | None, Windows | None]:
    """The statement's range, the rest of its condition, and its windows."""
    bounds, condition = split_time(select.where, now_ns, select.zone)
    bounds &= within
    match [dimension for dimension in select.group_by if isinstance(dimension, Call)]:
        case []:
            return bounds, condition, None
        case [Call("time", (Duration(interval_ns), *offset))] if len(offset) <= 1:
            if bounds.end_ns == LATEST_NS:
                bounds = replace(bounds, end_ns=now_ns)
            offset_ns = instant(offset[0], now_ns, select.zone) if offset else 0
            return bounds, condition, Windows(interval_ns, offset_ns, select.zone)
    raise Invalid("GROUP BY takes tags and one time(), as in time(5m) or time(1d, 6h)")


def _group_keys(dimensions: Sequence[Expression], tag_keys: set[str]) -> list[str]:
    keys: set[str] = set()
    for dimension in dimensions:
        if isinstance(dimension, Wildcard):
            keys |= tag_keys
        elif isinstance(dimension, Pattern):
            keys |= set(filter(dimension.matches, tag_keys))
        elif isinstance(dimension, Ref) and not is_time(dimension):
            keys.add(dimension.name)
        elif not isinstance(dimension, Call):
            raise Invalid("GROUP BY takes tags and one time(), as in time(5m) or time(1d, 6h)")
    return sorted(keys)
