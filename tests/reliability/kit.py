"""Readings, pictures and measurements that these tests share."""

import io
import json
import os
import random
import re
import socket
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPResponse
from pathlib import Path
from urllib.parse import urlsplit

import pytest
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from tests.support.processes import wait_until

DATE = "2024-03-01"
MIDNIGHT = 1709251200
PROMISE_SECONDS = 4
MIB = 2**20

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs Linux's /proc or prlimit")


def readings(count, first=0, **values):
    """Readings of `DATE`, a second apart, each with its number as `n`."""
    return [{"timestamp": MIDNIGHT + n, "n": n, **values} for n in range(first, first + count)]


def stored_numbers(server, device):
    return [reading["values"]["n"] for reading in server.readings(device, date=DATE, limit=10_000)]


def picture(seed, side=16):
    """A PNG of noise, of about 3 bytes a pixel."""
    file = io.BytesIO()
    Image.frombytes("RGB", (side, side), random.Random(seed).randbytes(3 * side**2)).save(file, "PNG", compress_level=0)
    return file.getvalue()


def command_with(module, **constants):
    """The command, with a module's limits scaled down so that reaching them takes neither time nor a fast machine."""
    changes = "".join(f"assert module.{name}; module.{name} = {value}; " for name, value in constants.items())
    return [sys.executable, "-c", f"import sensorday.{module} as module; {changes}import sensorday.__main__"]


def side_by_side(jobs):
    """The results of calling all of `jobs` at once."""
    with ThreadPoolExecutor(len(jobs)) as pool:
        return [future.result() for future in [pool.submit(job) for job in jobs]]


def promptly(send, seconds=PROMISE_SECONDS):
    """The result of `send`, which has three tries to be in time: a busy machine delays one, a fault delays all."""
    took = []
    for _ in range(3):
        started = time.monotonic()
        result = send()
        took.append(round(time.monotonic() - started, 2))
        if took[-1] < seconds:
            return result
    raise AssertionError(f"took {took} s, and not once under {seconds} s: {result}")


def assert_unavailable(response, cause=""):
    assert response.status_code == 503, f"{response.request.url}: {response.status_code} {response.text[:500]}"
    assert int(response.headers["Retry-After"]) > 0
    assert response.headers["Content-Type"] == "application/problem+json"
    assert cause in response.json()["detail"]


def metric(server, name, **labels):
    families = text_string_to_metric_families(server.http.get("/metrics").raise_for_status().text)
    samples = (sample for family in families for sample in family.samples if sample.name == f"sensorday_{name}")
    return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


def log_lines(server):
    *whole, _being_written = server.log.split("\n")
    return [json.loads(line) for line in whole if line.startswith("{")]


def lines_of(server, response):
    """What the log says under the answer's request id, once it has the request's own line."""
    wanted = response.headers["X-Request-Id"]
    wait_until(lambda: any(one.get("requestId") == wanted and "status" in one for one in log_lines(server)), "the log")
    return [one for one in log_lines(server) if one.get("requestId") == wanted]


def assert_no_crash_logged(server):
    errors = [line for line in log_lines(server) if line["level"] == "error"]
    assert not errors, errors[0]


def peak_mib(server):
    """The most memory that the process has ever held."""
    return int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1]) // 1024


def processor_seconds(server):
    """The process's own work so far, which a busy machine does not inflate."""
    user, system = Path(f"/proc/{server.process.pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def connect(server, timeout=60):
    return socket.create_connection(("127.0.0.1", urlsplit(server.url).port), timeout)


def head(method, path, token=None, **headers):
    """A request up to its body. In the names of `headers`, `_` stands for `-`."""
    headers |= {"Host": "sensorday"} | ({"Authorization": f"Bearer {token}"} if token else {})
    lines = [f"{method} {path} HTTP/1.1", *(f"{name.replace('_', '-')}: {value}" for name, value in headers.items())]
    return "\r\n".join([*lines, "", ""]).encode()


def answer_on(connection):
    """The status and body of the next answer."""
    with HTTPResponse(connection) as response:
        response.begin()
        return response.status, response.read()
