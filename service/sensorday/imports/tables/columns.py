"""What each column of a table is (a value with a name and a unit, the device, a row counter), and how it is written."""

import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise

from sensorday.core.errors import Invalid, shown
from sensorday.core.limits import MAX_UNIT_CHARS
from sensorday.core.memo import Memo
from sensorday.core.names import is_label
from sensorday.core.numbers import parse_number
from sensorday.core.readings import Value
from sensorday.imports.options import DecimalMark, Options, Question, Renaming, choice, csv_row, listed
from sensorday.imports.tables.delimited import TableRow
from sensorday.imports.tables.header import ask_about_titles, joined
from sensorday.imports.tables.layout import Layout
from sensorday.imports.tables.time_columns import find_column
from sensorday.imports.text.cells import (
    BOOLEANS,
    COUNTER,
    DEVICE,
    METRIC,
    SERIES,
    UNIT,
    VAGUE,
    VALUE,
    ZONE,
    is_bare_number,
    is_code,
    is_code_title,
    is_missing,
    is_unit,
    is_unit_title,
    key,
    read_number,
    split_title,
    time_rank,
)
from sensorday.imports.times.timestamps import is_dated

_DAY_NUMBER = re.compile(r"[2-5][0-9]{4}(?:[.,][0-9]+)?")
_WHOLE = re.compile(r"([0-9]{1,18})(?:[.,]0+)?")

_SERIAL_NUMBER = re.compile(r"[0-9]{39,}")
_CACHED_CELLS = 65_536


@dataclass(frozen=True, slots=True)
class TableColumn:
    place: int
    title: str
    name: str
    unit: str | None
    repeats: str | None = None
    """The name that it shares with an earlier column, if only a number tells the two apart."""


@dataclass(frozen=True, slots=True)
class Roles:
    """In the long form `labels` name what a row measures, and `value` is stored under that name."""

    values: list[TableColumn]
    device: int | None
    labels: list[int]
    value: int | None
    units: dict[int, int]
    """For a column of values, the column that gives each row's unit."""
    spare: list[TableColumn]
    """Row counters and the like."""
    skipped: list[int]


def find_roles(layout: Layout, options: Options, renaming: Renaming) -> Roles:
    columns = _name_columns(layout)
    free = {column.place: key(column.title) for column in columns if column.place not in layout.time.all}
    skipped = [place for place in free if renaming.name_for(columns[place].name, columns[place].title) is None]
    for place in skipped:
        del free[place]

    def take(name: str | None, option: str = "", keys: tuple[str, ...] = ()) -> int | None:
        if name is not None:
            place: int | None = find_column(layout.titles, name, option)
        else:
            place = next((place for one in keys for place in free if free[place] == one), None)
        if place is not None:
            free.pop(place, None)
        return place

    label = take(options.metric_column, "metric-column")
    value = take(options.value_column, "value-column")
    device = take(options.device_column, "device-column", DEVICE)
    known = SERIES + METRIC + VALUE + UNIT + COUNTER
    is_long = value is not None or any(one in VALUE for one in free.values())
    is_plain = is_long and all(one in known for one in free.values())
    series, metrics = (
        [place for one in keys for place in free if free[place] == one and (is_plain or one not in VAGUE)]
        for keys in (SERIES, METRIC)
    )
    if not is_long:
        series = [place for place in series if not any(read_number(record.cell(place)) for record in layout.sample)]
    if series and device is None and (options.device is None or not is_long):
        device = series.pop(0)
        del free[device]
    labels = [label] if label is not None else series + metrics if is_long else []
    free = {place: one for place, one in free.items() if place not in labels}
    if value is not None and not labels:
        raise Invalid("a column of values (--value-column) needs the one that names each; give that (--metric-column)")
    if labels and value is None:
        value = take(None, "", VALUE)
    unit = take(None, "", UNIT) if value is not None else None
    unnamed = [place for place in free if not renaming.mentions(columns[place].name, columns[place].title)]
    spare = [place for place in unnamed if _is_counter(layout, place) or _is_filler(layout, place)]
    stored = free.keys() - set(spare)
    units = _unit_columns(layout, sorted(stored), unnamed) if value is None else {} if unit is None else {value: unit}
    stored -= set(units.values())
    kept = [column for column in columns if column.place == value or column.place in stored]
    return Roles(_renamed(kept, renaming), device, labels, value, units, [columns[n] for n in spare], skipped)


def lost_titles(layout: Layout, roles: Roles) -> Iterator[tuple[TableRow, set[str]]]:
    """Each row next to the header whose words over the values are in no column's title, with those words."""
    names = {column.place: f"{column.title} {column.name}" for column in _name_columns(layout)}
    for row in layout.title_rows:
        if lost := {cell for one in roles.values if (cell := row.cell(one.place)) not in names[one.place]}:
            yield row, lost


