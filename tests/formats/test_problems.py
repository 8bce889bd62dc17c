import asyncio
from contextlib import asynccontextmanager

import pytest

from sensorday.application import open_application
from sensorday.core.devices import DevicePatch
from sensorday.core.errors import Unavailable
from sensorday.core.times import DAY, MINUTE, SECOND
from sensorday.fleet import problems as limits
from sensorday.store.dynamodb.readings import DynamoReadings
from sensorday.store.layout import problems_pk, read_all
from tests.support.processes import wait_until
from tests.support.service import Server, device_path


def listed(server, device):
    return [(one["kind"], one["count"], one["reason"]) for one in server.get(device, "problems")["problems"]]


def test_problems_are_counted_newest_first_and_go_with_the_device(embedded, device):
    embedded.post(device, {"t": 1})
    assert listed(embedded, device) == []
    for uptime in (5, 65, 125):
        embedded.post(device, {"ts": uptime, "t": 1}, 422)
    embedded.post(device, [{"t": 1, "h1": None}] * 2 + [{"t": 1, "h2": None}])
    found = embedded.get(device, "problems")["problems"]
    assert [(one["kind"], one["count"]) for one in found] == [("warning", 1), ("warning", 2), ("rejected", 3)]
    assert "1970-01-01T00:02:05Z" in found[2]["reason"]
    assert found[2]["firstAt"] < found[2]["lastAt"]
    assert embedded.http.delete(device_path(device)).json()["done"]
    embedded.get(device, "problems", 404)


def test_device_with_nothing_stored_shows_its_unreadable_bodies(embedded, device):
    embedded.get(device, "problems", 404)
    embedded.post(device, "t=1", 400)
    with embedded.client(embedded.new_token("write", device)) as client:
        assert client.post("/v1/readings", json=[{}] * 20_001).status_code == 413
        assert client.get(device_path(device) + "/problems").status_code == 403
    [(_, _, too_many), (_, _, not_json)] = listed(embedded, device)
    assert ("20,000" in too_many, "JSON" in not_json) == (True, True)
    embedded.get(device, status=404)


def test_device_with_nothing_but_problems_can_be_deleted(embedded, device):
    embedded.post(device, "t=1", 400)
    assert embedded.http.delete(device_path(device)).json() == {"deleted": 0, "done": True}
    embedded.get(device, "problems", 404)
    embedded.get(device, status=404)
    assert embedded.http.delete(device_path(device)).status_code == 404


def test_nothing_is_recorded_beyond_the_tokens_reach(embedded, device):
    other = f"{device}-other"
    for token in (None, embedded.new_token("read"), embedded.new_token("write", device)):
        with embedded.client(token) as client:
            client.post(device_path(other) + "/readings", content="junk")
            client.post("/v1/readings", json=[{"deviceId": other, "t": 1e99}, {"deviceId": other, "t": 1}])
            client.post("/write", content=f"m,device={other} t=junk")
    embedded.get(other, "problems", 404)
    reasons = [reason for _, _, reason in listed(embedded, device)]
    assert len(reasons) == 4
    assert f'was used to post to "{other}"; correct the id in the address to "{device}"' in reasons[-1]


def test_broken_bodies_are_told_apart_by_their_fault_and_not_by_their_numbers(embedded, device):
    for body in ('{"t": 1, "h": 4 "p": 1}', '{"t": 1, "h": 4;"p": 1}', '{"t": 1, "h": 4]', '{"t": 1, "h": 4'):
        embedded.post(device, body, 400)
    for value in ("7", "21.5", "1013.25"):
        embedded.post(device, f'{{"temperature": {value}, "air": {value} "battery": {value}, "rssi": 1}}', 400)
    found = listed(embedded, device)
    assert [count for _, count, _ in found] == [3, 1, 1, 1, 1]
    assert '"h": 4▸;"p"' in found[3][2]


def test_dismissed_problems_are_gone_until_they_happen_again(server, device):
    path = device_path(device) + "/problems"
    assert server.http.delete(path).status_code == 404
    server.post(device, [{"t": 1}, {"ts": 5, "t": 1}, {"ts": 6, "t": 1}], 207)
    with server.client(server.new_token("read")) as reader:
        assert reader.delete(path).status_code == 403
    assert server.http.delete(path).status_code == 204
    assert listed(server, device) == []
    server.post(device, {"ts": 7, "t": 1}, 422)
    [(_, count, reason)] = listed(server, device)
    assert count == 1 and '"Time of a reading" to "The time of arrival"' in reason


def test_problems_reach_another_replica_and_outlive_a_restart(new_backend):
    backend = new_backend("dynalite")
    with Server(backend) as second:
        with Server(backend) as first:
            first.post("a", {}, 422)
            wait_until(lambda: second.http.get("/v1/devices/a/problems").status_code == 200, "the first write")
            first.post("a", {}, 422)
        assert listed(second, "a")[0][:2] == ("rejected", 2)


