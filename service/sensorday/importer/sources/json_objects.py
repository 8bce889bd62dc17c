"""The objects of a JSON file one at a time, however large the array around them."""

import re
from collections.abc import Iterator

import msgspec

from sensorday.domain.errors import Invalid, shown
from sensorday.domain.limits import MAX_BODY_BYTES
from sensorday.importer.entries import Refused, Skipped
from sensorday.importer.text.file import TextFile

# A string, perhaps cut off by the end of the piece; a brace; or a run of anything else.
_TOKEN = re.compile(r'"(?:[^"\\\r\n]++|\\.)*+(?P<closed>")?|[{}]|[^"{}]++')
_BETWEEN = " \t\r\n[],\0\x1a\x1e\ufeff"
_COMMENT_STARTS = ("//", "#", "```")
_validate = msgspec.json.Decoder(msgspec.Raw).decode


def read_objects(file: TextFile) -> Iterator[tuple[int, str] | Refused | Skipped]:
    """The text of each outermost object, with the line that it starts on. A cut-off one comes as it is."""
    scanner = _Scanner()
    for line, piece in file.pieces():
        yield from scanner.feed(line, piece)
    yield from scanner.finish()


class _Scanner:
    def __init__(self) -> None:
        self._parts: list[str] = []
        self._start = self._depth = self._size = 0
        self._line = self._refused_line = 0
        self._open_string = ""
        self._is_one_a_line = False
        self._arrays = 0

    def feed(self, line: int, piece: str) -> Iterator[tuple[int, str] | Refused | Skipped]:
        if self._depth and line != self._line and piece.startswith("{") and not self._expects_object():
            yield from self.finish()
        self._line = line
        bare = piece.strip(_BETWEEN)
        is_between = not self._depth and not self._open_string
        if is_between and bare.startswith(_COMMENT_STARTS):
            yield Skipped(line, "a comment")
        elif is_between and _is_one_object(bare):
            self._is_one_a_line = self._is_one_a_line or piece.rstrip().endswith("}")
            yield line, bare
        else:
            yield from self._scan(piece)
        if self._size > MAX_BODY_BYTES:
            raise Invalid(
                f"line {self._start or line} begins an object of over 16 MiB; save the readings as an array, "
                "or one a line"
            )

    def finish(self) -> Iterator[tuple[int, str]]:
        """Hands out the object so far."""
        if self._parts:
            yield self._start, "".join(self._parts)
        self._parts = []
        self._start = self._depth = self._size = self._arrays = 0

    def _expects_object(self) -> bool:
        """Whether a brace at the start of a line belongs to the open object, or shows that one to be cut off."""
        return not self._is_one_a_line and (self._arrays > 0 or self._parts[-1].rstrip().endswith(":"))

    def _scan(self, piece: str) -> Iterator[tuple[int, str] | Refused]:
        resumed, self._open_string = self._open_string, ""
        piece = resumed + piece
        for token in _TOKEN.finditer(piece):
            text = token[0]
            is_string = text[0] == '"'
            if is_string and not token["closed"] and not piece.endswith(("\n", "\r")):
                # The next piece goes on inside the string, perhaps inside an escape.
                self._open_string = '"' + piece[token.end() :]
            if self._depth or text == "{":
                self._start = self._start or self._line
                self._parts.append(text[1:] if resumed and not token.start() else text)
                self._size += len(text)
                self._depth += (text == "{") - (text == "}")
                self._arrays += 0 if is_string else text.count("[") - text.count("]")
                if not self._depth:
                    yield from self.finish()
            elif self._refused_line != self._line and (stray := text.strip(_BETWEEN)):
                self._refused_line = self._line
                yield Refused(self._line, f'{shown(stray)} is not a reading; write one like {{"temperature": 21.5}}')
            if self._open_string:
                return


def _is_one_object(text: str) -> bool:
    """A short cut for the usual line of NDJSON."""
    try:
        return text.startswith("{") and bool(_validate(text))
    except (msgspec.DecodeError, RecursionError):
        return False
