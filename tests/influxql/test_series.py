"""How stored readings appear as measurements, fields and tags, and to whom."""

import time

import pytest

from sensorday.query.influxql import series_index
from tests.influxql.asking import error, rows, series, write
from tests.operations.stores import in_process
from tests.support.processes import wait_until
from tests.support.service import Server, device_path

T = 1_750_000_000
LONG = "x" * 250


@pytest.fixture
def reader(bulk_server, device):
    with bulk_server.client(bulk_server.new_token("read", device)) as client:
        yield client


def test_lines_keep_their_names_and_all_else_is_in_readings(bulk_server, reader, device):
    write(bulk_server, f'a.b\\ c,sensor_id={device},path={LONG} value=1,x.{{y}}=2,{LONG}="on" {T}')
    bulk_server.post(device, {"timestamp": T, "mem": {"used": 3}, "open": True})
    assert series(reader, "SELECT * FROM /./") == [
        {
            "name": name,
            "columns": ["time", "device", "group", "mem.used", "open", "path", "sensor_id", "value", "x.{y}", LONG],
            "values": [values],
        }
        for name, values in (
            ("a.b c", [T, device, None, None, None, LONG, device, 1, 2, "on"]),
            ("readings", [T, device, None, 3, True, None, device, None, None, None]),
        )
    ]
    assert rows(reader, "SELECT used FROM mem") == []


@pytest.mark.parametrize("key", ["device", "host", "entity_id", "deviceId"])
def test_any_device_tag_stands_for_the_device(bulk_server, reader, device, key):
    bulk_server.post(device, {"timestamp": T, "t": 1})
    (found,) = series(reader, f"SELECT t FROM readings WHERE {key} = '{device}' GROUP BY {key}")
    assert (found["tags"], found["values"]) == ({key: device}, [[T, 1]])
    assert rows(reader, f"SHOW TAG VALUES WITH KEY = {key}") == [[key, device]]


def test_a_list_of_hosts_leaves_out_the_devices_that_have_no_such_tag(bulk_server, device):
    write(bulk_server, f"cpu,host={device} idle=1 {T}\nair,sensor_id={device}-air t=1 {T}")
    listed = series(bulk_server.http, f"SHOW TAG VALUES WITH KEY = host WHERE device =~ /^{device}(-air)?$/")
    assert [(one["name"], one["values"]) for one in listed] == [("cpu", [["host", device]])]


def test_a_repeated_last_follows_writes_deletes_and_corrections(bulk_server, reader, device):
    now, path = int(time.time()), device_path(device)

    def last(where=""):
        statement = f"SELECT last(t), last(s) FROM air {where} GROUP BY host"
        found = [rows(reader, statement) for _ in range(3)]
        assert found == [rows(reader, statement + " fill(previous)")] * 3  # With that fill nothing is remembered.
        return found[0] and found[0][0][1:]

    write(bulk_server, f'air,host={device} t=1,s="a" {now - 200_000}\nair,host={device} t=2 {now - 100}')
    past_hour = f"WHERE time > {now - 3600}s"  # A row has the start of its range, which now() would move.
    assert (last(), last(past_hour), last("WHERE time > now() - 1s")) == ([2, "a"], [2, None], [])
    assert last("WHERE time < now() - 1d") == [1, "a"]
    write(bulk_server, f'air,host={device} s="b" {now - 100_000}')
    assert (last(past_hour), last()) == ([2, None], [2, "b"])
    write(bulk_server, f"air,host={device} t=3 {now - 100}\nair,host={device} t=85 {now + 3000}")
    assert (last(), last("WHERE time < now()")) == ([85, "b"], [3, "b"])
    bulk_server.http.patch(path, json={"metrics": {"air.t": {"valid": {"except": [85]}}}}).raise_for_status()
    assert last() == [3, "b"]
    bulk_server.http.delete(path + "/readings", params={"from": now - 150_000, "to": now}).raise_for_status()
    assert last() == [1, "a"]


def test_a_lines_own_device_tag_wins(bulk_server, reader, device):
    write(bulk_server, f"disk,device=sda1,host={device} used=1 {T}\ndisk,device=sdb1,host={device} used=2 {T}")
    assert rows(reader, "SELECT used, host, deviceId FROM disk WHERE device = 'sdb1'") == [[T, 2, device, device]]


def test_the_group_tag_follows_the_device(bulk_server, device):
    write(bulk_server, f"air,host={device} t=1 {T}")
    for group in ("north", "south"):
        bulk_server.http.patch(device_path(device), json={"group": group}).raise_for_status()
        assert rows(bulk_server.http, f"SELECT t, \"group\" FROM air WHERE host = '{device}'") == [[T, 1, group]]


