"""The packed block: hours of one day as compressed columns. docs/data-model.md gives the bytes."""

import zlib
from collections.abc import Collection
from dataclasses import dataclass
from hashlib import blake2b

import msgspec
import numpy as np

from sensorday.domain.devices import BOOLEAN, TEXT
from sensorday.domain.frames import Column, Frame, Integers, integers, join_columns
from sensorday.domain.times import DAY, HOUR, MINUTE, SECOND
from sensorday.storage.columns.items import cells_by_attribute
from sensorday.storage.columns.streams import Limbs, decode_integers, encode_integers
from sensorday.storage.layout import RECEIVED, split_attribute
from sensorday.storage.ports import Row

_MAGIC = b"SDB\x02"
_BODY_START = len(_MAGIC) + 8

# What each character of `HHMMSS.ffffff` is worth.
_DIGIT_VALUES = np.array(
    [10 * HOUR, HOUR, 10 * MINUTE, MINUTE, 10 * SECOND, SECOND, 0, *(10**n for n in range(5, -1, -1))]
)


class _Metric(msgspec.Struct, array_like=True, gc=False):
    count: int
    scale: int
    rows: Limbs | None
    """None: every row."""
    units: Limbs | None
    """None for marks."""


class _Body(msgspec.Struct, array_like=True):
    header: bytes
    """zlib of the JSON of `_Header`."""
    count: int
    times: Limbs
    metrics: list[_Metric]


_Header = tuple[dict[int, str], list[str]]
"""The versions by hour, and the name of each metric."""

_decode_body = msgspec.msgpack.Decoder(_Body).decode


@dataclass(frozen=True, slots=True)
class Block:
    data: bytes
    versions: dict[int, str]
    """The hours that it holds, each with the version that was read before its items were."""
    _names: list[str]

    @property
    def memory_bytes(self) -> int:
        """Roughly, with the decoded header."""
        return len(self.data) + 3000 + 100 * len(self._names)

    def unpack(self, names: Collection[str] | None = None) -> Frame:
        """The frame, with only the chosen metrics decompressed."""
        body = _decode_body(memoryview(self.data)[_BODY_START:])
        every_row = np.arange(body.count)
        columns, marks = {}, {}
        for name, metric in zip(self._names, body.metrics, strict=True):
            if names is not None and name not in names:
                continue
            rows = every_row if metric.rows is None else decode_integers(metric.rows, metric.count)
            if metric.units is None:
                marks[name] = rows
            else:
                columns[name] = Column(rows, decode_integers(metric.units, metric.count), metric.scale)
        return Frame(decode_integers(body.times, body.count), columns, marks)


def pack_block(frame: Frame, versions: dict[int, str]) -> Block:
    def rows_of(rows: Integers) -> Limbs | None:
        return None if len(rows) == len(frame.times) else encode_integers(rows)

    metrics = [_Metric(len(rows), 0, rows_of(rows), None) for rows in frame.marks.values()]
    for column in frame.columns.values():
        metrics.append(_Metric(len(column.rows), column.scale, rows_of(column.rows), encode_integers(column.units)))
    names = [*frame.marks, *frame.columns]
    header = zlib.compress(msgspec.json.encode([versions, names]))
    body = msgspec.msgpack.encode(_Body(header, len(frame.times), encode_integers(frame.times), metrics))
    return Block(_MAGIC + blake2b(body, digest_size=8).digest() + body, versions, names)


def open_block(data: bytes) -> Block | None:
    """None for a block that is damaged, made of mixed parts, or of another format. The readings make a new one."""
    body = memoryview(data)[_BODY_START:]
    if data[:_BODY_START] != _MAGIC + blake2b(body, digest_size=8).digest():
        return None
    return Block(data, *msgspec.json.decode(zlib.decompress(_decode_body(body).header), type=_Header))


def rows_frame(day: int, rows: list[Row]) -> Frame:
    """Reading items of one UTC day, in ascending order, as columns. Those of one instant go in order of arrival."""
    clock_digits = np.frombuffer("".join([key[9:22] for key, _ in rows]).encode(), np.uint8).reshape(-1, 13)
    times = (clock_digits - ord("0")).astype(np.int64) @ _DIGIT_VALUES + day * DAY
    if (times[1:] == times[:-1]).any():
        rows = [rows[place] for place in np.lexsort(([item[RECEIVED] for _, item in rows], times))]
    parts: dict[str, list[Column]] = {}
    marks = {}
    for attribute, pairs in cells_by_attribute(rows).items():
        kind, name = split_attribute(attribute)
        if kind == TEXT:
            marks[name] = integers(pairs[::2])
        elif name:
            scale = 0 if kind == BOOLEAN else int(kind)
            parts.setdefault(name, []).append(Column(integers(pairs[::2]), integers(pairs[1::2]), scale))
    return Frame(times, {name: join_columns(columns) for name, columns in parts.items()}, marks)
