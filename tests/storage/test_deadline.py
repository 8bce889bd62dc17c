import asyncio

import pytest

from sensorday.domain.errors import Unavailable
from sensorday.runtime.deadline import Deadline

pytestmark = pytest.mark.anyio


async def forever():
    await asyncio.Event().wait()


async def test_a_wait_past_the_deadline_is_unavailable_and_the_task_goes_on():
    with pytest.raises(Unavailable), Deadline(30), Deadline(0):
        await forever()
    assert asyncio.current_task().cancelling() == 0


async def test_two_that_run_out_together_give_one_error():
    with pytest.raises(Unavailable), Deadline(0), Deadline(0):
        await forever()
    assert asyncio.current_task().cancelling() == 0


async def test_a_block_that_has_ended_is_left_alone_and_the_next_gets_what_is_left():
    deadline = Deadline(0)
    with deadline:
        pass
    await asyncio.sleep(0.15)
    with pytest.raises(Unavailable), deadline:
        await forever()


async def test_progress_renews_it():
    with Deadline(0) as deadline:
        deadline.renew(30)
        assert await asyncio.sleep(0.15, "done") == "done"


async def test_a_cancellation_from_outside_stays_one():
    async def wait():
        with Deadline(30):
            await forever()

    task = asyncio.create_task(wait())
    await asyncio.sleep(0)
    task.cancel()
    with pytest.raises(asyncio.CancelledError):
        await task
