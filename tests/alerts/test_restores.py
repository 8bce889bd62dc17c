"""A restore sends the alarms that had yet to be delivered when its backup was made, and no others."""

import pytest

from sensorday.alerts.evaluation import no_data
from sensorday.alerts.rules.model import Limit
from sensorday.backup.dump import dump
from sensorday.backup.load import Loader, batches
from sensorday.core.numbers import Scaled
from sensorday.core.times import MINUTE
from tests.alerts.rules.test_no_data import report

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("days_later", [0, 3])
async def test_a_restore_sends_the_alarms_whose_messages_were_waiting(simulate, monkeypatch, days_later):
    old = await simulate()
    await old.rule(Limit("t", Scaled(10, 0), None))
    await old.post("delivered", t=11)
    await old.run(15)
    old.answer = lambda _: "refused"
    for device, value in (("waiting", 12), ("over", 13), ("over", 5)):
        await old.post(device, t=value)
        await old.run(15)
    backup = [record async for record in dump(old.app, [])]

    service = await simulate()
    service.skip(days_later * 86_400 + 600)
    monkeypatch.setattr("sensorday.backup.load._BATCH_CELLS", 1)
    for _ in range(2):
        for batch in batches(backup):
            await Loader(service.app).load(batch)
            await service.run(1)
        await service.run(15)
        assert sorted(event for sent in service.sent for event in sent.events) == [
            ("over", "late"),
            ("waiting", "firing"),
        ]
    assert sorted(alert.device_id for alert in await service.alerts(firing=True)) == ["delivered", "waiting"]


async def test_after_a_restore_only_the_device_that_does_not_come_back_is_missed(simulate, monkeypatch):
    monkeypatch.setattr(no_data, "LEAST_WAIT", 2 * MINUTE)
    old = await simulate()
    await old.rule(Limit("t", Scaled(10, 0), None))
    await report(old, 4, "back", "gone", t=1)
    service = await simulate()
    service.skip(3 * 86_400)
    for batch in batches([record async for record in dump(old.app, [])]):
        await Loader(service.app).load(batch)
    await service.run(90, every=3)
    await report(service, 4, "back", t=1)
    assert service.events() == [[("gone", "firing")]]
