"""No flipped bit in the embedded store gives a wrong answer, or a short backup that passes for whole."""

import os
import random
from contextlib import asynccontextmanager, closing, suppress
from datetime import UTC
from functools import partial

import pytest

from sensorday.application import open_application
from sensorday.backup.dump import dump
from sensorday.core.errors import Misconfigured, Unavailable
from sensorday.core.ranges import TimeRange, all_time
from sensorday.core.selection import Selection
from sensorday.core.times import DAY, HOUR
from sensorday.store.layout import FLEET_BY_SEEN
from sensorday.store.sqlite.connections import connect
from sensorday.store.sqlite.opening import prepare_file
from sensorday.store.sqlite.verification import verify_file
from tests.operations.stores import in_process
from tests.storage.replicas import read_all_pages
from tests.support.embedded import run_sql

pytestmark = pytest.mark.slow

FLIPS = int(os.environ.get("TEST_FLIPS", 120))
START_US = 19_783 * DAY
DEVICES = ["d1", "d3"]
MIDDLE = TimeRange(START_US + 9 * DAY + 3 * HOUR, START_US + 20 * DAY + 3 * HOUR, UTC)


async def fill(backend):
    """Enough that each table and index has several pages."""
    async with in_process(backend) as (app, http):

        async def post(device, hours):
            readings = [{"ts": START_US // 10**6 + hour * 3600, "t": hour} for hour in hours]
            (await http.post(f"/v1/devices/{device}/readings", json=readings)).raise_for_status()

        for device in DEVICES:
            await post(device, range(0, 40 * 24, 12))
        (await http.post("/v1/rules", json={"name": "Warm", "metric": "t", "above": -15})).raise_for_status()
    async with in_process(backend) as (app, http):
        await app.finish_background_work()
        for device in DEVICES:
            await post(device, range(1, 45 * 24, 29))
            await post(device, range(2, 5 * 24, 29))
    run_sql(backend, "VACUUM")


@asynccontextmanager
async def opened(backend):
    async with backend.open() as ports, open_application(*ports, backend.new_readings) as app:
        app.table.database.writer.is_read_only = True
        yield app


async def answers(backend):
    """By question. One that gets an error is left out, as is a backup that says it is incomplete."""
    found, missing = {}, []
    with suppress(Unavailable, Misconfigured):
        async with opened(backend) as app:
            readings = app.readings
            questions = {
                "fleet": partial(app.table.query_index, FLEET_BY_SEEN, "all", limit=9, after=None, descending=True)
            }
            for device in DEVICES:
                questions[device, "middle"] = partial(read_all_pages, readings, Selection(device, MIDDLE))
                questions[device, "days"] = partial(readings.days, device, all_time(UTC))
                questions[device, "latest"] = partial(readings.latest, device, all_time(UTC), ["t"])
            for name, ask in questions.items():
                with suppress(Unavailable):
                    found[name] = await ask()
            records = [record async for record in dump(app, missing)]
            if not missing:
                found["backup"] = records
    return found


def is_reported(path):
    with suppress(Unavailable):
        return bool(verify_file(path, in_full=True).damage)
    return True


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("name", "right", "flipped"),
    [
        ("log", b"weight INTEGER NOT NULL,\n", b"wdight INTEGER NOT NULL,\n"),
        ("log_days", b"log_days (id INTEGER", b"log_days (id INTEGAR"),
        ("log_days", b"PRIMARY KEY, device", b"PRIMARY\xa0KEY, device"),
        ("append", b"checksum + (last", b"checksum * (last"),
    ],
)
async def test_a_flipped_bit_in_a_definition_is_reported_and_opening_mends_it(
    new_backend, caplog, name, right, flipped
):
    await fill(backend := new_backend("embedded"))
    path = backend.folder / "sensorday.db"
    whole = await answers(backend)
    path.write_bytes(path.read_bytes().replace(right, flipped))
    assert f"definition of {name} is wrong" in str(verify_file(path, in_full=False).damage[-1])
    assert await answers(backend) == whole
    assert f"definition of {name} was damaged" in caplog.text and not is_reported(path)


@pytest.mark.anyio
async def test_a_running_service_takes_up_a_definition_that_a_command_has_mended(new_backend):
    await fill(backend := new_backend("embedded"))
    path, count_ids = backend.folder / "sensorday.db", "SELECT count(+id) FROM log_days NOT INDEXED"
    path.write_bytes(path.read_bytes().replace(b"log_days (id INTEGER", b"log_days (id INTEGAR"))
    with closing(connect(path)) as service:
        assert service.execute(count_ids).fetchall() == [(0,)]
        prepare_file(path)
        assert service.execute(count_ids).fetchall() == service.execute("SELECT count(*) FROM log_days").fetchall()


@pytest.mark.anyio
async def test_a_flipped_bit_gives_the_right_answer_or_an_error_that_check_explains(new_backend):
    backend, chance = new_backend("embedded"), random.Random(int(os.environ.get("TEST_SEED", 1)))
    await fill(backend)
    path = backend.folder / "sensorday.db"
    whole, source = await answers(backend), path.read_bytes()
    assert "backup" in whole and not is_reported(path)

    refused = mended = 0
    for place in chance.sample([place for place, byte in enumerate(source) if byte], FLIPS):
        bit = 1 << chance.randrange(8)
        path.write_bytes(source[:place] + bytes([source[place] ^ bit]) + source[place + 1 :])
        found = await answers(backend)
        assert [name for name in found if found[name] != whole[name]] == [], (place, bit)
        if found != whole:
            refused += 1
            assert not found or is_reported(path), (place, bit)
        else:
            mended += is_reported(path)
    print(f"{FLIPS} flips: {refused} gave an error, {mended} more were reported without changing an answer")
    assert refused > FLIPS / 5 and mended > FLIPS / 20
