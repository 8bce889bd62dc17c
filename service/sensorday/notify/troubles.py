"""Troubles of the whole service, such as a full disk. Channels are told once when one begins, and once when it is over.

The replica that owns the jobs does the telling.
"""

import logging
import secrets
from collections.abc import Awaitable, Callable, Collection, Iterable
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field
from hashlib import blake2b
from time import monotonic

import msgspec
from msgspec.structs import replace

from sensorday.core.errors import Damaged, Unavailable
from sensorday.core.tasks import each
from sensorday.fleet.last_seen import LastSeen
from sensorday.notify import webhook
from sensorday.notify.delivery import Delivery
from sensorday.notify.messages import Message, MessagePart
from sensorday.store.disk_watch import DiskWatch, margin_bytes
from sensorday.store.layout import read_all
from sensorday.store.ports import Table

log = logging.getLogger(__name__)

TROUBLES = "#troubles"
_SAVE_RETRY_SECONDS = 10
# A trouble that comes straight back is the same trouble.
_OVER_AFTER_SECONDS = 15
_HEARTBEAT_SECONDS = 60
_HEARTBEAT_RETRY_SECONDS = 15


@dataclass(frozen=True, slots=True)
class Trouble:
    name: str
    heading: str
    over_heading: str
    check: Callable[[], Awaitable[str | bool | None]]
    """Gives what is wrong and what to do about it, False if all is well, and None while that is not known."""
    after_seconds: float = 0
    """How long it must last to be told."""


class _Episode(msgspec.Struct, frozen=True):
    """The latest time that a trouble began."""

    number: int = 0
    token: str = ""
    """Random, and part of its messages' ids."""
    channels: frozenset[str] = frozenset()
    """Those that have been told of it, and not of its end."""


@dataclass(eq=False)
class Troubles:
    _table: Table
    _delivery: Delivery
    _recipients: Callable[[], Awaitable[Collection[str]]]
    _using_reserve: Callable[[], AbstractAsyncContextManager[None]]
    _clock: Callable[[], int]
    watched: list[Trouble] = field(default_factory=list)
    """Any part of the service adds its own."""
    base_url: str = ""
    _episodes: dict[str, _Episode] = field(default_factory=dict)
    _unsaved: dict[str, float] = field(default_factory=dict)
    """When to try again to store an episode."""
    _since: dict[str, tuple[bool, float]] = field(default_factory=dict)
    """Whether all is well, and since when."""

    async def start(self) -> None:
        rows = await read_all(self._table, TROUBLES)
        self._episodes = {name: msgspec.json.decode(item["episode"], type=_Episode) for name, item in rows}
        self._unsaved, self._since = {}, {}

    async def step(self) -> None:
        now = monotonic()
        for trouble in self.watched:
            name, found = trouble.name, await trouble.check()
            episode = self._episodes.get(name, _Episode())
            is_well = found is False
            if name not in self._since or self._since[name][0] != is_well:
                self._since[name] = is_well, now
            has_lasted = now - self._since[name][1] >= (_OVER_AFTER_SECONDS if is_well else trouble.after_seconds)
            if has_lasted and isinstance(found, str) and (channels := {*await self._recipients()} - episode.channels):
                if not episode.channels:
                    episode = _Episode(max(episode.number + 2, self._clock()), secrets.token_hex(8))
                part = MessagePart(f"SERVICE TROUBLE: {trouble.heading}", f"{found[0].upper()}{found[1:]}.")
                told = replace(episode, channels=episode.channels | channels)
                await self._tell(name, told, channels, replace(part, tone="alarm"))
            elif has_lasted and is_well and episode.channels:
                part = MessagePart(f"Recovered: {trouble.over_heading}", "The trouble is over.", tone="over")
                await self._tell(name, replace(episode, channels=frozenset()), episode.channels, part)
            if self._unsaved.get(name, now + 1) <= now:
                await self._save(name, [])

    async def _tell(self, name: str, episode: _Episode, channels: Iterable[str], part: MessagePart) -> None:
        number, about = episode.number + (part.tone == "over"), frozenset([f"trouble#{name}"])
        part = replace(part, links=(("", f"{self.base_url}/"),), topic=f"trouble#{name}", incident=episode.token)
        messages = []
        for channel_id in channels:
            digest = blake2b(f"{episode.token}#{number}#{channel_id}".encode(), digest_size=12).hexdigest()
            messages.append(Message(f"msg_{digest}", channel_id, self._clock(), (part,), about=about, number=number))
        self._episodes[name] = episode
        self._delivery.add(messages, is_stored=await self._save(name, messages))

    async def _save(self, name: str, messages: list[Message]) -> bool:
        """False if the store did not take it all, which is just what some troubles cause."""
        self._unsaved[name] = monotonic() + _SAVE_RETRY_SECONDS
        with suppress(Unavailable):
            async with self._using_reserve():
                await each(messages, self._delivery.outbox.add)
                episode = msgspec.json.encode(self._episodes[name]).decode()
                await self._table.put([(TROUBLES, name, {"episode": episode})])
            del self._unsaved[name]
        return name not in self._unsaved


@dataclass(eq=False)
class Heartbeat:
    """Calls an outside watcher while the service works. It raises the alarm for troubles that we cannot tell."""

    _is_working: Callable[[], bool]
    _seconds: Callable[[], float]
    url: str | None = None
    """Often a secret, so it is never logged."""
    failures: int = 0
    _due: float = float("-inf")

    async def step(self) -> None:
        if self.url and self._seconds() >= self._due and self._is_working():
            self._due = self._seconds() + _HEARTBEAT_SECONDS - 1
            try:
                await webhook.request("GET", self.url)
            except webhook.NotDelivered as error:
                self.failures, self._due = self.failures + 1, self._seconds() + _HEARTBEAT_RETRY_SECONDS
                log.warning("the heartbeat was not taken: %s", error)


def server_troubles(disk: DiskWatch, table: Table, last_seen: LastSeen) -> list[Trouble]:
    async def check_disk() -> str | bool | None:
        if disk.use is None:
            return None
        if disk.is_full():
            return "readings are refused; delete readings or pictures, set keep, or make room on the disk"
        try:
            await table.check()
        except Damaged:
            pass
        except Unavailable:
            return "readings are refused, since the database cannot be written; check the disk, and any quota on it"
        # Tidying up gives a little room, which readings soon take again.
        return None if disk.use.free_bytes < 2 * margin_bytes(disk.use.total_bytes) else False

    async def check_damage() -> str | bool | None:
        return table.stats.damaged and "some stored data cannot be read; run sensorday check, and do as it says"

    async def check_clock() -> str | bool | None:
        return last_seen.clock_trouble() or False

    return [
        Trouble("disk", "the disk is full or failing", "the disk takes readings again", check_disk, 10),
        Trouble("damage", "the database is damaged", "no damage is left in the database", check_damage),
        Trouble("clock", "the clock may be wrong", "the clock is steady again", check_clock),
    ]
