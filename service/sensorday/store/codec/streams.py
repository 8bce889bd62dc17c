"""Whole numbers of any size as compressed streams, with numpy and zlib alone. docs/data-model.md gives the bytes."""

import zlib

import msgspec
import numpy as np

from sensorday.core.frames import INT64_LIMIT, Integers, largest

_LIMB_BITS = 62
_RAW_DEFLATE = -15
# Below this size, a second way to compress cannot save enough to pay for its time.
_WORTH_MATCHING_BYTES = 48
_NIBBLES = np.array([(byte & 15, byte >> 4) for byte in range(256)], np.int64)


class Stream(msgspec.Struct, array_like=True, gc=False):
    """Numbers of 64 bits. Each term is `base + step * code`, and all arithmetic wraps around at 64 bits."""

    first: int | None
    """None: the terms are the numbers. Otherwise this is the first number, and the terms are the differences."""
    base: int
    step: int
    bits: int
    """The width of a code: 0, 4, or a multiple of 8."""
    planes: list[bytes]
    """Byte 0 of every code, then byte 1, and so on, each deflated. Codes of 4 bits go two to a byte, low half first."""


Limbs = list[Stream]
"""Numbers in 62-bit pieces, lowest first. One piece is enough unless a number is beyond int64."""


def encode_integers(values: Integers) -> Limbs:
    limbs = []
    while values.dtype == object and largest(values) > INT64_LIMIT:
        limbs.append(_encode((values % 2**_LIMB_BITS).astype(np.int64)))
        values = values >> _LIMB_BITS
    return [*limbs, _encode(np.ascontiguousarray(values, np.int64))]


def decode_integers(limbs: Limbs, count: int) -> Integers:
    values = _decode(limbs[-1], count)
    for limb in reversed(limbs[:-1]):
        values = values.astype(object) * 2**_LIMB_BITS + _decode(limb, count).astype(object)
    return values


def encoded_size(limbs: Limbs) -> int:
    return sum(len(plane) for limb in limbs for plane in limb.planes)


def _encode(values: Integers) -> Stream:
    if len(values) < 2:
        return Stream(None, int(values[0]) if len(values) else 0, 0, 0, [])
    first, terms = None, values
    differences = values[1:] - values[:-1]
    if _spread(differences) < _spread(values):
        first, terms = int(values[0]), differences
    base = terms.min()
    codes = (terms - base).view(np.uint64)
    if not (top := int(codes.max())):
        return Stream(first, int(base), 0, 0, [])
    step = int(np.gcd.reduce(codes[:32]))
    if step != 1:
        step = int(np.gcd.reduce(codes))
        codes //= np.uint64(step)
    width = (top // step).bit_length()
    if width <= 4:
        nibbles = np.zeros(len(codes) + len(codes) % 2, np.uint8)
        nibbles[: len(codes)] = codes
        bits, planes = 4, [nibbles[::2] | nibbles[1::2] << 4]
    else:
        size = (width + 7) // 8
        bits, planes = 8 * size, list(codes.astype("<u8", copy=False).view(np.uint8).reshape(-1, 8).T[:size])
    signed_step = step - 2**64 * (step > INT64_LIMIT)
    return Stream(first, int(base), signed_step, bits, [_deflate(plane.tobytes()) for plane in planes])


def _spread(terms: Integers) -> float:
    """Roughly the bits that a term takes, judged on a sample."""
    sample = np.sort(terms[:: len(terms) // 128 | 1]).astype(np.float64)
    return float(np.log2(np.abs(sample - sample[len(sample) // 2]) + 1).sum()) / len(sample)


def _deflate(plane: bytes) -> bytes:
    """Noise is smallest without a search for repeats, and a pattern with one."""
    runs_only = zlib.compressobj(wbits=_RAW_DEFLATE, strategy=zlib.Z_RLE)
    packed = runs_only.compress(plane) + runs_only.flush()
    if len(packed) < _WORTH_MATCHING_BYTES:
        return packed
    return min(packed, zlib.compress(plane, 4, _RAW_DEFLATE), key=len)


def _decode(stream: Stream, count: int) -> Integers:
    if not stream.bits:
        if stream.first is None:
            return np.full(count, stream.base, np.int64)
        return np.arange(count, dtype=np.int64) * stream.base + stream.first
    values = np.empty(count, np.int64)
    terms = values if stream.first is None else values[1:]
    planes = [np.frombuffer(zlib.decompress(plane, _RAW_DEFLATE), np.uint8) for plane in stream.planes]
    if stream.bits == 4:
        terms[:] = _NIBBLES.take(planes[0], axis=0).ravel()[: len(terms)]
    else:
        terms[:] = planes.pop()
        for plane in reversed(planes):
            terms <<= 8
            terms |= plane
    if stream.step != 1:
        terms *= stream.step
    terms += stream.base
    if stream.first is not None:
        values[0] = stream.first
        np.add.accumulate(values, out=values)
    return values
