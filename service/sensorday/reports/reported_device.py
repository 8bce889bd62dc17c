"""One device in a report: for which time it is there, and what the report may tell of it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from datetime import UTC

from msgspec import structs

from sensorday.access.audit import AuditEntry
from sensorday.access.model import Scope
from sensorday.alerts.model import Alert
from sensorday.alerts.rules.model import Rule
from sensorday.core.devices import Metric
from sensorday.core.ranges import TimeRange, all_time
from sensorday.core.selection import Selection
from sensorday.core.times import EARLIEST, LATEST
from sensorday.fleet.membership import Membership, memberships
from sensorday.notes.model import DatedNote
from sensorday.query.device_view import DeviceView
from sensorday.reports.periods import Period, last_deletion_us, periods_of


@dataclass
class ReportedDevice:
    scope: Scope
    view: DeviceView
    _entries: Sequence[AuditEntry]
    """All of the device's, oldest first."""
    membership: Membership | None = None
    """In a group's report, one of the device's times in that group."""

    def __post_init__(self) -> None:
        self.joined_us = self.membership.start_us if self.membership else EARLIEST
        self.left_us = self.membership.end_us if self.membership else LATEST
        """From then on the device was another group's, and the report tells nothing of it."""
        # What a deleted device held is nothing to whoever is given its id next.
        self._deleted_us = EARLIEST if self.scope.whole_fleet else last_deletion_us(self._entries)

    async def span(self, asked: TimeRange, now_us: int) -> TimeRange:
        """The future is no gap, nor is the time before a set-up or since a retirement. Readings there still count."""
        retired_us = self.view.device.retired_us or LATEST
        end_us = min(asked.end_us, self.left_us, retired_us if self.membership else LATEST)
        start_us = max(asked.start_us, self.view.visible_from_us, self.joined_us)
        start_us = min(await self._start_if_new(start_us, end_us), end_us)
        if (known_us := max(min(now_us, retired_us), start_us)) < end_us:
            later = replace(asked, start_us=known_us, end_us=end_us)
            newest, _ = await self.view.page(Selection(self.view.device.device_id, later, descending=True), 1)
            end_us = newest[0].time_us + 1 if newest else known_us
        return replace(asked, start_us=start_us, end_us=end_us)

    async def _start_if_new(self, start_us: int, end_us: int) -> int:
        """A device that was set up between those times is reported from then, or from an earlier first reading.

        Where readings have been deleted or have expired, the first that is left may not be the first that there was.
        """
        entries = [one for one in self._entries if one.at_us > self._deleted_us]
        if self.view.kept_from_us > start_us or any(
            one.at_us <= start_us or one.action.startswith("readings.") for one in entries
        ):
            return start_us
        first, _ = await self.view.page(Selection(self.view.device.device_id, all_time(UTC)), 1)
        set_up_us = min([*(one.at_us for one in entries), *(one.received_us for one in first)], default=LATEST)
        return max(start_us, min([set_up_us, *(one.time_us for one in first)])) if set_up_us < end_us else start_us

    async def was_in_group(self, asked: TimeRange) -> bool:
        """A device that was set up after the range, and whose readings begin after it too, was not."""
        view, retired_us = self.view, self.view.device.retired_us or LATEST
        if self.joined_us >= asked.end_us or min(self.left_us, retired_us) <= asked.start_us:
            return False
        is_known = any(one.at_us < asked.end_us or one.action.startswith("readings.") for one in self._entries)
        if is_known and retired_us == LATEST:
            return True
        first, _ = await view.page(Selection(view.device.device_id, all_time(UTC)), 1)
        if not first:  # One that was retired without a reading was never in use.
            return retired_us == LATEST
        return is_known or first[0].time_us < asked.end_us

    def entries(self) -> list[AuditEntry]:
        return [one for one in self._entries if one.at_us >= self.view.visible_from_us and one.at_us > self._deleted_us]

    def periods(self, versions: Sequence[Rule]) -> list[Period]:
        """From the versions of all rules."""
        device = self.view.device
        former = {
            rule.identity for rule in versions if rule.device_id and rule.deleted and rule.created_us < self._deleted_us
        }
        known = [rule for rule in versions if rule.identity not in former and rule.changed_us < self.left_us]
        # Where history is hidden, so are the rules of the groups that the device was in.
        moves = self._entries if self.view.visible_from_us == EARLIEST else ()
        groups = [self.membership] if self.membership else memberships(device, moves)
        return periods_of(known, device.device_id, groups, self.view.zone)

    def metrics(self, metrics: Iterable[Metric]) -> dict[str, Metric]:
        """Without the formulas and the calibrations' notes that a later group may have written."""
        changed = self.membership.changed_later if self.membership else frozenset()
        return {
            one.name: _without_notes(one) if (one.name, "calibration") in changed else one
            for one in metrics
            if (one.name, "formula") not in changed
        }

    def tells_of(self, note: DatedNote) -> bool:
        """What was written on the device after it left may be another group's, whatever time it is about."""
        return note.group is not None or (note.edited_us or note.created_us) < self.left_us

    def alerts_until_it_left(self, alerts: Iterable[Alert]) -> list[Alert]:
        """Of all the device's, as they were then."""
        seen = (one for one in alerts if one.since_us >= self.view.visible_from_us)
        return [_as_at(one, self.left_us) for one in seen if self._deleted_us < one.raised_us < self.left_us]


def _without_notes(metric: Metric) -> Metric:
    return replace(metric, calibration=tuple(structs.replace(one, note=None) for one in metric.calibration or ()))


def _as_at(alert: Alert, time_us: int) -> Alert:
    alert = structs.replace(alert, notes=tuple(note for note in alert.notes if note.at_us < time_us))
    if (alert.acknowledged_us or 0) >= time_us:
        alert = structs.replace(alert, acknowledged_us=None, acknowledged_by=None)
    if (alert.until_us or LATEST) > time_us:
        alert = structs.replace(alert, until_us=time_us, peak=None, closed="device left the rule")
    return alert
