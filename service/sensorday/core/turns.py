"""Shares the service between tokens that read: how many reads run at once, and how many of them may be large.

The HTTP API gives each read that can be long a `ReadTurn`. Code that gathers values for it calls `make_room`.
"""

import asyncio
from collections import Counter, deque
from contextvars import ContextVar

from sensorday.core.errors import Unavailable

BUSY = "the service is busy with other large answers; send the request again"

_WAIT_SECONDS = 10
_LARGE_VALUES = 300_000

current_turn: ContextVar["ReadTurn | None"] = ContextVar("current_turn", default=None)


class FairSlots:
    """A free slot goes to the waiting token that has the fewest, and among those to each in turn."""

    def __init__(self, total: int, for_each_token: int) -> None:
        self._total = total
        self._for_each_token = for_each_token
        self._taken: Counter[str | None] = Counter()
        self._waiting: dict[str | None, deque[asyncio.Future[None]]] = {}

    async def acquire(self, token_id: str | None) -> None:
        acquired = asyncio.get_running_loop().create_future()
        self._waiting.setdefault(token_id, deque()).append(acquired)
        self._hand_out()
        try:
            async with asyncio.timeout(_WAIT_SECONDS):
                await acquired
        except (TimeoutError, asyncio.CancelledError) as error:
            if not acquired.cancelled():  # The slot came in the same moment.
                self.release(token_id)
            if isinstance(error, TimeoutError):
                raise Unavailable(BUSY) from None
            raise

    def release(self, token_id: str | None) -> None:
        self._taken -= Counter([token_id])
        self._hand_out()

    def _hand_out(self) -> None:
        while self._waiting and self._taken.total() < self._total:
            token_id = min(self._waiting, key=self._taken.__getitem__)
            if self._taken[token_id] >= self._for_each_token:
                return
            queue = self._waiting.pop(token_id)
            if not (acquired := queue.popleft()).cancelled():
                acquired.set_result(None)
                self._taken[token_id] += 1
            if queue:
                self._waiting[token_id] = queue


class ReadTurn:
    """The slots that one request has taken. They are given back when its answer is built."""

    def __init__(self, any_read: FairSlots, large_read: FairSlots) -> None:
        self.token_id: str | None = None
        self._needed = [any_read, large_read]
        self._taken: list[FairSlots] = []
        self._lock = asyncio.Lock()

    async def take(self, *, is_large: bool) -> None:
        async with self._lock:
            for slots in self._needed[len(self._taken) : 1 + is_large]:
                await slots.acquire(self.token_id)
                self._taken.append(slots)

    def end(self) -> None:
        self._needed = []
        while self._taken:
            self._taken.pop().release(self.token_id)


async def wait_for_turn(token_id: str | None) -> None:
    """Called once the token is known to be good, so that a request without one keeps nobody waiting."""
    if turn := current_turn.get():
        turn.token_id = token_id
        await turn.take(is_large=False)


async def make_room(values: int) -> None:
    """Tells how many values the running read holds in memory. With many, it waits for its turn as a large one."""
    if values > _LARGE_VALUES and (turn := current_turn.get()):
        await turn.take(is_large=True)
