"""The table and object ports behave alike on every store."""

import asyncio

import pytest

from sensorday.store import conditions
from sensorday.store.layout import walk
from sensorday.store.ports import BINARY, Change

pytestmark = pytest.mark.anyio


async def test_every_type_comes_back_as_it_went_in(ports):
    table, _ = ports
    item = {"text": 'a"\\\n\0温', "empty": "", "no": False, "zero": 0, "wide": -(10**38) + 1, "round": 10**38}
    await table.put([("p", "1", item), ("p", "2", {BINARY: bytes(range(256))})])
    assert await table.get("p", "1") == item
    assert (await table.query("p", limit=9)).rows == [("1", item), ("2", {BINARY: bytes(range(256))})]
    assert await table.get_many([("p", "1"), ("p", "1"), ("p", "absent")]) == {("p", "1"): item}


async def test_concurrent_puts_with_repeated_keys_all_land(ports):
    table, _ = ports
    keys = [f"{n:03}" for n in range(130)]
    await asyncio.gather(
        *(table.put([("p", key, {"n": 1}) for key in keys[start : start + 70] * 2]) for start in (0, 1, 60))
    )
    assert len(await table.get_many(("p", key) for key in keys)) == 130
    await table.delete([("p", key) for key in keys[1:]])
    assert (await table.query("p", limit=9)).rows == [("000", {"n": 1})]


@pytest.mark.parametrize("descending", [False, True])
async def test_pages_follow_utf8_order_within_inclusive_bounds(ports, descending):
    table, _ = ports
    keys = sorted(["#", "0", "A", "Z_", "a", "a b", "é", "温"], key=str.encode)
    await table.put([("p", key, {"n": 1}) for key in keys] + [("p2", "B", {"n": 1})])
    found = [key async for rows in walk(table, "p", "0", "é", descending=descending, first_limit=1) for key, _ in rows]
    assert found == (keys[1:-1][::-1] if descending else keys[1:-1])


async def test_a_page_of_large_items_is_cut_short_and_goes_on(ports):
    table, _ = ports
    await table.put([("p", f"{n:03}", {"t:x": "x" * 60_000}) for n in range(80)])
    pages = [rows async for rows in walk(table, "p")]
    assert len(pages) > 1
    assert sum(map(len, pages)) == 80


async def test_an_update_does_each_kind_of_change_under_its_condition(ports):
    table, _ = ports
    await table.update("p", "1", Change({"a": 1, "gone": 1}, add={"set": ["x"], "emptied": ["y"]}))
    change = Change({"b": "2"}, {"a": 9, "c": 3}, ["gone"], {"set": ["z"]}, {"emptied": ["y"]}, ["count"])
    assert await table.update("p", "1", change, conditions.Test("a", ">", (1,))) is None
    item = await table.update("p", "1", change, conditions.Test("a", "=", (1,)))
    assert item | {"set": sorted(item["set"])} == {"a": 1, "b": "2", "c": 3, "set": ["x", "z"], "count": 1}
    assert not await table.delete_if("p", "1", conditions.exists("gone"))
    assert await table.delete_if("p", "1", conditions.exists("b"))
    assert await table.get("p", "1") is None


async def test_objects_are_put_read_and_deleted(ports):
    _, objects = ports
    key = "images/ab/cd-3.png"
    assert (await objects.get(key), await objects.exists(key)) == (None, False)
    await objects.put(key, b"abc", "image/png")
    assert (await objects.get(key), await objects.exists(key)) == (b"abc", True)
    await objects.delete(key)
    await objects.delete(key)
    assert not await objects.exists(key)
