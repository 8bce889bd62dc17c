"""A group's report holds the devices that were in it, for that time, and nothing of another group's."""

import json
from datetime import timedelta
from zoneinfo import ZoneInfo

import msgspec
import pytest

from sensorday.access.model import Grant, Scope
from sensorday.core.devices import RETIRED_NOW, DevicePatch
from sensorday.core.errors import NotFound
from sensorday.core.ranges import RangeRequest
from sensorday.core.times import DAY, HOUR, SECOND, day_start, format_time, to_datetime, to_us
from sensorday.reports.page import report_html
from sensorday.reports.service import ReportRequest
from sensorday.reports.table import report_csv
from tests.alerts.simulation import ADMIN
from tests.alerts.test_values import WARM

pytestmark = pytest.mark.anyio


async def change(service, device_id, metrics=None, **settings):
    patch = DevicePatch(settings, metrics or {}, is_confirmed=True)
    await service.app.configuration.patch_device(ADMIN, device_id, patch)


async def hours_at(service, value, count, device_id="fridge"):
    for _ in range(count):
        await service.post(device_id, t=value)
        await service.run(2)
        service.skip(3598)


async def report(service, group, start_us, grant=None, replica=0):
    request = ReportRequest(group, None, RangeRequest(start=format_time(start_us)))
    return await service.replicas[replica].app.reports.make(grant or Grant("read", Scope(groups=(group,))), request)


def spans(found, start_us):
    ends = ((one.name, one.range.start, one.range.to, one.readings) for one in found.devices)
    return [(name, *(round((to_us(end) - start_us) / HOUR) for end in both), count) for name, *both, count in ends]


async def test_each_customer_keeps_their_time_and_learns_nothing_of_the_others(simulate):
    service = await simulate(2)
    start_us = service.now_us
    await service.rule(WARM)
    await change(service, "fridge", group="acme", name="Acme dairy")
    await hours_at(service, -20, 3)
    await hours_at(service, -10, 2)
    assert spans(await report(service, "acme", start_us, replica=1), start_us) == [("Acme dairy", 0, 5, 5)]
    await change(service, "fridge", group="bolt", name="Bolt vaccines")
    await service.app.alerting.rules.save(
        ADMIN, msgspec.structs.replace(await service.rule(WARM, device_id="fridge"), name="Bolt")
    )
    [fleet_alert, *_] = await service.alerts()
    await service.app.alerting.alerts.annotate(ADMIN, fleet_alert.id, "Bolt was told", acknowledge=True)
    await hours_at(service, 77, 4)

    for grant in (None, ADMIN):
        acme = await report(service, "acme", start_us, grant, replica=1)
        assert spans(acme, start_us) == [("Acme dairy", 0, 5, 5)]
        [excursion] = acme.devices[0].metrics["t"].excursions
        assert (excursion.seconds, excursion.peak, acme.devices[0].left_at) == (7200, -10, excursion.until)
        assert b"bolt" not in (msgspec.json.encode(acme) + report_html(acme) + report_csv(acme)).lower()
        bolt = await report(service, "bolt", start_us, grant)
        assert spans(bolt, start_us) == [("Bolt vaccines", 5, 9, 4)]
        assert {one.since for one in bolt.devices[0].metrics["t"].excursions} == {bolt.devices[0].range.start}
        assert "acme" not in json.dumps(msgspec.json.decode(msgspec.json.encode(bolt))).lower()
    with pytest.raises(NotFound):
        await report(service, "acme", start_us + 6 * HOUR)

    await change(service, "fridge", group="acme", name="Acme again")
    await hours_at(service, -20, 2)
    assert spans(await report(service, "acme", start_us), start_us) == [
        ("Acme again", 9, 11, 2),
        ("Acme dairy", 0, 5, 5),
    ]


