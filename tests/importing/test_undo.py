"""Undoing an import deletes what it added, and nothing else."""

import json
import re

import pytest

from sensorday.imports import service as undoing
from tests.operations.stores import in_process
from tests.support.service import Server, device_path, run_command

START = 1710374400
SPAN = {"start": "2024-03-01", "to": "2024-04-30", "tz": "UTC"}
STORES = ["embedded", "dynalite"]


def reading(device, step, value=1):
    return {"deviceId": device, "timestamp": START + 3600 * step, "values": {"t": value}}


def imported(server, path, device, steps, *options, title="t"):
    path.write_text(f"ts,{title}\n" + "".join(f"{START + 3600 * step},1\n" for step in steps), "utf-8")
    done = server.run("import", path, "--device", device, *options)
    assert done.returncode == 0, done.stderr
    return re.search(r"^Import id: (\w+)$", done.stdout, re.MULTILINE)[1], done.stdout


def start(http, *devices):
    return http.post("/v1/imports", json={"file": "log.csv", "devices": {device: {} for device in devices}})


def post(http, import_id, readings):
    return http.post("/v1/readings", params={"importId": import_id}, json=readings)


def undo(server, import_id):
    deleted = 0
    while True:
        step = server.http.delete(f"/v1/imports/{import_id}/readings").raise_for_status().json()
        deleted += step["deleted"]
        if step["done"]:
            return deleted


@pytest.mark.slow
def test_readings_from_before_and_after_are_spared(bulk_server, device, tmp_path):
    server, path = bulk_server, tmp_path / "log.csv"
    server.post(device, [reading(device, 2), reading(device, 3, value=9)])
    first, _ = imported(server, path, device, range(20, 30))
    before = server.readings(device, **SPAN)
    second, said = imported(server, path, device, range(100))
    assert "11 of the readings had been stored before" in said and "100 readings stored" in said
    server.post(device, reading(device, 50, value=7))
    listed = server.run("imports", "--device", device).stdout.splitlines()[1:]
    assert [line.split()[::3] for line in listed] == [[second, "89"], [first, "10"]]

    assert server.run("import", "--undo", second).stdout == f"Undid the import {second}: 89 readings deleted.\n"
    *kept, late = server.readings(device, **SPAN)
    assert (kept, late["values"]) == (before, {"t": 7})
    assert (undo(server, second), undo(server, first)) == (0, 10)


def test_the_later_of_two_rows_with_one_time_wins_and_both_are_undone(bulk_server, device):
    server = bulk_server
    server.post(device, reading(device, 0, value=50))
    import_id = start(server.http, device).json()["id"]
    for values in ([1, 2, 3, 4], [1, 2, 3, 4], [8, 7, 6], [5], [9]):
        post(server.http, import_id, [reading(device, 1, value) for value in values]).raise_for_status()
        assert server.get(device, "latest")["values"]["t"]["value"] == values[-1]
    assert undo(server, import_id) == 9
    assert [one["values"] for one in server.readings(device, **SPAN)] == [{"t": 50}]


def test_a_corrected_file_says_that_the_old_values_stay(bulk_server, device, tmp_path):
    server = bulk_server
    server.post(device, [reading(device, 0), reading(device, 1, value=99), reading(device, 2) | {"values": {"rh": 4}}])
    import_id, said = imported(server, tmp_path / "log.csv", device, range(3))
    assert "1 of the readings differ from one that was stored before" in said
    assert undo(server, import_id) == 2


def test_a_reading_that_the_device_sent_again_is_spared(bulk_server, device, tmp_path):
    import_id, _ = imported(bulk_server, tmp_path / "log.csv", device, range(3))
    bulk_server.post(device, reading(device, 1))
    assert undo(bulk_server, import_id) == 2
    assert [one["timestamp"] for one in bulk_server.readings(device, **SPAN)] == ["2024-03-14T01:00:00Z"]


@pytest.mark.slow
def test_the_zone_the_units_and_the_device_that_it_made_go_too(bulk_server, device, tmp_path):
    server, path = bulk_server, tmp_path / "log.csv"
    wrong, _ = imported(server, path, device, range(3), "--timezone", "Asia/Tokyo", title="t (°F)")
    undo(server, wrong)
    server.get(device, status=404)
    right, _ = imported(server, path, device, range(3), "--timezone", "Europe/Berlin", title="t (°C)")
    imported(server, path, device, range(3, 6), title="t (°C)")
    undo(server, right)
    settings = server.get(device)
    assert (settings["timezone"], settings["metrics"]["t"]["unit"]) == ("Europe/Berlin", "°C")


