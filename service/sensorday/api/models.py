"""The JSON shapes of the API. Requests are checked against them; answers are held to them by the tests."""

from functools import partial
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, StrictBool, StrictInt

from sensorday.domain.access import Role
from sensorday.domain.limits import MAX_DEVICE_ID_CHARS, MAX_DIGITS, MAX_LABEL_CHARS, MAX_UNIT_CHARS
from sensorday.domain.names import check_device_id, is_label

EXAMPLE_DATA_ID = "20260301T003000.000000Z_000123_5f0c2a9d41b7e386"


def _check_label(text: str, max_chars: int) -> str:
    if not is_label(text, max_chars):
        raise ValueError(f"use 1 to {max_chars} printable characters")
    return text


def _text_schema(max_chars: int, pattern: str = r"^[^\x00-\x1f\x7f]+$", **options: Any) -> Any:
    """For the document alone. The domain's own rules do the checking, and explain better than a pattern."""
    return Field(json_schema_extra={"minLength": 1, "maxLength": max_chars, "pattern": pattern}, **options)


Instant = Annotated[str, Field(json_schema_extra={"format": "date-time"}, examples=["2026-03-01T00:30:00Z"])]
DataId = Annotated[str, Field(description="Sorts by time, and is safe in a URL.", examples=[EXAMPLE_DATA_ID])]
DeviceId = Annotated[
    str, AfterValidator(check_device_id), _text_schema(MAX_DEVICE_ID_CHARS, "^[^#/]+$", examples=["gh-1"])
]
Label = Annotated[str, AfterValidator(partial(_check_label, max_chars=MAX_LABEL_CHARS)), _text_schema(MAX_LABEL_CHARS)]
Unit = Annotated[str, AfterValidator(partial(_check_label, max_chars=MAX_UNIT_CHARS)), _text_schema(MAX_UNIT_CHARS)]
Value = Annotated[float | bool | str, Field(description="Numbers are exact, with up to 38 digits.", examples=[21.37])]
NextCursor = Annotated[str | None, Field(description="Only null ends the list: a page may be short or empty.")]
Warnings = Annotated[list[str], Field(description="For instance, a metric that the device has never sent.")]


