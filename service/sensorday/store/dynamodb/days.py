"""The day item: that a UTC day has data, which metrics, and the versions that its packed blocks must match."""

import secrets
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass
from datetime import date
from hashlib import blake2b
from typing import NamedTuple

from sensorday.core.times import CLOCK_TOLERANCE, DAY, HOUR, MINUTE, SECOND, utc_day
from sensorday.store.layout import date_key, days_pk, hour_instants, walk
from sensorday.store.ports import Attributes, Table

METRICS = "metrics"
SAMPLE = "sample"
BORN = "born"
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
