"""The estimate, against what a simulated day really consumes."""

import asyncio
import base64
import json
import random
import re
import shlex
from collections import Counter
from datetime import UTC

import pytest
from aiobotocore.client import AioBaseClient

from sensorday.core.ranges import TimeRange
from sensorday.core.times import DAY, SECOND, parse_time
from sensorday.cost.sizes import item_bytes
from sensorday.cost.usage import Workload, daily_usage
from sensorday.ingest.formats.json_readings import read_readings
from sensorday.retention import service as retention
from sensorday.store import changes
from sensorday.store.clock import ClockHistory
from sensorday.store.layout import reading_item
from tests.operations.stores import assert_refused, in_process, picture
from tests.support import ROOT
from tests.support.service import run_command

pytestmark = pytest.mark.anyio

START_US = parse_time("2026-03-01T00:00:00Z")
SMALL = {"temperature": 21.37, "humidity": 48.2, "pressure": 1013.25, "battery": 3.71}
LARGE = {f"inverter.string{n:02}.volts": round(230.15 + n * 1.1, 2) for n in range(60)} | {
    "state": "feeding the grid",
    "on": True,
}


def draft(values):
    return next(read_readings(json.dumps(values).encode()))


class Simulation:
    """A fleet that posts to the real routes under a clock of the test's, with every call to AWS counted."""

    def __init__(self, monkeypatch, devices):
        self.now_us, self.calls, self.units = START_US - 3600 * SECOND, Counter(), Counter()
        self.devices = {f"sensor-{n:05}": None for n in range(devices)}
        self._chance = random.Random(1)
        real = AioBaseClient._make_api_call

        async def counted(client, operation, parameters):
            answer = await real(client, operation, parameters)
            self.calls[operation] += 1
            if operation == "UpdateItem":
                self.units[parameters["Key"]["pk"]["S"].rpartition("#")[2]] += answer["Answer"].units
            return answer

        monkeypatch.setattr(AioBaseClient, "_make_api_call", counted)
        monkeypatch.setattr(changes, "monotonic", lambda: self.now_us / SECOND)
        monkeypatch.setattr(changes, "random", random.Random(1))

    async def run(self, store, http, values, every_seconds, images_per_day=0, grouped=True):
        """An hour to warm up, then a day. Gives the day's read and write units."""
        last = dict.fromkeys(self.devices, values)
        for device in self.devices:
            await http.patch(f"/v1/devices/{device}", json={"group": "g" if grouped else None})
            # A metric's item is written once for each scale in the device's life, which is no daily cost.
            scales = [dict.fromkeys(values, number) for number in (1, 0.1, 0.01)]
            (await http.post(f"/v1/devices/{device}/readings", json=scales)).raise_for_status()
            token = (await http.post("/v1/tokens", json={"role": "write", "deviceId": device})).json()["token"]
            self.devices[device] = {"Authorization": f"Bearer {token}"}
        for turn in range(-3600 // every_seconds, 86400 // every_seconds):
            if turn == 0:
                self.start_counting(store)
            for place, (device, headers) in enumerate(self.devices.items()):
                slot_us = every_seconds * SECOND // len(self.devices)
                self.now_us = (
                    START_US + turn * every_seconds * SECOND + place * slot_us + self._chance.randrange(SECOND)
                )
                body = last[device] = {name: self._drifted(last[device][name], values[name]) for name in values}
                (await http.post(f"/v1/devices/{device}/readings", json=body, headers=headers)).raise_for_status()
                if images_per_day and turn % (86400 // every_seconds // images_per_day) == 0:
                    self.now_us += 5 * SECOND
                    sent = await http.post(f"/v1/devices/{device}/images", content=picture(0), headers=headers)
                    sent.raise_for_status()
                await store.finish_background_work()
        return store.table.stats.read_units, store.table.stats.write_units

    def start_counting(self, store):
        self.calls.clear()
        self.units.clear()
        store.table.stats.read_units = store.table.stats.write_units = 0

    def _drifted(self, last, sample):
        if not isinstance(sample, float):
            return sample
        decimals = len(str(sample).partition(".")[2])
        return round(last + self._chance.randint(-8, 8) / 10**decimals, decimals)


@pytest.mark.parametrize(
    ("values", "devices", "every_seconds", "images"),
    [(SMALL, 1, 60, 0), (LARGE, 2, 600, 12), (SMALL, 3, 3600, 0)],
    ids=["a minute", "large, with images", "an hour"],
)
async def test_units_are_within_5_percent_of_dynalites(
    new_backend, monkeypatch, values, devices, every_seconds, images
):
    usage = daily_usage(Workload(devices, every_seconds, draft(values), images, len(picture(0))))
    simulation = Simulation(monkeypatch, devices)
    async with in_process(new_backend("dynalite"), lambda: simulation.now_us) as (store, http):
        reads, writes = await simulation.run(store, http, values, every_seconds, images)
        assert usage.table_writes - usage.block_writes == pytest.approx(writes, rel=0.05)
        assert usage.service_reads == pytest.approx(reads, rel=0.05)
        assert usage.images == simulation.calls["PutObject"] == simulation.calls["HeadObject"]

        simulation.now_us = START_US + DAY + 3600 * SECOND
        for device in simulation.devices:  # A chart looks into the day before, which that day's own chart has packed.
            assert [one async for one in store.readings.frames(device, TimeRange(START_US - DAY, START_US, UTC), None)]
        await store.finish_background_work()
        await store.changes.catch_up()  # The look for changes, once a second, is the service's and not a chart's.
        simulation.start_counting(store)
        for device in simulation.devices:
            (await http.get(f"/v1/devices/{device}/series?date=2026-03-01")).raise_for_status()
        await store.finish_background_work()
        stats = store.table.stats
        # DynamoDB bills half a unit for each of a chart's two Queries that find no block. dynalite reports none.
        assert usage.chart_reads == pytest.approx(stats.read_units + devices, rel=0.05)
        # A day's block is a few units, so that one of them is already over 5%.
        assert usage.block_writes == pytest.approx(stats.write_units, rel=0.05, abs=devices)
        assert usage.table_writes == pytest.approx(writes + stats.write_units, rel=0.05)
        assert usage.reads == pytest.approx(reads + stats.read_units, rel=0.05)


@pytest.mark.parametrize("grouped", [True, False])
async def test_index_units_are_ministacks(new_backend, monkeypatch, grouped):
    """dynalite leaves the indexes out of its figures."""
    usage = daily_usage(Workload(1, 1800, draft(SMALL), grouped=grouped))
    simulation = Simulation(monkeypatch, 1)
    async with in_process(new_backend("ministack"), lambda: simulation.now_us) as (store, http):
        await simulation.run(store, http, SMALL, 1800, grouped=grouped)
    assert usage.device_writes + usage.index_writes == pytest.approx(simulation.units["devices"], rel=0.05)


async def test_an_items_size_is_right_to_the_kilobytes_edge(new_backend):
    async with new_backend("dynalite").open() as (table, _):
        for size_bytes, units in ((1020, 1), (1028, 2)):
            pk, sk, item = reading_item("a", START_US, draft(SMALL | {"on": True}).values, "7", None, START_US + 1)
            item["t:pad"] = "x" * (size_bytes - item_bytes((pk, sk, item | {"t:pad": ""})))
            table.stats.write_units = 0
            await table.put([(pk, sk, item)])
            assert table.stats.write_units == units


def test_the_bill_is_usage_times_the_prices():
    options = "--devices 1000 --every 60s --images-per-day 24 --months 2 --json"
    done = run_command("cost", *options.split(), "--price", "write_units=2", "--price", "table_free_gb=0")
    report = json.loads(done.stdout)
    bill, usage, days = report["bill"], report["daily_usage"], 730 / 24
    assert usage["reading_writes"] == 1000 * (1440 + 24)
    writes = sum(usage[f"{kind}_writes"] for kind in ("reading", "day", "device", "block"))
    assert bill["writes"]["on_demand"] == pytest.approx(writes * days * 2 / 1e6)
    assert bill["writes"]["provisioned"] == pytest.approx(25 * 730 * 0.00065)  # 17.4 a second, at 70%.
    assert bill["storage"]["on_demand"] == pytest.approx(usage["table_bytes"] * days * 2 / 2**30 * 0.25)
    assert bill["images"]["on_demand"] == pytest.approx(0.73 * 5.4 + 730_000 * 102_400 * 2 / 2**30 * 0.023)
    assert bill.pop("total")["on_demand"] == pytest.approx(sum(line["on_demand"] for line in bill.values()))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("option", "value", "remedy"),
    [
        ("--every", "60", "s, m, h or d"),
        ("--price", "writes=1", "write_units"),
        ("--price", "s3_gb=nan", "s3_gb=0.023"),
        ("--reading", "21.5", "temperature"),
        ("--reading", "{}", "temperature"),
    ],
)
def test_bad_options_get_a_remedy(option, value, remedy):
    assert_refused(run_command("cost", option, value), remedy)


def test_the_example_in_the_docs_is_current():
    command, output = re.search(
        r"\$ sensorday (.*?)\n(.*?)```", (ROOT / "docs/reference/cost.md").read_text(), re.S
    ).groups()
    assert run_command(*shlex.split(command)).stdout == output


@pytest.mark.parametrize("kind", ["readings", "pictures"])
async def test_a_day_of_expiry_is_near_its_estimate(new_backend, monkeypatch, kind):
    load = Workload(1, 120, draft(SMALL), 24, len(picture(0)), charts_per_day=0, **{f"{kind}_age_us": 100 * DAY})
    usage, simulation = daily_usage(load), Simulation(monkeypatch, 1)
    simulation.now_us, first = START_US + 100 * DAY, START_US // SECOND
    monkeypatch.setattr(retention.random, "randint", lambda low, high: (low + high) // 2)
    async with in_process(new_backend("dynalite"), lambda: simulation.now_us) as (store, http):
        image = base64.b64encode(picture(0)).decode()
        sent = [{"timestamp": first + n * 120, **SMALL} for n in range(720 * 3 + 30)]
        sent += [{"timestamp": first + n * 3600 + 5, "image": image} for n in range(24 * 3 + 1)]
        for start in range(0, len(sent), 20):
            (await http.post("/v1/devices/sensor-00001/readings", json=sent[start : start + 20])).raise_for_status()
        await http.patch("/v1/devices/sensor-00001", json={"keep": {kind: "100d"}})
        await store.finish_background_work()
        for quarter in range(3 * 96 + 1):
            store.clock._history = ClockHistory(simulation.now_us)
            while await store.retention.step():
                pass
            simulation.now_us += DAY // 96
            # The look for changes is in the line of alerts.
            monkeypatch.setattr(store.changes, "catch_up", lambda: asyncio.sleep(0))
            if quarter == 0:
                simulation.start_counting(store)
        assert usage.expiry_writes == pytest.approx(store.table.stats.write_units / 3, rel=0.1)
        assert usage.expiry_reads == pytest.approx(store.table.stats.read_units / 3, rel=0.5)


@pytest.mark.slow
def test_ages_bound_the_storage_and_add_the_deletes():
    def bill(*options):
        report = run_command("cost", "--devices", 1000, "--images-per-day", 24, "--json", *options).stdout
        return {name: line["on_demand"] for name, line in json.loads(report)["bill"].items()}

    kept = bill("--keep-readings", "365d", "--keep-pictures", "730h", "--months", 60)
    assert kept["recovery"] == pytest.approx(bill("--months", 12)["recovery"])
    assert kept["images"] == pytest.approx(bill("--months", 1)["images"])
    assert kept["expiry"] == pytest.approx(kept["writes"], rel=0.25)
    assert bill("--keep-readings", "800d", "--months", 12) == bill()
    assert_refused(run_command("cost", "--keep-readings", "2y"), "800d")


@pytest.mark.parametrize(("devices", "every_seconds"), [(1, 60), (2, 300)])
async def test_an_hour_of_a_board_is_within_a_tenth_of_dynalites(new_backend, monkeypatch, devices, every_seconds):
    usage = daily_usage(Workload(devices, every_seconds, draft(SMALL), boards=1, board_devices=devices))
    simulation, names = Simulation(monkeypatch, devices), list(SMALL)[:2]
    simulation.now_us = noon_us = START_US + DAY // 2
    tiles = [{"deviceId": one, "metric": name} for one in simulation.devices for name in names]
    reads = writes = 0
    async with in_process(new_backend("dynalite"), lambda: simulation.now_us) as (store, http):

        async def read(**params):
            nonlocal reads, writes
            await store.finish_background_work()
            await store.changes.catch_up()
            simulation.start_counting(store)
            (await http.get(f"/v1/boards/{board['id']}/data", params=params)).raise_for_status()
            await store.finish_background_work()
            reads, writes = reads + store.table.stats.read_units, writes + store.table.stats.write_units

        async def post(device):
            """All that it has measured since its last post, a few hours at a time."""
            times = range(due_s[device], simulation.now_us // SECOND + 1, every_seconds)
            due_s[device] += len(times) * every_seconds
            for start in range(0, len(times), 200):
                body = [SMALL | {"ts": one} for one in times[start : start + 200]]
                (await http.post(f"/v1/devices/{device}/readings", json=body)).raise_for_status()
            return bool(times)

        due_s = dict.fromkeys(simulation.devices, noon_us // SECOND - 26 * 3600)
        for device in simulation.devices:
            await post(device)
        board = (await http.post("/v1/boards", json={"name": "Wall", "tiles": tiles})).json()
        for minute in (0, 1, *range(20, 81)):
            simulation.now_us = noon_us + minute * 60 * SECOND
            if minute == 21:  # The history has been packed.
                reads = writes = 0
            for device in simulation.devices:
                if await post(device):
                    await read(changed=device)
            await read()
    assert usage.board_reads / 24 == pytest.approx(reads, rel=0.1)
    # These values never change, so their block is smaller than the estimate's.
    assert devices <= writes <= usage.board_writes / 24
