"""A text file or a workbook as lines of text, as often as needed."""

import re
from codecs import BOM_UTF16_BE, BOM_UTF16_LE
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import chain, islice
from pathlib import Path
from stat import S_ISREG
from tempfile import TemporaryDirectory

from sensorday.core.errors import Invalid, shown
from sensorday.imports.questions import Question, choice

# The first bytes of a zip archive (.xlsx, .ods) and of a compound file (.xls).
_WORKBOOK_STARTS = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_UNDECODED = re.compile("[\udc80-\udcff]")
_PIECE_CHARS = 2**16
_MAX_LINE_CHARS = 1_000_000
_LINES_AT_ONCE = 100
# What spreadsheets save CSV in: Western, Central European, Cyrillic, Greek, Turkish, Japanese, Korean and Chinese.
_OFFERED = ("cp1252", "cp1250", "cp1251", "cp1253", "cp1254", "cp932", "cp949", "gb18030")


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
                head = raw.read(4096)
            if head.startswith(_WORKBOOK_STARTS):
                path, self.encoding = self._convert(path, sheet), "utf-8"
            elif sheet is not None:
                raise Invalid(f"{shown(self.name)} is not a workbook, so it has no sheets; name none (--sheet)")
            else:
                self.encoding = encoding or _default_encoding(head, self.name)
            self._size = path.stat().st_size
        except OSError as error:
            raise Invalid(f"cannot read {shown(path)} ({error.strerror}); check its name and permissions") from None
        self._path = path

    def pieces(self) -> Iterator[tuple[int, str]]:
        """Each line with its number, a long line in several pieces. Every kind of line end is kept as it is."""
        line = 1
        for piece in chain.from_iterable(self._chunks(_PIECE_CHARS)):
            yield line, piece
            line += piece.endswith(("\n", "\r"))

    def lines(self) -> Iterator[str]:
        return chain.from_iterable(self._chunks(2 * _MAX_LINE_CHARS))

    def _convert(self, path: Path, sheet: str | None) -> Path:
        from sensorday.imports.text.workbook import save_sheet

        # The folder is removed when this object is.
        self._folder = TemporaryDirectory(prefix="sensorday-")
        saved = Path(self._folder.name, "sheet.csv")
        self.sheet = save_sheet(path, self.name, sheet, saved)
        return saved

    def _chunks(self, max_chars: int) -> Iterator[list[str]]:
        """Lists of lines, of which a longer one than `max_chars` is cut."""
        line = 1
        try:
            with self._path.open(encoding=self.encoding, errors="surrogateescape", newline="") as file:
                first = file.readline(max_chars).removeprefix("\ufeff")
                pieces = chain(filter(None, [first]), iter(partial(file.readline, max_chars), ""))
                while chunk := list(islice(pieces, _LINES_AT_ONCE)):
                    if not (text := "".join(chunk)).isascii() and _UNDECODED.search(text):
                        line += next(place for place, one in enumerate(chunk) if _UNDECODED.search(one))
                        raise _ask_for_encoding(line, self.encoding, text.encode(self.encoding, "surrogateescape"))
                    if len(text) > _MAX_LINE_CHARS and len(longest := max(chunk, key=len)) > _MAX_LINE_CHARS:
                        line += chunk.index(longest)
                        raise Invalid(f"line {line} is over a million characters long; give each reading a line")
                    self.on_progress(file.buffer.tell() / max(self._size, 1))
                    yield chunk
                    line += len(chunk)
        except UnicodeError:
            raise _ask_for_encoding(line, self.encoding, b"") from None
        except (LookupError, ValueError):
            raise Invalid(f"{shown(self.encoding)} is not an encoding; use one such as utf-8 (--encoding)") from None


def _default_encoding(head: bytes, name: str) -> str:
    """No other is guessed: a few titles among numbers are too little to tell one by."""
    if head.startswith((BOM_UTF16_LE, BOM_UTF16_BE)):
        return "utf-16"
    # Zeros at the end are the padding of a memory card.
    if b"\0" in head.partition(b"\n")[0] or (b"\0" in head.rstrip(b"\0") and not head[:4].isascii()):
        raise Invalid(
            f"{shown(name)} is neither text nor a workbook; unpack an archive, or export CSV from the logger's own "
            "program. If it is text, name its encoding (--encoding utf-16-le)"
        )
    return "utf-8"


def _ask_for_encoding(line: int, tried: str, undecoded: bytes) -> Question:
    """Offers each way to read the words in `undecoded`, a block of the file."""
    words = [word for word in dict.fromkeys(re.split(rb'[\s,;"]', undecoded)) if not word.isascii()]
    readings: dict[str, str] = {}
    for encoding in _OFFERED if words else ():
        with suppress(UnicodeError):
            readings.setdefault(b" ".join(words[:5]).decode(encoding), encoding)
    return Question(
        f"line {line} is not {tried} text; name the encoding in which its words come out right (--encoding)",
        *(choice(reading[:60], "encoding", encoding) for reading, encoding in readings.items()),
    )
