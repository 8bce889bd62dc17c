"""Acknowledged readings outlive the process."""

import base64
import os
import random
import signal
import sys
import threading
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import httpx
import pytest

from sensorday.server.stores import open_embedded
from tests.reliability import faults
from tests.reliability.fault_proxy import FaultProxy
from tests.reliability.kit import answer_on, command_with, connect, head, log_lines, picture, readings, stored_numbers
from tests.support.embedded import run_sql
from tests.support.processes import is_listening, wait_until
from tests.support.service import COMMAND, Server, run_command

ALWAYS_SEALING = [
    sys.executable,
    "-c",
    "from sensorday.server import schedule; from sensorday.store.sqlite import readings; "
    "assert schedule.MAINTENANCE_SECONDS and readings.QUIET; schedule.MAINTENANCE_SECONDS, readings.QUIET = 0.01, 0; "
    "import sensorday.__main__",
]
# It tells of each picture that it deletes, and takes its time over them, so that kills fall between the steps.
EXPIRING_SLOWLY = [
    sys.executable,
    "-c",
    """
import asyncio, os
from sensorday.store.objects import folder, s3
from sensorday.store.jobs import JobLease
JobLease.__init__.__defaults__ = (3.0,)
turn = asyncio.Lock()
for kind in (folder.Folder, s3.Bucket):
    async def delete(self, key, real=kind.delete):
        async with turn:
            await real(self, key)
            os.write(1, b"DELETING\\n")
            await asyncio.sleep(0.02)
    kind.delete = delete
import sensorday.__main__
""",
]
ROUNDS = 20
_MAX_REQUESTS_A_ROUND = 30


class Sender:
    """A device that keeps sending until it is cut off, and remembers what was acknowledged."""

    def __init__(self, name, batch, first_second, step_seconds, has_pictures=False):
        self.name, self.acknowledged, self.unanswered = name, {}, []
        self._batch, self._first, self._step, self._has_pictures = batch, first_second, step_seconds, has_pictures
        self._numbers = count()

    def reading(self, n):
        # New metrics, scales and days keep turning up, so kills also fall among the records written beforehand.
        reading = {"timestamp": self._first + n * self._step, "n": n, f"m{n // 50 % 40}": n / 8}
        return reading | ({"image": base64.b64encode(picture(n)).decode()} if self._has_pictures else {})

    def send(self, server, numbers):
        response = server.http.post(f"/v1/devices/{self.name}/readings", json=[self.reading(n) for n in numbers])
        if response.status_code != 503:
            assert response.status_code == 201, response.text
            self.acknowledged.update(zip(numbers, response.json()["dataIds"], strict=True))
        return response.status_code == 201

    def run(self, server, answered):
        for _ in range(_MAX_REQUESTS_A_ROUND):
            self.unanswered.append(numbers := [next(self._numbers) for _ in range(self._batch)])
            try:
                if self.send(server, numbers):
                    self.unanswered.pop()
                    answered.release()
            except httpx.TransportError:
                return

    def check(self, server):
        """Gives the numbers that are stored, having checked each reading and that none is there twice."""
        stored = server.readings(self.name, start=self._first, to="2100-01-01", limit=10_000)
        found = {reading["values"]["n"]: reading for reading in stored}
        assert len(found) == len(stored), "duplicates"
        assert {n: found.get(n, {}).get("dataId") for n in self.acknowledged} == self.acknowledged
        for n, reading in found.items():
            assert reading["values"] == {"n": n, f"m{n // 50 % 40}": n / 8}
        return found