def imported_local(server, path, device, zone, values):
    """A row an hour from midnight, on the clock of `zone`."""
    path.write_text("time,t\n" + "".join(f"2024-03-14 {hour:02}:00,{value}\n" for hour, value in enumerate(values)))
    done = server.run("import", path, "--device", device, f"--timezone={zone}")
    return re.search(r"^Import id: (\w+)$", done.stdout, re.MULTILINE)[1]


@pytest.mark.parametrize(("zone", "setting"), [("Europe/London", "Europe/London"), ("+00:00", None)])
@pytest.mark.slow
def test_undoing_a_wrong_import_leaves_the_right_one_whole_and_in_its_zone(
    bulk_server, device, tmp_path, zone, setting
):
    server, path, values = bulk_server, tmp_path / "log.csv", [4, 4, 5, 6, 6, 7]
    wrong = imported_local(server, path, device, "Europe/Berlin", values)
    right = imported_local(server, path, device, zone, values)
    assert undo(server, wrong) == 4  # An hour early, two of its rows equal the right ones.
    left = [(one["timestamp"], one["values"]["t"]) for one in server.readings(device, **SPAN)]
    assert left == [(f"2024-03-14T{hour:02}:00:00Z", value) for hour, value in enumerate(values)]
    assert server.get(device)["timezone"] == setting
    entries = server.http.get("/v1/audit", params={"deviceId": device}).json()["entries"]
    [detail] = [entry["detail"] for entry in entries if entry["action"] == "readings.delete"]
    assert (detail["importId"], detail["file"], detail["deleted"]) == (wrong, "log.csv", 4)
    assert undo(server, right) == 6
    server.get(device, status=404)


@pytest.mark.parametrize(("sent_before", "zone"), [(True, None), (False, "Asia/Tokyo")])
def test_a_live_device_keeps_the_zone_only_if_its_times_may_need_it(bulk_server, device, sent_before, zone):
    if sent_before:
        bulk_server.post(device, {"t": 1})
    body = {"file": "log.csv", "devices": {device: {}}, "timezone": "Asia/Tokyo"}
    import_id = bulk_server.http.post("/v1/imports", json=body).json()["id"]
    post(bulk_server.http, import_id, [reading(device, 0)]).raise_for_status()
    bulk_server.post(device, {"t": 2})
    assert bulk_server.get(device)["timezone"] == "Asia/Tokyo"
    assert undo(bulk_server, import_id) == 1
    assert bulk_server.get(device)["timezone"] == zone


def test_a_reading_stays_until_every_import_that_has_it_is_undone(bulk_server, device):
    def add(steps):
        import_id = start(bulk_server.http, device).json()["id"]
        post(bulk_server.http, import_id, [reading(device, step) for step in steps]).raise_for_status()
        return import_id

    first, second, third = add(range(60)), add(range(10, 50)), add(range(40, 55))
    assert undo(bulk_server, first) == 15
    fourth = add(range(20, 25))
    assert [undo(bulk_server, one) for one in (second, fourth, third)] == [25, 5, 15]


def test_an_interrupted_import_is_undone_by_another_replica(new_backend, device):
    backend = new_backend("dynalite")
    with Server(backend) as second:
        with Server(backend) as first:
            import_id = start(first.http, device, f"{device}-2").json()["id"]
            batch = [reading(one, step) for one in (device, f"{device}-2") for step in range(30)]
            assert post(first.http, import_id, batch).json()["alreadyStored"] == 0
            first.process.kill()
        assert post(second.http, import_id, batch).json()["alreadyStored"] == 0
        assert second.http.get("/v1/imports").json()["imports"][0]["state"] == "unfinished"
        assert undo(second, import_id) == 60
        refused = post(second.http, import_id, batch)
        assert refused.status_code == 400 and "is undone" in refused.text
        assert second.http.get("/v1/devices").json()["devices"] == []


@pytest.mark.slow
def test_an_import_is_undone_after_a_move_to_another_store_and_after_a_restore(new_backend, device, tmp_path):
    old, new = map(new_backend, STORES)
    with Server(old) as server:
        server.post(device, reading(device, 1))
        import_id = start(server.http, device).json()["id"]
        post(server.http, import_id, [reading(device, 5, value=2), *(reading(device, step) for step in range(40))])
        assert run_command("backup", tmp_path / "backup", **old.environment).returncode == 0
    with Server(new) as server:
        for _ in range(2):
            assert run_command("restore", tmp_path / "backup", **new.environment).returncode == 0
            assert undo(server, import_id) == 40
            assert [one["timestamp"] for one in server.readings(device, **SPAN)] == ["2024-03-14T01:00:00Z"]


