"""Alerts and rules as the API, the webhook, reports and the audit log show them."""

from collections.abc import Mapping
from datetime import UTC
from typing import Annotated, Literal

from msgspec import field
from msgspec.structs import asdict

from sensorday.access.model import Scope
from sensorday.alerts.model import Alert, Closing, Receipt
from sensorday.alerts.rules.model import Condition, Limit, Rule, Severity, Silence, State
from sensorday.core.answers import (
    Answer,
    DeviceIdText,
    DurationText,
    Instant,
    JsonNumber,
    JsonValue,
    LabelText,
    about,
    json_value,
    optional_time,
)
from sensorday.core.devices import Device, Metric
from sensorday.core.hours import HoursAnswer, hours_answer
from sensorday.core.numbers import Scaled, shortened
from sensorday.core.readings import Value
from sensorday.core.times import format_duration, to_datetime
from sensorday.notify.model import RecipientAnswer, may_know

SET_BY_THE_SERVICE = ("deviceName", "createdAt", "changedAt")
"""The fields of a rule that a request does not give."""


class UnlessAnswer(Answer):
    """While this holds, and for `grace` after it, time does not count towards an alert."""

    metric: str
    equals: bool | str
    grace: DurationText
    at_most: Annotated[DurationText, about("The most that is excused at a stretch, the grace included.")]


class ConditionAnswer(Answer, kw_only=True):
    metric: str | None = None
    above: Annotated[JsonNumber | None, about("A value on the limit is good.")] = None
    below: JsonNumber | None = None
    hysteresis: Annotated[JsonNumber | None, about("How far inside the limit a value must be to resolve.")] = None
    equals: Annotated[bool | str | None, about("The bad state.")] = None
    length: Annotated[DurationText | None, about("How long a limit or state must last.")] = field(
        default=None, name="for"
    )
    silent_for: Annotated[DurationText | None, about("With `metric`: without a valid value of that metric.")] = None
    hours: Annotated[HoursAnswer | None, about("In the device's zone.")] = None
    unless: UnlessAnswer | None = None


class EscalationAnswer(Answer):
    after: DurationText
    notify: Annotated[tuple[str, ...], about("Ids of users and channels.")]


class RuleAnswer(ConditionAnswer):
    """Fields that are not set are left out."""

    id: str
    name: LabelText
    severity: Severity
    notify: Annotated[tuple[str, ...], about("Ids of users and channels.")]
    created_at: Instant
    changed_at: Instant
    device_id: DeviceIdText | None = None
    device_name: Annotated[str | None, about("In the list of rules.")] = None
    group: Annotated[LabelText | None, about("Without this, `groups` or `deviceId`: the whole fleet.")] = None
    groups: tuple[LabelText, ...] | None = None
    excepted: list[DeviceIdText] = field(default=[], name="except")
    repeat: Annotated[DurationText | None, about("Until the alert is acknowledged or ends.")] = None
    escalate: EscalationAnswer | None = None
    ignore_silence: Annotated[bool | None, about("A limit or state raises no alert when readings stop.")] = None


class AlertNoteAnswer(Answer):
    at: Instant
    by: Annotated[str | None, about("The name of the token.")]
    text: str


class ReceiptAnswer(RecipientAnswer):
    at: Annotated[Instant, about("When its service, or the mail server, first took a message about the alert.")]


class AlertAnswer(Answer):
    id: str
    rule_id: str
    rule_name: str
    condition: Annotated[ConditionAnswer, about("The rule as it was when the alert was last evaluated.")]
    device_id: DeviceIdText
    device_name: str | None
    group: str | None
    timezone: Annotated[str, about("The zone in effect for the device.")]
    muted_until: Annotated[Instant | None, about("The end of the device's mute.")]
    metric: str | None
    unit: str | None
    decimals: int | None
    kind: Literal["limit", "silence"]
    severity: Severity
    state: Literal["firing", "resolved"]
    since: Annotated[Instant, about("The first bad reading's time, or the last arrival.")]
    fired_at: Instant
    until: Instant | None
    peak: JsonValue | None
    late: Annotated[bool, about("It was over by the time its readings arrived.")]
    flapping: Annotated[bool, about("It is the fourth or later of its rule and device within half an hour.")]
    reason: Annotated[Closing | None, about("Why it was closed, if not by a good reading.")]
    acknowledged_at: Instant | None
    acknowledged_by: str | None
    notes: list[AlertNoteAnswer]
    reached: Annotated[list[ReceiptAnswer] | None, about("Left out in messages.")] = None


