"""An upgrade or a restore in the midst of an alarm loses nothing of it. frozen/make_alarm.py made the stores."""

import asyncio
import sys

import pytest

from sensorday.alerts.evaluation import no_data
from sensorday.core.times import DAY, MINUTE, now_us
from tests.alerts.receivers import Receiver
from tests.alerts.simulation import Simulation
from tests.operations.frozen.make_alarm import IMPORTED, MUTED, TOLD, WAITING, state
from tests.operations.stores import in_process
from tests.operations.test_frozen import known_part, thaw
from tests.support.processes import wait_until
from tests.support.service import Server, device_path

WITH_SHIFTED_CLOCK = """
import runpy, time
real = time.time_ns
time.time_ns = lambda: real() + {shift_us} * 1000
runpy.run_module("sensorday", run_name="__main__")
"""


async def point_channel_at(url, backend, channel_id, shift_us):
    """Before any job runs, since the frozen address is that of a receiver that is long gone."""
    async with in_process(backend, lambda: now_us() + shift_us) as (_, http):
        (await http.patch(f"/v1/channels/{channel_id}", json={"url": url})).raise_for_status()


@pytest.mark.parametrize(
    "kind",
    [
        "embedded",
        pytest.param("dynamodb", marks=pytest.mark.slow),
        "backup",
        pytest.param("backup on dynamodb", marks=pytest.mark.slow),
    ],
)
@pytest.mark.slow
def test_the_alarm_goes_on(new_backend, kind):
    backend, then = thaw(new_backend, 2, kind, "alarm")
    shift_us = then["frozenAt"] + MINUTE - now_us()
    command = [sys.executable, "-c", WITH_SHIFTED_CLOCK.format(shift_us=shift_us)]
    [channel], [imported] = then["records"].pop("channels")["channels"], then["records"]["imports"]["imports"]
    audit = then["records"].pop("audit")["entries"]
    alert_ids = {alert["deviceId"]: alert["id"] for alert in then["records"]["alerts"]["alerts"]}

    def events(device):
        alerts = [alert for request in receiver.at("/duty") for alert in request.json.get("alerts", ())]
        return [(alert["event"], alert["id"]) for alert in alerts if alert["deviceId"] == device]

    with Receiver() as receiver:
        asyncio.run(point_channel_at(f"{receiver.url}/duty", backend, channel["id"], shift_us))
        with Server(backend, command=command) as server:
            now = state(server)
            assert known_part(now["devices"], then["devices"]) == then["devices"]
            assert known_part(now["records"], then["records"]) == then["records"]
            assert known_part(now["records"]["audit"]["entries"][-len(audit) :], audit) == audit

            wait_until(lambda: events(WAITING), "the message that waited")
            # A backup of format 2 does not say which alarms were delivered, so all are sent again.
            told_again = [("firing", alert_ids[TOLD])] if kind.startswith("backup") else []
            assert told_again or receiver.at("/duty")[0].json == then["message"]
            assert not events(MUTED)

            server.post(WAITING, {"temperature": -6})
            server.post(TOLD, {"temperature": -19})
            server.http.delete(f"{device_path(MUTED)}/mute").raise_for_status()
            wait_until(lambda: events(TOLD)[len(told_again) :] and events(MUTED), "the recovery and the muted alarm")
            assert events(TOLD) == [*told_again, ("resolved", alert_ids[TOLD])]
            assert events(MUTED) == [("firing", alert_ids[MUTED])]
            assert events(WAITING) == [("firing", alert_ids[WAITING])]

            def alerts():
                listed = server.http.get("/v1/alerts").json()["alerts"]
                return {alert["id"]: (alert["state"], alert["peak"]) for alert in listed}

            wait_until(lambda: alerts()[alert_ids[WAITING]] == ("firing", -6), "the new peak")
            assert alerts().keys() == set(alert_ids.values())
            assert server.http.delete(f"/v1/imports/{imported['id']}/readings").json()["deleted"] == 24
            server.get(IMPORTED, status=404)


@pytest.mark.anyio
@pytest.mark.parametrize(("days_dead", "told"), [(0, {TOLD, WAITING}), (30, set())])
async def test_an_upgrade_tells_of_no_device_that_stopped_long_ago(new_backend, monkeypatch, days_dead, told):
    monkeypatch.setattr(no_data, "LEAST_WAIT", MINUTE)
    backend, then = thaw(new_backend, 2, "embedded", "alarm")
    start_us = then["frozenAt"] + MINUTE + days_dead * DAY
    async with in_process(backend, lambda: start_us) as (_, http):
        [silence] = [one for one in (await http.get("/v1/rules")).json()["rules"] if one.get("silentFor")]
        (await http.delete(f"/v1/rules/{silence['id']}")).raise_for_status()
        for device in (TOLD, WAITING, IMPORTED):
            (await http.patch(device_path(device), json={"reportsEvery": "20s"})).raise_for_status()
    async with backend.open() as ports:
        service = Simulation(ports, backend, 1, monkeypatch)
        service.clock.now_us = start_us
        try:
            await service.start_missing()
            await service.run(150, every=3)
            assert {one.device_id for one in await service.alerts() if one.is_silence} == told
        finally:
            await service.close()
