import json
import re
import socket
import stat
import subprocess
from unittest import mock

import httpx
import pytest

from sensorday.server.process import _listen
from tests.support.contract import picture
from tests.support.processes import clean_environment, free_port, is_listening, wait_until
from tests.support.service import ADMIN_TOKEN, Server, run_command
from tests.support.terminal import on_terminal


def paste_curl_line(server):
    line = re.search(r"curl .*", server.log)[0]
    environment = clean_environment(**server.environment)
    return json.loads(subprocess.run(line, shell=True, env=environment, capture_output=True, check=True).stdout)


def failure(*arguments, **environment):
    """The one line that a failed start prints, after what AWS said if it was asked."""
    result = run_command("serve", *(() if "--port" in arguments else ("--port", 0)), *arguments, **environment)
    assert (result.returncode, result.stdout) == (1, "")
    *logged, line = result.stderr.splitlines()
    assert all(re.match(r"(DynamoDB|S3) failed", json.loads(entry)["message"]) for entry in logged)
    return line


@pytest.mark.slow
def test_the_admin_token_is_shown_on_a_terminal_and_kept_out_of_logs(new_backend, tmp_path):
    folder = tmp_path / "Ada's $data"
    settings = {"SENSORDAY_ADMIN_TOKEN": None, "SENSORDAY_DATA_DIR": folder}
    with Server(new_backend("embedded"), **settings) as first:
        assert paste_curl_line(first)["accepted"] == 1
    assert (folder / "admin-token").read_text().strip() == first.token
    assert [stat.S_IMODE(path.stat().st_mode) for path in (folder, folder / "admin-token")] == [0o700, 0o600]

    with Server(first.backend, **settings) as second:
        assert paste_curl_line(second)["accepted"] == 1
        with second.client(first.token) as admin:
            assert len(admin.get("/v1/devices/my-sensor/readings?from=2024-01-01").json()["readings"]) == 2
        assert run_command("token", "list", SENSORDAY_DATA_DIR=folder).stdout.startswith("ID")
    assert first.token not in first.log + second.log

    with on_terminal("stdout", "serve", "--port", 0, **settings) as until:
        assert first.token in until("curl ")


def test_a_terminal_shows_refused_requests_and_no_others(new_backend):
    port = free_port()
    settings = {**new_backend("embedded").environment, "SENSORDAY_ADMIN_TOKEN": ADMIN_TOKEN}
    with on_terminal("stderr", "serve", "--port", port, **settings) as until:
        wait_until(lambda: is_listening(port), "the service")
        with httpx.Client(base_url=f"http://127.0.0.1:{port}", timeout=60) as http:
            http.get("/v1/devices", headers={"Authorization": f"Bearer {ADMIN_TOKEN}"}).raise_for_status()
            http.get("/v1/devices")
        assert re.findall(r'"status": (\d+)', until('"status": 401')) == ["401"]


def test_given_admin_token_is_neither_logged_nor_kept(new_backend):
    with Server(new_backend("embedded")) as server:
        assert paste_curl_line(server)["accepted"] == 1
    assert server.token not in server.log
    assert not (server.backend.folder / "admin-token").exists()


def test_public_url_and_allowed_origins_are_honoured(new_backend):
    settings = {"SENSORDAY_PUBLIC_URL": "https://example.com/s/", "SENSORDAY_CORS_ORIGINS": "https://a.example"}
    with Server(new_backend("embedded"), **settings) as server:
        server.http.post("/v1/devices/a/images", content=picture())
        image = server.get("a", "latest")["image"]
        assert image["url"].startswith("https://example.com/s/images/")
        assert image["href"].startswith("https://example.com/s/v1/")
        answers = [server.http.get("/healthz", headers={"Origin": f"https://{host}.example"}) for host in "ab"]
        assert [one.headers.get("access-control-allow-origin") for one in answers] == ["https://a.example", None]


def test_taken_port_names_the_option():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        assert re.search(f"port {port} is taken.*--port", failure("--port", port))


@pytest.mark.slow
def test_folder_that_cannot_be_made_or_written_names_the_setting(tmp_path):
    (tmp_path / "file").touch()
    assert "SENSORDAY_DATA_DIR" in failure(SENSORDAY_DATA_DIR=tmp_path / "file" / "data")
    # Permissions do not stop root, and a folder in the database's place stops everyone.
    (tmp_path / "sensorday.db").mkdir()
    assert "SENSORDAY_DATA_DIR" in failure(SENSORDAY_DATA_DIR=tmp_path)


@pytest.mark.parametrize(
    ("name", "value", "remedy"),
    [
        ("SENSORDAY_TABLE", "readings", "set both"),
        ("SENSORDAY_BUCKET", "pictures", "set both"),
        ("SENSORDAY_TIMEZONE", "Berlin", "Europe/Berlin"),
        ("SENSORDAY_ADMIN_TOKEN", "short", "16 or more"),
        ("SENSORDAY_PUBLIC_URL", "example.com", "https://"),
    ],
)
@pytest.mark.slow
def test_wrong_setting_is_named_with_its_remedy(name, value, remedy):
    line = failure(**{name: value})
    assert (name in line, remedy in line) == (True, True)


@pytest.mark.parametrize(
    ("change", "remedy"),
    [
        ({"SENSORDAY_TABLE": "missing"}, "sensorday init"),
        ({"SENSORDAY_BUCKET": "missing"}, "sensorday init"),
        ({"AWS_ACCESS_KEY_ID": None, "AWS_SECRET_ACCESS_KEY": None}, "AWS_ACCESS_KEY_ID"),
        ({"AWS_DEFAULT_REGION": None}, "AWS_DEFAULT_REGION"),
        ({"SENSORDAY_ADMIN_TOKEN": None}, "SENSORDAY_ADMIN_TOKEN"),
    ],
)
def test_what_aws_lacks_is_named_and_never_created(server_on, change, remedy):
    working = server_on("moto")
    assert remedy in failure(**working.environment | change)
    assert "missing" not in working.backend.boto3_client("dynamodb").list_tables()["TableNames"]
    assert "missing" not in [one["Name"] for one in working.backend.boto3_client("s3").list_buckets()["Buckets"]]


def test_the_unspecified_ipv6_address_takes_ipv4_too(monkeypatch):
    """The call is only recorded, so that the test opens no port to other machines."""
    monkeypatch.setattr(socket, "has_dualstack_ipv6", lambda: True)
    monkeypatch.setattr(socket, "create_server", create := mock.Mock())
    for host in ("::", "::1", "0.0.0.0"):
        _listen(host, 0)
    assert [call.kwargs["dualstack_ipv6"] for call in create.call_args_list] == [True, False, False]
