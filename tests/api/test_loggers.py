"""Replacing a logger, from outside."""

import time
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.contract import picture
from tests.support.processes import wait_until
from tests.support.service import Server, device_path

DAY = (datetime.now(UTC) - timedelta(days=2)).date().isoformat()
SWAP = f"{DAY}T12:00:00Z"


def at(hour, **values):
    return {"timestamp": f"{DAY}T{hour:02}:00:00Z", **values}


def epoch(hour):
    return int(datetime.fromisoformat(at(hour)["timestamp"]).timestamp())


def swap(server, device, logger, start=SWAP, status=201, **parameters):
    body = {"loggerId": logger} | ({"from": start} if start else {})
    answer = server.http.post(f"{device_path(device)}/loggers", json=body, params=parameters)
    assert answer.status_code == status, answer.text
    return answer.json()


def values(server, device, name="t", **parameters):
    return [one["values"][name] for one in server.readings(device, start=DAY, **parameters) if name in one["values"]]


def listed(server, group):
    return [one["deviceId"] for one in server.http.get("/v1/devices", params={"group": group}).json()["devices"]]


def token(server, role, **scope):
    return server.http.post("/v1/tokens", json={"role": role, **scope}).json()["token"]


def calibrated(offset, hour=0):
    return {"metrics": {"t": {"calibration": [{"from": at(hour)["timestamp"], "offset": offset}]}}}


def test_a_swap_gives_one_record_and_can_be_taken_back(bulk_server, device):
    server, http, new = bulk_server, bulk_server.http, f"{device}-new"
    meter = {"metrics": {"kwh": {"kind": "counter"}}}
    for patch in ({"group": device} | calibrated(100), meter):
        http.patch(device_path(device), json=patch).raise_for_status()
    http.patch(device_path(new), json={"group": device} | calibrated(1000, hour=14)).raise_for_status()
    server.post(device, [at(9, t=1, kwh=10), at(10, t=2, kwh=11), at(13, t=22)])
    server.post(new, [at(12, t=3, kwh=5000), at(14, t=4, kwh=5002)])
    http.post(f"{device_path(new)}/images", content=picture(), params=at(15)).raise_for_status()
    sent = server.readings(new, start=DAY)
    assert {"loggerId": new, "name": None, "group": device, "firstReadingAt": SWAP} in (
        http.get("/v1/loggers").json()["loggers"]
    )

    loggers = [{"loggerId": device, "from": None}, {"loggerId": new, "from": SWAP}]
    assert swap(server, device, new) == swap(server, device, new) == {"loggers": loggers}
    assert (server.get(device)["loggers"], listed(server, device)) == (loggers, [device])
    server.get(new, status=404)
    moved = server.readings(device, start=SWAP)
    assert [(one["dataId"], one["receivedAt"]) for one in moved] == [(one["dataId"], one["receivedAt"]) for one in sent]
    assert http.get(moved[-1]["image"]["href"], follow_redirects=True).content == picture()
    assert values(server, device, corrected="true") == [101, 102, 3, 1004]
    assert values(server, f"{device} (set aside)") == [22]
    series = server.get(device, "series", date=DAY, interval="1d", metric="kwh", stats="total")
    assert series["metrics"]["kwh"]["total"] == [3]

    late = server.post(device, [at(11, t=5), at(16, t=23)], 207)
    assert f'replaced by "{new}"' in late["rejected"][0]["reason"]
    assert http.post(f"{device_path(new)}/readings", content="{").status_code == 400
    assert [one["kind"] for one in server.get(device, "problems")["problems"]] == ["rejected"] * 2
    server.post(new, [at(8, t=30), at(17, t=6)])
    assert (values(server, device), listed(server, device)) == ([1, 2, 5, 3, 4, 6], [device])
    [reported] = http.get("/v1/reports", params={"group": device, "date": DAY}).json()["devices"]
    assert [(one["kind"], one["count"]) for one in reported["deletions"]] == [("moved", 1)]
    assert "1 reading moved out" in http.get("/v1/reports", params={"group": device, "date": DAY, "format": "csv"}).text

    assert http.delete(f"{device_path(device)}/loggers/{new}").status_code == 204
    assert values(server, device, corrected="true") == [101, 102, 105, 122]
    assert values(server, new, corrected="true") == [30, 3, 1004, 1006]
    assert ("loggers" in server.get(device), listed(server, device)) == (False, [device, new])
    server.get(f"{device} (set aside)", status=404)
    actions = [one["action"] for one in http.get("/v1/audit", params={"deviceId": device}).json()["entries"]]
    assert actions[:4] == ["readings.move", "logger.remove", "readings.move", "logger.add"]


