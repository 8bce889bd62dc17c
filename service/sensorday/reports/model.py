"""A report. Encoded as it is, it is the answer in JSON. docs/reference/reports.md defines each figure."""

from datetime import date
from typing import Annotated, Literal

import msgspec

from sensorday.alerts.answers import AlertNoteAnswer, ConditionAnswer
from sensorday.alerts.rules.model import Severity
from sensorday.core.answers import Answer, DeviceIdText, Instant, JsonNumber, JsonValue, RangeAnswer, about
from sensorday.core.devices import MetricKind
from sensorday.fleet.answers import CalibrationAnswer, ValidRangeAnswer
from sensorday.notes.model import DatedNoteAnswer

DeletionKind = Literal["deleted", "expired", "undone", "moved"]


class ReportDay(Answer):
    date: date
    count: int
    min: JsonNumber | None
    mean: JsonNumber | None
    max: JsonNumber | None
    total: float | None = None


class ReportLimit(Answer):
    """A rule's condition, and the part of the range that it applies to. A change begins another entry."""

    rule_id: str
    rule_name: str
    severity: Severity
    condition: ConditionAnswer
    since: Instant
    until: Instant
    rule_created_at: Annotated[Instant | None, about("Set if the rule is applied to readings from before it was made.")]
    ended_by: Annotated[str | None, about(example="rule changed")]
    spans: Annotated[list[tuple[int, int]] | None, about("With `hours`: when it applied, in epoch milliseconds.")] = (
        None
    )


class Handled(Answer, kw_only=True):
    """What people did about the alerts of an excursion or a gap."""

    acknowledged_at: Instant | None
    acknowledged_by: str | None
    notes: list[AlertNoteAnswer]


class ReportExcursion(Handled):
    """Whole, also where it crosses an end of the range."""

    rule_id: str
    rule_name: str
    severity: Severity
    since: Instant
    until: Annotated[Instant | None, about("Null if no reading has ended it.")]
    seconds: float
    peak: JsonValue | None
    ended_by: Annotated[str | None, about("Set if a change of the rule ended it.")]


class ReportGap(Handled):
    since: Instant
    until: Instant
    seconds: float


class TimeInLimits(Answer):
    within_seconds: float
    outside_seconds: float
    unknown_seconds: Annotated[float, about("Gaps, and times without a limit.")]
    percent: Annotated[float | None, about("Of the time within and outside.")]
    excused_seconds: Annotated[float | None, about("By a rule's `unless`.")] = None


class ExcludedValue(Answer):
    value: JsonNumber
    count: int
    first: Instant
    last: Instant


class MetricReport(Answer, kw_only=True):
    unit: str | None
    decimals: int | None
    kind: MetricKind
    primary: bool
    count: Annotated[int, about("Of valid values.")]
    invalid: int
    min: JsonNumber | None
    mean: Annotated[JsonNumber | None, about("Weighted by time.")]
    max: JsonNumber | None
    total: float | None = None
    total_unit: str | None = None
    mean_kinetic_temperature: float | None
    time_in_limits: TimeInLimits | None
    days: list[ReportDay]
    limits: list[ReportLimit]
    excursions: list[ReportExcursion]
    earlier_alerts: Annotated[list[ReportExcursion], about("Raised, but no longer shown by readings and settings.")]
    gap_after_seconds: Annotated[float | None, about("No shorter wait for a value is a gap.")]
    gaps: list[ReportGap]
    valid: ValidRangeAnswer | None
    excluded: Annotated[list[ExcludedValue], about("The 20 most frequent invalid values.")]
    calibrations: list[CalibrationAnswer]


class ReportDeletion(Answer):
    at: Instant
    kind: Annotated[DeletionKind, about("`undone`: of an import that was taken back. `moved`: at a swap of loggers.")]
    start: Instant | None = msgspec.field(name="from")
    to: Instant | None
    where: list[str]
    count: Annotated[int | None, about("Of the whole deletion. Null if unknown, or partly hidden from the token.")]
    by: Annotated[str | None, about("For an admin, the token's name.")]


class MutePeriod(Answer):
    """Alerts were recorded and not told."""

    since: Instant
    until: Instant
    by: str | None


class ReportSwap(Answer):
    """Another logger took over."""

    at: Instant
    logger_id: DeviceIdText


class DeviceReport(Answer):
    """A device that was in the group twice has two."""

    device_id: DeviceIdText
    name: str | None
    group: str | None
    range: Annotated[RangeAnswer, about("In the device's zone, from what the token may see, and up to now.")]
    kept_from: Annotated[Instant | None, about("Set if part of the range is older than readings are kept for.")]
    readings: Annotated[int, about("0 for a device with no data.")]
    metrics: Annotated[dict[str, MetricReport], about("The primary ones first.")]
    mutes: list[MutePeriod]
    deletions: list[ReportDeletion]
    swaps: list[ReportSwap]
    notes: Annotated[list[DatedNoteAnswer], about("Its own and its group's.")]
    joined_at: Annotated[Instant | None, about("Set if its range begins with its move into the group.")] = None
    left_at: Annotated[Instant | None, about("Set if its range ends with its move out of the group.")] = None
    retired_at: Instant | None = None


class Report(Answer):
    group: str | None
    range: RangeAnswer
    generated_at: Instant
    devices: list[DeviceReport]


class ReportPeriod(Answer):
    """Local days, both included."""

    first: date
    last: date
