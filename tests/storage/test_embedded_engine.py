"""The embedded engine: when it seals, how small that is, what it gives back, and races with sealing."""

import asyncio
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC

import pytest

from sensorday.core.ranges import all_time
from sensorday.core.selection import Selection
from sensorday.core.times import DAY, HOUR, MINUTE, SECOND
from sensorday.server.stores import open_embedded
from sensorday.store.sqlite import database, readings, rewrite
from sensorday.store.sqlite.readings import SqliteReadings
from tests.storage.replicas import MARCH_1, days_from, draft, picture, read_all_pages
from tests.support.device_shapes import shaped_batches
from tests.support.processes import wait_until

pytestmark = pytest.mark.anyio
on_embedded = pytest.mark.parametrize("ports", ["embedded"], indirect=True)

EVERYTHING = all_time(UTC)


async def count(table, name):
    return (await table.database.read(lambda db: db.execute(f"SELECT count(*) FROM {name}").fetchone()))[0]


ENTRIES = "log WHERE length(data)"


async def seal(replica, clock):
    clock.now_us += MINUTE
    await replica.app.finish_background_work()


async def size_at_rest(folder, clock, work):
    async with open_embedded(folder) as ports:
        store = SqliteReadings(*ports, clock)
        await work(store)
        clock.now_us += MINUTE
        while await store.maintain():
            pass
        await store.close()
    return (folder / "sensorday.db").stat().st_size


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "most_bytes"),
    [
        ("four values a minute", 5),
        ("42 values a minute", 20),
        ("3 of 200 metrics a minute", 15),
        ("four values at 10 Hz", 5),
        ("a value and 120 characters a minute", 10),
        ("four values a minute, some with float noise", 7),
    ],
)
async def test_a_sealed_reading_is_small_and_its_space_comes_back(tmp_path, clock, shape, most_bytes):
    batches = shaped_batches(shape, "d", MARCH_1 - 9 * DAY, 5 * 1440)
    empty = await size_at_rest(tmp_path, clock, lambda store: store.append([]))
    assert await size_at_rest(tmp_path, clock, lambda store: store.append(batches)) - empty <= most_bytes * 5 * 1440
    assert await size_at_rest(tmp_path, clock, lambda store: store.delete("d", EVERYTHING)) == empty


@on_embedded
async def test_a_past_day_is_sealed_once_it_is_quiet_and_an_open_one_once_its_log_is_long(ports, clock, new_replica):
    replica, table = new_replica(), ports[0]
    await replica.write(draft("d", MARCH_1, t=1), draft("d", clock(), t=2))
    clock.now_us += 10 * SECOND
    await replica.app.finish_background_work()
    assert (await count(table, ENTRIES), await count(table, "chunks")) == (2, 0)
    await seal(replica, clock)
    assert (await count(table, ENTRIES), await count(table, "chunks")) == (1, 1)
    for n in range(127):
        await replica.write(draft("d", clock() + n, t=n))
    await replica.app.finish_background_work()
    assert (await count(table, "log_days"), await count(table, "chunks")) == (0, 2)


