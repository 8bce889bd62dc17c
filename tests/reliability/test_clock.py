"""The service under a clock that is wrong, by faketime."""

import glob
import time
from datetime import UTC, datetime

import pytest

from sensorday.domain.times import DAY, HOUR, SECOND, now_us
from tests.operations.stores import in_process
from tests.support.contract import from_now
from tests.support.processes import wait_until
from tests.support.service import Server, device_path

LIBRARIES = glob.glob("/usr/lib/*/faketime/libfaketimeMT.so.1")

needs_faketime = pytest.mark.skipif(not LIBRARIES, reason="faketime is not installed; .ci/run installs it")


class FakeClock:
    """A clock for a service's process, which a test can set while it runs."""

    def __init__(self, folder):
        self._file = folder / "faketime"
        self.shift(0)
        self.environment = {"FAKETIME_TIMESTAMP_FILE": self._file, "FAKETIME_NO_CACHE": 1, "TZ": "UTC"}
        self.environment |= {"LD_PRELOAD": LIBRARIES[0], "FAKETIME_DONT_FAKE_MONOTONIC": 1}

    def shift(self, seconds):
        draft = self._file.with_suffix(".new")
        draft.write_text(f"{seconds:+.0f}")
        draft.replace(self._file)

    def set(self, hour, minute):
        self.shift(datetime(2026, 3, 1, hour, minute, tzinfo=UTC).timestamp() - time.time())


@needs_faketime
@pytest.mark.parametrize("kind", ["embedded", "dynalite"])
def test_a_reading_posted_after_a_step_back_is_charted(new_backend, tmp_path, kind):
    def count():
        return server.get("d", "series", date="2026-03-01", interval="1d", stats="count")["metrics"]["t"]["count"]

    clock = FakeClock(tmp_path)
    clock.set(11, 30)
    with Server(new_backend(kind), **clock.environment) as server:
        server.post("d", {"t": 1})
        clock.set(12, 12)
        assert count() == [1]
        clock.set(11, 59)
        server.post("d", {"t": 2})
        clock.set(12, 15)
        assert count() == [2]


@needs_faketime
@pytest.mark.parametrize(("kind", "is_1970"), [("embedded", False), ("embedded", True), ("dynalite", False)])
def test_a_clock_that_is_behind_the_store_times_nothing(new_backend, tmp_path, kind, is_1970):
    backend, clock = new_backend(kind), FakeClock(tmp_path)
    with Server(backend) as server:
        server.post("d", {"t": 1})
    clock.shift(100 - time.time() if is_1970 else -2 * 86400)
    with Server(backend, **clock.environment) as server:
        ready = server.http.get("/readyz")
        assert (ready.status_code, "clock" in ready.text, "--trust-clock" in server.log) == (503, True, True)
        assert server.post("d", {"ts": from_now(), "t": 2})["warnings"] == []
        assert "set the server's clock" in server.post("d", {"t": 3}, 503)["detail"]
        assert server.get("d", "latest")["values"]["t"]["value"] == 2
        clock.shift(0)
        server.post("d", {"t": 4})
        wait_until(lambda: server.http.get("/readyz").status_code == 200, "readiness")
        assert [one["values"]["t"] for one in server.readings("d", start=from_now(hours=-1))] == [1, 2, 4]


@needs_faketime
def test_one_wrong_jump_ahead_locks_nothing_out_and_a_wrong_start_can_be_overruled(new_backend, tmp_path):
    clock, used, new = FakeClock(tmp_path), new_backend("embedded"), new_backend("embedded")
    clock.shift(3650 * 86400)
    with Server(used) as server:
        server.post("d", {"t": 1})
    for backend in (used, new):
        with Server(backend, **clock.environment) as server:
            server.post("d", {"t": 2})
    for backend, arguments in ((used, ()), (new, ("--trust-clock",)), (new, ())):
        with Server(backend, *arguments) as server:
            server.post("d", {"t": 3})


@pytest.mark.anyio
@pytest.mark.parametrize("kind", ["embedded", "dynalite"])
async def test_a_reading_from_a_wrong_jump_ahead_does_not_stay_the_latest(new_backend, kind):
    offsets = [0]
    async with in_process(new_backend(kind), lambda: now_us() + offsets[-1]) as (_, http):
        for value, offset_us in enumerate((0, 3650 * DAY, 0)):
            offsets.append(offset_us)
            (await http.post("/v1/devices/d/readings", json={"t": value})).raise_for_status()
        latest = (await http.get("/v1/devices/d/latest")).json()["values"]["t"]
        assert (latest["value"], latest["timestamp"]) == (2, (await http.get("/v1/devices/d")).json()["lastSeen"])


@pytest.mark.anyio
async def test_a_store_without_a_record_of_the_clock_is_judged_by_its_newest_reading(new_backend):
    backend = new_backend("embedded")
    for clock, status in ((now_us, 201), (lambda: now_us() - 2 * DAY, 503)):
        async with in_process(backend, clock) as (_, http):
            assert (await http.post("/v1/devices/d/readings", json={"t": 1})).status_code == status


@pytest.mark.anyio
async def test_a_device_whose_clock_is_hours_off_gets_a_problem(new_backend):
    times = [now_us()]
    async with in_process(new_backend("embedded"), lambda: times[-1]) as (_, http):
        for _ in range(3):
            times.append(times[-1] + 60 * SECOND)
            for device, offset_us in (("slow", -5 * HOUR), ("fast", 5 * HOUR), ("right", 0)):
                reading = {"ts": (times[-1] + offset_us) // SECOND, "t": 1}
                (await http.post(device_path(device) + "/readings", json=reading)).raise_for_status()
        problems = [(await http.get(f"/v1/devices/{one}/problems")).text for one in ("slow", "fast", "right")]
    assert ["5.0 h behind" in problems[0], "ahead" in problems[1], "clock" in problems[2]] == [True, True, False]
