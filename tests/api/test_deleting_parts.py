"""Deleting by filter, of pictures alone and as a dry run."""

import base64

from tests.support.contract import at, picture
from tests.support.service import Server, device_path

DATE = "2025-06-01"
IMAGE = base64.b64encode(picture()).decode()
READINGS = [
    at(f"{DATE}T00:00Z", t=20) | {"image": IMAGE},
    at(f"{DATE}T01:00Z", t=85) | {"image": IMAGE},
    at(f"{DATE}T02:00Z", t=85.0, h=40),
    {"timestamp": f"{DATE}T03:00Z", "image": IMAGE},
    at("2025-06-02T00:00Z", t=85) | {"image": IMAGE},
]


def delete(server, device, status=200, **parameters):
    response = server.http.delete(device_path(device) + "/readings", params={"date": DATE, **parameters})
    assert response.status_code == status, response.text
    return response.json()


def stored(server, device):
    listed = server.readings(device, month=DATE[:7])
    return [(one["dataId"], one["receivedAt"], one["values"], "image" in one) for one in listed]


def test_a_dry_run_counts_what_a_filter_then_deletes(server, device):
    server.post(device, READINGS)
    before = stored(server, device)
    for parameters, matched in [({}, 4), ({"where": "t:eq:85"}, 2), ({"only": "images"}, 3), ({"where": "x:gt:1"}, 0)]:
        assert delete(server, device, dryRun=True, **parameters) == {"matched": matched}
    assert stored(server, device) == before
    assert server.http.get("/v1/audit", params={"deviceId": device}).json()["entries"] == []

    assert delete(server, device, where="t:eq:85") == {"deleted": 2, "done": True}
    assert stored(server, device) == [before[0], *before[3:]]
    assert set(server.get(device)["metrics"]) == {"t"}
    assert server.get(device, "series", date=DATE, interval="raw")["metrics"]["t"]["value"] == [20, None]
    [entry] = server.http.get("/v1/audit", params={"deviceId": device}).json()["entries"]
    assert (entry["detail"]["where"], entry["detail"]["deleted"]) == (["t:eq:85"], 2)


def test_the_readings_that_a_corrected_table_of_some_metrics_lists_are_deleted_whole(server, device):
    values = [{"t": 4, "volts": 3}, {"t": 85}, {"volts": 3}, {"co2": 400}, {"t": 5, "door": True}]
    server.post(device, [{"timestamp": f"2024-05-01T0{hour}:00:00Z", **one} for hour, one in enumerate(values)])
    server.http.patch(device_path(device), json={"metrics": {"t": {"valid": {"max": 60}}}}).raise_for_status()
    day, names, where = {"date": "2024-05-01"}, ["t", "co2"], "door:missing"
    table = {**day, "metric": names, "where": where, "corrected": True}
    assert [one["values"] for one in server.readings(device, **table)] == [{"t": 4}, {"co2": 400}]
    listed = server.readings(device, **table, withInvalid=True, limit=1)
    assert [one.get("asSent") for one in listed] == [None, {"t": 85}, None]
    path = f"{device_path(device)}/readings"
    file = server.http.get(path, params={**table, "withInvalid": True, "format": "csv"}).text
    assert [line.split(",")[3] for line in file.splitlines()[1:]] == [one["dataId"] for one in listed]
    chosen = {**day, "having": names, "where": where}
    assert server.http.delete(path, params={**chosen, "dryRun": True}).json() == {"matched": 3}
    assert server.http.delete(path, params=chosen).json() == {"deleted": 3, "done": True}
    assert [one["values"] for one in server.readings(device, **day)] == [values[2], values[4]]


def test_a_mistyped_delete_deletes_nothing(embedded, device):
    embedded.post(device, READINGS)
    assert '"T"' in delete(embedded, device, 400, where="T:missing")["detail"]
    for parameters in ({"where": "t:gt:8,5"}, {"where": ""}, {"only": "image"}, {"only": ""}, {"dryrun": True}):
        delete(embedded, device, 400, **parameters)
    assert len(stored(embedded, device)) == len(READINGS)


def test_pictures_go_alone_and_a_resend_brings_them_back(server, device):
    ids = server.post(device, READINGS)["dataIds"]
    before = stored(server, device)
    links = [one["image"] for one in server.readings(device, date=DATE, where="image:exists")]
    with server.client() as anyone:
        assert all(anyone.get(link["thumbnailUrl"]).status_code == 200 for link in links)
        assert delete(server, device, only="images") == {"deleted": 3, "done": True}
        assert {anyone.get(link[name]).status_code for link in links for name in ("url", "thumbnailUrl")} == {404}
        assert stored(server, device) == [*((*one[:3], False) for one in before[:3]), before[4]]
        assert server.readings(device, date=DATE, where="image:exists") == []
        assert server.get(device, f"readings/{ids[0]}")["values"] == {"t": 20}

        assert server.post(device, READINGS)["dataIds"] == ids
        again = server.readings(device, date=DATE, where="image:exists")
        assert [anyone.get(one["image"]["url"]).content for one in again] == [picture()] * 3
        assert len(stored(server, device)) == len(READINGS)


def test_a_store_without_its_pictures_is_whole_and_a_restore_brings_them_back(new_backend, tmp_path):
    with Server(new_backend("dynalite")) as server:
        server.post("cam", READINGS)
        before = stored(server, "cam")
        assert server.run("backup", tmp_path / "with").returncode == 0
        command = ["delete", "--device", "cam", "--from", DATE, "--only-pictures"]
        assert server.run(*command, "--dry-run").stdout == "This would delete 4 pictures.\n"
        assert server.run(*command, "--yes").stdout == "Deleted 4 pictures.\n"
        assert server.run("check").returncode == 0
        assert server.run("restore", tmp_path / "with").returncode == 0
        assert stored(server, "cam") == before
