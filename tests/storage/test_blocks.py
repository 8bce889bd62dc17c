"""Packed blocks: their bytes, and that a bad or stale one is never believed."""

import asyncio
import random
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sensorday.core.errors import Unavailable
from sensorday.core.times import DAY, HOUR, MINUTE, SECOND
from sensorday.store.codec.items import from_rows
from sensorday.store.dynamodb import packer
from sensorday.store.dynamodb.blocks import open_block, pack_block
from sensorday.store.layout import packed_pk, read_all, reading_item
from tests.storage.replicas import MARCH_1, Clock, as_decimal, days_from, draft

pytestmark = [pytest.mark.anyio, pytest.mark.item_engine]

DAY_1 = days_from(MARCH_1)
on_embedded = pytest.mark.parametrize("ports", ["embedded"], indirect=True)

numbers = st.builds(
    lambda units, scale: Decimal(f"{units}E-{scale}"),
    st.integers(-(10**38) + 1, 10**38 - 1) | st.sampled_from([2**63 - 1, 2**63, -(2**63), -(2**63) - 1]),
    st.integers(0, 38),
)
readings = st.dictionaries(st.sampled_from("abc"), numbers | st.booleans() | st.just("text"), min_size=1)


async def counts(replica, span=DAY_1):
    return sum((await replica.series("d", span, DAY))[1]["t"]["count"])


@given(st.dictionaries(st.integers(0, DAY - 1), readings, max_size=12))
def test_a_block_keeps_every_digit(by_time):
    drafts = [draft("d", MARCH_1 + offset, **by_time[offset]) for offset in sorted(by_time)]
    rows = [reading_item("d", one.time, one.values, None, None, 0)[1:] for one in drafts]
    frame = open_block(pack_block(from_rows(rows).outline(), {0: "v"}).encode()).chunk.unpack()
    assert frame.times.tolist() == [one.time for one in drafts]
    found = [{} for _ in drafts]
    for name, column in frame.numbers().items():
        for row, units in zip(column.rows.tolist(), column.units.tolist(), strict=True):
            found[row][name] = Decimal(f"{units}E-{column.scale}")
    for name, column in frame.texts().items():
        for row in column.rows.tolist():
            found[row][name] = None
    assert found == [{name: as_decimal(value) for name, value in one.values.items()} for one in drafts]


def test_any_damaged_byte_or_cut_voids_a_block():
    data = pack_block(from_rows([("19700101T000001.000000Z_0", {"2:t": 2137, "receivedAt": 1})]), {0: "v"}).encode()
    assert open_block(data).versions == {0: "v"}
    for place in range(len(data)):
        assert open_block(data[:place]) is None
        assert open_block(data[:place] + bytes([data[place] ^ 1]) + data[place + 1 :]) is None


@on_embedded
async def test_a_block_of_an_earlier_release_is_made_again(ports, new_replica):
    replica, key = new_replica(), (packed_pk("d"), "day#2026-03-01#000")
    await replica.write(draft("d", MARCH_1, t=1))
    await ports[0].put([(*key, {"parts": 1, "data": b"SDB\x02" + bytes.fromhex("0a87414d4783744194c430")})])
    assert await counts(replica) == 1
    await replica.app.finish_background_work()
    assert len(open_block((await ports[0].get(*key))["data"]).chunk.unpack()) == 1


@pytest.mark.parametrize("ports", ["embedded", "dynalite"], indirect=True)
async def test_a_large_block_is_split_and_counts_only_when_whole(ports, new_replica):
    rng, first = random.Random(3), new_replica()
    wide = [{f"m{n}": Decimal(f"{rng.randrange(10**37)}E-9") for n in range(20)} for _ in range(1440)]
    await first.write(*(draft("d", MARCH_1 + place * MINUTE, **values) for place, values in enumerate(wide)))
    expected = await first.series("d", DAY_1)
    assert list(map(as_decimal, expected[1]["m7"]["value"])) == [values["m7"] for values in wide]
    await first.app.finish_background_work()
    parts = await read_all(ports[0], packed_pk("d"))
    assert len(parts) == 2

    warm = new_replica()
    assert await warm.series("d", DAY_1) == expected
    assert warm.wire.items_read == 3
    await ports[0].delete([(packed_pk("d"), parts[1][0])])
    assert await new_replica().series("d", DAY_1) == expected


