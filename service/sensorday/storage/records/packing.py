"""A value as the one binary attribute of an item: MessagePack under zlib."""

import zlib
from typing import TypeVar

import msgspec

from sensorday.storage.ports import BINARY, Attributes

T = TypeVar("T")


def pack(value: object) -> Attributes:
    return {BINARY: zlib.compress(msgspec.msgpack.encode(value), 1)}


def unpack(item: Attributes, kind: type[T]) -> T:
    return msgspec.msgpack.decode(zlib.decompress(item[BINARY]), type=kind)
