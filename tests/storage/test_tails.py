"""A replica keeps the tail of a watched day on DynamoDB, and no write, resend or delete of any replica is hidden."""

import asyncio
import random

import pytest

from sensorday.core.devices import IMAGE_METRIC
from sensorday.core.errors import Unavailable
from sensorday.core.selection import recency
from sensorday.core.times import HOUR, MINUTE, SECOND
from tests.storage.replicas import MARCH_1, days_from, draft, picture

pytestmark = [pytest.mark.anyio, pytest.mark.item_engine, pytest.mark.parametrize("ports", ["embedded"], indirect=True)]

TODAY = days_from(MARCH_1)


async def stream(replica, clock, count):
    """A reading a second, up to now."""
    clock.now_us += count * SECOND
    await replica.write(*(draft("d", clock() - n * SECOND, t=1) for n in range(count)))
    await replica.app.finish_background_work()


async def charted(replica):
    """How many readings the chart has, and how many items that took."""
    replica.wire.items_read = 0
    return len((await replica.series("d", TODAY))[0]), replica.wire.items_read


@pytest.mark.parametrize("seed", range(3))
async def test_chart_and_latest_agree_with_the_items_whatever_any_replica_does(ports, clock, new_replica, seed):
    chance, sent, spared = random.Random(seed), [], 0
    clock.now_us = MARCH_1 + 5 * HOUR + 45 * MINUTE
    skews = chance.sample([-5 * MINUTE, 0, 5 * MINUTE], 3)
    replicas = [new_replica(lambda skew=skew: clock() + skew) for skew in skews]
    for step in range(30):
        writer, kind = chance.choice(replicas[:2]), chance.choice(["stream"] * 6 + ["late", "resend", "delete"])
        if kind == "stream" or not sent:
            clock.now_us += 45 * SECOND
            sent += await writer.write(*(draft("d", clock() - n * SECOND, t=step) for n in range(45)))
        elif kind == "late":
            age = chance.choice([SECOND, MINUTE, 15 * MINUTE, -20 * MINUTE])
            sent += await writer.write(draft("d", clock() - age, picture(step), rare=step))
        elif kind == "resend":
            old = chance.choice(await writer.readings("d", TODAY))
            await writer.write(draft("d", old.time_us, **old.values))
        else:
            await writer.app.readings.delete_ids("d", [chance.choice(sent)])
        if chance.random() < 0.7:
            await writer.app.finish_background_work()

        reader = chance.choice(replicas[1:])
        stored = await reader.readings("d", TODAY)
        reader.wire.items_read = 0
        assert (await reader.series("d", TODAY))[0] == [one.time_us for one in stored]
        spared += reader.wire.items_read < len(stored)
        latest = {
            name: one
            for one in sorted(stored, key=recency)
            for name in [*one.values, *[IMAGE_METRIC] * bool(one.image)]
        }
        assert await reader.app.readings.latest("d", TODAY, ["t", "rare", IMAGE_METRIC]) == latest
    assert spared >= 5, "the tail was hardly ever kept"


async def test_a_put_that_is_under_way_is_not_passed_by_a_narrower_claim(ports, clock, new_replica):
    clock.now_us = MARCH_1
    writer, reader, reached, go_on = new_replica(), new_replica(), asyncio.Event(), asyncio.Event()
    await stream(writer, clock, 100)

    async def hold_one_put(name, *_):
        if name == "put":
            writer.wire.before = None
            reached.set()
            await go_on.wait()

    writer.wire.before = hold_one_put
    slow = asyncio.ensure_future(writer.write(draft("d", clock() + 1, t=2)))
    await reached.wait()
    await stream(writer, clock, 100)
    assert (await charted(reader))[0] == 200
    go_on.set()
    await slow
    assert (await charted(reader))[0] == 201


async def test_a_put_that_failed_may_land_after_later_ones(ports, clock, new_replica):
    clock.now_us = MARCH_1
    writer, reader, delayed = new_replica(), new_replica(), []
    await stream(writer, clock, 100)

    async def lose_the_answer(name, *arguments):
        if name == "put":
            writer.wire.before = None
            delayed.extend(arguments)
            raise Unavailable("timed out")

    writer.wire.before = lose_the_answer
    with pytest.raises(Unavailable):
        await writer.write(draft("d", clock() + 1, t=2))
    await stream(writer, clock, 100)
    assert (await charted(reader))[0] == 200
    await ports[0].put(*delayed)
    assert (await charted(reader))[0] == 201


async def test_the_claim_of_a_replica_that_died_ends_with_its_hour(ports, clock, new_replica):
    clock.now_us = MARCH_1 + 55 * MINUTE
    dead, writer, reader = new_replica(), new_replica(), new_replica()
    await stream(dead, clock, 100)
    await dead.crash()
    clock.now_us += 20 * MINUTE
    await stream(writer, clock, 300)
    await charted(reader)
    count, items = await charted(reader)
    assert (count, items < 5) == (400, True)
