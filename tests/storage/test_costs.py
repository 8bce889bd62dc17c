"""What reads and writes cost: in capacity units on dynalite, and in calls on any store."""

import asyncio
import random
from dataclasses import replace
from datetime import timedelta, timezone
from itertools import islice

import pytest

from sensorday.access.model import WHOLE_FLEET, Grant, Scope
from sensorday.alerts.rules.model import Rule, Silence
from sensorday.boards.model import Board
from sensorday.core.devices import IMAGE_METRIC, DevicePatch
from sensorday.core.errors import ConfirmationNeeded
from sensorday.core.numbers import parse_number
from sensorday.core.readings import Draft
from sensorday.core.selection import Selection, parse_filter
from sensorday.core.times import DAY, HOUR, MINUTE, SECOND
from sensorday.cost.usage import Workload, daily_usage
from sensorday.query.meaning.reading import Timelines
from sensorday.schedules.model import Schedule
from sensorday.store.layout import DEVICES, days_pk
from tests.storage.replicas import MARCH_1, days_from, draft, picture

pytestmark = [pytest.mark.anyio, pytest.mark.item_engine]

on_dynalite = pytest.mark.parametrize("ports", ["dynalite"], indirect=True)
on_embedded = pytest.mark.parametrize("ports", ["embedded"], indirect=True)


def random_walks(start_us, count, step_us):
    rng, levels = random.Random(1), {"temperature": 2137, "humidity": 5520, "pressure": 101325, "co2": 61200}
    for place in range(count):
        levels = {name: level + rng.choice((-2, -1, 1, 2)) for name, level in levels.items()}
        yield Draft("d", start_us + place * step_us, {name: parse_number(f"{n}e-2") for name, n in levels.items()})


@on_dynalite
async def test_the_second_chart_of_a_1_hz_day_costs_at_most_50_read_units(ports, clock, new_replica):
    # A day in Tokyo, which lies in two partitions.
    span = days_from(MARCH_1 - 9 * HOUR, zone=timezone(timedelta(hours=9)))
    stats, first = ports[0].stats, new_replica()
    await first.write(*random_walks(span.start_us, 86_400, SECOND))
    before = stats.read_units
    cold = await first.series("d", span, 5 * MINUTE)
    assert cold[1]["co2"]["count"] == [300] * 288
    assert stats.read_units - before > 2000
    await first.app.finish_background_work()

    for replica, most in ((new_replica(), 50), (first, 2)):
        before = stats.read_units
        await replica.view("d")
        assert await replica.series("d", span, 5 * MINUTE) == cold
        assert stats.read_units - before <= most


@on_dynalite
async def test_what_arrived_since_is_found_without_reading_the_history(ports, clock, new_replica):
    start_us, writer, stats = MARCH_1 - 8 * DAY, new_replica(), ports[0].stats
    await writer.write(*random_walks(start_us, 6 * 1440, MINUTE))
    everything = replace(days_from(start_us, 20), arrived_from_us=clock() - HOUR)
    clock.now_us += 2 * DAY
    since = replace(everything, arrived_from_us=clock())

    async def catch_up(span):
        before = stats.read_units
        return [one.time_us for one in await new_replica().readings("d", span)], stats.read_units - before

    (all_times, all_units), (times, units) = await catch_up(everything), await catch_up(since)
    assert (len(all_times), times) == (6 * 1440, []) and units < all_units / 20
    late = [start_us + 2 * DAY + SECOND, start_us + 5 * DAY + SECOND, clock()]
    await writer.write(*(draft("d", at, co2=1) for at in late))
    assert (await catch_up(since))[0] == late


