"""When a device was last heard from, the rhythm that it keeps, and its status. All by the service's clock."""

from collections.abc import Iterable, Sequence
from typing import Literal

import msgspec

from sensorday.domain.times import CLOCK_TOLERANCE, DAY, HOUR, MINUTE, SECOND

Status = Literal["alarm", "silent", "problem", "waiting", "ok"]
STATUSES: tuple[Status, ...] = ("alarm", "silent", "problem", "waiting", "ok")

Outage = tuple[int, int]
"""A span in which no replica could take readings, or which the clock skipped."""

PROBLEM_SHOWN_FOR = DAY

# Arrivals closer together than this are one report in several requests.
_MIN_GAP = 5 * SECOND
_GAPS_KEPT = 8
_GAPS_TO_LEARN = 3
_MISSED_REPORTS = 3
_MAX_OUTAGES = 100


class Event(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """What one replica saw of one device in a few seconds. A time of 0 means that no such thing happened."""

    device_id: str
    arrival_us: int = 0
    first_us: int = 0
    last_us: int = 0
    """The earliest and the latest time that the readings carried."""
    rules_us: int = 0
    """The version of the rules that the readings were screened with."""
    suspect: bool = False
    """A value may break one of those rules."""
    metrics: tuple[str, ...] = ()
    """Of the metrics that silence rules name, those that had a valid value."""
    problem_us: int = 0
    cleared_us: int = 0
    imported_us: int = 0
    deleted_us: int = 0


class Activity(msgspec.Struct, array_like=True, omit_defaults=True, gc=False):
    """The sum of a device's events. Applying one twice changes nothing."""

    arrival_us: int = 0
    gaps: tuple[int, ...] = ()
    """Seconds between its last reports."""
    report_us: int = 0
    """When its last report began."""
    metrics: dict[str, int] = {}
    """The last arrival of a valid value, for the metrics that silence rules name."""
    problem_us: int = 0
    cleared_us: int = 0
    imported_us: int = 0
    deleted_us: int = 0
    restart_us: int = 0
    """If set, silence counts from here, since the last arrival came from a backup or lies ahead of the clock."""
    ahead_us: int = 0
    """How far its clock was ahead at its last arrival."""

    def apply(self, event: Event, future_us: int) -> None:
        """A time after `future_us` is from before the clock was set back, and gives way to any other."""
        if event.deleted_us > self.deleted_us:
            self.deleted_us = event.deleted_us
            if self.arrival_us <= event.deleted_us:
                self.arrival_us = self.report_us = self.restart_us = 0
                self.gaps, self.metrics = (), {}
        arrival_us = event.arrival_us
        if arrival_us > self.deleted_us or (arrival_us and self.deleted_us > future_us):
            if _is_later(arrival_us, self.arrival_us, future_us):
                self.arrival_us, self.restart_us = arrival_us, 0
                if not 0 < self.report_us <= arrival_us:
                    self.report_us = arrival_us
                elif arrival_us - self.report_us >= _MIN_GAP:
                    self.gaps = (*self.gaps[1 - _GAPS_KEPT :], round((arrival_us - self.report_us) / SECOND))
                    self.report_us = arrival_us
            # Old readings may come from a buffer, and say nothing of the device's clock.
            if arrival_us == self.arrival_us and event.last_us > arrival_us - CLOCK_TOLERANCE:
                self.ahead_us = max(event.last_us - arrival_us, 0)
            for name in event.metrics:
                if _is_later(arrival_us, self.metrics.get(name, 0), future_us):
                    self.metrics[name] = arrival_us
        if event.problem_us or event.cleared_us or event.imported_us:
            self.problem_us = max(self.problem_us, event.problem_us)
            self.cleared_us = max(self.cleared_us, event.cleared_us)
            self.imported_us = max(self.imported_us, event.imported_us)

    def merge(self, other: "Activity", future_us: int) -> None:
        """Takes in what another replica knew of the device."""
        if other.arrival_us > self.deleted_us and (
            other.arrival_us == self.arrival_us or _is_later(other.arrival_us, self.arrival_us, future_us)
        ):
            self.restart_us = other.restart_us or (self.restart_us if other.arrival_us == self.arrival_us else 0)
            self.arrival_us, self.gaps, self.report_us = other.arrival_us, other.gaps, other.report_us
            self.ahead_us = other.ahead_us
        elif len(other.gaps) > len(self.gaps) and other.arrival_us > self.deleted_us:
            self.gaps = other.gaps
        for name, arrival_us in other.metrics.items():
            if arrival_us > self.deleted_us and _is_later(arrival_us, self.metrics.get(name, 0), future_us):
                self.metrics[name] = arrival_us
        marks = Event("", problem_us=other.problem_us, cleared_us=other.cleared_us, imported_us=other.imported_us)
        marks.deleted_us = other.deleted_us
        self.apply(marks, future_us)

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
        return max(_MISSED_REPORTS * max(self.gaps, default=0) * SECOND, 2 * HOUR)


def _is_later(new_us: int, old_us: int, future_us: int) -> bool:
    if (new_us > future_us) != (old_us > future_us):
        return old_us > future_us or not old_us
    return new_us > old_us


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


def join_outages(outages: Iterable[Outage], future_us: int) -> list[Outage]:
    """The most recent, in order and without overlaps. One that ends after `future_us` was a step since taken back."""
    joined: list[Outage] = []
    for start_us, end_us in sorted(outage for outage in outages if outage[1] <= future_us):
        if joined and start_us <= joined[-1][1]:
            joined[-1] = (joined[-1][0], max(joined[-1][1], end_us))
        else:
            joined.append((start_us, end_us))
    return joined[-_MAX_OUTAGES:]
