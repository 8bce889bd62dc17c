"""A merge patch of a device or a group, from its checked body to the domain's terms."""

from typing import Any

from pydantic import Field

from sensorday.api import models
from sensorday.domain.devices import METRIC_SETTINGS, DevicePatch
from sensorday.domain.errors import Invalid
from sensorday.domain.names import check_metric_name
from sensorday.domain.origins import Origin, encode_origin
from sensorday.domain.settings import Calibration
from sensorday.domain.times import format_time, parse_zone

_KEPT = {"readings": "keepReadings", "pictures": "keepPictures"}


class ConfirmParameters(models.Shape):
    confirm: bool = Field(False, description="True goes ahead with what an answer of 409 has listed.")


def read_patch(body: models.DevicePatch | models.GroupPatch, device_id: str = "") -> DevicePatch:
    settings = _given(body)
    metrics = settings.pop("metrics", {})
    if "keep" in settings:
        ages = dict.fromkeys(_KEPT) if (keep := settings.pop("keep")) is None else _given(keep)
        settings |= {_KEPT[name]: age for name, age in ages.items()}
    if body.timezone is not None:
        settings["timezone"] = str(parse_zone(body.timezone))
    if settings.get("sharedFrom") is not None:
        settings["sharedFrom"] = format_time(settings["sharedFrom"])
    patch = DevicePatch(settings, clear_metrics=metrics is None)
    for name, metric in (metrics or {}).items():
        patch.metrics[check_metric_name(name)] = (
            dict.fromkeys(METRIC_SETTINGS) if metric is None else _fields(metric, device_id)
        )
    return patch


def _given(shape: models.Shape) -> dict[str, Any]:
    return {name: value for name, value in shape if name in shape.model_fields_set}


def _fields(metric: models.Shape, device_id: str) -> dict[str, Any]:
    fields = _given(metric)
    if fields.get("valid") is not None:
        parts = fields["valid"] = _given(fields["valid"])
        if "excepted" in parts:
            parts["excepted"] = tuple(dict.fromkeys(parts["excepted"] or ()))
    if fields.get("calibration") is not None:
        fields["calibration"] = _calibration(fields["calibration"]) or None
    if (place := fields.get("origin")) is not None:
        origin = Origin(place.measurement, place.field, tuple(sorted(place.tags.items())), place.database)
        fields["origin"] = encode_origin(origin, device_id)
    return fields


def _calibration(entries: list[models.Calibration]) -> tuple[Calibration, ...]:
    by_start = {one.start: Calibration(one.start, one.gain, one.offset, one.note) for one in entries}
    if len(by_start) < len(entries):
        raise Invalid('two calibrations of a metric have the same "from"; keep one of them')
    if any(not entry.gain.units for entry in entries):
        raise Invalid("a calibration's gain is 0, which would make every value the same; 1 leaves values as they are")
    return tuple(by_start[start] for start in sorted(by_start))
