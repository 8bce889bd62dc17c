"""Troubles of the whole service are told once each way."""

from types import SimpleNamespace

import pytest

from sensorday.core.devices import DevicePatch
from sensorday.core.errors import Unavailable
from sensorday.core.times import HOUR
from sensorday.ingest.mqtt.status import BrokerStatus
from sensorday.notify.troubles import Trouble
from sensorday.server.mqtt import _absence
from sensorday.store.clock import ClockStep
from sensorday.store.disk_watch import DiskUse, DiskWatch
from tests.alerts.test_values import WARM
from tests.notify.test_being_told import tell_group
from tests.notify.test_mail import add_user, mailer
from tests.storage.replicas import WRITES

pytestmark = pytest.mark.anyio

BEGAN, OVER = "SERVICE TROUBLE: it rains", "Recovered: it is dry"


async def watching(simulate, replicas=1):
    service = await simulate(replicas)
    service.tells_troubles = True
    await service.rule(WARM)
    await service.rule(WARM, (await service.channel("customer"),), group="acme")
    await service.run(2)
    return service


def watch(replica, found):
    async def check():
        return found[0]

    replica.app.troubles.watched.append(Trouble("rain", "it rains", "it is dry", check))


def titles(service):
    assert {one.channel for one in service.sent} <= {"duty"}
    return [one.text.partition("\n")[0] for one in service.sent]


async def test_restarts_and_brief_lulls_add_no_message(simulate):
    service, found = await watching(simulate), ["close the window"]
    watch(service.replicas[0], found)
    for now, seconds in (("close the window", 3), (False, 8), ("close the window", 3), (None, 60)):
        found[0] = now
        await service.run(seconds)
        await service.restart()
        watch(service.replicas[0], found)
    assert titles(service) == [BEGAN] and "Close the window.\n" in service.sent[0].text
    for now in (False, False, "again"):
        found[0] = now
        await service.run(20)
        await service.restart()
        watch(service.replicas[0], found)
    assert titles(service) == [BEGAN, OVER, BEGAN]


async def test_a_trouble_is_told_while_the_store_cannot_be_written(simulate):
    async def refuse(name, *_):
        if name in WRITES:
            raise Unavailable("the disk is full")

    service, found = await watching(simulate), ["make room"]
    leader = service.replicas[0]
    watch(leader, found)
    leader.wire.before = refuse
    for _ in range(20):
        service.skip(5)
        await leader.app.troubles.step()
        for channel_id in leader.app.delivery.due_channels():
            with pytest.raises(Unavailable):
                await leader.app.delivery.deliver(channel_id)
    assert titles(service) == [BEGAN]
    leader.wire.before = None
    await service.run(12)
    await service.restart()
    watch(service.replicas[0], [False])
    await service.run(20)
    assert titles(service) == [BEGAN, OVER]


@pytest.mark.parametrize("end", ["passes", "its replica dies"])
async def test_a_step_of_the_clock_that_only_other_replicas_saw_is_told_once(simulate, end):
    service = await watching(simulate, 3)
    others = [one for one in service.replicas if one is not service.leader]
    for replica in others:
        replica.app.clock.step = ClockStep(service.now_us + HOUR, service.now_us, service.seconds)
    await service.run(100, every=2)
    assert titles(service) == ["SERVICE TROUBLE: the clock may be wrong"] and "stepped back" in service.sent[0].text
    for replica in others:
        if end == "passes":
            replica.app.clock.step = None
        else:
            replica.wire.is_dead = True
    await service.run(100, every=2)
    assert titles(service)[1:] == ["Recovered: the clock is steady again"]


async def test_a_broker_is_missed_after_a_minute_and_not_at_a_restart(simulate):
    service, status = await watching(simulate), BrokerStatus()

    async def current():
        return status

    for state, seconds, count in (
        ("connecting", 50, 0),
        ("connected", 2, 0),
        ("disconnected", 56, 0),
        ("disconnected", 10, 1),
        ("connected", 20, 2),
    ):
        service.app.troubles.watched[:] = [_absence(SimpleNamespace(status=current))]
        status = BrokerStatus(state)
        await service.run(seconds, every=2)
        assert len(service.sent) == count
    assert titles(service) == ["SERVICE TROUBLE: the MQTT broker is out of reach", "Recovered: the MQTT broker is back"]


