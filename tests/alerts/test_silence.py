"""Silence rules and the status of devices."""

import random

import pytest

from sensorday.access.model import WHOLE_FLEET, Grant
from sensorday.alerts.rules.model import Silence
from sensorday.core.device_settings import ValidRange
from sensorday.core.devices import DevicePatch
from sensorday.core.errors import Unavailable
from sensorday.core.hours import parse_window
from sensorday.core.numbers import Scaled
from sensorday.core.ranges import RangeRequest
from sensorday.core.times import DAY, HOUR, MINUTE, SECOND, format_time
from sensorday.fleet.activity import Activity
from sensorday.fleet.last_seen_records import HEADERS, MAPS
from sensorday.reports.page import report_html
from sensorday.reports.service import ReportRequest
from sensorday.reports.table import report_csv
from sensorday.store.layout import read_all
from tests.storage.replicas import WRITES, draft

pytestmark = pytest.mark.anyio

QUIET = Silence(2 * MINUTE)
FIRING, RESOLVED = [("f", "firing")], [("f", "resolved")]


async def report(service, times, *devices, every=30, **options):
    for _ in range(times):
        for device in devices or ("f",):
            await service.post(device, **{name: one for name, one in ({"t": 1} | options).items() if one is not None})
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


@pytest.mark.slow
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
    await service.rule(Silence(2 * MINUTE, hours=parse_window("12:05", "13:00")))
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


async def test_the_maps_of_dead_replicas_are_taken_over_so_the_table_does_not_grow(simulate):
    service = await simulate(2)
    for _ in range(3):
        await report(service, 4)
        await service.restart()
    await report(service, 40, every=12)
    headers, maps = [dict(await read_all(service.app.table, pk)) for pk in (HEADERS, MAPS)]
    assert len(headers) == 2 and {key.split("#")[0] for key in maps} == set(headers) and len(maps) <= 31


async def test_an_idle_service_writes_its_arrivals_once_an_hour(simulate):
    service = await simulate()
    await service.rule(QUIET, device_id="dead")
    await report(service, 5)
    await service.run(30, every=3)
    calls = service.replicas[0].wire.calls
    calls.clear()
    await service.run(3600, every=4)
    assert sum(calls[name] for name in WRITES) == 1


@pytest.mark.parametrize("clean", [False, True])
@pytest.mark.parametrize("mishap", ["missing", "garbled"])
async def test_a_damaged_map_is_rebuilt_from_the_readings(simulate, mishap, clean):
    service = await simulate()
    await service.rule(QUIET)
    await report(service, 5)
    last_us, table = service.now_us - 30 * SECOND, service.app.table
    await service.run(70, every=2)
    if clean:
        await service.app.last_seen.close()
    keys = [(MAPS, key) for key, _ in await read_all(table, MAPS)]
    await (table.delete(keys) if mishap == "missing" else table.put([(*key, {"packed": "AAAA"}) for key in keys]))
    await service.restart()
    await service.run(126, every=3)
    assert [one.since_us for one in await service.alerts(firing=True)] == [last_us]


async def test_a_large_map_is_split_over_items_and_read_back_whole(simulate):
    service, chance = await simulate(), random.Random(0)
    arrivals = {chance.randbytes(64).hex(): service.now_us - place for place in range(5000)}
    for device_id, arrival_us in arrivals.items():
        service.app.last_seen.change(device_id).note_arrival(arrival_us)
    await service.restart(clean=True)
    assert {key: one.arrival_us for key, one in service.app.last_seen.devices.items()} == arrivals
    assert max(len(item["packed"]) for _, item in await read_all(service.app.table, MAPS)) < 390_000


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("replicas", [1, 2])
async def test_rules_and_arrivals_from_a_fast_clock_hide_no_silence(simulate, replicas, restart):
    service = await simulate(replicas)
    await service.rule(Silence(2 * MINUTE, "t"), device_id="probe")
    await service.rule(QUIET, device_id="never")
    await report(service, 3, "probe")
    service.clock.now_us -= 1000 * DAY
    if restart:
        await service.restart(clean=True)
    await report(service, 2, "probe", t=None, battery=1)
    assert await service.alerts() == []
    await report(service, 4, "probe", t=None, battery=1)
    assert {one.device_id for one in await service.alerts(firing=True)} == {"probe", "never"}


async def test_a_silence_outlasts_a_step_back_of_the_clock_and_ends_at_the_next_arrival(simulate):
    service = await simulate()
    await service.rule(QUIET)
    await report(service, 4)
    await service.run(120, every=3)
    service.clock.now_us -= 2 * HOUR
    await service.run(30, every=3)
    assert service.events() == [FIRING]
    await report(service, 1)
    assert service.events() == [FIRING, RESOLVED]


def test_bursts_and_one_breakdown_leave_the_rhythm_as_it_is():
    activity = Activity()
    for report_us in (1, 2, 3, 30, 31, 32):
        for request in range(3):
            activity.note_arrival(report_us * HOUR + request * SECOND)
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


async def test_a_store_from_before_arrivals_were_kept_gets_them_from_its_readings(simulate):
    service = await simulate()
    service.app.ingest.before_acknowledging.clear()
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


async def test_a_report_tells_who_acknowledged_a_gap(simulate):
    service = await simulate()
    await service.rule(QUIET)
    await report(service, 4)
    await service.run(150, every=3)
    [alert] = await service.alerts()
    await service.app.alerting.alerts.annotate(
        Grant("admin", WHOLE_FLEET, token_name="Night"), alert.id, None, acknowledge=True
    )
    asked = ReportRequest(None, "f", RangeRequest(start=format_time(alert.since_us - MINUTE)))
    made = await service.app.reports.make(Grant("read", WHOLE_FLEET), asked)
    gap, acknowledgement = report_csv(made).decode().splitlines()[-2:]
    assert (",gap," in gap, ",acknowledgement," in acknowledgement, ",Night," in acknowledgement) == (True, True, True)
    assert b" by Night" in report_html(made)