@pytest.mark.anyio
@pytest.mark.parametrize("kind", STORES)
async def test_a_batch_that_lands_after_the_undo_takes_itself_back(new_backend, device, monkeypatch, kind):
    async with in_process(new_backend(kind)) as (app, http):
        import_id, append = (await start(http, device)).json()["id"], app.readings.append

        async def append_after_undo(batches):
            assert await app.imports.undo(import_id) == (0, True)
            await append(batches)

        monkeypatch.setattr(app.readings, "append", append_after_undo)
        assert (await post(http, import_id, [reading(device, 0)])).status_code == 400
        assert (await http.get("/v1/devices", params={"include": "latest"})).text.count('"value"') == 0


@pytest.mark.anyio
@pytest.mark.parametrize("kind", STORES)
async def test_small_steps_among_dense_live_readings(new_backend, device, monkeypatch, kind):
    monkeypatch.setattr(undoing, "_STEP_SECONDS", 0)
    monkeypatch.setattr(undoing, "_PAGE_READINGS", 7)
    monkeypatch.setattr("sensorday.ingest.replays._PAGE_READINGS", 7)
    async with in_process(new_backend(kind)) as (app, http):
        live = [reading(device, step) for step in range(60)]
        await http.post("/v1/readings", json=live)
        import_id = (await start(http, device)).json()["id"]
        batch = [reading(device, step, value) for step in (*range(0, 60, 10), 500) for value in (1, 2)]
        assert (await post(http, import_id, batch)).json()["alreadyStored"] == 6
        steps = [await app.imports.undo(import_id)]
        again = await post(http, (await start(http, device)).json()["id"], [reading(device, 500)])
        assert again.status_code == 400 and "finish its undo first" in again.text
        while not steps[-1][1]:
            steps.append(await app.imports.undo(import_id))
        assert len(steps) > 8 and sum(deleted for deleted, _ in steps) == 8
        left = await http.get(f"{device_path(device)}/readings", params={"month": "2024-03"})
        assert [one["values"] for one in left.json()["readings"]] == [{"t": 1}] * 60
        assert (await post(http, import_id, batch)).status_code == 400


def test_who_may_do_what(embedded, device):
    own = embedded.client(embedded.new_token("write", device))
    assert start(own, "another").status_code == 403
    import_id = start(own, device).json()["id"]
    assert post(own, import_id, [reading("another", 0)]).status_code == 403
    assert post(own, "0" * 20, [reading(device, 0)]).status_code == 404
    for http in (own, embedded.client(embedded.new_token("read"))):
        assert http.get("/v1/imports").status_code == 403
        assert http.delete(f"/v1/imports/{import_id}/readings").status_code == 403
        assert http.post(f"{device_path(device)}/imports/preview", content="x").status_code == 403
    unknown = embedded.run("import", "--undo", "nonsense")
    assert unknown.returncode == 1 and "`sensorday imports` lists them" in unknown.stderr


@pytest.mark.slow
def test_an_uploaded_file_is_previewed_answered_stored_and_undone(bulk_server, device):
    server, path = bulk_server, f"{device_path(device)}/imports"
    text = "time,t (°C)\n03/04/2024 10:00,4.5\n03/04/2024 10:10,-9999\n03/04/2024 10:20,4.6\n"
    answers = [("name", "log.csv"), ("timezone", "UTC")]
    assert server.http.post(path, params=answers, content=text).status_code == 400
    while questions := server.http.post(f"{path}/preview", params=answers, content=text).json()["questions"]:
        answers += map(tuple, questions[0]["choices"][0]["options"])
    assert answers[2:] == [("date-order", "dmy"), ("missing", "-9999")]
    server.get(device, status=404)
    first, *_, last = map(json.loads, server.http.post(path, params=answers, content=text).text.splitlines())
    assert (first["stored"], last["outcome"][-1]) == (0, "2 readings stored, 1 skipped, 0 refused.")
    assert [one["timestamp"] for one in server.readings(device, **SPAN)] == [
        "2024-04-03T10:00:00Z",
        "2024-04-03T10:20:00Z",
    ]
    assert undo(server, first["id"]) == 2