def condition_answer(condition: Condition) -> ConditionAnswer:
    answer, wait = ConditionAnswer(metric=condition.metric), format_duration(condition.for_us)
    if isinstance(condition, Limit):
        answer.above, answer.below = json_value(condition.above), json_value(condition.below)
        answer.hysteresis, answer.length = json_value(condition.hysteresis), wait
    elif isinstance(condition, State):
        answer.equals, answer.length = condition.equals, wait
    else:
        answer.silent_for = wait
    if hours := condition.hours:
        answer.hours = hours_answer(hours)
    if not isinstance(condition, Silence) and (unless := condition.unless):
        lengths = map(format_duration, (unless.grace_us, unless.at_most_us))
        answer.unless = UnlessAnswer(unless.metric, unless.equals, *lengths)
    return answer


def rule_answer(rule: Rule) -> RuleAnswer:
    escalation = rule.escalation
    return RuleAnswer(
        id=rule.id,
        name=rule.name,
        severity=rule.severity,
        notify=rule.notify,
        created_at=to_datetime(rule.created_us),
        changed_at=to_datetime(rule.changed_us),
        device_id=rule.device_id,
        group=rule.group if isinstance(rule.group, str) else None,
        groups=rule.group if isinstance(rule.group, tuple) else None,
        excepted=list(rule.excepted),
        repeat=format_duration(rule.repeat_us) if rule.repeat_us else None,
        escalate=EscalationAnswer(format_duration(escalation.after_us), escalation.notify) if escalation else None,
        ignore_silence=rule.ignores_silence or None,
        **asdict(condition_answer(rule.condition)),
    )


def shown_peak(alert: Alert, metrics: Mapping[str, Metric]) -> Value | None:
    """Without the many digits that a calibration gives."""
    limit, metric = alert.condition, metrics.get(alert.condition.metric or "")
    if isinstance(limit, Limit) and isinstance(alert.peak, Scaled) and metric and metric.calibration:
        return shortened(alert.peak, [one for one in (limit.above, limit.below) if one is not None])
    return alert.peak


def alert_answer(alert: Alert, device: Device, metrics: Mapping[str, Metric], muted_us: int | None) -> AlertAnswer:
    metric = metrics.get(alert.condition.metric or "")
    decimals, peak = metric.decimals if metric else None, shown_peak(alert, metrics)
    return AlertAnswer(
        id=alert.id,
        rule_id=alert.rule_id,
        rule_name=alert.rule_name,
        condition=condition_answer(alert.condition),
        device_id=alert.device_id,
        device_name=device.name,
        group=device.group,
        timezone=str(device.zone or UTC),
        muted_until=optional_time(muted_us),
        metric=alert.condition.metric,
        unit=metric.unit if metric else None,
        decimals=peak.scale if decimals is None and isinstance(peak, Scaled) and peak != alert.peak else decimals,
        kind="silence" if alert.is_silence else "limit",
        severity=alert.severity,
        state="firing" if alert.is_firing else "resolved",
        since=to_datetime(alert.since_us),
        fired_at=to_datetime(alert.fired_us),
        until=optional_time(alert.until_us),
        peak=json_value(alert.peak),
        late=alert.late,
        flapping=alert.flapping,
        reason=alert.closed,
        acknowledged_at=optional_time(alert.acknowledged_us),
        acknowledged_by=alert.acknowledged_by,
        notes=note_answers(alert),
    )


def receipt_answers(alert: Alert, scope: Scope) -> list[ReceiptAnswer]:
    def answer(one: Receipt) -> ReceiptAnswer:
        known, name = (one.recipient_id, one.name) if may_know(scope, one.groups) else (None, None)
        return ReceiptAnswer(known, name, "user" if one.is_user else "channel", to_datetime(one.at_us))

    return [answer(one) for one in alert.reached]


def note_answers(alert: Alert) -> list[AlertNoteAnswer]:
    return [AlertNoteAnswer(to_datetime(note.at_us), note.by, note.text) for note in alert.notes]
