"""The audit log, and that it and the settings come back from a backup."""

import gzip

import pytest

from sensorday.core.errors import Unavailable
from tests.operations.stores import in_process
from tests.support.contract import OPENAPI, at
from tests.support.service import Server, device_path, exact


def entries(server, **query):
    found, cursor = [], {}
    while True:
        page = exact(server.http.get("/v1/audit", params=query | cursor))
        found += page["entries"]
        if page["nextCursor"] is None:
            return found
        cursor = {"cursor": page["nextCursor"]}


def test_it_tells_who_changed_or_deleted_what_and_outlasts_the_device(server, device):
    made = server.http.post("/v1/tokens", json={"role": "admin", "name": "Night shift"}).json()
    admin, path = server.client(made["token"]), device_path(device)
    ids = server.post(device, [at(f"1{n}:00:00", t=n) for n in range(5)])["dataIds"]
    admin.patch(path, json={"keep": {"readings": "36500d"}, "metrics": {"t": {"valid": {"max": 9}}}})
    writer = admin.post("/v1/tokens", json={"role": "write", "deviceId": device}).json()
    admin.delete(f"/v1/tokens/{writer['id']}")
    admin.delete(f"{path}/readings/{ids[0]}")
    admin.delete(f"{path}/readings", params={"from": "2024-03-01T11:00Z", "to": "2024-03-01T13:00Z"})
    admin.delete(path)

    log = entries(server, deviceId=device, limit=2)
    token = {key: value for key, value in writer.items() if key != "token"}
    changed = {"keep": {"readings": "36500d"}, "metrics": {"t": {"valid": {"max": 9}}}}
    unset = {"keep": {"readings": None}, "metrics": {"t": {"valid": {"max": None}}}}
    shown = [(one["action"], one["detail"]) for one in reversed(log)]
    assert shown[:3] == [
        ("device.update", {"before": unset, "after": changed}),
        ("token.create", token),
        ("token.revoke", token),
    ]
    assert [(action, detail.get("from"), detail.get("to"), detail.get("deleted")) for action, detail in shown[3:]] == [
        ("readings.delete", "2024-03-01T10:00:00Z", "2024-03-01T10:00:00.000001Z", 1),
        ("readings.delete", "2024-03-01T11:00:00Z", "2024-03-01T13:00:00Z", 2),
        ("device.delete", None, None, None),
        ("readings.delete", None, None, 2),
    ]
    assert {(one["token"], one["tokenName"]) for one in log} == {(made["id"], "Night shift")}
    everything = entries(server, **{"from": made["createdAt"]})
    assert [one for one in everything if one["deviceId"] == device] == log
    assert made["token"] not in str(everything) and writer["token"] not in str(everything)
    assert entries(server, deviceId=device, date="2024-03-01") == []


def test_the_settings_that_an_import_gives_and_its_undo_takes_back_are_on_record(embedded, device):
    embedded.post(device, at("10:00:00", t=1))
    started = embedded.http.post("/v1/imports", json={"file": "a.csv", "devices": {device: {"t": "K"}}}).json()
    embedded.http.delete(f"/v1/imports/{started['id']}/readings").raise_for_status()
    assert [(one["token"], one["detail"]["after"]) for one in entries(embedded, deviceId=device)] == [
        ("admin", {"metrics": {"t": {"unit": unit}}}) for unit in (None, "K")
    ]


def test_no_route_alters_it():
    assert [list(methods) for path, methods in OPENAPI["paths"].items() if "audit" in path] == [["get"]]


@pytest.mark.anyio
async def test_a_delete_that_breaks_off_is_on_record(new_backend, monkeypatch):
    async def break_off(*_, **__):
        raise Unavailable("the store is down")

    async with in_process(new_backend("embedded")) as (app, http):
        await http.post("/v1/devices/d/readings", json=at("10:00:00", t=1))
        for name in ("delete", "delete_ids"):
            monkeypatch.setattr(app.readings, name, break_off)
        assert (await http.delete("/v1/devices/d/readings?date=2024-03-01")).status_code == 503
        (entry,) = (await http.get("/v1/audit")).json()["entries"]
    assert (entry["action"], entry["detail"]["deleted"]) == ("readings.delete", None)


def test_a_backup_carries_settings_group_tokens_and_the_log_to_another_store(new_backend, tmp_path):
    valid = {"valid": {"min": -0.1, "except": [85]}}
    calibration = {"calibration": [{"from": "2024-01-01T00:00:00Z", "offset": -0.4, "note": "ice"}]}
    paths = ["/v1/groups/acme/north", "/v1/tokens", "/v1/audit", "/v1/audit?deviceId=d"]

    def state(server):
        device = {key: value for key, value in server.get("d").items() if key not in ("status", "lastArrival")}
        return [device, *(server.http.get(path).json() for path in paths)]

    with Server(new_backend("embedded")) as source, Server(new_backend("dynalite")) as target:
        source.post("d", at("10:00:00", t=1))
        source.http.patch(paths[0], json={"reportsEvery": "5m", "metrics": {"t": valid}}).raise_for_status()
        for group in ("zenith", "acme/north"):
            body = {"group": group, "keep": {"readings": "forever"}, "metrics": {"t": calibration}}
            source.http.patch("/v1/devices/d", json=body).raise_for_status()
        request = {"role": "operator", "groups": ["acme/north"], "expiresAt": "2099-01-01T00:00:00Z"}
        secret = source.http.post("/v1/tokens", json=request).json()["token"]
        for server, command in ((source, "backup"), (target, "restore")):
            done = server.run(command, tmp_path / "backup.gz")
            assert done.returncode == 0, done.stderr
        assert secret.encode() not in gzip.decompress((tmp_path / "backup.gz").read_bytes())
        assert state(target) == state(source)
        with target.client(secret) as customer:
            assert customer.get("/v1/devices/d/readings?date=2024-03-01").json()["readings"] == []


def test_it_is_narrowed_to_a_group_and_to_a_person(server, device):
    made = server.http.post("/v1/tokens", json={"role": "admin", "name": f"Ann {device}"}).json()
    ann, group = server.client(made["token"]), f"{device}/north"
    for suffix in ("stays", "leaves", "goes"):
        server.http.patch(device_path(f"{device}-{suffix}"), json={"group": group})
    ann.patch(device_path(f"{device}-stays"), json={"name": "Freezer"})
    ann.patch(device_path(f"{device}-elsewhere"), json={"name": "Pump"})
    ann.patch(f"/v1/groups/{group}", json={"timezone": "Asia/Tokyo"})
    server.http.post("/v1/tokens", json={"role": "read", "groups": ["other", group]})
    ann.patch(device_path(f"{device}-leaves"), json={"group": None})
    server.http.delete(device_path(f"{device}-goes"))

    def actions(**query):
        return [one["action"] for one in reversed(entries(server, limit=2, **query))]

    later = ["device.update", "group.update", "token.create", "device.update", "device.delete"]
    assert actions(group=group) == ["device.create"] * 3 + later
    by_ann = ["device.update", "device.create", "group.update", "device.update"]
    assert actions(by=f"ann {device}") == actions(by=made["id"]) == by_ann
    assert actions(by="admin", group=group, deviceId=f"{device}-stays") == ["device.create"]