def test_every_protocol_and_the_loggers_own_token(embedded, device):
    server, new = embedded, f"{device}-new"
    server.http.patch(device_path(device), json={"timezone": "Asia/Tokyo"}).raise_for_status()
    secret = token(server, "write", deviceId=new)
    swap(server, device, new)
    uplink = {"end_device_ids": {"device_id": new}, "uplink_message": {"decoded_payload": {"t": 5}}}
    with server.client(secret) as http:
        for answer in (
            http.post("/v1/readings", json={"timestamp": f"{DAY}T22:00:00", "t": 1}),
            http.post(f"/api/v1/{secret}/telemetry", json={"ts": epoch(14), "values": {"t": 2}}),
            http.post("/write?precision=s&db=site", content=f"t,device={new} value=3 {epoch(15)}"),
            http.post(
                f"{device_path(new)}/readings",
                json=[{"n": "t", "v": 4, "t": epoch(16)}],
                headers={"Content-Type": "application/senml+json"},
            ),
            http.post("/v1/webhooks/things-stack", json=uplink),
            http.post("/v1/readings", json=[{"ts": epoch(13) + n, "regular": n} for n in range(100)]),
            http.post("/v1/readings", json=[{"ts": epoch(12) - 50 + n, "across": n} for n in range(100)]),
        ):
            assert answer.is_success, answer.text
        assert http.post(f"{device_path(device)}/readings", json=at(1, t=9)).status_code == 403
    assert values(server, device) == [1, 2, 3, 4, 5]
    assert server.readings(device, start=DAY, metric="t")[0]["timestamp"] == at(13)["timestamp"]
    assert (values(server, device, "regular"), values(server, device, "across")) == ([*range(100)], [*range(50, 100)])
    assert values(server, new, "across") == [*range(50)]
    server.http.delete(device_path(new)).raise_for_status()
    with server.client(secret) as http:
        assert http.post("/v1/readings", json={"t": 6}).status_code == 201


def test_imports_follow_the_logger_and_are_undone_where_their_readings_went(embedded, device, tmp_path):
    server, new, file = embedded, f"{device}-new", tmp_path / "logger.csv"
    server.http.patch(device_path(device), json={"timezone": "Asia/Tokyo"}).raise_for_status()
    file.write_text(f"time,t\n{DAY}T13:00:00Z,1\n")
    assert server.run("import", str(file), "--device", new).returncode == 0
    swap(server, device, new)
    file.write_text(f"time,t\n{DAY} 23:00:00,2\n")
    assert (done := server.run("import", str(file), "--device", new)).returncode == 0, done.stderr
    stored = [one["timestamp"] for one in server.readings(device, start=DAY)]
    assert stored == [at(13)["timestamp"], at(14)["timestamp"]]
    server.get(new, status=404)
    for one in server.http.get("/v1/imports", params={"deviceId": device}).json()["imports"]:
        assert server.http.delete(f"/v1/imports/{one['id']}/readings").json() == {"deleted": 1, "done": True}
    assert values(server, device) == []


def test_a_customer_sends_and_sees_a_logger_only_while_it_is_theirs(embedded, device):
    server, fridge, other, new = embedded, device, f"{device}-other", f"{device}-new"
    for one in (fridge, other):
        server.http.patch(device_path(one), json={"group": one}).raise_for_status()
    swap(server, fridge, new)
    secrets = [token(server, "write", groups=[one]) for one in (fridge, other)]
    with server.client(secrets[0]) as acme, server.client(secrets[1]) as bolt:

        def statuses(logger, hour):
            path = f"{device_path(logger)}/readings"
            return [http.post(path, json=at(hour, t=hour)).status_code for http in (acme, bolt)]

        assert [statuses(new, 11), statuses(new, 13), statuses(fridge, 15)] == [[201, 403], [201, 403], [422, 403]]
        swap(server, other, fridge, at(14)["timestamp"])
        assert [statuses(fridge, 10), statuses(fridge, 15)] == [[201, 403], [403, 201]]
        mixed = [at(16, t=16, deviceId=fridge), at(9, t=9, deviceId=fridge), at(16, t=0, deviceId=other)]
        assert bolt.post("/v1/readings", json=mixed).json()["accepted"] == 1
        assert bolt.post(f"{device_path(f'{new} (set aside)')}/readings", json={"t": 0}).status_code == 403
    assert (values(server, fridge), values(server, other)) == ([10, 13], [15, 16])
    assert (listed(server, fridge), listed(server, other)) == ([fridge], [other])

    with server.client(token(server, "read", groups=[other])) as reader:
        assert other in swap(server, fridge, fridge, at(16)["timestamp"], 409)["detail"]
        server.http.patch(device_path(other), json={"sharedFrom": at(15)["timestamp"]}).raise_for_status()
        assert reader.get(device_path(other)).json()["loggers"] == [{"loggerId": fridge, "from": None}]
    swap(server, fridge, fridge, at(16)["timestamp"], confirm="true")
    assert (values(server, fridge), values(server, other)) == ([10, 13, 16], [15])


