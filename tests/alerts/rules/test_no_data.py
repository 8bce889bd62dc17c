"""A limit or state rule whose device stops sending."""

import pytest
from msgspec.structs import replace

from sensorday.access.model import WHOLE_FLEET
from sensorday.alerts.evaluation import no_data
from sensorday.alerts.rules.model import Escalation, Limit, Silence, State
from sensorday.core.device_settings import ValidRange
from sensorday.core.devices import DevicePatch
from sensorday.core.hours import parse_window
from sensorday.core.numbers import Scaled
from sensorday.core.times import DAY, HOUR, MINUTE, SECOND
from sensorday.imports.settings import FileSettings
from sensorday.ingest.sender import Sender
from tests.alerts.simulation import ADMIN
from tests.storage.replicas import draft

pytestmark = pytest.mark.anyio

WARM, DAMP = Limit("t", above=Scaled(5, 0)), Limit("h", above=Scaled(80, 0))
FIRING, RESOLVED = [("f", "firing")], [("f", "resolved")]


@pytest.fixture
def brief(monkeypatch):
    """The least wait is two minutes, since 90 take long to simulate."""
    monkeypatch.setattr(no_data, "LEAST_WAIT", 2 * MINUTE)


async def report(service, times, *devices, **values):
    for _ in range(times):
        for device in devices or ("f",):
            await service.post(device, **values)
        await service.run(21, every=3)


async def silences(service):
    return [(one.rule_id, one.condition.metric) for one in await service.alerts() if one.is_silence]


@pytest.mark.slow
async def test_a_dead_logger_is_told_of_after_90_minutes_beside_the_limit_that_it_broke(simulate):
    service = await simulate()
    rule = await service.rule(WARM)
    await report(service, 4, t=1)
    await report(service, 1, t=9)
    await service.run(5370, every=3)
    assert service.events() == [FIRING]
    await service.run(30, every=3)
    alert = service.sent[1].alerts[0]
    assert (alert["ruleId"], alert["kind"], alert["condition"]) == (rule.id, "silence", {"silentFor": "90m"})
    assert service.sent[1].text.startswith("ALARM: No data for Rule, f\n\nf has been silent since 12:01 UTC")
    await report(service, 1, t=9)
    assert [(one.is_silence, one.closed) for one in await service.alerts(firing=True)] == [(False, None)]
    assert service.events() == [FIRING, FIRING, RESOLVED]


@pytest.mark.parametrize(("replicas", "later"), [(1, {"t": 85}), (2, {"h": 1})])
async def test_a_dead_probe_is_told_of_though_a_silence_rule_watches_its_device(simulate, brief, replicas, later):
    service = await simulate(replicas)
    await service.app.catalog.patch("f", DevicePatch(metrics={"t": {"valid": ValidRange(excepted=(Scaled(85, 0),))}}))
    rule = await service.rule(WARM)
    await service.rule(Silence(DAY), rule.notify)
    await report(service, 4, t=1)
    await report(service, 3, replica=replicas - 1, **later)
    await service.restart(down_for=5)
    await report(service, 7, **later)
    assert await silences(service) == [(rule.id, "t")]
    await report(service, 2, t=1)
    assert service.events() == [FIRING, RESOLVED]


@pytest.mark.parametrize("good", [0, 1])
async def test_a_probe_that_turns_invalid_before_its_gaps_are_known(simulate, brief, good):
    service = await simulate()
    await service.app.catalog.patch("f", DevicePatch(metrics={"t": {"valid": ValidRange(excepted=(Scaled(85, 0),))}}))
    rule = await service.rule(WARM)
    await report(service, good, t=1)
    await report(service, 4, t=85)
    assert await silences(service) == []
    await report(service, 4, t=85)
    assert await silences(service) == [(rule.id, "t")]
    await report(service, 2, t=1)
    assert service.events() == [FIRING, RESOLVED]


async def test_a_probe_that_was_dead_before_its_rule_was_made(simulate, brief):
    service = await simulate()
    await report(service, 4, t=1)
    await report(service, 6, h=1)
    rule = await service.rule(WARM)
    await report(service, 3, h=1)
    assert await silences(service) == [(rule.id, "t")]


async def test_a_device_that_is_back_may_send_the_metric_in_its_second_request(simulate, brief):
    service = await simulate()
    rule = await service.rule(WARM)
    await report(service, 4, t=1)
    await service.run(120, every=3)
    await service.post("f", h=1)
    await service.run(36, every=3)
    await report(service, 1, t=1)
    assert await silences(service) == [(rule.id, None)]


