"""Tokens: telling what a secret may do, and making and revoking them."""

import hashlib
import hmac

from sensorday.domain.access import WHOLE_FLEET, Grant, Token
from sensorday.domain.errors import Unauthenticated
from sensorday.storage.records.tokens import Tokens

_ADMIN = Grant("admin", WHOLE_FLEET)


class Access:
    def __init__(self, tokens: Tokens) -> None:
        self._tokens = tokens
        self._admin_hash = b""

    def set_admin_token(self, secret: str) -> None:
        """The one token that is kept outside the store."""
        self._admin_hash = hashlib.sha256(secret.encode()).digest()

    async def authenticate(self, secret: str | None) -> Grant:
        if not secret:
            raise Unauthenticated("a token is needed; send the header Authorization: Bearer TOKEN")
        if hmac.compare_digest(hashlib.sha256(secret.encode()).digest(), self._admin_hash):
            return _ADMIN
        if grant := await self._tokens.grant(secret):
            return grant
        raise Unauthenticated("the token is unknown or revoked; make a new one with `sensorday token create`")

    async def create_token(self, grant: Grant, name: str | None = None) -> tuple[Token, str]:
        """The token and its secret, which cannot be had again."""
        return await self._tokens.create(grant, name)

    async def list_tokens(self, device_id: str | None = None) -> list[Token]:
        return await self._tokens.all(device_id)

    async def revoke_token(self, token_id: str) -> None:
        await self._tokens.revoke(token_id)
