"""Settings and tokens on their way out, in the shape that requests give them."""

from typing import Any

from sensorday.domain.access import Grant, Token
from sensorday.domain.devices import Device, Metric
from sensorday.domain.settings import Calibration, DeviceSettings, ValidRange
from sensorday.domain.times import format_time


def json_settings(settings: DeviceSettings) -> dict[str, Any]:
    return {
        "timezone": settings.zone and str(settings.zone),
        "reportsEvery": settings.reports_every,
        "keep": _present({"readings": settings.keep_readings, "pictures": settings.keep_pictures}) or None,
    }


def json_own_settings(device: Device) -> dict[str, Any]:
    shared_from = None if device.shared_from_us is None else format_time(device.shared_from_us)
    own = {"name": device.name, "group": device.group, "clock": device.clock, "sharedFrom": shared_from}
    return own | json_settings(device.own) | _present({"bucket": device.bucket})


def json_metric_settings(metric: Metric) -> dict[str, Any]:
    """`unit` and `decimals`, and the others where they are set."""
    valid = None if metric.valid is None else json_valid(metric.valid)
    calibration = [json_calibration(entry) for entry in metric.calibration] if metric.calibration else None
    rare = _present({"text": metric.text, "valid": valid, "calibration": calibration})
    return {"unit": metric.unit, "decimals": metric.decimals} | rare


def json_valid(valid: ValidRange) -> dict[str, Any]:
    ends = {name: end.as_decimal() for name, end in (("min", valid.min), ("max", valid.max)) if end is not None}
    return ends | ({"except": [value.as_decimal() for value in valid.excepted]} if valid.excepted else {})


def json_calibration(entry: Calibration) -> dict[str, Any]:
    numbers = {"gain": entry.gain.as_decimal(), "offset": entry.offset.as_decimal()}
    return _present({"from": format_time(entry.from_us), **numbers, "note": entry.note})


def json_grant(grant: Grant) -> dict[str, Any]:
    expires_at = None if grant.expires_us is None else format_time(grant.expires_us)
    reach = {"deviceId": grant.scope.device_id, "groups": grant.scope.groups or None}
    return {"role": grant.role, **reach, "expiresAt": expires_at}


def json_token(token: Token) -> dict[str, Any]:
    return {"id": token.id, **json_grant(token.grant), "name": token.name, "createdAt": format_time(token.created_us)}


def _present(fields: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}
