"""Threads for the computing that a query needs, so that a heavy one never holds up the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar, TypeVarTuple

R = TypeVar("R")
Args = TypeVarTuple("Args")

# A pool of its own: in the loop's default one, queries could take every thread from pictures and files.
# It has one more than there are large reads at once, so that a small query never waits for those.
_POOL = ThreadPoolExecutor(3, "influxql")


async def in_thread(work: Callable[[*Args], R], *args: *Args) -> R:
    return await asyncio.get_running_loop().run_in_executor(_POOL, work, *args)