def test_a_swap_asks_before_it_leaves_a_rule_on_the_retired_id(embedded, device):
    server, new = embedded, f"{device}-new"
    server.post(device, at(9, t=1))
    server.post(new, at(13, t=2))
    rule = server.http.post("/v1/rules", json={"name": "Warm", "deviceId": new, "metric": "t", "above": 8}).json()
    assert 'its rule "Warm" raises nothing more' in swap(server, device, new, status=409)["detail"]
    assert values(server, device) == [1]
    swap(server, device, new, confirm=True)
    assert values(server, device) == [1, 2]
    server.http.delete(f"/v1/rules/{rule['id']}").raise_for_status()


def test_the_devices_rules_judge_the_readings_that_move_in(embedded, device):
    server, new = embedded, f"{device}-new"
    server.http.patch(device_path(device), json={}).raise_for_status()
    rule = server.http.post("/v1/rules", json={"name": "Warm", "deviceId": device, "metric": "t", "above": 8}).json()
    server.post(new, {"t": 20})
    swap(server, device, new)
    deadline = time.monotonic() + 30
    while server.get(device)["status"] != "alarm":
        assert time.monotonic() < deadline
        time.sleep(0.1)
    assert server.get(device)["lastArrival"]
    server.http.delete(f"/v1/rules/{rule['id']}").raise_for_status()


@pytest.mark.parametrize(
    ("logger", "start", "cause"),
    [
        ("new", at(13)["timestamp"], "already"),
        ("third", at(11)["timestamp"], "last swap"),
        ("third", "2999-01-01T00:00:00Z", "future"),
        ("a/b", None, "not a device id"),
        ("x (set aside)", None, "set aside"),
    ],
)
def test_a_swap_that_cannot_be_is_refused(embedded, device, logger, start, cause):
    swap(embedded, device, f"{device}-new", status=404)
    embedded.post(device, at(1, t=1))
    before = swap(embedded, device, f"{device}-new")
    assert cause in swap(embedded, device, f"{device}-{logger}", start, 400)["detail"]
    assert embedded.http.delete(f"{device_path(device)}/loggers/other").status_code == 404
    assert embedded.get(device)["loggers"] == before["loggers"]


@pytest.mark.slow
def test_a_restored_store_knows_the_swap(new_backend, tmp_path):
    file = str(tmp_path / "backup.gz")
    with Server(new_backend("embedded")) as server:
        server.post("L100", at(9, t=1))
        server.post("L900", at(13, t=2))
        secret, loggers = token(server, "write", deviceId="L900"), swap(server, "L100", "L900")["loggers"]
        assert server.run("backup", file).returncode == 0
    with Server(new_backend("embedded")) as server, server.client(secret) as http:
        assert (done := server.run("restore", file)).returncode == 0, done.stderr
        assert http.post("/v1/readings", json=[at(8, t=0), at(14, t=3)]).status_code == 201
        server.post("L100", at(14, t=9), 422)
        idle = server.http.post("/v1/rules", json={"deviceId": "L900", "metric": "t", "above": 8})
        assert (idle.status_code, 'a logger of "L100"' in idle.json()["detail"]) == (400, True)
        assert (values(server, "L100"), server.get("L100")["loggers"]) == ([1, 2, 3], loggers)
        assert [one["deviceId"] for one in server.http.get("/v1/devices").json()["devices"]] == ["L100"]


@pytest.mark.slow
def test_a_backup_from_before_a_swap_brings_no_reading_back_to_the_device_that_it_left(new_backend, tmp_path):
    file = str(tmp_path / "backup.gz")
    with Server(new_backend("embedded")) as server:
        for logger, value in (("L100", 10), ("L900", 90), ("a", 20), ("b", 30)):
            server.post(logger, [at(9, t=value), at(13, t=value + 1)])
        assert server.run("backup", file).returncode == 0
        for device, logger in (("L100", "L900"), ("a", "b"), ("b", "a")):
            swap(server, device, logger)
        assert (done := server.run("restore", file)).returncode == 0, done.stderr
        expected = {"L100": [10, 91], "L100 (set aside)": [11], "L900": [90], "a": [20, 31], "b": [30, 21]}
        wait_until(lambda: values(server, "L900") == [90], "the new logger's readings to move again")
        assert {device: values(server, device) for device in expected} == expected
