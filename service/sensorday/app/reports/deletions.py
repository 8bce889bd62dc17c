"""What the audit log says was deleted from a report's range."""

from collections.abc import Sequence
from datetime import datetime

from sensorday.domain.access import Grant
from sensorday.domain.audit import AuditEntry
from sensorday.domain.ranges import TimeRange
from sensorday.domain.reports.report import Deletion
from sensorday.domain.times import EARLIEST, to_datetime


def deletions_in(entries: Sequence[AuditEntry], span: TimeRange, grant: Grant, visible_from_us: int) -> list[Deletion]:
    """`entries` are the device's, oldest first. The steps of one delete are listed as one, and so is all expiry."""
    found: dict[object, Deletion] = {}
    visible_from = None if visible_from_us == EARLIEST else to_datetime(visible_from_us)
    is_successor = False
    for entry in entries:
        start, to = (_instant(entry.detail.get(end)) for end in ("from", "to"))
        if entry.action == "device.delete" and not grant.scope.whole_fleet:
            found.clear()  # What a deleted device held is nothing to whoever is given its id next.
            is_successor = True
        if entry.action not in ("readings.delete", "readings.expire") or entry.detail.get("deleted") == 0:
            continue
        if entry.detail.get("only") == "images":  # The values stayed.
            continue
        if (start and start >= to_datetime(span.end_us)) or (to and to <= to_datetime(span.start_us)):
            continue
        if is_successor and not (start or to):
            continue
        count, where = entry.detail.get("deleted"), list(entry.detail.get("where") or ())
        if visible_from and (start is None or start < visible_from):
            start, count = visible_from, None
        is_expiry = entry.action == "readings.expire"
        by = (entry.token_name or entry.token_id) if grant.role == "admin" else None
        key = "expiry" if is_expiry else (start, to, tuple(where), entry.token_id)
        if earlier := found.get(key):
            start, to = earlier.start and start and min(earlier.start, start), earlier.to and to and max(earlier.to, to)
            count = None if count is None or earlier.count is None else count + earlier.count
        found[key] = Deletion(
            at=to_datetime(entry.at_us),
            kind="expired" if is_expiry else "deleted",
            start=start,
            to=to,
            where=where,
            count=count,
            by=by,
        )
    return list(found.values())


def _instant(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text) if text else None
