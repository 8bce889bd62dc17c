"""Notes on devices and groups."""

import pytest

from tests.support.service import Server, device_path


def write(http, status=201, **body):
    answer = http.post("/v1/notes", json=body)
    assert answer.status_code == status, answer.text
    return answer.json()


def texts(http, **params):
    return [note["text"] for note in http.get("/v1/notes", params=params).raise_for_status().json()["notes"]]


def client(server, role, **fields):
    return server.client(server.http.post("/v1/tokens", json={"role": role, **fields}).json()["token"])


def test_notes_are_found_by_time_subject_and_text(bulk_server, device):
    http, group = bulk_server.http, f"site#{device}"
    for one in (device, f"{device}-2"):
        http.patch(device_path(one), json={"group": group, "timezone": "Asia/Tokyo"}).raise_for_status()
    with client(bulk_server, "operator", name="Night shift", groups=[group]) as night:
        seal = write(night, deviceId=device, at="2024-05-01T00:30:00+09:00", text=" Tür: seal\r\nreplaced ")
        write(night, group=group, at="2024-04-01T00:00:00+09:00", until="2024-05-02T00:00:00+09:00", text="Sprayed")
        write(http, deviceId=f"{device}-2", at="2024-05-01T12:00:00Z", text="Other")
        both = ["Tür: seal\nreplaced", "Sprayed"]
        assert texts(night, deviceId=device, date="2024-05-01") == both
        assert texts(night, deviceId=device, date="2024-04-30") == ["Sprayed"]
        assert texts(night, deviceId=device, date="2024-05-02") == texts(night, deviceId=device, month="2024-03") == []
        assert texts(night) == texts(http, group=group) == ["Other", *both]
        assert texts(night, q="SEAL tur") == both[:1] and texts(night, q="night") == both
        first = night.get("/v1/notes", params={"limit": 2}).json()
        assert texts(night, cursor=first["nextCursor"]) == ["Sprayed"]
    assert (seal["author"], seal["at"], seal["until"]) == ("Night shift", "2024-04-30T15:30:00Z", None)
    assert bulk_server.get(device)["lastArrival"] is None


def test_a_change_keeps_the_author_and_the_audit_log_keeps_the_words(bulk_server, device):
    http = bulk_server.http
    bulk_server.post(device, {"t": 1})
    with client(bulk_server, "operator", name="Day shift") as day:
        path = "/v1/notes/" + write(day, deviceId=device, at="2024-05-03T10:00:00Z", text="Wrong")["id"]
    moved = {"at": "2024-05-01T10:00:00Z", "until": "2024-05-03T10:00:00.000001Z", "text": "Right"}
    changed = http.patch(path, json=moved).json()
    assert changed.items() >= (moved | {"author": "Day shift", "editedBy": "admin"}).items()
    assert [texts(http, deviceId=device, date=f"2024-05-0{day}") for day in (1, 3)] == [["Right"], ["Right"]]
    assert http.patch(path, json={"until": None}).json() == http.get(path).json()
    assert [texts(http, deviceId=device, date=f"2024-05-0{day}") for day in (1, 3)] == [["Right"], []]
    assert [http.delete(path).status_code for _ in range(2)] == [204, 404] and texts(http, deviceId=device) == []
    entries = http.get("/v1/audit", params={"deviceId": device}).json()["entries"]
    assert [one["action"] for one in entries] == ["note.delete", "note.update", "note.update", "note.create"]
    assert [entries[2]["detail"][side]["text"] for side in ("before", "after")] == ["Wrong", "Right"]


