"""A picture posted by itself: raw, or as multipart with its reading."""

from typing import Any

from python_multipart import create_form_parser
from python_multipart.exceptions import FormParserError

from sensorday.core.errors import Invalid, TooLarge, shown
from sensorday.core.images import read_image
from sensorday.core.limits import MAX_BODY_BYTES
from sensorday.core.names import check_source_id
from sensorday.core.readings import Draft, Rejection
from sensorday.ingest.formats.json_readings import read_reading, read_time
from sensorday.ingest.formats.json_text import read_document

_MAX_PARTS = 16
_TEXT_PARTS = ("reading", "timestamp", "dataId")


def read_upload(
    body: bytes, content_type: str, timestamp: str | None, source_id: str | None
) -> list[Draft | Rejection]:
    """The picture's reading, then those of its lists' timed entries.

    `timestamp` and `source_id` come from the query, and serve where the reading has none.
    """
    history: list[Draft] = []
    draft = Draft(None, None, {})
    if content_type.lower().startswith("multipart/"):
        body, texts, ignored = _parts(body, content_type)
        entry = (
            read_reading(read_document(texts["reading"]), history, has_picture=True) if "reading" in texts else draft
        )
        if isinstance(entry, Rejection):
            return [entry]
        if entry.image:
            raise Invalid('there is a file and also "image" in the reading; send one picture a request')
        draft = entry
        draft.warnings += tuple(
            f'the part {shown(name)} is not stored; put values in a part "reading"' for name in ignored
        )
        timestamp = texts["timestamp"].decode(errors="replace") if "timestamp" in texts else timestamp
        source_id = texts["dataId"].decode(errors="replace") if "dataId" in texts else source_id
    try:
        draft.image = read_image(body)
        if draft.source_id is None and source_id:
            draft.source_id = check_source_id(source_id)
    except TooLarge:
        raise
    except Invalid as error:
        return [Rejection(str(error))]
    if draft.time is None:
        draft.time = read_time(timestamp)
    return [draft, *history]


def _parts(body: bytes, content_type: str) -> tuple[bytes, dict[str, bytes], list[str]]:
    """The picture, the text parts that mean something, and the names of the other parts."""
    files: list[bytes] = []
    texts: dict[str, bytes] = {}
    others: list[tuple[str, bytes]] = []
    ends: list[bool] = []

    def add(raw_name: bytes | None, data: bytes, is_file: bool) -> None:
        name = (raw_name or b"").decode(errors="replace")
        if name in _TEXT_PARTS and name not in texts:
            texts[name] = data
        elif is_file:
            files.append(data)
        else:
            others.append((name, data))
        if len(files) + len(others) > _MAX_PARTS:
            raise TooLarge(f"the form has over {_MAX_PARTS} parts; send one file and one part named reading")

    def add_file(file: Any) -> None:
        add(file.field_name, file.file_object.getvalue(), True)

    try:
        parser = create_form_parser(
            {"Content-Type": content_type.encode("latin-1")},
            lambda field: add(field.field_name, field.value or b"", False),
            add_file,
            config={"MAX_MEMORY_FILE_SIZE": MAX_BODY_BYTES},
        )
        parser.on_end = lambda: ends.append(True)
        parser.write(body)
        parser.finalize()
    except (FormParserError, ValueError):
        raise Invalid(
            "the multipart body is malformed; check its boundary, or send the picture as the whole body"
        ) from None
    # The parser drops an unfinished part silently. A last boundary without its dashes loses nothing.
    if not ends and not body.rstrip().endswith(b"--" + _as_bytes(parser.boundary)):
        raise Invalid("the multipart body is cut off; send it again, with its closing boundary")
    # Some firmware gives its file no filename.
    if not files and len(others) == 1:
        files, others = [others[0][1]], []
    if len(files) != 1:
        raise Invalid(f"the form holds {len(files)} whole files; send exactly one picture")
    return files[0], texts, [name for name, _ in others]


def _as_bytes(boundary: bytes | str | None) -> bytes:
    return boundary.encode("latin-1") if isinstance(boundary, str) else boundary or b""
