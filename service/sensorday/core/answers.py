"""What the API's answers are made of. Each is encoded as it is, and the OpenAPI document is made from its class."""

from datetime import datetime
from decimal import Decimal
from typing import TYPE_CHECKING, Annotated, Any

import msgspec

from sensorday.core.limits import MAX_DEVICE_ID_CHARS, MAX_LABEL_CHARS
from sensorday.core.numbers import Scaled
from sensorday.core.ranges import TimeRange
from sensorday.core.readings import Value
from sensorday.core.times import to_datetime

EXAMPLE_DATA_ID = "20260301T003000.000000Z_000123_5f0c2a9d41b7e386"

encode_json = msgspec.json.Encoder(decimal_format="number").encode
decode_exactly = msgspec.json.Decoder(float_hook=Decimal).decode
"""Passes no fraction through a float."""


class Answer(msgspec.Struct, rename="camel", omit_defaults=True, forbid_unknown_fields=True):
    """A field with a default is left out while it has that value. Any other is always there, if only as null.

    The document drops `Answer` from the end of a name, so `DeviceAnswer` is its `Device`.
    """


def about(description: str | None = None, *, example: object = None) -> msgspec.Meta:
    """What the document says of a field."""
    return msgspec.Meta(description=description, examples=None if example is None else [example])


if TYPE_CHECKING:
    JsonNumber = int | float | Decimal
else:
    JsonNumber = float  # To the document all three are numbers, and msgspec would call a Decimal a string.

JsonValue = Annotated[JsonNumber | bool | str, about("Numbers are exact, with up to 38 digits.", example=21.37)]
Instant = Annotated[datetime, msgspec.Meta(tz=True), about(example="2026-03-01T00:30:00Z")]
DurationText = Annotated[str, msgspec.Meta(pattern="^[0-9]+[smhd]$"), about(example="5m")]
DataIdText = Annotated[str, about("Sorts by time, and is safe in a URL.", example=EXAMPLE_DATA_ID)]
LabelText = Annotated[str, msgspec.Meta(max_length=MAX_LABEL_CHARS, pattern=r"^[^\x00-\x1f\x7f]+$")]
DeviceIdText = Annotated[str, msgspec.Meta(max_length=MAX_DEVICE_ID_CHARS, pattern="^[^#/]+$"), about(example="gh-1")]
NextCursor = Annotated[str | None, about("Only null ends the list: a page may be short or empty.")]
Warnings = Annotated[list[str], about("For instance, a metric that the device has never sent.")]


class RangeAnswer(Answer):
    start: Instant = msgspec.field(name="from")
    to: Annotated[Instant, about("Excluded.")]
    timezone: Annotated[str, about(example="Asia/Tokyo")]


class Deleted(Answer):
    deleted: Annotated[int, about("Readings deleted by this request, or pictures with `only=images`.")]
    done: Annotated[bool, about("Repeat the request until this is true.")]


def json_fields(answer: Answer, *without: str) -> dict[str, Any]:
    """An answer as a client reads it, for the audit log."""
    return {name: value for name, value in decode_exactly(encode_json(answer)).items() if name not in without}


def range_answer(span: TimeRange) -> RangeAnswer:
    return RangeAnswer(to_datetime(span.start_us), to_datetime(span.end_us), str(span.zone))


def optional_time(time_us: int | None) -> datetime | None:
    return None if time_us is None else to_datetime(time_us)


def json_value(value: Value | None) -> Any:
    """What is encoded as exactly this value."""
    if type(value) is Scaled:
        return msgspec.Raw(str(value)) if value.scale else value.units
    return value
