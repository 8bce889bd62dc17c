import asyncio
import os
import threading

import pytest

from sensorday.core.errors import Unavailable
from sensorday.core.time_budget import LARGE_JOB_CALLS, TimeBudget, current_budget, use_budget
from sensorday.store.objects.folder import Folder
from sensorday.store.ports import Change
from sensorday.store.sqlite import table as sqlite_table
from sensorday.store.sqlite.opening import open_sqlite

pytestmark = pytest.mark.anyio


async def forever():
    await asyncio.Event().wait()


async def test_a_wait_past_the_budget_is_unavailable_and_the_task_goes_on():
    with pytest.raises(Unavailable), TimeBudget(30), TimeBudget(0):
        await forever()
    assert asyncio.current_task().cancelling() == 0


async def test_two_that_run_out_together_give_one_error():
    with pytest.raises(Unavailable), TimeBudget(0), TimeBudget(0):
        await forever()
    assert asyncio.current_task().cancelling() == 0


async def test_a_block_that_has_ended_is_left_alone_and_the_next_gets_what_is_left():
    budget = TimeBudget(0)
    with budget:
        pass
    await asyncio.sleep(0.15)
    with pytest.raises(Unavailable), budget:
        await forever()


async def test_progress_extends_it():
    with TimeBudget(0) as budget:
        budget.extend(30)
        assert await asyncio.sleep(0.15, "done") == "done"


async def test_a_cancellation_from_outside_stays_one():
    async def wait():
        with TimeBudget(30):
            await forever()

    task = asyncio.create_task(wait())
    await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task


async def test_the_tasks_of_a_request_run_out_together_and_later_work_does_not():
    async def wait():
        with current_budget(), current_budget():
            await forever()

    with use_budget(0) as spent:
        outcomes = await asyncio.gather(wait(), wait(), return_exceptions=True)
        left_behind = asyncio.create_task(later())
    assert all(isinstance(outcome, Unavailable) for outcome in outcomes)
    assert await left_behind is not spent


async def later():
    return current_budget()


@pytest.mark.parametrize(("calls", "items"), [(LARGE_JOB_CALLS, 1), (1, 200)])
async def test_only_a_large_job_earns_time(calls, items):
    small, large = TimeBudget(0), TimeBudget(0)
    small.note_progress(1)
    for _ in range(calls):
        large.note_progress(items)
    with large:
        await asyncio.sleep(0.15)
    with pytest.raises(Unavailable), small:
        await forever()


async def test_a_stalled_disk_holds_neither_the_caller_nor_the_event_loop(tmp_path, monkeypatch):
    disk = threading.Event()

    def stall(*_):
        assert threading.current_thread() is not threading.main_thread()
        disk.wait(60)

    async with open_sqlite(tmp_path / "db") as table:
        folder = Folder(tmp_path)
        monkeypatch.setattr(sqlite_table.SqliteTable, "_get", stall)
        monkeypatch.setattr(os, "fsync", stall)
        monkeypatch.setattr(os, "access", stall)
        calls = [table.get("a", "b"), table.update("a", "b", Change({"n": 1}))]
        calls += [folder.put("a", b"", ""), folder.check()]
        with use_budget(0.2):
            outcomes = await asyncio.gather(*calls, return_exceptions=True)
        disk.set()
    assert ["did not answer in time" in str(outcome) for outcome in outcomes] == [True] * 4
