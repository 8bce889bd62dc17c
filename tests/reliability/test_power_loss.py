"""Power cuts on the embedded store. power_loss.c notes what was synced, and all else may then be undone."""

import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import count
from pathlib import Path

import pytest

from sensorday.store.sqlite.opening import prepare_file
from sensorday.store.sqlite.verification import verify_file
from tests.operations.stores import answers
from tests.operations.test_frozen import known_part, thaw
from tests.reliability.kit import picture
from tests.reliability.test_crashes import ALWAYS_SEALING, Sender
from tests.support.embedded import run_sql
from tests.support.processes import clean_environment
from tests.support.service import Server

MIGRATE = (
    "import pathlib, sys; from sensorday.store.sqlite import migration, opening; "
    "migration._COMMIT_SECONDS = 600; opening.prepare_file(pathlib.Path(sys.argv[1]))"
)


@pytest.fixture(scope="session")
def library(program, tmp_path_factory):
    if sys.platform != "linux":
        pytest.skip("needs Linux's LD_PRELOAD and /proc")
    path, source = tmp_path_factory.mktemp("library") / "power_loss.so", Path(__file__).with_name("power_loss.c")
    subprocess.run([program("cc"), "-shared", "-fPIC", "-pthread", "-Wall", "-o", path, source], check=True)
    return path


def entries_now(folder):
    return [(path.stat().st_ino, path.is_dir(), path.name) for path in folder.iterdir()]


@contextmanager
def until_power_cut(library, folder, is_written):
    """Gives the environment for a process that ends within the block. Then the folder is as after a power cut.

    `is_written()` decides for each file and folder whether its unsynced changes had reached the disk all the same.
    """
    with tempfile.TemporaryDirectory(dir=folder.parent) as scratch:
        disk, after = Path(scratch), Path(scratch, "after")
        for path in [folder, *folder.rglob("*")]:
            kept = disk / str(path.stat().st_ino)
            if path.is_dir():
                kept.write_text("".join(f"{n} {'fd'[is_dir]} {name}\n" for n, is_dir, name in entries_now(path)))
            else:
                shutil.copy(path, kept)
                kept.with_suffix(".now").hardlink_to(path)
        yield {"LD_PRELOAD": library, "POWER_DISK": disk}

        now = {path.stat().st_ino: path for path in [folder, *folder.rglob("*")]}

        def rebuild(inode, is_dir, target):
            kept, is_current = disk / str(inode), is_written()
            if not is_dir:
                source = now.get(inode, kept.with_suffix(".now")) if is_current else kept
                target.write_bytes(source.read_bytes() if source.exists() else b"")
                return
            target.mkdir()
            lines = [line.split(" ", 2) for line in kept.read_text().splitlines()] if kept.exists() else []
            synced = [(int(n), kind == "d", name) for n, kind, name in lines if name not in (".", "..")]
            for *entry, name in sorted(entries_now(now[inode]) if is_current else synced, key=lambda one: one[2]):
                rebuild(*entry, target / name)

        rebuild(folder.stat().st_ino, True, after)
        shutil.rmtree(folder)
        after.rename(folder)


def cut_power_under_load(library, backend, rounds, **environment):
    """Raises `AssertionError` unless all that was acknowledged is there afterwards."""
    chance, now = random.Random(3), int(time.time())
    senders = [
        Sender("live", 1, now, 1),
        Sender("camera", 1, now - 86_400, 60, has_pictures=True),
        Sender("logger", 30, now - 400 * 86_400, 600),
    ]
    for number in range(rounds):
        with (
            until_power_cut(library, backend.folder, lambda odds=number % 2 / 2: chance.random() < odds) as power,
            Server(backend, command=ALWAYS_SEALING, **power, **environment) as server,
            ThreadPoolExecutor(len(senders)) as pool,
        ):
            answered = threading.Semaphore(0)
            running = [pool.submit(sender.run, server, answered) for sender in senders]
            left = chance.randint(10, 50)
            while left > 0 or not all(sender.acknowledged for sender in senders):
                assert answered.acquire(timeout=60)
                left -= 1
            server.process.kill()
            for future in running:
                future.result()
    with Server(backend) as server, server.client() as anyone:
        for sender in senders:
            assert server.http.get(f"/v1/devices/{sender.name}").is_success, "an acknowledged device is lost"
            for n, reading in sender.check(server).items():
                assert sender.name != "camera" or anyone.get(reading["image"]["url"]).content == picture(n)
        return answers(server)


def test_no_power_cut_loses_an_acknowledged_reading_or_picture(library, new_backend):
    backend, expected = thaw(new_backend, 1, "embedded")
    then = expected["answers"]["devices"]
    assert known_part(cut_power_under_load(library, backend, 6)["devices"], then) == then
    assert verify_file(backend.folder / "sensorday.db", in_full=True).damage == []
    assert run_sql(backend, "SELECT 1 FROM chunks WHERE device = 'logger'"), "nothing was sealed"


def test_a_disk_that_ignores_syncs_fails_that_trial(library, new_backend):
    with pytest.raises(AssertionError, match="an acknowledged device is lost"):
        cut_power_under_load(library, new_backend("embedded"), 1, POWER_IGNORE_SYNCS=1)


@pytest.mark.parametrize("version", [1, 2])
def test_a_power_cut_at_any_sync_of_a_migration_loses_nothing(library, new_backend, version):
    def finish(backend):
        prepare_file(backend.folder / "sensorday.db")
        assert verify_file(backend.folder / "sensorday.db", in_full=True).damage == []
        return [run_sql(backend, f"SELECT * FROM {table}") for table in ("items", "chunks", "log_days", "log")]

    chance, undisturbed = random.Random(version), finish(thaw(new_backend, version, "embedded")[0])
    for cut_at in count(1):
        backend, _ = thaw(new_backend, version, "embedded")
        with until_power_cut(library, backend.folder, lambda: chance.random() < 0.5) as power:
            command = [sys.executable, "-c", MIGRATE, backend.folder / "sensorday.db"]
            done = subprocess.run(command, env=clean_environment(**power, POWER_CUT_AT=cut_at), capture_output=True)
        assert finish(backend) == undisturbed, cut_at
        if done.returncode != -signal.SIGKILL:
            break
    assert done.returncode == 0 and cut_at > 5, done.stderr
