"""Regular batches of JSON or line protocol, which are cut into columns by the pattern of their first reading.

These readers give up on anything unusual, and the general reader then has the last word.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache, partial
from typing import Any

import numpy as np

from sensorday.core.errors import Invalid
from sensorday.core.frames import Integers
from sensorday.core.limits import MAX_READINGS
from sensorday.core.numbers import Scaled
from sensorday.core.readings import Draft, RegularBatch, Rejection
from sensorday.core.times import LATEST, SECOND, epoch_us, parse_time
from sensorday.ingest.formats.json_readings import read_reading, read_readings, time_and_device_keys
from sensorday.ingest.formats.json_text import read_document
from sensorday.ingest.formats.series_names import LineSeries

MIN_BODY_BYTES = 1024
MAX_FIRST_BYTES = 8192
"""The first reading is no longer than this, which also keeps every reading far below the limit of its size."""

# These match quickly, and `_read_values` then refuses what is not a plain decimal.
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


def _cut(body: bytes, pieces: Sequence[bytes], most_readings: int) -> list[list[bytes]] | None:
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


def _plain_names(first: Draft | Rejection, are_booleans: Sequence[bool]) -> list[str] | None:
    """The metrics of the first reading, if each of its numbers and booleans gave one and nothing else happened."""
    if not isinstance(first, Draft) or not are_booleans:
        return None
    if first.warnings or first.quoted or first.units or first.source_id or first.image or first.device_name:
        return None
    if list(map(type, first.values.values())) != [bool if is_boolean else Scaled for is_boolean in are_booleans]:
        return None
    return list(first.values)


def _read_values(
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


def _read_epochs(column: list[bytes]) -> Integers | None:
    """Matches of `EPOCH`. None if one may not fit in int64."""
    epochs = np.fromstring(b" ".join(column), np.uint64, sep=" ")
    return epochs.astype(np.int64) if epochs.max() < 2**63 else None


def _distinct(column: list[bytes]) -> tuple[list[str], Integers] | None:
    """The different texts in order of first use, and each reading's place among them. None unless they are UTF-8."""
    places = {text: place for place, text in enumerate(dict.fromkeys(column))}
    try:
        texts = [text.decode() for text in places]
    except UnicodeDecodeError:
        return None
    if len(texts) == 1:
        return texts, np.zeros(len(column), np.int64)
    return texts, np.fromiter(map(places.__getitem__, column), np.int64, len(column))


_SPACE = rb"[ \t\r\n]*+"
_TEXT = rb'([^"\\\x00-\x1f]{0,600}+)'
_OPENING = re.compile(rb"%b(\[%b)?\{" % (_SPACE, _SPACE))
# A key and its value or the opening of its object, the end of an object, or a comma.
_TOKEN = re.compile(
    rb'%b(?:"%b"%b:%b(?:\{|"%b"|%b|%b)|\}|,)' % (_SPACE, _TEXT, _SPACE, _SPACE, _TEXT, NUMBER, BOOLEAN)
).match
# What stands between readings, and after the last.
_ARRAY = re.compile(rb"%b,%b" % (_SPACE, _SPACE)), re.compile(rb"%b\]%b" % (_SPACE, _SPACE))
_NDJSON = re.compile(rb"\r?\n"), re.compile(rb"[\r\n]*+")


@dataclass(slots=True)
class _Slot:
    """A value of the first reading."""

    key: str | None
    """None inside a nested object."""
    start: int
    end: int
    pattern: bytes


def read_batch(body: bytes) -> Iterable[Draft | Rejection]:
    """What `read_readings` gives, in the forms that ingest is quickest with: a short list, or a `RegularBatch`."""
    if len(body) < MIN_BODY_BYTES:
        return list(read_readings(body))
    return _read_regular(body) or read_readings(body)


def _read_regular(body: bytes) -> RegularBatch | None:
    """An array or NDJSON whose readings differ only in their device, their time and their numbers."""
    opening = _OPENING.match(body)
    shape = _find_shape(body, opening.end()) if opening else None
    if not opening or not shape:
        return None
    slots, end = shape
    start, (separator, closing) = opening.end() - 1, _ARRAY if opening[1] else _NDJSON
    first = body[start:end]
    if not opening[1] and (b"\n" in first or b"\r" in first):
        return None
    try:
        document: dict[str, Any] = read_document(first)
    except Invalid:
        return None
    if "last_seen" in document:  # Each state of Zigbee2MQTT may be a replay.
        return None
    time_key, device_key = time_and_device_keys(document)
    times = [slot for slot in slots if slot.key is not None and slot.key == time_key]
    devices = [slot for slot in slots if slot.key is not None and slot.key == device_key]
    values = [slot for slot in slots if slot not in times and slot not in devices]
    if (len(times), len(devices)) != (time_key is not None, device_key is not None):
        return None
    if any(slot.pattern == _TEXT for slot in values) or any(slot.pattern != _TEXT for slot in devices):
        return None
    are_booleans = [slot.pattern == BOOLEAN for slot in values]
    if not (names := _plain_names(read_reading(document), are_booleans)):
        return None
    if times and times[0].pattern != _TEXT:
        times[0].pattern = EPOCH

    pieces = []
    for slot in slots:
        pieces += [body[start : slot.start], slot.pattern]
        start = slot.end
    if not (found := _cut(body, [*pieces, body[start:end]], body.count(pieces[0]))):
        return None
    gaps, columns = found[0], {slot.start: column for slot, column in zip(slots, found[1:], strict=True)}
    if len(gaps[0]) != opening.end() - 1 or not closing.fullmatch(gaps[-1]):
        return None
    if not all(map(separator.fullmatch, set(gaps[1:-1]))):
        return None
    named = _distinct(columns[devices[0].start]) if devices else ([None], np.zeros(len(gaps) - 1, np.int64))
    instants = _json_times(columns[times[0].start], is_text=times[0].pattern == _TEXT) if times else None
    read = _read_values(names, [columns[slot.start] for slot in values], are_booleans)
    if not named or not read or (times and instants is None):
        return None
    return RegularBatch(named[0], named[1], instants, *read, partial(read_readings, body))


