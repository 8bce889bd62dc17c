"""Buckets, weather stations and senders whose times need care, through the API."""

import json
import time
import uuid
from decimal import Decimal

import pytest

from tests.formats.payloads import chirpstack, things_stack
from tests.reliability.kit import side_by_side
from tests.support.service import Server, device_path

AT = 1_772_325_000
STATION = (
    "PASSKEY=A1B2C3D4E5F6&stationtype=GW2000A_V3.2.4&dateutc=2026-03-01+00:30:00&tempf=61.2&winddir=069"
    "&baromrelin=28.804&soilmoisture1=--&freq=868M"
)


def write(server, line, route="/write", **parameters):
    response = server.http.post(route, content=line, params={"precision": "s", **parameters})
    return response.status_code


def stored(server, device):
    return [reading["values"] for reading in server.readings(device, start="2026-03-01")]


def test_buckets_stay_apart_and_the_first_keeps_its_names(bulk_server, device):
    for step, (route, parameters) in enumerate(
        [
            ("/api/v2/write", {"bucket": "freezer"}),
            ("/api/v2/write", {"bucket": "oven"}),
            ("/write", {"db": "freezer", "rp": "autogen"}),
            ("/write", {"db": "freezer", "rp": "week"}),
            ("/write", {}),
        ]
    ):
        assert write(bulk_server, f'air,device={device},at=top temp="{step}" {AT + step}', route, **parameters) == 204
    assert stored(bulk_server, device) == [
        {"air.temp{at=top}": 0},
        {"air.temp{at=top,_bucket=oven}": 1},
        {"air.temp{at=top}": 2},
        {"air.temp{at=top,_bucket=freezer/week}": 3},
        {"air.temp{at=top}": 4},
    ]
    assert bulk_server.get(device)["bucket"] == "freezer"


def test_bucket_of_a_device_that_had_none_can_be_set_and_goes_with_the_device(embedded, device):
    write(embedded, f"air,device={device} t=0 {AT}")
    write(embedded, f"air,device={device} t=1 {AT + 1}", db="old")
    embedded.http.patch(device_path(device), json={"bucket": "new"}).raise_for_status()
    write(embedded, f"air,device={device} t=2 {AT + 2}", db="new")
    assert stored(embedded, device) == [{"air.t": 0}, {"air.t": 1}, {"air.t": 2}]
    assert embedded.http.delete(device_path(device)).json()["done"]
    write(embedded, f"air,device={device} t=3 {AT}", db="third")
    assert stored(embedded, device) == [{"air.t": 3}]


def test_rejected_line_makes_no_device(embedded, device):
    assert write(embedded, f"air,device={device} t=1 5", db="home") == 400
    embedded.get(device, status=404)


def test_replicas_agree_on_the_first_bucket_and_a_backup_keeps_it(new_backend, tmp_path):
    backend, devices = new_backend("dynalite"), [f"d{number}" for number in range(10)]

    def send(server, bucket, at):
        return write(server, "\n".join(f'air,device={one} in="{bucket}" {at}' for one in devices), db=bucket)

    with Server(backend) as one, Server(backend) as other:
        assert side_by_side([lambda: send(one, "a", AT), lambda: send(other, "b", AT + 1)]) == [204, 204]
        before = {device: stored(one, device) for device in devices}
        assert one.run("backup", tmp_path / "backup.gz").returncode == 0
    for readings in before.values():
        assert sorted("_bucket" in name for values in readings for name in values) == [False, True]
    with Server(new_backend("embedded")) as restored:
        assert restored.run("restore", tmp_path / "backup.gz").returncode == 0
        assert (send(restored, "b", AT + 1), send(restored, "a", AT)) == (204, 204)
        assert {device: stored(restored, device) for device in devices} == before


