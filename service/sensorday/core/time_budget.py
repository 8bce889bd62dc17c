"""How long a request may wait for the store, summed over all its calls.

The HTTP API gives each request one `TimeBudget`. Whatever waits on its behalf (an adapter's call, a lock, a task that
several requests share) does so inside `with current_budget():`, and adapters report each answered call to
`note_progress`. Work outside a request gets a whole budget for each wait, unless it sets one with `use_budget`.
"""

import asyncio
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from contextvars import ContextVar
from time import monotonic
from typing import Any, Self

from sensorday.core.errors import Unavailable

STORE_SECONDS = 3.5
"""LoRaWAN servers and Telegraf give up after five seconds, and should hear 503 before that."""

LARGE_JOB_CALLS = 8
"""An ordinary request makes no more calls to the store than this."""
_LARGE_JOB_ITEMS = 200
_TICK_SECONDS = 0.05

request_budget: ContextVar["TimeBudget | None"] = ContextVar("request_budget", default=None)

# One timer a loop checks all the budgets that are being spent. A timer for each wait would slow every request.
_running: dict[asyncio.AbstractEventLoop, set["TimeBudget"]] = {}


class OutOfTime(Unavailable):
    def __init__(self) -> None:
        super().__init__("the store did not answer in time; send the request again")


class TimeBudget:
    """Seconds that are spent inside `with` blocks. When none are left, each open block ends with `OutOfTime`.

    Blocks may nest, and be open in several tasks. Time in which they overlap counts once, and time between them,
    which is the processor's or the client's, not at all. A block must not span a `yield`.
    """

    __slots__ = ("_blocks", "_cancelled", "_items", "_left", "_loop", "_until", "calls", "is_open")

    def __init__(self, seconds: float = STORE_SECONDS) -> None:
        self.calls = 0
        """How many the store has answered."""
        self.is_open = True
        """False once its request has ended. Tasks that the request left behind then stop drawing on it."""
        self._items = 0
        self._left = seconds
        self._loop = asyncio.get_running_loop()
        self._blocks: list[tuple[asyncio.Task[Any], int]] = []
        """Each open block's task, and how often that had been cancelled when the block began."""
        self._cancelled: tuple[asyncio.Task[Any], ...] = ()

    def __enter__(self) -> Self:
        loop = self._loop
        task = asyncio.current_task(loop)
        assert task
        if not self._blocks:
            self._until = monotonic() + self._left
            if loop not in _running:
                _running[loop] = set()
                loop.call_later(_TICK_SECONDS, _tick, loop)
            _running[loop].add(self)
        self._blocks.append((task, task.cancelling()))
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: object) -> None:
        blocks, place = self._blocks, -1
        while len(blocks) > 1 and blocks[place][0] is not asyncio.current_task(self._loop):
            place -= 1
        task, cancellations = blocks.pop(place)
        if not blocks:
            self._left = self._until - monotonic()
            _running[self._loop].remove(self)
        if task in self._cancelled:
            self._cancelled = tuple(other for other in self._cancelled if other is not task)
            # As in `asyncio.timeout`: if something else has cancelled the task too, the cancellation stands.
            if task.uncancel() <= cancellations and kind is asyncio.CancelledError:
                raise OutOfTime from None

    @property
    def is_whole(self) -> bool:
        """Whether, outside its blocks, it has all the time of a new one."""
        return self._left >= STORE_SECONDS

    def extend(self, seconds: float = STORE_SECONDS) -> None:
        """Leaves at least `seconds` from now."""
        if self._blocks:
            self._until = max(self._until, monotonic() + seconds)
        else:
            self._left = max(self._left, seconds)

    def refund(self, seconds: float) -> None:
        """Gives back time in which a transfer was under way, up to a whole budget."""
        left = self._until - monotonic() if self._blocks else self._left
        self.extend(min(left + seconds, STORE_SECONDS))

    def note_progress(self, items: int = 0) -> None:
        """Counts an answered call. A large job gets the whole time anew for as long as the store keeps answering."""
        self.calls += 1
        self._items += items
        if self.calls % LARGE_JOB_CALLS == 0 or self._items >= _LARGE_JOB_ITEMS:
            self._items = 0
            self.extend()

    def _cancel_blocks(self) -> None:
        for task, _ in self._blocks:
            if task not in self._cancelled:
                self._cancelled += (task,)
                task.cancel()


def current_budget() -> TimeBudget:
    """The running request's, or a new one for work that belongs to no request or has outlived its own."""
    budget = request_budget.get()
    return budget if budget and budget.is_open else TimeBudget()


@contextmanager
def use_budget(seconds: float = STORE_SECONDS) -> Iterator[TimeBudget]:
    """Makes the block, and the tasks that it starts, draw on a new budget. Entering it spends nothing."""
    budget = TimeBudget(seconds)
    token = request_budget.set(budget)
    try:
        yield budget
    finally:
        budget.is_open = False
        request_budget.reset(token)


@asynccontextmanager
async def locked(lock: asyncio.Lock) -> AsyncIterator[None]:
    """`async with lock`, with the wait charged to the current budget. Otherwise each holder's timeout adds to it."""
    with current_budget():
        await lock.acquire()
    try:
        yield
    finally:
        lock.release()


def _tick(loop: asyncio.AbstractEventLoop) -> None:
    running, now = _running[loop], monotonic()
    for budget in running:
        if budget._until <= now:
            budget._cancel_blocks()
    if running:
        loop.call_later(_TICK_SECONDS, _tick, loop)
    else:
        del _running[loop]
