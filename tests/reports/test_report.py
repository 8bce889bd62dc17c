"""What a report holds, who may have it, and its formats."""

import csv
import io
import json
from datetime import UTC
from random import Random

import numpy as np
import pytest
from msgspec.structs import replace

from sensorday.alerts.rules.model import Limit, Rule
from sensorday.core.devices import Metric
from sensorday.core.numbers import Scaled
from sensorday.core.times import EARLIEST, HOUR
from sensorday.fleet.membership import Membership
from sensorday.query.meaning.held import Held
from sensorday.reports.figures import mean_kinetic_temperature
from sensorday.reports.periods import periods_of
from tests.support.contract import at, from_now, picture
from tests.support.processes import wait_until
from tests.support.service import device_path

DAY = {"date": "2024-03-01"}


def patch(server, device, **settings):
    server.http.patch(device_path(device), json=settings).raise_for_status()


def report(http, status=200, **parameters):
    answer = http.get("/v1/reports", params=parameters)
    assert answer.status_code == status, answer.text
    return answer.json() if parameters.get("format") is None else answer.content.decode("utf-8-sig")


def records(http, record, **parameters):
    rows = csv.DictReader(io.StringIO(report(http, format="csv", **parameters)))
    return [row for row in rows if row["record"] == record]


def hourly(*values):
    return [at(f"{hour:02}:00:00", t=value) for hour, value in enumerate(values)]


@pytest.fixture
def add_rule(bulk_server):
    made = []

    def add(**rule):
        made.append(bulk_server.http.post("/v1/rules", json={"metric": "t"} | rule).raise_for_status().json()["id"])
        return f"/v1/rules/{made[-1]}"

    yield add
    for rule_id in made:
        bulk_server.http.delete(f"/v1/rules/{rule_id}")


@pytest.fixture
def site(bulk_server, device, add_rule):
    """A group named like its freezer, which is warm at 02:00 and silent from 05:00, and a device with no data."""
    patch(bulk_server, device, group=device, name="=Freezer <b>", metrics={"t": {"unit": "°C"}})
    patch(bulk_server, f"{device}-idle", group=device)
    bulk_server.post(device, hourly(-20, -19, -9.5, -20, -21, -20))
    add_rule(name="Warm", group=device, above=-15)
    return device


def test_a_group_has_its_devices_with_and_without_data(bulk_server, site):
    freezer, idle = report(bulk_server.http, group=site, **DAY)["devices"]
    metric = freezer["metrics"]["t"]
    assert [(one["since"], one["seconds"], one["peak"]) for one in metric["excursions"]] == [
        ("2024-03-01T02:00:00Z", 3600, -9.5)
    ]
    assert [(gap["since"], gap["until"]) for gap in metric["gaps"]] == [
        ("2024-03-01T06:00:00Z", "2024-03-02T00:00:00Z")
    ]
    assert (idle["deviceId"], idle["readings"], idle["metrics"]) == (f"{site}-idle", 0, {})


def test_a_probe_that_mostly_fails_has_gaps_and_is_not_within_limits_meanwhile(bulk_server, device, add_rule):
    patch(bulk_server, device, metrics={"t": {"valid": {"min": -60}}})
    bulk_server.post(device, hourly(*[-18, *[-127] * 5] * 4))
    add_rule(deviceId=device, above=-15)
    metric = report(bulk_server.http, deviceId=device, **DAY)["devices"][0]["metrics"]["t"]
    assert [gap["seconds"] for gap in metric["gaps"]] == [6 * 3600] * 4
    assert metric["timeInLimits"] == {"withinSeconds": 0, "outsideSeconds": 0, "unknownSeconds": 86400, "percent": None}


def test_a_move_changes_the_limits_from_then_on(bulk_server, site, add_rule):
    add_rule(name="Own", deviceId=site, above=50)
    add_rule(name="Fridge", group=f"{site}/fridges", below=2, above=8)
    patch(bulk_server, site, group=f"{site}/fridges", sharedFrom=None)
    patch(bulk_server, site, sharedFrom=from_now())
    bulk_server.post(site, {"t": 5})
    metric = report(bulk_server.http, deviceId=site, **{"from": "2024-03-01"})["devices"][0]["metrics"]["t"]
    assert [(one["ruleName"], one["peak"]) for one in metric["excursions"]] == [("Warm", -9.5)]
    warm, own, fridge = metric["limits"]
    assert (warm["endedBy"], warm["until"]) == ("device left the rule", fridge["since"])
    assert (own["since"], own["until"]) == (warm["since"], fridge["until"])

    token = bulk_server.http.post("/v1/tokens", json={"role": "read", "groups": [f"{site}/fridges"]}).json()["token"]
    with bulk_server.client(token) as customer:
        seen = report(customer, deviceId=site, **{"from": "2024-03-01"})["devices"][0]["metrics"]["t"]
    assert [one["ruleName"] for one in seen["limits"]] == ["Own", "Fridge"]


