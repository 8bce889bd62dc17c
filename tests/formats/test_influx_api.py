import gzip
from decimal import Decimal

import httpx
import pytest
from influxdb import InfluxDBClient as V1Client
from influxdb.exceptions import InfluxDBClientError
from influxdb_client import InfluxDBClient, Point, WritePrecision
from influxdb_client.client.write_api import SYNCHRONOUS
from influxdb_client.rest import ApiException

from sensorday.application import open_application
from sensorday.core.errors import Unavailable
from sensorday.http.dependencies import Service
from sensorday.server.app import create_app
from sensorday.settings import Settings
from tests.support.service import Server

AT = 1_772_325_000
FIELDS = {"t": 21.37, "n": 2**62, "open": True, "note": 'say "hi", C:\\'}
STORED = {"air.t{site=a b}": Decimal("21.37")} | {
    f"air.{key}{{site=a b}}": FIELDS[key] for key in ("n", "open", "note")
}
ROUTES = ["/write", "/api/v2/write"]


def stored(server, device):
    return [(reading["timestamp"], reading["values"]) for reading in server.readings(device, date="2026-03-01")]


@pytest.mark.parametrize("packed", [False, True])
def test_official_1x_client(embedded, device, packed):
    port = int(embedded.url.rpartition(":")[2])
    point = {"measurement": "air", "tags": {"device": device, "site": "a b"}, "fields": FIELDS}
    with V1Client("127.0.0.1", port, "any", embedded.new_token("write"), "home", gzip=packed) as client:
        assert client.ping().startswith("1.")
        client.create_database("home")
        assert client.get_list_database() == [{"name": "sensorday"}]
        assert client.write_points([])
        assert client.write_points([point | {"time": "2026-03-01T00:30:00Z"}])
        assert client.write_points([point | {"time": AT}], time_precision="s")
        with pytest.raises(InfluxDBClientError, match="no query language"):
            client.query("SELECT * FROM air")
        with pytest.raises(InfluxDBClientError, match="line 1"):
            client.write_points(["air t="], protocol="line")
    assert stored(embedded, device) == [("2026-03-01T00:30:00Z", STORED)]


@pytest.mark.parametrize("packed", [False, True])
def test_official_2x_client(embedded, device, packed):
    fields = FIELDS | {"log": "one\ntwo"}
    point = Point.from_dict({"measurement": "air", "tags": {"device": device, "site": "a b"}, "fields": fields})
    with InfluxDBClient(embedded.url, embedded.new_token("write"), org="any", enable_gzip=packed) as client:
        assert client.ping()
        writer = client.write_api(SYNCHRONOUS)
        writer.write("home", record=point.time(AT * 1000, WritePrecision.MS))
        with client.write_api() as batching:
            batching.write("home", record=point.time((AT + 1) * 10**9, WritePrecision.NS))
        with pytest.raises(ApiException) as refusal:
            writer.write("home", record="air t=")
    assert (refusal.value.status, "line 1" in refusal.value.message) == (422, True)
    expected = STORED | {"air.log{site=a b}": "one\ntwo"}
    assert stored(embedded, device) == [("2026-03-01T00:30:00Z", expected), ("2026-03-01T00:30:01Z", expected)]


def test_telegrafs_conversation(embedded, device):
    packed = gzip.compress(f"cpu,cpu=cpu0,host={device} idle=9 {AT}000000000\n".encode())
    with embedded.client() as client:
        client.auth = ("telegraf", embedded.new_token("write"))
        assert client.post("/query", data={"q": 'CREATE DATABASE "telegraf"'}).json() == {
            "results": [{"statement_id": 0}]
        }
        chunks = iter([packed[:9], packed[9:]])
        response = client.post(
            "/write?db=telegraf&consistency=any", content=chunks, headers={"Content-Encoding": "gzip"}
        )
    assert response.status_code == 204
    assert stored(embedded, device) == [("2026-03-01T00:30:00Z", {"cpu.idle{cpu=cpu0}": 9})]


def test_probes_need_no_token(embedded):
    with embedded.client() as client:
        assert client.get("/ping").status_code == client.head("/ping").status_code == 204
        verbose, health = client.get("/ping?verbose=true"), client.get("/health")
    assert (verbose.status_code, verbose.json()["version"]) == (200, verbose.headers["X-Influxdb-Version"])
    assert (health.status_code, health.json()["status"]) == (200, "pass")


@pytest.mark.parametrize("route", ROUTES)
def test_every_way_to_give_the_token(embedded, device, route):
    token = embedded.new_token("write", device)
    ways = [
        {"headers": {"Authorization": f"Token {token}"}},
        {"headers": {"Authorization": f"Token user:{token}"}},
        {"headers": {"Authorization": f"Bearer {token}"}},
        {"auth": ("user", token)},
        {"params": {"u": "user", "p": token}},
        {"params": {"p": token}, "auth": ("root", "root")},
    ]
    with embedded.client() as client:
        assert [client.post(route, content="m v=1\nm v=1", **way).status_code for way in ways] == [204] * 6
        assert client.post(route, content=b"", **ways[0]).status_code == 204
    assert len(embedded.readings(device, start="2026-03-01")) == 12


