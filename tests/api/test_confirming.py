"""Changes that would expire data, or hand a device to another customer, ask first."""

import pytest

from tests.support.contract import from_now, picture
from tests.support.service import Server, device_path


@pytest.fixture
def archive(bulk_server, device):
    """A device with 100 days of readings, which it keeps for ever in a group that keeps 30 days."""
    http = bulk_server.http
    http.patch(f"/v1/groups/{device}", json={"keep": {"readings": "30d"}}).raise_for_status()
    http.patch(device_path(device), json={"group": device, "keep": {"readings": "forever"}}).raise_for_status()
    bulk_server.post(device, [{"timestamp": from_now(days=-day, hours=-1), "t": day} for day in range(100)])
    return device


def question(answer):
    assert (answer.status_code, answer.json()["code"]) == (409, "confirmation_needed"), answer.text
    return answer.json()["detail"]


def kept(server, device):
    return len(server.readings(device, start="2020-01-01"))


@pytest.mark.parametrize("keep", [None, {"readings": None}])
def test_emptying_a_devices_age_asks(bulk_server, archive, keep):
    http, path = bulk_server.http, device_path(archive)
    asked = question(http.patch(path, json={"keep": keep, "name": "New"}))
    assert f'delete 70 readings of "{archive}" older than 30d' in asked
    assert (kept(bulk_server, archive), http.get(path).json()["name"]) == (100, None)
    http.patch(path, json={"keep": keep}, params={"confirm": True}).raise_for_status()
    assert kept(bulk_server, archive) == 30


def test_a_typed_age_and_a_change_that_deletes_nothing_do_not_ask(bulk_server, archive):
    for age in ("20d", None):
        bulk_server.http.patch(device_path(archive), json={"keep": {"readings": age}}).raise_for_status()
        assert 20 <= kept(bulk_server, archive) <= (20 if age else 30)


def test_a_move_to_a_shorter_age_asks_and_moves_nothing(bulk_server, archive):
    http, other = bulk_server.http, f"{archive}-2"
    bulk_server.post(other, [{"timestamp": from_now(days=-40), "t": 1}])
    move = {"deviceIds": [archive, other], "group": archive}
    asked = question(http.post("/v1/moves", json=move))
    assert (f'delete 1 reading of "{other}"' in asked, asked.count("delete")) == (True, 1)
    assert question(http.patch(device_path(other), json={"group": archive})) == asked
    assert http.get(device_path(other)).json()["group"] is None
    assert http.post("/v1/moves", json=move, params={"confirm": True}).json() == {"moved": 1}
    assert (kept(bulk_server, archive), kept(bulk_server, other)) == (100, 0)


def test_an_inherited_age_of_pictures_asks(bulk_server, archive):
    http = bulk_server.http
    http.post(device_path(archive) + "/images", params={"timestamp": from_now(days=-9)}, content=picture())
    http.patch(device_path(archive), json={"keep": {"pictures": "forever"}}).raise_for_status()
    http.patch(f"/v1/groups/{archive}", json={"keep": {"pictures": "7d"}}).raise_for_status()
    assert "delete 1 picture of" in question(http.patch(device_path(archive), json={"keep": {"pictures": None}}))


def test_emptying_a_groups_age_asks(new_backend):
    with Server(new_backend("embedded"), SENSORDAY_KEEP_READINGS="30d") as server:
        server.http.patch("/v1/groups/g", json={"keep": {"readings": "forever"}}).raise_for_status()
        server.http.patch("/v1/devices/d", json={"group": "g"}).raise_for_status()
        server.post("d", [{"timestamp": from_now(days=-40), "t": 1}])
        assert 'delete 1 reading of "d"' in question(server.http.patch("/v1/groups/g", json={"keep": None}))
        assert 'delete 1 reading of "d"' in question(server.http.patch("/v1/devices/d", json={"group": None}))
        assert kept(server, "d") == 1
        server.http.patch("/v1/groups/g?confirm=true", json={"keep": None}).raise_for_status()
        assert kept(server, "d") == 0


def test_a_device_changes_hands_without_its_rules_and_readers(bulk_server, device):
    http, path = bulk_server.http, device_path(device)
    bulk_server.post(device, {"t": 1})
    rule = http.post("/v1/rules", json={"name": "Warm", "deviceId": device, "metric": "t", "above": 8}).json()["id"]
    tokens = {role: bulk_server.new_token(role, device) for role in ("read", "operator", "write")}
    http.patch(path, json={"group": f"{device}/a"}).raise_for_status()
    http.patch(path, json={"group": f"{device}/b", "sharedFrom": None}).raise_for_status()

    asked = question(http.patch(path, json={"group": f"{device}/c"}))
    assert (f'delete the rule "Warm" for "{device}"' in asked, asked.count("revoke the token")) == (True, 2)
    wrong = {"group": f"{device}/c", "metrics": {"t": {"valid": {"min": 5, "max": 1}}}}
    assert http.patch(path, json=wrong, params={"confirm": True}).status_code == 400
    assert http.get(f"/v1/rules/{rule}").status_code == 200
    http.patch(path, json={"group": f"{device}/c"}, params={"confirm": True}).raise_for_status()
    assert http.get(f"/v1/rules/{rule}").status_code == 404
    statuses = {}
    for role, token in tokens.items():
        with bulk_server.client(token) as client:
            statuses[role] = client.post(path + "/readings", json={"t": 2}).status_code
    assert statuses == {"read": 401, "operator": 401, "write": 201}


def test_a_deleted_device_leaves_nothing_in_the_rules(bulk_server, device):
    http, warm = bulk_server.http, {"name": "Warm", "metric": "t", "above": 8}
    bulk_server.post(device, {"t": 1})
    own = http.post("/v1/rules", json=warm | {"deviceId": device}).json()["id"]
    shared = http.post("/v1/rules", json=warm | {"group": device, "except": [device, "other"]}).json()["id"]
    assert http.delete(device_path(device)).json()["done"]
    assert http.get(f"/v1/rules/{own}").status_code == 404
    assert http.get(f"/v1/rules/{shared}").json()["except"] == ["other"]
    entries = http.get("/v1/audit", params={"deviceId": device}).json()["entries"]
    assert [one["token"] for one in entries if one["action"] == "rule.delete"] == ["admin"]