def test_the_page_and_the_csv_keep_text_as_text(bulk_server, site):
    page = report(bulk_server.http, group=site, format="html", **DAY)
    assert "=Freezer &lt;b&gt;" in page and "Freezer <b>" not in page
    assert all(text in page for text in ("No data", "-9.5 °C", "at most -15 °C", "Signature", "<svg"))
    assert not any(text in page for text in ("<script", "<link", "src=", "http://", "https://"))
    rows = list(csv.DictReader(io.StringIO(report(bulk_server.http, group=site, format="csv", **DAY))))
    by_record = {row["record"]: row for row in rows}
    day = by_record["day"]
    assert (day["name"], day["date"], day["min"], day["max"]) == ("'=Freezer <b>", "2024-03-01", "-21", "-9.5")
    assert (by_record["excursion"]["value"], by_record["no data"]["deviceId"]) == ("-9.5", f"{site}-idle")


def test_a_change_of_limit_applies_from_its_moment_and_notes_come_with_their_excursion(bulk_server, device, add_rule):
    http, start = bulk_server.http, from_now(hours=-1)
    rule = add_rule(deviceId=device, above=8)
    bulk_server.post(device, {"timestamp": from_now(seconds=-30), "t": 9})

    def alerts():
        return http.get("/v1/alerts", params={"deviceId": device}).json()["alerts"]

    wait_until(alerts, "the alert")
    http.post(f"/v1/alerts/{alerts()[0]['id']}/acknowledge", json={"note": "door was open"}).raise_for_status()
    http.patch(rule, json={"name": "Renamed"}).raise_for_status()
    http.patch(rule, json={"above": 10}).raise_for_status()
    bulk_server.post(device, {"t": 9.5})

    def metric():
        return report(http, deviceId=device, **{"from": start})["devices"][0]["metrics"]["t"]

    first, second = metric()["limits"]
    assert (first["condition"]["above"], first["endedBy"], second["condition"]["above"]) == (8, "rule changed", 10)
    [excursion] = metric()["excursions"]
    assert excursion["until"] == first["until"] == second["since"]
    assert (excursion["peak"], [note["text"] for note in excursion["notes"]]) == (9, ["door was open"])
    assert "door was open" in report(http, deviceId=device, format="html", **{"from": start})
    [row] = records(http, "acknowledgement", deviceId=device, **{"from": start})
    assert (row["by"], excursion["acknowledgedBy"]) == ("admin", "admin")
    audit = http.get("/v1/audit", params={"deviceId": device}).json()["entries"]
    assert [one["detail"]["note"] for one in audit if one["action"] == "alert.acknowledge"] == ["door was open"]

    patch(bulk_server, device, metrics={"t": {"valid": {"except": [9]}}})
    assert (metric()["excursions"], [one["peak"] for one in metric()["earlierAlerts"]]) == ([], [9])


def test_a_deleted_rule_judges_only_its_own_time_and_its_alert_is_kept_whole(bulk_server, device, add_rule):
    http, start = bulk_server.http, from_now(hours=-3)
    bulk_server.post(device, [{"ts": from_now(hours=-2), "t": 1}, {"ts": from_now(hours=-1), "t": 20}])
    rule = add_rule(deviceId=device, above=8)
    bulk_server.post(device, {"t": 9})
    wait_until(lambda: http.get("/v1/alerts", params={"deviceId": device}).json()["alerts"], "the alert")

    def peaks():
        metric = report(http, deviceId=device, **{"from": start})["devices"][0]["metrics"]["t"]
        return [[one["peak"] for one in metric[part]] for part in ("excursions", "earlierAlerts")]

    assert peaks() == [[20], []]
    http.delete(rule).raise_for_status()
    assert peaks() == [[9], [20]]