@pytest.mark.parametrize(("route", "key", "partial"), [("/write", "error", 400), ("/api/v2/write", "message", 422)])
def test_errors_have_influxdbs_shape(embedded, device, route, key, partial):
    def post(status, body="m v=1", token=embedded.token, scheme="Token", **parameters):
        headers = {"Authorization": f"{scheme} {token}"}
        response = embedded.http.post(route, content=body, headers=headers, params=parameters)
        assert (response.status_code, response.headers["Content-Type"]) == (status, "application/json")
        return response.json()[key]

    assert "unknown" in post(401, token="wrong")
    assert "token is needed" in post(401, scheme="Basic", token="a")
    assert "role" in post(403, token=embedded.new_token("read"))
    assert "is for the device" in post(403, "m,device=other v=1", embedded.new_token("write", device))
    assert "not a precision" in post(400, precision="weeks")
    assert "deviceTags" in post(400, deviceTags="a," * 17)
    assert "20,000" in post(413, "m v=1\n" * 20_001)
    message = post(partial, f"# note\n{device} v=1 {AT}\n{device} v=on\n{device} v=2 5", precision="s")
    assert message.startswith('partial write: 1 stored, 2 rejected. line 3: "on" is not a value')
    assert "line 4: the time 1970" in message
    assert stored(embedded, device) == [("2026-03-01T00:30:00Z", {f"{device}.v": 1})]
    assert len(embedded.get(device, "problems")["problems"]) == 3


@pytest.mark.anyio
async def test_store_fault_is_a_503_that_clients_retry(new_backend, monkeypatch):
    async def fail(*_):
        raise Unavailable("the store is throttled")

    backend = new_backend("embedded")
    async with backend.open() as (table, objects), open_application(table, objects, backend.new_readings) as app:
        app.access.set_admin_token("admin")
        transport = httpx.ASGITransport(await create_app(Service(Settings(), app)))
        monkeypatch.setattr(app.readings, "append", fail)
        monkeypatch.setattr(table, "check", fail)
        async with httpx.AsyncClient(transport=transport, base_url="http://127.0.0.1") as client:
            v1, v2 = [await client.post(route + "?p=admin", content="m v=1") for route in ROUTES]
            health = await client.get("/health")
    assert {(answer.status_code, answer.headers["Retry-After"]) for answer in (v1, v2, health)} == {(503, "2")}
    assert v1.json() == {"error": "the store is throttled"}
    assert (v2.json()["code"], health.json()["status"]) == ("unavailable", "fail")


def test_device_tags_come_from_the_query_else_the_setting(new_backend):
    line = f"disk,device=sda,host=pi,site=barn used=1 {AT}000000000"
    with Server(new_backend("embedded"), SENSORDAY_DEVICE_TAGS="node, host") as server:
        for query in ("", "?deviceTags=site", "?deviceTags="):
            assert server.http.post("/write" + query, content=line).status_code == 204
        assert {device: list(server.get(device)["metrics"]) for device in ("pi", "barn", "disk")} == {
            "pi": ["disk.used{device=sda,site=barn}"],
            "barn": ["disk.used{device=sda,host=pi}"],
            "disk": ["disk.used{device=sda,host=pi,site=barn}"],
        }


@pytest.mark.slow
def test_tokens_in_paths_and_queries_reach_no_log(new_backend):
    with Server(new_backend("embedded"), SENSORDAY_LOG_LEVEL="debug") as server, server.client() as client:
        tokens = [server.new_token("write", "a"), server.new_token("read"), "sd_" + "5" * 40]
        targets = ["/api/v1/{}/telemetry", "/api/v1/{}/attributes", "/api/v1/{}/rpc", "/api/v1/{}/telemetry/"]
        targets += ["/write?u=x&p={}", "/api/v2/write?p={}&precision=x", "/query?p={}&q=x", "/ping?p={}", "/no?p={}"]
        answers = [
            client.request(method, target.format(token), content=body)
            for token in tokens
            for target in targets
            for method, body in [("POST", '{"a":1}'), ("POST", "m v=1"), ("GET", None), ("PUT", None)]
        ]
        shown = server.http.get("/metrics").text + server.http.get("/v1/devices/a/problems").text
    assert {answer.status_code for answer in answers} == {200, 204, 400, 401, 403, 404, 405}
    assert '"level": "debug"' in server.log
    assert "/api/v1/{token}/telemetry" in server.log
    for token in tokens:
        assert token not in server.log + shown + "".join(answer.text for answer in answers)