def _find_shape(body: bytes, position: int) -> tuple[list[_Slot], int] | None:
    """The values and the end of the object that opens before `position`. None if it has a list, null or escape."""
    slots, depth, limit = [], 1, position + MAX_FIRST_BYTES
    while depth:
        if not (token := _TOKEN(body, position, limit)):
            return None
        position = token.end()
        if (group := token.lastindex or 0) > 1:
            key = token[1].decode(errors="replace") if depth == 1 else None
            slots.append(_Slot(key, *token.span(group), (_TEXT, NUMBER, BOOLEAN)[group - 2]))
        else:
            depth += token[0].endswith(b"{") - token[0].endswith(b"}")
    return slots, position


def _json_times(column: list[bytes], *, is_text: bool) -> Integers | None:
    """None unless each is an instant."""
    if is_text:
        try:
            instants = [parse_time(text.decode()) for text in column]
        except (Invalid, UnicodeDecodeError):
            return None
        return np.array(instants, np.int64) if set(map(type, instants)) == {int} else None
    if (epochs := _read_epochs(column)) is None:
        return None
    # The unit goes by size, so if it is one for the least and the greatest, it is for all.
    ends = int(epochs.min()), int(epochs.max())
    for nanoseconds in (10**9, 10**6, 10**3, 1):
        if all(epoch * nanoseconds // 1000 == epoch_us(Scaled(epoch, 0)) <= LATEST for epoch in ends):
            return epochs // 1000 if nanoseconds == 1 else epochs * (nanoseconds // 1000)
    return None


LIKELY_FROM, LIKELY_TO = 10**9 * SECOND, 4 * 10**9 * SECOND
"""The years 2001 to 2096. A timestamp outside them may be in another unit than the request says."""

_PLAIN = rb'[^\x00- \\",=]'
# It begins a line with a letter or a digit, and so with no comment and nothing that is stripped.
_SERIES = rb'(?<![^\n])(\w[^\x00- \\"]{0,1000}+)'
_FIRST_LINE = re.compile(rb"%b ([^\x00- ]++)( [0-9]++)?+(\r?\n)" % _SERIES).match
_FIELD = re.compile(rb"(%b++)=(?:%b|%b(i?+))" % (_PLAIN, BOOLEAN, NUMBER)).fullmatch


def read_regular_lines(
    body: bytes,
    unit_ns: int,
    series_of: Callable[[str], LineSeries],
    read: Callable[[str], Draft | Rejection],
    own_device: str | None,
    one_by_one: Callable[[], Iterator[Draft | Rejection]],
) -> RegularBatch | None:
    """Lines that have the same fields, all of them numbers or booleans, and one series a device.

    `read` is the general reader of a line, and `unit_ns` the unit of a timestamp.
    """
    if not (first := _FIRST_LINE(body, 0, MAX_FIRST_BYTES)):
        return None
    pieces, keys, are_booleans, literal = [b"", _SERIES], [], [], b" "
    for written in first[2].split(b","):
        if not (field := _FIELD(written)):
            return None
        pieces += [literal + field[1] + b"=", BOOLEAN if field[2] else WHOLE_NUMBER if field[4] else NUMBER]
        keys.append(field[1].decode(errors="surrogateescape"))
        are_booleans.append(bool(field[2]))
        literal = (field[4] or b"") + b","
    pieces += [literal[:-1] + b" ", EPOCH, b""] if first[3] else [literal[:-1]]
    draft = read(first[0].rstrip(b"\r\n").decode(errors="surrogateescape"))
    names = _plain_names(draft, are_booleans)
    if not names or not isinstance(draft, Draft):
        return None
    if not (found := _cut(body, pieces, body.count(b"\n") + 1)):
        return None
    gaps = found[0]
    if gaps[0] or gaps[-1].strip(b"\r\n") or gaps[1:-1].count(first[4]) != len(gaps) - 2:
        return None
    times = _line_times(found[-1], unit_ns) if first[3] else None
    values = _read_values(names, found[2 : 2 + len(names)], are_booleans)
    if not (written_series := _distinct(found[1])) or not values or (first[3] and times is None):
        return None
    try:
        series = list(map(series_of, written_series[0]))
        if any(list(map(one.__getitem__, keys)) != names for one in series):
            return None
    except Invalid:
        return None
    devices = [one.device_id or own_device or one.measurement for one in series]
    if len(set(devices)) < len(devices):
        return None
    origins = [one.origins for one in series]
    return RegularBatch(devices, written_series[1], times, *values, one_by_one, origins, draft.bucket, needs_ids=False)


def _line_times(column: list[bytes], unit_ns: int) -> Integers | None:
    if (epochs := _read_epochs(column)) is None:
        return None
    if not all(LIKELY_FROM <= int(epoch) * unit_ns // 1000 < LIKELY_TO for epoch in (epochs.min(), epochs.max())):
        return None
    return epochs // 1000 if unit_ns == 1 else epochs * (unit_ns // 1000)
