"""A job of hours should outlast a throttle of seconds."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import TypeVar

from sensorday.domain.errors import Unavailable
from sensorday.storage.ports import Row, Table

T = TypeVar("T")

PAUSES_SECONDS = (0.5, 2.0, 8.0, 20.0)
_PAGE_ITEMS = 2000


async def patiently(work: Callable[[], Awaitable[T]]) -> T:
    """`work` must be safe to repeat."""
    for pause in PAUSES_SECONDS:
        with suppress(Unavailable):
            return await work()
        await asyncio.sleep(pause)
    return await work()


async def pages(table: Table, pk: str, *, descending: bool = False) -> AsyncIterator[list[Row]]:
    """A whole partition. A page that fails is asked for again from where it began."""
    query = partial(table.query, pk, limit=_PAGE_ITEMS, descending=descending)
    page = await patiently(query)
    yield page.rows
    while page.last_key is not None:
        page = await patiently(partial(query, after=page.last_key))
        yield page.rows


async def rows(table: Table, pk: str, *, descending: bool = False) -> AsyncIterator[Row]:
    async for page in pages(table, pk, descending=descending):
        for row in page:
            yield row
