"""The embedded store's disk fills up, or its database is locked: 503, no damage, and recovery without a restart."""

import base64
import os
import resource
import shutil
import sqlite3
import subprocess
from contextlib import closing, suppress
from functools import partial
from itertools import count
from pathlib import Path

import pytest

from tests.reliability.kit import (
    DATE,
    MIB,
    MIDNIGHT,
    assert_no_crash_logged,
    assert_unavailable,
    linux_only,
    metric,
    picture,
    promptly,
    readings,
    side_by_side,
    stored_numbers,
)
from tests.support.processes import clean_environment, stop, wait_until
from tests.support.service import COMMAND, Server


class FileSizeLimit:
    """Writes past a size fail with EFBIG. Needs no privilege."""

    command, cause = COMMAND, "check the disk"

    def __init__(self, folder):
        self._folder = folder

    def fill(self, server):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (MIB, resource.RLIM_INFINITY))

    def fill_to_the_brim(self, server):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (32 * 2**10, resource.RLIM_INFINITY))

    def make_room(self, server):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)

    def seen_from_outside(self, server):
        return self._folder


class SmallDisk:
    """A real ENOSPC, on a tmpfs that only the service's own mount namespace has."""

    cause = "the disk is full"

    def __init__(self, folder):
        self._folder = folder
        mount = 'mount -t tmpfs -o size=24m disk "$0" && exec "$@"'
        self.command = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, str(folder), *COMMAND]

    def fill(self, server):
        folder = self.seen_from_outside(server)
        (folder / "ballast").write_bytes(bytes(shutil.disk_usage(folder).free - MIB))

    def fill_to_the_brim(self, server):
        with suppress(OSError), (self.seen_from_outside(server) / "ballast").open("ab", buffering=0) as ballast:
            while True:
                ballast.write(bytes(4096))

    def make_room(self, server):
        (self.seen_from_outside(server) / "ballast").unlink()

    def seen_from_outside(self, server):
        return Path(f"/proc/{server.process.pid}/root{self._folder}")


def _may_mount():
    probe = ["unshare", "--map-root-user", "--mount", "mount", "-t", "tmpfs", "disk", "/tmp"]
    return shutil.which("unshare") and subprocess.run(probe, capture_output=True).returncode == 0


# Many containers forbid user namespaces. The size limit covers the same paths there.
@pytest.fixture(params=[FileSizeLimit, SmallDisk] if _may_mount() else [FileSizeLimit])
def cramped(request, new_backend):
    backend = new_backend("embedded")
    disk = request.param(backend.folder)
    with Server(backend, command=disk.command) as server:
        disk.fill(server)
        yield server, disk
        assert_no_crash_logged(server)


def readiness(server):
    return server.http.get("/readyz").status_code


@linux_only
def test_a_full_disk_refuses_readings_until_there_is_room(cramped, tmp_path):
    server, disk = cramped
    for first in range(0, 10_000, 100):
        batch = readings(100, first, text="a" * 300)
        if (response := server.http.post("/v1/devices/a/readings", json=batch)).status_code != 201:
            break
    assert first > 0
    assert_unavailable(response, disk.cause)
    assert readiness(server) == 503
    assert server.http.get("/healthz").status_code == 200
    assert stored_numbers(server, "a") == list(range(first))
    assert sum(server.get("a", "series", date=DATE, stats="count")["metrics"]["n"]["count"]) == first

    disk.make_room(server)
    wait_until(lambda: readiness(server) == 200, "/readyz", 10)
    server.post("a", batch)
    assert stored_numbers(server, "a") == list(range(first + 100))
    for file in disk.seen_from_outside(server).glob("sensorday.db*"):
        shutil.copy(file, tmp_path)
    with closing(sqlite3.connect(tmp_path / "sensorday.db")) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]


@linux_only
@pytest.mark.slow
def test_a_picture_that_does_not_fit_leaves_nothing_behind(cramped):
    server, disk = cramped
    data = picture(1, side=800)
    post = partial(server.http.post, "/v1/devices/a/images", content=data, params={"timestamp": MIDNIGHT})
    assert_unavailable(post(), disk.cause)
    # Where the free space is known, the picture was refused so as to leave room for readings.
    assert readiness(server) == (200 if isinstance(disk, SmallDisk) else 503)
    listed = server.http.get("/v1/devices/a/readings", params={"date": DATE})
    assert listed.status_code == 404 if isinstance(disk, SmallDisk) else listed.json()["readings"] == []
    assert not [path for path in (disk.seen_from_outside(server) / "images").rglob("*") if path.is_file()]

    disk.make_room(server)
    wait_until(lambda: readiness(server) == 200, "/readyz", 10)
    assert post().status_code == 201
    assert server.http.get(server.readings("a", date=DATE)[0]["image"]["url"]).content == data


