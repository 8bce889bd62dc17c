"""InfluxDB's line protocol: each line is one reading of the device that its tags name."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from itertools import islice

from sensorday.core.errors import Invalid, TooLarge, shown
from sensorday.core.limits import MAX_METRICS, MAX_READING_BYTES, MAX_READINGS
from sensorday.core.memo import Memo
from sensorday.core.numbers import Scaled, is_decimal, parse_number
from sensorday.core.readings import NOT_FINITE, Draft, Rejection, Value
from sensorday.core.times import epoch_us
from sensorday.ingest.formats.line_syntax import MAX_LINE_CHARS, check_utf8, points, split_fields, split_series, unquote
from sensorday.ingest.formats.regular import LIKELY_FROM, LIKELY_TO, MIN_BODY_BYTES, read_regular_lines
from sensorday.ingest.formats.series_names import DEVICE_TAGS, LineSeries, known_series, name_series
from sensorday.ingest.formats.values import NOT_FINITE_REASON, Values

__all__ = ["DEVICE_TAGS", "PRECISIONS", "name_series", "read_body", "read_lines"]

PRECISIONS = {
    **dict.fromkeys(("ns", "n"), 1),
    **dict.fromkeys(("us", "u", "µ", "µs"), 10**3),
    "ms": 10**6,
    "s": 10**9,
    "m": 60 * 10**9,
    "h": 3600 * 10**9,
}
"""Nanoseconds in each unit of a timestamp."""

_BOOLEANS = dict.fromkeys(("t", "T", "true", "True", "TRUE"), True)
_BOOLEANS |= dict.fromkeys(("f", "F", "false", "False", "FALSE"), False)
_INTEGER = re.compile(r"[+-]?[0-9]++i|\+?[0-9]++u")
_TIMESTAMP = re.compile(r"-?[0-9]{1,19}")
_LONE_RETURN = "a line ends in a carriage return alone; end lines with LF or CRLF"
# Comments, empty lines and line breaks in text are no readings, but each takes memory.
_MAX_LINES = 10 * MAX_READINGS
# A line this short cannot have too many fields.
_SHORT_LINE_CHARS = 4 * MAX_METRICS


def read_lines(
    lines: Iterable[str],
    precision: str | None = None,
    device_tags: tuple[str, ...] = DEVICE_TAGS,
    device_id: str | None = None,
) -> Iterator[tuple[int, Draft | Rejection]]:
    """Each point with its line number, counted from 1. Streams, and sets no limit on their number.

    `precision` is a key of `PRECISIONS`; None tells units apart by size. The device is the first of `device_tags`
    that the line has, else `device_id`, else the measurement.
    """
    read = _Reader(precision, device_tags, device_id).read
    return ((number, read(point)) for number, point in points(lines))


def read_body(
    body: bytes, precision: str | None, device_tags: tuple[str, ...], device_id: str | None, bucket: str | None = None
) -> tuple[Sequence[int], Iterable[Draft | Rejection]]:
    """The line number of each entry, and the entries as `read_lines` gives them. Raises at once for too many."""
    read = _Reader(precision, device_tags, device_id, bucket).read
    if len(body) < MIN_BODY_BYTES:
        numbers, entries = _read_each(body, read)
        return numbers, list(entries)
    if precision:
        regular = read_regular_lines(
            body,
            PRECISIONS[precision],
            lambda written: known_series[written, device_tags, bucket],
            read,
            device_id,
            lambda: _read_each(body, read)[1],
        )
        if regular:
            return range(1, len(regular) + 1), regular
    return _read_each(body, read)


def _read_each(body: bytes, read: Callable[[str], Draft | Rejection]) -> tuple[list[int], Iterator[Draft | Rejection]]:
    if body.count(b"\n") <= _MAX_LINES:
        lines = body.decode(errors="surrogateescape").split("\n")
        found = dict(islice(points(lines), MAX_READINGS + 1))
        if len(found) <= MAX_READINGS:
            return list(found), map(read, found.values())
    raise TooLarge(f"the request holds over {MAX_READINGS:,} lines; send them in several requests")


class _Reader:
    def __init__(
        self, precision: str | None, device_tags: tuple[str, ...], device_id: str | None, bucket: str | None = None
    ) -> None:
        if precision is not None and precision not in PRECISIONS:
            raise Invalid(f"{shown(precision)} is not a precision; use ns, us, ms, s, m or h")
        self._precision = precision
        self._unit_ns = PRECISIONS[precision] if precision else 0
        self._device_tags = device_tags
        self._device_id = device_id
        self._bucket = bucket

    def read(self, point: str) -> Draft | Rejection:
        """A fast path for lines without escapes or text. Any other line, and any error, goes to `_read_fully`."""
        if len(point) > _SHORT_LINE_CHARS or "\\" in point or '"' in point or "\r" in point:
            return self._read_fully(point)
        written_series, _, rest = point.partition(" ")
        fields, _, stamp = rest.partition(" ")
        pairs = fields.split(",")
        values = {}
        try:
            series = known_series[written_series, self._device_tags, self._bucket]
            for pair in pairs:
                key, _, written = pair.partition("=")
                values[series[key]] = _bare_values[written]
            if len(values) == len(pairs):
                device_id = series.device_id or self._device_id or series.measurement
                return Draft(device_id, self._time(stamp), values, bucket=self._bucket, origins=series.origins)
        except Invalid:
            pass
        return self._read_fully(point)

    def _read_fully(self, point: str) -> Draft | Rejection:
        device_id = self._device_id
        values = Values()
        try:
            if len(point) > MAX_LINE_CHARS:
                raise Invalid(f"the line is over {MAX_READING_BYTES // 1024} KiB; split it into several")
            if "\r" in point.partition('"')[0] or point[0] == "#":
                raise Invalid(_LONE_RETURN)
            written_series, rest = split_series(point)
            series = known_series[written_series, self._device_tags, self._bucket]
            device_id = series.device_id or device_id or series.measurement
            fields, stamp = split_fields(rest)
            for key, written in fields:
                _add_field(values, series, key, written)
            time = self._time(stamp)
            values.check()
            draft = values.draft(device_id, time)
            draft.bucket, draft.origins = self._bucket, series.origins
            return draft
        except Invalid as error:
            return Rejection(str(error), device_id)

    def _time(self, stamp: str) -> int | Invalid | None:
        if not stamp:
            return None
        if not (stamp.isdigit() and stamp.isascii() and len(stamp) < 20) and not _TIMESTAMP.fullmatch(stamp):
            if "\r" in stamp:
                raise Invalid(_LONE_RETURN)
            raise Invalid(
                f"{shown(stamp)} is not a timestamp; end the line with a whole epoch, and put commas between fields"
            )
        time_us = int(stamp) * self._unit_ns // 1000
        if LIKELY_FROM <= time_us < LIKELY_TO:
            return time_us
        by_size = epoch_us(Scaled(int(stamp), 0))
        if not self._unit_ns:
            return by_size
        if LIKELY_FROM <= by_size < LIKELY_TO:
            unit = ("s", "ms", "us", "ns")[(len(stamp.lstrip("0")) - 10) // 3]
            return Invalid(f"the timestamp {stamp} looks like {unit}, not {self._precision}; pass precision={unit}")
        return time_us


def _add_field(values: Values, series: LineSeries, key: str, written: str) -> None:
    name = key
    try:
        name = series[key]
        values.quoted.pop(name, None)
        is_quoted = written.startswith('"')
        value = values.read_quoted(name, unquote(check_utf8(written))) if is_quoted else _bare_values[written]
    except Invalid as error:
        values.drop(name, NOT_FINITE_REASON if written.lower() in NOT_FINITE else str(error), names_value=True)
        return
    if value is not None and values.values.setdefault(name, value) != value:
        values.values[name] = value
        values.warnings.append(f"{shown(name)} is given twice and only the last is stored; rename one")


def _bare_value(written: str) -> Value:
    if is_decimal(written):
        return parse_number(written)
    if _INTEGER.fullmatch(written):
        return parse_number(written[:-1])
    if written in _BOOLEANS:
        return _BOOLEANS[written]
    raise Invalid(f'{shown(written)} is not a value; write 21.5, 21i, true, or "text" in double quotes')


_bare_values = Memo(_bare_value, size=32_768, keep=lambda written: len(written) <= 12)