def test_new_and_deleted_series_show_at_once(bulk_server, reader, device):
    assert rows(reader, "SHOW MEASUREMENTS") == []
    write(bulk_server, f"old,host={device} t=1 {T}\nnew,host={device} t=2 {T + 100_000}")
    assert rows(reader, "SHOW MEASUREMENTS") == [["new"], ["old"]]
    bulk_server.http.delete(device_path(device) + "/readings", params={"from": T, "to": T + 1}).raise_for_status()
    assert rows(reader, "SHOW MEASUREMENTS") == [["new"]]


def test_a_repeated_line_replaces_the_first_and_repeated_json_does_not(bulk_server, reader, device):
    write(bulk_server, "\n".join(f"air,host={device} {fields} {T}" for fields in ("a=30", "b=5", "a=10")))
    bulk_server.post(device, [{"timestamp": T, "t": value} for value in (30, 10, 20)])
    assert rows(reader, "SELECT a, b FROM air") == [[T, 10, 5]]
    assert rows(reader, "SELECT count(t), last(t) FROM readings") == [[0, 3, 20]]


def test_whole_numbers_keep_every_digit(bulk_server, reader, device):
    top = 2**64 - 1
    write(bulk_server, f"meter,host={device} wh={top - 7}u {T}\nmeter,host={device} wh={top}u {T + 1}")
    assert rows(reader, "SELECT wh FROM meter") == [[T, top - 7], [T + 1, top]]
    assert rows(reader, "SELECT max(wh), spread(wh), sum(wh) FROM meter") == [[0, top, 7, 2 * top - 7]]
    assert rows(reader, "SELECT difference(wh) FROM meter") == [[T + 1, 7]]
    assert rows(reader, f"SELECT wh FROM meter WHERE wh = {top}") == [[T + 1, top]]


def test_text_in_a_metric_of_numbers_is_read_by_its_type(bulk_server, reader, device):
    bulk_server.post(device, [{"timestamp": T, "t": 4}, {"timestamp": T + 1, "t": "n/a"}])
    assert rows(reader, "SELECT last(t) FROM readings") == [[T, 4]]
    assert rows(reader, "SELECT t::string FROM readings") == [[T + 1, "n/a"]]


def test_the_newest_values_are_found_however_old_they_are(bulk_server, reader, device):
    times = [T - 400 * 86_400, T - 86_400, T]
    write(bulk_server, "\n".join(f"air,host={device} t={n}{',rare=9' * (n == 0)} {at}" for n, at in enumerate(times)))
    assert rows(reader, "SELECT last(t), last(rare) FROM air") == [[0, 2, 9]]
    assert rows(reader, "SELECT t FROM air ORDER BY time DESC LIMIT 2 OFFSET 1") == [[times[1], 1], [times[0], 0]]
    assert rows(reader, "SELECT last(t) FROM air WHERE t < 2") == [[times[1], 1]]


def test_text_is_read_across_pages_that_end_within_an_instant(embedded, device):
    lines = [f'log,host={device} {field}="n{n}" {T + n}' for n in range(700) for field in "abc"]
    write(embedded, "\n".join(lines))
    found = rows(embedded.http, f"SELECT a, b, c FROM log WHERE host = '{device}'")
    assert found == [[T + n, *[f"n{n}"] * 3] for n in range(700)]


def test_databases_are_kept_apart(bulk_server, reader, device):
    for database, value in (("freezer", -20), ("oven", 200)):
        write(bulk_server, f"air,host={device} temp={value} {T}", db=database)
    write(bulk_server, f"air,host={device} temp=-19 {T}", db="freezer", rp="year")
    mean = "SELECT mean(temp) FROM {}air"
    assert rows(reader, "SHOW DATABASES") == [["freezer"], ["oven"], ["sensorday"]]
    assert [row[0] for row in rows(reader, "SHOW RETENTION POLICIES ON freezer")] == ["autogen", "year"]
    assert rows(reader, mean.format(""), db="freezer") == [[0, -20]]
    assert rows(reader, mean.format("oven.."), db="freezer") == rows(reader, mean.format(""), db="oven") == [[0, 200]]
    assert rows(reader, mean.format("year."), db="freezer") == [[0, -19]]
    assert '"freezer" and "oven"' in error(reader, mean.format(""), db="sensorday")


def test_a_database_that_nothing_was_written_to_holds_everything(bulk_server, reader, device):
    write(bulk_server, f"air,host={device} temp=1 {T}", db="home")
    write(bulk_server, f"cpu,host={device} idle=2 {T}", db="telegraf")
    assert rows(reader, "SHOW MEASUREMENTS", db="home") == [["air"]]
    assert rows(reader, "SELECT temp FROM two_years.air", db="older") == [[T, 1]]