@pytest.fixture
def lasting_disk(new_backend):
    """A tmpfs that outlives the service: how to start one on it, and the folder as seen from here."""
    backend = new_backend("embedded")
    mount = 'mount -t tmpfs -o size=24m disk "$0" && touch "$0/mounted" && exec sleep 3600'
    command = ["unshare", "--map-root-user", "--mount", "sh", "-c", mount, str(backend.folder)]
    holder = subprocess.Popen(command, env=clean_environment())
    folder = Path(f"/proc/{holder.pid}/root{backend.folder}")
    enter = ["nsenter", "--target", str(holder.pid), "--user", "--mount", "--preserve-credentials", *COMMAND]
    try:
        wait_until((folder / "mounted").exists, "the tmpfs")
        yield partial(Server, backend, command=enter), folder
    finally:
        stop(holder)


def fill_to_the_last_byte(folder):
    with suppress(OSError), (folder / "ballast").open("ab", buffering=0) as file:
        while True:
            file.write(bytes(4096))


def disk(server):
    return server.http.get("/v1/service").json()["disk"]


def is_full(server, folder):
    """Sealing gives room back for a while, which is taken away again."""
    fill_to_the_last_byte(folder)
    return (readiness(server), disk(server)["state"], metric(server, "disk_days_left")) == (503, "full", 0)


def delete_all(server, **parameters):
    while (
        not server.http.delete("/v1/devices/a/readings", params={"date": DATE, **parameters})
        .raise_for_status()
        .json()["done"]
    ):
        pass


def text_readings(first):
    return [one | {"text": os.urandom(400).hex()} for one in readings(200, first)]


if _may_mount():

    @pytest.mark.slow
    def test_pictures_give_way_to_readings_and_a_full_store_can_be_emptied_after_a_restart(lasting_disk):
        start, folder = lasting_disk
        with start() as server:
            for n in count():
                with_picture = readings(1, n)[0] | {"image": base64.b64encode(picture(n, 400)).decode()}
                if (response := server.http.post("/v1/devices/a/readings", json=with_picture)).status_code != 201:
                    break
            assert_unavailable(response, "full for pictures")
            assert (readiness(server), metric(server, "pictures_refused_total")) == (200, 1)
            assert stored_numbers(server, "a") == list(range(n + 1))
            for first in count(n + 1, 200):
                if (
                    response := server.http.post("/v1/devices/a/readings", json=text_readings(first))
                ).status_code != 201:
                    break
            assert first > 1000
            assert_unavailable(response, "the disk is full")
            wait_until(lambda: is_full(server, folder), "the disk to stay full")
            server.process.kill()
        with start() as server:
            wait_until(lambda: is_full(server, folder), "the disk to stay full")
            assert stored_numbers(server, "a")[:first] == list(range(first))
            assert server.http.patch("/v1/devices/a", json={"name": "A"}).status_code == 200
            delete_all(server, where="text:exists")
            wait_until(lambda: readiness(server) == 200, "/readyz")
            delete_all(server, only="images")
            assert disk(server)["state"] == "ok"
            server.post("a", with_picture)
            assert stored_numbers(server, "a") == list(range(n + 1))
            assert len(server.readings("a", date=DATE, where="image:exists")) == 1
            assert_no_crash_logged(server)

    @pytest.mark.slow
    def test_expiry_frees_a_disk_that_filled_while_the_service_was_stopped(lasting_disk):
        start, folder = lasting_disk
        with start() as server:
            for first in range(0, 10_000, 200):
                server.post("a", text_readings(first))
            server.http.patch("/v1/devices/a", json={"name": "A"})  # A change measures the disk anew.
            wait_until(lambda: disk(server)["databaseBytes"] < 6 * MIB, "sealing")
        fill_to_the_last_byte(folder)
        with start() as server:
            assert readiness(server) == 503 and "free 10 MB" in server.log
            assert server.http.patch("/v1/devices/a", json={"keep": {"readings": "1d"}}).status_code == 200
            wait_until(lambda: readiness(server) == 200, "/readyz")
            wait_until(lambda: disk(server)["databaseBytes"] < MIB, "the space")
            server.post("a", {"t": 1})


@pytest.mark.slow
def test_a_database_locked_by_another_process_gives_503_in_time(fresh):
    fresh.post("a", readings(1))
    requests = [
        partial(fresh.http.post, "/v1/devices/a/readings", json=readings(1, first=1)),
        partial(fresh.http.post, "/v1/tokens", json={"role": "read"}),
        partial(fresh.http.patch, "/v1/devices/a", json={"name": "A"}),
    ]
    with closing(sqlite3.connect(fresh.backend.folder / "sensorday.db", timeout=30)) as db:
        db.execute("BEGIN IMMEDIATE")
        for response in side_by_side([partial(promptly, request) for request in requests]):
            assert_unavailable(response)
        assert stored_numbers(fresh, "a") == [0]
    assert [request().status_code for request in requests] == [201, 201, 200]
