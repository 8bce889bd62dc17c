import pytest

from tests.support.contract import at, picture
from tests.support.processes import wait_until
from tests.support.service import device_path


def patch(server, device, body):
    response = server.http.patch(device_path(device), json=body)
    assert response.status_code == 200, response.text
    return response.json()


def fleet(server, **query):
    found, cursor = [], {}
    while True:
        page = server.http.get("/v1/devices", params=query | cursor).json()
        found += [one["deviceId"] for one in page["devices"]]
        if page["nextCursor"] is None:
            return found
        cursor = {"cursor": page["nextCursor"]}


def test_patch_creates_the_device_and_merges_into_it(server, device):
    settings = {"name": "温室 1", "group": device, "timezone": "Asia/Tokyo", "clock": "server"}
    made = patch(server, device, settings | {"metrics": {"t": {"unit": "°C", "decimals": 1}, "h": {"unit": "%"}}})
    assert (made | settings, made["lastSeen"]) == (made, None)
    changed = patch(server, device, {"name": None, "clock": None, "metrics": {"t": {"decimals": None}, "h": None}})
    metrics = {"t": {"unit": "°C", "decimals": None, "types": []}}
    assert changed == made | {"name": None, "clock": "device", "metrics": metrics} == server.get(device)
    assert patch(server, device, {"metrics": None})["metrics"] == {}


@pytest.mark.parametrize("body", [{}, {"name": "Back", "group": "barn", "metrics": {"t": {"unit": "K"}}}])
def test_patch_that_may_not_create_changes_only_a_device_that_exists(server, device, body):
    def status():
        return server.http.patch(device_path(device), params={"create": "false"}, json=body).status_code

    assert status() == 404
    server.post(device, {"t": 1})
    assert status() == 200
    assert server.get(device)["name"] == body.get("name")
    server.http.delete(device_path(device)).raise_for_status()
    assert status() == 404
    server.get(device, status=404)
    assert patch(server, device, {})["metrics"] == {}


def test_decimals_never_round_the_data(server, device):
    patch(server, device, {"metrics": {"t": {"decimals": 0}}})
    server.post(device, at("10:00:00", t=21.375))
    assert server.get(device, "latest")["values"]["t"]["value"] == 21.375


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"timezone": "Berlin"}, "time zone"),
        ({"clock": "ntp"}, "server"),
        ({"name": ""}, '"name" is wrong; use 1 to 200 printable characters'),
        ({"name": "a\nb"}, "printable"),
        ({"group": "a\u2028b"}, "printable"),
        ({"metrics": {"t": {"unit": "V" * 65}}}, '"metrics.t.unit" is wrong; use 1 to 64'),
        ({"nmae": "a"}, '"nmae"'),
        ({"metrics": {"t": {"decimals": -1}}}, "decimals"),
        ({"metrics": {"t": {"scale": 1}}}, "scale"),
        ({"metrics": {"": {"unit": "V"}}}, "metric name"),
        ([], "body"),
    ],
)
def test_wrong_patch_changes_nothing(embedded, device, body, cause):
    response = embedded.http.patch(device_path(device), json=body)
    assert (response.status_code, cause in response.json()["detail"]) == (400, True)
    embedded.get(device, status=404)


def test_device_shows_its_metrics_and_its_newest_time(server, device):
    server.post(device, [at("10:05:00", t=1, door=True), at("10:00:00", t="error")])
    server.post(device, at("10:06:00", t=1.5))
    shown = server.get(device)
    assert shown["lastSeen"] == "2024-03-01T10:06:00Z"
    assert {name: one["types"] for name, one in shown["metrics"].items()} == {
        "door": ["boolean"],
        "t": ["number", "text"],
    }


def test_latest_is_each_metrics_newest_by_its_own_time(server, device):
    server.post(device, [at("2024-02-20T08:00:00Z", battery=3, t=1), at("10:00:00", t=4, s="ok")])
    server.http.post(device_path(device) + "/images", content=picture(), params={"timestamp": "2024-02-25T00:00Z"})
    server.post(device, at("09:00:00", t=2))
    latest = server.get(device, "latest")
    assert latest["values"] == {
        "battery": {"value": 3, "timestamp": "2024-02-20T08:00:00Z"},
        "s": {"value": "ok", "timestamp": "2024-03-01T10:00:00Z"},
        "t": {"value": 4, "timestamp": "2024-03-01T10:00:00Z"},
    }
    assert latest["image"]["timestamp"] == "2024-02-25T00:00:00Z"


