"""Who calls DynamoDB next when more want to than there are connections.

A device's first reading takes several calls in a row. Served in order of arrival, a thousand such requests would
all get halfway and all run out of time. So those that have come furthest go first, and the rest are shed.
"""

import asyncio
from collections import deque
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from contextvars import ContextVar

from sensorday.domain.errors import Unavailable

# A request that starts later than this would not finish.
_START_SECONDS = 2.5
# Past this many calls a request is a large job, and waits in line like a new one.
_FAVOURED_CALLS = 8

_calls_made: ContextVar[int] = ContextVar("calls_made", default=0)


class Turns:
    def __init__(self, count: int) -> None:
        self._free = count
        self._lines: list[deque[asyncio.Future[None]]] = [deque() for _ in range(_FAVOURED_CALLS + 1)]
        """By the number of calls made."""

    @asynccontextmanager
    async def take(self, seconds: float) -> AsyncIterator[None]:
        """Raises `Unavailable` if no turn comes within `seconds`."""
        made = _calls_made.get()
        if self._free:
            self._free -= 1
        else:
            line = self._lines[made if made <= _FAVOURED_CALLS else 0]
            await self._wait(line, seconds if made else min(seconds, _START_SECONDS))
        try:
            yield
            _calls_made.set(made + 1)
        finally:
            # Not at once: the caller's next call is to be in line by then.
            asyncio.get_running_loop().call_soon(self._pass_on)

    async def _wait(self, line: deque[asyncio.Future[None]], seconds: float) -> None:
        line.append(turn := asyncio.get_running_loop().create_future())
        try:
            async with asyncio.timeout(seconds):
                await turn
        except (TimeoutError, asyncio.CancelledError) as error:
            if not turn.cancel() and not turn.cancelled():  # The turn came in the same moment.
                self._pass_on()
            if isinstance(error, TimeoutError):
                raise Unavailable("too many requests are waiting for DynamoDB; send the request again") from None
            raise

    def _pass_on(self) -> None:
        for line in reversed(self._lines):
            while line:
                if not (turn := line.popleft()).done():
                    turn.set_result(None)
                    return
        self._free += 1
