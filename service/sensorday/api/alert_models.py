"""The JSON shapes of rules and alerts."""

from typing import Annotated, Literal

from pydantic import AfterValidator, Field, StrictBool, StrictStr

from sensorday.api.models import DeviceId, Instant, Label, NextCursor, Number, Range, Shape, Value
from sensorday.domain.alerts.alert import Closing
from sensorday.domain.names import check_metric_name

MAX_NOTE_CHARS = 1000


Wait = Annotated[str, Field(json_schema_extra={"pattern": "^[0-9]{1,10}[smhd]$"}, examples=["20m"])]
MetricName = Annotated[str, AfterValidator(check_metric_name), Field(examples=["temperature"])]
ChannelIds = Annotated[list[str], Field(max_length=20, description="Ids of channels.")]
NoteText = Annotated[str, Field(max_length=MAX_NOTE_CHARS, examples=["Door was ajar; closed it."])]


class Hours(Shape):
    start: str = Field(alias="from", examples=["22:00"])
    to: str = Field(examples=["06:00"])


class Condition(Shape):
    metric: MetricName | None = None
    above: Number | None = Field(None, description="A value on the limit is good.", examples=[-15])
    below: Number | None = None
    hysteresis: Number | None = Field(None, description="How far inside the limit a value must be to resolve.")
    equals: StrictBool | Annotated[StrictStr, Field(max_length=200)] | None = Field(None, description="The bad state.")
    length: Wait | None = Field(None, alias="for", description="How long a limit or state must last. Default: 0s.")
    silentFor: Wait | None = Field(None, description="With `metric`: without a valid value of that metric.")
    hours: Hours | None = Field(None, description="In the device's zone.")


class Escalation(Shape):
    after: Wait
    notify: ChannelIds


class RuleRequest(Condition):
    """Give `above` or `below`, or `equals`, or `silentFor`. As a patch, null removes a field."""

    name: Label | None = Field(None, examples=["Freezer warm"])
    deviceId: DeviceId | None = None
    group: Label | None = Field(None, description="With neither this nor `deviceId`: the whole fleet.")
    excepted: Annotated[list[DeviceId], Field(max_length=500)] | None = Field(None, alias="except")
    notify: ChannelIds | None = None
    repeat: Wait | None = Field(None, description="Until the alert is acknowledged or ends.")
    escalate: Escalation | None = None


class Rule(RuleRequest):
    """Fields that are not set are left out."""

    id: str
    createdAt: Instant
    changedAt: Instant


class RuleList(Shape):
    rules: list[Rule]
    nextCursor: NextCursor


class DeviceRule(Condition):
    id: str
    name: str


class DeviceRules(Shape):
    rules: list[DeviceRule]


class AlertNote(Shape):
    at: Instant
    by: str | None = Field(description="The name of the token.")
    text: str


class Alert(Shape):
    id: str
    ruleId: str
    ruleName: str
    condition: Condition = Field(description="The rule as it was when the alert was last evaluated.")
    deviceId: DeviceId
    deviceName: str | None
    group: str | None
    timezone: str = Field(description="The zone in effect for the device.")
    mutedUntil: Instant | None = Field(description="The end of the device's mute.")
    metric: str | None
    unit: str | None
    decimals: int | None
    kind: Literal["limit", "silence"]
    state: Literal["firing", "resolved"]
    since: Instant = Field(description="The first bad reading's time, or the last arrival.")
    firedAt: Instant
    until: Instant | None
    peak: Value | None
    late: bool = Field(description="It was over by the time its readings arrived.")
    reason: Closing | None = Field(description="Why it was closed, if not by a good reading.")
    acknowledgedAt: Instant | None
    acknowledgedBy: str | None
    notes: list[AlertNote]


class AlertPage(Shape):
    alerts: list[Alert]
    nextCursor: NextCursor


class Preview(AlertPage):
    devices: int = Field(description="How many devices the rule covers.")
    range: Range


class Acknowledgement(Shape):
    note: NoteText | None = None


class NoteRequest(Shape):
    note: NoteText = Field(min_length=1)


class MuteRequest(Shape):
    length: Wait = Field(alias="for", description="0s ends a mute.", examples=["2h"])


class Mute(Shape):
    mutedUntil: Instant | None


BODIES = (RuleRequest, Acknowledgement, NoteRequest, MuteRequest)
