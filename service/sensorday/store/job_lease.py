"""The lease that makes one replica the owner of the jobs that must not run twice.

It compares no clocks. The owner stops a while before `LEASE_SECONDS` have passed since it began its last renewal, and
another replica takes over only after it has itself watched the item stay unchanged for that long.
"""

import secrets
from time import monotonic

from sensorday.store.conditions import Not, Test, exists
from sensorday.store.layout import STORE
from sensorday.store.ports import Change, Table

LEASE_SECONDS = 30.0

_KEY = (STORE, "job-lease")
_FREE = "free"


class JobLease:
    def __init__(self, table: Table, seconds: float = LEASE_SECONDS) -> None:
        self.seconds = seconds
        self._table = table
        self._holder = secrets.token_hex(6)
        self._watched: tuple[str, float] | None = None

    async def acquire(self) -> bool:
        """Takes the lease if it is free, lapsed or this replica's own. Taking it again renews it."""
        version = (await self._table.get(*_KEY) or {}).get("version")
        if version not in (None, _FREE) and not version.startswith(self._holder):
            if self._watched is None or self._watched[0] != version:
                self._watched = version, monotonic()
            if monotonic() - self._watched[1] < self.seconds:
                return False
        renewed = f"{self._holder}.{secrets.token_hex(4)}"
        # The new version passes too, in case the client retries an update that landed.
        unchanged = Not(exists("version")) if version is None else Test("version", "IN", (version, renewed))
        return await self._table.update(*_KEY, Change({"version": renewed}), unchanged) is not None

    async def release(self) -> None:
        await self._table.update(*_KEY, Change({"version": _FREE}), Test("version", "begins_with", (self._holder,)))
