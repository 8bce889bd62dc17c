"""Damage is an error and never a gap, shows in `/readyz` and `sensorday check`, and can be mended."""

import pytest

from tests.operations.stores import CAMERA, GREENHOUSE, SPAN, answers, assert_refused, typed_items
from tests.operations.test_frozen import thaw
from tests.support.embedded import run_sql
from tests.support.processes import wait_until
from tests.support.service import Server, device_path, run_command

MARCH_2 = {"date": "2024-03-02", "tz": "UTC"}


def faults(backend):
    done = run_command("check", **backend.environment)
    assert done.returncode == (0 if "The store is whole." in done.stdout else 1), done.stderr
    return [line for line in done.stdout.splitlines() if ";" in line]


def readiness(server):
    return server.http.get("/readyz").status_code


@pytest.mark.parametrize("table", ["chunks", "log"])
def test_a_damaged_day_is_reported_everywhere_and_mended_from_a_backup(new_backend, tmp_path, table):
    backend, expected = thaw(new_backend, 2, "embedded")
    with Server(backend) as server:
        of_2024 = "SELECT 1 FROM log WHERE date(first_us / 1e6, 'unixepoch') < '2025-01-01'"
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


def test_lost_and_altered_pictures_are_found(new_backend):
    backend, _ = thaw(new_backend, 2, "embedded")
    next(backend.folder.rglob("*.jpg")).unlink()
    altered = next(backend.folder.rglob("*.png"))
    altered.write_bytes(altered.read_bytes()[::-1])
    first, second = faults(backend)
    assert CAMERA in first and "has been altered" in first and "has lost its picture" in second


def test_an_altered_item_on_dynamodb_is_found(new_backend):
    backend, _ = thaw(new_backend, 2, "dynamodb")
    assert faults(backend) == []
    item = next(item for item in typed_items(backend) if "2:temperature" in item)
    backend.boto3_client("dynamodb").put_item(TableName=backend.name, Item=item | {"2:temperature": {"N": "1"}})
    [fault] = faults(backend)
    assert item["dataId"]["S"] in fault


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
