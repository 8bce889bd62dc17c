"""A JSON array or NDJSON whose readings differ only in their device, their time and their numbers."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from sensorday.core.errors import Invalid
from sensorday.core.frames import Integers
from sensorday.core.numbers import Scaled
from sensorday.core.readings import Draft, RegularBatch, Rejection
from sensorday.core.times import LATEST, epoch_us, parse_time
from sensorday.ingest.formats import regular_text
from sensorday.ingest.formats.json_readings import read_reading, read_readings, time_and_device_keys
from sensorday.ingest.formats.json_text import read_document
from sensorday.ingest.formats.regular_text import BOOLEAN, EPOCH, MAX_FIRST_BYTES, MIN_BODY_BYTES, NUMBER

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


@dataclass(slots=True)
class _Shape:
    end: int = 0
    slots: list[_Slot] = field(default_factory=list)


def read_batch(body: bytes) -> Iterable[Draft | Rejection]:
    """What `read_readings` gives, in the forms that ingest is quickest with: a short list, or a `RegularBatch`."""
    if len(body) < MIN_BODY_BYTES:
        return list(read_readings(body))
    return _read_regular(body) or read_readings(body)


def _read_regular(body: bytes) -> RegularBatch | None:
    opening = _OPENING.match(body)
    shape = _find_shape(body, opening.end()) if opening else None
    if not opening or not shape:
        return None
    start, (separator, closing) = opening.end() - 1, _ARRAY if opening[1] else _NDJSON
    first = body[start : shape.end]
    if not opening[1] and (b"\n" in first or b"\r" in first):
        return None
    try:
        document: dict[str, Any] = read_document(first)
    except Invalid:
        return None
    if "last_seen" in document:  # Each state of Zigbee2MQTT may be a replay.
        return None
    time_key, device_key = time_and_device_keys(document)
    times = [slot for slot in shape.slots if slot.key is not None and slot.key == time_key]
    devices = [slot for slot in shape.slots if slot.key is not None and slot.key == device_key]
    values = [slot for slot in shape.slots if slot not in times and slot not in devices]
    if (len(times), len(devices)) != (time_key is not None, device_key is not None):
        return None
    if any(slot.pattern == _TEXT for slot in values) or any(slot.pattern != _TEXT for slot in devices):
        return None
    are_booleans = [slot.pattern == BOOLEAN for slot in values]
    if not (names := regular_text.plain_names(read_reading(document), are_booleans)):
        return None
    if times and times[0].pattern != _TEXT:
        times[0].pattern = EPOCH

    pieces = []
    for slot in shape.slots:
        pieces += [body[start : slot.start], slot.pattern]
        start = slot.end
    if not (found := regular_text.cut(body, [*pieces, body[start : shape.end]], body.count(pieces[0]))):
        return None
    gaps, columns = found[0], {slot.start: column for slot, column in zip(shape.slots, found[1:], strict=True)}
    if len(gaps[0]) != opening.end() - 1 or not closing.fullmatch(gaps[-1]):
        return None
    if not all(map(separator.fullmatch, set(gaps[1:-1]))):
        return None
    named = regular_text.distinct(columns[devices[0].start]) if devices else ([None], np.zeros(len(gaps) - 1, np.int64))
    instants = _read_times(columns[times[0].start], is_text=times[0].pattern == _TEXT) if times else None
    read = regular_text.read_values(names, [columns[slot.start] for slot in values], are_booleans)
    if not named or not read or (times and instants is None):
        return None
    return RegularBatch(named[0], named[1], instants, *read, partial(read_readings, body))


def _find_shape(body: bytes, position: int) -> _Shape | None:
    """Of the object that opens just before `position`. None if it has a list, a null or an escape."""
    shape, depth, limit = _Shape(), 1, position + MAX_FIRST_BYTES
    while depth:
        if not (token := _TOKEN(body, position, limit)):
            return None
        position = token.end()
        if (group := token.lastindex or 0) > 1:
            key = token[1].decode(errors="replace") if depth == 1 else None
            shape.slots.append(_Slot(key, *token.span(group), (_TEXT, NUMBER, BOOLEAN)[group - 2]))
        else:
            depth += token[0].endswith(b"{") - token[0].endswith(b"}")
    shape.end = position
    return shape


def _read_times(column: list[bytes], *, is_text: bool) -> Integers | None:
    """None unless each is an instant."""
    if is_text:
        try:
            instants = [parse_time(text.decode()) for text in column]
        except (Invalid, UnicodeDecodeError):
            return None
        return np.array(instants, np.int64) if set(map(type, instants)) == {int} else None
    if (epochs := regular_text.read_epochs(column)) is None:
        return None
    # The unit goes by size, so if it is one for the least and the greatest, it is for all.
    ends = int(epochs.min()), int(epochs.max())
    for nanoseconds in (10**9, 10**6, 10**3, 1):
        if all(epoch * nanoseconds // 1000 == epoch_us(Scaled(epoch, 0)) <= LATEST for epoch in ends):
            return epochs // 1000 if nanoseconds == 1 else epochs * (nanoseconds // 1000)
    return None
