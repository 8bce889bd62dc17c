"""One `serve` a folder, and the other commands beside it without a write of their own."""

import base64
import signal
import subprocess
import sys

from tests.support.contract import at, picture
from tests.support.processes import clean_environment, wait_until
from tests.support.service import COMMAND, Server, run_command

DATE = "2025-06-01"
NEVER_WRITING = [
    sys.executable,
    "-c",
    "import os; from sensorday.storage.sqlite.writer import Writer; assert Writer._commit; "
    "Writer._commit = lambda *_: os._exit(77); import sensorday.__main__",
]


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


def test_commands_beside_the_service_leave_the_writing_to_it(new_backend, tmp_path):
    image, file = base64.b64encode(picture()).decode(), str(tmp_path / "backup")
    with Server(new_backend("embedded")) as server:

        def run(*arguments):
            # Without the admin token or a network: the folder alone has to do.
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
        assert list((server.backend.folder / "restoring").iterdir()) == []


def test_a_restore_ends_with_a_message_if_the_service_dies_under_it(new_backend, tmp_path):
    with Server(new_backend("embedded")) as server:
        server.post("a", {"t": 1})
        assert server.run("backup", tmp_path / "backup").returncode == 0
        server.process.send_signal(signal.SIGSTOP)
        command = [*COMMAND, "restore", tmp_path / "backup"]
        with subprocess.Popen(command, env=clean_environment(**server.environment), stderr=subprocess.PIPE) as restore:
            try:
                wait_until(lambda: list(server.backend.folder.glob("restoring/*.request")), "the first batch")
            finally:
                server.process.kill()
            assert b"the service has stopped; run the command again" in restore.communicate()[1]
        assert server.run("restore", tmp_path / "backup").returncode == 0