@on_embedded
async def test_a_day_sealed_bit_by_bit_has_few_chunks_and_one_when_it_is_over(ports, clock, new_replica):
    replica, today_us = new_replica(), clock() // DAY * DAY
    for part in range(40):
        await replica.write(*(draft("d", today_us + (part * 10 + n) * SECOND, t=n) for n in range(10)))
        await replica.app.readings._sealer.rewrite([("d", today_us // DAY)], None)
        assert await count(ports[0], "chunks") <= 3
    await replica.write(draft("d", today_us + HOUR, t=1))
    clock.now_us += DAY
    await seal(replica, clock)
    assert await count(ports[0], "chunks") == 1
    assert len(await replica.readings("d", EVERYTHING)) == 401


async def test_one_posted_reading_writes_under_three_pages_with_its_share_of_page_splits(tmp_path, clock):
    async with open_embedded(tmp_path) as ports:
        store, wal = SqliteReadings(*ports, clock), tmp_path / "sensorday.db-wal"
        [batch] = shaped_batches("four values a minute", "d", MARCH_1, 100)
        # An open reader keeps the write-ahead log from being emptied.
        with closing(sqlite3.connect(tmp_path / "sensorday.db")) as db:
            db.execute("BEGIN").execute("SELECT * FROM log").fetchall()
            for item, time_us in zip(batch.items, batch.times, strict=True):
                await store.append([type(batch)("d", batch.day, [item], [time_us])])
            assert 1024 < wal.stat().st_size / 100 < 3072


@on_embedded
async def test_a_large_delete_goes_in_steps_and_counts_each_reading_once(ports, clock, new_replica, monkeypatch):
    monkeypatch.setattr(readings, "_DELETE_SECONDS", 0)
    replica, drafts = new_replica(), [draft("d", MARCH_1 - day * DAY, t=day) for day in range(100)]
    await replica.write(*drafts)
    await seal(replica, clock)
    await replica.write(*drafts[::3])
    steps = [await replica.app.readings.delete("d", EVERYTHING)]
    while not steps[-1][1]:
        steps.append(await replica.app.readings.delete("d", EVERYTHING))
    assert len(steps) > 1 and sum(deleted for deleted, _ in steps) == 100
    assert [await count(ports[0], name) for name in ("chunks", "log", "log_days")] == [0, 0, 0]


@on_embedded
@pytest.mark.parametrize("meanwhile", ["append", "seal", "delete", "delete and append"])
async def test_a_seal_that_is_overtaken_loses_nothing_and_brings_nothing_back(ports, clock, new_replica, meanwhile):
    slow, other = new_replica(), new_replica()
    await other.write(draft("d", MARCH_1, t=1))

    async def overtake(name, *_):
        if name == "run":
            slow.wire.before = None
            if "delete" in meanwhile:
                await other.app.readings.delete("d", EVERYTHING)
            if "append" in meanwhile:
                await other.write(draft("d", MARCH_1, t=2))
            if meanwhile == "seal":
                await seal(other, clock)

    slow.wire.before = overtake
    await seal(slow, clock)
    assert slow.wire.before is None
    expected = [1] * ("delete" not in meanwhile) + [2] * ("append" in meanwhile)
    assert (await slow.series("d", days_from(MARCH_1)))[1].get("t", {"value": []})["value"] == expected


@on_embedded
async def test_a_resend_amid_the_delete_of_its_picture_leaves_no_dead_link(ports, clock, new_replica):
    deleter, sender = new_replica(), new_replica()
    await sender.write(draft("d", MARCH_1, picture(1)))
    await seal(sender, clock)

    async def resend_before_the_picture_goes(name, *_):
        if name == "delete":
            deleter.wire.before = None
            await sender.write(draft("d", MARCH_1, picture(1)))

    deleter.wire.before = resend_before_the_picture_goes
    assert await deleter.app.readings.delete("d", EVERYTHING) == (1, True)
    assert await sender.readings("d", EVERYTHING) == []


@on_embedded
async def test_a_chunk_that_lacks_a_reading_is_not_stored(ports, clock, new_replica, monkeypatch, caplog):
    replica, pack = new_replica(), rewrite.pack_chunk
    await replica.write(draft("d", MARCH_1, t=1), draft("d", MARCH_1 + 1, t=2), draft("other", MARCH_1, t=3))
    monkeypatch.setattr(rewrite, "pack_chunk", lambda readings: pack(readings.part(0, 1)))
    await seal(replica, clock)
    assert "does not give back" in caplog.text
    assert (await count(ports[0], ENTRIES), await count(ports[0], "chunks")) == (1, 1)
    assert len(await replica.readings("d", EVERYTHING)) == 2


async def test_the_file_alone_is_current_soon_after_the_last_write(tmp_path, clock):
    folder, copy = tmp_path / "store", tmp_path / "copy"
    async with open_embedded(folder) as ports:
        await SqliteReadings(*ports, clock).append(shaped_batches("four values a minute", "d", MARCH_1, 500))
        await asyncio.to_thread(wait_until, lambda: not (folder / "sensorday.db-wal").stat().st_size, "the checkpoint")
        copy.mkdir()
        shutil.copy(folder / "sensorday.db", copy)
    async with open_embedded(copy) as ports:
        assert len(await read_all_pages(SqliteReadings(*ports, clock), Selection("d", EVERYTHING))) == 500


def test_pauses_bring_ten_checkpoints_at_once_and_then_one_a_minute(monkeypatch):
    now = [0]
    monkeypatch.setattr(database, "monotonic", lambda: now[0])
    with closing(sqlite3.connect(":memory:")) as db:
        schedule = database.Checkpoints(db)

        def wait_after_a_write():
            schedule.note_write()
            seconds = schedule.seconds_until_due()
            now[0] += seconds
            schedule.run()
            return seconds

        assert [wait_after_a_write() for _ in range(12)] == [1] * 10 + [51, 60]
