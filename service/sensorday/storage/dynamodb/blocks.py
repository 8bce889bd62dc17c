"""The packed block: hours of one day as compressed columns. docs/data-model.md gives the bytes."""

import struct
import zlib
from collections.abc import Collection
from dataclasses import dataclass
from hashlib import blake2b

import msgspec
import numpy as np
from pcodec import ChunkConfig, standalone

from sensorday.domain.devices import BOOLEAN, TEXT
from sensorday.domain.frames import INT64_LIMIT, Column, Frame, Integers, integers, join_columns, largest
from sensorday.domain.times import DAY, HOUR, MINUTE, SECOND
from sensorday.storage.layout import RECEIVED, split_attribute
from sensorday.storage.ports import Row

_MAGIC = b"SDB\x01"
_PREFIX = struct.Struct(">4s8sI")
_LIMB_BITS = 62

# What each character of `HHMMSS.ffffff` is worth.
_DIGIT_VALUES = np.array(
    [10 * HOUR, HOUR, 10 * MINUTE, MINUTE, 10 * SECOND, SECOND, 0, *(10**n for n in range(5, -1, -1))]
)


class _Metric(msgspec.Struct, array_like=True):
    """Where a metric's streams are, as numbers of streams. `rows` is None if it is in every row."""

    name: str
    scale: int
    rows: int | None
    limbs: list[int]
    """The units in 62-bit pieces, lowest first. None at all for marks."""


class _Header(msgspec.Struct, array_like=True):
    versions: dict[int, str]
    metrics: list[_Metric]
    ends: list[int]


@dataclass(frozen=True, slots=True)
class Block:
    data: bytes
    _header: _Header
    _body_start: int

    @property
    def versions(self) -> dict[int, str]:
        """The hours that it holds, each with the version that was read before its items were."""
        return self._header.versions

    @property
    def memory_bytes(self) -> int:
        """Roughly, with the decoded header."""
        return len(self.data) + 3000 + 400 * len(self._header.metrics)

    def unpack(self, names: Collection[str] | None = None) -> Frame:
        """The frame, with only the chosen metrics decompressed."""
        times = self._stream(0)
        every_row = np.arange(len(times))
        columns, marks = {}, {}
        for metric in self._header.metrics:
            if names is not None and metric.name not in names:
                continue
            rows = every_row if metric.rows is None else self._stream(metric.rows)
            if not metric.limbs:
                marks[metric.name] = rows
                continue
            units = self._stream(metric.limbs[-1])
            for limb in reversed(metric.limbs[:-1]):
                units = units.astype(object) * 2**_LIMB_BITS + self._stream(limb).astype(object)
            columns[metric.name] = Column(rows, units, metric.scale)
        return Frame(times, columns, marks)

    def _stream(self, number: int) -> Integers:
        ends = self._header.ends
        start = self._body_start + (ends[number - 1] if number else 0)
        values = standalone.simple_decompress(self.data[start : self._body_start + ends[number]])
        return np.empty(0, np.int64) if values is None else values


def pack_block(frame: Frame, versions: dict[int, str]) -> Block:
    streams: list[bytes] = []

    def stream(values: Integers) -> int:
        streams.append(standalone.simple_compress(np.ascontiguousarray(values, np.int64), ChunkConfig()))
        return len(streams) - 1

    def rows_of(rows: Integers) -> int | None:
        return None if len(rows) == len(frame.times) else stream(rows)

    stream(frame.times)
    metrics = [_Metric(name, 0, rows_of(rows), []) for name, rows in frame.marks.items()]
    for name, column in frame.columns.items():
        limbs, rest = [], column.units
        while rest.dtype == object and largest(rest) > INT64_LIMIT:
            limbs.append(stream(rest % 2**_LIMB_BITS))
            rest = rest >> _LIMB_BITS
        metrics.append(_Metric(name, column.scale, rows_of(column.rows), [*limbs, stream(rest)]))
    header = _Header(versions, metrics, np.cumsum([len(data) for data in streams]).tolist())
    packed_header = zlib.compress(msgspec.json.encode(header))
    rest_of_block = len(packed_header).to_bytes(4) + packed_header + b"".join(streams)
    data = _MAGIC + blake2b(rest_of_block, digest_size=8).digest() + rest_of_block
    return Block(data, header, _PREFIX.size + len(packed_header))


def open_block(data: bytes) -> Block | None:
    """None for a block that is damaged, made of mixed parts, or of another format. The readings make a new one."""
    if len(data) < _PREFIX.size:
        return None
    magic, checksum, header_bytes = _PREFIX.unpack_from(data)
    if magic != _MAGIC or checksum != blake2b(memoryview(data)[12:], digest_size=8).digest():
        return None
    body_start = _PREFIX.size + header_bytes
    return Block(data, msgspec.json.decode(zlib.decompress(data[_PREFIX.size : body_start]), type=_Header), body_start)


def rows_frame(day: int, rows: list[Row]) -> Frame:
    """Reading items of one UTC day, in ascending order, as columns. Those of one instant go in order of arrival."""
    clock_digits = np.frombuffer("".join([key[9:22] for key, _ in rows]).encode(), np.uint8).reshape(-1, 13)
    times = (clock_digits - ord("0")).astype(np.int64) @ _DIGIT_VALUES + day * DAY
    if (times[1:] == times[:-1]).any():
        rows = [rows[place] for place in np.lexsort(([item[RECEIVED] for _, item in rows], times))]
    # Place and value in turn, in one list, which costs half of keeping two.
    found: dict[str, list[int]] = {}
    for place, (_, attributes) in enumerate(rows):
        for attribute, value in attributes.items():
            try:
                found[attribute] += (place, value)
            except KeyError:
                found[attribute] = [place, value]
    parts: dict[str, list[Column]] = {}
    marks = {}
    for attribute, pairs in found.items():
        kind, name = split_attribute(attribute)
        if kind == TEXT:
            marks[name] = integers(pairs[::2])
        elif name:
            scale = 0 if kind == BOOLEAN else int(kind)
            parts.setdefault(name, []).append(Column(integers(pairs[::2]), integers(pairs[1::2]), scale))
    return Frame(times, {name: join_columns(columns) for name, columns in parts.items()}, marks)
