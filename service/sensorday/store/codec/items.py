"""Between columns and single readings: items in, and items and readings out."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from sensorday.core.devices import BOOLEAN, TEXT
from sensorday.core.frames import DIGEST, NUMBER, Column, Frame, integers, is_text, join_columns, smallest_scales
from sensorday.core.numbers import Scaled, smallest
from sensorday.core.readings import Reading, Value
from sensorday.core.times import DAY, HOUR, MINUTE, SECOND
from sensorday.store.codec.ids import DIGEST_CHARS
from sensorday.store.layout import IMAGE, RECEIVED, SOURCE, key_time, split_attribute, stored_image
from sensorday.store.ports import Attributes, Row

_MANY_ROWS = 32
# What each character of `HHMMSS.ffffff` is worth.
_DIGIT_VALUES = np.array(
    [10 * HOUR, HOUR, 10 * MINUTE, MINUTE, 10 * SECOND, SECOND, 0, *(10**n for n in range(5, -1, -1))]
)


def from_rows(rows: Sequence[Row]) -> Frame:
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
        columns[DIGEST] = Column(np.arange(len(rows)), np.array([key[-DIGEST_CHARS:] for key, _ in rows], object), 0)
    if len(rows) < _MANY_ROWS or len({key[:8] for key, _ in rows}) > 1:
        return Frame(integers([key_time(key) for key, _ in rows]), received, columns)
    digits = np.frombuffer("".join([key[9:22] for key, _ in rows]).encode(), np.uint8).reshape(-1, 13) - ord("0")
    return Frame(digits.astype(np.int64) @ _DIGIT_VALUES + key_time(rows[0][0]) // DAY * DAY, received, columns)


def to_readings(device_id: str, readings: Frame, ids: Sequence[str]) -> list[Reading]:
    times, received = readings.times.tolist(), readings.received.tolist()
    made = list(map(Reading, [device_id] * len(ids), ids, times, received, _values(readings)))
    for row, source_id in _cells(readings.columns.get(SOURCE)):
        made[row].source_id = source_id
    for row, key in _cells(readings.columns.get(IMAGE)):
        made[row].image = stored_image(key)
    if (as_sent := readings.as_sent()).columns:
        for reading, values in zip(made, _values(as_sent), strict=True):
            reading.as_sent = values or None
    return made


def _values(readings: Frame) -> list[dict[str, Value]]:
    values: list[dict[str, Value]] = [{} for _ in range(len(readings))]
    for key, column in readings.columns.items():
        kind, _, name = key.partition(":")
        typed: list[Any]
        if kind == NUMBER and len(column.rows) < _MANY_ROWS:
            typed = [smallest(units, column.scale) for units in column.units.tolist()]
        elif kind == NUMBER:
            typed = list(map(Scaled, *(part.tolist() for part in smallest_scales(column))))
        elif kind in (BOOLEAN, TEXT):
            typed = (column.units.astype(bool) if kind == BOOLEAN else column.units).tolist()
        else:
            continue
        for row, value in zip(column.rows.tolist(), typed, strict=True):
            values[row][name] = value
    return values


def to_rows(readings: Frame, ids: Sequence[str]) -> list[Row]:
    """The reverse of `from_rows`."""
    items: list[Attributes] = [{} for _ in range(len(readings))]
    for attribute, rows, values in readings.attributes():
        for row, value in zip(rows.tolist(), values.tolist(), strict=True):
            items[row][attribute] = value
    for item, received_us in zip(items, readings.received.tolist(), strict=True):
        item[RECEIVED] = received_us
    return list(zip(ids, items, strict=True))


def _cells(column: Column | None) -> list[tuple[int, Any]]:
    return list(zip(column.rows.tolist(), column.units.tolist(), strict=True)) if column else []
