"""An entry of the audit log, and choosing among entries."""

from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True, slots=True)
class AuditEntry:
    at_us: int
    action: str
    """A noun and a verb, such as `readings.delete`."""
    token_id: str | None
    """None where the service acted by itself."""
    token_name: str | None
    device_id: str | None
    detail: dict[str, Any]
    """JSON values, with fractions as `Decimal`. Never a secret."""


@dataclass(frozen=True, slots=True)
class AuditFilter:
    by: str | None
    """The id or the name of the token that acted."""
    group: str | None
    device_ids: set[str]
    """Those that are in the group now."""

    def takes(self, entry: AuditEntry) -> bool:
        if self.by and self.by != entry.token_id and self.by.casefold() != (entry.token_name or "").casefold():
            return False
        parts = (entry.detail, entry.detail.get("before") or {}, entry.detail.get("after") or {})
        named = [group for part in parts for group in part.get("groups") or [part.get("group")]]
        return self.group is None or self.group in named or entry.device_id in self.device_ids
