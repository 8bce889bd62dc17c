"""A device that goes in and out of alarm."""

import pytest
from msgspec.structs import replace

from sensorday.alerts.rules.model import Escalation
from sensorday.core.times import MINUTE
from tests.alerts.simulation import ADMIN
from tests.alerts.test_values import FIRING, RESOLVED, WARM

pytestmark = pytest.mark.anyio


async def flap(service, times, seconds=8):
    for value in (-9, -20) * times:
        await service.post("f", t=value)
        await service.run(seconds)


async def settle(service):
    """Ten minutes, and a little more for the message."""
    await service.run(560, every=40)
    await service.run(52, every=4)


def headlines(service):
    return [one.text.partition(":")[0] for one in service.sent]


@pytest.mark.parametrize(("replicas", "kind"), [(1, "embedded"), (2, "embedded"), (1, "dynalite")])
async def test_every_alert_is_kept_and_flapping_is_told_once_and_then_its_end(simulate, replicas, kind):
    service = await simulate(replicas, kind)
    await service.rule(WARM)
    await flap(service, 6)
    await service.restart(clean=True)
    await flap(service, 3)
    assert service.events() == [FIRING, RESOLVED] * 3 + [FIRING]
    assert headlines(service)[-1] == "ALARM, flapping" and service.sent[-1].alerts[0]["flapping"]
    await settle(service)
    assert service.sent[7].at_us - (await service.alerts())[-1].until_us >= 10 * MINUTE
    alerts = await service.alerts()
    assert (len(alerts), headlines(service)[7:]) == (9, ["Recovered"])
    assert [one["id"] for one in service.sent[7].alerts] == [alerts[3].id, alerts[8].id]
    assert not any(one.is_open for one in alerts)


@pytest.mark.parametrize("times", [3, 6])
async def test_flapping_that_ends_in_alarm_is_told_and_repeats(simulate, times):
    service = await simulate()
    await service.rule(WARM, repeat_us=15 * MINUTE)
    await flap(service, times)
    await service.post("f", t=-5)
    await service.run(2)
    await settle(service)
    assert [one["state"] for one in service.sent[7].alerts] == ["resolved"] * (times > 3) + ["firing"]
    assert "normal" not in service.sent[7].text
    await service.run(960, every=40)
    await service.post("f", t=-20)
    await service.run(15)
    assert service.events()[8:] == [[("f", "repeat")], RESOLVED]


async def test_flapping_that_is_faster_than_its_messages_ends_with_its_rule(simulate):
    service = await simulate()
    rule = await service.rule(WARM)
    await flap(service, 30, seconds=1)
    await service.post("f", t=-9)
    await service.run(10)
    assert len(service.sent) <= 3 and sum("It is flapping" in one.text for one in service.sent) == 1
    await service.app.alerting.rules.delete(ADMIN, rule.id)
    await service.run(15)
    assert service.events()[-1] == [("f", "resolved"), ("f", "closed")]
    assert "normal" not in service.sent[-1].text and not any(one.is_open for one in await service.alerts())


async def test_someone_who_is_added_while_it_flaps_hears_of_the_next_alarm(simulate):
    service = await simulate()
    rule = await service.rule(WARM)
    await flap(service, 5)
    await service.app.alerting.rules.save(ADMIN, replace(rule, notify=(await service.channel("night"),)))
    await flap(service, 5)
    assert [one.events for one in service.sent if one.channel == "night"] == [FIRING, RESOLVED, FIRING]
    assert "in alarm again now" in [one.text for one in service.sent if one.channel == "duty"][-1]


async def test_flapping_repeats_and_escalates_until_any_of_its_alerts_is_acknowledged(simulate):
    service = await simulate()
    await service.rule(WARM, repeat_us=MINUTE, escalation=Escalation(MINUTE * 3 // 2, (await service.channel("boss"),)))
    await flap(service, 3 + 10)
    assert [(one.channel, one.text.partition(":")[0]) for one in service.sent[6:9]] == [
        ("duty", "ALARM, flapping"),
        ("duty", "STILL IN ALARM"),
        ("boss", "ALARM, not acknowledged"),
    ]
    assert sorted(one.channel for one in service.sent[9:]) == ["boss", "duty"]
    assert all("It is flapping" in one.text for one in service.sent[6:])
    await service.app.alerting.alerts.annotate(ADMIN, (await service.alerts())[-2].id, None, acknowledge=True)
    service.sent.clear()
    await flap(service, 5)
    assert service.sent == []
    await settle(service)
    assert sorted(one.channel for one in service.sent if "that has stopped" in one.text) == ["boss", "duty"]


async def test_flapping_that_ends_in_alarm_does_not_put_off_the_escalation(simulate):
    service = await simulate()
    await service.rule(WARM, escalation=Escalation(12 * MINUTE, (await service.channel("boss"),)))
    await flap(service, 6)
    await service.post("f", t=-5)
    await settle(service)
    await service.run(90, every=2)
    (escalated,) = (one for one in service.sent if one.channel == "boss")
    assert 0 <= escalated.at_us - service.sent[6].at_us - 12 * MINUTE < MINUTE / 6
