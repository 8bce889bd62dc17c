"""Alarms amid damage, failing stores and channels, restores, and readings that are out of sight."""

import pytest

from sensorday.alerts.rules.model import Silence, State
from sensorday.backup.dump import dump
from sensorday.backup.load import Loader
from sensorday.backup.records import DeviceRecord, Header, ReadingRecord
from sensorday.core.errors import Unavailable
from sensorday.core.times import DAY, HOUR, MINUTE, format_time
from sensorday.query.device_view import DeviceView
from sensorday.store.sqlite.connections import DamagedDay
from tests.alerts.simulation import ADMIN
from tests.alerts.test_values import FIRING, RESOLVED, WARM, firing
from tests.storage.replicas import WRITES

pytestmark = pytest.mark.anyio


@pytest.mark.parametrize("crash", [False, True])
async def test_one_devices_damaged_readings_stop_no_other_alarm(simulate, monkeypatch, crash):
    def damaged(read):
        def reading(view, *arguments, **options):
            if view.device.device_id == "damaged":
                raise DamagedDay("damaged", 0, "a wrong checksum")
            return read(view, *arguments, **options)

        return reading

    service = await simulate()
    await service.rule(WARM)
    await service.rule(Silence(MINUTE), device_id="f")
    await service.run(3)
    for name in ("frames", "latest"):
        monkeypatch.setattr(DeviceView, name, damaged(getattr(DeviceView, name)))
    for device in ("damaged", "f"):
        await service.post(device, t=-9)
    if crash:
        await service.restart()
    await service.run(15)
    assert (service.events(), await service.status("f")) == ([FIRING], "alarm")
    assert not service.app.alerting.is_working()
    await service.run(75, every=3)
    assert [one.alerts[0]["kind"] for one in service.sent] == ["limit", "silence"]


@pytest.mark.parametrize("mishap", ["deleted", "dated ahead"])
async def test_a_good_reading_from_before_an_alarm_does_not_end_it(simulate, mishap):
    service = await simulate()
    await service.rule(WARM)
    await service.post("f", t=-20)
    await service.run(15)
    await service.post("f", ago=-5 * HOUR if mishap == "dated ahead" else 0, t=-9)
    await service.run(15)
    if mishap == "deleted":
        await service.app.readings.delete_ids("f", [(await service.replicas[0].latest("f"))["t"].data_id])
    await service.post("f", battery=90)
    await service.run(330, every=3)
    await service.restart()
    await service.run(15)
    assert service.events() == [FIRING]
    await service.post("f", t=-20)
    await service.run(15)
    assert service.events() == [FIRING, RESOLVED]


async def test_a_new_rule_finds_a_state_that_another_replica_had_not_yet_logged(simulate):
    service = await simulate(2)
    await service.run(3)
    await service.post("f", replica=1, door=True)
    service.skip(0.1)
    await service.rule(State("door", True))
    await service.leader.app.alerting.evaluation.step()
    await service.run(20)
    assert service.events() == [FIRING]


async def test_a_delivered_message_is_not_sent_again_while_the_store_cannot_be_written(simulate):
    async def refuse(name, *_):
        if name in WRITES:
            raise Unavailable("the disk is full")

    service = await simulate()
    service.answer = lambda _: "refused"
    await service.rule(WARM)
    await service.post("f", t=-9)
    await service.run(15)
    service.answer, service.replicas[0].wire.before = lambda _: "taken", refuse
    delivery = service.app.delivery
    for _ in range(3):
        service.skip(60)
        with pytest.raises(Unavailable):
            await delivery.deliver(*delivery.due_channels())
    service.replicas[0].wire.before = None
    await service.run(33, every=3)
    assert (service.events(), delivery.waiting) == ([FIRING], 0)


async def test_a_channel_that_comes_back_gets_the_alarm_and_one_reminder(simulate):
    service = await simulate()
    service.answer = lambda _: "refused"
    await service.rule(WARM, repeat_us=MINUTE)
    await service.post("f", t=-9)
    await service.run(380, every=4)
    service.answer = lambda _: "taken"
    await service.run(32, every=4)
    assert service.events() == [FIRING, [("f", "repeat")]]


async def test_a_restore_brings_back_neither_an_alarm_nor_a_mute_that_has_ended(simulate):
    service = await simulate()
    await firing(service)
    await service.app.alerting.alerts.mute(ADMIN, "f", DAY)
    backup = [record async for record in dump(service.app, [])]
    await service.app.alerting.alerts.mute(ADMIN, "f", 0)
    await service.post("f", t=-20)
    await service.run(15)
    await Loader(service.app).load(backup)
    await service.run(15)
    view = await service.app.alerting.status.view()
    assert (view.status("f"), view.muted_until_us("f"), service.events()) == ("ok", None, [FIRING, RESOLVED])


async def test_a_dead_device_from_a_backup_without_arrivals_falls_silent_in_its_time(simulate):
    old = await simulate()
    await old.post("f", t=1)
    await old.post("imported", ago=9 * DAY, t=1)
    backup = [record async for record in dump(old.app, []) if isinstance(record, DeviceRecord | ReadingRecord)]
    service = await simulate()
    service.skip(3600)
    await service.rule(Silence(MINUTE))
    await service.run(3)
    await Loader(service.app).load(backup, Header("sensorday-backup", 1, 1, format_time(old.now_us)))
    await service.run(57, every=3)
    assert ((await service.app.alerting.status.view()).last_arrival_us("f"), service.sent) == (old.now_us, [])
    await service.run(15)
    assert service.events() == [FIRING]
