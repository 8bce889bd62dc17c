"""When days are sealed, and how rewrites are carried out."""

import asyncio
import logging
import sqlite3
from collections import deque
from collections.abc import Callable, Sequence

import msgspec

from sensorday.core.errors import Damaged, shown
from sensorday.core.tasks import each
from sensorday.core.time_budget import use_budget
from sensorday.core.times import DAY, SECOND
from sensorday.store.layout import date_key
from sensorday.store.ports import Objects
from sensorday.store.sqlite.database import Database
from sensorday.store.sqlite.rewrite import LOG_WEIGHT, Removal, Rewrite, plan_rewrite
from sensorday.store.sqlite.schema import LOG_OF_DAY

log = logging.getLogger(__name__)

QUIET = 20 * SECOND
"""A past day is sealed once nothing has been written to it for this long."""

# Any day is sealed when its log has grown this long, since every read of that day goes through it.
_MAX_ENTRIES = 128
_MAX_WEIGHT = 20_000
# Much of a rewrite's cost is fixed, so a day that was sealed within `QUIET` may gather this many.
_MAX_ENTRIES_WHEN_BUSY = 2_048
_DAYS_AT_ONCE = 32
# Compressing takes the processor's time, which on a small board is well over the limit for the store's answers.
_PLANNING_SECONDS = 60

_LOG_SIZES = f"""
SELECT json_group_array(json_array(id, device, day, (
    SELECT iif(sum(weight) >= {_MAX_WEIGHT}, {_MAX_ENTRIES_WHEN_BUSY}, count(*))
    FROM (SELECT weight FROM log WHERE {LOG_OF_DAY} LIMIT {_MAX_ENTRIES_WHEN_BUSY})
))) FROM (SELECT * FROM log_days WHERE id > ? ORDER BY id LIMIT ?) AS log_days
"""
_LISTED_AT_ONCE = 10_000

DayKey = tuple[str, int]


class Sealer:
    def __init__(self, database: Database, objects: Objects, clock: Callable[[], int]) -> None:
        self.written: dict[DayKey, int] = {}
        """When days were last written to, for those where that was a moment ago."""
        self._database = database
        self._objects = objects
        self._clock = clock
        self._due: deque[DayKey] = deque()
        self._sealed: dict[DayKey, int] = {}
        """When days were found due, for those where that was a moment ago."""
        self._failed: set[DayKey] = set()
        self._listed_id = 0
        self._lock = asyncio.Lock()

    async def step(self) -> bool:
        """Seals some of the days that are due. True if more may be."""
        if not self._due:
            await self._find_due()
        if not self._due:
            return bool(self._listed_id)
        days = [self._due.popleft() for _ in range(min(len(self._due), _DAYS_AT_ONCE))]
        _, left = await self.rewrite(days, None)
        self._due.extend(left)
        return True

    async def rewrite(self, days: Sequence[DayKey], removal: Removal | None) -> tuple[int, list[DayKey]]:
        """Does a bounded part of the work on these days. Gives how many readings went, and the days that are left."""
        today, damage = self._clock() // DAY, self._database.damage
        failures: dict[DayKey, Exception] = {}

        def plan(db: sqlite3.Connection) -> list[Rewrite]:
            rewrites: list[Rewrite] = []
            with db:
                db.execute("BEGIN")
                for device_id, day in days[:_DAYS_AT_ONCE]:
                    try:
                        rewrites.append(plan_rewrite(db, device_id, day, removal, is_open=day >= today))
                    except Exception as error:  # One day that cannot be sealed must not keep the others waiting.
                        if removal or isinstance(error, sqlite3.DatabaseError):
                            raise
                        failures[device_id, day] = error
                    if sum(one.work + len(one.pictures) * 400 for one in rewrites) >= LOG_WEIGHT:
                        break
            return rewrites

        # The lock only saves work: a rewrite that another has overtaken is not applied.
        async with self._lock:
            with use_budget(_PLANNING_SECONDS):
                rewrites = await self._database.read(plan)
            # Pictures first: only the reading leads to its picture, so an interrupted delete could not find it again.
            await each([key for one in rewrites for key in one.pictures], self._objects.delete)
            applied = await self._database.writer.run(
                lambda db: [one for one in rewrites if one.apply(db)], len(rewrites)
            )
        finished = {(one.device_id, one.day) for one in applied if one.is_whole}
        for key, error in failures.items():
            finished.add(key)
            if isinstance(error, Damaged):
                damage.note(error)
            else:
                self._failed.add(key)
                log.error("the day %s of %s stays in the log", date_key(key[1]), shown(key[0]), exc_info=error)
        for device_id, day in finished:
            if removal and removal.covers(day * DAY, (day + 1) * DAY - 1):
                damage.forget(device_id, day)
        return sum(one.deleted for one in applied), [key for key in days if key not in finished]

    async def _find_due(self) -> None:
        asked = self._listed_id, _LISTED_AT_ONCE
        [text] = await self._database.read(lambda db: db.execute(_LOG_SIZES, asked).fetchone())
        listed = msgspec.json.decode(text, type=list[tuple[int, str, int, int]])
        self._listed_id = max(listed)[0] if len(listed) == _LISTED_AT_ONCE else 0
        now_us = self._clock()
        self.written = {key: at for key, at in self.written.items() if 0 <= now_us - at < QUIET}
        self._sealed = {key: at for key, at in self._sealed.items() if 0 <= now_us - at < QUIET}
        for _, device_id, day, length in listed:
            key = device_id, day
            is_long = length >= (_MAX_ENTRIES_WHEN_BUSY if key in self._sealed else _MAX_ENTRIES)
            is_due = is_long or (day < now_us // DAY and key not in self.written)
            if is_due and key not in self._failed and key not in self._database.damage:
                self._due.append(key)
                self._sealed[key] = now_us
