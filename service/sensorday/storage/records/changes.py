"""Caches of tokens and settings that every replica drops within moments of a change."""

import asyncio
from time import monotonic
from typing import Any, TypeVar

from sensorday.runtime.allowance import allowance
from sensorday.runtime.tasks import Background
from sensorday.storage.layout import STORE
from sensorday.storage.ports import Change, Table

V = TypeVar("V")

_FRESH_SECONDS = 1
_USABLE_SECONDS = 2
# A revoked token must stop working within 30 s, so an older check is not trusted even when the store is slow.
_TRUSTED_SECONDS = 20
_SLOW_CHECK_SECONDS = 0.5
# Covers a replica that died between a change and its announcement.
_LIFETIME_SECONDS = 3600


class Changes:
    """Watches one counter item. A busy replica reads it once a second instead of a token and a device per request."""

    def __init__(self, table: Table, background: Background) -> None:
        self._table = table
        self._background = background
        self._count: int | None = None
        self._checked = self._cleared = float("-inf")
        self._check: asyncio.Task[None] | None = None
        self._caches: dict[str, dict[str, Any]] = {}

    async def cache(self, name: str) -> dict[str, Any]:
        """The current cache of that name. A change replaces it, so what is put in after a slow read is harmless."""
        age = monotonic() - self._checked
        if age > _FRESH_SECONDS:
            if self._check is None or self._check.done():
                self._check = self._background.start(self._read())
            if age > _TRUSTED_SECONDS:
                with allowance():
                    await asyncio.shield(self._check)
            elif age > _USABLE_SECONDS:
                with allowance():
                    await asyncio.wait([self._check], timeout=_SLOW_CHECK_SECONDS)
        return self._caches.setdefault(name, {})

    async def announce(self) -> None:
        """Call after changing what a cache may hold."""
        self._caches = {}
        item = await self._table.update(STORE, "changes", Change(increment=["count"]))
        if item and item["count"] == (self._count or 0) + 1:  # No other replica's change lies between.
            self._count = item["count"]

    async def _read(self) -> None:
        started = monotonic()
        count = (await self._table.get(STORE, "changes") or {}).get("count")
        if count != self._count or started - self._cleared > _LIFETIME_SECONDS:
            self._count, self._caches, self._cleared = count, {}, started
        self._checked = started


def remember(cache: dict[str, V], key: str, value: V, size: int = 200_000) -> V:
    """Adds to a cache, emptying it first if it is full."""
    if len(cache) >= size and key not in cache:
        cache.clear()
    cache[key] = value
    return value
