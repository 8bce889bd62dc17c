"""A formula is a metric like any other, wherever values are read."""

import csv
import io
import json
from decimal import Decimal

import pytest

from tests.influxql.asking import rows
from tests.support.service import Server, device_path, run_command

T = 1_709_251_200  # 2024-03-01
DAY = {"date": "2024-03-01"}
VPD = {"formula": "vpd(temperature, humidity)", "unit": "kPa", "decimals": 2}


def define(server, device, status=200, **metrics):
    settings = {name: {"formula": one} if isinstance(one, str) else one for name, one in metrics.items()}
    answer = server.http.patch(device_path(device), json={"metrics": settings})
    assert answer.status_code == status, answer.text
    return answer.json()


def floats(value):
    return float(value) if isinstance(value, Decimal) else value


def raw(server, device, name, **asked):
    """By the second since `T`."""
    series = server.get(device, "series", interval="raw", metric=name, **(asked or DAY))
    values = zip(series["time"], series["metrics"][name]["value"], strict=True)
    return {time // 1000 - T: floats(value) for time, value in values if value is not None}


def table(server, device, name, **asked):
    found, cursor = [], None
    while True:
        more = {"cursor": cursor} if cursor else {}
        page = server.get(device, "readings", metric=name, corrected="true", **DAY, **asked, **more)
        found += [floats(one["values"][name]) for one in page["readings"]]
        if not (cursor := page["nextCursor"]):
            return found


def latest(server, device, name):
    return floats(server.get(device, "latest")["values"].get(name, {}).get("value"))


def test_every_way_of_reading_has_the_same_values(server, device):
    sent = [(20, 50), (85, 50), (25.4, 60), (30.4, 40)]
    server.post(device, [{"ts": T + 60 * n, "temperature": t, "humidity": h} for n, (t, h) in enumerate(sent)])
    calibration = [{"from": T + 100, "offset": -0.4}]
    corrections = {"valid": {"except": [85]}, "calibration": calibration}
    saved = define(server, device, vpd=VPD, temperature=corrections, hpa="vpd * 10")
    server.http.patch(device_path(device), json={"group": device}).raise_for_status()
    assert (saved["metrics"]["vpd"]["types"], saved["metrics"]["vpd"]["formula"]) == (["number"], VPD["formula"])
    values = [1.17, 1.27, 2.55]
    assert raw(server, device, "vpd") == dict(zip((0, 120, 180), values, strict=True))
    assert list(raw(server, device, "hpa").values()) == [11.7, 12.7, 25.5]
    everything = server.get(device, "series", interval="1d", stats="max", **DAY)["metrics"]
    assert [floats(*everything[name]["max"]) for name in ("vpd", "temperature")] == [2.55, 30]
    assert table(server, device, "vpd", limit=1) == values
    assert table(server, device, "humidity", where="vpd:gt:1.2") == [60, 40]
    assert table(server, device, "humidity", where="vpd:missing") == [50]
    [listed] = server.http.get("/v1/devices", params={"group": device, "include": "latest"}).json()["devices"]
    assert latest(server, device, "vpd") == listed["latest"]["values"]["vpd"]["value"] == 2.55
    statement = f"SELECT {{}} FROM readings WHERE device = '{device}'"
    assert [row[1] for row in rows(server.http, statement.format("vpd"))] == values
    assert rows(server.http, statement.format("last(hpa)")) == [[T + 180, 25.5]]
    report = server.http.get("/v1/reports", params={"deviceId": device, "format": "json", **DAY}).json()
    figures = report["devices"][0]["metrics"]["vpd"]
    assert (figures["min"], figures["max"], figures["unit"]) == (1.17, 2.55, "kPa")

    def export(**asked):
        text = server.http.get(device_path(device) + "/readings", params={"format": "csv", **DAY, **asked}).text
        return list(csv.DictReader(io.StringIO(text)))

    corrected = export(corrected="true")
    assert [row["vpd"] for row in corrected] == ["1.17", "", "1.27", "2.55"]
    assert json.loads(corrected[2]["asSent"]) == {"temperature": 25.4, "hpa": None, "vpd": None}
    assert "vpd" not in export()[0]
    assert "vpd" not in server.get(device, "latest", corrected="false")["values"]
    assert "corrected=true" in server.get(device, "readings", metric="vpd", **DAY)["warnings"][0]


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["csv", "ndjson"])
def test_importing_a_corrected_export_stores_no_calculated_value(embedded, device, tmp_path, ending):
    embedded.post(device, [{"ts": T + n, "f": 70 + n} for n in range(3)])
    define(embedded, device, c="celsius(f)")
    file = tmp_path / f"out.{ending}"
    embedded.run("export", "--device", device, "--from", "2024-03-01", "--corrected", "-o", file)
    assert "21.1111" in file.read_text()
    assert embedded.run("import", file).returncode == 0
    assert [one["values"] for one in embedded.get(device, "readings", **DAY)["readings"]] == [
        {"f": 70 + n} for n in range(3)
    ]