async def test_a_dead_probe_is_told_of_though_its_device_reports_more_rarely_than_was_set(simulate, brief):
    service = await simulate()
    await service.app.catalog.patch("f", DevicePatch({"reportsEvery": "20s"}))
    rule = await service.rule(WARM)
    for name in "tttthhhhh":
        await service.post("f", **{name: 1})
        await service.run(63, every=3)
    assert await silences(service) == [(rule.id, "t")]


async def test_a_rare_metric_goes_by_its_own_gaps(simulate, brief):
    service = await simulate()
    await service.rule(WARM)
    for _ in range(4):
        await report(service, 1, t=1)
        await report(service, 6, h=1)
    await report(service, 13, h=1)
    assert await service.alerts() == []
    await report(service, 3, h=1)
    assert [one.condition.for_us for one in await service.alerts()] == [8 * MINUTE]


async def test_nothing_is_expected_soon_without_a_known_gap_or_ever_without_the_metric(simulate, brief):
    service = await simulate()
    await service.rule(WARM)
    await service.rule(State("door", True))
    await service.rule(DAMP, ignores_silence=True)
    for device in ("slow", "regular-door"):
        await service.app.catalog.patch(device, DevicePatch({"reportsEvery": "1h" if device == "slow" else "20s"}))
    await service.post("once", t=1)
    for _ in range(4):
        await service.post("slow", t=1)
        await service.post("ignored", h=1)
        await report(service, 1, "door", "regular-door", door=False)
    await service.run(150, every=3)
    assert service.events() == [[("regular-door", "firing")]]


async def test_a_device_or_probe_that_dies_before_its_gap_is_known_is_told_of(simulate, brief, monkeypatch):
    monkeypatch.setattr(no_data, "_WAIT_FOR_UNKNOWN_GAP", 4 * MINUTE)
    monkeypatch.setattr("sensorday.fleet.activity._UNKNOWN_RHYTHM_WAIT", MINUTE)
    service = await simulate()
    await service.rule(WARM)
    await report(service, 2, "f", "dead", t=1)
    await report(service, 10, h=1)
    assert await service.alerts() == []
    await report(service, 2, h=1)
    assert {one.device_id: one.condition.metric for one in await service.alerts()} == {"f": "t", "dead": None}


@pytest.mark.parametrize("order", [1, -1])
async def test_a_buffer_in_many_requests_is_one_report(simulate, brief, order):
    service = await simulate()
    await service.rule(replace(WARM, for_us=HOUR))
    for hours in range(12)[::-order]:
        await service.post("f", ago=2 * hours * HOUR, t=1 if hours else 9)
        await service.run(9, every=3)
    await service.run(150, every=3)
    assert await service.alerts() == [] and service.app.last_seen.of("f").gaps == ()


@pytest.mark.parametrize("lag", [45 * SECOND, 8 * HOUR])
async def test_a_slow_clock_is_no_buffer(simulate, lag):
    service = await simulate()
    for _ in range(4):
        await service.post("f", ago=lag, t=1)
        await service.run(9, every=3)
    assert service.app.last_seen.of("f").gaps == (9, 9, 9)


