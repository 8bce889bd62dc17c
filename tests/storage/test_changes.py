"""Cached tokens and devices: a change drops what it touches, and nothing expires all at once."""

import pytest

from sensorday.core.devices import DevicePatch
from sensorday.store import changes
from tests.storage.replicas import draft

pytestmark = [pytest.mark.anyio, pytest.mark.parametrize("ports", ["embedded"], indirect=True)]

FLEET = [f"d{n}" for n in range(1000)]


@pytest.fixture
def seconds(monkeypatch):
    now = [0.0]
    monkeypatch.setattr(changes, "monotonic", lambda: now[0])
    return now


async def read_again(replica, cached):
    profiles = await replica.app.catalog.profiles.get_many(FLEET)
    again = {name for name in FLEET if profiles[name] is not cached.get(name)}
    cached |= profiles
    return again


async def test_a_change_on_one_replica_drops_little_else_on_another(ports, new_replica, seconds):
    poster, admin, cached = new_replica(), new_replica(), {}
    await read_again(poster, cached)
    await admin.app.catalog.patch("d7", DevicePatch({"clock": "server"}))
    seconds[0] += 30
    again = await read_again(poster, cached)
    assert "d7" in again and len(again) < 15
    assert cached["d7"].device.clock == "server"
    assert await poster.write(draft("d7", 0, t=1))


async def test_a_fleet_that_was_cached_together_expires_over_half_an_hour(ports, new_replica, seconds):
    replica, cached, by_minute = new_replica(), {}, []
    await read_again(replica, cached)
    for _ in range(76):
        seconds[0] += 60
        by_minute.append(len(await read_again(replica, cached)))
    assert sum(by_minute) == len(FLEET) and max(by_minute) < len(FLEET) / 10
