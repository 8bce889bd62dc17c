"""A file as lines of text, as often as needed."""

import io
import re
from collections.abc import Callable, Iterator
from functools import partial
from itertools import islice
from pathlib import Path
from stat import S_ISREG
from typing import BinaryIO

import chardet

from sensorday.domain.errors import Invalid, shown

# What Windows and spreadsheets save in. Offered cp949 or cp1250, chardet takes a Western °C or m³ for those.
_ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "cp1252", "cp932", "gb18030")
# The same goes for cp1251, which is therefore offered only where two of its letters stand together.
_CYRILLIC_WORD = re.compile(rb"[\xc0-\xff]{2}")
_UNDECODED = re.compile("[\udc80-\udcff]")
_PIECE_CHARS = 2**16
_MAX_LINE_CHARS = 2**20


class TextFile:
    def __init__(self, path: Path, encoding: str | None = None) -> None:
        try:
            status = path.stat()
            if not S_ISREG(status.st_mode):
                raise Invalid(f"{shown(path)} is a folder or a pipe; give one file, as import reads it more than once")
            with path.open("rb") as raw:
                self.encoding = encoding or _detect(raw, path.name)
        except OSError as error:
            raise Invalid(f"cannot read {shown(path)} ({error.strerror}); check its name and permissions") from None
        self.path = path
        self.size = status.st_size
        self.on_progress: Callable[[int], None] = lambda bytes_read: None

    def pieces(self) -> Iterator[tuple[int, str]]:
        """Each line with its number, a long line in several pieces. Every kind of line end is kept as it is."""
        line, after_return = 1, False
        with self.path.open("rb") as raw:
            try:
                text = io.TextIOWrapper(raw, self.encoding, errors="surrogateescape", newline="")
                for count, piece in enumerate(iter(partial(text.readline, _PIECE_CHARS), "")):
                    if not piece.isascii():
                        if _UNDECODED.search(piece):
                            raise self._undecodable(line)
                        piece = piece if count else piece.removeprefix("\ufeff")
                    if not count % 1024:
                        self.on_progress(raw.tell())
                    # A piece can end between the two characters of a Windows line end.
                    if not (after_return and piece == "\n"):
                        yield line, piece
                        line += piece.endswith(("\n", "\r"))
                    after_return = piece.endswith("\r")
            except UnicodeError:
                raise self._undecodable(line) from None
            except LookupError:
                raise Invalid(f"{shown(self.encoding)} is not an encoding; use one such as utf-8 or cp1252") from None

    def lines(self) -> Iterator[str]:
        start = ""
        for line, piece in self.pieces():
            if piece.endswith(("\n", "\r")):
                yield start + piece
                start = ""
            elif len(start := start + piece) > _MAX_LINE_CHARS:
                raise Invalid(f"line {line} is over a million characters long; put each reading on a line of its own")
        if start:
            yield start

    def _undecodable(self, line: int) -> Invalid:
        return Invalid(f"line {line} is not {self.encoding} text; name the file's encoding, as in --encoding cp1252")


def _detect(raw: BinaryIO, name: str) -> str:
    lines = iter(partial(raw.readline, 4096), b"")
    # Rows of digits say nothing about an encoding, and would drown the one header that does.
    sample = next(lines, b"") + b"".join(islice((line for line in lines if not line.isascii()), 200))
    offered = (*_ENCODINGS, "cp1251") if _CYRILLIC_WORD.search(sample) else _ENCODINGS
    encoding = chardet.detect(sample, include_encodings=offered, compat_names=False)["encoding"]
    if encoding is None:
        raise Invalid(
            f"{shown(name)} is not a text file; save a spreadsheet as CSV, unpack an archive, "
            "or export CSV from the logger's own program. If it is text, name its --encoding"
        )
    return encoding