def title_questions(layout: Layout, roles: Roles, options: Options, renaming: Renaming) -> dict[str, Question]:
    questions = {}
    for row, lost in lost_titles(layout, roles):
        # One word behind a label is a remark such as `Site, North farm`. `Date` over `Time` is no label, but a title.
        is_labelled = bool(label := row.cells[0]) and (time_rank(label) < 2 or label == layout.titles[0])
        if layout.header and not options.header_line and len(lost) > is_labelled:
            titles = joined(layout.titles, row, layout.time.all, is_above=row.line < layout.header.line)
            join = choice(f"Join them, as in {titles[roles.values[-1].place]}", "columns", csv_row(titles))
            questions["titles"] = ask_about_titles(row, layout.header, join)
    if twins := [one for one in roles.values if one.repeats and not renaming.mentions(one.title)]:
        names = [one.name for one in twins]
        questions["same titles"] = Question(
            f"several columns are titled {listed(list(dict.fromkeys(one.repeats or '' for one in twins)))}, so the "
            f"later ones would be stored as {listed(names)}; give them better names (--rename OLD=NEW)",
            choice("Keep these names", "rename", *(f"{name}={name}" for name in names)),
            choice("Leave the later ones out", "skip", *names),
        )
    return questions


def _name_columns(layout: Layout) -> list[TableColumn]:
    """Titles lose their units, unless that would make two of them the same."""
    titles = [unicodedata.normalize("NFC", title) for title in layout.titles]
    parts = [split_title(title) for title in titles]
    names, units = [], []
    for (stem, unit), below in zip(parts, layout.units, strict=True):
        names.append(stem)
        units.append(unit or (below if below.strip("-") and is_label(below, MAX_UNIT_CHARS) else None))
    stated = [f"({unit})" if unit else "" for _, unit in parts]
    for group in layout.groups:
        names = _made_distinct(names, zip(group, names, strict=True))
    for suffixes in (stated, layout.units):
        names = _made_distinct(names, zip(names, suffixes, strict=True))
    names = _made_distinct(names, ((title, "") for title in titles))
    columns, seen = [], Counter[str]()
    for place, (title, name, unit) in enumerate(zip(titles, names, units, strict=True)):
        seen[name] += 1
        numbered = f"{name}_{seen[name]}"
        columns.append(
            TableColumn(place, title, name, unit)
            if seen[name] == 1
            else TableColumn(place, numbered, numbered, unit, name)
        )
    return columns


def _made_distinct(names: list[str], pieces: Iterable[tuple[str, str]]) -> list[str]:
    """Each name, or its longer form where fewer columns share that."""
    longer = [" ".join(filter(None, pair)) for pair in pieces]
    counts, longer_counts = Counter(names), Counter(longer)
    return [new if longer_counts[new] < counts[old] else old for old, new in zip(names, longer, strict=True)]


def _renamed(columns: list[TableColumn], renaming: Renaming) -> list[TableColumn]:
    taken: dict[str, TableColumn] = {}
    for column in columns:
        name = renaming.name_for(column.name, column.title) or column.name
        if name in taken:
            raise Invalid(
                f"the columns {shown(taken[name].title)} and {shown(column.title)} would both be stored as "
                f"{shown(name)}; rename one (--rename), or leave it out (--skip)"
            )
        taken[name] = replace(column, name=name)
    return list(taken.values())


def _unit_columns(layout: Layout, stored: list[int], unnamed: list[int]) -> dict[int, int]:
    """Pairs columns such as `Unit` or `Ch1_Unit` with columns of numbers, where only one pairing fits."""

    def mostly(place: int, test: Callable[[str], object]) -> bool:
        cells = [cell for record in layout.sample if (cell := record.cell(place)) and not is_missing(cell)]
        return 2 * sum(bool(test(cell)) for cell in cells) > len(cells)

    units = [n for n in stored if n in unnamed and is_unit_title(layout.titles[n]) and mostly(n, is_unit)]
    numbers = [n for n in stored if units and mostly(n, is_bare_number) and not split_title(layout.titles[n])[1]]
    sides = [beside for side in (-1, 1) if set(beside := [place + side for place in units]) <= set(numbers)]
    if len(units) > 1 and len(sides) == 1:
        numbers = sides[0]
    elif len(numbers) != len(units):
        numbers = [place for place in numbers if any(word in key(layout.titles[place]) for word in VALUE)]
    return dict(zip(numbers, units, strict=True)) if len(numbers) == len(units) else {}


def _is_filler(layout: Layout, place: int) -> bool:
    """Germany's weather service ends each row with `eor`, and some loggers give the time again in another form."""
    title, cells = layout.titles[place], [record.cell(place) for record in layout.sample]
    if title == "eor":
        return set(cells) == {title}
    if title == layout.titles[first := layout.time.places[0]]:
        return all(
            cell == row.cell(first) or _DAY_NUMBER.fullmatch(cell)
            for cell, row in zip(cells, layout.sample, strict=True)
        )
    return key(title.partition(":")[0]) in ZONE and all(map(is_dated, cells))


