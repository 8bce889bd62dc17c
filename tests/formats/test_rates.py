"""A device that sends too much: the problem that it gets by default, and `maxPerMinute`."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from sensorday.core.errors import Unavailable
from sensorday.core.times import MINUTE, SECOND, now_us
from sensorday.cost.bill import monthly_write_dollars
from sensorday.ingest.mqtt.inbox import InboxMessage
from tests.mqtt.test_storing import subscribed
from tests.operations.stores import in_process
from tests.storage.replicas import Clock
from tests.support.contract import checked, picture

pytestmark = pytest.mark.anyio


class Site:
    def __init__(self, app, http, clock):
        self.app, self.http, self.clock = app, http, clock

    async def post(self, body=None, after_us=0):
        self.clock.now_us += after_us
        return (await self.http.post("/v1/devices/pump/readings", json=body or {"t": 1})).status_code

    async def limit(self, most):
        (await self.http.patch("/v1/devices/pump", json={"maxPerMinute": most})).raise_for_status()

    async def problems(self):
        return await self.app.problems.recent("pump")


@pytest.fixture
def opened(new_backend):
    @asynccontextmanager
    async def opened():
        async with in_process(new_backend("embedded"), clock := Clock(now_us())) as (app, http):
            yield Site(app, http, clock)

    return opened


@pytest.mark.parametrize("usual_reports", [0, 3])
async def test_a_loop_gets_a_problem_with_its_rate_and_cost(opened, usual_reports):
    async with opened() as site:
        site.app.ingest.loops.monthly_dollars = monthly_write_dollars
        for _ in range(usual_reports):
            await site.post(after_us=5 * MINUTE)
        site.clock.now_us += 30 * SECOND
        for _ in range(1232):
            await site.post(after_us=12_500)
        (problem,) = await site.problems()
        assert "sending 4800 readings a minute" in problem.reason and "US$ 131 a month" in problem.reason
        assert (await site.http.get("/v1/devices/pump")).json()["status"] == "problem"


async def test_a_slow_loop_never_becomes_the_usual_rate(opened):
    async with opened() as site:
        await site.post()
        for _ in range(400):
            await site.post(after_us=SECOND if _ else 5 * MINUTE)
        (problem,) = await site.problems()
        assert "sending 60 readings a minute" in problem.reason and "US$" not in problem.reason
        assert problem.last_us > site.clock.now_us - 30 * SECOND


@pytest.mark.slow
@pytest.mark.parametrize(("usual_step_us", "problems"), [(5 * MINUTE, 1), (SECOND, 0)])
async def test_the_usual_rate_outlasts_a_restart(new_backend, usual_step_us, problems):
    backend, clock = new_backend("embedded"), Clock(now_us())
    for count, step_us in ((62, usual_step_us), (350, SECOND)):
        async with in_process(backend, clock) as (app, http):
            await app.last_seen.tick()
            site = Site(app, http, clock)
            for _ in range(count):
                await site.post(after_us=step_us)
            found = await site.problems()
            await app.last_seen.close()
    assert len(found) == problems


@pytest.mark.parametrize("at_a_time", [1, 20])
async def test_a_buffer_is_no_loop(opened, at_a_time):
    async with opened() as site:
        await site.post()
        start_us = site.clock.now_us
        site.clock.now_us += 600 * MINUTE
        buffer = [{"ts": start_us + (1 + place) * MINUTE, "t": place} for place in range(600)]
        for first in range(0, 600, at_a_time):
            assert await site.post(buffer[first : first + at_a_time], 40_000 * at_a_time) == 201
        assert await site.problems() == []


async def test_a_device_that_is_always_fast_is_no_loop(opened):
    async with opened() as site:
        for _ in range(200):
            await site.post([{"t": value} for value in range(20)], SECOND)
        assert await site.problems() == []


async def test_the_limit_is_exact_for_requests_at_once_and_ends_with_its_minute(opened):
    async with opened() as site:
        await site.limit(5)
        await site.post()
        assert sorted(await asyncio.gather(*(site.post() for _ in range(3)))) == [201] * 3
        assert sorted(await asyncio.gather(*(site.post() for _ in range(9)))) == [201] + [429] * 8
        assert [(one.kind, one.count) for one in await site.problems()] == [("rejected", 8)]
        buffer = [{"ts": site.clock.now_us - place * MINUTE, "t": place} for place in range(200)]
        assert await site.post(buffer, 59 * SECOND) == 429
        assert await site.post(buffer, SECOND) == 201
        assert await site.post() == 429
        await site.limit(None)
        assert await site.post() == 201


async def test_a_write_that_failed_does_not_count(opened, monkeypatch):
    async def fail(*_):
        raise Unavailable("the store is throttled")

    async with opened() as site:
        await site.limit(1)
        with monkeypatch.context() as patch:
            patch.setattr(site.app.readings, "append", fail)
            assert await site.post() == 503
        assert [await site.post(), await site.post()] == [201, 429]


async def test_mqtt_drops_and_counts_the_excess_but_keeps_buffers_and_what_waited(opened):
    async with opened() as site, subscribed(site.app) as broker:
        await site.limit(3)
        await broker.store(*[("farm/pump", {"t": value}) for value in range(10)], ("farm/fan", {"t": 1}))
        (problem,) = await site.problems()
        assert (problem.count, site.app.ingest.accepted) == (7, 4) and "dropped" in problem.reason
        times = [site.clock.now_us - place * MINUTE for place in range(20, 10, -1)]
        await broker.store(*[("farm/pump", {"ts": time_us, "t": 1}) for time_us in times])
        for _ in range(10):
            message = InboxMessage(None, None, "farm/pump", b'{"t": 2}', queued_since_us=times[0])
            broker.inbox.add(message, is_retained=False, is_redelivery=False, subscriptions=[])
        await broker.store()
        assert (broker.writer.rejected, site.app.ingest.accepted) == (7, 24)


def test_a_group_s_limit_holds_by_every_protocol(bulk_server, device):
    with checked(bulk_server) as server:
        http, path = server.http, f"/v1/devices/{device}"
        for wrong in (0, 1.5, "5", True):
            assert http.patch(f"/v1/groups/{device}", json={"maxPerMinute": wrong}).status_code == 400
        assert http.patch(f"/v1/groups/{device}", json={"maxPerMinute": 1}).json()["maxPerMinute"] == 1
        shown = http.patch(path, json={"group": device}).json()
        assert shown["effective"]["maxPerMinute"] == {"value": 1, "source": "group"}
        server.post(device, {"t": 1})
        line, senml = f"m,device={device} v=1", {"Content-Type": "application/senml+json"}
        answers = [
            http.post(f"{path}/readings", json={"t": 2}),
            http.post(f"{path}/readings", content='[{"n": "t", "v": 1}]', headers=senml),
            http.post(f"{path}/images", content=picture()),
            http.post("/write", content=line),
            http.post("/api/v2/write", content=line),
            http.post(f"/api/v1/{server.new_token('write', device)}/telemetry", json={"t": 1}),
        ]
        assert [(one.status_code, one.headers["Retry-After"]) for one in answers] == [(429, "60")] * len(answers)
        assert all("maxPerMinute of 1" in one.text for one in answers)
        both = http.post("/v1/readings", json=[{"deviceId": one, "t": 3} for one in (device, f"{device}-2")])
        assert (both.status_code, [one["index"] for one in both.json()["rejected"]]) == (207, [0])
        import_id = http.post("/v1/imports", json={"file": "old.csv", "devices": {device: {}}}).json()["id"]
        assert server.post(device, {"ts": "2024-03-01T00:00:00Z", "t": 1}, importId=import_id)["accepted"] == 1
