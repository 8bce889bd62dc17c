"""The backup file: gzip around lines of JSON, from a header to a checksum.

Days, scales and blocks are left out: they follow from the readings.
"""

import gzip
import hashlib
import io
import re
import zlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Annotated, BinaryIO, Literal, get_args

import msgspec

from sensorday.access.audit import AUDIT
from sensorday.access.model import Role
from sensorday.access.people.records import PASSWORD, check_saved
from sensorday.alerts.evaluation.checks import ALERT_CHECKS
from sensorday.alerts.model import Alert, Notified
from sensorday.alerts.records import ALERTS, ENDED_ALERTS, MUTES, OPEN_ALERTS, RULES
from sensorday.boards.records import BOARDS
from sensorday.core.devices import (
    BOOLEAN,
    DEVICE_SETTINGS,
    GROUP_METRIC_SETTINGS,
    GROUP_SETTINGS,
    METRIC_ATTRIBUTES,
    TEXT,
)
from sensorday.core.errors import Invalid, amount, shown
from sensorday.core.limits import MAX_IMAGE_BYTES
from sensorday.core.names import check_device_id
from sensorday.core.readings import decode_origin
from sensorday.core.times import format_time
from sensorday.fleet.last_seen_records import RESTORED_ARRIVALS
from sensorday.fleet.stored_settings import check_stored
from sensorday.imports.records import IMPORT_DEVICES, IMPORTS
from sensorday.ingest.pictures import PICTURE_MONTHS
from sensorday.notes.records import NOTE_TIMES, NOTES
from sensorday.notify.records import CHANNELS
from sensorday.schedules.records import SCHEDULES
from sensorday.store.layout import FORMAT_VERSION, IMAGE, RECEIVED, SOURCE, data_id_time, split_attribute
from sensorday.store.ports import Attributes

SHARED_PARTITIONS: tuple[str, ...] = (
    AUDIT,
    IMPORTS,
    IMPORT_DEVICES,
    NOTES,
    NOTE_TIMES,
    CHANNELS,
    RULES,
    SCHEDULES,
    BOARDS,
    MUTES,
    ALERTS,
    OPEN_ALERTS,
    ALERT_CHECKS,
    RESTORED_ARRIVALS,
)
"""Whole partition keys, such as `#rules`."""

DEVICE_PARTITIONS: tuple[str, ...] = (AUDIT, PICTURE_MONTHS, ENDED_ALERTS)
"""What follows a device's id in the partition key, such as `#alerts`."""


# A restore writes to this key, which on the embedded store is a path.
_IMAGE_KEY = re.compile(r"images/[0-9a-f]{2}/[0-9a-f]{38}-[0-9]+\.(?:jpg|png|webp)")
_FIELD_TYPES = {RECEIVED: int, SOURCE: str, IMAGE: str}
_SCALE = re.compile(r"-?[0-9]+")


class _Line(msgspec.Struct, tag_field="type", rename="camel", omit_defaults=True, gc=False):
    def check(self) -> None:
        """Raises `Invalid` for content that no store could have held."""


class TokenRecord(_Line, tag="token"):
    hash: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{64}$")]
    item: Attributes

    def check(self) -> None:
        if self.item.get("restrictedRole", self.item.get("role")) not in get_args(Role) or "createdAt" not in self.item:
            raise Invalid("a token lacks its role or its time")


class RevocationRecord(_Line, tag="revocation"):
    hash: Annotated[str, msgspec.Meta(pattern="^[0-9a-f]{64}$")]
    item: Attributes


class UserRecord(_Line, tag="user"):
    """A user with the hash of their password, or the mark that one was removed."""

    id: Annotated[str, msgspec.Meta(pattern="^user_[0-9a-f]{12}$")]
    item: Attributes

    def check(self) -> None:
        check_saved(self.item)


class ItemRecord(_Line, tag="item"):
    """An item of one of the partitions that a backup copies as they are."""

    pk: str
    key: str
    item: Attributes

    def check(self) -> None:
        if self.pk not in SHARED_PARTITIONS and not self.pk.endswith(DEVICE_PARTITIONS):
            raise Invalid(f"{shown(self.pk)} is not a kind of record that a backup holds")

    @property
    def alert(self) -> Alert:
        return msgspec.json.decode(self.item["alert"], type=Alert)

    def forget_messages(self) -> None:
        """Has an alert sent anew after a restore, unless someone has acknowledged it and it is still firing."""
        if (alert := self.alert).acknowledged_us is None or not alert.is_firing:
            self.item["alert"] = msgspec.json.encode(msgspec.structs.replace(alert, notified=Notified())).decode()


