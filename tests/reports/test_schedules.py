"""Scheduled mail goes out once for each period, with what its recipients may see."""

from datetime import UTC, date, datetime
from zoneinfo import ZoneInfo

import pytest

from sensorday.access.people.model import User
from sensorday.alerts.rules.model import Limit
from sensorday.backup.dump import dump
from sensorday.backup.load import Loader
from sensorday.core.devices import DevicePatch
from sensorday.core.errors import Invalid, Unavailable
from sensorday.core.times import SECOND, to_us
from sensorday.schedules.model import Schedule
from tests.alerts.simulation import ADMIN
from tests.alerts.test_values import WARM
from tests.reports.test_members import change, hours_at

pytestmark = pytest.mark.anyio

BERLIN = ZoneInfo("Europe/Berlin")


async def acme(simulate, replicas=1, kind="embedded", send="report", every="1d"):
    """It is 10 April 2026, and a fridge has been warm for an hour."""
    service = await simulate(replicas, kind)
    await service.app.configuration.patch_group(ADMIN, "acme", DevicePatch({"timezone": "Europe/Berlin"}))
    await change(service, "fridge", group="acme", name="Dairy <1>")
    await change(service, "other", group="bolt", name="Bolt vaccines")
    await service.rule(WARM, ())
    for value in (-20, -20, -10, -20):
        await service.post("other", t=5)
        await hours_at(service, value, 1)
    to = await service.channel("a"), await service.channel("b")
    await service.app.schedules.save(ADMIN, Schedule("schedule_1", "acme", send, every, to))
    return service


async def run_until(service, *local):
    service.skip((to_us(datetime(2026, *local, tzinfo=BERLIN)) - service.now_us) / SECOND)
    await settle(service)


async def settle(service):
    """Delivery goes first, as it may after a crash."""
    for _ in range(2):
        await service.run(40, every=40)
        try:
            while service.leader and await service.leader.app.schedules.sending.step():
                pass
        except Unavailable:
            return
    await service.run(1)


def titles(service, channel="a"):
    return [message.text.partition("\n")[0] for message in service.sent if message.channel == channel]


@pytest.mark.parametrize(
    ("every", "now", "first_day", "due"),
    [
        ("1mo", "2026-03-01T04:59", "2026-02-01", "2026-03-01T05:00"),
        ("1mo", "2026-03-01T05:00", "2026-03-01", "2026-04-01T04:00"),
        ("1mo", "2026-01-31T12:00", "2026-01-01", "2026-02-01T05:00"),
        ("1w", "2026-10-25T12:00", "2026-10-19", "2026-10-26T05:00"),
        ("1d", "2026-03-28T23:30", "2026-03-28", "2026-03-29T04:00"),
    ],
)
def test_a_period_falls_due_at_six_local_time(every, now, first_day, due):
    schedule, (now_us, due_us) = (
        Schedule("", "", "report", every, ()),
        (to_us(datetime.fromisoformat(one).replace(tzinfo=UTC)) for one in (now, due)),
    )
    assert schedule.next_to_fall_due(now_us, BERLIN) == date.fromisoformat(first_day)
    assert schedule.due_us(date.fromisoformat(first_day), BERLIN) == due_us


@pytest.mark.parametrize("kind", ["embedded", "dynalite"])
async def test_each_period_is_sent_once_and_missed_ones_are_caught_up(simulate, kind):
    service = await acme(simulate, 2, kind)
    await run_until(service, 4, 11, 5, 55)
    assert service.sent == []
    await run_until(service, 4, 11, 6)
    assert titles(service) == titles(service, "b") == ["Report for acme, 2026-04-10: 1 excursion, 1 gap"]
    text = service.sent[0].text
    assert "Dairy <1>, t: 1 excursion, 1 h from 2026-04-10 16:00 (peak -10); 75 % within limits" in text
    assert "Bolt" not in text
    await service.restart(down_for=3 * 86400)
    await settle(service)
    await settle(service)
    assert [title[17:27] for title in titles(service)] == [f"2026-04-{day}" for day in (10, 11, 12, 13)]

    restored = await simulate()
    await Loader(restored.app).load([record async for record in dump(service.app, [])])
    assert (await restored.app.schedules.get(ADMIN, "schedule_1"))[1].next_day == date(2026, 4, 14)


