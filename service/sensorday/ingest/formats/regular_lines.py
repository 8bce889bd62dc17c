"""Line protocol whose lines have the same fields, all of them numbers or booleans, and one series a device."""

import re
from collections.abc import Callable, Iterator

from sensorday.core.errors import Invalid
from sensorday.core.frames import Integers
from sensorday.core.readings import Draft, RegularBatch, Rejection
from sensorday.core.times import SECOND
from sensorday.ingest.formats import regular_text
from sensorday.ingest.formats.line_series import Series
from sensorday.ingest.formats.regular_text import BOOLEAN, EPOCH, MAX_FIRST_BYTES, NUMBER, WHOLE_NUMBER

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
    series_of: Callable[[str], Series],
    read: Callable[[str], Draft | Rejection],
    own_device: str | None,
    one_by_one: Callable[[], Iterator[Draft | Rejection]],
) -> RegularBatch | None:
    """`read` is the general reader of a line, and `unit_ns` the unit of a timestamp."""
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
    names = regular_text.plain_names(draft, are_booleans)
    if not names or not isinstance(draft, Draft):
        return None
    if not (found := regular_text.cut(body, pieces, body.count(b"\n") + 1)):
        return None
    gaps = found[0]
    if gaps[0] or gaps[-1].strip(b"\r\n") or gaps[1:-1].count(first[4]) != len(gaps) - 2:
        return None
    times = _read_times(found[-1], unit_ns) if first[3] else None
    values = regular_text.read_values(names, found[2 : 2 + len(names)], are_booleans)
    if not (written_series := regular_text.distinct(found[1])) or not values or (first[3] and times is None):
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


def _read_times(column: list[bytes], unit_ns: int) -> Integers | None:
    if (epochs := regular_text.read_epochs(column)) is None:
        return None
    if not all(LIKELY_FROM <= int(epoch) * unit_ns // 1000 < LIKELY_TO for epoch in (epochs.min(), epochs.max())):
        return None
    return epochs // 1000 if unit_ns == 1 else epochs * (unit_ns // 1000)