def test_a_later_change_leaves_an_earlier_report_alone(bulk_server, device, add_rule):
    bulk_server.post(device, hourly(1, 9, 1))
    rule = add_rule(name="Warm", deviceId=device, above=8)
    before = report(bulk_server.http, deviceId=device, **DAY)["devices"]
    bulk_server.http.patch(rule, json={"above": 20}).raise_for_status()
    assert report(bulk_server.http, deviceId=device, **DAY)["devices"] == before
    assert len(before[0]["metrics"]["t"]["excursions"]) == 1


@pytest.mark.parametrize("slip", [{"above": 80}, {"metric": "tt"}, {"for": "15h"}, {"above": None, "below": -8}])
def test_a_slip_that_is_corrected_at_once_judges_nothing(bulk_server, device, add_rule, slip):
    bulk_server.post(device, hourly(1, 9, 1))
    right = {"metric": "t", "above": 8, "for": "0s"}
    bulk_server.http.patch(add_rule(deviceId=device, **right | slip), json=right).raise_for_status()
    metric = report(bulk_server.http, deviceId=device, **DAY)["devices"][0]["metrics"]["t"]
    assert [one["condition"]["above"] for one in metric["limits"]] == [8]
    assert [one["peak"] for one in metric["excursions"]] == [9]


def test_a_limit_that_is_tightened_later_applies_from_then():
    first = Rule("r", "Warm", Limit("t", Scaled(80, 0)), created_us=HOUR, changed_us=HOUR)
    later = replace(first, condition=Limit("t", Scaled(8, 0)), changed_us=2 * HOUR)
    periods = periods_of([first, later], "d", [Membership(None)], UTC)
    assert [(one.condition, one.start_us) for one in periods] == [
        (first.condition, EARLIEST),
        (later.condition, 2 * HOUR),
    ]


