"""Between columns and single readings: items in, and dataIds, items and readings out."""

from collections.abc import Collection, Sequence
from hashlib import blake2b
from typing import Any

import msgspec
import numpy as np

from sensorday.domain.devices import BOOLEAN, TEXT
from sensorday.domain.frames import Column, Integers, integers, join_columns, smallest_scales
from sensorday.domain.numbers import Scaled
from sensorday.domain.reading_table import ReadingTable
from sensorday.domain.readings import Reading, Value
from sensorday.domain.time_texts import iso_characters
from sensorday.storage.columns.readings import DIGEST, NUMBER, ReadingColumns, is_text, metric_of
from sensorday.storage.layout import IMAGE, RECEIVED, SOURCE, key_time, split_attribute, stored_image
from sensorday.storage.ports import Attributes, Row

_DIGEST_CHARS = 16
_encode = msgspec.json.Encoder().encode


def from_rows(rows: Sequence[Row]) -> ReadingColumns:
    """Reading items as columns, in the same order."""
    # Place and value in turn, in one list, which costs half of keeping two.
    found: dict[str, list[Any]] = {}
    for place, (_, attributes) in enumerate(rows):
        for attribute, value in attributes.items():
            try:
                found[attribute] += (place, value)
            except KeyError:
                found[attribute] = [place, value]
    received = integers(found.pop(RECEIVED, [])[1::2])
    parts: dict[str, list[Column]] = {}
    for attribute, pairs in found.items():
        kind, name = split_attribute(attribute)
        key, scale = (f"{NUMBER}:{name}", int(kind)) if kind.isdigit() else (attribute, 0)
        units = np.array(pairs[1::2], object) if is_text(key) else integers(pairs[1::2])
        parts.setdefault(key, []).append(Column(integers(pairs[::2]), units, scale))
    columns = {key: join_columns(pieces) for key, pieces in parts.items()}
    if rows:
        columns[DIGEST] = Column(np.arange(len(rows)), np.array([key[-_DIGEST_CHARS:] for key, _ in rows], object), 0)
    return ReadingColumns(integers([key_time(key) for key, _ in rows]), received, columns)


def without_derived_digests(readings: ReadingColumns) -> ReadingColumns:
    """The same readings, keeping only the digests that their values do not give, such as those of pictures."""
    if not (stored := readings.columns.get(DIGEST)):
        return readings
    needed = stored.units != np.array(_derive_digests(readings.take(stored.rows)), object)
    columns = {key: column for key, column in readings.columns.items() if key != DIGEST}
    if needed.any():
        columns[DIGEST] = Column(stored.rows[needed], stored.units[needed], 0)
    return ReadingColumns(readings.times, readings.received, columns)


def data_ids(readings: ReadingColumns) -> list[str]:
    """What `layout.reading_item` gives each row."""
    count = len(readings)
    if not count:
        return []
    stored = readings.columns.get(DIGEST)
    if stored and len(stored.rows) == count:
        ends = stored.units.tolist()
    else:
        ends = _derive_digests(readings)
        for row, digest in _cells(stored):
            ends[row] = digest
    for row, source_id in _cells(readings.columns.get(SOURCE)):
        ends[row] = f"{source_id}_{ends[row]}"
    return list(map(str.__add__, _time_prefixes(readings.times), ends))


def to_readings(device_id: str, readings: ReadingColumns, ids: Sequence[str]) -> list[Reading]:
    values: list[dict[str, Value]] = [{} for _ in ids]
    for key, column in readings.columns.items():
        kind, _, name = key.partition(":")
        if kind == NUMBER:
            units, scales = smallest_scales(column)
            typed: list[Any] = list(map(Scaled, units.tolist(), scales.tolist()))
        elif kind in (BOOLEAN, TEXT):
            typed = (column.units.astype(bool) if kind == BOOLEAN else column.units).tolist()
        else:
            continue
        for row, value in zip(column.rows.tolist(), typed, strict=True):
            values[row][name] = value
    times, received = readings.times.tolist(), readings.received.tolist()
    made = list(map(Reading, [device_id] * len(ids), ids, times, received, values))
    for row, source_id in _cells(readings.columns.get(SOURCE)):
        made[row].source_id = source_id
    for row, key in _cells(readings.columns.get(IMAGE)):
        made[row].image = stored_image(key)
    return made


