"""What a token or a user may do, and to which devices."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from sensorday.core.answers import Answer, DeviceIdText, Instant, about, optional_time
from sensorday.core.devices import Device
from sensorday.core.errors import Forbidden, Invalid, shown
from sensorday.core.times import EARLIEST, to_datetime

Role = Literal["write", "read", "operator", "manager", "admin"]

_INCLUDED_ROLES = {
    "operator": ("read",),
    "manager": ("read", "operator"),
    "admin": ("write", "read", "operator", "manager"),
}


@dataclass(frozen=True, slots=True)
class Scope:
    """The devices that a token reaches. It denies all that it does not name, so `Scope()` reaches nothing."""

    whole_fleet: bool = False
    device_id: str | None = None
    groups: tuple[str, ...] = ()
    """It reaches the devices that are in these now."""
    board_id: str | None = None
    """It reaches what this board shows, and no device."""

    def reaches(self, device: Device) -> bool:
        return self.whole_fleet or device.device_id == self.device_id or device.group in self.groups

    def has_group(self, name: str | None) -> bool:
        return self.whole_fleet or name in self.groups

    def visible_from(self, device: Device) -> int:
        """The scope learns nothing of a device that it reaches from before this instant."""
        return device.shared_from_us if self.groups and device.shared_from_us is not None else EARLIEST

    def require(self, device_id: str) -> None:
        """Judges by the id alone, so a scope of groups never passes: ask `reaches` for that."""
        if not self.whole_fleet and device_id != self.device_id:
            raise self.refusal(device_id)

    def refusal(self, device_id: str) -> Forbidden:
        """The same for another's device as for one that does not exist."""
        if self.groups:
            return Forbidden(f"this token's groups have no device {shown(device_id)}; check the id, or ask an admin")
        return Forbidden(f"this token is for the device {shown(self.device_id)}; use one for {shown(device_id)}")


WHOLE_FLEET = Scope(whole_fleet=True)


@dataclass(frozen=True, slots=True)
class Grant:
    """A token's rights: one role within one scope."""

    role: Role
    scope: Scope
    expires_us: int | None = None
    token_id: str | None = field(default=None, compare=False)
    token_name: str | None = field(default=None, compare=False)
    """For the audit log. In a session, the id and the name are its user's."""
    user_id: str | None = field(default=None, compare=False)
    holder_id: str | None = field(default=None, compare=False)
    """The user who has seen the secret: a session's own, or whoever made the token, even by way of other tokens."""

    @property
    def label(self) -> str | None:
        """Who acts, for people to read."""
        return self.token_name or self.token_id

    def has_role(self, role: Role) -> bool:
        return role == self.role or role in _INCLUDED_ROLES.get(self.role, ())

    def require(self, role: Role) -> None:
        if self.scope.board_id:
            raise Forbidden("this token opens one board and nothing else; use the board's link, or another token")
        if role != self.role and not self.has_role(role):
            raise Forbidden(f"this token has the role {self.role}; use one with the role {role}")

    def covers(self, other: "Grant") -> bool:
        """Whether `other` has no more rights than these. Only such a user may be known of, named or managed."""
        groups = other.scope.groups
        is_within = self.scope.whole_fleet or (bool(groups) and set(groups) <= set(self.scope.groups))
        return is_within and self.has_role(other.role)

    def check(self) -> None:
        """Raises `Invalid` for a role that does not go with the scope."""
        if self.scope.board_id and self.role != "read":
            raise Invalid("a board's token only reads; give it the role read")
        if self.role == "admin" and not self.scope.whole_fleet:
            raise Invalid("an admin reaches every device; leave out deviceId and groups, or use another role")
        if self.role == "manager" and not self.scope.groups:
            raise Invalid("a manager looks after a customer's groups; name them in groups, or use another role")


@dataclass(frozen=True, slots=True)
class Token:
    id: str
    """The first 16 digits of the secret's hash."""
    grant: Grant
    name: str | None
    created_us: int


class TokenAnswer(Answer):
    id: Annotated[str, about(example="9f2c41d07be35a68")]
    role: Role
    device_id: DeviceIdText | None
    groups: tuple[str, ...] | None
    expires_at: Instant | None
    name: str | None
    created_at: Instant
    board: Annotated[str | None, about("The id of the one board that it opens.")] = None


def token_answer(token: Token) -> TokenAnswer:
    grant, scope = token.grant, token.grant.scope
    expires, created = optional_time(grant.expires_us), to_datetime(token.created_us)
    groups = scope.groups or None
    return TokenAnswer(token.id, grant.role, scope.device_id, groups, expires, token.name, created, scope.board_id)
