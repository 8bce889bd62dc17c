"""One `serve` a folder, and the other commands beside it without a write of their own."""

import base64
import subprocess
import sys

import pytest

from sensorday.backup.load import RESTORE_PATH
from tests.support.contract import at, picture
from tests.support.processes import clean_environment
from tests.support.service import Server, run_command

DATE = "2025-06-01"
NEVER_WRITING = [
    sys.executable,
    "-c",
    "import os; from sensorday.store.sqlite.database import Writer; assert Writer._commit; "
    "Writer._commit = lambda *_: os._exit(77); import sensorday.__main__",
]


@pytest.mark.slow
def test_a_second_serve_is_refused_by_name_until_the_first_has_died(new_backend):
    backend = new_backend("embedded")
    with Server(backend) as first:
        second = run_command("serve", "--port", "0", **first.environment)
        assert second.returncode == 1
        assert (
            f"`sensorday serve` (process {first.process.pid}) is using the data folder {backend.folder}"
            in second.stderr
        )
        assert (backend.folder / "address").read_text() == first.url
        first.process.kill()
        first.process.wait()
        with Server(backend) as third:
            third.post("a", {"t": 1})


@pytest.mark.slow
def test_commands_find_the_service_of_their_store_when_both_use_one_folder(new_backend):
    local, table = new_backend("embedded"), new_backend("moto")
    with Server(local, SENSORDAY_ADMIN_TOKEN=None) as embedded, Server(table, **local.environment) as aws:
        for name, server in (("embedded", embedded), ("aws", aws)):
            assert run_command("token", "create", "--name", name, **server.environment).returncode == 0
            assert [token["name"] for token in server.http.get("/v1/tokens").json()["tokens"]] == [name]


@pytest.mark.slow
def test_commands_beside_the_service_leave_the_writing_to_it(new_backend, tmp_path):
    image, file = base64.b64encode(picture()).decode(), str(tmp_path / "backup")
    with Server(new_backend("embedded")) as server:

        def run(*arguments):
            # Without the admin token or the service's address: the folder alone has to do.
            environment = clean_environment(**server.backend.environment, SENSORDAY_URL="http://127.0.0.1:1")
            done = subprocess.run([*NEVER_WRITING, *arguments], env=environment, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            return done.stderr

        server.post("a", [{"timestamp": 1748736000 + n, "n": 2**64 + n, "t": 1.5} for n in range(5000)])
        server.post("a", at(f"{DATE}T12:00Z", t=1) | {"image": image})
        server.http.patch("/v1/devices/a", json={"name": "Freezer"})
        before = [(one["dataId"], one["receivedAt"], one["values"]) for one in server.readings("a", date=DATE)]
        run("init")
        run("check")
        run("backup", file)
        assert server.http.delete("/v1/devices/a").json()["done"]
        assert "Added 1 device, 5,001 readings, 1 image" in run("restore", file)
        after = server.readings("a", date=DATE)
        assert [(one["dataId"], one["receivedAt"], one["values"]) for one in after] == before
        assert server.http.get(after[-1]["image"]["url"]).content == picture()
        assert server.get("a")["name"] == "Freezer"


@pytest.mark.slow
def test_a_restore_from_another_container_needs_the_address_and_reaches_no_other_store(new_backend, tmp_path):
    with Server(new_backend("embedded")) as server, Server(new_backend("embedded")) as other:
        server.post("a", {"t": 1})
        assert server.run("backup", tmp_path / "backup").returncode == 0
        assert server.http.delete("/v1/devices/a").json()["done"]
        (server.backend.folder / "address").write_text("http://127.0.0.1:1")

        def restore(url):
            return server.run("restore", tmp_path / "backup", SENSORDAY_URL=url)

        assert "cannot reach Sensorday" in restore(None).stderr
        assert "this service has another store" in restore(other.url).stderr
        other.get("a", status=404)
        assert "Added 1 device, 1 reading" in restore(server.url).stderr


def test_the_admin_token_cannot_write_records_as_a_restore_does(embedded):
    forged = {"type": "item", "pk": "#audit", "key": "1", "item": {}}
    body = {"records": [forged], "replace_settings": False, "finished": None}
    assert embedded.http.post(RESTORE_PATH, json=body).status_code == 401