@on_embedded
async def test_a_dense_hour_gets_its_own_block(ports, new_replica):
    first, second = new_replica(), new_replica()
    await first.write(*(draft("d", MARCH_1 + HOUR + n * 100_000, t=n) for n in range(30_000)))
    await first.write(draft("d", MARCH_1, t=1), draft("d", MARCH_1 + 2 * HOUR, t=2))
    expected = await first.series("d", DAY_1)
    assert expected[1]["t"]["value"] == [1, *range(30_000), 2]
    await first.app.finish_background_work()
    assert [key for key, _ in await read_all(ports[0], packed_pk("d"))] == [
        "day#2026-03-01#000",
        "hour#2026-03-01#01#000",
    ]
    assert await second.series("d", DAY_1) == expected
    assert second.wire.items_read == 3


@on_embedded
async def test_a_store_that_refuses_the_block_still_answers_the_read(ports, new_replica):
    replica = new_replica()
    await replica.write(draft("d", MARCH_1, t=1))

    async def refuse_writes(name, *_):
        if name in ("put", "update"):
            raise Unavailable("full")

    await replica.app.finish_background_work()
    replica.wire.before = refuse_writes
    assert await counts(replica) == 1
    assert await read_all(ports[0], packed_pk("d")) == []


@on_embedded
async def test_a_cold_range_that_takes_too_long_keeps_what_it_packed(ports, new_replica, monkeypatch):
    replica, week = new_replica(), days_from(MARCH_1 - 6 * DAY, 7)
    await replica.write(*(draft("d", week.start_us + day * DAY, t=day) for day in range(7)))
    await replica.series("d", days_from(week.start_us, 5))
    go_on = asyncio.Event()

    async def hold_the_last_day(name, *arguments):
        if arguments[0] == "d#2026-03-01":
            await go_on.wait()

    replica.wire.before = hold_the_last_day
    with monkeypatch.context() as patch, pytest.raises(Unavailable, match="still being packed"):
        patch.setattr(packer, "COLD_SECONDS", 0.5)
        await counts(replica, week)
    go_on.set()
    await replica.app.finish_background_work()
    replica.wire.calls.clear()
    assert await counts(replica, week) == 7
    assert replica.wire.calls.total() == 1


@on_embedded
@pytest.mark.parametrize("start_us", [59 * MINUTE + 59 * SECOND, 5 * HOUR], ids=["open hour", "expired lease"])
async def test_a_put_that_lands_after_its_hour_was_packed_is_not_hidden(ports, clock, new_replica, start_us):
    clock.now_us = MARCH_1 + start_us
    writer, reader = new_replica(), new_replica()
    await writer.write(draft("d", MARCH_1, t=1))

    async def stall_the_put(name, *_):
        if name == "put":
            clock.now_us += 30 * MINUTE
            assert await counts(reader) == 1

    writer.wire.before = stall_the_put
    await writer.write(draft("d", MARCH_1 + MINUTE, t=2))
    assert await counts(reader) == 2


@on_embedded
async def test_a_packer_that_a_late_write_overtakes_leaves_no_stale_block(ports, new_replica):
    writer, reader = new_replica(), new_replica()
    await writer.write(draft("d", MARCH_1, t=1))
    await writer.app.finish_background_work()

    async def write_before_the_block_is_saved(name, *_):
        if name == "put":
            reader.wire.before = None
            await writer.write(draft("d", MARCH_1 + MINUTE, t=2))
            await writer.app.finish_background_work()

    reader.wire.before = write_before_the_block_is_saved
    assert await counts(reader) == 1
    await reader.app.finish_background_work()
    assert (await counts(reader), await counts(new_replica())) == (2, 2)


@on_embedded
async def test_a_board_that_boots_with_its_clock_behind_hides_nothing(ports, clock, new_replica):
    before_the_cut = new_replica()
    await before_the_cut.write(draft("d", MARCH_1, t=1))
    assert await counts(before_the_cut) == 1
    await new_replica(Clock(MARCH_1 + HOUR)).write(draft("d", None, t=2))
    assert await counts(new_replica()) == 2
