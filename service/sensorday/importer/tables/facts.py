"""How a table is read, in labels and sentences for the report."""

from collections.abc import Iterator
from datetime import tzinfo

from sensorday.domain.errors import shown
from sensorday.importer.options import DateOrder
from sensorday.importer.questions import listed
from sensorday.importer.tables.column_values import ColumnValues
from sensorday.importer.tables.columns import Roles, lost_titles
from sensorday.importer.tables.layout import Layout
from sensorday.importer.tables.records import DELIMITERS
from sensorday.importer.times.date_order import NAMES


def describe_layout(
    layout: Layout, order: DateOrder | None, stated: tzinfo | None, given: tzinfo | None, zone: tzinfo | None
) -> Iterator[tuple[str, str]]:
    """`stated` is the file's zone, `given` that of `--timezone`, and `zone` the one that is used."""
    delimiter = DELIMITERS.get(layout.delimiter) or shown(layout.delimiter)
    header = f"header on line {layout.header.line}" if layout.header else "no header to give the titles (--columns)"
    yield "Format", f"table with {delimiter} between cells, {header}"
    if layout.below:
        yield "Below the header", f"units or notes on line {', '.join(str(record.line) for record in layout.below)}"
    how = f", as {shown(layout.time.pattern)}" if layout.time.pattern else f", {NAMES[order]}" if order else ""
    yield "Time", _titles(layout, layout.time.all) + how
    if given and str(given) != str(zone):
        yield "Not used", f"{given}, as the rows show that the clock keeps the file's own {zone}"
    elif stated and str(stated) != str(zone):
        yield "Not used", f"the file's own {stated}"


def describe_columns(layout: Layout, roles: Roles, columns: list[ColumnValues]) -> Iterator[tuple[str, str]]:
    for values in columns:
        name = shown(values.column.name)
        if units := values.mixed_units:
            yield "Numbers", f"{name} mixes {listed(units)}, so it is stored as text"
        if values.ambiguous and not values.marks and (values.mark == "comma" or "," in values.ambiguous[1]):
            example = f"{shown(values.ambiguous[1])} in {name}"
            yield "Numbers", f"{example} is read with a decimal {values.mark} (--decimal)"
    for row, _ in lost_titles(layout, roles):
        yield "Not in the titles", f"line {row.line}: {listed(row.texts)}"
    for label, sentence, places in (
        ("Device ids", "from {}", [] if roles.device is None else [roles.device]),
        ("Metric names", "from {}", roles.labels),
        ("Units", "from {}", list(roles.units.values())),
        ("Not stored", "{}, which counts rows (--rename keeps it)", roles.counters),
        ("Not stored", "{}, which holds no measurement (--rename keeps it)", roles.filler),
        ("Not stored", "{}", roles.skipped),
    ):
        if places:
            yield label, sentence.format(_titles(layout, places))


def _titles(layout: Layout, places: list[int]) -> str:
    return listed([layout.titles[place] for place in places])
