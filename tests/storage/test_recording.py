"""What writers record beside the readings: arrival times, the fleet index and leases."""

import asyncio

import pytest

from sensorday.core.errors import Unavailable
from sensorday.core.times import DAY, HOUR, MINUTE, SECOND
from sensorday.store.dynamodb.days import LEASES, list_days
from sensorday.store.layout import DEVICES
from tests.storage.replicas import MARCH_1, days_from, draft

pytestmark = [pytest.mark.anyio, pytest.mark.item_engine, pytest.mark.parametrize("ports", ["embedded"], indirect=True)]


async def test_equal_readings_without_a_time_stay_apart_in_a_slow_batch(ports, clock, new_replica):
    replica = new_replica()

    async def take_long_while_others_post(name, items, *_):
        if name == "put" and len(items) > 1:
            clock.now_us += 4 * SECOND
            await replica.write(draft("other", None, t=1))

    replica.wire.before = take_long_while_others_post
    ids = await replica.write(*(draft("d", None, t=1) for _ in range(20_000)))
    assert [reading.data_id for reading in await replica.readings("d", days_from(MARCH_1 + DAY))] == ids


async def test_every_device_of_a_large_request_moves_in_the_fleet_index(ports, clock, new_replica):
    replica, names = new_replica(), [f"d{n}" for n in range(400)]
    for _ in range(2):
        clock.now_us += HOUR
        await replica.write(*(draft(name, clock(), t=1) for name in names))
        await replica.app.finish_background_work()
    assert {(await replica.app.catalog.device(name)).indexed_us for name in names} == {clock()}


async def test_a_backfill_moves_its_device_once(ports, new_replica):
    replica, moves = new_replica(), []
    await replica.write(draft("d", MARCH_1 - 400 * DAY, t=1))

    async def count_moves(name, *arguments):
        moves.append(name == "update" and arguments[0] == DEVICES)

    replica.wire.before = count_moves
    await replica.write(*(draft("d", MARCH_1 - days * DAY, t=1) for days in range(300, -1, -1)))
    await replica.app.finish_background_work()
    assert (sum(moves), (await replica.app.catalog.device("d")).indexed_us) == (1, MARCH_1)


async def test_a_lease_in_constant_use_lets_go_of_earlier_hours(ports, clock, new_replica):
    clock.now_us = MARCH_1 + HOUR
    replica = new_replica()
    for minutes in range(0, 20 * 60, 3):
        clock.now_us = MARCH_1 + HOUR + minutes * MINUTE
        await replica.write(draft("d", clock() - HOUR, t=1))
    [day] = await list_days(ports[0], "d", MARCH_1 // DAY, MARCH_1 // DAY)
    assert day.leased_hours(clock()) == 1 << 19
    assert len(day.item[LEASES]) < 16


async def test_one_failed_release_leaves_one_day_leased(ports, clock, new_replica):
    replica = new_replica()

    async def fail_one_release(name, *arguments):
        if name == "update" and arguments[1] == "2026-03-01" and arguments[2].discard:
            raise Unavailable("throttled")

    replica.wire.before = fail_one_release
    await replica.write(*(draft("d", MARCH_1 - days * DAY, t=1) for days in range(50)))
    await replica.app.finish_background_work()
    assert sum(bool(day.leased_hours(clock())) for day in await list_days(ports[0], "d", 0, MARCH_1 // DAY)) == 1


async def test_known_metrics_that_arrive_one_by_one_are_looked_up_once(ports, clock, new_replica):
    replica, names = new_replica(), [f"m{n}" for n in range(50)]
    await new_replica().write(draft("d", clock(), **dict.fromkeys(names, 1)))
    clock.now_us += DAY
    for name in names:
        await replica.write(draft("d", clock(), **{name: 2}))
    assert replica.wire.items_read == len(names)
    assert {reading.time_us for reading in (await replica.latest("d")).values()} == {clock()}


async def test_charts_of_overlapping_hours_read_each_cold_hour_once(ports, new_replica):
    replica = new_replica()
    await replica.write(*(draft("d", MARCH_1 + n * MINUTE, t=n) for n in range(1440)))
    charts = await asyncio.gather(*(replica.series("d", days_from(MARCH_1 + n * HOUR)) for n in range(5, -1, -1)))
    assert [chart[1]["t"]["value"] for chart in charts] == [list(range(60 * n, 1440)) for n in range(5, -1, -1)]
    assert replica.wire.items_read < 1440 + 20
