"""Limit and state rules, from the reading to the message."""

import httpx
import pytest
from msgspec.structs import replace

from sensorday.access.model import WHOLE_FLEET
from sensorday.alerts.rules.model import Escalation, Limit, State
from sensorday.core.device_settings import Calibration, ValidRange
from sensorday.core.devices import DevicePatch
from sensorday.core.errors import Unavailable
from sensorday.core.numbers import parse_number as number
from sensorday.core.times import DAY, HOUR, MINUTE, SECOND
from sensorday.http.dependencies import Service
from sensorday.imports.settings import FileSettings
from sensorday.ingest.sender import Sender
from sensorday.server.app import create_app
from sensorday.settings import Settings
from tests.alerts.simulation import ADMIN
from tests.storage.replicas import WRITES, draft
from tests.support.service import ADMIN_TOKEN

pytestmark = pytest.mark.anyio

WARM = Limit("t", above=number("-15"), hysteresis=number("1"))
FIRING, RESOLVED = [("f", "firing")], [("f", "resolved")]


async def firing(service, **fields):
    rule = await service.rule(WARM, **fields)
    await service.post("f", t=-9)
    await service.run(15)
    assert service.events() == [FIRING]
    return rule


async def test_a_value_that_hovers_is_one_alert_and_its_recovery_is_told(simulate):
    service = await simulate()
    await firing(service)
    for value in (-15, -14, -15, -4, -15):
        await service.post("f", t=value)
        await service.run(15)
    assert await service.status("f") == "alarm"
    await service.post("f", t=-16)
    await service.run(15)
    (alert,) = await service.alerts()
    assert (alert.peak, alert.until_us - alert.since_us, alert.late) == (number("-4"), 90 * SECOND, False)
    assert service.events() == [FIRING, RESOLVED]
    assert await service.status("f") == "ok"


async def test_an_alarm_outlasts_silence_restarts_and_the_loss_of_its_readings(simulate):
    service = await simulate()
    await firing(service)
    (alert,) = await service.alerts()
    view = await service.replicas[0].view("f")
    await service.app.readings.delete_ids("f", [(await view.latest())["t"].data_id])
    await service.restart(down_for=86_400)
    await service.post("f", other=1)
    await service.run(30)
    assert await service.alerts() == [alert]
    assert service.events() == [FIRING]


@pytest.mark.parametrize("replicas", [1, 2])
async def test_a_reading_that_was_acknowledged_just_before_a_crash_is_told_in_time(simulate, replicas):
    service = await simulate(replicas)
    await service.rule(replace(WARM, for_us=MINUTE))
    await service.post("f", t=-9)
    await service.run(60)
    await service.post("f", t=-9)
    await service.post("old", ago=3 * HOUR, t=-9)
    await service.post("old", ago=2 * HOUR, t=-9)
    await service.post("old", ago=HOUR, t=-20)
    service.replicas[0].wire.is_dead = True
    await service.start_missing()
    await service.run(15 if replicas == 1 else 60)
    assert service.events() == [[("f", "firing"), ("old", "late")]]
    assert (await service.app.alerting.status.view()).last_arrival_us("old") is not None


async def test_late_data_is_recorded_at_its_times_and_told_in_one_message_however_old(simulate):
    service = await simulate()
    await service.rule(WARM)
    await service.post("f", t=-20)
    await service.run(15)
    start_us = service.now_us
    ages = {3 * DAY: -5, 3 * DAY - HOUR: -20, 5 * HOUR: -7, 4 * HOUR: -20}
    buffer = [draft("f", start_us - age, t=value) for age, value in ages.items()]
    for _ in range(2):
        await service.replicas[0].write(*buffer)
        await service.run(15)
    found = [(start_us - one.since_us, start_us - one.until_us, one.late) for one in await service.alerts()]
    assert found == [(3 * DAY, 3 * DAY - HOUR, True), (5 * HOUR, 4 * HOUR, True)]
    assert service.events() == [[("f", "late")] * 2]


