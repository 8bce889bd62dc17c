"""When a device was last heard from, the rhythm that it keeps, and its status. All by the service's clock."""

from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec

from sensorday.core.times import DAY, HOUR, MINUTE, SECOND
from sensorday.fleet.hints import PROMPT, Hint

Status = Literal["retired", "alarm", "silent", "warning", "problem", "waiting", "ok"]
STATUSES: tuple[Status, ...] = ("alarm", "silent", "warning", "problem", "waiting", "ok")
"""Those of the devices that lists and counts hold."""

Outage = tuple[int, int]
"""A span in which no replica could take readings, or which the clock skipped."""

PROBLEM_SHOWN_FOR = DAY

# Arrivals closer together than this are one report in several requests.
_MIN_GAP = 5 * SECOND
_LONGEST_UPLOAD = HOUR
GAPS_KEPT = 8
_GAPS_TO_LEARN = 3
_MISSED_REPORTS = 3
_UNKNOWN_RHYTHM_WAIT = 2 * HOUR
_MAX_OUTAGES = 100


class Activity(msgspec.Struct, array_like=True, gc=False):
    """What is known of one device. A time of 0 means never. Stores and backups hold the fields in this order."""

    arrival_us: int = 0
    gaps: tuple[int, ...] = ()
    """Seconds between its last reports."""
    report_us: int = 0
    """When its last report began."""
    metrics: dict[str, int] = {}
    """The last arrival of a valid value, for the metrics that rules await. 0 if none has come since one did."""
    problem_us: int = 0
    cleared_us: int = 0
    unused: int = 0
    deleted_us: int = 0
    restored_us: int = 0
    """When its last arrival was taken from a backup. Silence counts from no earlier."""
    usual_rate: int = 0
    """Its readings in a minute in which it sends at all, against which a loop is found. 0 if unknown."""

    def note_arrival(self, arrival_us: int, lag_change_us: int = 0) -> None:
        """`lag_change_us` is how much older or fresher its newest reading is than that of the request before.

        Requests that go through a buffer, many times faster than it was recorded, are one report.
        """
        if arrival_us > self.arrival_us:
            is_buffer = abs(lag_change_us) > 3 * (arrival_us - self.arrival_us)
            self.arrival_us = arrival_us
            if not self.report_us:
                self.report_us = arrival_us
            elif arrival_us - self.report_us >= (_LONGEST_UPLOAD if is_buffer else _MIN_GAP):
                self.gaps = (*self.gaps[1 - GAPS_KEPT :], round((arrival_us - self.report_us) / SECOND))
                self.report_us = arrival_us

    def note_value(self, metric: str, arrival_us: int) -> None:
        if arrival_us >= self.metrics.setdefault(metric, 0):
            self.metrics[metric] = arrival_us

    def heard_us(self, metric: str | None) -> int:
        """The last arrival of the metric, or without one of anything."""
        return self.arrival_us if metric is None else self.metrics.get(metric, 0)

    def note_deleted(self, deleted_us: int) -> None:
        if deleted_us > self.deleted_us:
            self.deleted_us = deleted_us
            if self.arrival_us <= deleted_us:
                self.arrival_us, self.report_us, self.gaps, self.metrics, self.usual_rate = 0, 0, (), {}, 0

    def merge(self, other: "Activity") -> None:
        """Takes in what another replica knew of the device. Doing so twice changes nothing."""
        self.note_deleted(other.deleted_us)
        other.note_deleted(self.deleted_us)
        if other.arrival_us > self.arrival_us:
            self.arrival_us, self.report_us = other.arrival_us, other.report_us
            self.gaps, self.usual_rate = max(other.gaps, self.gaps, key=len), other.usual_rate or self.usual_rate
        else:
            self.gaps, self.usual_rate = max(self.gaps, other.gaps, key=len), self.usual_rate or other.usual_rate
        for metric, arrival_us in other.metrics.items():
            self.note_value(metric, arrival_us)
        self.problem_us = max(self.problem_us, other.problem_us)
        self.cleared_us = max(self.cleared_us, other.cleared_us)
        self.restored_us = max(self.restored_us, other.restored_us)

    def move_back(self, step_us: int) -> None:
        """Follows a clock that was set back. The deletion stays, since it is compared with the times of alerts."""
        for name in ("arrival_us", "report_us", "problem_us", "cleared_us", "restored_us"):
            if time_us := getattr(self, name):
                setattr(self, name, time_us - step_us)
        self.metrics = {metric: time_us - step_us for metric, time_us in self.metrics.items()}

    @property
    def rhythm_us(self) -> int | None:
        """The second longest of its last gaps: bursts do not shorten it, and one breakdown does not lengthen it."""
        return sorted(self.gaps)[-2] * SECOND if len(self.gaps) >= _GAPS_TO_LEARN else None

    def has_problem(self, now_us: int) -> bool:
        return self.problem_us > max(self.cleared_us, self.deleted_us, now_us - PROBLEM_SHOWN_FOR)

    def silent_after_us(self, reports_every_us: int | None) -> int:
        """How long it may be quiet before its status is `silent`."""
        if reports_every_us:
            return _MISSED_REPORTS * reports_every_us
        if rhythm_us := self.rhythm_us:
            return max(_MISSED_REPORTS * rhythm_us, MINUTE)
        return max(_MISSED_REPORTS * max(self.gaps, default=0) * SECOND, _UNKNOWN_RHYTHM_WAIT)

    def overdue_after_us(self, reports_every_us: int | None) -> int:
        """How long after one report the next is overdue."""
        period_us = max(reports_every_us or 0, self.rhythm_us or 0)
        return period_us * 3 // 2 or self.silent_after_us(None)


