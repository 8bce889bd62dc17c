"""What a token may do, and to which devices."""

from dataclasses import dataclass
from typing import Literal

from sensorday.domain.errors import Forbidden, shown

Role = Literal["write", "read", "admin"]


@dataclass(frozen=True, slots=True)
class Scope:
    """The devices that a token reaches. It denies all that it does not name, so `Scope()` reaches nothing."""

    whole_fleet: bool = False
    device_id: str | None = None

    def require(self, device_id: str) -> None:
        if not self.whole_fleet and device_id != self.device_id:
            raise Forbidden(f"this token is for the device {shown(self.device_id)}; use one for {shown(device_id)}")


WHOLE_FLEET = Scope(whole_fleet=True)


@dataclass(frozen=True, slots=True)
class Grant:
    """A token's rights: one role within one scope."""

    role: Role
    scope: Scope

    def require(self, role: Role, device_id: str | None = None) -> None:
        if self.role not in (role, "admin"):
            raise Forbidden(f"this token has the role {self.role}; use one with the role {role}")
        if device_id is not None:
            self.scope.require(device_id)


@dataclass(frozen=True, slots=True)
class Token:
    id: str
    """The first 16 digits of the secret's hash."""
    grant: Grant
    name: str | None
    created_us: int
