"""Each device's recent rejections and warnings, for firmware that shows its answers to nobody.

A replica counts them in memory and adds its counts to the device's one item ever more rarely, so that a device
which warns on every reading costs four writes a day. A crash loses the counts since the last write.
"""

import asyncio
import re
import secrets
from collections import OrderedDict
from collections.abc import Callable, Iterable
from contextvars import Context
from dataclasses import dataclass, field
from typing import Literal
from weakref import WeakValueDictionary

import msgspec

from sensorday.domain.memo import Memo
from sensorday.domain.times import DAY, HOUR, MINUTE, SECOND
from sensorday.runtime.tasks import Background, each
from sensorday.storage.conditions import Not, Test, exists
from sensorday.storage.layout import DEVICES, problems_pk
from sensorday.storage.ports import Attributes, Change, Table

Kind = Literal["rejected", "warning"]

MAX_OF_A_KIND = 12
MAX_REASON_CHARS = 400
KEPT_FOR = 30 * DAY
MAX_DEVICES = 5_000
"""How many devices a replica counts for in memory. The one that was quiet for longest gives way."""
BURST = 100
"""Writes that a replica may make at once. It earns one a second, and one a minute for devices that do not exist."""

_SORT_KEY = "recent"
_NEWS_WAIT = HOUR
_REPEAT_WAIT = 6 * HOUR
_TICK_SECONDS = 1.0
_NUMBER = re.compile(r"(?<![\w.])[0-9][\w:.+-]*+")


class Problem(msgspec.Struct, frozen=True, array_like=True, gc=False):
    kind: Kind
    reason: str
    """The latest of the reasons that differ only in their numbers and times."""
    count: int
    first_us: int
    last_us: int


_decode = msgspec.json.Decoder(list[Problem]).decode
_gists: Memo[str, int] = Memo(lambda reason: hash(_NUMBER.sub("#", reason)), size=4096)


class _Tally:
    """Problems by kind and gist, each kind with its own room so that warnings never push out a rejection."""

    __slots__ = ("_kinds",)

    def __init__(self, problems: Iterable[Problem] = ()) -> None:
        self._kinds: dict[Kind, dict[int, Problem]] = {}
        for problem in sorted(problems, key=lambda problem: problem.last_us):
            self.add(problem)

    def __bool__(self) -> bool:
        return bool(self._kinds)

    def add(self, new: Problem) -> None:
        kept, gist = self._kinds.setdefault(new.kind, {}), _gists[new.reason]
        if old := kept.pop(gist, None):
            new = Problem(new.kind, new.reason, old.count + new.count, min(old.first_us, new.first_us), new.last_us)
        kept[gist] = new
        if len(kept) > MAX_OF_A_KIND:
            del kept[next(iter(kept))]

    def oldest_first(self) -> list[Problem]:
        every = (problem for kept in self._kinds.values() for problem in kept.values())
        return sorted(every, key=lambda problem: (problem.last_us, problem.kind == "rejected"))


@dataclass(slots=True)
class _Watch:
    """What one replica holds for a device."""

    unwritten: _Tally = field(default_factory=_Tally)
    written: frozenset[int] = frozenset()
    """The gists that the item had after this replica's last write."""
    has_news: bool = False
    tries: int = 0
    tried_us: int = 0

    def is_due(self, now_us: int) -> bool:
        wait_us: int = min(4**self.tries * SECOND, _NEWS_WAIT if self.has_news else _REPEAT_WAIT)
        return bool(self.unwritten) and abs(now_us - self.tried_us) >= wait_us


class _Allowance:
    """A token bucket."""

    def __init__(self, period_us: int) -> None:
        self._period_us = period_us
        self._spent_until_us = 0

    def take(self, now_us: int) -> bool:
        # The upper bound matters after the clock was set back.
        spent_until_us = min(max(self._spent_until_us, now_us - BURST * self._period_us), now_us)
        is_left = spent_until_us + self._period_us <= now_us
        self._spent_until_us = spent_until_us + is_left * self._period_us
        return is_left


