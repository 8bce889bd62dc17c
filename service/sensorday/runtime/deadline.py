"""A time limit around waits. It is `asyncio.timeout` without a timer of its own, of which a posting needs three."""

import asyncio
from time import monotonic
from typing import Any, Self

from sensorday.domain.errors import SensordayError, Unavailable
from sensorday.storage.ports import STORE_SECONDS

_TICK_SECONDS = 0.05

_running: dict[asyncio.AbstractEventLoop, set["Deadline"]] = {}
"""The deadlines whose block has begun. A loop is listed for as long as its one timer looks at them."""


class Deadline:
    """Seconds that are spent over one or more `with` blocks. When they run out, the block is cancelled."""

    __slots__ = ("_cancellations", "_fellows", "_is_over", "_left", "_task", "_until")

    def __init__(self, seconds: float = STORE_SECONDS) -> None:
        self._left = seconds

    def __enter__(self) -> Self:
        loop = asyncio.get_running_loop()
        task = asyncio.current_task(loop)
        assert task
        self._task: asyncio.Task[Any] = task
        self._cancellations, self._is_over, self._until = task.cancelling(), False, monotonic() + self._left
        if loop not in _running:
            _running[loop] = set()
            loop.call_later(_TICK_SECONDS, _tick, loop)
        self._fellows = _running[loop]
        self._fellows.add(self)
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: object) -> None:
        self._fellows.discard(self)
        self._left = self._until - monotonic()
        if self._is_over and self._task.uncancel() <= self._cancellations and kind is asyncio.CancelledError:
            raise self.error() from None

    def error(self) -> SensordayError:
        return Unavailable("the store did not answer in time; send the request again")

    def renew(self, seconds: float = STORE_SECONDS) -> None:
        """Leaves at least `seconds` from now, for a large job that has made progress."""
        self._until = max(self._until, monotonic() + seconds)


def _tick(loop: asyncio.AbstractEventLoop) -> None:
    running, now = _running[loop], monotonic()
    for deadline in [one for one in running if one._until <= now]:
        running.remove(deadline)
        deadline._is_over = True
        deadline._task.cancel()
    if running:
        loop.call_later(_TICK_SECONDS, _tick, loop)
    else:
        del _running[loop]
