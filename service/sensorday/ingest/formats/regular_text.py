"""What the readers of regular batches share: cutting a body by the pattern of its first reading, and exact numbers.

They give up on anything unusual, and the general reader then has the last word.
"""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from sensorday.core.frames import Integers
from sensorday.core.limits import MAX_READINGS
from sensorday.core.numbers import Scaled
from sensorday.core.readings import Draft, Rejection

MIN_BODY_BYTES = 1024
MAX_FIRST_BYTES = 8192
"""The first reading is no longer than this, which also keeps every reading far below the limit of its size."""

# These match quickly, and `read_values` then refuses what is not a plain decimal.
NUMBER = rb"([-.0-9]++)"
WHOLE_NUMBER = rb"([-0-9]++)"
BOOLEAN = rb"(true|false)"
EPOCH = rb"([1-9][0-9]{8,18}+)"

# Fewer readings are quicker to read one by one. More values would hold up other requests, and take much memory.
_MIN_READINGS = 32
_MAX_VALUES = 200_000
_MAX_METRICS = 250
_INT64_DIGITS = 18
_POWERS = 10 ** np.arange(_INT64_DIGITS + 1)

_compile = lru_cache(64)(re.compile)


def cut(body: bytes, pieces: Sequence[bytes], most_readings: int) -> list[list[bytes]] | None:
    """The text between the matches of a pattern, and then each of its groups, as lists.

    `pieces` are literal text and groups in turn. `most_readings` is no less than the number of matches.
    """
    groups = len(pieces) // 2
    if not _MIN_READINGS <= most_readings <= MAX_READINGS + 1 or groups > _MAX_METRICS:
        return None
    if most_readings * groups > _MAX_VALUES:
        return None
    pattern = b"".join(piece if place % 2 else re.escape(piece) for place, piece in enumerate(pieces))
    parts = _compile(pattern).split(body)
    if not _MIN_READINGS <= len(parts) // (groups + 1) <= MAX_READINGS:
        return None
    return [parts[place :: groups + 1] for place in range(groups + 1)]


def plain_names(first: Draft | Rejection, are_booleans: Sequence[bool]) -> list[str] | None:
    """The metrics of the first reading, if each of its numbers and booleans gave one and nothing else happened."""
    if not isinstance(first, Draft) or not are_booleans:
        return None
    if first.warnings or first.quoted or first.units or first.source_id or first.image or first.device_name:
        return None
    if list(map(type, first.values.values())) != [bool if is_boolean else Scaled for is_boolean in are_booleans]:
        return None
    return list(first.values)


def read_values(
    names: Sequence[str], columns: Sequence[list[bytes]], are_booleans: Sequence[bool]
) -> tuple[dict[str, int | None], Integers] | None:
    """Each metric's scale, and all units, with no float between. None unless all are plain decimals that fit int64."""
    text = b" ".join([b" ".join(column) for column in columns]) + b" "
    if any(are_booleans):
        text = text.replace(b"true", b"1").replace(b"false", b"0")
    if (measured := _measure(text)) is None:
        return None
    lengths, decimals = (part.reshape(len(columns), -1) for part in measured)
    scales = decimals.max(axis=1, keepdims=True)
    lacking = scales - decimals
    if (lengths + lacking).max() > _INT64_DIGITS:
        return None
    units = np.fromstring(text.replace(b".", b""), np.int64, sep=" ").reshape(lengths.shape) * _POWERS[lacking]
    listed = zip(names, scales.ravel().tolist(), are_booleans, strict=True)
    return {name: None if is_boolean else scale for name, scale, is_boolean in listed}, units


def _measure(text: bytes) -> tuple[Integers, Integers] | None:
    """How many digits and how many decimals each number has. None unless all are written like `-0.5` or `21`."""
    characters = np.frombuffer(text, np.uint8)
    ends, points = (characters == ord(" ")).nonzero()[0], (characters == ord(".")).nonzero()[0]
    starts = np.append(0, ends[:-1] + 1)
    is_negative = characters.take(starts) == ord("-")
    starts += is_negative
    decimals = np.zeros(len(ends), np.int64)
    with_point = ends.searchsorted(points)
    decimals[with_point] = ends.take(with_point) - points - 1
    has_point = decimals > 0
    digits = ends - starts - has_point
    whole = digits - decimals
    # Two points in one number, or one at its end, leave fewer numbers with decimals than there are points.
    if np.count_nonzero(has_point) != len(points) or np.count_nonzero(is_negative) != text.count(b"-"):
        return None
    has_leading_zero = (characters.take(starts) == ord("0")) & (whole > 1)
    return None if whole.min() < 1 or has_leading_zero.any() else (digits, decimals)


def read_epochs(column: list[bytes]) -> Integers | None:
    """Matches of `EPOCH`. None if one may not fit in int64."""
    epochs = np.fromstring(b" ".join(column), np.uint64, sep=" ")
    return epochs.astype(np.int64) if epochs.max() < 2**63 else None


def distinct(column: list[bytes]) -> tuple[list[str], Integers] | None:
    """The different texts in order of first use, and each reading's place among them. None unless they are UTF-8."""
    places = {text: place for place, text in enumerate(dict.fromkeys(column))}
    try:
        texts = [text.decode() for text in places]
    except UnicodeDecodeError:
        return None
    if len(texts) == 1:
        return texts, np.zeros(len(column), np.int64)
    return texts, np.fromiter(map(places.__getitem__, column), np.int64, len(column))
