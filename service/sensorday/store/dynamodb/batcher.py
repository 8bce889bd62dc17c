"""Shares BatchWriteItem calls among concurrent requests, fairly."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass
from typing import Any

from sensorday.core.errors import Unavailable
from sensorday.core.tasks import Background
from sensorday.core.time_budget import TimeBudget, current_budget
from sensorday.store.aws.calls import Refused, backoff_seconds
from sensorday.store.ports import Key, TableStats, admit

Request = dict[str, Any]
"""A PutRequest or a DeleteRequest."""

_BATCH_ITEMS = 25
MAX_CALLS = 16
# While other calls are out, a batch waits this long to fill. Nearly all the CPU goes per call, not per item.
_FILL_SECONDS = 0.005


@dataclass(slots=True, eq=False)
class _Job:
    """One caller's writes. Batches are filled round-robin, so a backfill delays another request by a batch or so."""

    waiting: deque[tuple[Key, Request]]
    unfinished: int
    done: asyncio.Future[None]
    budget: TimeBudget
    throttles: int = 0
    is_queued: bool = False
    is_paused: bool = False
    is_isolated: bool = False
    """Set once DynamoDB has called a batch with its items invalid. It then gets batches of its own."""


_Batch = dict[Key, tuple[Request, list[_Job]]]


class Batcher:
    def __init__(self, send: Callable[[list[Request]], Awaitable[Iterable[Key]]], stats: TableStats) -> None:
        """`send` makes one attempt and gives the keys that were left unprocessed."""
        self._send = send
        self._stats = stats
        self._loop = asyncio.get_running_loop()
        self._queue: deque[_Job] = deque()
        self._calls = 0
        self._background = Background()
        self._dispatch_handle: asyncio.Handle | None = None
        self._fill_timer: asyncio.TimerHandle | None = None

    async def write(self, requests: dict[Key, Request]) -> None:
        """Returns when all have landed. Raises `Unavailable` when the time budget runs out first."""
        if not requests:
            return
        admit(self._stats, len(requests))
        budget = current_budget()
        job = _Job(deque(requests.items()), len(requests), self._loop.create_future(), budget)
        try:
            with budget:
                self._enqueue(job)
                await job.done
            budget.note_progress(len(requests))
        finally:
            self._stats.queued -= job.unfinished
            job.done.cancel()
            job.waiting.clear()

    async def close(self) -> None:
        await self._background.cancel()

    def _enqueue(self, job: _Job) -> None:
        if job.waiting and not job.is_queued and not job.is_paused:
            job.is_queued = True
            self._queue.append(job)
        if self._dispatch_handle is None:
            self._dispatch_handle = self._loop.call_soon(self._dispatch)

    def _dispatch(self, has_waited: bool = False) -> None:
        if has_waited:
            self._fill_timer = None
        else:
            self._dispatch_handle = None
        while self._queue and self._calls < MAX_CALLS:
            if self._calls and not has_waited and not self._can_fill():
                self._fill_timer = self._fill_timer or self._loop.call_later(_FILL_SECONDS, self._dispatch, True)
                return
            if batch := self._next_batch():
                self._calls += 1
                self._background.start(self._call(batch))
        if self._fill_timer and not self._queue:
            self._fill_timer.cancel()
            self._fill_timer = None

    def _can_fill(self) -> bool:
        return len(self._queue) >= _BATCH_ITEMS or sum(len(job.waiting) for job in self._queue) >= _BATCH_ITEMS

    def _next_batch(self) -> _Batch:
        """One item from each job in turn."""
        batch: _Batch = {}
        isolated: _Job | None = None
        while self._queue and len(batch) < _BATCH_ITEMS:
            job = self._queue[0]
            if job.waiting and not job.is_paused:
                key, request = job.waiting[0]
                # One key twice fails the whole call. Puts of one key hold the same reading, so one serves all.
                if batch and (job is not isolated if isolated else job.is_isolated):
                    break
                if key in batch and batch[key][0].keys() != request.keys():
                    break
                isolated = job if job.is_isolated else None
                job.waiting.popleft()
                batch[key] = (request, [*batch[key][1], job] if key in batch else [job])
            self._queue.popleft()
            job.is_queued = bool(job.waiting) and not job.is_paused
            if job.is_queued:
                self._queue.append(job)
        return batch

    async def _call(self, batch: _Batch) -> None:
        jobs = {job for _, owners in batch.values() for job in owners}
        unprocessed: Iterable[Key] = batch
        try:
            unprocessed = await self._send([request for request, _ in batch.values()])
        except Refused as error:
            if error.code == "ValidationException" and len(jobs) > 1:
                for job in jobs:
                    job.is_isolated = True
            else:
                self._fail(jobs, error)
        except Unavailable:
            pass
        except Exception as error:
            self._fail(jobs, error)
        finally:
            self._calls -= 1
        self._record_outcome(batch, set(unprocessed))
        self._dispatch_handle = self._dispatch_handle or self._loop.call_soon(self._dispatch)

    def _record_outcome(self, batch: _Batch, unprocessed: set[Key]) -> None:
        advanced, throttled = set(), set()
        for key, (request, owners) in batch.items():
            for job in owners:
                if job.done.done():
                    continue
                if key in unprocessed:
                    job.waiting.append((key, request))
                    throttled.add(job)
                    continue
                job.unfinished -= 1
                self._stats.queued -= 1
                if job.unfinished:
                    advanced.add(job)
                else:
                    job.done.set_result(None)
        for job in advanced:
            if not job.done.done():
                job.throttles = 0
                job.budget.note_progress()
        self._stats.retries += bool(throttled)
        for job in throttled:
            # Only the jobs that were throttled back off. The others go on at full speed.
            if not job.is_paused:
                job.is_paused = True
                self._loop.call_later(backoff_seconds(job.throttles), self._resume, job)
                job.throttles += 1

    def _resume(self, job: _Job) -> None:
        job.is_paused = False
        self._enqueue(job)

    @staticmethod
    def _fail(jobs: Iterable[_Job], error: Exception) -> None:
        for job in jobs:
            if not job.done.done():
                job.done.set_exception(error)