@pytest.mark.parametrize("kind", ["embedded", "dynalite"])
@pytest.mark.slow
def test_sigkill_at_random_moments_loses_nothing_acknowledged(new_backend, kind):
    backend, chance, now = new_backend(kind), random.Random(6), int(time.time())
    command = ALWAYS_SEALING if kind == "embedded" else COMMAND
    senders = [
        *(Sender(f"live-{n}", 1, now, 1) for n in range(3)),
        Sender("camera", 1, now - 86_400, 60, has_pictures=True),
        Sender("logger", 30, now - 400 * 86_400, 600),
        Sender("backfill", 150, now - 30 * 86_400, 1),
    ]
    for _ in range(ROUNDS):
        with Server(backend, command=command) as server, ThreadPoolExecutor(len(senders)) as pool:
            answered = threading.Semaphore(0)
            running = [pool.submit(sender.run, server, answered) for sender in senders]
            # The moment is counted in answers, so that it falls amid the load on a machine of any speed.
            for _ in range(chance.randint(1, 40)):
                assert answered.acquire(timeout=60)
            time.sleep(chance.uniform(0, 0.01))
            server.process.kill()
            for future in running:
                future.result()
    assert sum(len(sender.unanswered) for sender in senders) >= ROUNDS, "the kills did not interrupt requests"
    assert kind != "embedded" or run_sql(backend, "SELECT max(id) FROM chunks")[0][0] > 2 * ROUNDS, "little was sealed"

    with Server(backend) as server, server.client() as anyone:
        for sender in senders:
            assert sender.acknowledged
            for n, reading in sender.check(server).items():
                assert sender.name != "camera" or anyone.get(reading["image"]["url"]).content == picture(n)
            for numbers in sender.unanswered:
                wait_until(lambda sender=sender, numbers=numbers: sender.send(server, numbers), "the resend")
            assert sender.check(server).keys() == sender.acknowledged.keys()
            series = server.get(sender.name, "series", start=now - 400 * 86_400, to=now + 86_400, interval="raw")
            assert Counter(series["metrics"]["n"]["value"]) == Counter(sender.acknowledged.keys())
    checked = run_command("check", **backend.environment)
    assert checked.returncode == 0, checked.stdout + checked.stderr


@pytest.mark.parametrize("kind", ["embedded", "dynalite"])
@pytest.mark.slow
def test_sigkill_during_expiry_takes_only_what_has_expired(new_backend, kind):
    backend, chance, now = new_backend(kind), random.Random(7), int(time.time())
    # Three readings a day, four hours clear of any whole number of days ago. Each has a picture.
    camera = Sender("camera", 1, now - 120 * 86_400 + 4 * 3600, 8 * 3600, has_pictures=True)
    live = Sender("live", 1, now, 1)
    with Server(backend) as server:
        for first in range(0, 360, 20):
            assert camera.send(server, range(first, first + 20))
    interrupted = 0
    for days in range(110, 30, -10):
        with Server(backend, command=EXPIRING_SLOWLY) as server, ThreadPoolExecutor(1) as pool:
            running = pool.submit(live.run, server, threading.Semaphore(0))
            keep = {"readings": f"{days}d", "pictures": f"{days - 20}d"}
            server.http.patch("/v1/devices/camera", json={"keep": keep}).raise_for_status()
            deletes = server.log.count("DELETING") + chance.randint(1, 25)
            wait_until(lambda server=server, deletes=deletes: server.log.count("DELETING") >= deletes, "expiry")
            interrupted += server.log.count("DELETING") < 30
            server.process.kill()
            running.result()
    assert interrupted >= 4, "the kills did not interrupt expiry"

    with Server(backend, command=EXPIRING_SLOWLY) as server, server.client() as anyone:

        def stored(**only):
            time.sleep(0.5)
            counting = {"from": "2020-01-01", "dryRun": True, **only}
            return server.http.delete("/v1/devices/camera/readings", params=counting).json()["matched"]

        live.check(server)
        camera.acknowledged = {n: data_id for n, data_id in camera.acknowledged.items() if n >= 240}
        wait_until(lambda: stored() == 120 and stored(only="images") == 60, "expiry", 300)
        assert sum("image" in one for one in camera.check(server).values()) == 60
        for n, reading in camera.check(server).items():
            assert n < 300 or anyone.get(reading["image"]["url"]).content == picture(n)
    if kind == "embedded":
        assert len(list(backend.folder.glob("images/*/*.png"))) == 60
    else:
        assert backend.boto3_client("s3").list_objects_v2(Bucket=backend.name)["KeyCount"] == 60
    checked = run_command("check", **backend.environment)
    assert checked.returncode == 0, checked.stdout + checked.stderr


