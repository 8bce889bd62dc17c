"""What follows a deleted reading, and what another replica may still add."""

import pytest

from sensorday.access.model import WHOLE_FLEET, Grant, Scope
from sensorday.core.devices import DevicePatch
from sensorday.core.errors import NotFound
from sensorday.core.times import DAY, SECOND
from sensorday.query.fleet_search import Search
from sensorday.store.layout import days_pk, packed_pk, read_all, time_key
from tests.storage.replicas import MARCH_1, days_from, draft, picture

pytestmark = [pytest.mark.anyio, pytest.mark.item_engine]

BOTH_DAYS = days_from(MARCH_1, 2)


async def listed(replica, *, by_seen):
    views = (await replica.app.fleet.page(WHOLE_FLEET, Search(sort="lastSeen" if by_seen else "id"), 9)).devices
    return [view.device.device_id for view in views]


async def test_pictures_blocks_days_settings_and_tokens_follow_the_device(ports, new_replica):
    replica = new_replica()
    app = replica.app
    await replica.write(draft("d", MARCH_1, picture(1), t=1), draft("other", MARCH_1, picture(1), t=1))
    await app.catalog.patch("d", DevicePatch({"name": "Shed"}, {"t": {"unit": "°C"}}))
    _, secret = await app.tokens.create(Grant("write", Scope(device_id="d")))
    await replica.series("d", BOTH_DAYS)
    await app.finish_background_work()
    gone, kept = [(await replica.readings(one, BOTH_DAYS))[0].image.key for one in ("d", "other")]
    assert await read_all(app.table, packed_pk("d")) and await app.tokens.grant(secret)

    assert await app.deletion.device("d") == (1, True)
    assert (await app.objects.exists(gone), await app.objects.exists(kept)) == (False, True)
    assert await read_all(app.table, packed_pk("d")) == await read_all(app.table, days_pk("d")) == []
    assert await app.tokens.grant(secret) is None
    assert await listed(replica, by_seen=False) == await listed(replica, by_seen=True) == ["other"]
    with pytest.raises(NotFound):
        await replica.view("d")

    await replica.write(draft("d", MARCH_1, h=2))
    view = await (await replica.view("d")).overview(with_metrics=True)
    assert (view.device.name, list(view.metrics)) == (None, ["h"])


async def test_a_replica_that_missed_the_delete_is_not_hidden(ports, clock, new_replica):
    writer, deleter = new_replica(), new_replica()
    await writer.write(draft("d", clock(), t=1, old=1))
    await deleter.app.deletion.device("d")
    # The writer's memory is as it was: it has not yet looked at the change counter.
    writer.app.changes._checked = float("inf")
    writer.wire.calls.clear()
    await writer.write(draft("d", clock() + SECOND, t=2))
    assert writer.wire.calls == {"put": 1}

    view = await (await deleter.view("d")).overview(with_latest=True)
    assert (list(view.metrics), list(view.latest), view.last_seen_us) == (["t"], ["t"], clock() + SECOND)
    assert await listed(deleter, by_seen=False) == await listed(deleter, by_seen=True) == ["d"]
    assert (await deleter.series("d", BOTH_DAYS))[1] == {"t": {"value": [2]}}


async def test_a_resend_that_races_its_own_delete_keeps_its_picture(ports, new_replica):
    writer, deleter = new_replica(), new_replica()
    reading = draft("d", MARCH_1, picture(9))
    [data_id] = await writer.write(reading)

    async def delete_between_picture_and_item(name, first, *_):
        if name == "put" and isinstance(first, list):
            assert await deleter.app.deletion.readings("d", [data_id])

    writer.wire.before = delete_between_picture_and_item
    await writer.write(reading)
    [stored] = await deleter.readings("d", BOTH_DAYS)
    assert await ports[1].get(stored.image.key) == reading.image.data


async def test_a_day_that_is_written_to_while_it_is_dropped_stays(ports, new_replica):
    writer, deleter = new_replica(), new_replica()
    await deleter.write(draft("d", MARCH_1, t=1))

    async def write_just_before_the_drop(name, *_):
        if name == "delete_if":
            await writer.write(draft("d", MARCH_1 + DAY - 1, t=2))
            await writer.app.finish_background_work()

    deleter.wire.before = write_just_before_the_drop
    assert await deleter.app.deletion.matching("d", days_from(MARCH_1)) == (1, True)
    assert (await deleter.series("d", BOTH_DAYS))[1] == {"t": {"value": [2]}}


async def test_a_block_that_is_saved_after_its_readings_were_deleted_is_removed(ports, new_replica):
    reader, deleter = new_replica(), new_replica()
    await reader.write(draft("d", MARCH_1, t=1))

    async def delete_before_the_block_is_saved(name, *_):
        if name == "put":
            await deleter.app.deletion.matching("d", BOTH_DAYS)

    reader.wire.before = delete_before_the_block_is_saved
    await reader.series("d", BOTH_DAYS)
    await reader.app.finish_background_work()
    assert reader.wire.calls["put"] == 2
    assert await read_all(ports[0], packed_pk("d")) == []


@pytest.mark.slow
@pytest.mark.parametrize("ports", ["embedded"], indirect=True)
async def test_only_metrics_without_values_give_up_their_place_under_the_limit(ports, new_replica):
    replica, full = new_replica(), {f"m{n}": n for n in range(1000)}
    ids = await replica.write(draft("d", MARCH_1, **full), draft("d", MARCH_1 + 1, **full))
    for data_id, accepted in zip(ids, (0, 1), strict=True):
        await replica.app.deletion.readings("d", [data_id])
        assert (await replica.post(draft("d", MARCH_1, new=1))).accepted == accepted


@pytest.mark.parametrize("ports", ["embedded"], indirect=True)
async def test_latest_falls_back_within_the_day_when_its_find_is_deleted(ports, new_replica):
    reader, deleter = new_replica(), new_replica()
    rare = [draft("d", MARCH_1 + offset, b=value) for value, offset in enumerate((-DAY, 0, SECOND))]
    ids = await deleter.write(*rare, *(draft("d", MARCH_1 + n * SECOND, a=n) for n in range(2, 200)))

    await deleter.app.finish_background_work()

    async def delete_before_the_fetch(name, *arguments):
        if name == "query" and arguments[2] == time_key(MARCH_1 + SECOND + 1):
            await deleter.app.deletion.readings("d", [ids[2]])

    reader.wire.before = delete_before_the_fetch
    assert (await reader.latest("d"))["b"].data_id == ids[1]
