"""Noticing that a table holds several sensors' rows, told apart by a column whose title does not say so."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

from sensorday.domain.errors import shown
from sensorday.domain.readings import Value
from sensorday.importer.entries import Row
from sensorday.importer.questions import Question, choice, keep_name

_MAX_SENSORS = 1000


@dataclass(slots=True)
class _Column:
    labels: set[Value] = field(default_factory=set)
    steps: Counter[int] = field(default_factory=Counter)
    """Where its label changed: how often the time fell (-1), stood (0) and rose (1)."""


class SeriesCheck:
    """Such a column has a few labels, and changes where time fails to move on."""

    def __init__(self, names: Iterable[str]) -> None:
        self._columns = {name: _Column() for name in names}
        self._steps: Counter[int] = Counter()
        self._previous: dict[tuple[str | None, str | None], Row] = {}

    def add(self, row: Row) -> None:
        key, now = (row.draft.device_id, row.series), row.draft
        previous, self._previous[key] = self._previous.get(key), row
        if previous is None:
            return
        before = previous.draft
        assert isinstance(before.time, int) and isinstance(now.time, int)
        step = (now.time > before.time) - (now.time < before.time)
        self._steps[step] += 1
        for name, column in self._columns.items():
            metric = f"{row.series}.{name}" if row.series else name
            old, new = before.values.get(metric), now.values.get(metric)
            if old is not None and new is not None and old != new:
                column.steps[step] += 1
                if len(column.labels) <= _MAX_SENSORS:
                    column.labels.update((old, new))

    def questions(self) -> dict[str, Question]:
        if (name := self._sensor_column()) is None:
            return {}
        question = Question(
            f"the times repeat for each value of {shown(name)}, so it seems to tell sensors apart, as their ids do "
            "(--device-column)",
            choice("A metric for each", "metric-column", name),
            keep_name("It is a value", name),
        )
        return {"series": question}

    def _sensor_column(self) -> str | None:
        """The name of that column, if there is one."""
        back = 1 if self._steps[-1] > self._steps[1] else -1
        # One time that comes twice is chance.
        if self._steps[0] < 2 and not self._steps[back]:
            return None
        rows = self._steps.total() + len(self._previous)
        for name, column in self._columns.items():
            ties, returns = column.steps[0], column.steps[back]
            explains_all = ties + returns >= 0.9 * (self._steps[0] + self._steps[back])
            # Sorted by sensor, each change is a return in time. Sorted by time, at least every second one is a tie.
            is_explained = 2 * ties + returns >= 0.9 * column.steps.total()
            if explains_all and is_explained and len(column.labels) <= min(rows / 2, _MAX_SENSORS):
                return name
        return None