def to_table(readings: ReadingColumns, ids: list[str], names: Collection[str]) -> ReadingTable:
    """With only these metrics, if any are named."""
    by_kind: dict[str, dict[str, Column]] = {NUMBER: {}, BOOLEAN: {}, TEXT: {}}
    for key, column in readings.columns.items():
        kind, _, name = key.partition(":")
        if name and (not names or name in names):
            by_kind[kind][name] = column
    numbers, booleans, texts = by_kind.values()
    source_ids, pictures = readings.columns.get(SOURCE), [row for row, _ in _cells(readings.columns.get(IMAGE))]
    return ReadingTable(ids, readings.times, readings.received, numbers, booleans, texts, source_ids, pictures)


def to_rows(readings: ReadingColumns, ids: Sequence[str]) -> list[Row]:
    """The reverse of `from_rows`."""
    items: list[Attributes] = [{} for _ in range(len(readings))]
    for attribute, rows, values in attribute_columns(readings):
        for row, value in zip(rows.tolist(), values.tolist(), strict=True):
            items[row][attribute] = value
    for item, received_us in zip(items, readings.received.tolist(), strict=True):
        item[RECEIVED] = received_us
    return list(zip(ids, items, strict=True))


def attribute_columns(readings: ReadingColumns) -> list[tuple[str, Integers, Integers]]:
    """Each attribute that the readings' items have, but for `receivedAt`, with its rows and its values there."""
    found = []
    for key, column in readings.columns.items():
        kind, _, name = key.partition(":")
        if kind == NUMBER:
            units, scales = smallest_scales(column)
            for scale in np.flatnonzero(np.bincount(scales)).tolist():
                places = np.flatnonzero(scales == scale)
                found.append((f"{scale}:{name}", column.rows[places], units[places]))
        elif key != DIGEST:
            found.append((key, column.rows, column.units.astype(bool) if kind == BOOLEAN else column.units))
    return found


def _cells(column: Column | None) -> list[tuple[int, Any]]:
    return list(zip(column.rows.tolist(), column.units.tolist(), strict=True)) if column else []


def _time_prefixes(times: Integers) -> list[str]:
    """`20260301T003000.000000Z_` for each instant."""
    prefixes = np.empty((len(times), 24), np.uint32)
    prefixes[:, :22] = iso_characters(times)[:, [place for place in range(26) if place not in (4, 7, 13, 16)]]
    prefixes[:, 22:] = ord("Z"), ord("_")
    return list(prefixes.view("U24").ravel().tolist())


def _derive_digests(readings: ReadingColumns) -> list[str]:
    """Writes every row's values as compact JSON with sorted keys, by one `%` for all of them, and hashes each."""
    attributes = sorted(
        (found for found in attribute_columns(readings) if found[0] != IMAGE and metric_of(found[0])),
        key=lambda found: found[0],
    )
    if not attributes:
        return [blake2b(b"{}", digest_size=8).hexdigest()] * len(readings)
    patterns, values = [], []
    for attribute, _, units in attributes:
        is_number = attribute[0].isdigit()
        pattern = _encode(attribute).replace(b"%", b"%%") + (b":%d" if is_number else b":%b")
        patterns += [pattern + b",", pattern + b"}\n{"]
        values.append(units if is_number else np.array(list(map(_encode, units.tolist())), object))
    rows = np.concatenate([rows for _, rows, _ in attributes])
    order = rows.argsort(kind="stable")
    rows = rows[order]
    ends_its_row = np.append(rows[1:] != rows[:-1], True)
    chosen = np.repeat(np.arange(0, len(patterns), 2), [len(units) for units in values])[order] + ends_its_row
    pattern = b"{" + b"".join(np.array(patterns, object)[chosen].tolist())
    contents = (pattern % tuple(np.concatenate(values)[order].tolist())).split(b"\n")[:-1]
    if len(contents) < len(readings):  # A reading may be a picture alone.
        spread = np.full(len(readings), b"{}", object)
        spread[rows[ends_its_row]] = np.array(contents, object)
        contents = spread.tolist()
    return [blake2b(content, digest_size=8).hexdigest() for content in contents]
