"""A device that changes hands."""

from datetime import UTC

import pytest

from sensorday.core.devices import DevicePatch
from sensorday.core.ranges import TimeRange
from sensorday.core.times import DAY, MINUTE
from tests.alerts.simulation import ADMIN
from tests.alerts.test_values import FIRING, WARM
from tests.storage.replicas import draft, picture

pytestmark = pytest.mark.anyio


async def patch(service, **settings):
    await service.app.configuration.patch_device(ADMIN, "f", DevicePatch(settings))


@pytest.mark.parametrize("in_bulk", [False, True])
async def test_a_mute_ends_when_the_device_changes_its_group(simulate, in_bulk):
    service = await simulate()
    await service.rule(WARM)
    await patch(service, group="acme")
    await service.app.alerting.alerts.mute(ADMIN, "f", 30 * DAY)
    await patch(service, group="acme", name="Freezer")
    await service.post("f", t=-9)
    await service.run(15)
    assert service.sent == []
    move = DevicePatch({"group": "beta"})
    await (service.app.configuration.move(ADMIN, ["f"], move) if in_bulk else patch(service, group="beta"))
    await service.run(15)
    assert service.events() == [FIRING]


async def test_neither_customers_messages_show_the_others_pictures_or_names(simulate):
    async def photograph():
        await service.replicas[0].write(draft("f", service.now_us, picture(1)))

    service = await simulate()
    for group in ("acme", "beta"):
        await service.rule(WARM, (await service.channel(group),), group=group)
    await patch(service, group="acme")
    await photograph()
    await service.post("f", t=-9)
    await service.run(15)
    await patch(service, group="beta", name="Vaccines")
    await service.post("f", t=-9)
    await service.run(15)
    told = {(one.channel, one.alerts[0]["event"]): one for one in service.sent}
    assert {key: "image" in one.alerts[0] for key, one in told.items()} == {
        ("acme", "firing"): True,
        ("acme", "closed"): False,
        ("beta", "firing"): False,
    }
    assert not any(word in str(told["acme", "closed"]) for word in ("beta", "Vaccines"))


async def test_a_groups_rule_sees_no_reading_that_arrived_before_the_move(simulate):
    service = await simulate()
    rule = await service.rule(WARM, group="beta")
    await patch(service, group="acme")
    await service.post("f", ago=-2 * MINUTE, t=-1)
    await service.run(15)
    await patch(service, group="beta")
    await service.post("f", t=-20)
    await service.run(180, every=5)
    assert await service.alerts() == []
    assert (
        await service.app.alerting.rules.preview(rule, TimeRange(service.now_us - DAY, service.now_us, UTC), 10, None)
    ).alerts == []
    await service.post("f", t=-9)
    await service.run(15)
    assert [str(alert.peak) for alert in await service.alerts()] == ["-9"]


async def test_the_former_customer_is_not_told_of_the_next_device_with_the_id(simulate):
    service = await simulate()
    await service.rule(WARM, device_id="f")
    await service.post("f", t=-9)
    await service.run(15)
    await service.app.deletion.device("f", by=ADMIN)
    await service.run(15)
    told = len(service.sent)
    await service.post("f", t=-9)
    await service.run(15)
    assert ([alert.closed for alert in await service.alerts()], len(service.sent)) == (["device deleted"], told)
