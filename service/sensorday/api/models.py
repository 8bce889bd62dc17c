"""The JSON shapes of the API. Requests are checked against them; answers are held to them by the tests."""

from collections.abc import Callable
from decimal import Decimal
from functools import partial
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, PlainValidator, StrictBool, StrictInt, WithJsonSchema

from sensorday.domain.access import Role
from sensorday.domain.activity import Status
from sensorday.domain.durations import parse_duration
from sensorday.domain.errors import Invalid, shown
from sensorday.domain.limits import MAX_DEVICE_ID_CHARS, MAX_DIGITS, MAX_LABEL_CHARS, MAX_UNIT_CHARS
from sensorday.domain.names import check_device_id, is_label
from sensorday.domain.numbers import Scaled, parse_number
from sensorday.domain.settings import Source, parse_age
from sensorday.domain.times import parse_time

EXAMPLE_DATA_ID = "20260301T003000.000000Z_000123_5f0c2a9d41b7e386"


def _check_label(text: str, max_chars: int) -> str:
    if not is_label(text, max_chars):
        raise ValueError(f"use 1 to {max_chars} printable characters")
    return text


def _text_schema(max_chars: int, pattern: str = r"^[^\x00-\x1f\x7f]+$", **options: Any) -> Any:
    """For the document alone. The domain's own rules do the checking, and explain better than a pattern."""
    return Field(json_schema_extra={"minLength": 1, "maxLength": max_chars, "pattern": pattern}, **options)


def _exact_number(value: object) -> Scaled:
    if type(value) not in (int, Decimal):
        raise ValueError("give a number, without quotes")
    return parse_number(str(value))


def _instant_us(value: object) -> int:
    if not isinstance(time_us := parse_time(value), int):
        raise Invalid(f"the time {shown(value)} has no offset; write it like 2026-03-01T00:00:00Z")
    return time_us


def _checked_by(parse: Callable[[str], object]) -> AfterValidator:
    def check(text: str) -> str:
        parse(text)
        return text

    return AfterValidator(check)


Number = Annotated[Scaled, PlainValidator(_exact_number), WithJsonSchema({"type": "number"})]
"""In a body, read without a float."""
InstantUs = Annotated[int, PlainValidator(_instant_us), WithJsonSchema({"type": "string", "format": "date-time"})]
"""In a body: a time with its offset, read as microseconds."""
Duration = Annotated[str, _checked_by(parse_duration), Field(json_schema_extra={"pattern": "^[0-9]+[smhd]$"})]
Age = Annotated[str, _checked_by(parse_age), Field(json_schema_extra={"pattern": "^([0-9]+[smhd]|forever)$"})]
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
    code: Literal["confirmation_needed"] | None = Field(None, description="Only with the status 409.")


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
    dataIds: list[DataId | None] = Field(
        description="One for each reading, null where it was rejected. An import gets none."
    )
    rejected: list[Note]
    warnings: list[Note]
    alreadyStored: int = Field(0, description="With `importId`: how many of the accepted were there before the import.")
    conflicting: int = Field(0, description="With `importId`: how many gave a metric a second value at one time.")


class Image(Shape):
    url: str = Field(description="Opens with no token until `expiresAt`.")
    thumbnailUrl: str = Field(description="As `url`, for a copy of at most 320 pixels a side.")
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
    asSent: dict[str, Value] | None = Field(None, description="With corrected=true: what was changed or left out.")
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
    invalid: dict[str, list[int]] = Field({}, description="For each bucket, how many values were left out as invalid.")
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


class ValidRange(Shape):
    """Judged on the value as sent. Both ends are valid. A device's range takes the place of its group's whole."""

    min: Number | None = Field(None, examples=[-60])
    max: Number | None = Field(None, examples=[100])
    excepted: Annotated[list[Number], Field(max_length=100)] | None = Field(None, alias="except", examples=[[85]])