class LastSeenMap(msgspec.Struct, array_like=True):
    """The activity of some or all devices, and the service's outages."""

    taken_us: int = 0
    devices: dict[str, Activity] = {}
    outages: list[Outage] = []
    hints: list[Hint] = []
    """For the streams of events on other replicas."""

    def merge(self, other: "LastSeenMap") -> None:
        for device_id, activity in other.devices.items():
            if (own := self.devices.setdefault(device_id, activity)) is not activity:
                own.merge(activity)
        self.add_outages(other.outages)

    def hints_since(self, since_us: int) -> list[Hint]:
        """What a reader of the map that was taken at `since_us` has not been told."""
        # An arrival is the start of a request, which may have ended after that map was taken.
        arrived_us = since_us - MINUTE
        arrivals = ((key, one.arrival_us) for key, one in self.devices.items() if one.arrival_us >= arrived_us)
        inferred = [Hint(key, arrived_us - PROMPT, arrival_us + PROMPT) for key, arrival_us in arrivals]
        return inferred + [hint for hint in self.hints if hint.noted_us >= since_us]

    def add_outages(self, outages: Iterable[Outage]) -> None:
        """Keeps the most recent, in order and without overlaps."""
        joined: list[Outage] = []
        for start_us, end_us in sorted([*self.outages, *outages]):
            if joined and start_us <= joined[-1][1]:
                joined[-1] = (joined[-1][0], max(joined[-1][1], end_us))
            else:
                joined.append((start_us, end_us))
        self.outages = joined[-_MAX_OUTAGES:]

    def move_back(self, step_us: int) -> None:
        """Follows a clock that was set back, so that every device stays as long unheard as it was."""
        for activity in self.devices.values():
            activity.move_back(step_us)
        self.outages = [(start_us - step_us, end_us - step_us) for start_us, end_us in self.outages]


def is_silent(since_us: int, now_us: int, limit_us: int, rhythm_us: int | None, outages: Sequence[Outage]) -> bool:
    """Whether the service has listened for `limit_us` since `since_us`, and the device has had a chance to report."""
    if now_us - since_us < limit_us:
        return False
    listened_us, back_us = now_us - since_us, None
    for start_us, end_us in reversed(outages):
        if end_us <= since_us:
            break
        if start_us < now_us:
            listened_us -= min(end_us, now_us) - max(start_us, since_us)
            back_us = back_us or end_us
    # A report that fell into an outage is lost, so the next is awaited, though not for ever if outages keep coming.
    has_had_its_chance = back_us is None or now_us - back_us >= min(limit_us, (rhythm_us or limit_us) * 3 // 2)
    return listened_us >= (limit_us if has_had_its_chance else 2 * limit_us)
