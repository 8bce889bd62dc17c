"""Troubles of the whole service, such as a full disk. Channels are told once when one begins, and once when it is over.

The replica that owns the jobs does the telling.
"""

import logging
import secrets
from collections.abc import Awaitable, Callable, Collection, Iterable, Mapping
from contextlib import AbstractAsyncContextManager, suppress
from dataclasses import dataclass, field
from hashlib import blake2b
from itertools import chain
from time import monotonic

import msgspec
from msgspec.structs import replace

from sensorday.core.errors import Unavailable, shown
from sensorday.core.tasks import each
from sensorday.notify import webhook
from sensorday.notify.delivery import Delivery
from sensorday.notify.messages import Message, MessagePart
from sensorday.notify.recipients import Recipients
from sensorday.notify.webhook import NotDelivered
from sensorday.store.layout import read_all
from sensorday.store.ports import Table

log = logging.getLogger(__name__)

Failures = Mapping[str, NotDelivered | None]

TROUBLES = "#troubles"
_FAILING = "failing#"
_WITHOUT_DETAILS = "please tell an admin, who can see the cause"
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
    not_for: Collection[str] = ()
    """The recipients that it keeps messages from."""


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
    _recipients: Recipients
    _named: Callable[[], Awaitable[tuple[Collection[str], Collection[Collection[str]]]]]
    """The ids that the rules for the whole fleet name, and for each rule and group those that hear of its alarms."""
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
        failures = self._delivery.failures()
        for trouble in [*self.watched, *await self._delivery_troubles(failures)]:
            name, found = trouble.name, await trouble.check()
            episode = self._episodes.get(name, _Episode())
            is_well = found is False
            if name not in self._since or self._since[name][0] != is_well:
                self._since[name] = is_well, now
            has_lasted = now - self._since[name][1] >= (_OVER_AFTER_SECONDS if is_well else trouble.after_seconds)
            if has_lasted and isinstance(found, str):
                await self._tell_begun(trouble, found, episode, failures)
            elif has_lasted and is_well and episode.channels:
                part = MessagePart(f"Recovered: {trouble.over_heading}", "The trouble is over.", tone="over")
                await self._tell(name, replace(episode, channels=frozenset()), episode.channels, part)
            if self._unsaved.get(name, now + 1) <= now:
                await self._save(name, [])

    async def _tell_begun(self, trouble: Trouble, found: str, episode: _Episode, failures: Failures) -> None:
        """Tells the admins and those of fleet-wide rules or, if that reaches nobody, the channels that it concerns."""
        directory, (fleet_wide, lists) = await self._recipients.directory(), await self._named()
        own = {*directory.admins(), *directory.reach(fleet_wide, self._clock(), lambda scope: scope.whole_fleet)}
        is_heard = any(not failures.get(one) and (one in directory.channels or directory.can_mail) for one in own)
        # The other channels may be customers', who must learn no names or addresses, and nothing of one another.
        if trouble.not_for and own.isdisjoint(trouble.not_for):
            lists = [ids for ids in lists if not directory.members(ids).isdisjoint(trouble.not_for)]
        others = {*directory.reach(() if is_heard else chain(*lists), self._clock(), lambda _: False)} - own
        for ids, text in ((own, found), (others, _WITHOUT_DETAILS)):
            if channels := ids - episode.channels - {*trouble.not_for}:
                if not episode.channels:
                    episode = _Episode(max(episode.number + 2, self._clock()), secrets.token_hex(8))
                episode = replace(episode, channels=episode.channels | channels)
                part = MessagePart(f"SERVICE TROUBLE: {trouble.heading}", f"{text[0].upper()}{text[1:]}.", tone="alarm")
                await self._tell(trouble.name, episode, channels, part)

    async def _delivery_troubles(self, failures: Failures) -> list[Trouble]:
        """One for the mail server, and one for each channel, and each user whose mail is refused."""
        told = {name for name, episode in self._episodes.items() if episode.channels and name.startswith(_FAILING)}
        if not told and not any(failures.values()):
            return []
        directory, found = await self._recipients.directory(), dict.fromkeys(told, "")
        for key, error in failures.items():
            if error and (recipient := directory.get(key)):
                is_mail = key in directory.users and not error.is_refusal
                what = "mail" if is_mail else f"a message to {shown(recipient.name)}"
                found[_FAILING + ("mail" if is_mail else key)] = f"{what} has not gone out for 15 minutes: {error}"

        def trouble(name: str, text: str) -> Trouble:
            key = name.removeprefix(_FAILING)
            unmailed = (
                one for one, error in failures.items() if one in directory.users and not (error and error.is_refusal)
            )
            ids = {*unmailed} if key == "mail" else {key} & failures.keys()

            async def check() -> str | bool | None:
                return text or (None if ids else False)

            what = "mail" if key == "mail" else "a channel" if key in directory.channels else "a recipient"
            return Trouble(name, f"{what} is failing", f"no more messages wait for {what}", check, not_for=ids)

        return [trouble(name, text) for name, text in found.items()]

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
