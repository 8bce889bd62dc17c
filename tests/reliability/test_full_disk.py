"""The embedded store's disk fills up, or its database is locked: 503, no damage, and recovery without a restart."""

import resource
import shutil
import sqlite3
import subprocess
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest

from tests.reliability.kit import (
    DATE,
    MIB,
    MIDNIGHT,
    assert_no_crash_logged,
    assert_unavailable,
    linux_only,
    picture,
    promptly,
    readings,
    side_by_side,
    stored_numbers,
)
from tests.support.processes import wait_until
from tests.support.service import COMMAND, Server


class FileSizeLimit:
    """Writes past a size fail with EFBIG. Needs no privilege."""

    command, cause = COMMAND, "check the disk"

    def __init__(self, folder):
        self._folder = folder

    def fill(self, server):
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (MIB, resource.RLIM_INFINITY))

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