def test_a_new_customer_sees_no_note_from_before_the_move(embedded, device):
    http, (old, new) = embedded.http, (f"{device}-old", f"{device}-new")
    http.patch(device_path(device), json={"group": old}).raise_for_status()
    planned = write(http, deviceId=device, at="2099-01-01T00:00:00Z", text="Planned by the former")["id"]
    write(http, group=new, at="2024-01-01T00:00:00Z", text="Before it came")
    http.patch(device_path(device), json={"group": new}).raise_for_status()
    write(http, deviceId=device, at="2024-01-01T00:00:00Z", text="About the former")
    with client(embedded, "operator", groups=[new]) as customer:
        write(customer, deviceId=device, text="Ours")
        assert texts(customer, deviceId=device) == ["Ours"] and texts(customer) == ["Ours", "Before it came"]
        assert customer.delete(f"/v1/notes/{planned}").status_code == 404
        assert "only from" in write(customer, 400, deviceId=device, at="2024-01-01T00:00:00Z", text="x")["detail"]
        write(customer, 403, group=old, text="x")
    assert texts(http, deviceId=device) == ["Planned by the former", "Ours", "About the former"]


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["embedded", "dynalite"])
def test_notes_go_with_their_device_and_come_back_with_its_backup(new_backend, tmp_path, kind):
    with Server(new_backend(kind)) as server:
        http, file = server.http, tmp_path / "backup"
        http.patch(device_path("fridge"), json={"group": "shop"}).raise_for_status()
        own = write(http, deviceId="fridge", text="Own")["id"]
        http.patch(f"/v1/notes/{own}", json={"at": "2024-05-01T10:00:00Z"}).raise_for_status()
        write(http, group="shop", text="Shared")
        before = http.get("/v1/notes?deviceId=fridge").json()
        assert server.run("backup", file).returncode == 0
        assert http.delete(device_path("fridge")).json()["done"]
        server.post("fridge", {"t": 1})
        assert (texts(http), texts(http, deviceId="fridge")) == (["Shared"], [])
        assert server.run("restore", file).returncode == 0
        assert http.get("/v1/notes?deviceId=fridge").json() == before and len(before["notes"]) == 2


def test_a_repeat_with_the_same_key_writes_one_note(embedded, device):
    embedded.post(device, {"t": 1})
    body, key = {"deviceId": device, "text": "Once"}, {"Idempotency-Key": device}
    first, second = (embedded.http.post("/v1/notes", json=body, headers=key).json() for _ in range(2))
    assert embedded.http.post("/v1/notes", json=body | {"text": "Edited"}, headers=key).status_code == 400
    assert first == second and texts(embedded.http, deviceId=device) == ["Once"]


@pytest.mark.parametrize(
    ("fields", "status", "cause"),
    [
        ({"group": "both"}, 400, "either deviceId or group"),
        ({"deviceId": None}, 400, "either deviceId or group"),
        ({"deviceId": "absent"}, 404, "no device"),
        ({"text": " \n"}, 400, "1 to 1,000 printable"),
        ({"text": "a\x00b"}, 400, "printable"),
        ({"text": "x" * 1001}, 400, "1000"),
        ({"at": "2024-05-01T10:00:00"}, 400, "no offset"),
        ({"at": "9999-12-31T23:59:59-12:00"}, 400, "time"),
        ({"until": "2024-05-01T10:00:00Z"}, 400, "until is not after at"),
    ],
)
def test_a_wrong_note_is_refused_with_its_cause(embedded, device, fields, status, cause):
    embedded.post(device, {"t": 1})
    assert cause in write(embedded.http, status, **{"deviceId": device, "text": "x"} | fields)["detail"]
    assert texts(embedded.http, deviceId=device) == []


def test_a_former_groups_notes_stay_with_the_devices_time_there_for_the_whole_fleet_alone(embedded, device):
    http, old, new, days = embedded.http, f"{device}-old", f"{device}-new", {"month": "2024-05"}
    for one in (device, f"{device}-stays"):
        http.patch(device_path(one), json={"group": old}).raise_for_status()
    embedded.post(device, {"timestamp": "2024-05-01T00:00:00Z", "t": 1})
    http.patch(device_path(device), json={"group": new, "sharedFrom": "2024-05-10T00:00:00Z"}).raise_for_status()
    for group, day in ((old, "05"), (old, "15"), (new, "06"), (new, "16")):
        write(http, group=group, at=f"2024-05-{day}T00:00:00Z", text=day)
    assert texts(http, deviceId=device, **days) == ["16", "05"]
    (reported,) = http.get("/v1/reports", params=days | {"deviceId": device}).json()["devices"]
    assert [note["text"] for note in reported["notes"]] == ["05", "16"]
    for scope in ({"groups": [new]}, {"deviceId": device}):
        with client(embedded, "read", **scope) as reader:
            assert texts(reader, deviceId=device, **days) == ["16"]