class Calibration(Shape):
    """From its time until the next entry's, a value counts as value * gain + offset."""

    start: InstantUs = Field(alias="from")
    gain: Number = Field(1, validate_default=True)
    offset: Number = Field(0, validate_default=True)
    note: Label | None = Field(None, examples=["ice bath"])


class GroupMetricSettings(Shape):
    unit: Unit | None = Field(None, examples=["°C"])
    decimals: Annotated[StrictInt, Field(ge=0, le=MAX_DIGITS)] | None = Field(None, description="For display alone.")
    text: StrictBool | None = Field(None, description="Quoted values stay text, however much they look like numbers.")
    valid: ValidRange | None = None


class MetricSettings(GroupMetricSettings):
    calibration: Annotated[list[Calibration], Field(max_length=200)] | None = Field(None, description="Set whole.")


class Metric(MetricSettings):
    types: list[Literal["number", "boolean", "text"]] = Field(description="Empty until it is first sent.")
    inherited: list[str] = Field([], description="The settings here that come from the device's group.")


class MetricOrigin(Shape):
    measurement: Label
    field: Label
    tags: dict[Label, Label] = Field({}, max_length=100, description="The one that names the device may be among them.")
    database: Label | None = None


class MetricPatch(MetricSettings):
    origin: MetricOrigin | None = Field(None, description="Its place in InfluxQL. Line protocol sets it. Set whole.")


class Keep(Shape):
    """The ages after which they are deleted."""

    readings: Age | None = Field(None, examples=["800d"])
    pictures: Age | None = Field(None, examples=["30d"])


class InheritedSettings(Shape):
    timezone: str | None = Field(None, examples=["Asia/Tokyo"])
    reportsEvery: Duration | None = Field(None, description="Unset, it is learnt from arrivals.", examples=["5m"])
    keep: Keep | None = None


class GroupPatch(InheritedSettings):
    """JSON Merge Patch: null removes a setting."""

    metrics: dict[str, GroupMetricSettings | None] | None = Field(None, examples=[{"temperature": {"unit": "°C"}}])


class Move(Shape):
    deviceIds: list[DeviceId] = Field(min_length=1, max_length=5000)
    group: Label | None = Field(description="Null takes the devices out of their groups.", examples=["north"])
    sharedFrom: InstantUs | None = Field(None, description="Default: as a PATCH sets it. Null shares all history.")


class DevicePatch(InheritedSettings):
    """JSON Merge Patch: null removes a setting."""

    name: Label | None = Field(None, examples=["Tomato house"])
    group: Label | None = Field(None, examples=["greenhouses"])
    sharedFrom: InstantUs | None = Field(None, description="Tokens for groups see nothing earlier. A move sets it.")
    clock: Literal["device", "server"] | None = Field(None, description="`server` ignores the device's own times.")
    bucket: Label | None = Field(None, description="The InfluxDB bucket whose metric names get no `_bucket` tag.")
    metrics: dict[str, MetricPatch | None] | None = Field(None, examples=[{"temperature": {"unit": "°C"}}])


class Effective(Shape):
    value: str
    source: Source


class Device(Shape):
    """`timezone`, `reportsEvery` and `keep` are its own. `effective` and `metrics` include what it inherits."""

    deviceId: DeviceId
    name: str | None
    group: str | None
    timezone: str | None
    reportsEvery: str | None
    keep: Keep | None
    sharedFrom: Instant | None
    effective: dict[Literal["timezone", "reportsEvery", "keepReadings", "keepPictures"], Effective]
    effectiveTimezone: str | None = Field(description="Its own, else its group's or the service's. Null: UTC.")
    clock: Literal["device", "server"]
    bucket: str | None = Field(None, description="Present once line protocol has named a bucket or database.")
    lastSeen: Instant | None = Field(description="The time of its newest reading.")
    lastArrival: Instant | None = Field(description="When it last sent a reading, by the service's clock.")
    status: Status = Field(description="The first of these that holds.")
    silent: bool = Field(description="Whether it has stopped reporting, also while its status is `alarm`.")
    learntRhythm: str | None = Field(description="How often it has lately reported.", examples=["5m"])
    mutedUntil: Instant | None
    metrics: dict[str, Metric] | None = Field(None, description="In the fleet list, only with include=latest.")
    latest: Latest | None = Field(None, description="Only in the fleet list, with include=latest.")


