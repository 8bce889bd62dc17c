"""A semaphore whose waiters are served by priority."""

import asyncio
from collections import deque


class PrioritySemaphore:
    def __init__(self, count: int, priorities: int) -> None:
        self._free = count
        self._waiters: list[deque[asyncio.Future[None]]] = [deque() for _ in range(priorities)]

    async def acquire(self, priority: int) -> None:
        """The highest priority goes first, and among equals whoever has waited longest."""
        if self._free:
            self._free -= 1
            return
        self._waiters[priority].append(acquired := asyncio.get_running_loop().create_future())
        try:
            await acquired
        except asyncio.CancelledError:
            if not acquired.cancelled():  # It was acquired and cancelled in the same moment.
                self._wake_next()
            raise

    def release(self) -> None:
        # Deferred, so that a holder that acquires again at once competes with those that wait.
        asyncio.get_running_loop().call_soon(self._wake_next)

    def _wake_next(self) -> None:
        for waiters in reversed(self._waiters):
            while waiters:
                if not (acquired := waiters.popleft()).done():
                    acquired.set_result(None)
                    return
        self._free += 1
