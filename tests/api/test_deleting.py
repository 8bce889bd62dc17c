import httpx
import pytest

from tests.support.contract import at, column, picture
from tests.support.service import device_path

ALL = {"start": "2024-01-01"}


def delete(server, device, route="", status=200, **query):
    response = server.http.delete(device_path(device) + route, params=query)
    assert response.status_code == status, response.text
    return response.json()


def test_deleted_reading_leaves_series_latest_and_days(server, device):
    _, data_id = server.post(device, [at("10:00:00", t=1), at("2024-03-02T10:00Z", t=2, rare=1)])["dataIds"]
    series = {"start": "2024-03-01", "to": "2024-03-02", "interval": "1d", "stats": "max", "metric": "t"}
    assert server.get(device, "series", **series)["metrics"]["t"]["max"] == [1, 2]
    assert delete(server, device, f"/readings/{data_id}") == {"deleted": 1, "done": True}
    assert server.get(device, "series", **series)["metrics"]["t"]["max"] == [1, None]
    assert server.get(device, "latest")["values"] == {"t": {"value": 1, "timestamp": "2024-03-01T10:00:00Z"}}
    assert server.get(device, "days")["days"] == ["2024-03-01"]
    assert (server.get(device)["lastSeen"], list(server.get(device)["metrics"])) == ("2024-03-01T10:00:00Z", ["t"])
    server.get(device, f"readings/{data_id}", 404)
    delete(server, device, f"/readings/{data_id}", 404)


def test_deleted_reading_can_be_sent_again(server, device):
    (data_id,) = server.post(device, at("10:00:00", t=1))["dataIds"]
    delete(server, device, f"/readings/{data_id}")
    server.post(device, at("10:00:00", t=1))
    assert column(server.readings(device, where="t:eq:1", **ALL), "t") == [1]


def test_range_delete_takes_the_local_day_with_its_pictures(server, device):
    server.post(device, [at("2024-02-29T14:59:59Z", n=0), at("2024-02-29T15:00Z", n=1), at("15:00:00", n=2)])
    server.http.post(device_path(device) + "/images", content=picture(), params={"timestamp": "2024-03-01T01:00Z"})
    url = server.get(device, "latest")["image"]["url"]
    assert delete(server, device, "/readings", date="2024-03-01", tz="Asia/Tokyo") == {"deleted": 2, "done": True}
    assert column(server.readings(device, **ALL), "n") == [0, 2]
    assert (server.get(device, "latest")["image"], httpx.get(url, verify=False).status_code) == (None, 404)


def test_range_delete_needs_a_range_and_refuses_what_it_would_ignore(server, device):
    server.post(device, {"t": 1})
    assert "explicit range" in delete(server, device, "/readings", 400, tz="UTC")["detail"]
    for narrowing in ({"limit": 1}, {"metric": "h"}):
        delete(server, device, "/readings", 400, **{"from": "2024-01-01"}, **narrowing)
    delete(server, device, "", 400, date="2024-01-01")
    assert len(server.readings(device, **ALL)) == 1


@pytest.mark.parametrize("server", ["dynalite"], indirect=True)
def test_large_delete_is_done_in_bounded_steps(server, device):
    for start in (0, 11_000):
        server.post(device, [{"ts": 1709251200 + start + n, "t": 1} for n in range(11_000)])
    steps = [delete(server, device)]
    while not steps[-1]["done"]:
        steps.append(delete(server, device))
    assert len(steps) > 1
    assert sum(step["deleted"] for step in steps) == 22_000


def test_deleted_device_takes_its_tokens_and_settings_and_can_start_anew(server, device):
    for one in (device, device + "b"):
        server.post(one, at("10:00:00", old=1))
    server.http.patch(device_path(device), json={"name": "Old", "group": device, "metrics": {"old": {"unit": "V"}}})
    writer = server.client(server.new_token("write", device))
    assert delete(server, device) == {"deleted": 1, "done": True}
    server.get(device, status=404)
    delete(server, device, status=404)
    assert writer.post(device_path(device) + "/readings", json={"t": 1}).status_code == 401
    assert server.http.get("/v1/devices", params={"group": device}).json()["devices"] == []
    assert len(server.readings(device + "b", **ALL)) == 1
    server.post(device, at("10:00:00", new=1))
    assert (server.get(device)["name"], list(server.get(device)["metrics"])) == (None, ["new"])
