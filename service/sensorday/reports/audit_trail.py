"""What a device's audit log tells a report: its deletions, its mutes and the groups that it was in."""

from collections.abc import Sequence
from datetime import datetime

from sensorday.access.audit import AuditEntry
from sensorday.access.model import Grant
from sensorday.core.ranges import TimeRange
from sensorday.core.times import EARLIEST, to_datetime
from sensorday.reports.model import DeletionKind, MutePeriod, ReportDeletion
from sensorday.reports.periods import Membership


def last_deletion_us(entries: Sequence[AuditEntry]) -> int:
    """When a device of this id was last deleted. The entry of its readings, which follows, belongs to that."""
    deleted_us, is_under_way = EARLIEST, False
    for entry in entries:
        if entry.action == "device.delete" or (is_under_way and entry.action == "readings.delete"):
            deleted_us, is_under_way = entry.at_us, entry.action == "device.delete"
    return deleted_us


def deletions_in(
    entries: Sequence[AuditEntry], span: TimeRange, grant: Grant, visible_from_us: int
) -> list[ReportDeletion]:
    """`entries` are the device's, oldest first. The steps of one delete are listed as one, and so is all expiry."""
    found: dict[object, ReportDeletion] = {}
    visible_from = None if visible_from_us == EARLIEST else to_datetime(visible_from_us)
    for entry in entries:
        start, to = (_instant(entry.detail.get(end)) for end in ("from", "to"))
        if entry.action not in ("readings.delete", "readings.expire") or entry.detail.get("deleted") == 0:
            continue
        if entry.detail.get("only") == "images":  # The values stayed.
            continue
        if (start and start >= to_datetime(span.end_us)) or (to and to <= to_datetime(span.start_us)):
            continue
        count, where = entry.detail.get("deleted"), list(entry.detail.get("where") or ())
        if visible_from and (start is None or start < visible_from):
            start, count = visible_from, None
        undone = entry.detail.get("importId")
        kind: DeletionKind = "expired" if entry.action == "readings.expire" else "undone" if undone else "deleted"
        by = (entry.token_name or entry.token_id) if grant.role == "admin" else None
        key = (kind, undone) if kind != "deleted" else (start, to, tuple(where), entry.token_id)
        if earlier := found.get(key):
            start, to = earlier.start and start and min(earlier.start, start), earlier.to and to and max(earlier.to, to)
            count = None if count is None or earlier.count is None else count + earlier.count
        found[key] = ReportDeletion(
            at=to_datetime(entry.at_us),
            kind=kind,
            start=start,
            to=to,
            where=where,
            count=count,
            by=by,
        )
    return list(found.values())


def mutes_in(entries: Sequence[AuditEntry], span: TimeRange) -> list[MutePeriod]:
    """Those that touch the span, whole. Another mute, a move or the device's deletion ends one early."""
    mutes: list[MutePeriod] = []
    for entry in entries:
        at = to_datetime(entry.at_us)
        if mutes and (entry.action in ("device.mute", "device.delete") or _is_move(entry)):
            mutes[-1].until = min(mutes[-1].until, at)
        if entry.action == "device.mute" and (until := _instant(entry.detail.get("until"))):
            mutes.append(MutePeriod(since=at, until=until, by=entry.token_name or entry.token_id))
    return [one for one in mutes if one.since < to_datetime(span.end_us) and one.until > to_datetime(span.start_us)]


def group_history(entries: Sequence[AuditEntry], group: str | None) -> list[Membership]:
    """A device's first group also counts for the time before it had one."""
    history: list[Membership] = []
    for entry in entries:
        if entry.action == "device.delete":
            history.clear()
        elif _is_move(entry) and (history or entry.detail["before"]["group"] is not None):
            history.append(Membership(entry.detail["before"]["group"], entry.at_us))
    return [*history, Membership(group)]


def _is_move(entry: AuditEntry) -> bool:
    return entry.action == "device.update" and "group" in entry.detail.get("before", {})


def _instant(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
