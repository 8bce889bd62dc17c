"""The day item: that a UTC day has data, which metrics, and the versions that its packed blocks must match.

Leases keep blocks from going stale while readings land in, or leave, hours that are over. Taking one raises the hours'
versions, which voids their blocks, and no reader packs a leased hour. So a write under a lease can be answered as soon
as it lands, and a writer that dies leaves no stale block behind.
"""

import secrets
from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import date
from hashlib import blake2b
from typing import NamedTuple

from sensorday.core.errors import Unavailable
from sensorday.core.times import CLOCK_TOLERANCE, DAY, HOUR, MINUTE, SECOND, utc_day
from sensorday.store.conditions import exists
from sensorday.store.layout import date_key, days_pk, hour_instants, walk
from sensorday.store.ports import Attributes, Change, Table

METRICS = "metrics"
SAMPLE = "sample"
BORN = "born"
WRITTEN = "written"
LEASES = "leases"
_CLAIM = "w:"
HOUR_VERSIONS = tuple(f"v{hour:02}" for hour in range(24))

ALL_HOURS = 2**24 - 1

STEADY_AFTER = CLOCK_TOLERANCE + MINUTE
"""This long after an hour's end, every replica knows that it is over, and the puts that began before have landed."""


def metric_tag(name: str) -> str:
    """What a day item holds for a metric. Long names are hashed, so that 1,000 of them stay far below 400 KB."""
    encoded = name.encode()
    return name if len(encoded) <= 32 else "\t" + blake2b(encoded, digest_size=8).hexdigest()


def hour_mask(hours: Iterable[int]) -> int:
    return sum(1 << hour for hour in hours)


def mask_hours(mask: int) -> list[int]:
    return [hour for hour in range(24) if mask >> hour & 1]


def ended_hours(day: int, now_us: int) -> int:
    """The mask of the day's hours that are over."""
    return (1 << min(max((now_us - day * DAY) // HOUR, 0), 24)) - 1


def lease_entry(expires_us: int, mask: int, holder: str) -> str:
    return f"{expires_us // SECOND}:{mask:x}:{holder}"


def has_expired(entry: str, now_us: int) -> bool:
    return int(entry.partition(":")[0]) * SECOND <= now_us


class Claim(NamedTuple):
    """The span within which one replica may write into open hours without raising their versions."""

    start_us: int
    end_us: int
    """The end of an hour."""

    def new_name(self) -> str:
        """A claim is an attribute of the day item. No name is used twice, so a late update removes no newer claim."""
        return f"{_CLAIM}{self.start_us % DAY:x}:{(self.end_us - 1) % DAY // HOUR}:{secrets.token_hex(3)}"

    @classmethod
    def named(cls, day: int, name: str) -> "Claim":
        start, last_hour, _ = name.removeprefix(_CLAIM).split(":")
        return cls(day * DAY + int(start, 16), day * DAY + (int(last_hour) + 1) * HOUR)


@dataclass(frozen=True, slots=True)
class Day:
    day: int
    item: Attributes

    @property
    def tags(self) -> list[str]:
        """A superset of the tags of the day's metrics."""
        tags: list[str] = self.item.get(METRICS, [])
        return tags

    def has(self, name: str) -> bool:
        """Whether the day may have the metric."""
        return metric_tag(name) in self.tags

    def may_have_arrivals_from(self, from_us: int) -> bool:
        """A write into a day that is over takes a lease, which notes the time. A day's margin allows for clocks."""
        return WRITTEN not in self.item or from_us <= max(self.item[WRITTEN] * SECOND, (self.day + 1) * DAY) + DAY

    def leased_hours(self, now_us: int) -> int:
        mask = 0
        for entry in self.item.get(LEASES, ()):
            if not has_expired(entry, now_us):
                mask |= int(entry.split(":")[1], 16)
        return mask

    def version(self, hour: int) -> str:
        return f"{self.item.get(BORN)}.{self.item.get(HOUR_VERSIONS[hour], 0)}"

    def versions(self, now_us: int) -> dict[int, str]:
        """The version of each hour that may be packed: long over, and with no late write under way."""
        steady = ended_hours(self.day, now_us - STEADY_AFTER) & ~self.leased_hours(now_us)
        return {hour: self.version(hour) for hour in mask_hours(steady)}

    def settled_until(self, hour: int, now_us: int) -> int:
        """The hour's readings before this instant stay as they are for as long as its version does."""
        start_us, end_us = hour_instants(self.day, hour, hour)
        if self.leased_hours(now_us) >> hour & 1:
            return start_us
        claims = [Claim.named(self.day, name) for name in self.item if name.startswith(_CLAIM)]
        return max(start_us, min([end_us, *(claim.start_us for claim in claims if claim.end_us > start_us)]))


async def read_days(
    table: Table, device_id: str, first_day: int, last_day: int, *, descending: bool = False, expect: int = 32
) -> AsyncIterator[list[Day]]:
    """The recorded days from `first_day` to `last_day`, page by page. `expect` sizes the first page."""
    if first_day > last_day:
        return
    low, high, limit = date_key(first_day), date_key(last_day), min(expect, last_day - first_day + 2)
    async for rows in walk(table, days_pk(device_id), low, high, descending=descending, first_limit=limit):
        yield [Day(utc_day(date.fromisoformat(key)), item) for key, item in rows]


async def list_days(table: Table, device_id: str, first_day: int, last_day: int) -> list[Day]:
    return [day async for days in read_days(table, device_id, first_day, last_day, expect=2000) for day in days]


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
