"""Tokens: telling what a secret may do, and making and revoking them."""

import hmac
from dataclasses import dataclass, field

from sensorday.access.audit import Audit
from sensorday.access.model import WHOLE_FLEET, Grant, Token, token_answer
from sensorday.access.people.model import User
from sensorday.access.people.records import UserRecords, owner_of
from sensorday.access.people.sessions import Sessions
from sensorday.access.records import Tokens, hash_secret
from sensorday.core.answers import json_fields
from sensorday.core.errors import Invalid, Unauthenticated
from sensorday.core.times import format_time
from sensorday.store.clock import ServiceClock

_ADMIN = Grant("admin", WHOLE_FLEET, token_id="admin")


@dataclass(eq=False)
class Access:
    _tokens: Tokens
    _sessions: Sessions
    _users: UserRecords
    _audit: Audit
    _clock: ServiceClock
    _admin_hash: str = field(default="", repr=False)

    def set_admin_token(self, secret: str) -> None:
        """The one token that is kept outside the store."""
        self._admin_hash = hash_secret(secret)

    async def authenticate(self, secret: str | None) -> Grant:
        if not secret:
            raise Unauthenticated("a token is needed; send the header Authorization: Bearer TOKEN")
        if hmac.compare_digest(hashed := hash_secret(secret), self._admin_hash):
            return _ADMIN
        grant = await self._tokens.grant(secret, hashed)
        if grant and grant.holder_id and grant.role != "write":
            await self._check_holder(grant.holder_id, grant)
        if grant := grant or await self._sessions.grant(secret):
            if grant.expires_us is None or self._clock() < grant.expires_us:
                return grant
            if grant.user_id is None:
                raise Unauthenticated(f"the token expired at {format_time(grant.expires_us)}; ask for a new one")
        if owner_of(secret):
            raise Unauthenticated("the session has ended; sign in again")
        raise Unauthenticated("the token is unknown or revoked; make a new one with `sensorday token create`")

    async def _check_holder(self, user_id: str, grant: Grant) -> None:
        """For a token that escaped its revocation, by being made during its holder's removal or restored after it."""

        def may_hold(user: User | None) -> bool:
            return user is not None and (user.role == "admin" or grant.scope.board_id is not None)

        if not may_hold((await self._users.all()).get(user_id)) and not any(
            map(may_hold, await self._users.fresh([user_id]))  # Another replica may have just changed them.
        ):
            raise Unauthenticated("the user who made this token has been removed or has lost rights; ask for a new one")

    async def create_token(
        self, grant: Grant, name: str | None = None, *, by: Grant | None = None, digits: str | None = None
    ) -> tuple[Token, str]:
        """The token and its secret, which is made of `digits`, or else of random ones."""
        if grant.expires_us is not None and grant.expires_us <= self._clock():
            raise Invalid(f"expiresAt, {format_time(grant.expires_us)}, has passed; give a later time")
        token, secret = await self._tokens.create(grant, name, digits, by.holder_id if by else None)
        await self._audit.record(by, "token.create", grant.scope.device_id, json_fields(token_answer(token)))
        return token, secret

    async def list_tokens(self, device_id: str | None = None) -> list[Token]:
        return await self._tokens.all(device_id)

    async def tokens_sharing(self, device_ids: set[str]) -> list[Token]:
        return await self._tokens.sharing(device_ids)

    async def reading_tokens_of(self, user_id: str) -> list[Token]:
        """Those that the user made. One that only writes is left out: it shows nothing, and a device depends on it."""
        return [one for one in await self._tokens.all() if one.grant.holder_id == user_id and one.grant.role != "write"]

    async def revoke_token(self, token_id: str, *, by: Grant | None = None) -> None:
        token = await self._tokens.revoke(token_id)
        await self._audit.record(by, "token.revoke", token.grant.scope.device_id, json_fields(token_answer(token)))
