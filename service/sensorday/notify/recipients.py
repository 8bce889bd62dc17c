"""Who can be told: users, channels, and through a rota whoever of those is on duty."""

from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import Annotated, Literal

from sensorday.access.model import Grant, Scope
from sensorday.access.people.model import User
from sensorday.access.people.records import UserRecords
from sensorday.core.answers import about
from sensorday.core.errors import Invalid, shown
from sensorday.notify.model import Channel, RecipientAnswer, RecipientKind, may_know
from sensorday.notify.records import ChannelRecords

Recipient = Channel | User


class RecipientState(RecipientAnswer):
    problem: Annotated[str | None, about("Why messages do not reach it.")]

    @staticmethod
    def of(recipient: Recipient, viewer: Scope, problems: Mapping[str, str]) -> "RecipientState":
        kind: RecipientKind = "user" if isinstance(recipient, User) else "rota" if recipient.rota else "channel"
        if may_know(viewer, groups_of(recipient)):
            return RecipientState(recipient.id, recipient.name, kind, problems.get(recipient.id))
        return RecipientState(None, None, kind, "its last message failed" if recipient.id in problems else None)


@dataclass(frozen=True, slots=True)
class Use:
    """A record that names recipients."""

    kind: Literal["rule", "group", "rota", "schedule"]
    id: str
    name: str
    groups: tuple[str, ...]
    """Those that it is for. Empty: the whole fleet."""
    recipients: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class Directory:
    """All recipients at one moment, by id."""

    users: Mapping[str, User]
    channels: Mapping[str, Channel]
    can_mail: bool = False

    def admins(self) -> tuple[str, ...]:
        """The users who are admins, if they can be told."""
        return tuple(key for key, user in self.users.items() if user.role == "admin" and self.can_mail)

    def all(self) -> list[Recipient]:
        return [*self.users.values(), *self.channels.values()]

    def get(self, recipient_id: str) -> Recipient | None:
        return self.users.get(recipient_id) or self.channels.get(recipient_id)

    def reach(self, ids: Iterable[str], now_us: int, sees: Callable[[Scope], bool] = bool) -> tuple[str, ...]:
        """The users and the channels with a URL that get a message for `ids` now.

        A user gets it only if `sees` holds for their scope. If none on duty in a rota gets it, all its members do.
        """

        def those_told(candidates: Iterable[str]) -> list[str]:
            users = self.users
            return [one for one in candidates if (sees(users[one].grant.scope) if one in users else self.get(one))]

        found: list[str] = []
        for one in ids:
            if one in self.channels and (rota := self.channels[one].rota):
                found += those_told(rota.on_duty(now_us)) or those_told(rota.members)
            else:
                found += those_told([one])
        return tuple(dict.fromkeys(found))

    def members(self, ids: Collection[str]) -> set[str]:
        """All that `reach` may give for `ids` at some time."""
        rotas = {one: channel.rota for one in ids if (channel := self.channels.get(one)) and channel.rota}
        named = {*ids, *(member for rota in rotas.values() for member in rota.members)} - rotas.keys()
        return {one for one in named if self.get(one)}


def groups_of(recipient: Recipient) -> tuple[str, ...]:
    """Empty for a channel, and for a user who has the whole fleet."""
    return recipient.grant.scope.groups if isinstance(recipient, User) else ()


@dataclass(eq=False)
class Recipients:
    _users: UserRecords
    _channels: ChannelRecords
    uses: list[Callable[[], Awaitable[Iterable[Use]]]] = field(default_factory=list)
    """Each part of the service that names recipients adds its own."""
    can_mail: Callable[[], bool] = bool

    async def directory(self) -> Directory:
        """From caches, so a moment behind other replicas."""
        return Directory(await self._users.all(), await self._channels.cached(), self.can_mail())

    async def get(self, recipient_id: str) -> Recipient | None:
        """As it is now."""
        return await self._channels.get(recipient_id) or next(iter(await self._users.fresh([recipient_id])), None)

    async def check(self, by: Grant | None, ids: Iterable[str], before: Collection[str] = ()) -> None:
        """Raises `Invalid` unless the caller may add those of `ids` that were not there `before`.

        Only an admin chooses channels. To others, another customer's user is the same as none.
        """
        kinds = "channel or user" if by is None or by.role == "admin" else "user"
        for one in ids:
            if one not in before and not ((found := await self.get(one)) and (by is None or may_choose(by, found))):
                raise Invalid(f"there is no {kinds} {shown(one)}; use an id from GET /v1/recipients")

    async def all_uses(self) -> list[Use]:
        rotas = ((channel, channel.rota) for channel in (await self._channels.all()).values())
        found = [Use("rota", channel.id, channel.name, (), rota.members) for channel, rota in rotas if rota]
        return found + [use for listing in self.uses for use in await listing()]

    async def left_with_nobody(self, user_id: str) -> list[Use]:
        """What tells this user, and in one of its groups nobody else."""
        directory = await self.directory()

        def rests_on_user(members: set[str], group: str | None) -> bool:
            return directory.reach(members, 0, lambda scope: group is None or scope.has_group(group)) == (user_id,)

        return [
            use
            for use in await self.all_uses()
            if any(rests_on_user(directory.members(use.recipients), group) for group in use.groups or [None])
        ]


def may_choose(by: Grant, recipient: Recipient) -> bool:
    return by.covers(recipient.grant) if isinstance(recipient, User) else by.role == "admin"
