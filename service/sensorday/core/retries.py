"""Retries for a job of hours, so that it outlasts a throttle of seconds."""

from collections.abc import Awaitable, Callable
from typing import TypeVar

import stamina

from sensorday.core.errors import may_pass

T = TypeVar("T")

# The adapters log a fault's cause. stamina would add a line without one for each retry.
stamina.instrumentation.set_on_retry_hooks([])


async def with_retries(work: Callable[[], Awaitable[T]]) -> T:
    """Tries five times over half a minute. `work` must be safe to repeat."""
    # Not stamina's decorator, whose reference cycle would keep `work` and its pictures until a garbage collection.
    attempts = stamina.retry_context(may_pass, 5, timeout=None, wait_initial=0.5, wait_exp_base=4, wait_max=20)
    async for attempt in attempts:
        with attempt:
            return await work()
    raise AssertionError("the last attempt returns or raises")
