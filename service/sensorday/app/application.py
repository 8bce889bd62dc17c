"""The parts of the store, wired together over one table and one object store."""

import asyncio
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager, suppress
from datetime import tzinfo
from functools import partial

from sensorday.app.deletion import Deletion
from sensorday.app.fleet import Fleet
from sensorday.app.ingest import Ingest
from sensorday.domain.errors import Misconfigured, Unavailable
from sensorday.domain.times import now_us
from sensorday.runtime.tasks import Background, each
from sensorday.storage.dynamodb.block_store import BlockStore
from sensorday.storage.dynamodb.newest import Newest
from sensorday.storage.dynamodb.packer import Packer
from sensorday.storage.dynamodb.recorder import Recorder
from sensorday.storage.layout import FORMAT_VERSION, STORE
from sensorday.storage.ports import STORE_SECONDS, Change, Objects, Table
from sensorday.storage.records.catalog import Catalog
from sensorday.storage.records.changes import Changes
from sensorday.storage.records.problems import Problems
from sensorday.storage.records.tokens import Tokens


class Store:
    """One replica's view. Several may share a table, with clocks up to ten minutes apart."""

    def __init__(
        self, table: Table, objects: Objects, secret: bytes, default_zone: tzinfo | None, clock: Callable[[], int]
    ) -> None:
        self.table = table
        self.objects = objects
        self.secret = secret
        """Signs cursors and links, and is the same on every replica."""
        self.default_zone = default_zone
        self.clock = clock
        self.background = Background()
        self.changes = Changes(table, self.background)
        self.tokens = Tokens(table, self.changes, clock)
        self.catalog = Catalog(table, self.changes, self.background)
        self.recorder = Recorder(table, self.catalog, self.background, clock)
        self.ingest = Ingest(table, objects, self.catalog, self.recorder, clock, default_zone)
        blocks = BlockStore(table)
        self.packer = Packer(table, blocks, self.recorder, self.background, clock)
        newest = Newest(table, self.packer)
        self.fleet = Fleet(table, self.catalog, newest, clock)
        self.problems = Problems(table, self.background, clock)
        self.deletion = Deletion(
            table, objects, self.catalog, self.tokens, self.recorder, blocks, newest, self.problems, clock
        )

    async def check(self) -> None:
        """Raises unless both stores answer."""
        checks: list[Callable[[], Awaitable[object]]] = [self.table.check, self.objects.check]
        checks.append(partial(self.table.get, STORE, "format"))
        await each(checks, lambda check: check())

    async def settle(self) -> None:
        """Finishes what acknowledged requests left for later. Nothing is lost if this never runs."""
        await self.recorder.release()
        await self.background.finish()


@asynccontextmanager
async def open_store(
    table: Table, objects: Objects, default_zone: tzinfo | None = None, clock: Callable[[], int] = now_us
) -> AsyncIterator[Store]:
    """Raises `Misconfigured` for stores that are not set up, or that hold a newer format."""
    await table.check()
    await objects.check()
    store = Store(table, objects, await _open_format(table), default_zone, clock)
    try:
        yield store
    finally:
        store.recorder.close()
        with suppress(TimeoutError, Unavailable):
            async with asyncio.timeout(STORE_SECONDS):
                await store.settle()
        with suppress(TimeoutError, Unavailable, Misconfigured):
            async with asyncio.timeout(STORE_SECONDS):
                await store.problems.close()
        await store.background.cancel()


async def _open_format(table: Table) -> bytes:
    first_use = Change(default={"version": FORMAT_VERSION, "secret": secrets.token_hex(32)})
    item = await table.get(STORE, "format") or await table.update(STORE, "format", first_use) or {}
    if item["version"] > FORMAT_VERSION:
        raise Misconfigured(
            f"the store holds format {item['version']} and this release reads up to {FORMAT_VERSION}; upgrade Sensorday"
        )
    return bytes.fromhex(item["secret"])