@pytest.mark.parametrize("route", ["/write?precision=s&", "/api/v1/{token}/telemetry?", "/v1/readings?"])
def test_historic_is_understood_or_refused(embedded, device, route):
    route = route.format(token=embedded.new_token("write", device))
    body = f"m,device={device} t=1 86400" if "write" in route else '{"ts": 86400, "values": {"t": 1}}'
    with embedded.client(embedded.new_token("write", device)) as client:
        refused = client.post(route + "historic=perhaps", content=body)
        assert (refused.status_code, "historic=true" in refused.text) == (400, True)
        assert client.post(route + "historic=yes", content=body).is_success
    assert len(embedded.readings(device, date="1970-01-02")) == 1


@pytest.mark.parametrize("when", ["1970-01-01T00:00:09Z", "2106-02-07T06:28:15Z", "soon"])
@pytest.mark.parametrize("network", ["things-stack", "chirpstack"])
def test_uplink_with_an_impossible_time_is_stored_at_its_arrival(embedded, network, when):
    eui, before = uuid.uuid4().hex[:16], int(time.time())
    event = things_stack(eui) | {"received_at": when} if network == "things-stack" else chirpstack(eui) | {"time": when}
    response = embedded.http.post(f"/v1/webhooks/{network}", json=event)
    assert (response.status_code, "at its arrival" in response.json()["warnings"][0]["reason"]) == (201, True)
    assert embedded.readings(eui, start=before)[0]["values"]["temperature"] == Decimal("21.5")


def test_a_path_that_ends_in_a_slash_loses_no_reading(embedded, device):
    token = embedded.new_token("write", device)
    with embedded.client() as sender:
        assert sender.post(f"/api/v1/{token}/telemetry/", content="dateutc=now&tempf=60").status_code == 200
        assert sender.post(f"/write/?p={token}", content="air t=1").status_code == 204
        assert sender.post(f"/v1/devices/{device}/readings/", json={"t": 1}).status_code == 401
        assert sender.post(f"/api/v1/{token}/rpc/", json={"t": 1}).status_code == 404
    assert embedded.get(device)["metrics"].keys() == {"tempf", "air.t"}


def test_ecowitt_form_is_stored_without_its_key(embedded, device):
    path = f"/api/v1/{embedded.new_token('write', device)}/telemetry"
    with embedded.client() as station:
        assert station.post(path, content=STATION).status_code == 200
    embedded.post(device, STATION, tz="Asia/Tokyo")
    [reading] = embedded.readings(device, date="2026-03-01")
    assert reading["timestamp"] == "2026-03-01T00:30:00Z"
    assert reading["values"] == {
        "stationtype": "GW2000A_V3.2.4",
        "tempf": Decimal("61.2"),
        "winddir": 69,
        "baromrelin": Decimal("28.804"),
        "freq": "868M",
    }
    assert embedded.get(device)["metrics"]["tempf"]["unit"] == "°F"
    assert not embedded.post(device, "dateutc=now&tempf=60")["warnings"]
    assert "A1B2C3" not in json.dumps(embedded.get(device, "problems")) + embedded.log


def test_zigbee2mqtt_replay_is_stored_once_at_its_last_seen(embedded, device):
    for _ in range(2):
        embedded.post(device, {"temperature": 20, "linkquality": 87, "last_seen": "2026-03-01T00:30:00Z"})
    assert stored(embedded, device) == [{"temperature": 20, "linkquality": 87}]
    assert embedded.get(device)["lastSeen"] == "2026-03-01T00:30:00Z"


def test_zigbee2mqtt_replay_is_no_arrival_and_a_delayed_message_is_one(embedded, device):
    def arrival_after(last_seen):
        embedded.post(device, {"temperature": 20, "linkquality": 87, "last_seen": last_seen})
        return embedded.get(device)["lastArrival"]

    assert arrival_after("2026-03-01T00:30:00Z") is None
    assert (delayed := arrival_after("2026-03-01T00:40:00Z")) is not None
    assert arrival_after("2026-03-01T00:40:00Z") == delayed