def test_an_input_of_another_reading_counts_while_it_holds(server, device):
    """`b` comes every ten minutes from the evening before, and its probe is dead from 02:00 to 05:00 and from 06:00."""
    minutes = [one for one in range(-185, 360, 10) if not 120 < one < 300]
    server.post(device, [{"ts": T + 60 * one + 1, "b": one} for one in minutes])
    server.post(device, [{"ts": T + 60 * one, "a": 1000} for one in range(600)])
    define(server, device, total="a + b")
    found = raw(server, device, "total")
    assert (found[0], found[300], found[301], found[360]) == (995, 995, 1005, 1005)
    assert max(one for one in found if one < 300 * 60) == 145 * 60  # Three of its usual waits.
    assert (min(one for one in found if one > 200 * 60), max(found)) == (305 * 60 + 1, 385 * 60)
    assert table(server, device, "total", limit=100) == list(found.values())
    for start, end in ((7, 9), (140, 150), (200, 250), (380, 600)):
        part = raw(server, device, "total", **{"from": T + 60 * start, "to": T + 60 * end})
        assert part == {second: value for second, value in found.items() if 60 * start <= second < 60 * end}
    assert server.get(device, "latest")["values"]["total"] == {"value": 1355, "timestamp": "2024-03-01T06:25:00Z"}


def test_inputs_of_one_instant_give_one_value_and_an_amount_is_not_repeated(embedded, device):
    lines = [{"ts": T + 60 * n, name: n * factor} for n in range(3) for name, factor in (("out", 2), ("back", 1))]
    embedded.post(device, [*lines, {"ts": T + 30, "pulses": 5}, {"ts": T + 180, "out": "error", "back": 9}])
    define(embedded, device, rise="out - back", pulses={"kind": "amount"}, heat="pulses * (out + 1)")
    assert table(embedded, device, "rise") == [0, 1, 2]
    assert (raw(embedded, device, "heat"), latest(embedded, device, "heat")) == ({30: 5}, 5)


def test_a_state_that_reports_on_change_holds_for_days(embedded, device):
    embedded.post(device, [{"ts": T - 9 * 86400 + 60 * n, "on": n % 2 == 0} for n in range(5)])
    embedded.post(device, [{"ts": T + 60 * n, "watts": 40 + n} for n in range(3)])
    define(embedded, device, used="watts * on")
    assert (raw(embedded, device, "used"), latest(embedded, device, "used")) == ({0: 40, 60: 41, 120: 42}, 42)


def test_a_groups_formula_reaches_the_devices_that_have_its_inputs(embedded, device):
    members = {"": {"temperature": 20, "humidity": 50}, "-dry": {"temperature": 20}, "-own": {"vpd": 0.7}}
    for ending, values in members.items():
        embedded.post(device + ending, {"ts": T, **values})
        embedded.http.patch(device_path(device + ending), json={"group": device}).raise_for_status()

    def share(formula, name="vpd"):
        return embedded.http.patch(f"/v1/groups/{device}", json={"metrics": {name: formula and {"formula": formula}}})

    assert 'write "humidity"' in share("vpd(temperature, humdity)").json()["detail"]
    share(VPD["formula"]).raise_for_status()
    assert [latest(embedded, device + ending, "vpd") for ending in members] == [1.16914, None, 0.7]
    assert "vpd" not in embedded.get(device + "-dry")["metrics"]
    token = embedded.http.post("/v1/tokens", json={"role": "read", "groups": [device]}).json()["token"]
    with embedded.client(token) as reader:
        assert reader.get(device_path(device)).json()["metrics"]["vpd"]["inherited"] == ["formula"]
    define(embedded, device, twice="vpd * 2")
    assert "vpd → twice → vpd" in share("twice / 2").json()["detail"]
    assert "would be gone" in share(None).json()["detail"]


