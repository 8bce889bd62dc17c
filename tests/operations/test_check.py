"""Damage is an error and never a gap, shows in `/readyz` and `sensorday check`, and can be mended."""

import gzip
import json

import pytest

from sensorday.store.sqlite.verification import verify_file
from tests.operations.stores import CAMERA, GREENHOUSE, SPAN, answers, assert_refused, in_process, typed_items
from tests.operations.test_frozen import known_part, thaw
from tests.support.embedded import run_sql
from tests.support.processes import wait_until
from tests.support.service import Server, device_path, run_command

MARCH_2 = {"date": "2024-03-02", "tz": "UTC"}


def faults(backend):
    done = run_command("check", **backend.environment)
    assert done.returncode == (0 if "The store is whole." in done.stdout else 1), done.stderr
    return [line for line in done.stdout.splitlines() if ";" in line]


def backed_up(file):
    lines = map(json.loads, gzip.decompress(file.read_bytes()).splitlines())
    return {f"{line['deviceId']} {line['dataId']}" for line in lines if line["type"] == "reading"}


def flip(backend, table, old, new):
    """Changes bytes on the first page of a table or an index that has them."""
    path = backend.folder / "sensorday.db"
    data = bytearray(path.read_bytes())
    [[root]] = run_sql(backend, "SELECT rootpage FROM sqlite_master WHERE name = ?", table)
    place = data.index(old, (root - 1) * 1024, root * 1024)
    data[place : place + len(old)] = new
    path.write_bytes(data)


def readiness(server):
    return server.http.get("/readyz").status_code


@pytest.mark.parametrize("table", ["chunks", pytest.param("log", marks=pytest.mark.slow)])
@pytest.mark.slow
def test_a_damaged_day_is_reported_everywhere_and_mended_from_a_backup(new_backend, tmp_path, table):
    backend, expected = thaw(new_backend, 2, "embedded")
    with Server(backend) as server:
        of_2024 = "SELECT 1 FROM log WHERE length(data) AND date(first_us / 1e6, 'unixepoch') < '2025-01-01'"
        wait_until(lambda: not run_sql(backend, of_2024), "the days of 2024 to be sealed")
        if table == "log":
            server.post(GREENHOUSE, {"ts": "2024-03-02T12:34:00Z", "temperature": 1})
        before = answers(server)
        assert faults(backend) == []
        server.run("backup", tmp_path / "backup").check_returncode()
        if table == "log":
            server.post(GREENHOUSE, {"ts": "2024-03-02T12:34:00Z", "temperature": 2})
    column = "body" if table == "chunks" else "data"
    [[row]] = run_sql(backend, f"SELECT max(id) FROM {table} WHERE date(first_us / 1e6, 'unixepoch') = '2024-03-02'")
    run_sql(backend, f"UPDATE {table} SET {column} = substr({column}, 2) WHERE id = ?", row)

    [fault] = faults(backend)
    assert f'"{GREENHOUSE}" on 2024-03-02 UTC are damaged' in fault
    whole = (tmp_path / "backup").read_bytes()
    done = run_command("backup", tmp_path / "backup", **backend.environment)
    assert done.returncode == 1 and (tmp_path / "backup").read_bytes() == whole
    assert done.stderr.count("Missing") == 1 and f'readings of "{GREENHOUSE}" on 2024-03-02 UTC' in done.stderr
    others = {key for key in backed_up(tmp_path / "backup") if not key.startswith(f"{GREENHOUSE} 20240302")}
    assert backed_up(tmp_path / "backup.incomplete") == others
    rest = new_backend("embedded")
    assert "Missing" in run_command("restore", tmp_path / "backup.incomplete", **rest.environment).stderr
    assert_refused(run_command("backup", tmp_path / "backup", **rest.environment), "another store")

    with Server(backend) as server:
        wait_until(lambda: readiness(server) == 503, "the damage to be found without a read")
        assert GREENHOUSE not in server.http.get("/readyz").text and "2024-03-02 UTC are damaged" in server.log
        for route in ("readings", "series"):
            assert "2024-03-02 UTC are damaged" in server.get(GREENHOUSE, route, 503, **SPAN)["detail"]
        assert len(server.readings(GREENHOUSE, date="2024-03-01", tz="UTC")) == 8
        server.post(GREENHOUSE, expected["sent"][GREENHOUSE].splitlines()[8])

        path = device_path(GREENHOUSE) + "/readings"
        assert (
            server.http.delete(path, params={"from": "2024-03-02T01:00Z", "to": "2024-03-02T13:00Z"}).status_code == 503
        )
        assert server.http.delete(path, params=MARCH_2).json()["done"]
        wait_until(lambda: readiness(server) == 200, "/readyz")
        server.run("restore", tmp_path / "backup").check_returncode()
        assert answers(server)["devices"][GREENHOUSE]["readings"] == before["devices"][GREENHOUSE]["readings"]
        assert faults(backend) == []


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM log WHERE id = ?",
        "DELETE FROM log WHERE id >> 32 = ? >> 32",
        "UPDATE log SET id = id + (1 << 40) WHERE id = ?",
        "UPDATE log SET last_us = last_us - (1 << 40) WHERE id = ?",
    ],
)
@pytest.mark.anyio
async def test_a_log_entry_that_is_lost_while_the_service_runs_fails_the_reads_of_its_day(new_backend, damage):
    backend, path = new_backend("embedded"), "/v1/devices/d/readings"
    async with in_process(backend) as (_, http):
        for instant in ("01T10:00", "02T10:00", "02T11:00"):
            (await http.post(path, json={"ts": f"2024-03-{instant}Z", "t": 1})).raise_for_status()
        run_sql(backend, damage, run_sql(backend, "SELECT max(id) FROM log WHERE length(data)")[0][0])
        (await http.post(path, json={"ts": "2024-03-02T09:00Z", "t": 1})).raise_for_status()
        for route in ("readings", "series", "latest", "days"):
            answer = await http.get(f"/v1/devices/d/{route}", params={} if route in ("latest", "days") else MARCH_2)
            assert answer.status_code == 503 and "2024-03-02 UTC are damaged" in answer.text, route
        assert len((await http.get(path, params={"date": "2024-03-01", "tz": "UTC"})).json()["readings"]) == 1
        assert "2024-03-02" in str(verify_file(backend.folder / "sensorday.db", in_full=False).damage[0])

        assert (await http.delete(path, params=MARCH_2)).json()["done"]
        assert (await http.get(path, params=MARCH_2)).json()["readings"] == []


