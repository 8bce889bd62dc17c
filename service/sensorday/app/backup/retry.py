"""Retries for backup and restore, so that a job of hours outlasts a throttle of seconds."""

from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial
from typing import TypeVar

import stamina

from sensorday.domain.errors import Unavailable
from sensorday.storage.ports import Row, Table

T = TypeVar("T")

_PAGE_ITEMS = 2000

# The adapters log a fault's cause. stamina would add a line without one for each retry.
stamina.instrumentation.set_on_retry_hooks([])


async def with_retries(work: Callable[[], Awaitable[T]]) -> T:
    """Tries five times over half a minute. `work` must be safe to repeat."""
    # Not stamina's decorator, whose reference cycle would keep `work` and its pictures until a garbage collection.
    attempts = stamina.retry_context(Unavailable, 5, timeout=None, wait_initial=0.5, wait_exp_base=4, wait_max=20)
    async for attempt in attempts:
        with attempt:
            return await work()
    raise AssertionError("the last attempt returns or raises")


async def pages(table: Table, pk: str, *, descending: bool = False) -> AsyncIterator[list[Row]]:
    """A whole partition. A page that fails is asked for again from where it began."""
    query = partial(table.query, pk, limit=_PAGE_ITEMS, descending=descending)
    page = await with_retries(query)
    yield page.rows
    while page.last_key is not None:
        page = await with_retries(partial(query, after=page.last_key))
        yield page.rows


async def rows(table: Table, pk: str, *, descending: bool = False) -> AsyncIterator[Row]:
    async for page in pages(table, pk, descending=descending):
        for row in page:
            yield row
