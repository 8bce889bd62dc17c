"""A person who signs in, and a browser or program in which they have."""

from dataclasses import dataclass, field
from typing import Annotated, Literal

from sensorday.access.model import WHOLE_FLEET, Grant, Scope
from sensorday.core.answers import Answer, Instant, about
from sensorday.core.times import to_datetime

UserRole = Literal["read", "operator", "manager", "admin"]

USER_PREFIX = "user_"


@dataclass(frozen=True, slots=True)
class User:
    id: str
    email: str
    """In lower case. Users of different customers may have the same one."""
    name: str
    role: UserRole
    groups: tuple[str, ...]
    """Empty for the whole fleet."""
    created_us: int
    password_hash: str | None = field(default=None, repr=False)
    """None until they have taken up their invitation."""
    password_us: int = 0
    """When the password was set. Sessions hold only while this is the same."""
    browsers: tuple[str, ...] = field(default=(), repr=False)
    """Hashes of the keys of the browsers in which they have signed in, newest first."""
    inviter_groups: tuple[str, ...] = field(default=(), compare=False)
    """Those of the manager who was shown their invitation, and so may have chosen their password. Else empty."""

    @property
    def outranks_inviter(self) -> bool:
        return bool(self.inviter_groups) and not Grant("manager", Scope(groups=self.inviter_groups)).covers(self.grant)

    @property
    def grant(self) -> Grant:
        scope = Scope(groups=self.groups) if self.groups else WHOLE_FLEET
        return Grant(self.role, scope, token_id=self.id, token_name=self.name, user_id=self.id, holder_id=self.id)

    def may_invite(self, other: "User") -> bool:
        """Whether they may make a link that sets the other's password."""
        is_within = self.role == "manager" and self.grant.covers(other.grant)
        return self.role == "admin" or (is_within and not other.password_hash)


@dataclass(frozen=True, slots=True)
class Session:
    id: str
    """The first 16 digits of the secret's hash."""
    created_us: int
    expires_us: int
    agent: str
    """The start of the `User-Agent` that signed in."""


class UserAnswer(Answer):
    id: Annotated[str, about(example="user_9f2c41d07be3")]
    email: str
    name: str
    role: UserRole
    groups: Annotated[tuple[str, ...] | None, about("Null for the whole fleet.")]
    has_password: Annotated[bool, about("False until they have taken up their invitation.")]
    created_at: Instant


def user_answer(user: User) -> UserAnswer:
    has_password, created = user.password_hash is not None, to_datetime(user.created_us)
    return UserAnswer(user.id, user.email, user.name, user.role, user.groups or None, has_password, created)
