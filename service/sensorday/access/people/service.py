"""Adding, changing and removing users. A manager reaches those who have no more than the manager's own rights."""

from collections.abc import Awaitable, Callable, Collection, Sequence
from dataclasses import dataclass, replace
from typing import Any

from sensorday.access.audit import Audit
from sensorday.access.model import Grant, Token
from sensorday.access.people.model import User, user_answer
from sensorday.access.people.records import UserRecords
from sensorday.access.people.sessions import Sessions
from sensorday.access.people.sign_in import SendMail
from sensorday.access.service import Access
from sensorday.core.answers import json_fields
from sensorday.core.errors import ConfirmationNeeded, Forbidden, Invalid, NotFound, shown

_MAX_USERS = 10_000
_MAX_OF_A_MANAGER = 200


@dataclass(eq=False)
class Users:
    _records: UserRecords
    _sessions: Sessions
    _access: Access
    _managed_board_ids: Callable[[Grant], Awaitable[Collection[str]]]
    _audit: Audit
    _send_mail: SendMail

    async def all(self) -> dict[str, User]:
        """By id, from a cache that follows other replicas within moments."""
        return await self._records.all()

    async def get(self, user_id: str) -> User | None:
        return (await self.all()).get(user_id)

    async def within(self, by: Grant) -> list[User]:
        return [user for user in (await self._records.reload()).values() if by.covers(user.grant)]

    async def find(self, by: Grant, user_id: str) -> User:
        """Another customer's user is not found, just as one who does not exist."""
        for user in await self._records.fresh([user_id[:64]]):
            if by.covers(user.grant):
                return user
        raise _not_found(user_id)

    async def add(self, by: Grant, user: User) -> tuple[User, str]:
        """The user and the code of their invitation. A repeat with the same id gives a new code."""
        others = [one for one in await self._check(by, user) if one.id != user.id]
        if len(await self.all()) >= _MAX_USERS or (by.role != "admin" and len(others) >= _MAX_OF_A_MANAGER):
            raise Invalid("there are as many users as there may be; remove those who have left, or ask an admin")
        if earlier := await self.get(user.id):
            if replace(user, created_us=earlier.created_us) != earlier:
                raise Invalid("this Idempotency-Key has made another user, or one who has a password; use a new key")
            user = earlier
        elif await self._records.save(user, is_new=True):
            await self._audit.record(by, "user.create", None, _detail(user))
        return user, await self._invite(by, user)

    async def invite_again(self, by: Grant, user_id: str) -> str:
        """The code of a new link, with which whoever has it sets the user's password."""
        user = await self.find(by, user_id)
        await self._check(by, user)
        if user.password_hash and by.role != "admin":
            raise Forbidden("this user has a password; they can reset it by mail, or an admin can make them a link")
        await self._audit.record(by, "user.invite", None, _detail(user))
        return await self._invite(by, user)

    async def change(self, by: Grant, user_id: str, fields: dict[str, Any], *, is_confirmed: bool = False) -> User:
        old = await self.find(by, user_id)
        new = replace(old, **fields)
        if new.email != old.email and by.role != "admin":
            raise Forbidden("only an admin changes an address; ask one, or remove the user and add them anew")
        await self._check(by, new)
        if new == old:
            return old
        loses_password, tokens = new.outranks_inviter and bool(old.password_hash), await self._tokens_beyond(new)
        costs = [*map(_revocation_text, tokens)]
        costs += [_invitation_text(one) for one in await self._records.invited_by(old) if not new.may_invite(one)]
        if loses_password:
            costs.append(
                f"sign out {shown(old.name)}, since the manager who invited them has fewer rights and may know their "
                f"password. They need a new link, which goes to {old.email} if mail is set up"
            )
        _ask_first(costs, is_confirmed)
        await self._revoke(by, tokens)
        # Whoever made a link has seen it, and must not come by the rights that someone else gives the user later.
        if not (saved := await self._records.save(new, is_new=False, voids_codes=replace(new, name=old.name) != old)):
            raise _not_found(user_id)
        await self._sessions.announce(user_id)
        await self._audit.record(by, "user.update", None, {"id": new.id, "before": _detail(old), "after": _detail(new)})
        if loses_password:
            await self._invite(by, saved)
        return saved

    async def remove(self, by: Grant, user: User, untold: Sequence[str] = (), *, is_confirmed: bool = False) -> None:
        """`untold` names the rules, rotas and the like that have nobody else to tell."""
        tokens = await self._access.reading_tokens_of(user.id)
        costs = [*(f"leave {one} with nobody to tell" for one in untold), *map(_revocation_text, tokens)]
        costs += map(_invitation_text, await self._records.invited_by(user))
        _ask_first(costs, is_confirmed)
        await self._revoke(by, tokens)
        async with self._audit.recording(by, "user.delete", None, _detail(user)):
            await self._records.remove(user.id)
            await self._sessions.end(user.id)

    async def _tokens_beyond(self, user: User) -> list[Token]:
        """Those that the user made and could no longer make. So a manager who removes them revokes no admin's."""
        made = [] if user.role == "admin" else await self._access.reading_tokens_of(user.id)
        boards = await self._managed_board_ids(user.grant) if made else ()
        return [one for one in made if one.grant.scope.board_id not in boards]

    async def _revoke(self, by: Grant, tokens: list[Token]) -> None:
        """Comes before the change of the user, so that a repeat after a failure finds the rest."""
        for token in tokens:
            await self._access.revoke_token(token.id, by=by)

    async def _check(self, by: Grant, user: User) -> list[User]:
        """Raises unless `by` may give these rights. Gives the users that `by` reaches."""
        user.grant.check()
        if not by.covers(user.grant):
            raise Forbidden("a manager gives no more than their own rights; choose your own groups, and no admin")
        if by.role != "admin" and by.expires_us is not None and by.user_id is None:
            raise Forbidden("a user would outlast this token, which expires; ask an admin to make you a user")
        reached = await self.within(by)
        # To refuse the address of a user who is out of reach would tell that they exist.
        is_stored = any(one.id == user.id and one.email == user.email for one in reached)
        if not is_stored and any(one.email == user.email for one in reached):
            raise Invalid(f"{shown(user.email)} is a user already; change their rights, or make them a new link")
        return reached

    async def _invite(self, by: Grant, user: User) -> str:
        if not (code := await self._records.new_code(user, "invitation", by)):
            raise _not_found(user.id)
        heading = "Choose a new Sensorday password" if user.password_hash else "You are invited to Sensorday"
        text = f"You sign in as {user.email}. The link works once, within three days."
        await self._send_mail(user.id, heading, text, code)
        return code


def _ask_first(costs: list[str], is_confirmed: bool) -> None:
    if costs and not is_confirmed:
        lines = "".join(f"\n- {cost}" for cost in costs)
        raise ConfirmationNeeded(f"This would:{lines}\nTo go ahead, send it again with confirm=true.")


def _revocation_text(token: Token) -> str:
    kind, user = ("public link", "screen") if token.grant.scope.board_id else ("token", "program")
    return f"revoke the {kind} {shown(token.name or token.id)}, which they made. A {user} that uses it needs a new one"


def _invitation_text(user: User) -> str:
    return f"end the invitation link that they made for {shown(user.name)}, who needs a new one unless it was mailed"


def _not_found(user_id: str) -> NotFound:
    return NotFound(f"there is no user {shown(user_id)}; GET /v1/users lists their ids")


def _detail(user: User) -> dict[str, Any]:
    return json_fields(user_answer(user), "hasPassword", "createdAt")
