"""An entry of the audit log."""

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
