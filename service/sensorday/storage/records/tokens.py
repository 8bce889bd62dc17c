"""Tokens, of which only the hash is stored."""

import hashlib
import re
import secrets
from collections.abc import Callable
from dataclasses import dataclass

from sensorday.domain.access import Grant
from sensorday.domain.errors import Invalid, NotFound, shown
from sensorday.storage.layout import TOKENS, read_all
from sensorday.storage.ports import Attributes, Table
from sensorday.storage.records.changes import Changes, remember

_SECRET = re.compile(r"sd_[0-9a-f]{40}")
_ID = re.compile(r"[0-9a-f]{16}")


@dataclass(frozen=True, slots=True)
class Token:
    id: str
    """The first 16 digits of the hash."""
    grant: Grant
    name: str | None
    created_us: int


def new_secret() -> str:
    return "sd_" + secrets.token_hex(20)


def _hash(secret: str) -> str:
    # 160 random bits cannot be guessed, so a slow password hash would add nothing.
    return hashlib.sha256(secret.encode()).hexdigest()


def _token(hashed: str, item: Attributes) -> Token:
    return Token(hashed[:16], Grant(item["role"], item.get("deviceId")), item.get("name"), item["createdAt"])


class Tokens:
    def __init__(self, table: Table, changes: Changes, clock: Callable[[], int]) -> None:
        self._table = table
        self._changes = changes
        self._clock = clock

    async def create(self, grant: Grant, name: str | None = None) -> tuple[Token, str]:
        """The token and its secret, which cannot be had again."""
        if grant.role == "admin" and grant.device_id is not None:
            raise Invalid("an admin token reaches every device; leave out deviceId, or use the role read or write")
        secret = new_secret()
        fields = {"role": grant.role, "deviceId": grant.device_id, "name": name, "createdAt": self._clock()}
        item = {key: value for key, value in fields.items() if value is not None}
        await self._table.put([(TOKENS, _hash(secret), item)])
        return _token(_hash(secret), item), secret

    async def grant(self, secret: str) -> Grant | None:
        if not _SECRET.fullmatch(secret):
            return None
        hashed = _hash(secret)
        cache: dict[str, Grant | None] = await self._changes.cache("tokens")
        if hashed in cache:
            return cache[hashed]
        item = await self._table.get(TOKENS, hashed)
        return remember(cache, hashed, _token(hashed, item).grant if item else None)

    async def all(self, device_id: str | None = None) -> list[Token]:
        tokens = [_token(*row) for row in await read_all(self._table, TOKENS)]
        chosen = [token for token in tokens if device_id in (None, token.grant.device_id)]
        return sorted(chosen, key=lambda token: token.created_us)

    async def revoke(self, token_id: str) -> None:
        rows = await read_all(self._table, TOKENS, token_id, token_id + "g") if _ID.fullmatch(token_id) else []
        await self._delete([hashed for hashed, _ in rows])
        if not rows:
            raise NotFound(f"there is no token {shown(token_id)}; GET /v1/tokens lists their ids")

    async def revoke_device(self, device_id: str) -> None:
        rows = await read_all(self._table, TOKENS)
        await self._delete([hashed for hashed, item in rows if item.get("deviceId") == device_id])

    async def _delete(self, hashes: list[str]) -> None:
        await self._table.delete([(TOKENS, hashed) for hashed in hashes])
        # Also when none was found: this may be the retry of a revocation that failed before it was announced.
        await self._changes.announce()
