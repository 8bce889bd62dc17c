"""Stores that earlier code wrote must open in every later release. frozen/make.py made them."""

import asyncio
import base64
import json
import shutil
from decimal import Decimal
from pathlib import Path

import pytest

from sensorday.store.layout import FORMAT_VERSION, STORE
from sensorday.store.ports import Change
from tests.operations.stores import GREENHOUSE, SPAN, TINY, WIDE, answers, assert_refused, in_process, keys, records
from tests.support.service import Server, device_path, run_command

FROZEN = Path(__file__).parent / "frozen"


def load(path):
    return json.loads(path.read_text(encoding="utf-8"))


def thaw(new_backend, version, kind, prefix="format"):
    """A working copy, and what the service said of it when it was frozen."""
    folder = FROZEN / f"{prefix}-{version}" / ("dynamodb" if kind == "dynamodb" else "embedded")
    backend = new_backend("dynalite" if kind.endswith("dynamodb") else "embedded")
    if kind == "embedded":
        shutil.copytree(folder / "data", backend.folder, dirs_exist_ok=True)
    elif kind.startswith("backup"):
        run_command("restore", folder / "backup.ndjson.gz", **backend.environment).check_returncode()
    else:
        dynamodb, s3 = backend.boto3_client("dynamodb"), backend.boto3_client("s3")
        for item in load(folder / "items.json"):
            binary = {name: {"B": base64.b64decode(value["B"])} for name, value in item.items() if "B" in value}
            dynamodb.put_item(TableName=backend.name, Item=item | binary)
        for entry in load(folder / "objects.json"):
            s3.put_object(Bucket=backend.name, **entry | {"Body": base64.b64decode(entry["Body"])})
    return backend, load(folder / "expected.json")


def tamper(backend, change):
    async def run():
        async with backend.open() as (table, _):
            await change(table)

    asyncio.run(run())


async def problems_at(backend, time_us):
    """Problems are shown for a month, so they are read under the clock of that time."""
    async with in_process(backend, lambda: time_us) as (_, http):
        return (await http.get(f"{device_path(GREENHOUSE)}/problems")).raise_for_status().text


def known_part(now, then):
    """`now` without the fields that answers have gained since `then`."""
    if isinstance(now, dict) and isinstance(then, dict):
        return {name: known_part(now[name], then[name]) for name in then if name in now}
    if isinstance(now, list) and isinstance(then, list) and len(now) == len(then):
        return list(map(known_part, now, then))
    return now


@pytest.mark.parametrize(
    "kind", ["embedded", *(pytest.param(kind, marks=pytest.mark.slow) for kind in ("dynamodb", "backup"))]
)
@pytest.mark.parametrize("version", range(1, FORMAT_VERSION + 1))
def test_a_frozen_store_reads_whole_and_knows_a_resend(new_backend, caplog, version, kind):
    backend, expected = thaw(new_backend, version, kind)
    then = expected["answers"]
    assert "yesterday" in asyncio.run(problems_at(backend, expected["frozenAt"]))
    assert "damaged" not in caplog.text, "a table's definition has changed without a migration"
    with Server(backend) as server:
        assert known_part(answers(server), then) == then
        if then_records := expected.get("records"):
            assert known_part(records(server), then_records) == then_records
        [exact] = server.readings(GREENHOUSE, where="sourceId:exists", **SPAN)
        assert exact["values"] == {"wide": int(WIDE), "tiny": Decimal(TINY)}
        with server.client(expected["token"]) as reader:
            assert reader.get(device_path(GREENHOUSE)).status_code == 200
            assert reader.get(device_path("spare")).status_code == 403
        for device, body in expected["sent"].items():
            stored = [reading["dataId"] for reading in then["devices"][device]["readings"]]
            assert sorted(server.post(device, body)["dataIds"]) == stored
            assert [reading["dataId"] for reading in server.readings(device, **SPAN)] == stored


@pytest.mark.slow
def test_frozen_blocks_are_read_rather_than_packed_anew(new_backend):
    backend, expected = thaw(new_backend, FORMAT_VERSION, "dynamodb")
    readings = [key for key in keys(backend) if key[0].startswith(f"{GREENHOUSE}#2024")]
    tamper(backend, lambda table: table.delete(readings))
    with Server(backend) as server:
        now, then = (found["devices"][GREENHOUSE] for found in (answers(server), expected["answers"]))
    assert now["readings"] == []
    assert (now["raw"], now["daily"]) == (then["raw"], then["daily"])


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["embedded", "dynamodb"])
def test_a_store_of_a_newer_format_is_refused(new_backend, tmp_path, kind):
    backend, _ = thaw(new_backend, FORMAT_VERSION, kind)
    tamper(backend, lambda table: table.update(STORE, "format", Change({"version": FORMAT_VERSION + 1})))
    file = FROZEN / f"format-{FORMAT_VERSION}" / "embedded" / "backup.ndjson.gz"
    environment = {**backend.environment, "SENSORDAY_ADMIN_TOKEN": "x" * 16}
    for command in (["serve", "--port", "0"], ["backup", tmp_path / "file"]):
        assert_refused(run_command(*command, **environment), f"format {FORMAT_VERSION + 1}", "upgrade")
    done = run_command("restore", file, **environment)
    assert done.returncode == 1 and "upgrade" in done.stderr