@pytest.mark.anyio
async def test_the_embedded_store_syncs_before_it_answers(tmp_path, monkeypatch):
    """A kill cannot show this: the system still writes out what it was given."""
    file, synced = tmp_path / "images" / "ab" / "one.png", []
    async with open_embedded(tmp_path) as (table, objects):
        full = 2
        assert await table._writer.run(lambda db: db.execute("PRAGMA synchronous").fetchone(), 1) == (full,)
        monkeypatch.setattr(os, "fsync", lambda descriptor: synced.append((os.fstat(descriptor).st_ino, file.exists())))
        await objects.put("images/ab/one.png", b"bytes", "image/png")
    in_order = [(tmp_path, False), (tmp_path / "images", False), (file, False), (file.parent, True)]
    assert synced == [(path.stat().st_ino, has_its_name) for path, has_its_name in in_order]


@pytest.mark.slow
def test_sigterm_finishes_a_request_whose_body_is_still_arriving(new_backend):
    backend, body = new_backend("embedded"), b'{"timestamp": "2024-03-01T00:00:00Z", "n": 7}'
    with Server(backend) as server, connect(server) as sending, connect(server) as idle:
        sending.sendall(head("POST", "/v1/devices/a/readings", server.token, Content_Length=len(body)) + body[:9])
        server.http.get("/healthz")
        port = sending.getpeername()[1]
        server.process.send_signal(signal.SIGTERM)
        wait_until(lambda: not is_listening(port), "the port to close")
        sending.sendall(body[9:])
        assert answer_on(sending)[0] == 201
        assert idle.recv(1) == b""
        assert server.process.wait(15) == 0
    with Server(backend) as server:
        assert stored_numbers(server, "a") == [7]


@pytest.mark.slow
def test_a_request_that_outlasts_the_time_for_stopping_gets_a_503(new_backend):
    hurried = command_with("server.process", _DRAIN_SECONDS=0.2)
    with Server(new_backend("embedded"), command=hurried) as server, connect(server) as one:
        one.sendall(head("POST", "/v1/devices/a/readings", server.token, Content_Length=8, Expect="100-continue"))
        assert one.recv(100).startswith(b"HTTP/1.1 100")
        server.process.send_signal(signal.SIGTERM)
        status, body = answer_on(one)
        assert status == 503 and b"the service is stopping" in body
        assert server.process.wait(30) == 0
    assert not [line for line in log_lines(server) if "exception" in line]


def test_sigterm_finishes_requests_that_wait_for_the_store(new_backend):
    backend = new_backend("dynalite")
    with FaultProxy(backend.dynamodb_url) as proxy:
        with Server(backend, AWS_ENDPOINT_URL_DYNAMODB=proxy.url) as server, ThreadPoolExecutor() as pool:
            server.post("a", readings(1))
            held = []

            def is_the_write(call):  # The jobs write too.
                return call.operation == "BatchWriteItem" and b'"a#2' in call.body

            proxy.fault = faults.when(is_the_write, lambda call: held.append(call) or faults.slow(1)(call))
            posting = pool.submit(server.post, "a", readings(9, first=1))
            wait_until(lambda: held, "the write")
            server.process.send_signal(signal.SIGTERM)
            assert posting.result()["accepted"] == 9
            assert server.process.wait(15) == 0
        with Server(backend) as server:
            assert stored_numbers(server, "a") == list(range(10))