async def test_damage_and_a_step_of_the_clock_are_watched(simulate):
    service = await watching(simulate)
    service.app.table.stats.damaged = True
    service.clock.now_us -= 2 * HOUR
    await service.run(3)
    service.app.table.stats.damaged = False
    for _ in range(75):
        await service.run(50, every=50)
        await service.app.clock.keep_record()
    assert sorted(titles(service)[:2]) + titles(service)[2:] == [
        "SERVICE TROUBLE: the clock may be wrong",
        "SERVICE TROUBLE: the database is damaged",
        "Recovered: no damage is left in the database",
        "Recovered: the clock is steady again",
    ]


def heard(service):
    """Since it was last asked."""
    found = sorted((one.channel, one.text.partition("\n")[0]) for one in service.sent)
    service.sent.clear()
    return found


async def test_admins_are_told_or_else_the_channels_in_use_and_never_a_customers_user(simulate):
    service, found = await simulate(), ["close the window"]
    service.tells_troubles = True
    await add_user(service, 0, role="admin")
    await service.channel("unused")
    await service.rule(WARM, (await service.channel("rule"), (await add_user(service, 1, "acme")).id), group="acme")
    await tell_group(service, "acme", await service.channel("group"))
    watch(service.replicas[0], found)
    for mail, told in ((None, ["group", "rule"]), (mailer("smtp://127.0.0.1:1"), ["Duty 0"])):
        service.app.delivery.mail = mail
        for found[0], title in (("close the window", BEGAN), (False, OVER)):
            await service.run(21, every=3)
            assert ("window" in service.sent[0].text) == bool(mail and found[0])
            assert heard(service) == [(name, title) for name in told]


async def test_a_failing_channel_or_mail_server_is_told_once_through_the_others(simulate):
    service, down = await watching(simulate), {"duty"}
    service.app.troubles.watched.clear()
    service.answer = lambda name: "refused" if name in down else "taken"
    await service.post("f", t=-9)
    await service.run(840, every=60)
    assert service.sent == []
    await service.run(300, every=60)
    assert "duty" not in service.sent[0].text
    assert heard(service) == [("customer", "SERVICE TROUBLE: a channel is failing")]

    await service.restart()
    service.app.troubles.watched.clear()  # The long steps below look like steps of the clock.
    await service.run(60, every=20)
    for number in range(2):
        await add_user(service, number, role="admin")
    service.app.delivery.mail = mailer("smtp://127.0.0.1:1")
    down |= {"Duty 0", "Duty 1"}
    await service.run(2400, every=100)
    assert heard(service) == [("customer", "SERVICE TROUBLE: mail is failing")]
    down.clear()
    await service.run(500, every=50)
    assert '"duty" has not gone out' in next(one.text for one in service.sent if one.channel == "Duty 0")
    assert [title for name, title in heard(service) if name == "customer"] == [
        "Recovered: no more messages wait for a channel",
        "Recovered: no more messages wait for mail",
    ]
    assert service.app.delivery.waiting == 0


async def test_a_customers_failing_channel_is_no_news_for_another_customer(simulate):
    service = await simulate()
    service.tells_troubles, service.answer = True, lambda name: "refused" if name == "acme's" else "taken"
    service.app.troubles.watched.clear()
    await service.app.catalog.patch("f", DevicePatch({"group": "acme"}))
    for group in ("acme", "other"):
        await service.rule(WARM, (await service.channel(f"{group}'s"),), group=group)
        await tell_group(service, group, await service.channel(f"{group}'s second"))
    await service.post("f", t=-9)
    await service.run(1200, every=60)
    assert "acme" not in service.sent[-1].text
    assert heard(service) == [
        ("acme's second", "ALARM: Rule, f"),
        ("acme's second", "SERVICE TROUBLE: a channel is failing"),
    ]


@pytest.mark.parametrize(
    ("free_gb", "days", "is_told"), [(50, 8, False), (50, 6, True), (0.9, None, False), (0.6, None, True)]
)
async def test_a_disk_is_told_of_before_it_refuses_pictures(simulate, monkeypatch, free_gb, days, is_told):
    service = await watching(simulate)
    for free_bytes, days_left in ((int(free_gb * 10**9), days), (50 * 10**9, None)):
        monkeypatch.setattr(DiskWatch, "days_left", days_left)
        service.app.disk.use = DiskUse(100 * 10**9, free_bytes, 0)
        assert service.app.disk.use.state == "ok"
        await service.run(90, every=10)
    assert (
        titles(service) == ["SERVICE TROUBLE: the disk is nearly full", "Recovered: the disk has room again"] * is_told
    )
