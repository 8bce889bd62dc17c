"""A slow line to AWS, or a slow source of credentials, delays work and does not prevent it."""

import asyncio
import random
import shlex
import sys
from datetime import timedelta

import pytest

from sensorday.core.errors import Misconfigured, Unavailable
from tests.reliability import faults

pytestmark = pytest.mark.anyio

SLOW_LINE = 1_500_000 // 8


@pytest.fixture
async def ports(faulty):
    async with faulty.backend.open() as opened:
        yield opened


async def test_a_page_and_a_picture_that_each_take_five_seconds_get_through(faulty, ports, device):
    table, objects = ports[:2]
    data = random.Random(1).randbytes(5 * SLOW_LINE)
    await table.put([(device, str(n), {"text": "a" * SLOW_LINE}) for n in range(5)])
    await objects.put(f"images/{device}-down", data, "image/png")
    faulty.dynamodb.bytes_per_second = faulty.s3.bytes_per_second = SLOW_LINE
    page, downloaded, _ = await asyncio.gather(
        table.query(device, limit=10),
        objects.get(f"images/{device}-down"),
        objects.put(f"images/{device}-up", data, "image/png"),
    )
    faulty.s3.mend()
    assert len(page.rows) == 5
    assert downloaded == data == await objects.get(f"images/{device}-up")


async def test_a_download_that_stalls_is_begun_again_but_not_for_ever(faulty, ports, device):
    table, objects = ports[:2]
    data = bytes(200_000)
    await table.put([(device, "a", {"data": data})])
    await objects.put(f"images/{device}", data, "image/png")

    def download():
        return asyncio.gather(table.get(device, "a"), objects.get(f"images/{device}"), return_exceptions=True)

    faulty.dynamodb.fault = faulty.s3.fault = faults.at_first(faults.stall_halfway)
    assert await download() == [{"data": data}, data]
    faulty.dynamodb.fault = faulty.s3.fault = faults.stall_halfway
    assert [type(outcome) for outcome in await download()] == [Unavailable, Unavailable]


# Keys last for a day. The first come at once, and the next after five seconds.
CREDENTIAL_PROCESS = """
import datetime, json, pathlib, time
runs = pathlib.Path(__file__).with_name("runs")
is_first = not runs.exists()
with runs.open("a") as file:
    file.write(".")
time.sleep(0 if is_first else 5)
end = datetime.datetime.now(datetime.UTC) + datetime.timedelta(seconds=86400)
keys = {"AccessKeyId": "old" if is_first else "new", "SecretAccessKey": "dummy", "SessionToken": "dummy"}
print(json.dumps({"Version": 1, **keys, "Expiration": end.isoformat()}))
"""


@pytest.fixture
def profile(monkeypatch, tmp_path):
    def write(setting):
        (tmp_path / "config").write_text(f"[default]\n{setting}\n")
        monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "config"))
        monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "absent"))
        monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        for name in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN"):
            monkeypatch.delenv(name, raising=False)

    return write


@pytest.mark.parametrize("seconds_left", [300, -1], ids=["keys that still work", "expired keys"])
async def test_a_refresh_of_credentials_may_outlast_any_request(faulty, profile, tmp_path, seconds_left):
    (script := tmp_path / "keys.py").write_text(CREDENTIAL_PROCESS)
    profile(f"credential_process = {shlex.join([sys.executable, str(script)])}")
    keys, failures = [], 0
    faulty.dynamodb.fault = lambda call: keys.append(call.headers["authorization"]) or call.forward()
    async with faulty.backend.open() as opened:
        table = opened[0]
        credentials = table._client._request_signer._credentials
        credentials._expiry_time -= timedelta(seconds=86400 - seconds_left)  # Nearly a day has passed.
        async with asyncio.timeout(60):
            while not any("Credential=new/" in key for key in keys):
                try:
                    await table.get("a", "b")
                except Unavailable:
                    failures += 1
                await asyncio.sleep(0.1)
    assert (tmp_path / "runs").read_text() == ".."
    assert bool(failures) == (seconds_left < 0)
    first = next(key for key in keys if "Credential=test/" not in key)  # The service's jobs use this proxy too.
    assert ("Credential=old/" in first) == (seconds_left > 0)


async def test_the_remedy_for_aws_login_is_named(faulty, profile):
    profile("login_session = arn:aws:iam::123456789012:user/someone")
    with pytest.raises(Misconfigured, match="credential_process = aws configure export-credentials"):
        async with faulty.backend.open():
            pass
