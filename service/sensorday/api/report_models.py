"""The JSON shape of a report."""

from typing import Any, Literal

from pydantic import Field

from sensorday.api.models import Calibration, DeviceId, Instant, Range, Shape, ValidRange, Value


class ReportNote(Shape):
    at: Instant
    by: str | None
    text: str


class ReportDay(Shape):
    date: str = Field(examples=["2026-03-01"])
    count: int
    min: float | None
    mean: float | None
    max: float | None


class ReportLimit(Shape):
    """A rule's condition, and the part of the range that it applies to. A change begins another entry."""

    ruleId: str
    ruleName: str
    condition: dict[str, Any] = Field(examples=[{"metric": "temperature", "above": -15, "for": "20m"}])
    since: Instant
    until: Instant
    ruleCreatedAt: Instant | None = Field(description="Set if the rule is applied to readings from before it was made.")
    endedBy: str | None = Field(examples=["rule changed"])


class ReportExcursion(Shape):
    """Whole, also where it crosses an end of the range."""

    ruleId: str
    ruleName: str
    since: Instant
    until: Instant | None = Field(description="Null if no reading has ended it.")
    seconds: float
    peak: Value | None
    endedBy: str | None = Field(description="Set if a change of the rule ended it.")
    acknowledgedAt: Instant | None
    acknowledgedBy: str | None
    notes: list[ReportNote]


class ReportGap(Shape):
    since: Instant
    until: Instant
    seconds: float
    notes: list[ReportNote]


class TimeInLimits(Shape):
    withinSeconds: float
    outsideSeconds: float
    unknownSeconds: float = Field(description="Gaps, and times without a limit.")
    percent: float | None = Field(description="Of the time that is not unknown.")


class ExcludedValue(Shape):
    value: float
    count: int
    first: Instant
    last: Instant


class MetricReport(Shape):
    unit: str | None
    decimals: int | None
    count: int = Field(description="Of valid values.")
    invalid: int
    min: float | None
    mean: float | None
    max: float | None
    meanKineticTemperature: float | None
    timeInLimits: TimeInLimits | None
    days: list[ReportDay]
    limits: list[ReportLimit]
    excursions: list[ReportExcursion]
    earlierAlerts: list[ReportExcursion] = Field(description="Raised, but no longer shown by readings and settings.")
    gapAfterSeconds: float | None = Field(description="A longer time without a valid value is a gap.")
    gaps: list[ReportGap]
    valid: ValidRange | None
    excluded: list[ExcludedValue] = Field(description="The 20 most frequent invalid values.")
    calibrations: list[Calibration]


class ReportDeletion(Shape):
    at: Instant
    kind: Literal["deleted", "expired", "undone"]
    start: Instant | None = Field(alias="from")
    to: Instant | None
    where: list[str]
    count: int | None = Field(description="Of the whole deletion. Null if unknown, or partly hidden from the token.")
    by: str | None = Field(description="For an admin, the token's name.")


class MutePeriod(Shape):
    since: Instant
    until: Instant
    by: str | None


class DeviceReport(Shape):
    deviceId: DeviceId
    name: str | None
    group: str | None
    range: Range = Field(description="In the device's zone, from what the token may see, and up to now.")
    keptFrom: Instant | None = Field(description="Set if part of the range is older than readings are kept for.")
    readings: int = Field(description="0 for a device with no data.")
    metrics: dict[str, MetricReport]
    mutes: list[MutePeriod]
    deletions: list[ReportDeletion]


class Report(Shape):
    group: str | None
    range: Range
    generatedAt: Instant
    devices: list[DeviceReport]