class Problems:
    def __init__(self, table: Table, background: Background, clock: Callable[[], int]) -> None:
        self._table = table
        self._background = background
        self._clock = clock
        self._watches: OrderedDict[str, _Watch] = OrderedDict()
        self._locks: WeakValueDictionary[str, asyncio.Lock] = WeakValueDictionary()
        self._writes, self._stranger_writes = _Allowance(SECOND), _Allowance(MINUTE)
        self._timer: asyncio.TimerHandle | None = None
        self._round: asyncio.Task[None] | None = None

    def note(self, device_id: str, kind: Kind, reason: str, count: int = 1) -> None:
        """Touches memory alone."""
        now_us, reason = self._clock(), reason[:MAX_REASON_CHARS]
        watch = self._watches.get(device_id) or self._watches.setdefault(device_id, _Watch())
        self._watches.move_to_end(device_id)
        if len(self._watches) > MAX_DEVICES:
            self._watches.popitem(last=False)
        if now_us - watch.tried_us > 2 * DAY:
            watch.tries = 0
        watch.unwritten.add(Problem(kind, reason, count, now_us, now_us))
        watch.has_news |= _gists[reason] not in watch.written
        self._schedule()

    async def recent(self, device_id: str) -> list[Problem]:
        """Newest first: what any replica has written, and what this one has yet to write."""
        async with self._lock(device_id):
            item = await self._table.get(problems_pk(device_id), _SORT_KEY)
            watch = self._watches.get(device_id) or _Watch()
            return self._merged(item, _still_standing(watch, item).oldest_first())[::-1]

    async def clear(self, device_id: str) -> None:
        async with self._lock(device_id):
            self._watches.pop(device_id, None)
            await self._table.delete([(problems_pk(device_id), _SORT_KEY)])

    async def write_due(self) -> None:
        now_us = self._clock()
        due = [(device_id, watch) for device_id, watch in reversed(self._watches.items()) if watch.is_due(now_us)]
        # Devices that have an item first, and of the others the latest, so that few wait behind a flood of junk ids.
        for device_id, watch in sorted(due, key=lambda pair: (not pair[1].written, pair[1].tried_us)):
            if not self._writes.take(now_us):
                return
            await self._write(device_id, watch)

    async def close(self) -> None:
        """Writes what is left, latest first, since the caller may not wait for all."""
        if self._timer:
            self._timer.cancel()
        left = [(device_id, watch) for device_id, watch in reversed(self._watches.items()) if watch.unwritten]
        await each(left, lambda pair: self._write(*pair))

    def _schedule(self) -> None:
        if self._timer is None:
            # A context of its own, as the writes belong to no request.
            self._timer = asyncio.get_running_loop().call_later(_TICK_SECONDS, self._tick, context=Context())

    def _tick(self) -> None:
        self._timer = None
        if self._round is None or self._round.done():
            if not any(watch.unwritten for watch in self._watches.values()):
                return
            self._round = self._background.start(self.write_due())
        self._schedule()

    def _lock(self, device_id: str) -> asyncio.Lock:
        return self._locks.setdefault(device_id, asyncio.Lock())

    def _merged(self, item: Attributes | None, more: list[Problem]) -> list[Problem]:
        since_us = self._clock() - KEPT_FOR
        problems = [*(_decode(item["problems"]) if item else ()), *more]
        return _Tally(problem for problem in problems if problem.last_us >= since_us).oldest_first()

    async def _write(self, device_id: str, watch: _Watch) -> None:
        """What fails, or loses to another replica's write, waits for the device's next turn."""
        key, device_key = (problems_pk(device_id), _SORT_KEY), (DEVICES, device_id)
        async with self._lock(device_id):
            watch.tries, watch.tried_us = min(watch.tries + 1, 8), self._clock()
            items = await self._table.get_many([key, device_key])
            item = items.get(key)
            if self._watches.get(device_id) is not watch or not _still_standing(watch, item):
                return
            if not items and not self._stranger_writes.take(self._clock()):
                return
            taken, watch.unwritten = watch.unwritten.oldest_first(), _Tally()
            merged, version = self._merged(item, taken), secrets.token_hex(6)
            change = Change({"problems": msgspec.json.encode(merged).decode(), "version": version})
            # Our own version passes too, in case the client retries a write that landed.
            unchanged = Test("version", "IN", (item["version"], version)) if item else Not(exists("version"))
            try:
                if await self._table.update(*key, change, unchanged):
                    taken, watch.written = [], frozenset(_gists[problem.reason] for problem in merged)
            finally:
                left = [*taken, *watch.unwritten.oldest_first()]
                watch.unwritten = _Tally(left)
                watch.has_news = any(_gists[problem.reason] not in watch.written for problem in left)


def _still_standing(watch: _Watch, item: Attributes | None) -> _Tally:
    """An item that is gone was cleared through another replica, and the repeats of its problems go with it."""
    if item is None and watch.written:
        unwritten = watch.unwritten.oldest_first()
        watch.unwritten = _Tally(problem for problem in unwritten if _gists[problem.reason] not in watch.written)
        watch.written = frozenset()
    return watch.unwritten
