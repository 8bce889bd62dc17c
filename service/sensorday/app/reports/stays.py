"""The groups that the audit log says a device has been in."""

from collections.abc import Iterable

from sensorday.domain.audit import AuditEntry
from sensorday.domain.reports.periods import Stay


def stays_of(entries: Iterable[AuditEntry], group: str | None) -> list[Stay]:
    """`entries` are the device's, oldest first. Its first group also counts for the time before it had one."""
    stays: list[Stay] = []
    for entry in entries:
        before = entry.detail.get("before", {}) if entry.action == "device.update" else {}
        if entry.action == "device.delete":
            stays.clear()
        elif "group" in before and (stays or before["group"] is not None):
            stays.append(Stay(before["group"], entry.at_us))
    return [*stays, Stay(group)]
