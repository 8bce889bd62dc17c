"""Tokens, of which only the hash is stored, and the hashes of those that were revoked."""

import hashlib
import re
import secrets
from collections.abc import Callable, Collection

import msgspec

from sensorday.access.model import WHOLE_FLEET, Grant, Scope, Token
from sensorday.core.errors import Invalid, NotFound, shown
from sensorday.store.changes import Changes, RecordCache
from sensorday.store.conditions import Not, exists
from sensorday.store.layout import REVOKED, TOKENS, read_all
from sensorday.store.ports import Attributes, Change, Table

_SECRET = re.compile(r"sd_[0-9a-f]{40}")
_ID = re.compile(r"[0-9a-f]{16}")


def new_secret(digits: str | None = None) -> str:
    return "sd_" + (digits or secrets.token_hex(20))


def hash_secret(secret: str) -> str:
    # 160 random bits cannot be guessed, so a slow password hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


def _token(hashed: str, item: Attributes) -> Token:
    scope = WHOLE_FLEET
    if "board" in item:
        scope = Scope(board_id=item["board"])
    elif "groups" in item:
        scope = Scope(groups=tuple(msgspec.json.decode(item["groups"])))
    elif "deviceId" in item:
        scope = Scope(device_id=item["deviceId"])
    token_id, name = hashed[:16], item.get("name")
    role = item.get("restrictedRole") or item["role"]  # Format 2 had it there in a token with groups or an expiry.
    grant = Grant(role, scope, item.get("expiresAt"), token_id, name, holder_id=item.get("madeBy"))
    return Token(token_id, grant, name, item["createdAt"])


def _shares_device(grant: Grant) -> bool:
    return grant.scope.device_id is not None and grant.role != "write"


class Tokens:
    def __init__(self, table: Table, changes: Changes, clock: Callable[[], int]) -> None:
        self._table = table
        self._changes = changes
        self._clock = clock
        self._grants = RecordCache(changes, self._load_grants)
        self._shared = RecordCache(changes, self._load_shared)

    async def create(
        self, grant: Grant, name: str | None = None, digits: str | None = None, holder_id: str | None = None
    ) -> tuple[Token, str]:
        """The token and its secret. A repeat with the same `digits` gives the same token."""
        grant.check()
        assert grant.scope != Scope(), "an item that names no device and no group reaches the whole fleet"
        secret = new_secret(digits)
        hashed = hash_secret(secret)
        fields = {"role": grant.role, "deviceId": grant.scope.device_id, "name": name, "createdAt": self._clock()}
        fields |= {"expiresAt": grant.expires_us, "board": grant.scope.board_id, "madeBy": holder_id}
        if grant.scope.groups:  # As JSON, since a set would lose which group is the first.
            fields["groups"] = msgspec.json.encode(grant.scope.groups).decode()
        item = {key: value for key, value in fields.items() if value is not None}
        if await self._table.get(REVOKED, hashed):
            raise Invalid("the token that this Idempotency-Key made has been revoked; use a new key")
        stored = await self._table.update(TOKENS, hashed, Change(item), Not(exists("role")))
        token = _token(hashed, stored or await self._table.get(TOKENS, hashed) or item)
        if _shares_device(grant):
            await self._changes.announce([TOKENS])
        return token, secret

    async def grant(self, secret: str, hashed: str | None = None) -> Grant | None:
        """`hashed` is `hash_secret(secret)`, if the caller has it."""
        if hashed and (cached := self._grants.peek(hashed)):
            return cached
        return await self._grants.get(hashed or hash_secret(secret)) if _SECRET.fullmatch(secret) else None

    async def all(self, device_id: str | None = None) -> list[Token]:
        tokens = [_token(*row) for row in await read_all(self._table, TOKENS)]
        chosen = [token for token in tokens if device_id in (None, token.grant.scope.device_id)]
        return sorted(chosen, key=lambda token: token.created_us)

    async def sharing(self, device_ids: set[str]) -> list[Token]:
        """The tokens of these devices that do more than write. Few devices have any, which spares most the search."""
        if not device_ids or device_ids.isdisjoint(await self._shared.get_now(TOKENS)):
            return []
        return [
            one for one in await self.all() if _shares_device(one.grant) and one.grant.scope.device_id in device_ids
        ]

    async def revoke(self, token_id: str) -> Token:
        rows = await read_all(self._table, TOKENS, token_id, token_id + "g") if _ID.fullmatch(token_id) else []
        if not rows:
            raise NotFound(f"there is no token {shown(token_id)}; GET /v1/tokens lists their ids")
        await self.revoke_hashes({hashed: {"revokedAt": self._clock()} for hashed, _ in rows})
        return _token(*rows[0])

    async def revoke_device(self, device_id: str, *, keep_writing: bool = False) -> int:
        """Gives how many tokens were revoked."""
        own = {
            hashed: item for hashed, item in await read_all(self._table, TOKENS) if item.get("deviceId") == device_id
        }
        hashes = [hashed for hashed in own if not keep_writing or _token(hashed, own[hashed]).grant.role != "write"]
        await self.revoke_hashes({hashed: {"revokedAt": self._clock()} for hashed in hashes})
        return len(hashes)

    async def revoke_hashes(self, revocations: dict[str, Attributes]) -> None:
        """The revocation is stored first and counts by itself, so a call that failed at any step can be repeated."""
        await self._table.put([(REVOKED, hashed, item) for hashed, item in revocations.items()])
        await self._changes.announce(revocations)
        await self._table.delete([(TOKENS, hashed) for hashed in revocations])

    async def restore(self, tokens: dict[str, Attributes]) -> int:
        """Adds the tokens that the store lacks and has not revoked, and gives how many those are."""
        known = await self._table.get_many((pk, hashed) for hashed in tokens for pk in (TOKENS, REVOKED))
        absent = tokens.keys() - {hashed for _, hashed in known}
        await self._table.put([(TOKENS, hashed, tokens[hashed]) for hashed in absent])
        await self._changes.announce([*tokens, TOKENS])  # A running service may have cached that they do not exist.
        return len(absent)

    async def _load_shared(self, _: Collection[str]) -> dict[str, set[str | None]]:
        return {TOKENS: {one.grant.scope.device_id for one in await self.all() if _shares_device(one.grant)}}

    async def _load_grants(self, hashes: Collection[str]) -> dict[str, Grant | None]:
        items = await self._table.get_many((pk, hashed) for hashed in hashes for pk in (TOKENS, REVOKED))
        valid = {hashed for pk, hashed in items if pk == TOKENS and (REVOKED, hashed) not in items}
        return {hashed: _token(hashed, items[TOKENS, hashed]).grant if hashed in valid else None for hashed in hashes}