async def test_a_buffer_of_many_months_is_judged_whole(simulate):
    service = await simulate()
    await service.rule(WARM)
    await service.restart(down_for=200 * 86_400, clean=True)
    warm = {190, *range(100, 140), 3}
    await service.replicas[0].write(
        *(draft("f", service.now_us - days * DAY, t=-5 if days in warm else -20) for days in range(195))
    )
    await service.run(15)
    assert [(one.until_us - one.since_us) // DAY for one in await service.alerts()] == [1, 40, 1]
    assert service.events() == [[("f", "late")] * 3]


async def test_a_buffer_that_comes_in_many_requests_is_no_flood_and_holds_up_no_alarm(simulate):
    service = await simulate()
    await service.rule(WARM)
    await service.post("f", t=-20)
    start_us = service.now_us - 3 * DAY
    for hour in range(12):
        times = start_us + hour * HOUR, start_us + hour * HOUR + 1000 * SECOND
        await service.replicas[0].write(draft("f", times[0], t=-5), draft("f", times[1], t=-20))
        await service.run(10, every=2)
    await service.post("g", t=-5)
    await service.run(200, every=5)
    assert service.events() == [[("f", "late")], [("g", "firing")], [("f", "late")] * 11]


@pytest.mark.parametrize("seconds", [0, 15])
async def test_imports_and_readings_from_before_the_rule_page_nobody_also_after_a_crash(simulate, seconds):
    service = await simulate()
    await service.post("f", ago=2 * HOUR, t=-5)
    await service.post("f", ago=HOUR, t=-20)
    service.skip(1)
    await service.rule(WARM)
    await service.post("f", t=-20)
    imported = [draft("i", service.now_us - age * HOUR, t=value) for age, value in ((3, -5), (2, -20), (1, -5))]
    started, _ = await service.app.imports.start(ADMIN, "log.csv", FileSettings({"i": {}}, {}, None, False))
    await service.app.imports.write(started.id, imported, Sender(WHOLE_FLEET))
    await service.run(seconds)
    await service.restart()
    await service.run(15)
    assert (await service.alerts(), await service.status("i")) == ([], "waiting")


async def test_a_new_rule_finds_a_limit_that_is_broken_already(simulate):
    service = await simulate()
    for age, value in ((30, -20), (29, -9), (1, -8)):
        await service.post("f", ago=age * HOUR, t=value)
    since_us = service.now_us - 29 * HOUR
    await service.run(15)
    await service.rule(replace(WARM, for_us=HOUR))
    await service.run(15)
    assert [(one.since_us, one.is_firing) for one in await service.alerts()] == [(since_us, True)]


async def test_a_good_reading_dated_tomorrow_hides_no_alarm(simulate):
    service = await simulate()
    await service.post("f", ago=-20 * HOUR, t=-20)
    await service.run(15)
    await firing(service)


async def test_a_bad_reading_dated_tomorrow_is_resolved_by_the_next_good_one(simulate):
    service = await simulate()
    await service.rule(WARM)
    for ago, value in ((-20 * HOUR, -9), (0, -20)):
        await service.post("f", ago=ago, t=value)
        await service.run(15)
    assert service.events() == [FIRING, RESOLVED]


@pytest.mark.parametrize(("bad", "good"), [(True, False), ("open", "shut")])
async def test_a_held_state_fires_on_the_clock_also_across_a_restart(simulate, bad, good):
    service = await simulate()
    await service.rule(State("door", bad, 10 * MINUTE))
    await service.post("f", door=bad)
    await service.post("closes", door=bad)
    await service.run(400, every=4)
    await service.post("closes", door=good)
    await service.restart(clean=True)
    await service.run(196, every=4)
    assert await service.alerts() == []
    await service.run(15)
    assert service.events() == [FIRING]


async def test_forty_devices_on_two_replicas_are_one_message(simulate):
    service = await simulate(2)
    await service.rule(WARM)
    await service.run(3)
    for place in range(40):
        await service.post(f"f-{place}", replica=place % 2, t=-9)
        await service.run(place % 10 == 9)
    await service.run(20)
    (message,) = service.sent
    assert len(message.alerts) == 40 and all(f"f-{place}" in message.text for place in range(40))


async def test_it_repeats_and_escalates_until_acknowledged(simulate):
    service = await simulate()
    boss = await service.channel("boss")
    await firing(service, repeat_us=MINUTE, escalation=Escalation(90 * SECOND, (boss,)))
    await service.run(130)
    (alert,) = await service.alerts()
    await service.app.alerting.alerts.annotate(ADMIN, alert.id, "On my way", acknowledge=True)
    await service.run(200, every=4)
    await service.post("f", t=-20)
    await service.run(15)
    told = {name: [one.events[0][1] for one in service.sent if one.channel == name] for name in ("duty", "boss")}
    assert told == {"duty": ["firing", "repeat", "repeat", "resolved"], "boss": ["escalated", "repeat", "resolved"]}


async def test_a_mute_holds_back_messages_and_records_alerts(simulate):
    service = await simulate()
    await service.rule(WARM)
    for device in ("f", "brief"):
        await service.post(device, t=-9)
        await service.app.alerting.alerts.mute(ADMIN, device, MINUTE)
    await service.run(20)
    await service.post("brief", t=-20)
    await service.run(38)
    assert (len(await service.alerts()), service.sent) == (2, [])
    await service.run(15)
    assert service.events() == [FIRING]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"deleted": True}, "rule deleted"),
        ({"excepted": ("f",)}, "device left the rule"),
        ({"condition": replace(WARM, above=number("0"))}, "rule changed"),
        ({"condition": replace(WARM, metric="u")}, "rule changed"),
        ({"condition": replace(WARM, above=number("-12")), "name": "Renamed"}, None),
    ],
)
async def test_a_change_of_the_rule_closes_the_alert_with_its_reason_or_keeps_it(simulate, change, reason):
    service = await simulate()
    rule = await firing(service)
    await service.app.alerting.rules.save(ADMIN, replace(rule, **change))
    await service.run(15)
    (alert,) = await service.alerts()
    assert (alert.closed, alert.is_firing) == (reason, reason is None)
    assert service.events() == ([FIRING, [("f", "closed")]] if reason else [FIRING])