@on_dynalite
@pytest.mark.parametrize("delay_us", [0, SECOND // 2], ids=["at once", "just after each hour ends"])
async def test_a_steady_device_costs_at_most_1_15_write_units_a_reading(ports, clock, new_replica, delay_us):
    clock.now_us = MARCH_1
    stats, replica = ports[0].stats, new_replica()
    await replica.app.catalog.patch("d", DevicePatch({"group": "greenhouses"}))
    index_units = 0

    async def count_index_writes(name, *arguments):
        nonlocal index_units
        # dynalite leaves out indexes. A new `seen` is a delete and a put in each of the two that sort by it.
        index_units += 4 * (name == "update" and arguments[0] == DEVICES)

    replica.wire.before = count_index_writes
    before = stats.write_units
    for reading in random_walks(MARCH_1 + MINUTE - SECOND // 4, 1440, MINUTE):
        clock.now_us = reading.time + delay_us
        await replica.write(reading)
        await replica.app.finish_background_work()
    per_reading = (stats.write_units - before + index_units) / 1440
    assert index_units >= 4 * 24
    assert 1 < per_reading <= 1.15


@on_dynalite
async def test_refreshing_todays_chart_and_latest_values_costs_at_most_12_read_units(ports, clock, new_replica):
    """The hour has a picture and then 1,200 readings, and goes on at one a second. Another replica takes them."""
    stats, writer, reader, today = ports[0].stats, new_replica(), new_replica(), days_from(clock() // DAY * DAY)
    await writer.write(draft("d", clock(), picture(1)))
    readings = random_walks(clock() + SECOND, 1300, SECOND)
    clock.now_us += 1200 * SECOND
    await writer.write(*islice(readings, 1200))
    costs, written = [], stats.write_units
    for count, reading in enumerate(readings, 1201):
        clock.now_us = reading.time + SECOND // 10
        await writer.write(reading)
        await writer.app.finish_background_work()
        if count % 10 == 0:
            before = stats.read_units
            chart = Timelines(await reader.view("d"), today, ["co2"], weighted=True)
            assert sum([len(frame.rows_with("co2")) async for frame in chart.frames()]) == count
            latest = await reader.latest("d")
            assert (latest["co2"].time_us, bool(latest[IMAGE_METRIC].image)) == (reading.time, True)
            costs.append(stats.read_units - before)
    assert costs[0] > 30
    assert max(costs[1:]) <= 12
    assert stats.write_units - written <= 115


@pytest.mark.slow
@on_embedded
@pytest.mark.parametrize("every_seconds", [1, 10, 60])
async def test_the_estimate_counts_the_claims_of_a_device_that_sends_often(ports, clock, new_replica, every_seconds):
    replica, day_writes, count = new_replica(), [], 480

    async def count_day_writes(name, *arguments):
        day_writes.append(name == "update" and arguments[0] == days_pk("d"))

    replica.wire.before = count_day_writes
    for reading in random_walks(clock() + SECOND, count, every_seconds * SECOND):
        clock.now_us = reading.time
        await replica.write(reading)
        await replica.app.finish_background_work()
    usage = daily_usage(Workload(1, every_seconds, reading))
    assert sum(day_writes) - 1 == pytest.approx(count * (usage.day_writes - 1) / usage.reading_writes, abs=2)
    assert sum(day_writes) <= count * 0.035


@on_embedded
async def test_ten_empty_years_cost_what_their_days_with_data_cost(ports, new_replica):
    replica, decade = new_replica(), days_from(MARCH_1 - 3650 * DAY, 3651)
    await replica.write(draft("d", decade.start_us, t=1), draft("d", MARCH_1, t=2))
    replica.wire.calls.clear()
    assert len(await replica.readings("d", decade)) == 2
    assert replica.wire.calls["query"] == 4  # The metrics, the days, and each of the two.


@pytest.mark.slow
@on_embedded
async def test_a_packed_year_is_a_few_queries_and_no_reading_item(ports, new_replica):
    year = days_from(MARCH_1 - 365 * DAY, 365)
    first, second = new_replica(), new_replica()
    await first.write(*random_walks(year.start_us, 365 * 24, HOUR))
    cold = await first.series("d", year, DAY)
    await first.app.finish_background_work()
    assert await second.series("d", year, DAY) == cold
    assert second.wire.calls.total() <= 13
    assert second.wire.items_read == 2 * 365
    second.wire.calls.clear()
    assert len(await second.app.readings.days("d", days_from(year.start_us, 365, timezone(timedelta(hours=2))))) == 366
    assert second.wire.calls.total() <= 3


@on_embedded
async def test_today_is_read_as_items_only_to_pack_an_hour_that_has_ended(ports, clock, new_replica):
    replica, today = new_replica(), days_from(MARCH_1 + DAY)
    clock.now_us = today.start_us + 12 * HOUR + 30 * MINUTE
    await replica.write(*random_walks(today.start_us, 12 * 60 + 30, MINUTE))
    await replica.series("d", today, HOUR)
    await replica.app.finish_background_work()
    for wait_us, items in ((0, 0), (HOUR, 30), (0, 0)):
        clock.now_us += wait_us
        replica.wire.items_read = 0
        assert (await replica.series("d", today, HOUR))[1]["co2"]["count"] == [60] * 12 + [30] + [0] * 11
        assert items <= replica.wire.items_read <= items + 2


@on_embedded
async def test_a_late_reading_costs_its_hour_and_not_the_day(ports, new_replica):
    replica, day = new_replica(), days_from(MARCH_1)
    await replica.write(*random_walks(MARCH_1, 1440, MINUTE))
    await replica.series("d", day, HOUR)
    await replica.write(draft("d", MARCH_1 + 5 * HOUR + 1, co2=7))
    replica.wire.items_read = 0
    assert (await replica.series("d", day, HOUR))[1]["co2"]["count"] == [60] * 5 + [61] + [60] * 18
    assert replica.wire.items_read <= 63


@on_embedded
async def test_many_dashboards_read_a_cold_day_once_while_ingest_goes_on(ports, clock, new_replica):
    replica, day = new_replica(), days_from(MARCH_1)
    await replica.write(*random_walks(MARCH_1, 8640, 10 * SECOND))
    reached, go_on = asyncio.Event(), asyncio.Event()

    async def hold_the_cold_read(name, *arguments):
        if name == "query" and arguments[0] == "d#2026-03-01":
            reached.set()
            await go_on.wait()

    replica.wire.before = hold_the_cold_read
    charts = asyncio.gather(*(replica.series("d", day, HOUR) for _ in range(20)))
    await reached.wait()
    assert await replica.write(draft("d", clock(), co2=1))
    go_on.set()
    assert [chart[1]["co2"]["count"] for chart in await charts] == [[360] * 24] * 20
    assert replica.wire.items_read < 8640 + 100


@on_embedded
async def test_dashboards_share_reads_of_a_day_that_a_crashed_writer_left_leased(ports, new_replica):
    writer, reader = new_replica(), new_replica()
    await writer.write(*random_walks(MARCH_1, 1440, MINUTE))
    await writer.crash()
    charts = await asyncio.gather(*(reader.series("d", days_from(MARCH_1), HOUR) for _ in range(20)))
    assert [chart[1]["co2"]["count"] for chart in charts] == [[60] * 24] * 20
    assert reader.wire.items_read <= 2 * 1440 + 20


@on_embedded
async def test_latest_finds_a_rare_metric_without_reading_the_days_between(ports, clock, new_replica):
    replica = new_replica()
    await replica.write(draft("d", MARCH_1 - 7 * DAY, battery=81, note="swapped"))
    await replica.write(*random_walks(MARCH_1 - 7 * DAY + MINUTE, 8 * 1440, MINUTE))
    await replica.latest("d")
    replica.wire.items_read = 0
    latest = await replica.latest("d")
    assert (str(latest["battery"].values["battery"]), latest["note"].values["note"]) == ("81", "swapped")
    assert latest["co2"].time_us == MARCH_1 + DAY
    assert replica.wire.items_read < 200


@pytest.mark.slow
@on_embedded
async def test_a_filter_that_matches_nothing_does_bounded_work_and_moves_on(ports, new_replica):
    replica = new_replica()
    await replica.write(*random_walks(MARCH_1, 70_000, SECOND), draft("d", MARCH_1 + 70_000 * SECOND, co2=-1))
    metrics = await replica.app.catalog.metrics("d")
    selection = Selection("d", days_from(MARCH_1), filters=[parse_filter("co2:lt:0")], metrics=metrics)
    found, positions = [], [None]
    while len(positions) == 1 or positions[-1]:
        replica.wire.items_read = 0
        readings, after = await replica.app.readings.page(selection, 100, positions[-1])
        assert replica.wire.items_read <= 33_000
        found += readings
        positions.append(after)
    assert len(found) == 1
    assert len(positions) >= 4
    assert positions[1:-1] == sorted(set(positions[1:-1]))


@on_dynalite
async def test_what_a_chart_reads_around_its_range_costs_a_few_read_units(ports, clock, new_replica):
    """A slow metric, a door that last moved weeks ago, and a probe that has just been added."""
    stats, writer, reader = ports[0].stats, new_replica(), new_replica()
    await writer.write(
        *random_walks(MARCH_1 - 20 * DAY, 21 * 48, 30 * MINUTE), draft("d", MARCH_1 - 19 * DAY, door=True)
    )
    await writer.write(draft("d", MARCH_1 + HOUR, new=1))
    await writer.app.finish_background_work()
    for names, most in ((["co2"], 6), (["co2", "door", "new"], 15)):
        for _ in range(2):
            before = stats.read_units
            day = await Timelines(await reader.view("d"), days_from(MARCH_1), names, weighted=True).read()
            await reader.app.finish_background_work()
        assert stats.read_units - before <= most
    assert (day["co2"].gaps, day["door"].total()) == ([], 86_400)


@pytest.mark.slow
@on_embedded
async def test_saving_many_settings_reads_a_few_items_for_each_and_other_replicas_see_them(new_replica):
    first, second, admin = new_replica(), new_replica(), Grant("admin", WHOLE_FLEET)
    app, names = first.app, [f"n{n}" for n in range(60)]

    def rule(name):
        return Rule(name, name, Silence(HOUR), group=name)

    await second.app.alerting.rules.all()
    for name in names:
        await app.catalog.patch(name, DevicePatch({"group": name}))
    for save in (
        lambda name: app.channels.create(admin, name, "http://127.0.0.1:1/never-called", name),
        lambda name: app.alerting.rules.save(admin, rule(name)),
        lambda name: app.boards.save(admin, Board(name, name, name, ())),
        lambda name: app.schedules.save(admin, Schedule(name, name, "report", "1d", (name,))),
        lambda name: app.configuration.patch_group(admin, name, DevicePatch({"timezone": "Asia/Tokyo"})),
    ):
        first.wire.items_read = 0
        for name in names:
            await save(name)
        assert first.wire.items_read <= 5 * len(names)

    def move(name):
        return app.configuration.patch_device(admin, name, DevicePatch({"group": "elsewhere"}))

    for name in names:
        await app.access.create_token(Grant("write", Scope(device_id=name)), None)
    await move("n3")
    first.wire.items_read = 0
    for name in names[5:]:
        await move(name)
    assert first.wire.items_read <= 10 * len(names)
    await second.app.access.create_token(Grant("read", Scope(device_id="n4")), None)
    with pytest.raises(ConfirmationNeeded, match="revoke the token"):
        await move("n4")

    await second.app.alerting.rules.delete(admin, "n0")
    await app.alerting.rules.save(admin, rule("later"))
    assert [*(await app.alerting.rules.all()).current] == [*names[1:], "later"]

    await second.app.catalog.patch("n1", DevicePatch({"group": "n2"}))
    generation = app.changes.generation("n1")
    await app.catalog.patch_group("n2", DevicePatch({"timezone": "UTC"}))
    assert app.changes.generation("n1") == generation + 2  # Its move, and then its new group's change.