class Shape(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Problem(Shape):
    """RFC 9457."""

    type: str = Field(examples=["about:blank"])
    title: str = Field(examples=["Bad Request"])
    status: int = Field(examples=[400])
    detail: str = Field(description="The cause and the remedy.")


class NewReading(BaseModel):
    """One reading. Without `values`, every key that is not named here is a value."""

    model_config = ConfigDict(
        extra="allow",
        json_schema_extra={
            "examples": [
                {"timestamp": "2026-03-01T09:30:00+09:00", "dataId": "000123", "values": {"temperature": 21.37}},
                {"temperature": 21.37, "door": True, "status": "ok"},
            ]
        },
    )

    deviceId: DeviceId | int | None = Field(None, description="Needed on /v1/readings. Also spelt `device_id`.")
    timestamp: str | float | None = Field(
        None, description="ISO 8601, or an epoch in s, ms, µs or ns. Also spelt `ts` or `time`. Default: the arrival."
    )
    dataId: Annotated[str, Field(pattern="^[A-Za-z0-9._-]{0,64}$")] | float | None = Field(
        None, description="The sender's own id, returned as `sourceId`."
    )
    values: dict[str, Any] | None = Field(None, description="Nested objects and arrays flatten with dots.")
    image: str | None = Field(None, description="A JPEG, PNG or WebP in base64.")


class Note(Shape):
    index: int = Field(description="The reading's place in the request, from 0.")
    reason: str


class Verdict(Shape):
    accepted: int = Field(description="How many readings are durably stored.", examples=[1])
    dataIds: list[DataId | None] = Field(description="One for each reading, null where it was rejected.")
    rejected: list[Note]
    warnings: list[Note]
    alreadyStored: int = Field(0, description="With `importId`: how many of the accepted were there before the import.")


class Image(Shape):
    url: str = Field(description="Opens with no token until `expiresAt`.")
    expiresAt: Instant
    href: str = Field(description="Never changes, needs a token, and redirects to a fresh `url`.")
    contentType: Literal["image/jpeg", "image/png", "image/webp"]
    bytes: int = Field(examples=[112525])


class Reading(Shape):
    deviceId: DeviceId
    dataId: DataId
    timestamp: Instant
    receivedAt: Instant
    values: dict[str, Value] = Field(examples=[{"temperature": 21.37}])
    sourceId: str | None = None
    image: Image | None = None


class Range(Shape):
    start: Instant = Field(alias="from")
    to: Instant = Field(description="Excluded.")
    timezone: str = Field(examples=["Asia/Tokyo"])


class ReadingPage(Shape):
    readings: list[Reading]
    nextCursor: NextCursor
    range: Range
    warnings: Warnings


class Series(Shape):
    time: list[int] = Field(description="Each bucket's start, in epoch milliseconds.", examples=[[1772323200000]])
    metrics: dict[str, dict[str, list[float | None]]] = Field(examples=[{"temperature": {"mean": [21.37]}}])
    interval: str = Field(examples=["5m"])
    range: Range
    warnings: Warnings


class LatestValue(Shape):
    value: Value
    timestamp: Instant


class LatestImage(Image):
    timestamp: Instant
    dataId: DataId


class Latest(Shape):
    values: dict[str, LatestValue]
    image: LatestImage | None


class Days(Shape):
    days: list[str] = Field(examples=[["2026-03-01"]])
    range: Range


class MetricSettings(Shape):
    unit: Unit | None = Field(None, examples=["°C"])
    decimals: Annotated[StrictInt, Field(ge=0, le=MAX_DIGITS)] | None = Field(None, description="For display alone.")
    text: StrictBool | None = Field(None, description="Quoted values stay text, however much they look like numbers.")


class Metric(MetricSettings):
    types: list[Literal["number", "boolean", "text"]] = Field(description="Empty until it is first sent.")


class MetricOrigin(Shape):
    measurement: Label
    field: Label
    tags: dict[Label, Label] = Field({}, max_length=100, description="The one that names the device may be among them.")
    database: Label | None = None


class MetricPatch(MetricSettings):
    origin: MetricOrigin | None = Field(None, description="Its place in InfluxQL. Line protocol sets it. Set whole.")


class DevicePatch(Shape):
    """JSON Merge Patch: null removes a setting."""

    name: Label | None = Field(None, examples=["Tomato house"])
    group: Label | None = Field(None, examples=["greenhouses"])
    timezone: str | None = Field(None, examples=["Asia/Tokyo"])
    clock: Literal["device", "server"] | None = Field(None, description="`server` ignores the device's own times.")
    bucket: Label | None = Field(None, description="The InfluxDB bucket whose metric names get no `_bucket` tag.")
    metrics: dict[str, MetricPatch | None] | None = Field(None, examples=[{"temperature": {"unit": "°C"}}])


class Device(Shape):
    deviceId: DeviceId
    name: str | None
    group: str | None
    timezone: str | None
    effectiveTimezone: str | None = Field(description="Its own zone, else the service's. Null: days are UTC days.")
    clock: Literal["device", "server"]
    bucket: str | None = Field(None, description="Present once line protocol has named a bucket or database.")
    lastSeen: Instant | None = Field(description="The time of its newest reading.")
    metrics: dict[str, Metric] | None = Field(None, description="In the fleet list, only with include=latest.")
    latest: Latest | None = Field(None, description="Only in the fleet list, with include=latest.")


class DevicePage(Shape):
    devices: list[Device]
    nextCursor: NextCursor


class Deleted(Shape):
    deleted: int = Field(description="Readings deleted by this request.")
    done: bool = Field(description="Repeat the request until this is true.")


class TokenRequest(Shape):
    role: Role
    deviceId: DeviceId | None = Field(None, description="Limits a read or write token to one device.")
    name: Label | None = Field(None, description="A reminder of who has it.", examples=["Grafana"])


class Token(Shape):
    id: str = Field(examples=["9f2c41d07be35a68"])
    role: Role
    deviceId: DeviceId | None
    name: str | None
    createdAt: Instant


class NewToken(Token):
    token: str = Field(description="The secret. It is not shown again.")


class TokenList(Shape):
    tokens: list[Token]


class ServiceInfo(Shape):
    version: str
    store: Literal["embedded", "dynamodb"]
    timezone: str | None = Field(description="The zone of devices that have none of their own.")
    deviceTags: list[str] = Field(description="The line protocol tags that may name the device, best first.")
    role: Role = Field(description="The role of the token that asked.")
    deviceId: DeviceId | None = Field(description="The one device that the token reaches, if it is so limited.")


class Health(Shape):
    status: Literal["ok"]
