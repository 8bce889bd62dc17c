"""Column titles that take several rows."""

from collections import Counter

from sensorday.importer.tables.records import Record
from sensorday.importer.text.units import split_title


def complete_titles(
    titles: list[str],
    time_places: list[int],
    header: Record,
    above: Record | None,
    below: list[Record],
    *,
    is_aligned: bool,
) -> list[str]:
    """`titles` with what the rows around the header add to them. `below` holds no row of units.

    `is_aligned` says that the words of `above` were found to stand right over the titles.
    """
    own = {place: title for place, title in enumerate(titles) if place not in time_places}
    repeated = {title for title, count in Counter(own.values()).items() if count > 1}
    if below and all(header.cell(place).isdigit() or not place for place in own):
        # Tinytag numbers its channels, and says in the last row below what they measure.
        own = {place: below[-1].cell(place) or title for place, title in own.items() if place}
    elif below and "" in map(header.cell, range(len(below[0].cells))):
        # Merged cells: the header names groups, and the row below it their columns.
        groups = spread(header, len(titles))
        own = {place: f"{groups[place]} {cell}".strip() for place in own if (cell := below[0].cell(place))}
    elif below and (repeated or is_aligned):
        # Japan's weather agency repeats a quantity's title over its quality flags, and names those below.
        details = {place: [cell for record in below if (cell := record.cell(place))] for place in own}
        own = {
            place: " ".join([split_title(title)[0], *details[place]])
            for place, title in own.items()
            if (is_aligned or title in repeated) and details[place]
        }
    titles = [own.get(place, title) for place, title in enumerate(titles)]
    if above and (is_aligned or (repeated and not below and _is_upper_half(above, own, time_places))):
        return joined(titles, above, time_places, is_above=True)
    return titles


def joined(titles: list[str], row: Record, time_places: list[int], *, is_above: bool) -> list[str]:
    pairs = ((title, "" if place in time_places else row.cell(place)) for place, title in enumerate(titles))
    return [" ".join(pair[::-1] if is_above else pair).strip() for pair in pairs]


def spread(record: Record, width: int) -> list[str]:
    """Each cell also over the empty ones to its right, as merged cells are saved."""
    cells: list[str] = []
    for place in range(width):
        cells.append(record.cell(place) or (cells[-1] if cells else ""))
    return cells


def _is_upper_half(record: Record, titles: dict[int, str], time_places: list[int]) -> bool:
    """WeatherLink breaks most titles over two rows, as `Dew` over `Pt.`."""
    cells = [cell for place in titles if (cell := record.cell(place))]
    return not any(map(record.cell, time_places)) and 3 * len(cells) >= 2 * len(titles) and len(set(cells)) > 1
