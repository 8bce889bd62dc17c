"""A rule as a request gives it, and the checks that it must pass."""

from typing import Annotated

from pydantic import Field, StrictBool, StrictStr

from sensorday.alerts.answers import SET_BY_THE_SERVICE
from sensorday.alerts.rules.model import Condition, Escalation, Limit, Rule, Severity, Silence, State, Unless
from sensorday.core.errors import Invalid
from sensorday.core.hours import WEEK, longest_us
from sensorday.core.numbers import Scaled, fraction
from sensorday.core.times import DAY, parse_duration
from sensorday.http.records import RecordShape
from sensorday.http.shapes import DeviceId, HoursRequest, Label, MetricName, Number, RecipientIds, Shape

_MAX_FOR_DAYS = 30
_DEFAULT_AT_MOST = "2h"

StateValue = StrictBool | Annotated[StrictStr, Field(max_length=200)]
Wait = Annotated[str, Field(json_schema_extra={"pattern": "^[0-9]{1,10}[smhd]$"}, examples=["20m"])]


class EscalationRequest(Shape):
    after: Wait
    notify: RecipientIds


class UnlessRequest(Shape):
    """While this holds, and for `grace` after it, time does not count towards an alert."""

    metric: MetricName = Field(examples=["defrost"])
    equals: StateValue = Field(examples=[True])
    grace: Wait | None = Field(None, description="Default: 0s.")
    atMost: Wait | None = Field(None, description="The most that is excused at a stretch, with the grace. Default: 2h.")


class RuleRequest(RecordShape):
    """Give `above` or `below`, or `equals`, or `silentFor`. As a patch, null removes a field."""

    read_only = SET_BY_THE_SERVICE

    name: Label | None = Field(None, examples=["Freezer warm"])
    deviceId: DeviceId | None = None
    group: Label | None = Field(None, description="Without this, `groups` or `deviceId`: the whole fleet.")
    groups: Annotated[list[Label], Field(min_length=1, max_length=500)] | None = None
    excepted: Annotated[list[DeviceId], Field(max_length=500)] | None = Field(None, alias="except")
    metric: MetricName | None = None
    above: Number | None = Field(None, description="A value on the limit is good.", examples=[-15])
    below: Number | None = None
    hysteresis: Number | None = Field(None, description="How far inside the limit a value must be to resolve.")
    equals: StateValue | None = Field(None, description="The bad state.")
    length: Wait | None = Field(None, alias="for", description="How long a limit or state must last. Default: 0s.")
    silentFor: Wait | None = Field(None, description="With `metric`: without a valid value of that metric.")
    hours: HoursRequest | None = Field(None, description="In the device's zone.")
    unless: UnlessRequest | None = None
    ignoreSilence: StrictBool | None = Field(None, description="A limit or state raises no alert when readings stop.")
    severity: Severity | None = Field(None, description="Default: alarm.")
    notify: RecipientIds | None = None
    repeat: Wait | None = Field(None, description="Until the alert is acknowledged or ends.")
    escalate: EscalationRequest | None = None


def read_rule(asked: RuleRequest) -> Rule:
    """A rule that has no id yet."""
    if asked.deviceId is not None and asked.group is not None:
        raise Invalid("a rule is for a deviceId or for a group; leave out one of them, or both for the whole fleet")
    if asked.groups and (asked.deviceId is not None or asked.group is not None):
        raise Invalid("a rule with groups has no deviceId or group; leave that out")
    condition, escalation = _read_condition(asked), None
    if asked.escalate:
        if not asked.escalate.notify:
            raise Invalid("escalate names nobody; add a user or a channel to its notify, or leave escalate out")
        escalation = Escalation(parse_duration(asked.escalate.after), tuple(dict.fromkeys(asked.escalate.notify)))
    return Rule(
        "",
        asked.name or ("Silent" if condition.metric is None else condition.metric),
        condition,
        asked.deviceId,
        tuple(dict.fromkeys(asked.groups)) if asked.groups else asked.group,
        tuple(dict.fromkeys(asked.excepted or ())),
        tuple(dict.fromkeys(asked.notify or ())),
        None if asked.repeat is None else parse_duration(asked.repeat),
        escalation,
        severity=asked.severity or "alarm",
        ignores_silence=bool(asked.ignoreSilence),
    )


def _read_condition(asked: RuleRequest) -> Condition:
    is_limit = asked.above is not None or asked.below is not None
    if is_limit + (asked.equals is not None) + (asked.silentFor is not None) != 1:
        raise Invalid("a rule has one condition; give above or below, or equals, or silentFor")
    if not is_limit and asked.hysteresis is not None and asked.hysteresis.units:
        raise Invalid("hysteresis belongs to a limit; leave it out, or give above or below")
    hours = asked.hours
    for_us = parse_duration(asked.length, allow_zero=True) if asked.length is not None else 0
    if asked.silentFor is not None:
        if for_us:
            raise Invalid("silentFor is the whole wait of a silence rule; leave out for")
        for_us = parse_duration(asked.silentFor)
    elif for_us > _MAX_FOR_DAYS * DAY:
        raise Invalid(f"for is over {_MAX_FOR_DAYS} days; use a shorter wait")
    if hours and longest_us(hours) < WEEK and for_us >= longest_us(hours):
        raise Invalid("the wait is as long as the rule's hours, so it could never fire; shorten it, or widen the hours")
    if asked.silentFor is not None:
        if asked.unless:
            raise Invalid("a silent device cannot tell when its unless has ended; give the rule hours, or mute it")
        if asked.ignoreSilence:
            raise Invalid("ignoreSilence belongs to a limit or a state; leave it out of a rule with silentFor")
        return Silence(for_us, asked.metric, hours)
    if asked.metric is None:
        raise Invalid('the rule names no metric; add one, such as "metric": "temperature"')
    unless = _read_unless(asked.unless, asked.metric) if asked.unless else None
    if asked.equals is not None:
        return State(asked.metric, asked.equals, for_us, hours, unless)
    limit = Limit(asked.metric, asked.above, asked.below, for_us, asked.hysteresis or Scaled(0, 0), hours, unless)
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


def _read_unless(asked: UnlessRequest, judged_metric: str) -> Unless:
    grace_us = 0 if asked.grace is None else parse_duration(asked.grace, allow_zero=True)
    at_most_us = parse_duration(_DEFAULT_AT_MOST if asked.atMost is None else asked.atMost)
    if asked.metric == judged_metric:
        raise Invalid("unless names the metric that the rule judges; name the flag that excuses it, such as defrost")
    if at_most_us > _MAX_FOR_DAYS * DAY:
        raise Invalid(f"atMost is over {_MAX_FOR_DAYS} days; use a little more than the longest time to excuse")
    if grace_us >= at_most_us:
        raise Invalid(f"the grace is part of atMost, which is {asked.atMost or _DEFAULT_AT_MOST}; make atMost longer")
    return Unless(asked.metric, asked.equals, grace_us, at_most_us)