class DeviceRecord(_Line, tag="device"):
    device_id: str
    settings: dict[str, str]
    metrics: dict[str, dict[str, str | int | bool]]

    def check(self) -> None:
        check_device_id(self.device_id)
        _check_settings(self, DEVICE_SETTINGS, METRIC_ATTRIBUTES)
        for name, attributes in self.metrics.items():
            try:
                if "origin" in attributes:
                    decode_origin(str(attributes["origin"]), self.device_id)
            except msgspec.MsgspecError:
                raise Invalid(f"the origin of {shown(name)} cannot be read") from None


class GroupRecord(_Line, tag="group"):
    group: str
    settings: dict[str, str]
    metrics: dict[str, dict[str, str | int | bool]]

    def check(self) -> None:
        _check_settings(self, (*GROUP_SETTINGS, "notify"), GROUP_METRIC_SETTINGS)


class ProblemRecord(_Line, tag="problem"):
    device_id: str
    key: str
    item: Attributes

    def check(self) -> None:
        check_device_id(self.device_id)


class ReadingRecord(_Line, tag="reading"):
    device_id: str
    data_id: str
    item: Attributes
    image: bytes | None = None
    """Absent if the reading has no picture, or if the store had lost it."""

    def check(self) -> None:
        check_device_id(self.device_id)
        if data_id_time(self.data_id) is None or RECEIVED not in self.item:
            raise Invalid(f"{shown(self.data_id)} is not a stored reading")
        for attribute, value in self.item.items():
            if type(value) is not _value_type(attribute):
                raise Invalid(f"{shown(attribute)} is not a stored value")
        if (IMAGE in self.item or self.image) and not _IMAGE_KEY.fullmatch(self.item.get(IMAGE, "")):
            raise Invalid(f"{shown(self.item.get(IMAGE))} is not the key of an image")


class EndRecord(_Line, tag="end"):
    sha256: str
    """Of all the lines before this one."""
    missing: list[str] = []
    """What could not be read from a damaged store."""


Record = (
    TokenRecord
    | RevocationRecord
    | UserRecord
    | ItemRecord
    | GroupRecord
    | DeviceRecord
    | ProblemRecord
    | ReadingRecord
)


def with_secrets(records: Iterable[Record], *, tokens: bool, passwords: bool) -> Iterator[Record]:
    """Users stay even without their passwords, since alarms have to reach them."""
    for record in records:
        if isinstance(record, UserRecord) and not passwords:
            yield UserRecord(record.id, {name: value for name, value in record.item.items() if name not in PASSWORD})
        elif tokens or not isinstance(record, TokenRecord):
            yield record


@dataclass(slots=True)
class RecordCounts:
    devices: int = 0
    readings: int = 0
    images: int = 0
    tokens: int = 0
    lost_images: int = 0

    def count(self, record: Record) -> None:
        if isinstance(record, ReadingRecord):
            self.readings += 1
            self.images += record.image is not None
            self.lost_images += record.image is None and IMAGE in record.item
        self.devices += isinstance(record, DeviceRecord)
        self.tokens += isinstance(record, TokenRecord)

    def __str__(self) -> str:
        counts = {"device": self.devices, "reading": self.readings, "image": self.images, "token": self.tokens}
        return ", ".join(amount(count, noun) for noun, count in counts.items())


def _check_settings(record: DeviceRecord | GroupRecord, names: tuple[str, ...], of_metrics: tuple[str, ...]) -> None:
    unknown = record.settings.keys() - names
    unknown |= {name for settings in record.metrics.values() for name in settings.keys() - of_metrics}
    if unknown:
        raise Invalid(f"{shown(min(unknown))} is not a setting")
    check_stored(record.settings, record.metrics)


def _value_type(attribute: str) -> type | None:
    if attribute in _FIELD_TYPES:
        return _FIELD_TYPES[attribute]
    kind, name = split_attribute(attribute)
    if not name:
        return None
    return bool if kind == BOOLEAN else str if kind == TEXT else int if _SCALE.fullmatch(kind) else None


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
