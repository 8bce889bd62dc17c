"""A rule from a request, with the checks that span its fields."""

from typing import Annotated, Any

from pydantic import Field, StrictBool, StrictStr, model_validator

from sensorday.alerts.answers import SET_BY_THE_SERVICE
from sensorday.alerts.rules.model import Condition, Escalation, Limit, Rule, Silence, State, parse_hours
from sensorday.core.errors import Invalid
from sensorday.core.numbers import Scaled, fraction
from sensorday.core.times import DAY, parse_duration
from sensorday.http.shapes import DeviceId, Label, MetricName, Number, Shape

_MAX_FOR_DAYS = 30

Wait = Annotated[str, Field(json_schema_extra={"pattern": "^[0-9]{1,10}[smhd]$"}, examples=["20m"])]
ChannelIds = Annotated[list[str], Field(max_length=20, description="Ids of channels.")]


class HoursRequest(Shape):
    start: str = Field(alias="from", examples=["22:00"])
    to: str = Field(examples=["06:00"])


class EscalationRequest(Shape):
    after: Wait
    notify: ChannelIds


class RuleRequest(Shape):
    """Give `above` or `below`, or `equals`, or `silentFor`. As a patch, null removes a field."""

    name: Label | None = Field(None, examples=["Freezer warm"])
    deviceId: DeviceId | None = None
    group: Label | None = Field(None, description="With neither this nor `deviceId`: the whole fleet.")
    excepted: Annotated[list[DeviceId], Field(max_length=500)] | None = Field(None, alias="except")
    metric: MetricName | None = None
    above: Number | None = Field(None, description="A value on the limit is good.", examples=[-15])
    below: Number | None = None
    hysteresis: Number | None = Field(None, description="How far inside the limit a value must be to resolve.")
    equals: StrictBool | Annotated[StrictStr, Field(max_length=200)] | None = Field(None, description="The bad state.")
    length: Wait | None = Field(None, alias="for", description="How long a limit or state must last. Default: 0s.")
    silentFor: Wait | None = Field(None, description="With `metric`: without a valid value of that metric.")
    hours: HoursRequest | None = Field(None, description="In the device's zone.")
    notify: ChannelIds | None = None
    repeat: Wait | None = Field(None, description="Until the alert is acknowledged or ends.")
    escalate: EscalationRequest | None = None

    @model_validator(mode="before")
    @classmethod
    def _as_read(cls, body: Any) -> Any:
        """A rule as it was read can be sent back."""
        return {name: body[name] for name in body if name not in SET_BY_THE_SERVICE} if type(body) is dict else body


def read_rule(asked: RuleRequest) -> Rule:
    """A rule that has no id yet."""
    if asked.deviceId is not None and asked.group is not None:
        raise Invalid("a rule is for a deviceId or for a group; leave out one of them, or both for the whole fleet")
    condition, escalation = _read_condition(asked), None
    if asked.escalate:
        if not asked.escalate.notify:
            raise Invalid("escalate names no channel; add one to its notify, or leave escalate out")
        escalation = Escalation(parse_duration(asked.escalate.after), tuple(dict.fromkeys(asked.escalate.notify)))
    return Rule(
        "",
        asked.name or ("Silent" if condition.metric is None else condition.metric),
        condition,
        asked.deviceId,
        asked.group,
        tuple(dict.fromkeys(asked.excepted or ())),
        tuple(dict.fromkeys(asked.notify or ())),
        None if asked.repeat is None else parse_duration(asked.repeat),
        escalation,
    )


def _read_condition(asked: RuleRequest) -> Condition:
    is_limit = asked.above is not None or asked.below is not None
    if is_limit + (asked.equals is not None) + (asked.silentFor is not None) != 1:
        raise Invalid("a rule has one condition; give above or below, or equals, or silentFor")
    if not is_limit and asked.hysteresis is not None and asked.hysteresis.units:
        raise Invalid("hysteresis belongs to a limit; leave it out, or give above or below")
    hours = parse_hours(asked.hours.start, asked.hours.to) if asked.hours else None
    for_us = parse_duration(asked.length, allow_zero=True) if asked.length is not None else 0
    if asked.silentFor is not None:
        if for_us:
            raise Invalid("silentFor is the whole wait of a silence rule; leave out for")
        for_us = parse_duration(asked.silentFor)
    elif for_us > _MAX_FOR_DAYS * DAY:
        raise Invalid(f"for is over {_MAX_FOR_DAYS} days; use a shorter wait")
    if hours and for_us >= hours.length_us:
        raise Invalid("the wait is as long as the rule's hours, so it could never fire; shorten it, or widen the hours")
    if asked.silentFor is not None:
        return Silence(for_us, asked.metric, hours)
    if asked.metric is None:
        raise Invalid('the rule names no metric; add one, such as "metric": "temperature"')
    if asked.equals is not None:
        return State(asked.metric, asked.equals, for_us, hours)
    limit = Limit(asked.metric, asked.above, asked.below, for_us, asked.hysteresis or Scaled(0, 0), hours)
    if limit.hysteresis.units < 0:
        raise Invalid("hysteresis is negative; give the distance inside the limit, such as 1")
    if limit.above and limit.below:
        width = fraction(limit.above) - fraction(limit.below)
        if width < 0:
            raise Invalid(f"every value is above {limit.above} or below {limit.below}; swap the two limits")
        if width < 2 * fraction(limit.hysteresis):
            raise Invalid(
                "no value is inside both limits by the hysteresis, so an alert could never end; make it smaller"
            )
    return limit
