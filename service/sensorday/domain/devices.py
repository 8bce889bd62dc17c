"""A device's settings and metrics."""

from dataclasses import dataclass, field
from datetime import tzinfo
from typing import Literal

Clock = Literal["device", "server"]

DEVICE_SETTINGS = ("name", "group", "timezone", "clock", "bucket")
METRIC_SETTINGS = ("unit", "decimals", "text")
METRIC_ATTRIBUTES = (*METRIC_SETTINGS, "origin")
"""What a backup holds of a metric. Clearing the settings leaves the origin."""

BOOLEAN = "b"
TEXT = "t"
"""The kinds of value that are not numbers. A number's kind is its scale."""

IMAGE_METRIC = "\timage"
"""Pictures are recorded like a metric, under a name that no real one can have."""


@dataclass(slots=True)
class Device:
    device_id: str
    name: str | None = None
    group: str | None = None
    zone: tzinfo | None = None
    clock: Clock = "device"
    indexed_us: int | None = None
    """The time under which the fleet index files the device: its newest reading's, give or take an hour."""
    exists: bool = True
    """False if never seen or deleted. Another replica may have accepted a reading since a deletion."""
    bucket: str | None = None
    """The InfluxDB bucket whose metrics have plain names: the first that was written to, unless it was set."""


@dataclass(frozen=True, slots=True)
class Metric:
    name: str
    kinds: frozenset[str] = frozenset()
    """Each scale that its numbers have had, and `b` or `t` if it has been a boolean or text."""
    unit: str | None = None
    decimals: int | None = None
    doubtful: bool = False
    """A delete may have taken its last value."""
    gone: bool = False
    """Doubtful, and without values when a delete last looked. It does not count towards the device's limit."""
    text: bool | None = None
    """Quoted values stay text, however much they look like numbers."""
    origin: str | None = None
    """From `encode_origin`, if it has come as line protocol."""

    @property
    def has_settings(self) -> bool:
        return any(getattr(self, name) is not None for name in METRIC_SETTINGS)

    @property
    def has_numbers(self) -> bool:
        return not self.kinds <= {BOOLEAN, TEXT}


@dataclass(slots=True)
class DevicePatch:
    """Settings to change, by their public names. None removes one."""

    settings: dict[str, str | None] = field(default_factory=dict)
    metrics: dict[str, dict[str, str | int | None]] = field(default_factory=dict)
    clear_metrics: bool = False
