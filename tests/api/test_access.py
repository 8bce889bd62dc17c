import re

import pytest

from tests.support.contract import OPENAPI, at, picture
from tests.support.service import device_path

OPEN_ROUTES = {("POST", f"/v1/{name}") for name in ("sessions", "password", "password-links", "password-resets")}
EVERY_ROUTE = [(method.upper(), path) for path, methods in OPENAPI["paths"].items() for method in methods]
ROUTES = [route for route in EVERY_ROUTE if route[1].startswith("/v1") and route not in OPEN_ROUTES]
DEVICE_ROUTES = [(method, path) for method, path in ROUTES if path.startswith("/v1/devices/")]
ADMIN_ROUTES = [(method, path) for method, path in ROUTES if method in ("PATCH", "DELETE") or "tokens" in path]


def statuses(client, routes, device, data_id="x"):
    def address(path):
        return re.sub(r"\{\w+\}", "x", path.replace("{deviceId}", device).replace("{dataId}", data_id))

    return {(method, path): client.request(method, address(path)).status_code for method, path in routes}


@pytest.mark.parametrize("token", [None, "wrong", "sd_" + "0" * 40])
def test_every_route_needs_a_valid_token(server, device, token):
    assert statuses(server.client(token), ROUTES, device) == dict.fromkeys(ROUTES, 401)


def test_refusal_is_a_problem_that_comes_before_any_other(embedded):
    response = embedded.client().get("/v1/devices/nobody/readings?limit=0&bogus=1")
    assert (response.status_code, response.headers["www-authenticate"]) == (401, "Bearer")
    assert "Authorization: Bearer" in response.json()["detail"]


def test_health_and_documentation_are_open(server):
    for path in ("/healthz", "/readyz", "/docs", "/openapi.json"):
        assert server.client().get(path).status_code == 200, path


def test_any_page_may_call_the_api_and_read_its_errors(embedded):
    origin = {"Origin": "https://example.com"}
    asking = {"Access-Control-Request-Method": "PATCH", "Access-Control-Request-Headers": "authorization"}
    preflight = embedded.client().options("/v1/devices/a", headers=origin | asking)
    assert preflight.status_code == 200
    assert preflight.headers["access-control-allow-headers"] == "authorization"
    posted = embedded.http.post("/v1/devices/from-a-page/readings", json={"n": 1}, headers=origin)
    assert (posted.status_code, posted.headers["access-control-allow-origin"]) == (201, "*")
    assert embedded.client().get("/v1/devices", headers=origin).headers["access-control-allow-origin"] == "*"


def test_write_token_posts_and_reads_nothing(server, device):
    writer = server.client(server.new_token("write"))
    data_id = writer.post(device_path(device) + "/images", content=picture()).json()["dataIds"][0]
    assert writer.post("/v1/readings", json={"deviceId": device, "t": 1}).status_code == 201
    closed = [route for route in ROUTES if route[0] == "GET" and route[1] != "/v1/service"] + ADMIN_ROUTES
    assert statuses(writer, closed, device, data_id) == dict.fromkeys(closed, 403)


def test_read_token_changes_nothing(server, device):
    server.post(device, at("10:00:00", t=1))
    reader = server.client(server.new_token("read"))
    closed = [route for route in ROUTES if route[0] != "GET"] + ADMIN_ROUTES
    assert statuses(reader, closed, device) == dict.fromkeys(closed, 403)
    assert reader.get(device_path(device) + "/latest").json()["values"]["t"]["value"] == 1


@pytest.mark.parametrize("role", ["read", "write"])
def test_device_token_reaches_no_other_device_by_any_route(server, device, role):
    data_id = server.http.post(device_path(device) + "/images", content=picture()).json()["dataIds"][0]
    stranger = server.client(server.new_token(role, device.upper()))
    assert statuses(stranger, DEVICE_ROUTES, device, data_id) == dict.fromkeys(DEVICE_ROUTES, 403)
    assert stranger.get(device_path("never-seen")).status_code == 403


def test_device_token_cannot_name_another_device_in_the_body(server, device):
    other = device + "-other"
    writer = server.client(server.new_token("write", device))
    assert writer.post("/v1/readings", json={"deviceId": other, "t": 1}).status_code == 403
    assert writer.post(device_path(device) + "/readings", json={"deviceId": other, "t": 1}).status_code == 422
    mixed = writer.post("/v1/readings", json=[{"deviceId": device, "t": 1}, {"deviceId": other, "t": 2}, {"t": 3}])
    assert (mixed.status_code, [note["index"] for note in mixed.json()["rejected"]]) == (207, [1])
    server.get(other, status=404)


def test_device_token_lists_its_own_device_alone(server, device):
    for one in (device, device + "-other"):
        server.http.patch(device_path(one), json={"group": device})
    reader = server.client(server.new_token("read", device))
    for query in ({}, {"group": device}, {"sort": "lastSeen", "include": "latest"}):
        assert [one["deviceId"] for one in reader.get("/v1/devices", params=query).json()["devices"]] == [device]
    assert reader.get("/v1/devices", params={"group": "another"}).json()["devices"] == []
    cursor = server.http.get("/v1/devices", params={"limit": 1}).json()["nextCursor"]
    assert reader.get("/v1/devices", params={"cursor": cursor}).status_code == 400


def test_secret_is_shown_once_and_revoking_ends_it(server, device):
    made = server.http.post("/v1/tokens", json={"role": "read", "deviceId": device, "name": "Grafana"})
    assert made.status_code == 201
    token = made.json()
    listed = server.http.get("/v1/tokens", params={"deviceId": device}).json()["tokens"]
    assert listed == [{key: value for key, value in token.items() if key != "token"}]
    reader = server.client(token["token"])
    assert reader.get("/v1/service").json()["deviceId"] == device
    assert server.http.delete(f"/v1/tokens/{token['id']}").status_code == 204
    assert reader.get("/v1/service").status_code == 401
    assert server.http.delete(f"/v1/tokens/{token['id']}").status_code == 404


def test_made_admin_token_can_make_tokens(server):
    assert server.client(server.new_token("admin")).post("/v1/tokens", json={"role": "read"}).status_code == 201


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('{"role": "admin", "deviceId": "a"}', "leave out deviceId"),
        ('{"role": "root"}', "role"),
        ("{}", "role"),
        ('{"role": "read", "device": "a"}', '"device"'),
        ('{"role": "read", "deviceId": ""}', "device id"),
        ('{"role": "read", "deviceId": "a\\n"}', "device id"),
        ("role=read", "body"),
    ],
)
def test_doubtful_token_request_is_refused(embedded, body, cause):
    response = embedded.http.post("/v1/tokens", content=body)
    assert response.status_code == 400
    assert cause in response.json()["detail"]


def test_tokens_are_stored_hashed(embedded, device):
    secret = embedded.new_token("read", device)
    stored = b"".join(path.read_bytes() for path in embedded.backend.folder.glob("sensorday.db*"))
    assert device.encode() in stored
    assert secret.removeprefix("sd_").encode() not in stored
