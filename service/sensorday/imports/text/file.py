"""A text file or a workbook as lines of text, as often as needed."""

import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path
from stat import S_ISREG
from tempfile import TemporaryDirectory
from typing import BinaryIO

import chardet

from sensorday.core.errors import Invalid, shown
from sensorday.imports.questions import Question, choice

# The first bytes of a zip archive (.xlsx, .ods) and of a compound file (.xls).
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_UNDECODED = re.compile("[\udc80-\udcff]")
_PIECE_CHARS = 2**16
_MAX_LINE_CHARS = 2**20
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


class TextFile:
    def __init__(self, path: Path, encoding: str | None = None, sheet: str | None = None, name: str = "") -> None:
        """`name` is what messages call the file, by default the last part of `path`."""
        self.name = name or path.name
        self.sheet: str | None = None
        self.on_progress: Callable[[float], None] = lambda share_read: None
        try:
            if not S_ISREG(path.stat().st_mode):
                raise Invalid(f"{shown(path)} is a folder or a pipe; give one file, as import reads it more than once")
            with path.open("rb") as raw:
                if raw.peek(4).startswith(_WORKBOOK_STARTS):
                    path, self.encoding = self._convert(path, sheet), "utf-8"
                elif sheet is not None:
                    raise Invalid(f"{shown(self.name)} is not a workbook, so it has no sheets; name none (--sheet)")
                else:
                    self.encoding = encoding or find_encoding(raw, self.name)
            self._size = path.stat().st_size
        except OSError as error:
            raise Invalid(f"cannot read {shown(path)} ({error.strerror}); check its name and permissions") from None
        self._path = path

    def pieces(self) -> Iterator[tuple[int, str]]:
        """Each line with its number, a long line in several pieces. Every kind of line end is kept as it is."""
        for first, pieces in self._chunks():
            yield from enumerate(pieces, first)

    def lines(self) -> Iterator[str]:
        return chain.from_iterable(self._whole_lines())

    def _convert(self, path: Path, sheet: str | None) -> Path:
        from sensorday.imports.text.workbook import save_sheet

        # The folder is removed when this object is.
        self._folder = TemporaryDirectory(prefix="sensorday-")
        saved = Path(self._folder.name, "sheet.csv")
        self.sheet = save_sheet(path, self.name, sheet, saved)
        return saved

    def _whole_lines(self) -> Iterator[list[str]]:
        start = ""
        for first, pieces in self._chunks():
            pieces[0] = start + pieces[0]
            start = "" if pieces[-1].endswith(("\n", "\r")) else pieces.pop()
            if len(start) > _MAX_LINE_CHARS:
                raise Invalid(f"line {first} is over a million characters long; put each reading on a line of its own")
            yield pieces
        if start:
            yield [start]

    def _chunks(self) -> Iterator[tuple[int, list[str]]]:
        """Lists of lines, each with the number of its first. Only a very long line goes on in the next list."""
        line = 1
        with self._path.open("rb") as raw:
            try:
                file = io.TextIOWrapper(raw, self.encoding, errors="surrogateescape", newline="")
                for count, text in enumerate(iter(partial(file.read, _PIECE_CHARS), "")):
                    text += file.readline(_PIECE_CHARS)
                    if text.endswith("\r"):  # The cut may be between the two characters of a Windows line end.
                        text += file.readline(1)
                    pieces = io.StringIO(text if count else text.removeprefix("\ufeff"), newline="").readlines()
                    if not text.isascii() and _UNDECODED.search(text):
                        raise self._undecodable(next(n for n, one in enumerate(pieces, line) if _UNDECODED.search(one)))
                    self.on_progress(raw.tell() / max(self._size, 1))
                    if pieces:
                        ended = len(pieces) - (not text.endswith(("\n", "\r")))
                        yield line, pieces
                        line += ended
            except UnicodeError:
                raise self._undecodable(line) from None
            except (LookupError, ValueError):
                raise Invalid(
                    f"{shown(self.encoding)} is not an encoding; use one such as utf-8 (--encoding)"
                ) from None

    def _undecodable(self, line: int) -> Invalid:
        return Invalid(f"line {line} is not {self.encoding} text; name the file's encoding (--encoding cp1252)")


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