def _is_counter(layout: Layout, place: int) -> bool:
    """A row's number differs between two downloads of the same readings, so storing it would double them."""
    title = layout.titles[place]
    cells = [record.cell(place) for record in layout.sample]
    numbers = [int(found[1]) for found in map(_WHOLE.fullmatch, cells) if found]
    if not numbers or 2 * len(numbers) <= len(cells):
        return False
    steps = [after - before for before, after in pairwise(numbers)]
    if key(title) == "id" and len(set(map(layout.time.text, layout.sample))) < len(cells):
        return False  # Rows that share a time may be told apart by their sensor's id.
    # In capitals, NO is nitric oxide.
    is_titled = key(title) in COUNTER and title != "NO"
    if is_titled or (layout.header and title == "column1"):
        # A logger starts again at 1 after a restart, and a filtered file has gaps.
        steady = max(steps.count(1), steps.count(-1), sum(step > 0 for step in steps) if place == 0 else 0)
        takes_turns = 3 * len(set(numbers)) <= 2 * len(numbers) and title not in ("#", "RECORD")
        return steady >= 0.6 * len(steps) and not takes_turns and (place == 0 or bool(steps) or title == "RECORD")
    if layout.header is None:
        return place == 0 and set(steps) == {1}
    # Lascar titles its counter with the logger's name.
    return place == 0 and numbers[0] == 1 and len(steps) > 1 and set(steps) == {1}


class ColumnValues:
    """Call `learn` with all the cells, then `choose_decimal_marks` with all the columns, and then `read`."""

    def __init__(self, column: TableColumn, options: Options, *, width: int, mixes_series: bool) -> None:
        self.column = column
        self.marks: set[DecimalMark] = set()
        self.ambiguous: tuple[int, str] | None = None
        self.mark: DecimalMark = "point"
        self._missing = options.missing_in(column.name)
        self._mixes_series = mixes_series
        self._numbers = self._texts = 0
        self._units: set[str | None] = set()
        self._has_code_title = is_code_title(column.name)
        self._cache_size = _CACHED_CELLS // width + 1
        self._known_numbers: set[str] = set()
        self.read = Memo(self._read, size=self._cache_size, keep=lambda cell: len(cell) <= 16).__getitem__
        """None for a missing-value mark. Raises `Invalid` for a number past the limits."""

    def learn(self, cells: Sequence[str], lines: Sequence[int]) -> None:
        new = set(cells) - self._known_numbers
        self._numbers += len(cells)
        if len(self._known_numbers) > self._cache_size:
            self._known_numbers.clear()
        for cell, count in Counter(filter(new.__contains__, cells)).items() if new else ():
            number = None if cell in self._missing else read_number(cell)
            if number is None:
                self._numbers -= count
                self._texts += count if cell and cell not in self._missing and not is_missing(cell) else 0
                continue
            self._known_numbers.add(cell)
            if len(self._units) < 3:
                self._units.add(number.unit)
            if mark := number.proves:
                self.marks.add(mark)
            elif self.ambiguous is None and number.is_ambiguous:
                self.ambiguous = lines[cells.index(cell)], cell

    @property
    def unit_in_cells(self) -> str | None:
        """The unit behind the numbers, if it is always the same: 900 W and 1.2 kW must not become 900 and 1.2."""
        units = self._units if self._mixes_series else self._units - {None}
        return next(iter(units)) if len(units) == 1 and not self._is_mostly_text else None

    @property
    def mixed_units(self) -> list[str]:
        """Some of the units behind the numbers, if there are several, so that the cells are stored as text."""
        units = sorted(filter(None, self._units))
        return units if len(units) > 1 and not self.holds_text else []

    @property
    def holds_text(self) -> bool:
        return self._texts >= self._numbers

    @property
    def _is_mostly_text(self) -> bool:
        return self.holds_text and not self._mixes_series

    def _read(self, cell: str) -> Value | None:
        if cell in self._missing:
            return None
        number = read_number(cell)
        if number is None or (number.unit and number.unit != self.unit_in_cells):
            return None if is_missing(cell) else BOOLEANS.get(cell.lower(), unicodedata.normalize("NFC", cell))
        if ((self._has_code_title or self._is_mostly_text) and is_code(cell)) or _SERIAL_NUMBER.fullmatch(cell):
            return cell
        return parse_number(number.under(self.mark))


def choose_decimal_marks(columns: list[ColumnValues], delimiter: str, given: DecimalMark | None) -> None:
    """Decides what `1,234` and `1.234` mean: by `given`, the column's other cells, the file's, or its delimiter."""
    in_file = {mark for values in columns for mark in values.marks}
    for values in columns:
        if values.ambiguous is None:
            continue
        line, cell = values.ambiguous
        marks = {given} if given else values.marks or in_file or _usual_marks(cell, delimiter)
        if len(marks) != 1:
            number = read_number(cell)
            assert number is not None
            raise Question(
                f"line {line}: {shown(cell)} in {shown(values.column.title)} can be {number.point} or {number.comma}, "
                "and the other numbers do not settle it",
                choice(str(number.point), "decimal", "point"),
                choice(str(number.comma), "decimal", "comma"),
            )
        (values.mark,) = marks


def _usual_marks(cell: str, delimiter: str) -> set[DecimalMark]:
    """Semicolons are what a spreadsheet turns to where the comma is the decimal mark."""
    if delimiter == ";":
        return {"comma"} if "," in cell else set()
    return {"point"} if "." in cell else set()
