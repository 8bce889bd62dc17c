"""The time that one request may wait for the store, summed over all its calls."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from time import monotonic

from sensorday.storage.ports import STORE_SECONDS

# An ordinary read makes fewer calls than this, and gets fewer items.
_LARGE_CALLS = 8
_LARGE_ITEMS = 200

_current: ContextVar["Allowance | None"] = ContextVar("allowance", default=None)


class Allowance:
    """`with allowance as seconds` goes around a wait, which must end within `seconds`.

    Waits that overlap count once, and the time between waits, which is the processor's or the client's, not at all.
    """

    __slots__ = ("_calls", "_items", "_left", "_since", "_waits", "is_open")

    def __init__(self) -> None:
        self.is_open = True
        self._left = STORE_SECONDS
        self._since = 0.0
        self._waits = self._calls = self._items = 0

    def __enter__(self) -> float:
        now = monotonic()
        if not self._waits:
            self._since = now
        self._waits += 1
        return self._left - (now - self._since)

    def __exit__(self, *_: object) -> None:
        self._waits -= 1
        if not self._waits:
            self._left -= monotonic() - self._since

    def earn(self, items: int) -> None:
        """Notes an answered call. A large job that makes progress gets the whole time anew."""
        self._calls += 1
        self._items += items
        if self._calls >= _LARGE_CALLS or self._items >= _LARGE_ITEMS:
            self._calls = self._items = 0
            self._left, self._since = STORE_SECONDS, monotonic()


def allowance() -> Allowance:
    """The running request's, or a whole one for work that belongs to no request or has outlived its own."""
    current = _current.get()
    return current if current and current.is_open else Allowance()


@contextmanager
def shared_allowance() -> Iterator[None]:
    """Makes the calls of the block, and of the tasks that it starts, draw on one allowance."""
    shared = Allowance()
    token = _current.set(shared)
    try:
        yield
    finally:
        shared.is_open = False
        _current.reset(token)