def test_device_without_readings_has_empty_answers(server, device):
    patch(server, device, {})
    assert server.get(device, "latest") == {"values": {}, "image": None}
    assert (server.get(device, "days")["days"], server.readings(device)) == ([], [])
    assert server.get(device, "series")["metrics"] == {}


def test_days_are_local_days_with_data(server, device):
    server.post(device, [at("01:00:00", t=1), at("23:00:00", t=1), at("2014-07-01T12:00Z", t=1)])
    assert server.get(device, "days")["days"] == ["2014-07-01", "2024-03-01"]
    assert server.get(device, "days", tz="Asia/Tokyo")["days"] == ["2014-07-01", "2024-03-01", "2024-03-02"]
    assert server.get(device, "days", tz="America/New_York", month="2024-02")["days"] == ["2024-02-29"]
    assert server.get(device, "days", start="2024-03-01T02:00Z", to="2024-03-01T22:00Z")["days"] == []


def test_fleet_pages_by_id_or_last_seen_whole_or_by_group(server, device):
    a, b, c, quiet, outsider = ids = [f"{device}-{letter}" for letter in "abcde"]
    for one, time in {a: "12:00:00", b: "18:00:00", c: "06:00:00", outsider: "09:00:00"}.items():
        server.post(one, at(time, t=1))
    for one in (a, b, c, quiet):
        patch(server, one, {"group": device})
    wait_until(lambda: len(fleet(server, group=device)) == 4, "the index")
    for order, step in (("asc", 1), ("desc", -1)):
        assert fleet(server, group=device, order=order, limit=3) == [a, b, c, quiet][::step]
        assert fleet(server, group=device, order=order, limit=1, sort="lastSeen") == [quiet, c, a, b][::step]
    assert [one for one in fleet(server, limit=50) if one in ids] == ids
    assert [one for one in fleet(server, sort="lastSeen") if one in ids] == [quiet, c, outsider, a, b]


@pytest.mark.slow
def test_fleet_pages_by_last_arrival_whatever_the_readings_times(server, device):
    first, second, stopped, quiet = (f"{device}-{letter}" for letter in "cbda")
    patch(server, stopped, {"reportsEvery": "1s"})
    for one, time in {first: "18:00:00", second: "12:00:00", stopped: "06:00:00"}.items():
        server.post(one, at(time, t=1))
    patch(server, quiet, {"name": "Quiet"})
    wait_until(lambda: server.get(stopped)["silent"], "the silence")
    assert fleet(server, q=device, limit=1, sort="lastArrival", order="desc") == [stopped, second, first, quiet]
    assert fleet(server, q=device, limit=1, sort="silence") == [stopped, quiet, first, second]


def test_fleet_follows_a_change_of_group_and_can_carry_latest_values(server, device):
    server.post(device, at("10:00:00", t=7))
    patch(server, device, {"group": device + "-old"})
    patch(server, device, {"group": device})
    wait_until(lambda: fleet(server, group=device), "the index")
    assert fleet(server, group=device + "-old") == []
    (listed,) = server.http.get("/v1/devices", params={"group": device, "include": "latest"}).json()["devices"]
    assert (listed["lastSeen"], listed["latest"]) == ("2024-03-01T10:00:00Z", server.get(device, "latest"))


def test_wrong_device_id_group_or_missing_field_is_explained_wherever_it_is_given(embedded):
    http, bad_id = embedded.http, '"a/b" is not a device id; use 1 to 128'
    for response, cause in (
        (http.post("/v1/tokens", json={"role": "read", "deviceId": "a/b"}), bad_id),
        (http.get("/v1/tokens", params={"deviceId": "a/b"}), bad_id),
        (http.get("/v1/devices", params={"group": "a\tb"}), 'the parameter "group" is wrong; use 1 to 200'),
        (http.post("/v1/tokens", json={}), 'the field "role" is missing'),
    ):
        assert (response.status_code, response.json()["detail"][: len(cause)]) == (400, cause)