def test_a_renamed_bucket_takes_its_history_along(bulk_server, reader, device):
    write(bulk_server, f"air,host={device} temp=1 {T}", db="old")
    bulk_server.http.patch(device_path(device), json={"bucket": "new"}).raise_for_status()
    write(bulk_server, f"air,host={device} temp=2,hum=3 {T + 1}", db="new")
    assert rows(reader, "SELECT temp, hum FROM air", db="new") == [[T, 1, None], [T + 1, 2, 3]]


def test_fields_that_named_no_database_join_their_series(bulk_server, reader, device):
    write(bulk_server, f"air,host={device} a=1 {T}")
    write(bulk_server, f"air,host={device} b=2 {T}", db="home")
    assert rows(reader, "SELECT a + b FROM air", db="home") == [[T, 3]]


def test_a_metric_without_an_origin_gets_it_from_the_next_line_or_a_patch(bulk_server, reader, device):
    """An earlier release stored line protocol under the same names as this JSON, and nothing more."""
    bulk_server.post(device, {"timestamp": T, "air.temp{room=barn}": 1, "soil.wet": 5})
    assert rows(reader, "SHOW FIELD KEYS FROM readings") == [["air.temp{room=barn}", "float"], ["soil.wet", "float"]]
    write(bulk_server, f"air,host={device},room=barn temp=2 {T + 1}", db="home")
    origin = {"measurement": "soil", "field": "wet", "tags": {"bed": "3"}}
    for patch in ({"soil.wet": {"origin": origin}}, None):
        bulk_server.http.patch(device_path(device), json={"metrics": patch}).raise_for_status()
    assert rows(reader, "SELECT temp FROM air WHERE room = 'barn'", db="home") == [[T, 1], [T + 1, 2]]
    assert rows(reader, "SELECT wet, bed FROM soil", db="home") == [[T, 5, "3"]]
    assert rows(reader, "SHOW MEASUREMENTS") == [["air"], ["soil"]]


def test_two_metrics_with_one_origin_are_both_read(bulk_server, reader, device):
    bulk_server.post(device, {"timestamp": T, "old_name": 1})
    write(bulk_server, f"air,host={device} temp=2 {T + 1}")
    patch = {"metrics": {"old_name": {"origin": {"measurement": "air", "field": "temp"}}}}
    bulk_server.http.patch(device_path(device), json=patch).raise_for_status()
    assert rows(reader, "SELECT temp FROM air") == [[T, 1], [T + 1, 2]]


def test_a_devices_token_learns_nothing_of_other_devices(bulk_server, reader, device):
    write(bulk_server, f"air,host={device} t=1 {T}")
    write(bulk_server, f"air,host={device}-2,secret=x t=2,hidden=3 {T}\nsecret,host={device}-2 t=1 {T}", db="secret")
    assert rows(bulk_server.http, f"SELECT sum(t) FROM air WHERE host =~ /{device}/") == [[0, 3]]
    subjects = ["DATABASES", "MEASUREMENTS", "SERIES", "FIELD KEYS", "TAG KEYS", "TAG VALUES WITH KEY =~ /./"]
    for statement in ["SELECT * FROM /./ GROUP BY *", *(f"SHOW {subject}" for subject in subjects)]:
        answer = str(series(reader, statement))
        assert answer != "[]" and not any(word in answer for word in ("secret", "hidden", f"{device}-2")), answer


def test_a_groups_token_sees_its_devices_from_when_they_were_shared(bulk_server, device):
    def patch(device_id, **settings):
        bulk_server.http.patch(device_path(device_id), json=settings).raise_for_status()

    write(bulk_server, f'air,host={device} t=1,s="old",retired=1 {T}\nair,host={device} t=2,s="new" {T + 60}')
    write(bulk_server, f"air,host={device}-2 t=100 {T + 60}")
    token = bulk_server.http.post("/v1/tokens", json={"role": "read", "groups": [device]}).json()["token"]
    with bulk_server.client(token) as customer:
        assert rows(customer, "SHOW SERIES") == []
        patch(device, group=device, sharedFrom="2025-06-15T15:07:00Z")
        assert rows(customer, "SELECT *::field FROM air") == [[T + 60, "new", 2]]
        assert rows(customer, "SELECT sum(t) FROM air") == [[0, 2]]
        assert rows(customer, f"SELECT difference(max(t)) FROM air WHERE time = {T + 60}s GROUP BY time(1m)") == []
        patch(device, group="another")
        assert rows(customer, "SELECT t FROM air") == rows(customer, "SHOW SERIES") == []