@pytest.mark.slow
@pytest.mark.parametrize("writes", range(1, 7))
async def test_a_crash_after_any_write_neither_loses_nor_repeats_it(simulate, writes):
    service = await acme(simulate, 2)
    await run_until(service, 4, 11, 5, 58)
    service.skip(120)
    service.leader.wire.writes_until_crash = writes
    with pytest.raises(Unavailable):
        await service.leader.app.schedules.sending.step()
    await service.start_missing()
    await settle(service)
    assert sorted(message.channel for message in service.sent) == ["a", "b"]


async def test_a_summary_lists_what_is_open_and_is_sent_once_after_downtime(simulate):
    service = await acme(simulate, send="summary")
    await service.rule(Limit("battery", below=WARM.hysteresis), (), severity="warning")
    await change(service, "probe", group="acme", reportsEvery="1m")
    await service.post("probe", battery=0)
    await service.run(250)
    await service.post("fridge", t=0)
    await service.run(5)
    await service.app.schedules.run(ADMIN, "schedule_1", "now")
    await service.run(1)
    assert titles(service) == ["Summary for acme: 1 alarm, 1 warning, 1 silent device"]
    assert all(text in service.sent[0].text for text in ("Dairy <1> (acme): t has been above", "probe: last heard on"))
    assert "Bolt" not in service.sent[0].text
    await run_until(service, 4, 20, 7)
    assert len(titles(service)) == 2


async def test_a_report_too_large_to_attach_still_goes_out_with_its_findings(simulate, monkeypatch):
    service = await acme(simulate)
    await service.rule(WARM, (), severity="warning")
    monkeypatch.setattr("sensorday.schedules.contents.MAX_ATTACHED_BYTES", 1000)
    await run_until(service, 4, 11, 6)
    assert titles(service) == ["Report for acme, 2026-04-10: 1 excursion, 1 warning, 1 gap"]
    assert "Dairy <1>" in service.sent[0].text and "too large to attach" in service.sent[0].text


async def test_who_may_not_see_the_group_gets_nothing_and_the_period_waits_for_somebody(simulate):
    service = await acme(simulate)
    user, schedules = User("user_" + "0" * 12, "a@example.com", "Duty", "read", ("bolt",), 0), service.app.schedules
    await service.app.users.add(ADMIN, user)
    schedule = Schedule("schedule_1", "acme", "report", "1d", (user.id,))
    with pytest.raises(Invalid, match="may not see"):
        await schedules.save(ADMIN, schedule)
    await service.app.users.change(ADMIN, user.id, {"groups": ("acme",)})
    await schedules.save(ADMIN, schedule)
    await service.app.users.change(ADMIN, user.id, {"groups": ("bolt",)})
    await run_until(service, 4, 11, 6)
    assert (service.sent, "none of its recipients" in (await schedules.get(ADMIN, "schedule_1"))[1].error) == ([], True)

    await schedules.save(ADMIN, Schedule("schedule_1", "acme", "report", "1d", (await service.channel("c"),)))
    service.answer = lambda _: "refused"
    await settle(service)
    service.skip(31 * 86_400)
    await service.app.delivery.deliver(*service.app.delivery.due_channels())
    assert "2026-04-10 did not reach c" in (await schedules.get(ADMIN, "schedule_1"))[1].error


async def test_a_new_group_is_sent_its_first_period_so_far_and_later_the_whole(simulate):
    service = await acme(simulate, every="1mo")
    await service.app.schedules.run(ADMIN, "schedule_1", "now")
    await settle(service)
    assert titles(service) == ["Report for acme, 2026-04-01 to 2026-04-10: 1 excursion"]
    await run_until(service, 5, 1, 6)
    assert titles(service)[1].startswith("Report for acme, 2026-04-01 to 2026-04-30")
