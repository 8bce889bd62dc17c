"""The fast paths, for regular batches and for single readings, give exactly what the general path gives."""

import asyncio
import random
from contextlib import suppress
from datetime import UTC
from functools import partial
from itertools import count

import pytest

from sensorday.access.model import WHOLE_FLEET, Scope
from sensorday.core.devices import DevicePatch
from sensorday.core.errors import Damaged, Invalid
from sensorday.core.numbers import Scaled, parse_number
from sensorday.core.ranges import all_time
from sensorday.core.readings import Draft, RegularBatch
from sensorday.core.time_budget import STORE_SECONDS, use_budget
from sensorday.core.times import DAY, HOUR, MINUTE, SECOND, format_time
from sensorday.ingest import service as ingest
from sensorday.ingest.formats.json_readings import read_readings
from sensorday.ingest.formats.line_protocol import DEVICE_TAGS, read_body, read_lines
from sensorday.ingest.formats.regular import read_batch
from sensorday.ingest.sender import Sender
from sensorday.store.codec.batches import ColumnBatch
from tests.storage.replicas import MARCH_1, Clock, Replica, draft

NOW = MARCH_1 + DAY + MINUTE
NAMES = ["t", "co2", "a b", "100%", "Temp.1", "温度", "value", "true", "time", "last_seen", "linkquality", "image"]
USUAL = ["0", "-0", "7", "-3", "20.0", "20.10", "-0.05", "21.37", "1013.250", "0.000001", "100", "-0.0"]
ODD = [
    *("1e3", "+1", "01", "1.", ".5", "NaN", "null", '"7"', '"x"', "true", "", "9" * 18, "9" * 19, "-" + "9" * 18),
    *("0.00476416302416414", "1.5i", "7u", "[1]", "{}", "1 ", "t", "1" * 40, "-99999999999"),
]
STRAY = [bytes([byte]) for byte in b'\n\r ,"\\{}[]=:#.-0e\xff\x00']


def rows(chance):
    """Devices, times and values, of which a few may be odd."""
    names = [*chance.sample(NAMES[: chance.choice([2, 7, len(NAMES)])], chance.randint(1, 2)), "h"]
    is_boolean = {name: chance.random() < 0.2 for name in names}
    devices = chance.choice([["a"], ["a", "b"], ["a", "ü-1", "c"], ["a"] * 30 + ["no/id"]])
    start, step = chance.choice([(NOW - 3 * DAY, HOUR), (NOW - 20 * SECOND, SECOND), (NOW - HOUR, 0), (NOW, -MINUTE)])
    odd = chance.choice([0, 0, 0, 0.01])
    for row in range(chance.randint(40, 70)):
        values = {name: chance.choice(["true", "false"] if is_boolean[name] else USUAL) for name in names}
        values = {name: chance.choice(ODD) if chance.random() < odd else value for name, value in values.items()}
        time_us = start + row * step
        if chance.random() < odd:
            time_us = chance.choice([NOW + HOUR, NOW + 2 * DAY, 10**14, NOW * 100, NOW - SECOND])
        yield chance.choice(devices), time_us, values | ({"n": str(row)} if start % MINUTE or step else {})


def json_body(chance):
    gap, unit = chance.choice(["", " "]), chance.choice([None, "iso", SECOND, 1000, 1])
    has_device, wrapper = chance.random() < 0.8, chance.choice([None, "values", "env"])
    texts = []
    for device, time_us, values in rows(chance):
        fields = [f'"{name}":{gap}{value}' for name, value in values.items()]
        fields = [f'"{wrapper}":{{{",".join(fields)}}}'] if wrapper else fields
        if unit:
            fields.append(f'"ts":"{format_time(time_us)}"' if unit == "iso" else f'"timestamp":{time_us // unit}')
        texts.append("{" + f",{gap}".join([f'"deviceId":"{device}"'] * has_device + fields) + "}")
    return chance.choice([f"[{f',{gap}'.join(texts)}]", "\n".join(texts), "[\n" + ",\n".join(texts) + "\n]\n"])


def lines_body(chance):
    series = chance.choice(["env,device={}", "env,site=x,device={}", "{}", "env,device=a,part={}"])
    has_time, ending = chance.random() < 0.8, chance.choice(["\n", "\r\n"])
    lines = []
    for device, time_us, values in rows(chance):
        fields = ",".join(f"{name}={value}{'i' * (name == 'n')}" for name, value in values.items())
        lines.append(f"{series.format(device)} {fields}" + f" {time_us // 1000}" * has_time)
    return ending.join(lines) + chance.choice(["", ending])


def spoiled(chance, text):
    """Now and then with a byte put in, replaced or left out."""
    body = text.encode()
    if chance.random() < 0.6:
        return body
    place = chance.choice([chance.randrange(len(body)), chance.randrange(60), len(body) - chance.randrange(3)])
    return body[:place] + chance.choice([b"", *STRAY]) + body[place + chance.randrange(2) :]


