"""A report. Encoded as it is, it is the answer in JSON. docs/reports.md defines each figure."""

from datetime import date, datetime
from decimal import Decimal
from typing import Any, Literal

import msgspec

Number = int | float | Decimal
DeletionKind = Literal["deleted", "expired", "undone"]
"""`undone`: they came from an import that was taken back."""


class Part(msgspec.Struct, rename="camel", kw_only=True):
    pass


class Range(Part):
    start: datetime = msgspec.field(name="from")
    to: datetime
    timezone: str


class Note(Part):
    at: datetime
    by: str | None
    text: str


class Day(Part):
    date: date
    count: int
    min: Number | None
    mean: Number | None
    max: Number | None


class LimitPeriod(Part):
    """A rule's condition, and the part of the range in which readings were held to it."""

    rule_id: str
    rule_name: str
    condition: dict[str, Any]
    since: datetime
    until: datetime
    rule_created_at: datetime | None
    """Set if that was after `since`."""
    ended_by: str | None


class Excursion(Part):
    rule_id: str
    rule_name: str
    since: datetime
    until: datetime | None
    seconds: float
    peak: Number | bool | str | None
    ended_by: str | None
    acknowledged_at: datetime | None
    acknowledged_by: str | None
    notes: list[Note]


class Gap(Part):
    since: datetime
    until: datetime
    seconds: float
    notes: list[Note]


class TimeInLimits(Part):
    within_seconds: float
    outside_seconds: float
    unknown_seconds: float
    percent: float | None


class Excluded(Part):
    value: Number
    count: int
    first: datetime
    last: datetime


class CalibrationEntry(Part):
    start: datetime = msgspec.field(name="from")
    gain: Number
    offset: Number
    note: str | None


class MetricReport(Part):
    unit: str | None
    decimals: int | None
    count: int
    invalid: int
    min: Number | None
    mean: Number | None
    max: Number | None
    mean_kinetic_temperature: float | None
    time_in_limits: TimeInLimits | None
    days: list[Day]
    limits: list[LimitPeriod]
    excursions: list[Excursion]
    earlier_alerts: list[Excursion]
    """Alerts that were raised, and that the readings and settings of today no longer show."""
    gap_after_seconds: float | None
    gaps: list[Gap]
    valid: dict[str, Any] | None
    excluded: list[Excluded]
    calibrations: list[CalibrationEntry]


class Deletion(Part):
    at: datetime
    kind: DeletionKind
    start: datetime | None = msgspec.field(name="from")
    to: datetime | None
    where: list[str]
    count: int | None
    by: str | None


class MutePeriod(Part):
    """Alerts were recorded and not told."""

    since: datetime
    until: datetime
    by: str | None


class DeviceReport(Part):
    device_id: str
    name: str | None
    group: str | None
    range: Range
    kept_from: datetime | None
    """Set if part of the range has expired."""
    readings: int
    metrics: dict[str, MetricReport]
    mutes: list[MutePeriod]
    deletions: list[Deletion]


class Report(Part):
    group: str | None
    range: Range
    generated_at: datetime
    devices: list[DeviceReport]
