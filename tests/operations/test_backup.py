"""`sensorday backup` and `restore`, as an operator runs them."""

import gzip
import hashlib
import json
import os
import re
import subprocess
from types import SimpleNamespace

import pytest

from sensorday.cli.output import open_output
from sensorday.fleet.last_seen_records import ARRIVAL_LOG, HEADERS, MAPS, RESTORED_ARRIVALS
from sensorday.store.layout import STORE
from tests.operations.stores import CAMERA, GREENHOUSE, SPAN, answers, assert_refused, bodies, fill, keys
from tests.support.embedded import count_rows
from tests.support.processes import clean_environment, wait_until
from tests.support.service import COMMAND, Server, columns, device_path, run_command


def succeed(backend, *arguments):
    done = run_command(*arguments, **backend.environment)
    assert done.returncode == 0, done.stderr
    return done.stderr


_OF_READINGS = re.compile(r"#(days|\d{4}-\d\d-\d\d)$")
"""Partitions that DynamoDB alone has."""
_OF_THE_JOBS = {(STORE, name) for name in ("rules-applied", "clock", "disk", "job-lease")}


def lasting_keys(backend):
    """Without what a running service writes of its own accord. Arrivals are compared by what the service says."""
    found, arrivals = keys(backend) - _OF_THE_JOBS, (ARRIVAL_LOG, HEADERS, MAPS, RESTORED_ARRIVALS)
    return {key for key in found if not _OF_READINGS.search(key[0]) and key[0] not in arrivals}


@pytest.fixture(scope="module")
def source(new_backend, tmp_path_factory):
    """An embedded store, backed up while its service ran."""
    backend, file = new_backend("embedded"), tmp_path_factory.mktemp("backup") / "store.ndjson.gz"
    with Server(backend, SENSORDAY_ADMIN_TOKEN=None) as server:
        token = fill(server)
        report = succeed(backend, "backup", file)
        return SimpleNamespace(
            backend=backend, file=file, token=token, admin=server.token, report=report, answers=answers(server)
        )


@pytest.mark.parametrize("kind", ["dynalite", "ministack"])
def test_a_store_moves_to_aws_and_back_unchanged(source, new_backend, tmp_path, kind):
    file = source.file
    for backend in (new_backend(kind), new_backend("embedded")):
        with Server(backend) as server:
            assert server.client(source.token).get(device_path(GREENHOUSE)).status_code == 401
            assert "Added 3 devices, 30 readings, 3 images, 1 token" in succeed(backend, "restore", file)
            # Whatever kind of item a store comes to hold, a backup must bring it along or derive it.
            assert lasting_keys(backend) ^ lasting_keys(source.backend) == {(STORE, "restored")}
            # A replica learns of restored arrivals with its next look for changes.
            wait_until(lambda: server.get(GREENHOUSE)["lastArrival"], "the restored arrivals")
            assert answers(server) == source.answers
            assert "yesterday" in str(server.get(GREENHOUSE, "problems"))
            wait_until(lambda: server.client(source.token).get(device_path(GREENHOUSE)).is_success, "the token")
            assert server.client(source.token).get(device_path(CAMERA)).status_code == 403
            succeed(backend, "backup", file := tmp_path / backend.kind)


@pytest.mark.slow
def test_the_file_is_as_documented_and_holds_no_secret(source):
    assert "Backed up 3 devices, 30 readings, 3 images, 1 token" in source.report
    assert source.file.stat().st_mode & 0o777 == 0o600
    text = gzip.decompress(source.file.read_bytes())
    *lines, end = text.splitlines(keepends=True)
    assert json.loads(end) == {"type": "end", "sha256": hashlib.sha256(b"".join(lines)).hexdigest()}
    assert json.loads(lines[0]).items() >= {"type": "sensorday-backup", "version": 3, "storeFormat": 3}.items()
    assert source.token.encode() not in text and source.admin.encode() not in text


def test_the_file_is_synced_before_it_gets_its_name_and_the_folder_after(tmp_path, monkeypatch):
    file, synced = tmp_path / "file", []
    monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append((os.fstat(descriptor).st_ino, file.exists())))
    with open_output(file) as output:
        output.write(b"whole")
    assert synced == [(file.stat().st_ino, False), (tmp_path.stat().st_ino, True)]


