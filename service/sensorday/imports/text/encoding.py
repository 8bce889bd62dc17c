"""Which encoding a text file has."""

import re
from functools import partial
from typing import BinaryIO

import chardet

from sensorday.core.errors import Invalid, shown
from sensorday.imports.options import Question, choice

_COMMON = ("cp1252", "cp1250", "cp1251")
_OFFERED = (
    "utf-8",
    "utf-8-sig",
    "utf-16",
    "utf-16-le",
    "utf-16-be",
    *_COMMON,
    "cp1253",
    "cp1254",
    "cp932",
    "cp949",
    "gb18030",
)
# A reading is likely unless another is this many times likelier.
_LEAD = 1.6
# Below this confidence a word is too short to overrule the Western reading: `Čas` may be `Èas`, and `Sčche` is `Sèche`.
_WEAK = 0.005
# Western signs in units. They tell nothing of the letters, and the library takes the ³ of m³ for the Polish ł.
_UNIT = re.compile(rb"(?<![^\s,;\"(\[/])[a-zA-Z]?m[\xb2\xb3]|(?<![\x80-\xff])(?:\xb0|\xb5|\xba(?=[CF]))(?![\x80-\xff])")


def find_encoding(raw: BinaryIO, name: str) -> str:
    """Judged by the first line that is not plain ASCII. Raises a `Question` if that has several likely readings.

    Given a whole file of numbers, the library misreads most short titles, Western ones too.
    """
    encoding, head = "utf-8", raw.read(4096)
    if b"\0" in head.partition(b"\n")[0] or (b"\0" in head.rstrip(b"\0") and not head[:4].isascii()):
        return _choose(head, name)  # UTF-16, or no text at all.
    raw.seek(0)
    for line in iter(partial(raw.readline, 2**16), b""):
        if not line.isascii():
            # English titles beside them would drown the few words that tell.
            if words := [word for word in re.split(rb"[\s,;]", _UNIT.sub(b" ", line)) if not word.isascii()]:
                return _choose(b" ".join(words), name)
            encoding = "cp1252"
    return encoding


def _choose(text: bytes, name: str) -> str:
    readings: dict[str, tuple[str, float]] = {}
    for guess in chardet.detect_all(text, ignore_threshold=True, include_encodings=_OFFERED, compat_names=False):
        if encoding := guess["encoding"]:
            readings.setdefault(text.decode(encoding, "replace"), (encoding, guess["confidence"]))
    if not readings:
        raise Invalid(
            f"{shown(name)} is neither text nor a workbook; unpack an archive, or export CSV from the logger's own "
            "program. If it is text, name its encoding (--encoding)"
        )
    best, most = next(iter(readings.values()))
    if best.startswith("utf"):
        return best
    likely = {reading: encoding for reading, (encoding, confidence) in readings.items() if confidence * _LEAD >= most}
    western = text.decode("cp1252", "replace")
    is_one_letter = sum(map(str.isalpha, western)) == 1
    if best in _COMMON and (is_one_letter or (most < _WEAK and text.decode(best, "replace") != western)):
        likely = {text.decode(encoding, "replace"): encoding for encoding in _COMMON}
    elif western in likely:  # By far the most common.
        return "cp1252"
    elif best == "gb18030" and re.fullmatch(r"[ -~가-힣]+", korean := text.decode("cp949", "replace")):
        likely[korean] = "cp949"  # Any Korean word is also two or three plausible Chinese characters.
    if len(likely) == 1:
        return best
    choices = (choice(reading[:60], "encoding", encoding) for reading, encoding in likely.items())
    raise Question("the file's letters can be read in several ways", *choices)