def test_a_move_that_would_leave_a_formula_without_values_is_refused(embedded, device):
    for ending, metrics in {"-a": {"c": "celsius(f)"}, "-b": {"c": "k - 273"}, "-c": {"c": "f", "x": "y"}}.items():
        shared = {name: {"formula": formula} for name, formula in metrics.items()}
        embedded.http.patch(f"/v1/groups/{device}{ending}", json={"metrics": shared}).raise_for_status()
    embedded.post(device, {"ts": T, "f": 212})
    embedded.http.patch(device_path(device), json={"group": device + "-a"}).raise_for_status()
    define(embedded, device, k="c + 273")
    for group, said in {device + "-b": "c → k → c", device + "-none": "would be gone", None: "would be gone"}.items():
        assert said in embedded.http.patch(device_path(device), json={"group": group}).json()["detail"]
    refused = embedded.http.post("/v1/moves", json={"group": device + "-b", "deviceIds": [device]}).json()
    assert device in refused["detail"] and "cycle" in refused["detail"]
    assert latest(embedded, device, "k") == 373
    embedded.http.patch(device_path(device), json={"group": device + "-c"}).raise_for_status()
    assert latest(embedded, device, "k") == 485


@pytest.mark.parametrize(
    ("metrics", "said"),
    [
        ({"x": "t + temprature"}, '"temprature" at character 5 is not a metric; write "temperature"'),
        ({"x": "2 * dewpoint(t, t)"}, '"dewpoint" at character 5 is not a function; write "dew_point"'),
        ({"x": "t + y", "y": "2 * x"}, '"y" at character 5 makes a cycle (x → y → x)'),
        ({"t": "celsius(t)"}, "at character 9 makes a cycle"),
        ({"t": "temperature"}, 'sends "t" itself'),
        ({"x": "note * 2"}, "is text"),
        ({"x": ""}, "ends too early"),
        ({f"x{n}": "t" for n in range(101)}, "at most 100 formulas"),
    ],
)
def test_a_faulty_formula_is_refused_with_its_place(embedded, device, metrics, said):
    embedded.post(device, {"t": 1, "temperature": 2, "note": "ok"})
    assert said in define(embedded, device, 400, **metrics)["detail"]
    assert not any("formula" in one for one in embedded.get(device)["metrics"].values())


def test_a_formula_may_come_before_its_inputs(embedded, device):
    assert define(embedded, device, vpd=VPD)["metrics"]["vpd"]["types"] == []
    assert "lacks an input" in embedded.get(device, "series", metric="vpd", **DAY)["warnings"][0]
    embedded.post(device, {"temperature": 20, "humidity": 50})
    assert latest(embedded, device, "vpd") == 1.17


def test_a_preview_shows_the_last_day_and_saves_nothing(embedded, device):
    embedded.post(device, [{"ts": T + 60 * n, "f": 32 + n % 1800} for n in range(2000)])
    preview = embedded.get(device, "formula-preview", metric="c", formula="celsius(f)", decimals=1)
    assert [floats(preview[key]) for key in ("count", "min", "max", "last")] == [1440, 0, 999.4, 110.6]
    assert (len(preview["time"]), preview["time"][-1], floats(preview["values"][-1])) == (
        288,
        (T + 60 * 1999) * 1000,
        110.6,
    )
    refused = embedded.http.get(device_path(device) + "/formula-preview", params={"metric": "c", "formula": "F"})
    assert 'write "f"' in refused.json()["detail"]
    assert list(embedded.get(device)["metrics"]) == ["f"]


def test_an_input_from_before_a_device_was_shared_does_not_count(embedded, device):
    embedded.post(device, [{"ts": T, "on": True, "old": 7}, {"ts": T + 120, "watts": 40}])
    define(embedded, device, used="watts * on", twice="old * 2")
    shared = {"group": device, "sharedFrom": "2024-03-01T00:01:00Z"}
    embedded.http.patch(device_path(device), json=shared).raise_for_status()
    token = embedded.http.post("/v1/tokens", json={"role": "read", "groups": [device]}).json()["token"]
    assert raw(embedded, device, "used") == {120: 40}
    with embedded.client(token) as reader:
        assert list(reader.get(device_path(device)).json()["metrics"]) == ["watts"]
        assert list(reader.get(device_path(device) + "/latest").json()["values"]) == ["watts"]
        assert list(reader.get(device_path(device) + "/series", params=DAY).json()["metrics"]) == ["watts"]


@pytest.mark.slow
def test_a_restored_store_has_the_formulas(new_backend, tmp_path):
    first, second = new_backend("embedded"), new_backend("embedded")
    with Server(first) as server:
        server.post("d", {"ts": T, "f": 212})
        server.http.patch("/v1/groups/g", json={"metrics": {"c": {"formula": "celsius(f)"}}}).raise_for_status()
        server.http.patch("/v1/devices/d", json={"group": "g", "metrics": {"k": {"formula": "c + 273.15"}}})
    run_command("backup", tmp_path / "file", **first.environment).check_returncode()
    run_command("restore", tmp_path / "file", **second.environment).check_returncode()
    with Server(second) as server:
        assert latest(server, "d", "k") == 373.15
