"""The backup file: gzip around lines of JSON, from a header to a checksum."""

import gzip
import hashlib
import io
import zlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import BinaryIO, Literal

import msgspec

from sensorday.alerts.records import ALERTS
from sensorday.backup.records import EndRecord, ItemRecord, Record
from sensorday.core.errors import Invalid
from sensorday.core.limits import MAX_IMAGE_BYTES
from sensorday.core.times import format_time
from sensorday.store.layout import FORMAT_VERSION

VERSION = 3

_MAX_LINE_BYTES = 2 * MAX_IMAGE_BYTES
_REMEDY = "copy it again, or use another backup"


class Header(msgspec.Struct, rename="camel"):
    type: Literal["sensorday-backup"]
    version: int
    store_format: int
    started_at: str
    store: str | None = None
    """The id of the store that it was made of. Version 1 has none."""


_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(Record | EndRecord).decode


@contextmanager
def writing(
    file: BinaryIO, started_us: int, store_id: str, missing: Sequence[str] = ()
) -> Iterator[Callable[[Record], None]]:
    """Gives the function that adds a record. If the block ends well, the checksum and `missing` are written."""
    checksum = hashlib.sha256()
    # The lowest level: pictures do not shrink, and a small board should keep its processor for the service.
    with gzip.GzipFile("", "wb", 1, file, mtime=0) as packed, io.BufferedWriter(packed, 2**16) as lines:

        def write(record: Header | Record | EndRecord) -> None:
            line = _encode(record) + b"\n"
            checksum.update(line)
            lines.write(line)

        write(Header("sensorday-backup", VERSION, FORMAT_VERSION, format_time(started_us), store_id))
        yield write
        write(EndRecord(checksum.hexdigest(), list(missing)))


def read_header(file: BinaryIO) -> Header | None:
    """None unless the file begins as a backup."""
    file.seek(0)
    with suppress(gzip.BadGzipFile, EOFError, zlib.error, ValueError), gzip.GzipFile(fileobj=file, mode="rb") as lines:
        return msgspec.json.decode(lines.readline(4096), type=Header)
    return None


def read_records(file: BinaryIO, name: str, missing: list[str] | None = None) -> Iterator[Record]:
    """Every record, from the start. Damage may show only after the last, so read through once before trusting any.

    At the end, what an incomplete backup lacks is added to `missing`.
    """
    header = read_header(file)
    file.seek(0)
    if header is None:
        if b'"sensorday-backup"' in file.read(64):  # Some browsers do this to a download.
            raise Invalid(f"{name} has been unpacked; pack it again with gzip")
        raise Invalid(f"{name} is not a Sensorday backup, or its start is damaged; use a file from `sensorday backup`")
    if header.version > VERSION or header.store_format > FORMAT_VERSION:
        raise Invalid(f"{name} was written in a newer format than this release reads; upgrade Sensorday")
    number = 1
    try:
        with gzip.GzipFile(fileobj=file, mode="rb") as lines:
            checksum = hashlib.sha256(lines.readline())
            while line := lines.readline(_MAX_LINE_BYTES):
                number += 1
                record = _decode(line)
                if isinstance(record, EndRecord):
                    if record.sha256 != checksum.hexdigest() or lines.read(1):
                        raise Invalid("the checksum does not match")
                    if missing is not None:
                        missing += record.missing
                    return
                record.check()
                # Version 2 does not say which alarms had yet to be delivered.
                if header.version < 3 and type(record) is ItemRecord and record.pk == ALERTS and record.alert.is_firing:
                    record.forget_messages()
                checksum.update(line)
                yield record
    except EOFError:
        pass
    except (gzip.BadGzipFile, zlib.error, ValueError, RecursionError, Invalid) as error:
        raise Invalid(f"{name} is damaged at line {number:,} or before ({error}); {_REMEDY}") from None
    raise Invalid(f"{name} is cut off after line {number:,}; {_REMEDY}")
