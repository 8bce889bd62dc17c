"""The item that tells a store's format and sets it apart from every other store."""

import hashlib
import secrets
from dataclasses import dataclass

from sensorday.core.errors import Misconfigured
from sensorday.store.conditions import Test
from sensorday.store.layout import FORMAT_VERSION, STORE
from sensorday.store.ports import Change, Table

_KEY = (STORE, "format")


@dataclass(frozen=True, slots=True)
class Identity:
    secret: bytes
    """Signs cursors and links, and is the same on every replica."""
    created_us: int | None
    """None for a store that release 0.1.0 made. That release kept no revocations, and its backups name no store."""

    @property
    def store_id(self) -> str:
        return hashlib.sha256(b"store id" + self.secret).hexdigest()[:16]

    @property
    def restore_key(self) -> str:
        """Proves to the service that a command can read its store."""
        return hashlib.sha256(b"restore key" + self.secret).hexdigest()


async def open_identity(table: Table, now_us: int) -> Identity:
    """Writes the item on a store's first use, and raises an older version, so that older releases no longer start.

    Raises `Misconfigured` for a format that is too new.
    """
    first_use = Change(default={"version": FORMAT_VERSION, "secret": secrets.token_hex(32), "createdAt": now_us})
    item = await table.get(*_KEY) or await table.update(*_KEY, first_use) or {}
    if item["version"] > FORMAT_VERSION:
        raise Misconfigured(
            f"the store holds format {item['version']} and this release reads up to {FORMAT_VERSION}; upgrade Sensorday"
        )
    if item["version"] < FORMAT_VERSION:
        await table.update(*_KEY, Change({"version": FORMAT_VERSION}), Test("version", "<", (FORMAT_VERSION,)))
    return Identity(bytes.fromhex(item["secret"]), item.get("createdAt"))
