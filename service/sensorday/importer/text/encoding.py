"""Which encoding a text file is in."""

import re
from collections.abc import Iterator
from functools import partial
from typing import BinaryIO

import chardet

from sensorday.domain.errors import Invalid, shown
from sensorday.importer.questions import Question, choice

_UNICODE = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be")
_WINDOWS = ("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp932", "cp949", "gb18030")
# How many times likelier than any other reading the best one has to be. Western files are by far the most common.
_LEAD, _WESTERN_LEAD = 1.5, 1.1
# The degree sign is the same byte in all the single-byte code pages, so it does not tell them apart.
_DEGREE = b"\xb0"


def find_encoding(raw: BinaryIO, name: str) -> str:
    """Judged by the first line that is not plain ASCII. Raises a `Question` if that has several likely readings."""
    encoding, head = "utf-8", raw.read(4096)
    raw.seek(0)
    for number, line in enumerate(iter(partial(raw.readline, 2**16), b""), 1):
        if not line.replace(_DEGREE, b"").isascii() or (number == 1 and b"\0" in line):
            # Neither UTF-16 nor a binary file has lines that end where ASCII's do.
            return _choose(head if number == 1 and b"\0" in head.rstrip(b"\0") else line, name)
        if _DEGREE in line:
            encoding = "cp1252"
    return encoding


def _choose(line: bytes, name: str) -> str:
    readings: dict[str, tuple[str, float]] = {}
    for encoding, confidence in _guesses(line):
        readings.setdefault(line.decode(encoding, "replace").strip(), (encoding, confidence))
    if not readings:
        raise Invalid(
            f"{shown(name)} is neither text nor a workbook; unpack an archive, or export CSV from the logger's own "
            "program. If it is text, name its --encoding"
        )
    western = line.decode("cp1252", "replace").strip()
    best_text, (best, confidence) = next(iter(readings.items()))
    lead = _WESTERN_LEAD if best_text == western else _LEAD
    likely = {text: encoding for text, (encoding, other) in readings.items() if other * lead >= confidence}
    if best in _UNICODE:
        return best
    # The ³ of m³ is the Polish ł, and the º that stands in for a degree sign the Romanian ş.
    if western in readings and re.sub("m[²³]|º[CF]|[°µ]", "", western).isascii():
        return "cp1252"
    if len(likely) == 1:
        return "cp1252" if best_text == western else best
    raise Question(
        "the file's letters can be read in several ways; add "
        + " or ".join(f"--encoding {encoding} for {shown(_odd_part(text))}" for text, encoding in likely.items()),
        (choice(_odd_part(text), "encoding", encoding) for text, encoding in likely.items()),
    )


def _guesses(line: bytes) -> Iterator[tuple[str, float]]:
    offered = (*_UNICODE, *_WINDOWS)
    for guess in chardet.detect_all(line, ignore_threshold=True, include_encodings=offered, compat_names=False):
        if guess["encoding"]:
            yield guess["encoding"], guess["confidence"]


def _odd_part(text: str) -> str:
    """The part of a long line where its readings differ."""
    first = next((place for place, char in enumerate(text) if not char.isascii() and char != "°"), 0)
    return text[max(first - 20, 0) :][:60]