def fast_and_general(chance, form):
    """Two ways to read one body."""
    if form == "json":
        body = spoiled(chance, json_body(chance))
        return lambda: read_batch(body), lambda: read_readings(body)
    body, bucket = spoiled(chance, lines_body(chance)), chance.choice([None, None, "home", "other"])
    return lambda: read_body(body, "ms", DEVICE_TAGS, None, bucket)[1], lambda: iter(
        read_body(body, "ms", DEVICE_TAGS, None, bucket)[1]
    )


def as_drafts(batch):
    for row, place in enumerate(batch.device_places.tolist()):
        values = {
            name: bool(units) if scale is None else parse_number(str(Scaled(units, scale)))
            for (name, scale), units in zip(batch.scales.items(), batch.units[:, row].tolist(), strict=True)
        }
        draft = Draft(batch.devices[place], None if batch.times is None else int(batch.times[row]), values)
        draft.bucket, draft.origins = batch.bucket, batch.origins and batch.origins[place]
        yield draft


@pytest.mark.parametrize("form", ["json", "lines"])
def test_a_regular_batch_says_what_its_readings_say_one_by_one(form):
    chance, regular = random.Random(form), 0
    for _ in range(600):
        fast, general = fast_and_general(chance, form)
        try:
            batch = fast()
        except Invalid:
            continue
        if isinstance(batch, RegularBatch):
            regular += 1
            assert repr(list(as_drafts(batch))) == repr(list(general()))
    assert regular > 100


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_lines_of_every_precision_take_the_fast_path(unit):
    factor = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}[unit]
    lines = [f"env,device=a t=1.5,n={n}i {(1_772_325_000 + n) * factor + factor // 7}" for n in range(40)]
    numbers, batch = read_body("\n".join(lines).encode(), unit, DEVICE_TAGS, None)
    assert list(zip(numbers, as_drafts(batch), strict=True)) == list(read_lines(lines, unit))


@pytest.mark.slow
@pytest.mark.anyio
@pytest.mark.parametrize(("form", "kind"), [("json", "embedded"), ("lines", "embedded"), ("json", "dynalite")])
async def test_ingest_stores_and_answers_the_same_by_either_path(new_backend, monkeypatch, form, kind):
    monkeypatch.setattr(ingest, "_SLICE_SECONDS", 600)
    chance, clock, heard, ticks = random.Random(form + kind), Clock(NOW), ([], []), count(NOW, 1000)
    backends = new_backend(kind), new_backend("embedded")
    async with backends[0].open() as one, backends[1].open() as other:
        replicas = [Replica(ports, clock, b.new_readings) for ports, b in zip((one, other), backends, strict=True)]
        for replica, told in zip(replicas, heard, strict=True):
            await replica.app.catalog.patch("b", DevicePatch({"clock": "server"}))
            replica.app.ingest.listeners.append(lambda stored, told=told: told.extend(stored.writes))
        as_columns = 0
        for _ in range(100 if kind == "embedded" else 12):
            clock.now_us, sender = next(ticks), Sender(WHOLE_FLEET, historic=chance.random() < 0.2)
            try:
                requests = [read() for read in fast_and_general(chance, form)]
            except Invalid:
                continue
            if isinstance(requests[0], RegularBatch) and requests[0].devices == [None]:
                sender.device_id = "a"
            fast, general = [await r.app.ingest.write(e, sender) for r, e in zip(replicas, requests, strict=True)]
            if form == "lines":  # Its answer has no dataIds.
                fast.data_ids, general.data_ids = ([one is None for one in v.data_ids] for v in (fast, general))
            assert fast == general
            assert batches_of(heard[0]) == batches_of(heard[1])
            as_columns += any(isinstance(batch, ColumnBatch) for write in heard[0] for batch in write.batches.values())
            for told in heard:
                told.clear()
        assert as_columns >= (10 if kind == "embedded" else 2)
        for device_id in ("a", "b", "c", "ü-1"):
            for read in (lambda r, d: r.readings(d, all_time(UTC)), lambda r, d: r.app.catalog.metrics(d)):
                assert await read(replicas[0], device_id) == await read(replicas[1], device_id)
        assert replicas[0].app.ingest.accepted == replicas[1].app.ingest.accepted
        for replica in replicas:
            await replica.crash()


