"""Leases, which keep packed blocks from going stale while readings land in, or leave, hours that are over.

Taking a lease raises the hours' versions, which voids their blocks, and no reader packs a leased hour. So a write
under a lease can be answered as soon as it lands, and a writer that dies leaves no stale block behind.
"""

import secrets
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

from sensorday.core.errors import Unavailable
from sensorday.core.times import CLOCK_TOLERANCE, MINUTE
from sensorday.store.conditions import exists
from sensorday.store.dynamodb.days import BORN, HOUR_VERSIONS, LEASES, has_expired, lease_entry, mask_hours
from sensorday.store.layout import date_key, days_pk
from sensorday.store.ports import Change, Table

_RENEW_AFTER = 2 * MINUTE
_GOOD_FOR = 4 * MINUTE
# Readers' clocks may be ahead, and a write that its sender gave up on may land a little later.
_EXPIRES_AFTER = _GOOD_FOR + MINUTE + CLOCK_TOLERANCE
_MAX_EXPIRED = 4


class Lease:
    """One holder's claim on hours of one day. Once released it is not taken again."""

    def __init__(self, table: Table, clock: Callable[[], int], device_id: str, day: int) -> None:
        self._table = table
        self._clock = clock
        self._key = (days_pk(device_id), date_key(day))
        self._holder = secrets.token_hex(4)
        self._entries: list[str] = []
        self._hours = 0
        self._taken_us = 0

    def covers(self, hours: int, now_us: int) -> bool:
        """Whether a write into `hours` may start now."""
        return not hours & ~self._hours and 0 <= now_us - self._taken_us < _RENEW_AFTER

    def still_covers(self, hours: int, now_us: int) -> bool:
        """Whether a write into `hours` that has landed may be answered."""
        return not hours & ~self._hours and 0 <= now_us - self._taken_us < _GOOD_FOR

    async def take(self, hours: int, change: Change) -> None:
        """Takes, widens or renews the lease, in one update with `change`. Calls must not overlap."""
        now_us = self._clock()
        # A renewal leaves behind the hours that are no longer written to. Their entry expires by itself.
        if self.covers(0, now_us):
            hours |= self._hours
        entry = lease_entry(now_us + _EXPIRES_AFTER, hours, self._holder)
        self._entries.append(entry)
        change = replace(
            change,
            default={**change.default, BORN: secrets.token_hex(6)},
            add={**change.add, LEASES: [entry]},
            increment={*change.increment, *(HOUR_VERSIONS[hour] for hour in mask_hours(hours))},
        )
        item = await self._table.update(*self._key, change) or {}
        self._hours, self._taken_us = hours, now_us
        # Dead writers' entries too, once they have expired by every clock.
        expired = [one for one in item.get(LEASES, ()) if has_expired(one, now_us - CLOCK_TOLERANCE)]
        if len(expired) >= _MAX_EXPIRED:
            await self._discard(expired)
            self._entries = [one for one in self._entries if one not in expired]

    async def release(self) -> None:
        """A lease that cannot be released expires, so a failure here only makes reads dearer for a while."""
        if self._entries:
            with suppress(Unavailable):
                await self._discard(self._entries)

    async def _discard(self, entries: list[str]) -> None:
        # The condition keeps a late update from bringing back a deleted day.
        await self._table.update(*self._key, Change(discard={LEASES: sorted(set(entries))}), exists(LEASES))