class Watched:
    """A table that counts the writes of problems and can fail them, and a clock that the test sets."""

    def __init__(self, table):
        self.table, self.writes, self.is_down, self.now_us = table, 0, False, 20_000 * DAY

    def __getattr__(self, name):
        return getattr(self.table, name)

    async def update(self, pk, *rest):
        if pk.endswith("#problems"):
            if self.is_down:
                raise Unavailable("down")
            self.writes += 1
        return await self.table.update(pk, *rest)


@pytest.fixture
def replicas(new_backend):
    @asynccontextmanager
    async def open_two(kind="embedded"):
        async with new_backend(kind).open() as (table, objects):
            world = Watched(table)
            async with (
                open_application(world, objects, DynamoReadings, system_clock=lambda: world.now_us) as one,
                open_application(world, objects, DynamoReadings, system_clock=lambda: world.now_us) as other,
            ):
                await one.catalog.patch("a", DevicePatch())
                yield world, one.problems, other.problems

    return open_two


async def counts(problems, device="a"):
    return {problem.reason: problem.count for problem in await problems.recent(device)}


@pytest.mark.anyio
@pytest.mark.parametrize("kind", ["embedded", "dynalite"])  # moto can let two conditional writes both pass.
async def test_replicas_add_up_when_they_write_at_once(replicas, kind):
    async with replicas(kind) as (world, one, other):
        for _ in range(3):
            one.note("a", "warning", "dead")
            other.note("a", "warning", "dead", 10)
            world.now_us += DAY
            await asyncio.gather(one.write_due(), other.write_due())
        world.now_us += DAY
        await one.write_due()
        await other.write_due()
        assert await counts(one) == await counts(other) == {"dead": 33}


@pytest.mark.anyio
async def test_warning_on_every_reading_costs_four_writes_a_day_and_news_comes_sooner(replicas):
    async with replicas() as (world, one, other):
        for minute in range(3 * 1440):
            if minute == 1440:
                assert world.writes <= 12
                world.writes = 0
            world.now_us += MINUTE
            one.note("a", "warning", f"the time {minute} is ahead")
            await one.write_due()
        assert world.writes == 8
        assert await counts(one) == {"the time 4319 is ahead": 4320}
        one.note("a", "rejected", "new")
        world.now_us += 60 * MINUTE
        await one.write_due()
        assert await counts(other) == await counts(one)


@pytest.mark.anyio
async def test_size_is_bounded_warnings_leave_room_for_rejections_and_old_ones_expire(replicas):
    async with replicas() as (world, one, other):
        one.note("a", "rejected", "kept")
        for number in range(100):
            world.now_us += DAY // 10
            one.note("a", "warning", f"key{number} " + "x" * 10_000)
            await one.write_all()
        reasons = list(await counts(other))
        assert (len(reasons), reasons[0][:5], reasons[-1]) == (limits.MAX_OF_A_KIND + 1, "key99", "kept")
        assert max(map(len, reasons)) == limits.MAX_REASON_CHARS
        world.now_us += limits.KEPT_FOR + 1
        assert await counts(other) == {}


@pytest.mark.slow
@pytest.mark.anyio
async def test_junk_ids_are_bounded_in_memory_and_in_writes(replicas):
    async with replicas() as (world, one, other):
        for number in range(limits.MAX_DEVICES + 1):
            one.note(f"junk-{number}", "rejected", "bad")
        assert (await counts(one, "junk-0"), await counts(one, "junk-1")) == ({}, {"bad": 1})
        for _ in range(120):
            await one.write_due()
            world.now_us += SECOND
        assert world.writes == limits.BURST + 1
        one.note("a", "rejected", "real")
        await one.write_due()
        assert await counts(other) == {"real": 1}


@pytest.mark.anyio
async def test_failed_write_loses_no_count(replicas):
    async with replicas() as (world, one, other):
        one.note("a", "rejected", "bad", 3)
        world.is_down = True
        with pytest.raises(Unavailable):
            await one.write_due()
        assert await counts(one) == {"bad": 3}
        world.is_down, world.now_us = False, world.now_us + MINUTE
        await one.write_due()
        assert await counts(other) == {"bad": 3}


@pytest.mark.anyio
async def test_another_replica_does_not_bring_cleared_problems_back(replicas):
    async with replicas() as (world, one, other):
        one.note("a", "rejected", "bad")
        await one.write_due()
        one.note("a", "rejected", "bad")
        await other.clear("a")
        world.now_us += DAY
        await one.write_due()
        assert await read_all(world, problems_pk("a")) == []
        assert await counts(one) == {}