async def test_a_move_counts_from_an_earlier_shared_from(simulate):
    service = await simulate(1)
    start_us = service.now_us
    await change(service, "fridge", group="north")
    await hours_at(service, -20, 4)
    await change(service, "fridge", group="south", sharedFrom=format_time(start_us + HOUR))
    await change(service, "fridge", group="west", sharedFrom=None)
    service.skip(1)
    await hours_at(service, -20, 1)
    found = [spans(await report(service, group, start_us), start_us) for group in ("north", "south", "west")]
    assert found == [[(None, 0, 1, 1)], [(None, 1, 4, 3)], [(None, 4, 5, 1)]]


async def test_a_retired_device_is_there_until_it_was_retired(simulate, monkeypatch):
    monkeypatch.setattr("sensorday.reports.values.MAX_VALUES", 4)
    service = await simulate(1)
    start_us = service.now_us
    for device_id in ("fridge", "other", "unused"):
        await change(service, device_id, group="acme", name=device_id)
    await service.post("fridge", ago=-1, a=1, b=2)
    await hours_at(service, -20, 3)
    for device_id in ("fridge", "unused"):
        await change(service, device_id, retired=RETIRED_NOW)
    service.skip(86400)
    found = await report(service, "acme", start_us)
    assert spans(found, start_us) == [("fridge", 0, 3, 4), ("other", 0, 27, 0)]
    assert {name: (one.count, one.gaps) for name, one in found.devices[0].metrics.items()}["t"] == (3, [])
    assert b"Retired on" in report_html(found)
    assert [one.name for one in (await report(service, "acme", start_us + DAY)).devices] == ["other"]


async def test_a_device_that_was_set_up_later_is_not_in_an_earlier_report(simulate):
    service = await simulate(1)
    for device_id, ago in (("new", 0), ("imported", 20 * DAY)):
        await change(service, device_id, group="acme")
        await service.post(device_id, ago=ago, t=1)
    found = await service.app.reports.make(ADMIN, ReportRequest("acme", None, RangeRequest(month="last")))
    assert [(one.device_id, one.readings) for one in found.devices] == [("imported", 1)]


async def test_last_month_is_offered_unless_the_group_or_device_is_newer(simulate):
    async def offered(group=None, device_id=None, scope=ADMIN.scope):
        period = await service.app.reports.usual_period(scope, group, device_id)
        return period.first, period.last

    def today():
        return to_datetime(service.now_us, ZoneInfo("Asia/Tokyo")).date()

    service = await simulate()
    await change(service, "fridge", group="acme", timezone="Asia/Tokyo")
    await service.post("fridge", t=4)
    first = today().replace(day=1)
    assert await offered("acme") == await offered(device_id="fridge") == (first, today())

    # The first hour of the next month in Tokyo, when it has yet to begin in UTC.
    following = (first + timedelta(days=31)).replace(day=1)
    service.skip((day_start(following, ZoneInfo("Asia/Tokyo")) - service.now_us) // SECOND + 60)
    await change(service, "fridge", group="bolt")
    last_month = (first, following - timedelta(days=1))
    assert await offered("acme") == await offered(device_id="fridge") == last_month
    assert await offered("bolt") == (following, following)
    assert await offered(device_id="fridge", scope=Scope(groups=("bolt",))) == (following, following)


async def test_the_time_before_a_device_was_set_up_is_no_gap_and_the_wait_for_its_first_reading_is(simulate):
    service = await simulate()
    start_us = service.now_us
    service.skip(48 * 3600)
    await change(service, "fridge", group="acme", name="Prompt")
    await change(service, "late", group="acme", name="Late", reportsEvery="1h")
    await hours_at(service, -20, 6)
    for _ in range(4):
        await service.post("late", t=-20)
        await hours_at(service, -20, 1)
    found = await report(service, "acme", start_us)
    assert spans(found, start_us) == [("Late", 48, 58, 4), ("Prompt", 48, 58, 10)]
    assert [[round(gap.seconds / 3600) for gap in one.metrics["t"].gaps] for one in found.devices] == [[6], []]