@pytest.mark.anyio
@pytest.mark.parametrize("form", ["json", "lines"])
async def test_single_readings_that_arrive_together_fare_as_each_would_alone(new_backend, form):
    chance, clock, commits = random.Random(form), Clock(NOW), []

    def request():
        device, value = chance.choice("aab#"), chance.choice([*USUAL, *ODD])
        time_us = chance.choice([NOW - DAY, clock(), NOW + MINUTE, NOW + HOUR, NOW + 2 * DAY, 10**14])
        if form == "json":
            read = partial(read_batch, f'{{"deviceId":"{device}","ts":{time_us},"t":{value}}}'.encode())
        else:
            body, bucket = f"m,device={device} t={value} {time_us}".encode(), chance.choice("xxxy")
            read = lambda: read_body(body, "us", DEVICE_TAGS, None, bucket)[1]  # noqa: E731
        return read, Sender(chance.choice([WHOLE_FLEET] * 5 + [Scope(device_id="a")]))

    backends = new_backend("embedded"), new_backend("embedded")
    async with backends[0].open() as one, backends[1].open() as other:
        together, alone = (Replica(ports, clock, backends[0].new_readings) for ports in (one, other))
        for replica in (together, alone):
            await replica.app.catalog.patch("a", DevicePatch({"bucket": "x"}))
            await replica.write(*[draft(device_id, NOW, t=1) for device_id in "ab"])
        together.app.ingest.gather_in(together.app.background)
        together.app.ingest.listeners.append(commits.append)
        for _ in range(20):
            clock.now_us += 1000
            requests = []
            for read, sender in (request() for _ in range(10)):
                with suppress(Invalid):
                    requests += [(read(), read(), sender) for _ in range(chance.choice([1, 1, 2]))]
            verdicts = await asyncio.gather(*(together.app.ingest.write(sent, by) for sent, _, by in requests))
            assert verdicts == [await alone.app.ingest.write(iter(sent), by) for _, sent, by in requests]
        assert sum(stored.sender.is_gathered for stored in commits) >= 5
        for device_id in "ab":
            stored = [await replica.readings(device_id, all_time(UTC)) for replica in (together, alone)]
            assert {one.data_id for one in stored[0]} == {one.data_id for one in stored[1]}
        for replica in (together, alone):
            await replica.crash()


@pytest.fixture
async def gathering(new_backend):
    """A replica that knows the metric `t` of the devices a, b and c."""
    backend = new_backend("embedded")
    async with backend.open() as ports:
        replica = Replica(ports, Clock(NOW), backend.new_readings)
        await replica.write(*[draft(device_id, NOW - HOUR, t=1) for device_id in "abc"])
        replica.app.ingest.gather_in(replica.app.background)
        yield replica
        await replica.crash()


def post_alone(replica, device_id, **values):
    return asyncio.ensure_future(replica.app.ingest.write([draft(device_id, None, **values)], Sender(WHOLE_FLEET)))


@pytest.mark.anyio
async def test_one_damaged_device_neither_fails_nor_doubles_those_that_arrive_with_it(gathering):
    async def damaged_for_one(stored):
        if any(write.profile.device.device_id == "b" for write in stored.writes):
            raise Damaged("a record is damaged", "restore it")

    gathering.app.ingest.before_acknowledging.append(damaged_for_one)
    a, b, c = await asyncio.gather(*(post_alone(gathering, one, t=2) for one in "abc"), return_exceptions=True)
    assert type(b) is Damaged
    for device_id, verdict in (("a", a), ("c", c)):
        assert [one.data_id for one in await gathering.readings(device_id, all_time(UTC))][1:] == verdict.data_ids


@pytest.mark.anyio
@pytest.mark.parametrize(("device_id", "metric"), [("new", "t"), ("b", "new")])
async def test_no_reading_waits_for_the_records_of_one_that_arrives_with_it(gathering, monkeypatch, device_id, metric):
    may_go_on, record_metric = asyncio.Event(), gathering.app.catalog.record_metric

    async def slowly(*arguments):
        await may_go_on.wait()
        return await record_metric(*arguments)

    monkeypatch.setattr(gathering.app.catalog, "record_metric", slowly)
    slow, known = post_alone(gathering, device_id, **{metric: 2}), post_alone(gathering, "a", t=2)
    assert (await asyncio.wait_for(known, 30)).accepted == 1
    may_go_on.set()
    assert (await slow).accepted == 1


@pytest.mark.anyio
@pytest.mark.parametrize(("seconds_left", "commits"), [(STORE_SECONDS, 1), (STORE_SECONDS - 0.1, 2)])
async def test_requests_that_have_spent_time_get_no_more_from_a_batch(gathering, seconds_left, commits):
    gathering.app.ingest.listeners.append((told := []).append)
    with use_budget(seconds_left):
        await asyncio.gather(*(post_alone(gathering, one, t=2) for one in "ab"))
    assert len(told) == commits


def batches_of(writes):
    """All that a listener can learn."""
    return {
        (batch.device_id, batch.day): (
            batch.items,
            batch.times,
            {name: (value, type(value)) for name, value in batch.attributes.items()},
            {name: batch.values_of(name) for name in [*batch.attributes, "5:absent"] if ":" in name},
        )
        for write in writes
        for batch in write.batches.values()
    }
