"""The grammar of InfluxDB's line protocol: where a line ends, and its parts with their escapes undone."""

import re
from collections.abc import Iterable, Iterator

from sensorday.core.errors import Invalid, shown
from sensorday.core.limits import MAX_METRICS, MAX_READING_BYTES

MAX_LINE_CHARS = 4 * MAX_READING_BYTES

_NAME = r"(?:[^\\ ,=\n]++|\\.)++"
_TEXT = r'"(?:[^"\\]++|\\[\s\S])*+'
_SERIES = r"(?:[^\\ \n]++|\\.)++"
_FIELD = rf'({_NAME})=({_TEXT}"|[^\s,"]++|(?=,|\Z))'

_series = re.compile(rf"({_SERIES}) ++").match
_field = re.compile(rf"{_FIELD}(?:(,)| ++|\Z)").match
_measurement = re.compile(r"(?:[^\\,]++|\\.)++").match
_tag = re.compile(rf",({_NAME})=((?:[^\\,]++|\\.)++)").match
_ends_in_text = re.compile(rf"{_SERIES} ++(?:{_FIELD},)*+{_NAME}={_TEXT}\\?").fullmatch
_goes_on_in_text = re.compile(rf'(?:{_TEXT}",(?:{_FIELD},)*+{_NAME}=)?{_TEXT}\\?').fullmatch
_ends_text = re.compile(rf'{_TEXT}"(?:,{_FIELD})*+(?: ++-?[0-9]++)?\s*+').fullmatch

_NAME_ESCAPE = re.compile(r"\\([\\ ,=])")
_TEXT_ESCAPE = re.compile(r'\\([\\"])')
_UNDECODED = re.compile("[\ud800-\udfff]")
_BLANK = " \t\r\n\0\ufeff"


def points(lines: Iterable[str]) -> Iterator[tuple[int, str]]:
    """Each point's text and the number of its first line. Leaves out comments and empty lines.

    Quoted text may hold line breaks. A quote that is never properly closed spoils its own line and no other.
    """
    held: list[tuple[int, str]] = []
    held_chars = 0
    for number, line in enumerate(lines, 1):
        if held:
            line = line.removesuffix("\n")
            held_chars += len(line) + 1
            if _ends_text('"' + line):
                yield held[0][0], "\n".join([*(text for _, text in held), line]).strip(_BLANK)
                held = []
                continue
            if held_chars <= MAX_LINE_CHARS and _goes_on_in_text('"' + line):
                held.append((number, line))
                continue
            yield from _singly(held)
            held = []
        text = line.strip(_BLANK)
        if _is_point(text):
            if '"' in text and _ends_in_text(text):
                held, held_chars = [(number, line.removesuffix("\n"))], len(line)
            else:
                yield number, text
    yield from _singly(held)


def _singly(lines: list[tuple[int, str]]) -> Iterator[tuple[int, str]]:
    return ((number, text) for number, line in lines if _is_point(text := line.strip(_BLANK)))


def _is_point(text: str) -> bool:
    """Where lines end in a carriage return alone, what begins as a comment holds points too, and must be refused."""
    return bool(text) and (text[0] != "#" or "\r" in text)


def split_series(point: str) -> tuple[str, str]:
    """The measurement with its tags, as written, and the rest of the line."""
    if found := _series(point):
        return found[1], point[found.end() :]
    raise Invalid(f"{shown(point)} has no fields; write a line like room,device=gh-1 temperature=21.5")


def split_tags(series: str) -> tuple[str, dict[str, str]]:
    if not (found := _measurement(series)):
        raise Invalid(f"{shown(series)} has no measurement; put a name before the first comma")
    measurement, tags = _unescape(found[0]), {}
    while (position := found.end()) < len(series):
        if not (found := _tag(series, position)):
            raise Invalid(f"{shown(series[position:])} is not a tag; write key=value, with \\ before a space or comma")
        if (key := _unescape(found[1])) in tags:
            raise Invalid(f"the tag {shown(key)} is given twice; rename one")
        tags[key] = _unescape(found[2])
    return measurement, tags


def split_fields(rest: str) -> tuple[list[tuple[str, str]], str]:
    """Each field's key and its value as written, and what follows the fields."""
    fields: list[tuple[str, str]] = []
    position = 0
    # Ingest drops the fields that are past the device's limit, and stores the rest. This only bounds the work.
    while len(fields) < 2 * MAX_METRICS:
        if not (found := _field(rest, position)):
            raise Invalid(
                f'{shown(rest[position:])} is not a field; write key=21.5 or key="text", with a decimal point, '
                "commas between fields and \\ before a space in a name"
            )
        fields.append((_unescape(found[1]), found[2]))
        position = found.end()
        if not found[3]:
            return fields, rest[position:]
    raise Invalid(f"the line has over {MAX_METRICS:,} fields; spread them over several devices")


def check_utf8(text: str) -> str:
    """Raises `Invalid` if `text` holds bytes that `surrogateescape` could not decode."""
    if not text.isascii() and _UNDECODED.search(text):
        raise Invalid("the text is not UTF-8; save or send it as UTF-8")
    return text


def unquote(written: str) -> str:
    return _TEXT_ESCAPE.sub(r"\1", written[1:-1]) if "\\" in written else written[1:-1]


def _unescape(name: str) -> str:
    return _NAME_ESCAPE.sub(r"\1", name) if "\\" in name else name
