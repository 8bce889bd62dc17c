"""Rewrites what firmware prints in place of JSON as strict JSON, where its meaning is beyond doubt.

That is keys without quotes, single quotes, `+5` and `.5`, Python's `True` and `None`, and line breaks in text.
A value that cannot be read becomes a placeholder, so that it is dropped alone. Brackets and commas are never changed.
"""

import re
from collections.abc import Iterator

import msgspec

from sensorday.core.errors import Invalid, TooLarge
from sensorday.core.numbers import parse_number
from sensorday.core.readings import NOT_FINITE
from sensorday.ingest.formats.values import NOT_FINITE_REASON

# Placeholders are numbers far past the limits, so the parser hands them to its hook for fractions.
_NOT_FINITE, _NO_VALUE, _BROKEN_TEXT = "1e99999", "2e99999", "3e99999"
PLACEHOLDERS = {
    _NOT_FINITE: NOT_FINITE_REASON,
    _NO_VALUE: "it is no JSON value; send a number, true, false, or text in double quotes",
    _BROKEN_TEXT: "its text is not UTF-8 or has a stray backslash; send it as a JSON string in UTF-8",
}
"""Why the value is unreadable, by the number that stands in its place."""

STRING = rb'"(?:[^"\\]++|\\.)*+"'

# Each repair is a step in Python, during which no other request is served.
_MAX_REPAIRS = 400_000
_UTF8 = rb"[\xc2-\xdf][\x80-\xbf]|[\xe0-\xef][\x80-\xbf]{2}|[\xf0-\xf4][\x80-\xbf]{3}"
_STRICT_STRING = rb'"(?:[ !#-\[\]-\x7f]++|\\["\\/bfnrt]|\\u(?![dD])[0-9a-fA-F]{4}|%s)*+"' % _UTF8
_STRICT_WORD = rb"(?:-?(?:0|[1-9]\d{0,999}+)(?:\.\d++)?(?:[eE][+-]?\d++)?|true|false|null)(?=\s*+[,}\]])"
_next_fault = re.compile(
    rb"(?:[\s,{}\[\]]++|:(?!\s*+[,}])|%s|%s)*+" % (_STRICT_STRING, _STRICT_WORD)
    + rb"""(:|%s|'[^'"]*+'|[^\s"'\\,:{}\[\]]++)(?=\s*+([:,}\]]))""" % STRING,
    re.DOTALL,
).match
_ENDLESS_INTEGER = re.compile(rb"-?[1-9]\d{1000,}+")
_CONTROL = re.compile(rb"[\x00-\x1f]")
_WORDS = {"true": "true", "false": "false", "null": "null", "none": "null"} | dict.fromkeys(NOT_FINITE, _NOT_FINITE)


def repair(text: bytes) -> bytes:
    """`text` with every fault mended up to the first that cannot be."""
    repaired, done = bytearray(), 0
    for start, end, replacement in _edits(text):
        repaired += text[done:start] + replacement
        done = end
    return bytes(repaired) + text[done:]


def original_position(text: bytes, position: int) -> int:
    """Where in `text` the byte at `position` of `repair(text)` came from."""
    for start, end, replacement in _edits(text):
        if position < start + len(replacement):
            return min(position, start)
        position -= len(replacement) - (end - start)
    return position


def _edits(text: bytes) -> Iterator[tuple[int, int, bytes]]:
    position = 0
    for _ in range(_MAX_REPAIRS):
        if not (found := _next_fault(text, position)):
            return
        position = found.end()
        yield found.start(1), position, _strict(found[1], is_key=found[2] == b":")
    raise TooLarge(f"over {_MAX_REPAIRS:,} keys and values are not strict JSON; send them in several requests")


def _strict(token: bytes, *, is_key: bool) -> bytes:
    if token == b":":
        return b":" + _NO_VALUE.encode()
    if token[0] in b"\"'":
        string = b'"%s"' % _CONTROL.sub(lambda control: b"\\u%04x" % control[0][0], token[1:-1])
        try:
            msgspec.json.decode(string)
        except (ValueError, msgspec.DecodeError):
            return string if is_key else _BROKEN_TEXT.encode()
        return string
    if is_key:
        return b'"%s"' % token
    if _ENDLESS_INTEGER.fullmatch(token):
        return token + b".0"  # The parser would fail on it. As a fraction it goes to the hook, which names the limit.
    word = token.decode("latin-1").lower()
    try:
        return (_WORDS.get(word) or str(parse_number(word))).encode()
    except Invalid:
        return _NO_VALUE.encode()