@pytest.mark.slow
def test_a_restore_into_a_store_in_use_adds_and_takes_nothing_away(source, new_backend):
    backend = new_backend("embedded")
    with Server(backend) as server:
        server.http.patch(device_path(GREENHOUSE), json={"name": "Renamed", "metrics": {"temperature": {"unit": "K"}}})
        server.post(GREENHOUSE, bodies()[GREENHOUSE].splitlines()[0])
        server.post(GREENHOUSE, {"ts": "2024-03-01T03:30:00Z", "temperature": 5})
        before = server.readings(GREENHOUSE, **SPAN)

        def counts():
            return columns(server.get(GREENHOUSE, "series", interval="1d", stats="count", **SPAN))["temperature"]

        assert counts() == {"count": [2, 0, 0]}
        report = succeed(backend, "restore", source.file, "--no-tokens")
        assert "2 devices, 29 readings, 3 images, 0 tokens" in report and "kept: 2." in report
        assert counts() == {"count": [9, 8, 8]}
        assert all(reading in server.readings(GREENHOUSE, **SPAN) for reading in before)
        assert server.http.get("/v1/tokens").json()["tokens"] == []
        device = server.get(GREENHOUSE)
        assert (device["name"], device["group"]) == ("Renamed", "farm")
        assert device["metrics"]["temperature"].items() >= {"unit": "K", "decimals": 1}.items()

        report = succeed(backend, "restore", source.file, "--replace-settings")
        assert "Added 0 devices, 0 readings, 0 images, 1 token" in report and "kept" not in report
        device = server.get(GREENHOUSE)
        assert (device["name"], device["metrics"]["temperature"]["unit"]) == ("North greenhouse", "°C")


@pytest.mark.slow
def test_a_restore_brings_back_a_deleted_device_and_a_lost_image(source, new_backend, tmp_path):
    backend = new_backend("embedded")
    succeed(backend, "restore", source.file)
    with Server(backend) as server:
        assert server.http.delete(device_path(GREENHOUSE)).json()["done"]
        next(backend.folder.glob("images/*/*.png")).unlink()
        report = succeed(backend, "backup", tmp_path / "worse")
        assert "2 devices, 3 readings, 2 images" in report and "lost the image of 1" in report
        assert "Added 1 device, 27 readings, 1 image, 0 tokens" in succeed(backend, "restore", source.file)
        assert answers(server) == source.answers | {"tokens": []}
    assert "3 readings, 2 images" in succeed(new_backend("embedded"), "restore", tmp_path / "worse")


@pytest.mark.slow
def test_a_backup_can_be_piped_into_a_restore_which_leaves_its_days_sealed(source, new_backend):
    environment, target = clean_environment(**source.backend.environment), new_backend("embedded")
    with subprocess.Popen([*COMMAND, "backup", "-"], env=environment, stdout=subprocess.PIPE) as backup:
        environment = clean_environment(**target.environment)
        done = subprocess.run([*COMMAND, "restore", "-"], env=environment, stdin=backup.stdout, capture_output=True)
    assert b"Added 3 devices, 30 readings, 3 images" in done.stderr
    assert (count_rows(target, "log"), count_rows(target, "chunks")) == (0, 4)


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("file", ["/dev/full", "-"])
def test_a_full_disk_fails_the_backup(source, file):
    with open("/dev/full", "wb") as full:
        environment = clean_environment(**source.backend.environment)
        done = subprocess.run(
            [*COMMAND, "backup", file], env=environment, stdout=full, stderr=subprocess.PIPE, text=True
        )
    assert_refused(done, "cannot write", "free space")


@pytest.mark.parametrize("options", [[], ["--check"]])
def test_a_cut_file_changes_nothing(source, tmp_path, options):
    (tmp_path / "cut").write_bytes(source.file.read_bytes()[:-20])
    done = run_command("restore", tmp_path / "cut", *options, SENSORDAY_DATA_DIR=tmp_path / "store")
    assert_refused(done, "cut off", "another backup")
    assert not (tmp_path / "store").exists()


def test_check_verifies_without_a_store(source, tmp_path):
    done = run_command("restore", source.file, "--check", SENSORDAY_DATA_DIR=tmp_path / "store")
    assert done.returncode == 0 and "30 readings" in done.stderr
    assert not (tmp_path / "store").exists()


@pytest.mark.slow
def test_mistakes_get_one_line_and_harm_nothing(source, tmp_path):
    environment, database = source.backend.environment, source.backend.folder / "sensorday.db"
    assert_refused(run_command("backup", tmp_path / "new", SENSORDAY_DATA_DIR=tmp_path / "typo"), "no store in")
    assert_refused(run_command("backup", database, **environment), "is not a backup")
    assert_refused(run_command("backup", tmp_path / "no" / "file", **environment), "cannot write")
    assert_refused(run_command("restore", tmp_path / "absent", **environment), "cannot read")
    assert_refused(run_command("restore", database, **environment), "not a Sensorday backup")
    assert not list(tmp_path.iterdir())
    assert database.read_bytes().startswith(b"SQLite")


@pytest.mark.skipif(os.name != "posix" or os.geteuid() != 0, reason="needs root, to give a folder away")
def test_root_does_not_restore_into_another_users_folder(source, tmp_path):
    os.chown(tmp_path, 10001, 10001)
    done = run_command("restore", source.file, SENSORDAY_DATA_DIR=tmp_path)
    assert done.returncode == 1 and "sudo -u" in done.stderr
    assert not list(tmp_path.iterdir())
