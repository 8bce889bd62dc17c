"""Runs each job again and again: some on every replica, the others on the replica that holds the lease."""

import asyncio
import logging
import secrets
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Sequence
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from time import monotonic

from sensorday.core.errors import SensordayError
from sensorday.store.conditions import Not, Test, exists
from sensorday.store.layout import STORE
from sensorday.store.ports import Change, Table

LEASE_SECONDS = 30.0

_KEY = (STORE, "job-lease")
_FREE = "free"


class JobLease:
    """Makes one replica the owner of the jobs that must not run twice.

    It compares no clocks. The owner stops a while before `seconds` have passed since it began its last renewal, and
    another replica takes over only after it has itself watched the item stay unchanged for that long.
    """

    def __init__(self, table: Table, seconds: float = LEASE_SECONDS) -> None:
        self.seconds = seconds
        self._table = table
        self._holder = secrets.token_hex(6)
        self._watched: tuple[str, float] | None = None

    async def acquire(self) -> bool:
        """Takes the lease if it is free, lapsed or this replica's own. Taking it again renews it."""
        version = (await self._table.get(*_KEY) or {}).get("version")
        if version not in (None, _FREE) and not version.startswith(self._holder):
            if self._watched is None or self._watched[0] != version:
                self._watched = version, monotonic()
            if monotonic() - self._watched[1] < self.seconds:
                return False
        renewed = f"{self._holder}.{secrets.token_hex(4)}"
        # The new version passes too, in case the client retries an update that landed.
        unchanged = Not(exists("version")) if version is None else Test("version", "IN", (version, renewed))
        return await self._table.update(*_KEY, Change({"version": renewed}), unchanged) is not None

    async def release(self) -> None:
        await self._table.update(*_KEY, Change({"version": _FREE}), Test("version", "begins_with", (self._holder,)))


log = logging.getLogger(__name__)

_MAX_RETRY_SECONDS = 10.0
_RELEASE_SECONDS = 1.0


@dataclass(frozen=True, slots=True)
class Job:
    name: str
    every_seconds: float
    step: Callable[[], Awaitable[bool | None]]
    """Does bounded work, and gives True if more is waiting. It may be cancelled at any await, so it keeps its progress
    in the store."""
    on_every_replica: bool = False
    """For work on what a replica holds in its own memory."""
    start: Callable[[], Awaitable[None]] | None = None
    """Runs before the first step, each time this replica becomes the job's owner."""


@dataclass(slots=True)
class JobStats:
    is_running: bool = False
    steps: int = 0
    failures: int = 0
    seconds: float = 0
    last_success: float = 0
    """In seconds since 1970."""


class Scheduler:
    def __init__(self, jobs: Sequence[Job], lease: JobLease | None) -> None:
        """Without a lease this process is the store's only one, and runs every job."""
        self._jobs = jobs
        self._lease = lease
        self.stats = {job.name: JobStats() for job in jobs}

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        """Runs the jobs until the block ends. Then it cancels them, and hands the lease on."""
        leased = [job for job in self._jobs if self._lease and not job.on_every_replica]
        tasks = [asyncio.create_task(self._run_all(job for job in self._jobs if job not in leased))]
        if self._lease and leased:
            tasks.append(asyncio.create_task(self._compete(self._lease, leased)))
        try:
            yield
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)
            if self._lease and leased:
                with suppress(SensordayError, TimeoutError):  # Then it lapses.
                    await asyncio.wait_for(self._lease.release(), _RELEASE_SECONDS)

    async def _compete(self, lease: JobLease, jobs: list[Job]) -> None:
        while True:
            if held_until := await self._acquire(lease):
                await self._own(lease, jobs, held_until)
            await asyncio.sleep(lease.seconds / 12)

    async def _own(self, lease: JobLease, jobs: list[Job], held_until: float) -> None:
        """Runs the jobs for as long as renewals of the lease come through in time."""
        with suppress(TimeoutError):
            async with asyncio.timeout_at(held_until) as limit, asyncio.TaskGroup() as group:
                group.create_task(self._run_all(jobs))
                pause = lease.seconds / 3
                while True:
                    await asyncio.sleep(pause)
                    if renewed_until := await self._acquire(lease):
                        limit.reschedule(renewed_until)
                    pause = lease.seconds / (3 if renewed_until else 12)
        log.warning("the lease on the jobs could not be renewed; they wait for the replica that takes it")

    @staticmethod
    async def _acquire(lease: JobLease) -> float | None:
        """The loop's time until which jobs may run. The rest of the lease is for their last writes to land."""
        held_until = asyncio.get_running_loop().time() + lease.seconds * 5 / 6
        with suppress(SensordayError):
            if await lease.acquire():
                return held_until
        return None

    async def _run_all(self, jobs: Iterable[Job]) -> None:
        async with asyncio.TaskGroup() as group:
            for job in jobs:
                group.create_task(self._run(job))

    async def _run(self, job: Job) -> None:
        stats, start = self.stats[job.name], job.start
        stats.is_running, is_failing = True, False
        try:
            while True:
                began = time.perf_counter()
                try:
                    if start:
                        await start()
                        start = None
                    has_more = await job.step()
                except Exception as error:
                    stats.failures += 1
                    if not is_failing:
                        is_expected = isinstance(error, SensordayError)
                        log.warning("the job %s failed: %s", job.name, error, exc_info=None if is_expected else error)
                    is_failing = True
                    await asyncio.sleep(min(job.every_seconds, _MAX_RETRY_SECONDS))
                    continue
                took, is_failing = time.perf_counter() - began, False
                stats.steps, stats.seconds, stats.last_success = stats.steps + 1, stats.seconds + took, time.time()
                # A job with a backlog rests for as long as it worked, which leaves requests half of the time.
                await asyncio.sleep(min(took, job.every_seconds) if has_more else job.every_seconds)
        finally:
            stats.is_running = False