async def test_a_device_that_returns_to_its_rule_is_in_alarm_again(simulate):
    service = await simulate()
    rule = await firing(service)
    for excepted in (("f",), ()):
        await service.app.alerting.rules.save(ADMIN, replace(rule, excepted=excepted))
        await service.run(15)
    assert service.events() == [FIRING, [("f", "closed")], FIRING]


@pytest.mark.slow
async def test_a_message_is_retried_for_30_days_with_one_id_and_holds_up_no_other_channel(simulate):
    service, attempts = await simulate(), []
    service.answer = lambda name: attempts.append(name) or ("lost" if name == "down" else "taken")
    down = await service.channel("down")
    await service.rule(WARM, (down, await service.channel()))
    await service.post("f", t=-9)
    await service.run(15)
    delivery = service.app.delivery
    assert (attempts.count("duty"), delivery.failing[down]) == (1, True)
    await service.run(30 * 86_400 - 40_000, every=20_000)
    assert delivery.waiting == 1
    await service.run(60_000, every=20_000)
    assert (delivery.waiting, delivery.outcomes["dropped"]) == (0, 1)
    assert len({one.id for one in service.sent if one.channel == "down"}) == 1 < 100 < attempts.count("down")


async def test_readings_that_are_well_cost_no_write_and_no_read_of_their_own(simulate):
    service = await simulate()
    await service.rule(WARM)
    fleet = [f"f-{place}" for place in range(200)]
    for _ in range(2):
        await service.replicas[0].write(*(draft(device, service.now_us, t=-20) for device in fleet))
        calls = service.replicas[0].wire.calls
        calls.clear()
        await service.run(60, every=3)
    assert calls["put"] + calls["update"] + calls["delete"] <= 8 and calls.total() < 60


async def test_a_clock_that_jumps_a_year_ahead_misses_no_alarm(simulate):
    service = await simulate()
    await service.rule(WARM)
    await service.run(2)
    service.clock.now_us += 365 * DAY
    await service.post("f", ago=365 * DAY, t=-9)
    await service.run(15)
    assert service.events() == [FIRING]


async def test_a_bad_value_amid_a_large_regular_batch_is_seen(simulate):
    service = await simulate()
    await service.rule(WARM)
    app, now_ms = service.app, service.now_us // 1000
    values = {(device, step): "-20.5" for device in range(20) for step in range(10)} | {(7, 3): "-9", (9, 9): "-14.5"}
    rows = (f'{{"deviceId":"d{d}","timestamp":{now_ms - 10 + step},"t":{t}}}' for (d, step), t in values.items())
    app.access.set_admin_token(ADMIN_TOKEN)
    api = await create_app(Service(Settings.model_construct(data_dir=None), app))
    async with httpx.AsyncClient(transport=httpx.ASGITransport(api), base_url="http://127.0.0.1") as http:
        headers = {"Authorization": f"Bearer {ADMIN_TOKEN}"}
        assert (await http.post("/v1/readings", content=f"[{','.join(rows)}]", headers=headers)).status_code == 201
    await service.run(15)
    assert service.events() == [[("d9", "firing"), ("d7", "late")]]


async def test_limits_judge_calibrated_values_and_invalid_ones_neither_trip_nor_clear(simulate):
    service = await simulate()
    settings = {
        "valid": ValidRange(number("-60"), excepted=(number("85"),)),
        "calibration": (Calibration(0, offset=number("2.5")),),
    }
    await service.app.catalog.patch("f", DevicePatch(metrics={"t": settings}))
    await service.rule(WARM)
    for value, events in (
        (85, []),
        (-18, []),
        (-17, [FIRING]),
        (-127, [FIRING]),
        (-18, [FIRING]),
        (-19, [FIRING, RESOLVED]),
    ):
        await service.post("f", t=value)
        await service.run(15)
        assert service.events() == events, value
    assert (await service.alerts())[0].peak == number("-14.5")


async def test_the_heartbeat_stops_while_the_store_fails_or_evaluation_stalls(simulate, receiver):
    service = await simulate()
    heartbeat = service.app.alerting.heartbeat
    heartbeat.url = f"{receiver.url}/beat"

    async def beats(seconds, step):
        before = len(receiver.requests)
        for _ in range(0, seconds, 2):
            await step()
            await heartbeat.step()
        return len(receiver.requests) - before

    async def refuse(name, *_):
        if name in WRITES:
            raise Unavailable("the disk is full")

    async def without_evaluation():
        service.skip(2)
        await service.app.alerting.tick()

    assert await beats(120, lambda: service.run(2, every=2)) == 2
    service.replicas[0].wire.before = refuse
    with pytest.raises(Unavailable):
        await service.post("f", t=1)
    await service.run(2)
    assert await beats(120, lambda: service.run(2, every=2)) == 0
    service.replicas[0].wire.before = None
    assert await beats(10, lambda: service.run(2, every=2)) == 1
    assert await beats(120, without_evaluation) == 0
    assert await beats(10, lambda: service.run(2, every=2)) == 1
    service.replicas[0].wire.before = refuse
    await service.run(600, every=4)
    assert await beats(120, lambda: service.run(2, every=2)) == 0