@pytest.mark.slow
def test_a_store_of_format_2_with_a_broken_page_of_chunks_is_upgraded_and_the_rest_is_backed_up(new_backend, tmp_path):
    backend, _ = thaw(new_backend, 2, "embedded")
    path = backend.folder / "sensorday.db"
    run_sql(backend, "INSERT INTO chunks SELECT NULL, 'pad' || id, 0, 0, 1, 1, x'', zeroblob(900) FROM chunks")
    [[body]] = run_sql(backend, "SELECT body FROM chunks ORDER BY id LIMIT 1")
    data = bytearray(path.read_bytes())
    data[data.index(body[:16]) // 1024 * 1024] = 0
    path.write_bytes(data)

    done = run_command("backup", tmp_path / "backup", **backend.environment)
    assert done.returncode == 1 and "Missing from the backup: readings of" in done.stderr, done.stderr
    whole, _ = thaw(new_backend, 2, "embedded")
    run_command("backup", tmp_path / "whole", **whole.environment).check_returncode()
    saved = backed_up(tmp_path / "backup.incomplete")
    assert saved
    for device, data_id in map(str.split, backed_up(tmp_path / "whole") - saved):
        assert f'"{device}" on {data_id[:4]}-{data_id[4:6]}-{data_id[6:8]} UTC' in done.stderr
    assert "broken page" in faults(backend)[0]


@pytest.mark.slow
def test_an_index_and_a_record_are_mended_from_their_copies(new_backend, tmp_path):
    backend, expected = thaw(new_backend, 2, "embedded")
    run_command("backup", tmp_path / "backup", **backend.environment).check_returncode()
    whole = (tmp_path / "backup").read_bytes()
    flip(backend, "chunks_by_time", b"gh-1", b"gh-3")
    run_sql(backend, "UPDATE items SET body = replace(body, '[5,0]', '[7,0]') WHERE pk = '#rules'")

    of_records, of_index = faults(backend)
    assert "records items is damaged" in of_records and "chunks_by_time is damaged" in of_index
    assert run_command("backup", tmp_path / "backup", **backend.environment).returncode == 1
    assert (tmp_path / "backup").read_bytes() == whole
    with Server(backend) as server:
        assert {rule["above"] for rule in server.http.get("/v1/rules").json()["rules"]} == {1, 5}
        wait_until(lambda: server.log.count("it was mended") == 2, "both to be mended")
        assert known_part(answers(server), expected["answers"]) == expected["answers"]
        assert faults(backend) == [] and readiness(server) == 200

        run_sql(backend, "DELETE FROM items_copy WHERE pk = '#tokens'")

        def is_mended_after_a_read():
            assert len(server.http.get("/v1/tokens").json()["tokens"]) == 2
            return server.log.count("it was mended") == 3

        wait_until(is_mended_after_a_read, "what a read has met to be mended")


@pytest.mark.slow
def test_a_record_that_is_damaged_twice_is_an_error_and_the_rest_is_backed_up(new_backend, tmp_path):
    backend, _ = thaw(new_backend, 2, "embedded")
    run_command("backup", tmp_path / "backup", **backend.environment).check_returncode()
    for table in ("items", "items_copy"):
        run_sql(backend, f"UPDATE {table} SET body = replace(body, '[5,0]', '[7,0]') WHERE pk = '#rules'")
    assert "both copies" in faults(backend)[0]
    assert 'records under "#rules"' in run_command("backup", tmp_path / "backup", **backend.environment).stderr
    assert backed_up(tmp_path / "backup.incomplete") == backed_up(tmp_path / "backup")


@pytest.mark.anyio
async def test_sqlite_and_python_agree_on_the_checksum_whatever_a_key_holds(new_backend):
    backend, key = new_backend("embedded"), "".join(map(chr, [*range(1, 256), 0x2028, 0xFFFF, 0x1F321]))
    async with backend.open() as (table, _):
        await table.put([(key, key, {key: key})])
        assert await table.get(key, key) == {key: key}
    assert verify_file(backend.folder / "sensorday.db", in_full=True).damage == []


@pytest.mark.slow
def test_lost_and_altered_pictures_are_found_and_replace_no_backup(new_backend, tmp_path):
    backend, _ = thaw(new_backend, 2, "embedded")
    run_command("backup", tmp_path / "backup", **backend.environment).check_returncode()
    whole = (tmp_path / "backup").read_bytes()
    next(backend.folder.rglob("*.jpg")).unlink()
    altered = next(backend.folder.rglob("*.png"))
    altered.write_bytes(altered.read_bytes()[::-1])
    lost, altered = faults(backend)
    assert CAMERA in altered and "has been altered" in altered and "has lost its picture" in lost
    done = run_command("backup", tmp_path / "backup", **backend.environment)
    assert done.returncode == 1 and "lost the image of 2" in done.stderr
    assert (tmp_path / "backup").read_bytes() == whole


@pytest.mark.slow
def test_an_altered_item_on_dynamodb_is_found(new_backend):
    backend, _ = thaw(new_backend, 2, "dynamodb")
    assert faults(backend) == []
    item = next(item for item in typed_items(backend) if "2:temperature" in item)
    backend.boto3_client("dynamodb").put_item(TableName=backend.name, Item=item | {"2:temperature": {"N": "1"}})
    [fault] = faults(backend)
    assert item["dataId"]["S"] in fault


@pytest.mark.slow
def test_a_lost_page_shows_in_readyz_and_check(new_backend):
    backend, _ = thaw(new_backend, 2, "embedded")
    assert faults(backend) == []
    [[page]] = run_sql(backend, "SELECT rootpage FROM sqlite_master WHERE name = 'chunks'")
    with (backend.folder / "sensorday.db").open("r+b") as file:
        file.seek((page - 1) * 1024)
        file.write(bytes(1024))
    assert "the database is damaged" in faults(backend)[0]
    with Server(backend) as server:
        wait_until(lambda: readiness(server) == 503, "the damage to be found")
        assert "damaged" in server.get(GREENHOUSE, "readings", 503, **SPAN)["detail"]


def test_check_does_not_make_a_store(tmp_path):
    assert_refused(run_command("check", SENSORDAY_DATA_DIR=tmp_path), "there is no store")
    assert not list(tmp_path.iterdir())
