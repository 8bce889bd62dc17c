"""Reports of uneven sensors, meters and winds, and what a report leads with."""

import csv
import json
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

import pytest

from tests.reports.test_report import DAY, add_rule, hourly, patch, records, report  # noqa: F401

START = int(datetime(2024, 3, 1, tzinfo=UTC).timestamp())
MONTH = {"month": "2024-03"}

pytestmark = pytest.mark.usefixtures("add_rule")


def metrics_of(server, device, **span):
    return report(server.http, deviceId=device, **span)["devices"][0]["metrics"]


def test_an_hour_of_quick_readings_weighs_an_hour(bulk_server, device, add_rule):  # noqa: F811
    warm = [{"ts": START + 23 * 3600 + 60 * minute, "t": 10} for minute in range(60)]
    bulk_server.post(device, [*hourly(*[4] * 23), *warm])
    add_rule(deviceId=device, above=8)
    metric = metrics_of(bulk_server, device, **DAY)["t"]
    assert (metric["mean"], round(metric["timeInLimits"]["percent"], 1), metric["gaps"]) == (4.25, 95.8, [])


def test_a_slower_rhythm_is_no_gap_and_hides_no_excursion(bulk_server, device, add_rule):  # noqa: F811
    times = [*range(0, 20 * 86400, 300), *range(20 * 86400, 31 * 86400, 1800)]
    bulk_server.post(device, [{"ts": START + at, "t": 12 if 0 <= at - 25 * 86400 < 43200 else 4} for at in times])
    add_rule(deviceId=device, above=8)
    metric = metrics_of(bulk_server, device, **MONTH)["t"]
    assert (metric["timeInLimits"]["outsideSeconds"], metric["gaps"]) == (43200, [])
    assert [one["seconds"] for one in metric["excursions"]] == [43200]


def test_meters_have_their_use_and_winds_go_round(bulk_server, device):
    kinds = {"kwh": {"kind": "counter", "unit": "kWh"}, "wind": {"kind": "direction"}}
    patch(bulk_server, device, metrics=kinds, primary=["kwh", "wind", "on"])
    meter = [5000.1, 5010.1, 2, 7]
    rows = [{"kwh": kwh, "wind": (350, 10)[n % 2], "on": n < 1, "battery": 3} for n, kwh in enumerate(meter)]
    bulk_server.post(device, [{"ts": START + 43200 * n} | row for n, row in enumerate(rows)])
    two_days = {"from": "2024-03-01", "to": "2024-03-02"}
    metrics = metrics_of(bulk_server, device, **two_days)
    assert [(name, one["primary"]) for name, one in metrics.items()] == [
        *((name, True) for name in ("kwh", "wind", "on")),
        ("battery", False),
    ]
    assert (metrics["kwh"]["total"], [day["total"] for day in metrics["kwh"]["days"]]) == (17, [10, 7])
    assert (metrics["wind"]["mean"], metrics["on"]["total"], "total" in metrics["battery"]) == (0, 43200, False)
    days = records(bulk_server.http, "day", deviceId=device, metric="kwh", **two_days)
    assert [(row["total"], row["totalUnit"]) for row in days] == [("10", "kWh"), ("7", "kWh")]
    page = report(bulk_server.http, deviceId=device, format="html", **two_days)
    assert "<dt>Total<dd>17 kWh</div>" in page and "<dt>Total<dd>12 h true</div>" in page and "5010" not in page
    assert page.count("<svg") == 3 and "<td>battery" in page


def test_a_defrost_is_excused_and_a_warning_is_not_what_the_report_leads_with(bulk_server, device, add_rule):  # noqa: F811
    rows = [{"t": 12 if 6 <= n < 10 else 4, "defrost": n in (6, 7), "battery": 2 + (n < 100)} for n in range(144)]
    bulk_server.post(device, [{"ts": START + 600 * n} | row for n, row in enumerate(rows)])
    add_rule(deviceId=device, metric="battery", below=2.5, severity="warning")
    add_rule(deviceId=device, above=8, unless={"metric": "defrost", "equals": True, "grace": "20m"})
    metrics = metrics_of(bulk_server, device, **DAY)
    assert [(name, one["primary"]) for name, one in metrics.items()][:2] == [("t", True), ("battery", False)]
    time = metrics["t"]["timeInLimits"]
    assert (time["excusedSeconds"], time["percent"], metrics["t"]["excursions"]) == (2400, 100, [])
    assert [one["severity"] for one in metrics["battery"]["excursions"]] == ["warning"]
    page = report(bulk_server.http, deviceId=device, format="html", **DAY)
    assert all(text in page for text in ("<dt>Excused<dd>40 min", "excused while defrost is true", "1 warning"))


