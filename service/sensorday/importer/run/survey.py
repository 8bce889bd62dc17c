"""What a file holds, and what in it deserves a second look."""

from dataclasses import dataclass, field

from sensorday.domain.errors import shown
from sensorday.domain.limits import MAX_UNIT_CHARS
from sensorday.domain.names import is_label
from sensorday.domain.numbers import Scaled, parse_number
from sensorday.domain.readings import Value
from sensorday.domain.times import DAY, now_us
from sensorday.importer.entries import Entry, Refused, Row, Skipped
from sensorday.importer.run.line_notes import LineNotes
from sensorday.importer.text.vocabulary import DEVICE, SERIES, key

# What loggers write for "no value", and what a DS18B20 or a 16-bit register reads with nothing attached.
_MARKS = "-99.9 -99.99 -999 -999.9 -999.99 -9999 -9999.9 -99999 -6999 -7999 -888.88 -127 -32768"
# These are ordinary values too, so they count only where no value of their metric lies beyond them.
_EDGE_MARKS = "-99 -200 -888 -327.68 -3276.8 999 999.9 9999 9999.9 99999 327.67 3276.7 6553.5 6999 32767 65535"
_AT_EDGE = frozenset(map(parse_number, _EDGE_MARKS.split()))
_SUSPECT = _AT_EDGE | frozenset(map(parse_number, _MARKS.split()))
_EXAMPLES = 3


@dataclass(slots=True)
class Metric:
    numbers: int = 0
    others: int = 0
    lowest: tuple[float, Scaled] | None = None
    highest: tuple[float, Scaled] | None = None
    """The float only orders the numbers."""
    first_text: tuple[int, str] | None = None
    has_other_text: bool = False
    unit: str | None = None
    marks: dict[Value, LineNotes] = field(default_factory=dict)

    def suspects(self) -> list[str]:
        """Among higher values, 999.9 is just an air pressure."""
        outermost = [self.highest[1]] if self.highest and self.highest[0] > 0 else []
        outermost += [self.lowest[1]] if self.lowest and self.lowest[0] < 0 else []
        likely = (lines for mark, lines in self.marks.items() if mark not in _AT_EDGE or mark in outermost)
        return [sentence for lines in likely for sentence in lines.sentences()]

    def add(self, line: int, value: Value) -> None:
        if not isinstance(value, Scaled):
            self.others += 1
            if self.first_text is None:
                self.first_text = line, str(value).lower() if isinstance(value, bool) else value
            elif value != self.first_text[1]:
                self.has_other_text = True
            return
        self.numbers += 1
        size = value.units / 10**value.scale
        if self.lowest is None or size < self.lowest[0]:
            self.lowest = size, value
        if self.highest is None or size > self.highest[0]:
            self.highest = size, value


@dataclass(slots=True)
class Survey:
    readings: int = 0
    pictured: int = 0
    span: tuple[int, int] | None = None
    examples: list[Row] = field(default_factory=list)
    metrics: dict[str, Metric] = field(default_factory=dict)
    units: dict[str, dict[str, str]] = field(default_factory=dict)
    """By device, for every device in the file, and metric."""
    refused: LineNotes = field(default_factory=LineNotes)
    skipped: LineNotes = field(default_factory=LineNotes)
    _notes: LineNotes = field(default_factory=LineNotes)
    _previous: Row | None = None

    def add(self, entry: Entry) -> None:
        if isinstance(entry, Refused | Skipped):
            (self.refused if isinstance(entry, Refused) else self.skipped).add(entry.line, entry.reason)
            return
        line, draft = entry.line, entry.draft
        assert isinstance(draft.time, int) and draft.device_id is not None
        self.readings += 1
        self.pictured += entry.pictured_id is not None
        first, last = self.span or (draft.time, draft.time)
        self.span = min(first, draft.time), max(last, draft.time)
        if len(self.examples) < _EXAMPLES:
            self.examples.append(entry)
        units = self.units.setdefault(draft.device_id, {})
        for name, value in draft.values.items():
            metric = self.metrics.get(name) or self.metrics.setdefault(name, Metric())
            metric.add(line, value)
            if value in _SUSPECT:
                marks = metric.marks.get(value) or metric.marks.setdefault(value, LineNotes())
                marks.add(line, f'{value} in {shown(name)} may mean "no value"; --missing={value} leaves it out')
            if draft.units and (unit := draft.units.get(name)) and units.get(name) != unit:
                if name in units:
                    self._notes.add(line, f"{shown(name)} is in {shown(unit)} here and in {shown(units[name])} before")
                elif is_label(unit, MAX_UNIT_CHARS):
                    units[name] = metric.unit = unit
        for warning in draft.warnings:
            self._notes.add(line, warning)
        self._compare(entry)

    def notes(self) -> list[str]:
        mixed = [
            f"line {metric.first_text[0]}: {shown(metric.first_text[1])} is stored as it is, though {shown(name)} "
            f"holds numbers ({metric.others:,} such in all); --missing leaves a mark for no value out"
            for name, metric in self.metrics.items()
            if metric.first_text and metric.numbers
        ]
        suspects = [sentence for metric in self.metrics.values() for sentence in metric.suspects()]
        labels = [
            f"{shown(name)} changes, and is stored as a value; if it tells sensors apart, name it with --device-column"
            for name, metric in self.metrics.items()
            if key(name) in DEVICE + SERIES and (metric.has_other_text or metric.lowest != metric.highest)
        ]
        notes = self._notes.sentences() + suspects + mixed + labels
        if self.span and self.span[1] > now_us() + DAY:
            notes.append("some times are over 24 hours ahead, and the service will refuse those; check the dates")
        return notes

    def _compare(self, row: Row) -> None:
        previous, self._previous = self._previous, row
        if previous is None or (previous.draft.time, previous.draft.device_id) != (row.draft.time, row.draft.device_id):
            return
        if previous.draft == row.draft:
            self._notes.add(row.line, "the same as the row before, and stored once")
        elif previous.draft.values.keys() == row.draft.values.keys():
            self._notes.add(
                row.line,
                "the time of the row before with other values, and both are kept; "
                "if a column tells sensors apart, name it with --device-column",
            )
