"""Alerts and rules as the API, the webhook and the audit log show them."""

from collections.abc import Mapping
from datetime import UTC
from typing import Any

from sensorday.domain.alerts.alert import Alert
from sensorday.domain.alerts.rules import Condition, Limit, Rule, State
from sensorday.domain.devices import Device, Metric
from sensorday.domain.durations import format_duration
from sensorday.domain.times import format_time
from sensorday.formats.export import json_value


def json_instant(time_us: int | None) -> str | None:
    return None if time_us is None else format_time(time_us)


def json_condition(condition: Condition) -> dict[str, Any]:
    """The fields of a rule that say when it fires, without those that are not set."""
    fields: dict[str, Any] = {"metric": condition.metric}
    if isinstance(condition, Limit):
        numbers = {"above": condition.above, "below": condition.below, "hysteresis": condition.hysteresis}
        fields |= {name: number and json_value(number) for name, number in numbers.items()}
    elif isinstance(condition, State):
        fields["equals"] = condition.equals
    fields["for" if isinstance(condition, Limit | State) else "silentFor"] = format_duration(condition.for_us)
    if hours := condition.hours:
        fields["hours"] = {"from": f"{hours.start:%H:%M}", "to": f"{hours.end:%H:%M}"}
    return {name: value for name, value in fields.items() if value is not None}


def json_alert(
    alert: Alert, device: Device, metrics: Mapping[str, Metric], muted_until_us: int | None
) -> dict[str, Any]:
    metric = metrics.get(alert.condition.metric or "")
    return {
        "id": alert.id,
        "ruleId": alert.rule_id,
        "ruleName": alert.rule_name,
        "condition": json_condition(alert.condition),
        "deviceId": alert.device_id,
        "deviceName": device.name,
        "group": device.group,
        "timezone": str(device.zone or UTC),
        "mutedUntil": json_instant(muted_until_us),
        "metric": alert.condition.metric,
        "unit": metric and metric.unit,
        "decimals": metric and metric.decimals,
        "kind": "silence" if alert.is_silence else "limit",
        "state": "firing" if alert.is_firing else "resolved",
        "since": format_time(alert.since_us),
        "firedAt": format_time(alert.fired_us),
        "until": json_instant(alert.until_us),
        "peak": None if alert.peak is None else json_value(alert.peak),
        "late": alert.late,
        "reason": alert.closed,
        "acknowledgedAt": json_instant(alert.acknowledged_us),
        "acknowledgedBy": alert.acknowledged_by,
        "notes": [{"at": format_time(note.at_us), "by": note.by, "text": note.text} for note in alert.notes],
    }


def json_rule(rule: Rule) -> dict[str, Any]:
    """What a request would give to make this rule."""
    shaped: dict[str, Any] = {"name": rule.name, "deviceId": rule.device_id, "group": rule.group}
    shaped |= {"except": list(rule.excepted) or None} | json_condition(rule.condition) | {"notify": list(rule.notify)}
    shaped["repeat"] = rule.repeat_us and format_duration(rule.repeat_us)
    if escalation := rule.escalation:
        shaped["escalate"] = {"after": format_duration(escalation.after_us), "notify": list(escalation.notify)}
    return {name: value for name, value in shaped.items() if value is not None}
