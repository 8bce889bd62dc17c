"""Scheduled work: one owner at a time, a takeover when it goes, and a clean stop."""

import asyncio
import re
from contextlib import AsyncExitStack

import pytest

from sensorday.core.errors import Unavailable
from sensorday.store.jobs import Job, JobLease, Scheduler
from tests.storage.replicas import Wire
from tests.support.processes import wait_until

pytestmark = pytest.mark.anyio


async def until(condition):
    async with asyncio.timeout(60):
        while not condition():  # noqa: ASYNC110
            await asyncio.sleep(0.01)


@pytest.mark.parametrize("kind", ["embedded", "dynalite"])
async def test_one_replica_runs_a_job_and_another_takes_over(new_backend, kind):
    working, overlaps, starts = set(), [], []

    def scheduler(name, table):
        async def start():
            starts.append(name)

        async def step():
            overlaps.extend(working)
            working.add(name)
            try:
                await asyncio.Event().wait()
            finally:
                working.remove(name)

        return Scheduler([Job("work", 1, step, start=start)], JobLease(table, seconds=2))

    async with new_backend(kind).open() as (table, _), AsyncExitStack() as running:
        wires, stacks = {name: Wire() for name in "abc"}, {name: AsyncExitStack() for name in "abc"}
        for name, wire in wires.items():
            await running.enter_async_context(stacks[name])
            await stacks[name].enter_async_context(scheduler(name, wire.connect(table)).running())
        await until(lambda: working)
        [cut_off] = working
        wires[cut_off].is_dead = True
        await until(lambda: working - {cut_off})
        [stopped] = working
        await stacks[stopped].aclose()
        assert stopped not in working
        await until(lambda: working - {cut_off, stopped})
    assert (overlaps, working, set(starts)) == ([], set(), set("abc"))


async def test_a_job_outlives_failures_and_goes_on_while_it_has_more():
    outcomes = [RuntimeError("a fault"), Unavailable("down"), True, True, False]

    async def step():
        if isinstance(outcome := outcomes.pop(0), Exception):
            raise outcome
        return outcome

    async def idle():
        pass

    scheduler = Scheduler([Job("flaky", 0.01, step), Job("rare", 3600, idle)], None)
    async with scheduler.running():
        await until(lambda: scheduler.stats["flaky"].steps == 3)
        assert scheduler.stats["rare"].steps == 1
    assert scheduler.stats["flaky"].failures >= 2 and not scheduler.stats["rare"].is_running


def test_jobs_show_in_the_metrics(embedded):
    steps = re.compile(r'sensorday_job_steps_total{job="problems"} [1-9]')
    assert wait_until(lambda: steps.search(embedded.http.get("/metrics").text), "a step")