@pytest.mark.parametrize(
    ("pauses", "meanwhile", "wait"), [(2, "nothing", 2), (3, "nothing", 6), (3, "others", 6), (3, "outage", 2)]
)
async def test_a_pause_that_a_device_often_makes_is_usual(simulate, brief, pauses, meanwhile, wait):
    service = await simulate()

    async def pause(seconds):
        for _ in range(seconds // 6):
            if meanwhile == "others":
                await service.post("f", h=1)
            await service.run(6, every=3)

    for _ in range(pauses):
        await service.post("f", t=1)
        await (service.restart(down_for=114, clean=True) if meanwhile == "outage" else pause(114))
    await service.rule(WARM)
    for _ in range(9):
        await service.run(6, every=3)
        await service.post("f", t=1)
    await pause(wait * 60 + 30)
    assert [one.condition.for_us for one in await service.alerts()] == [wait * MINUTE]


async def test_a_wait_that_is_longer_than_the_rules_hours_still_ends(simulate, brief):
    service = await simulate()
    await service.app.catalog.patch("f", DevicePatch({"reportsEvery": "2m"}))
    hours = (parse_window("12:02", "12:04"), parse_window("12:08", "12:10"))
    await service.rule(replace(WARM, hours=hours))
    await service.post("f", t=1)
    await service.run(471, every=3)
    assert await service.alerts() == []
    await service.run(39, every=3)
    assert service.events() == [FIRING]


async def test_a_new_rule_leaves_out_a_device_that_has_been_dead_for_days(simulate, brief):
    service = await simulate()
    await report(service, 4, "old", t=1)
    await service.restart(down_for=2 * DAY // SECOND, clean=True)
    await report(service, 4, t=1)
    await service.rule(WARM)
    await service.run(150, every=3)
    assert service.events() == [FIRING]


async def test_a_site_with_several_limits_is_one_message_with_one_alert_for_each_device(simulate, brief):
    service = await simulate()
    duty = (await service.channel(),)
    await service.rule(DAMP, duty, severity="warning")
    loudest = await service.rule(WARM, duty, escalation=Escalation(HOUR, duty))
    await service.rule(replace(WARM, above=Scaled(9, 0)), duty)
    for _ in range(4):
        for place in range(10):
            await service.post(f"f-{place}", t=1, h=1)
            await service.run(3, every=3)
    await service.run(150, every=3)
    assert [[alert["ruleId"] for alert in one.alerts] for one in service.sent] == [[loudest.id] * 10]


@pytest.mark.parametrize(
    ("silence", "fields", "takes_place"),
    [
        (Silence(DAY), {}, True),
        (Silence(DAY, "t"), {}, True),
        (Silence(DAY, "h"), {}, False),
        (Silence(HOUR, hours=parse_window("01:00", "05:00")), {}, False),
        (Silence(DAY), {"notify": ()}, False),
        (Silence(DAY), {"severity": "warning"}, False),
        (Silence(DAY), {"device_id": "f", "manager_groups": ("shop",)}, False),
    ],
)
async def test_a_silence_rule_takes_its_place_only_if_it_tells_as_much(simulate, brief, silence, fields, takes_place):
    service = await simulate()
    rule = await service.rule(WARM)
    await service.rule(silence, **{"notify": rule.notify} | fields)
    await report(service, 4, t=1)
    await service.run(120, every=3)
    assert await silences(service) == ([] if takes_place else [(rule.id, None)])


@pytest.mark.parametrize("change", ["ignoreSilence", "reportsEvery", "above"])
async def test_the_alert_is_closed_once_its_silence_is_allowed(simulate, brief, change):
    service = await simulate()
    rule = await service.rule(WARM)
    await report(service, 4, t=1)
    await service.run(120, every=3)
    if change == "reportsEvery":
        await service.app.catalog.patch("f", DevicePatch({"reportsEvery": "1d"}))
    else:
        changed = {"condition": replace(WARM, above=Scaled(7, 0))} if change == "above" else {"ignores_silence": True}
        await service.app.alerting.rules.save(ADMIN, replace(rule, **changed))
    await service.run(45, every=3)
    assert [one.closed for one in await service.alerts()] == [None if change == "above" else "rule changed"]


async def test_imported_values_are_not_awaited(simulate, brief):
    service = await simulate()
    await service.rule(WARM)
    for _ in range(5):
        started, _ = await service.app.imports.start(
            ADMIN, "log.csv", FileSettings({"f": {}, "i": {}}, {}, None, False)
        )
        imported = [draft(device, service.now_us - SECOND, t=1) for device in "fi"]
        await service.app.imports.write(started.id, imported, Sender(WHOLE_FLEET))
        await report(service, 1, h=1)
    await report(service, 8, h=1)
    assert await service.alerts() == []


@pytest.mark.parametrize("kind", ["embedded", pytest.param("dynalite", marks=pytest.mark.slow)])
async def test_a_formula_is_missed_when_one_of_its_inputs_stops(simulate, brief, kind):
    service = await simulate(kind=kind)
    await service.app.catalog.patch("f", DevicePatch(metrics={"t": {"formula": "out - back"}}))
    rule = await service.rule(WARM)
    await report(service, 4, out=2, back=1)
    await report(service, 6, out=2)
    assert await silences(service) == [(rule.id, "t")]
    await report(service, 1, out=2, back=1)
    assert service.events() == [FIRING, RESOLVED]


async def test_the_next_group_of_a_silent_device_gets_an_alert_of_its_own(simulate, brief):
    service = await simulate()
    await service.app.configuration.patch_device(ADMIN, "f", DevicePatch({"group": "old"}))
    await service.rule(WARM)
    await report(service, 4, t=1)
    await service.run(120, every=3)
    await service.app.configuration.patch_device(ADMIN, "f", DevicePatch({"group": "new"}))
    await service.run(165, every=3)
    assert [one.closed for one in await service.alerts()] == ["device changed hands", None]
