"""Silence rules and the status of devices."""

import pytest

from sensorday.domain.activity import Activity, Event
from sensorday.domain.alerts.hours import parse_hours
from sensorday.domain.alerts.rules import Silence
from sensorday.domain.devices import DevicePatch
from sensorday.domain.errors import Unavailable
from sensorday.domain.numbers import Scaled
from sensorday.domain.settings import ValidRange
from sensorday.domain.times import DAY, HOUR, MINUTE, SECOND
from tests.storage.replicas import WRITES, draft

pytestmark = pytest.mark.anyio

QUIET = Silence(2 * MINUTE)
FIRING, RESOLVED = [("f", "firing")], [("f", "resolved")]


async def report(service, times, *devices, every=30, **options):
    for _ in range(times):
        for device in devices or ("f",):
            await service.post(device, **{"t": 1} | options)
        await service.run(every, every=3)


@pytest.mark.parametrize("ago", [0, 5 * HOUR, -5 * HOUR])
async def test_silence_goes_by_arrival_whatever_the_devices_clock_says(simulate, ago):
    service = await simulate()
    await service.rule(QUIET)
    await report(service, 5, ago=ago)
    last_us = service.now_us - 30 * SECOND
    await service.run(87, every=3)
    assert await service.alerts() == []
    await service.run(15)
    back_us = service.now_us
    await report(service, 1, ago=ago)
    assert [(one.since_us, one.until_us) for one in await service.alerts()] == [(last_us, back_us)]
    assert service.events() == [FIRING, RESOLVED]


@pytest.mark.parametrize("replicas", [1, 2])
@pytest.mark.parametrize("mishap", ["crash", "stop", "suspend", "ahead", "back"])
async def test_downtime_and_steps_of_the_clock_silence_nobody_and_hide_no_dead_device(simulate, mishap, replicas):
    service = await simulate(replicas)
    await service.rule(QUIET)
    await report(service, 5, "f", "alive")
    if mishap in ("crash", "stop"):
        await service.restart(down_for=3600, clean=mishap == "stop")
    elif mishap == "suspend":
        service.skip(3600)
    else:
        service.clock.now_us += DAY if mishap == "ahead" else -30 * MINUTE
    await service.run(24, every=3)
    assert (await service.alerts(), await service.status("alive")) == ([], "ok")
    await report(service, 6, "alive")
    assert service.events() == [FIRING]


async def test_a_silence_that_was_running_goes_on_after_a_restart(simulate):
    service = await simulate()
    await service.rule(Silence(5 * MINUTE))
    await report(service, 5)
    await service.run(210, every=3)
    await service.restart(down_for=5)
    await service.run(90, every=3)
    assert service.events() == [FIRING]


@pytest.mark.parametrize("second", range(117, 124))
async def test_a_reading_at_another_replica_just_as_silence_is_declared(simulate, second):
    service = await simulate(2)
    await service.rule(QUIET)
    await service.post("f", t=1)
    await service.run(100, every=4)
    await service.run(second - 100)
    await service.post("f", replica=1, t=1)
    await service.run(40, every=2)
    assert await service.alerts(firing=True) == []
    assert await service.status("f") == await service.status("f", replica=1) == "ok"
    assert service.events() in ([[]] if second < 120 else [[], [FIRING, RESOLVED]])


async def test_forty_devices_that_drop_and_return_within_their_minute_are_one_message_each_way(simulate):
    service = await simulate()
    await service.rule(Silence(5 * MINUTE))

    async def minute():
        for place in range(0, 40, 2):
            await service.post(f"f-{place}", t=1)
            await service.post(f"f-{place + 1}", t=1)
            await service.run(3, every=3)

    await minute()
    await service.run(360, every=3)
    await minute()
    await service.run(15)
    assert [(len(one.alerts), one.alerts[0]["event"]) for one in service.sent] == [(40, "firing"), (40, "resolved")]


async def test_a_metric_can_fall_silent_while_its_device_reports(simulate):
    service = await simulate()
    await service.post("f", probe=1)
    await service.rule(Silence(2 * MINUTE, "probe"))
    await report(service, 2, "f", probe=1)
    last_us = service.now_us - 30 * SECOND
    await report(service, 5, "f", "without-a-probe")
    assert [(one.device_id, one.since_us) for one in await service.alerts()] == [("f", last_us)]
    await report(service, 1, "f", probe=1)
    assert service.events() == [FIRING, RESOLVED]