@pytest.mark.anyio
async def test_a_moved_devices_series_return_with_their_next_value(new_backend, monkeypatch):
    monkeypatch.setattr(series_index, "_LIST_SECONDS", 0)
    async with in_process(new_backend("embedded")) as (_, http):
        await http.post("/write?precision=s", content=f"air,host=pi t=1 {T}")
        for group in ("first", "second"):
            await http.patch("/v1/devices/pi", json={"group": group})
        token = (await http.post("/v1/tokens", json={"role": "read", "groups": ["second"]})).json()["token"]

        async def values():
            answer = await http.get("/query?q=SELECT+t+FROM+air", headers={"Authorization": f"Token {token}"})
            return [row[1] for one in answer.json()["results"][0].get("series", []) for row in one["values"]]

        assert await values() == []
        await http.post("/write", content="air,host=pi t=2")
        assert await values() == [2]


def test_a_query_over_many_devices_reads_each_once(embedded, device):
    write(embedded, "\n".join(f"{device},host={device}-{n} t={n} {T + n % 7}" for n in range(250)))
    assert rows(embedded.http, f'SELECT count(t), sum(t) FROM "{device}"') == [[0, 250, sum(range(250))]]
    wide = f'SELECT mean(t) FROM "{device}" WHERE time >= {T}s AND time < {T}s + 1d GROUP BY time(1s), host'
    assert "2,000,000 values" in error(embedded.http, wide)
    assert len(rows(embedded.http, wide + " LIMIT 2 SLIMIT 3")) == 6


def test_imported_history_and_a_regular_batch_are_one_series(embedded, device, tmp_path):
    lines = [f"air,host={device},room=barn temp={n}.5 {T + n}000000000" for n in range(600)]
    (tmp_path / "export.lp").write_text("\n".join(lines[:100]))
    embedded.run("import", tmp_path / "export.lp").check_returncode()
    statement = f"SELECT count(temp), last(temp) FROM air WHERE host = '{device}' AND room = 'barn'"
    assert rows(embedded.http, statement, db="home") == [[0, 100, 99.5]]
    write(embedded, "\n".join(line.replace(" temp", " hum=1,temp") for line in lines[100:]), db="home", precision="ns")
    assert rows(embedded.http, statement + " AND (hum = 1 OR temp < 1)", db="home") == [[0, 501, 599.5]]


def test_another_replica_and_a_restored_store_know_the_series(new_backend, tmp_path):
    statement, expected = "SELECT temp, room, host FROM air", [[T, 1.5, "barn", "pi"]]
    with Server(backend := new_backend("dynalite")) as writer, Server(backend) as other:
        assert rows(other.http, statement) == []
        write(writer, f"air,host=pi,room=barn temp=1.5 {T}", db="home")
        assert wait_until(lambda: rows(other.http, statement), "the other replica", 25) == expected
        writer.run("backup", tmp_path / "backup.gz").check_returncode()
    with Server(new_backend("embedded")) as restored:
        assert rows(restored.http, statement) == []
        restored.run("restore", tmp_path / "backup.gz").check_returncode()
        assert wait_until(lambda: rows(restored.http, statement, db="home"), "the restore", 25) == expected
        assert rows(restored.http, "SHOW DATABASES") == [["home"], ["sensorday"]]


def test_values_are_valid_and_calibrated(bulk_server, reader, device):
    write(bulk_server, "\n".join(f'air,host={device} t={t},s="x" {T + n}' for n, t in enumerate([10, 85])))
    settings = {"valid": {"except": [85]}, "calibration": [{"from": "2025-01-01T00:00:00Z", "gain": 2, "offset": 1}]}
    bulk_server.http.patch(device_path(device), json={"metrics": {"air.t": settings}}).raise_for_status()
    assert rows(reader, "SELECT last(t), count(t) FROM air") == [[0, 21, 1]]
    assert rows(reader, "SELECT t, s FROM air") == [[T, 21, "x"], [T + 1, None, "x"]]


def test_expired_readings_are_left_out_and_a_groups_valid_range_holds(bulk_server, reader, device):
    now = int(time.time())
    points = {now - 3 * 86_400: 1, now - 60: 2, now - 30: 85}
    write(bulk_server, "\n".join(f'air,host={device} t={t},s="n{t}" {at}' for at, t in points.items()))
    assert rows(reader, "SELECT count(t) FROM air") == [[0, 3]]
    bulk_server.http.patch(device_path(device), json={"group": device}).raise_for_status()
    settings = {"keep": {"readings": "2d"}, "metrics": {"air.t": {"valid": {"max": 50}}}}
    bulk_server.http.patch(f"/v1/groups/{device}", json=settings).raise_for_status()
    assert rows(reader, "SELECT first(t), last(t), count(t) FROM air") == [[0, 2, 2, 1]]
    assert rows(reader, "SELECT t, s FROM air") == [[now - 60, 2, "n2"], [now - 30, None, "n85"]]
    assert rows(reader, "SELECT s FROM air WHERE t > 50") == []
