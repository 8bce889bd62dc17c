"""A value as one attribute of an item: MessagePack under zlib, in base64 so that conditional updates can carry it."""

import base64
import zlib
from typing import TypeVar

import msgspec

from sensorday.domain.errors import Damaged
from sensorday.storage.ports import Attributes

T = TypeVar("T")

PACKED = "packed"
_MAX_CHARS = 380_000  # DynamoDB holds 400 KB an item.


def pack(value: object) -> Attributes:
    return {PACKED: base64.b64encode(zlib.compress(msgspec.msgpack.encode(value), 1)).decode()}


def unpack(item: Attributes, kind: type[T]) -> T:
    try:
        return msgspec.msgpack.decode(zlib.decompress(base64.b64decode(item[PACKED])), type=kind)
    except (KeyError, ValueError, zlib.error) as error:
        raise Damaged(f"a stored record cannot be unpacked ({error})", "restore a backup into a new store") from None


def fits(item: Attributes) -> bool:
    return len(item[PACKED]) <= _MAX_CHARS
