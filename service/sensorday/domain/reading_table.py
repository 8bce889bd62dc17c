"""Whole readings as columns, for exports. Unlike a frame it keeps ids, arrivals, text and the type of each value."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sensorday.domain.frames import Column, Integers, integers, join_columns
from sensorday.domain.numbers import Scaled
from sensorday.domain.readings import Reading


@dataclass(frozen=True, slots=True)
class ReadingTable:
    """One row a reading. A column of text has strings in place of units."""

    data_ids: list[str]
    times: Integers
    received: Integers
    numbers: dict[str, Column]
    booleans: dict[str, Column]
    texts: dict[str, Column]
    source_ids: Column | None
    pictures: list[int]
    """The rows that have one."""
    as_sent: "ReadingTable | None" = None
    """In a corrected table, the same rows with the values of `Reading.as_sent`."""


def table_of(readings: Sequence[Reading]) -> ReadingTable:
    # By a metric's name and its scale or type: place and value in turn.
    found: dict[tuple[str, int | type], list[Any]] = {}
    for row, reading in enumerate(readings):
        for name, value in reading.values.items():
            if type(value) is Scaled:
                found.setdefault((name, value.scale), []).extend((row, value.units))
            else:
                found.setdefault((name, type(value)), []).extend((row, value))
    numbers: dict[str, list[Column]] = {}
    booleans, texts = {}, {}
    for (name, kind), pairs in found.items():
        if isinstance(kind, int):
            numbers.setdefault(name, []).append(Column(integers(pairs[::2]), integers(pairs[1::2]), kind))
        elif kind is bool:
            booleans[name] = Column(integers(pairs[::2]), integers(pairs[1::2]), 0)
        else:
            texts[name] = Column(integers(pairs[::2]), np.array(pairs[1::2], object), 0)
    own_ids = {row: reading.source_id for row, reading in enumerate(readings) if reading.source_id is not None}
    return ReadingTable(
        [reading.data_id for reading in readings],
        integers([reading.time_us for reading in readings]),
        integers([reading.received_us for reading in readings]),
        {name: join_columns(parts) for name, parts in numbers.items()},
        booleans,
        texts,
        Column(integers(list(own_ids)), np.array(list(own_ids.values()), object), 0) if own_ids else None,
        [row for row, reading in enumerate(readings) if reading.image],
    )
