"""What held for a device, and when: its limits, and from its audit log its groups, mutes and deletions."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, tzinfo

from sensorday.access.audit import AuditEntry
from sensorday.alerts.rules.model import Limit, Rule, State
from sensorday.core.hours import Span, hour_spans, joined_spans
from sensorday.core.numbers import fraction
from sensorday.core.ranges import TimeRange
from sensorday.core.times import EARLIEST, HOUR, LATEST, to_datetime
from sensorday.fleet.membership import Membership, is_move
from sensorday.reports.model import DeletionKind, MutePeriod, ReportDeletion

_CORRECTED_WITHIN = HOUR


@dataclass(slots=True)
class Period:
    """From `start_us` up to `end_us`, a rule had this condition and covered the device."""

    rule: Rule
    condition: Limit | State
    zone: tzinfo
    """The device's, in which the rule's hours are meant whatever zone a report is shown in."""
    start_us: int
    end_us: int = LATEST
    ended_by: str | None = None
    has_lost_past: bool = False
    """The rule judged the time before it was made until it was deleted, so an alert of it may begin in that time."""

    def applied(self, start_us: int, end_us: int) -> list[Span]:
        """The parts of that time that lie in the period and in the rule's hours."""
        start_us, end_us = max(start_us, self.start_us), min(end_us, self.end_us)
        hours = hour_spans(self.condition.hours, start_us, end_us, self.zone) if start_us < end_us else []
        return joined_spans((max(first_us, start_us), min(last_us, end_us)) for first_us, last_us in hours)


def periods_of(versions: Sequence[Rule], device_id: str, groups: Sequence[Membership], zone: tzinfo) -> list[Period]:
    """`versions` are those of all rules. They and the groups come oldest first.

    From when a rule was made, each version applies in its own time, whatever follows. See `_for_the_past` for the time
    before.
    """
    periods: list[Period] = []
    moves = {edge_us for one in groups for edge_us in (one.start_us, one.end_us)}
    by_rule: dict[tuple[str, int], list[Rule]] = {}
    for version in versions:
        by_rule.setdefault(version.identity, []).append(version)
    for own in by_rule.values():
        current: Period | None = None
        past, has_lost_past = _for_the_past(own), own[-1].deleted and not own[0].manager_groups
        for at_us in sorted({EARLIEST, *(rule.changed_us for rule in own), *moves} - {LATEST}):
            if not (rule := next((one for one in reversed(own) if one.changed_us <= at_us), past)):
                continue
            held_by = [one.group for one in groups if one.start_us <= at_us < one.end_us]
            applies = not rule.deleted and any(rule.covers(device_id, group) for group in held_by)
            if current and applies and (current.condition, current.rule.severity) == (rule.condition, rule.severity):
                current.rule = rule
                continue
            if current:
                current.end_us = at_us
                current.ended_by = (
                    "rule deleted" if rule.deleted else "rule changed" if applies else "device left the rule"
                )
            current = None
            if applies and isinstance(rule.condition, Limit | State):
                periods.append(current := Period(rule, rule.condition, zone, at_us, has_lost_past=has_lost_past))
    return sorted(periods, key=lambda one: (one.rule.created_us, one.rule.id, one.start_us))


def _for_the_past(versions: Sequence[Rule]) -> Rule | None:
    """The version of a rule that judges readings from before it was made, such as imported history.

    It is the strictest of the first hour, so that a slip can be corrected. A deleted rule has none, or a mistake that
    is noticed later would spoil every earlier report for good.
    """
    strictest = versions[0]
    if strictest.manager_groups or versions[-1].deleted:
        return None
    for rule in versions[1:]:
        if rule.changed_us - rule.created_us < _CORRECTED_WITHIN and not _loosens(strictest, rule):
            strictest = rule
    return strictest


def _loosens(first: Rule, later: Rule) -> bool:
    """Another metric, text or device is taken for the correction of a misspelt one."""
    old, new = first.condition, later.condition
    if old.metric != new.metric:
        return False
    if (first.severity, later.severity) == ("alarm", "warning"):
        return True
    is_wider = isinstance(old, Limit) and isinstance(new, Limit) and not _lies_within(new, old)
    has_fewer_hours = new.hours not in (None, old.hours) or getattr(new, "unless", None) not in (
        None,
        getattr(old, "unless", None),
    )
    return is_wider or has_fewer_hours or new.for_us > old.for_us or not set(later.excepted) <= set(first.excepted)


def _lies_within(inner: Limit, outer: Limit) -> bool:
    top = outer.above is None or (inner.above is not None and fraction(inner.above) <= fraction(outer.above))
    bottom = outer.below is None or (inner.below is not None and fraction(inner.below) >= fraction(outer.below))
    return top and bottom


def last_deletion_us(entries: Sequence[AuditEntry]) -> int:
    """When a device of this id was last deleted. The entry of its readings, which follows, belongs to that."""
    deleted_us, is_under_way = EARLIEST, False
    for entry in entries:
        if entry.action == "device.delete" or (is_under_way and entry.action == "readings.delete"):
            deleted_us, is_under_way = entry.at_us, entry.action == "device.delete"
    return deleted_us


_DELETIONS: dict[str, DeletionKind] = {
    "readings.delete": "deleted",
    "readings.expire": "expired",
    "readings.move": "moved",
}


def deletions_in(entries: Sequence[AuditEntry], span: TimeRange, visible: Span, is_admin: bool) -> list[ReportDeletion]:
    """`entries` are the device's, oldest first. The steps of one delete are listed as one, and so is all expiry."""
    found: dict[object, ReportDeletion] = {}
    visible_from, visible_to = (to_datetime(one) if EARLIEST < one < LATEST else None for one in visible)
    for entry in entries:
        start, to = (_instant(entry.detail.get(end)) for end in ("from", "to"))
        count = entry.detail.get("deleted", entry.detail.get("moved"))
        if entry.action not in _DELETIONS or count == 0:
            continue
        if entry.detail.get("only") == "images":  # The values stayed.
            continue
        if (start and start >= to_datetime(span.end_us)) or (to and to <= to_datetime(span.start_us)):
            continue
        where = list(entry.detail.get("where") or ())
        if visible_from and (start is None or start < visible_from):
            start, count = visible_from, None
        if visible_to and (to is None or to > visible_to):
            to, count = visible_to, None
        undone = entry.detail.get("importId")
        kind: DeletionKind = "undone" if undone else _DELETIONS[entry.action]
        key = (kind, undone) if kind != "deleted" else (start, to, tuple(where), entry.token_id)
        if earlier := found.get(key):
            start, to = earlier.start and start and min(earlier.start, start), earlier.to and to and max(earlier.to, to)
            count = None if count is None or earlier.count is None else count + earlier.count
        found[key] = ReportDeletion(
            to_datetime(entry.at_us), kind, start, to, where, count, entry.by if is_admin else None
        )
    return list(found.values())


def mutes_in(entries: Sequence[AuditEntry], span: TimeRange) -> list[MutePeriod]:
    """Those that touch the span, whole. Another mute, a move or the device's deletion ends one early."""
    mutes: list[MutePeriod] = []
    for entry in entries:
        at = to_datetime(entry.at_us)
        if mutes and (entry.action in ("device.mute", "device.delete") or is_move(entry)):
            mutes[-1].until = min(mutes[-1].until, at)
        if entry.action == "device.mute" and (until := _instant(entry.detail.get("until"))):
            mutes.append(MutePeriod(since=at, until=until, by=entry.by))
    return [one for one in mutes if one.since < to_datetime(span.end_us) and one.until > to_datetime(span.start_us)]


def _instant(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