@pytest.mark.parametrize("seed", range(20))
def test_no_change_of_a_rule_alters_the_time_since_it_was_made(seed):
    rng, versions = Random(seed), [Rule("r", "Warm", Limit("t", Scaled(8, 0)), created_us=HOUR, changed_us=HOUR)]
    for step in range(6):
        limit = Limit(rng.choice("tu"), Scaled(rng.randrange(20), 0))
        changed_us = versions[-1].changed_us + rng.randrange(1, HOUR // 2)
        versions.append(replace(versions[-1], condition=limit, changed_us=changed_us, deleted=step == 5))
        periods = periods_of(versions, "d", [Membership(None)], UTC)
        for rule in versions[:6]:
            assert [one.condition for one in periods if one.start_us <= rule.changed_us < one.end_us] == [
                rule.condition
            ]


@pytest.mark.parametrize(
    ("value", "printed"), [(8.05, "8.1"), (8.25, "8.3"), (-8.25, "-8.3"), (8.004, "8.004"), (7.96, "8.0")]
)
def test_the_page_rounds_halves_away_from_zero_and_never_across_a_limit(embedded, device, value, printed):
    patch(embedded, device, metrics={"t": {"decimals": 1}})
    embedded.post(device, hourly(value))
    rule = embedded.http.post("/v1/rules", json={"deviceId": device, "metric": "t", "above": 8}).json()["id"]
    assert f"<dt>Maximum<dd>{printed}</div>" in report(embedded.http, deviceId=device, format="html", **DAY)
    embedded.http.delete(f"/v1/rules/{rule}")


def test_mutes_are_listed_for_as_long_as_they_lasted(bulk_server, device):
    http, mute, span = bulk_server.http, device_path(device) + "/mute", {"from": from_now(hours=-1)}
    bulk_server.post(device, {"t": 1})
    http.post(mute, json={"for": "2h"}).raise_for_status()
    http.delete(mute).raise_for_status()
    until = http.post(mute, json={"for": "3h"}).json()["mutedUntil"]
    ended, running = report(http, deviceId=device, **span)["devices"][0]["mutes"]
    assert ended["since"] < ended["until"] < running["since"] < running["until"] == until
    assert [row["by"] for row in records(http, "mute", deviceId=device, **span)] == ["admin", "admin"]
    assert "Mutes" in report(http, deviceId=device, format="html", **span)
    assert report(http, deviceId=device, **DAY)["devices"][0]["mutes"] == []


def test_an_undone_import_is_no_deletion_of_the_record(bulk_server, device, tmp_path):
    (file := tmp_path / "log.csv").write_text("time,t\n2024-03-01T01:00:00Z,1\n2024-03-01T02:00:00Z,2\n")
    assert bulk_server.run("import", file, "--device", device).returncode == 0
    bulk_server.post(device, hourly(1))
    undone = bulk_server.http.get("/v1/imports").json()["imports"][0]["id"]
    assert bulk_server.http.delete(f"/v1/imports/{undone}/readings").json()["done"]
    [deletion] = report(bulk_server.http, deviceId=device, **DAY)["devices"][0]["deletions"]
    assert (deletion["kind"], deletion["count"]) == ("undone", 2)
    page = report(bulk_server.http, deviceId=device, format="html", **DAY)
    assert "2 readings of an import, which was undone by admin" in page and "(deletions)" not in page


def test_states_and_hours(bulk_server, device, add_rule):
    rows = [("00:00:00", True, "ok", 9), ("01:00:00", False, "fault", 9), ("02:00:00", False, "ok", 1)]
    bulk_server.post(device, [at(time, door=door, mode=mode, t=t) for time, door, mode, t in rows])
    add_rule(deviceId=device, metric="door", equals=True)
    add_rule(deviceId=device, metric="mode", equals="fault")
    add_rule(deviceId=device, above=8, hours={"from": "00:30", "to": "06:00"})
    metrics = report(bulk_server.http, deviceId=device, **DAY)["devices"][0]["metrics"]
    assert {name: [(one["since"][11:16], one["peak"]) for one in metrics[name]["excursions"]] for name in metrics} == {
        "door": [("00:00", True)],
        "mode": [("01:00", "fault")],
        "t": [("01:00", 9)],
    }
    assert (metrics["door"]["gaps"], metrics["t"]["timeInLimits"]["outsideSeconds"]) == ([], 5400)
    assert "not fault" in report(bulk_server.http, deviceId=device, format="html", **DAY)
    assert list(report(bulk_server.http, deviceId=device, metric="t", **DAY)["devices"][0]["metrics"]) == ["t"]


def test_deletions_are_listed_in_the_range_that_they_took_from(bulk_server, site):
    span = {"from": "2024-03-01T02:00:00Z", "to": "2024-03-01T03:00:00Z"}
    bulk_server.http.delete(device_path(site) + "/readings", params=span).raise_for_status()
    bulk_server.http.post(device_path(site) + "/images?timestamp=2024-03-01T09:00:00Z", content=picture())
    assert bulk_server.http.delete(device_path(site) + "/readings", params=DAY | {"only": "images"}).json()["deleted"]
    [deletion] = report(bulk_server.http, deviceId=site, **DAY)["devices"][0]["deletions"]
    assert (deletion["from"], deletion["to"], deletion["count"]) == (*span.values(), 1)
    assert "1 reading deleted" in report(bulk_server.http, deviceId=site, format="html", **DAY)
    assert report(bulk_server.http, deviceId=site, date="2024-03-02")["devices"][0]["deletions"] == []


def test_expired_readings_are_not_passed_over(bulk_server, site):
    patch(bulk_server, site, keep={"readings": "30d"})

    def freezer():
        return report(bulk_server.http, deviceId=site, **DAY)["devices"][0]

    assert (freezer()["readings"], freezer()["keptFrom"] > from_now(days=-31)) == (0, True)
    page = report(bulk_server.http, deviceId=site, format="html", **DAY)
    assert "past the age" in page and "none deleted" not in page
    wait_until(lambda: [(one["kind"], one["count"]) for one in freezer()["deletions"]] == [("expired", 6)], "expiry")


def test_whoever_gets_a_deleted_devices_id_learns_nothing_of_it(bulk_server, site):
    bulk_server.http.delete(device_path(site) + "/readings", params={"from": "2024-03-01T05:00:00Z"})
    bulk_server.http.delete(device_path(site)).raise_for_status()
    bulk_server.post(site, hourly(1))
    own = bulk_server.client(bulk_server.new_token("read", site))
    assert report(own, deviceId=site, **DAY)["devices"][0]["deletions"] == []
    assert [one["count"] for one in report(bulk_server.http, deviceId=site, **DAY)["devices"][0]["deletions"]] == [1, 5]


def test_nor_of_its_rules_and_mutes(bulk_server, device):
    admin, recently = bulk_server.http, {"deviceId": device, "from": from_now(hours=-1)}
    bulk_server.post(device, {"t": 1})
    admin.post("/v1/rules", json={"name": "Acme", "deviceId": device, "metric": "t", "above": 8}).raise_for_status()
    admin.post(device_path(device) + "/mute", json={"for": "2h"}).raise_for_status()
    admin.delete(device_path(device)).raise_for_status()
    bulk_server.post(device, {"t": 2})
    for client, count in ((bulk_server.client(bulk_server.new_token("read", device)), 0), (admin, 1)):
        [found] = report(client, **recently)["devices"]
        limits = [one for one in found["metrics"]["t"]["limits"] if one["ruleName"] == "Acme"]
        assert (len(limits), len(found["mutes"])) == (count, count)


def test_a_groups_devices_come_in_natural_order(bulk_server, device):
    ids = [f"{device}-{number}" for number in (1, 2, 11, 101)]
    for one in ids:
        patch(bulk_server, one, group=device)
    assert [one["deviceId"] for one in report(bulk_server.http, group=device, **DAY)["devices"]] == ids


def test_a_customer_gets_their_group_from_when_it_was_shared(bulk_server, site):
    admin = bulk_server.http
    customer = bulk_server.client(admin.post("/v1/tokens", json={"role": "read", "groups": [site]}).json()["token"])
    for start, end in (("00:00", "01:00"), ("01:00", "01:30"), ("02:30", "03:30")):
        span = {"from": f"2024-03-01T{start}:00Z", "to": f"2024-03-01T{end}:00Z"}
        admin.delete(device_path(site) + "/readings", params=span).raise_for_status()
    calibration = [{"from": "2024-01-01T00:00:00Z", "offset": 1, "note": "for the last tenant"}]
    patch(bulk_server, site, sharedFrom="2024-03-01T03:00:00Z", metrics={"t": {"calibration": calibration}})

    freezer = report(customer, group=site, **DAY)["devices"][0]
    assert (freezer["range"]["from"], freezer["readings"]) == ("2024-03-01T03:00:00Z", 2)
    assert (freezer["metrics"]["t"]["excursions"], freezer["metrics"]["t"]["max"]) == ([], -19)
    assert [(one["from"], one["count"], one["by"]) for one in freezer["deletions"]] == [
        ("2024-03-01T03:00:00Z", None, None)
    ]
    assert "tenant" not in json.dumps(freezer)
    assert report(customer, deviceId=site, date="2024-02-01")["devices"][0]["readings"] == 0
    report(customer, 403, group="another", **DAY)
    report(customer, 403, deviceId="another", **DAY)
    own = bulk_server.client(bulk_server.new_token("read", site))
    assert len(report(own, deviceId=site, **DAY)["devices"]) == 1
    report(own, 403, group=site, **DAY)


def test_refusals_name_the_remedy(bulk_server, site):
    http = bulk_server.http
    assert "either group= or deviceId=" in report(http, 400, **DAY)["detail"]
    assert "either group= or deviceId=" in report(http, 400, group=site, deviceId=site)["detail"]
    assert "no device is in the group" in report(http, 404, group=site + "x")["detail"]
    assert "shorter range" in report(http, 400, group=site, **{"from": "1940-01-01"})["detail"]
    assert "No data" in report(http, group=site, month="2200-01", format="html")


@pytest.mark.slow
def test_the_command_chooses_the_format_by_the_ending(bulk_server, site, tmp_path):
    for ending, start in (("html", "<!doctype"), ("csv", "deviceId,"), ("json", '{"group"')):
        file = tmp_path / f"march.{ending}"
        assert bulk_server.run("report", "--group", site, "--month", "2024-03", "-o", file).returncode == 0
        assert file.read_text("utf-8-sig").lstrip().startswith(start)
    assert "give one range" in bulk_server.run("report", "--group", site).stderr


@pytest.mark.parametrize(
    ("name", "unit", "values", "expected"),
    [
        ("t", "°C", [20, 30], 26.26),
        ("t", "degF", [68, 86], 79.27),
        ("t", "K", [4, 4], 4),
        ("air.temp", None, [20, 30], 26.26),
        ("attempts", None, [20, 30], None),
        ("temperature", "%", [20, 30], None),
        ("t", "°C", [-999, 30], None),
    ],
)
def test_mean_kinetic_temperature_is_for_temperatures_in_their_unit(name, unit, values, expected):
    held = Held(np.arange(3), np.array(values), 0, np.ones(2, bool))
    found = mean_kinetic_temperature(lambda: held, Metric(name, frozenset("0"), unit))
    assert (found and round(found, 2)) == expected