async def test_only_a_rule_that_names_a_device_expects_its_first_reading(simulate):
    service = await simulate()
    await service.rule(QUIET, device_id="f")
    await service.run(135, every=3)
    assert service.events() == [FIRING]


async def test_silence_counts_only_within_the_hours(simulate):
    service = await simulate()
    await service.rule(Silence(2 * MINUTE, hours=parse_hours("12:05", "13:00")))
    await service.post("f", t=1)
    await service.run(417, every=3)
    assert await service.alerts() == []
    await service.run(15)
    assert service.events() == [FIRING]


async def test_status_follows_the_learnt_rhythm_on_every_replica_and_after_restarts(simulate):
    service = await simulate(2)
    assert await service.status("f") == "waiting"
    for turn in range(12):
        await report(service, 1, "f", "slow" if turn % 4 == 0 else "f", replica=turn % 2)
    last_us = service.now_us - 30 * SECOND
    await service.run(90, every=3)
    for _ in range(2):
        for replica in service.replicas:
            view = await replica.app.alerting.status.view()
            assert (view.last_arrival_us("f"), view.learnt_rhythm_us("f")) == (last_us, 30 * SECOND)
            assert (view.status("f"), view.status("slow"), view.status("f", HOUR)) == ("silent", "ok", "ok")
        await service.restart(clean=True)
        await service.run(60, every=3)


async def test_a_problem_shows_until_it_is_cleared(simulate):
    service = await simulate(2)
    await service.post("f", t=1)
    service.app.problems.note("f", "rejected", "no value")
    await service.run(3)
    assert await service.status("f", replica=1) == "problem"
    await service.replicas[1].app.problems.clear("f")
    await service.run(3)
    assert await service.status("f") == "ok"


async def test_logs_are_folded_so_the_table_does_not_grow(simulate):
    service = await simulate(2)
    for _ in range(3):
        await report(service, 4)
        await service.restart()
    await service.run(360, every=3)
    rows = (await service.app.table.query("#arrivals", limit=1000)).rows
    assert len({key.split("#")[1] for key, _ in rows if key.startswith("log#")}) == 2 and len(rows) < 30


def test_bursts_and_one_breakdown_leave_the_rhythm_as_it_is():
    activity = Activity()
    for report_us in (1, 2, 3, 30, 31, 32):
        for request in range(3):
            activity.apply(Event("f", report_us * HOUR + request * SECOND), DAY * 9)
    assert activity.rhythm_us == HOUR


async def test_a_probe_that_sends_only_its_error_code_is_silent(simulate):
    service = await simulate()
    await service.app.catalog.patch("f", DevicePatch(metrics={"t": {"valid": ValidRange(excepted=(Scaled(85, 0),))}}))
    await service.rule(Silence(2 * MINUTE, "t"))
    await report(service, 5)
    assert service.events() == []
    await report(service, 5, t=85)
    assert service.events() == [FIRING]


async def test_a_store_that_was_down_silences_nobody(simulate):
    service = await simulate()
    await service.rule(QUIET)
    await report(service, 5)

    async def refuse(name, *_):
        if name in WRITES:
            raise Unavailable("the store is down")

    service.replicas[0].wire.before = refuse
    await service.run(600, every=3)
    service.replicas[0].wire.before = None
    await service.run(24, every=3)
    assert (await service.alerts(), await service.status("f")) == ([], "ok")


async def test_a_store_from_before_arrivals_were_logged_gets_them_from_its_readings(simulate):
    service = await simulate()
    service.app.ingest.listeners.clear()
    await service.post("f", t=1)
    await service.post("wrong-zone", ago=9 * HOUR, t=1)
    await service.post("imported", ago=9 * DAY, t=1)
    posted_us = service.now_us
    await service.run(3)
    view = await service.app.alerting.status.view()
    assert (view.last_arrival_us("f"), view.last_arrival_us("imported")) == (posted_us, None)
    assert view.last_arrival_us("wrong-zone") == pytest.approx(posted_us, abs=SECOND, rel=0)


async def test_recovery_from_a_crash_takes_no_old_batch_for_a_new_arrival(simulate):
    service = await simulate()
    await service.rule(Silence(10 * SECOND))
    await service.replicas[0].write(*(draft("f", None, t=value) for value in range(3)))
    await service.run(20)
    await service.restart()
    await service.run(20)
    assert service.events() == [FIRING]