def test_notes_and_swaps_are_printed_and_formulas_are_metrics(bulk_server, device):
    http, noon = bulk_server.http, "2024-03-01T12:00:00Z"
    patch(bulk_server, device, group=device, metrics={"f": {"formula": "fahrenheit(t)", "unit": "°F"}})
    patch(bulk_server, f"{device}-idle", group=device)
    bulk_server.post(device, hourly(*[10] * 24)[:12])
    http.post(f"/v1/devices/{device}/loggers", json={"loggerId": f"{device}-L9", "from": noon}).raise_for_status()
    bulk_server.post(f"{device}-L9", hourly(*[20] * 24)[12:])
    for note in ({"deviceId": device, "text": "Seal <replaced>"}, {"group": device, "text": "=Power cut"}):
        http.post("/v1/notes", json=note | {"at": noon}).raise_for_status()
    fridge, _ = report(http, group=device, **DAY)["devices"]
    assert (fridge["swaps"], fridge["metrics"]["f"]["mean"]) == ([{"at": noon, "loggerId": f"{device}-L9"}], 59)
    assert fridge["metrics"]["t"]["gaps"] == []
    page = report(http, group=device, format="html", **DAY)
    assert [page.count(text) for text in ("Seal &lt;replaced&gt;", "=Power cut", "L9 took over")] == [1, 1, 1]
    assert {row["note"] for row in records(http, "note", group=device, **DAY)} == {"Seal <replaced>", "'=Power cut"}


def test_last_month_is_the_one_before_in_the_devices_zone(bulk_server, device):
    patch(bulk_server, device, timezone="Pacific/Kiritimati")
    first = datetime.now(ZoneInfo("Pacific/Kiritimati")).replace(day=1, hour=0, minute=0, second=0, microsecond=0)
    done = bulk_server.run("report", "--device", device, "--month", "last", "--format", "json")
    assert datetime.fromisoformat(json.loads(done.stdout)["range"]["to"]) == first


def test_chart_download_board_and_report_agree_on_a_dead_logger_and_false_highs(bulk_server, device):
    http, steps = bulk_server.http, [*range(72), *range(144, 288)]
    patch(bulk_server, device, group=device, metrics={"kwh": {"kind": "counter"}})
    first = int(datetime.now(UTC).timestamp()) - 288 * 300
    rows = [{"ts": first + 300 * n, "kwh": {30: 65535, 31: 70000}.get(n, 5000 + n)} for n in steps]
    bulk_server.post(device, [*rows, {"ts": first + 3601, "door": True}, {"ts": first + 50_401, "door": False}])
    span, right = {"from": 1000 * first}, {"door": 71 * 300 - 3601 + 7201, "kwh": 287}
    chart = bulk_server.get(device, "series", stats="total", interval="1h", **span)["metrics"]
    text = http.get(f"/v1/devices/{device}/series", params=span | {"stats": "total", "format": "csv"}).content
    lines = list(csv.DictReader(text.decode("utf-8-sig").splitlines()))
    tiles = [{"deviceId": device, "metric": name, "show": "total", "last": "48h"} for name in right]
    board = http.post("/v1/boards", json={"name": device, "group": device, "tiles": tiles}).json()["id"]
    assert [tile["value"] for tile in http.get(f"/v1/boards/{board}/data").json()["tiles"]] == [*right.values()]
    http.delete(f"/v1/boards/{board}")
    for name, metric in metrics_of(bulk_server, device, **span).items():
        downloaded = sum(float(line[f"{name}.total"] or 0) for line in lines)
        assert sum(filter(None, chart[name]["total"])) == downloaded == metric["total"] == right[name]
        assert metric["gaps"][-1]["seconds"] == 73 * 300