class Totals(Shape):
    devices: int
    status: dict[Status, int] = Field(description="A status that no device has is left out.", examples=[{"ok": 38}])
    silent: int = Field(description="How many have stopped reporting, those in alarm included.")
    muted: int


class DevicePage(Shape):
    devices: list[Device]
    total: int = Field(description="How many match, on all pages.")
    counts: Totals = Field(description="Of those that match `q` and the group, whatever `status`, `silent` or `muted`.")
    nextCursor: NextCursor


class Deleted(Shape):
    deleted: int = Field(description="Readings deleted by this request, or pictures with `only=images`.")
    done: bool = Field(description="Repeat the request until this is true.")


class Matched(Shape):
    matched: int = Field(description="How many the same request would delete, in all its steps.")


class TokenRequest(Shape):
    role: Role
    deviceId: DeviceId | None = Field(None, description="Limits the token to one device.")
    groups: Annotated[list[Label], Field(min_length=1, max_length=100)] | None = Field(
        None, description="Limits it to the devices that are in these groups. A device that it creates joins the first."
    )
    expiresAt: InstantUs | None = None
    name: Label | None = Field(None, description="A reminder of who has it.", examples=["Grafana"])


class Token(Shape):
    id: str = Field(examples=["9f2c41d07be35a68"])
    role: Role
    deviceId: DeviceId | None
    groups: list[str] | None
    expiresAt: Instant | None
    name: str | None
    createdAt: Instant


class NewToken(Token):
    token: str = Field(description="The secret. It is not shown again.")


class TokenList(Shape):
    tokens: list[Token]


class MqttStatus(Shape):
    broker: str = Field(description="Its address, without the user and password.")
    topics: list[str]
    state: Literal["connecting", "connected", "disconnected"]
    since: str | None
    error: str | None = Field(description="Why there is no connection, or why messages wait or were lost.")
    sessionSeconds: int | None = Field(description="How long the broker queues for an absent service, if it tells.")
    waiting: int = Field(description="Messages in memory that are not yet stored.")
    lastMessageAt: str | None
    lastRejection: str | None = Field(description="The last rejected message that names no device.")


class DiskUse(Shape):
    state: Literal["ok", "low", "full"] = Field(description="When low, pictures are refused. When full, readings too.")
    totalBytes: int = Field(description="The size of the disk that the data folder is on.")
    freeBytes: int = Field(description="Beyond the reserve for deletes.")
    databaseBytes: int = Field(description="Readings and records, without pictures.")
    daysLeft: float | None = Field(description="At last week's rate. Null if it is not filling, or in the first hour.")


class ServiceKeep(Shape):
    readings: str | None = Field(examples=["800d"])
    pictures: str | None = Field(examples=["30d"])


class ServiceInfo(Shape):
    version: str
    store: Literal["embedded", "dynamodb"]
    publicUrl: str | None = Field(description="SENSORDAY_PUBLIC_URL: the address to give to others.")
    timezone: str | None = Field(description="The zone of devices that have none of their own.")
    deviceTags: list[str] = Field(description="The line protocol tags that may name the device, best first.")
    keep: ServiceKeep = Field(description="For devices that have no age of their own or from their group.")
    disk: DiskUse | None = Field(description="Null on DynamoDB, or unless the token reads all devices.")
    mqtt: MqttStatus | None = Field(description="Null without a broker, or unless the token reads all devices.")
    role: Role = Field(description="The role of the token that asked.")
    deviceId: DeviceId | None = Field(description="The one device that the token reaches, if it is so limited.")
    groups: list[str] | None = Field(description="The groups that the token reaches, if it is so limited.")
    expiresAt: Instant | None


class Health(Shape):
    status: Literal["ok"]
