"""Channels, rules and alerts through the API of a real service. Every answer is held to the OpenAPI document."""

import time
from datetime import UTC, datetime, timedelta
from decimal import Decimal

import pytest

from tests.support.processes import wait_until
from tests.support.service import exact

WARM = {"name": "Freezer warm", "metric": "t", "above": -15}


def created(server, route, body):
    response = server.http.post(route, json=body)
    assert response.status_code == 201, response.text
    return response.json()


def alerts(client, **parameters):
    response = client.get("/v1/alerts", params=parameters)
    assert response.status_code == 200, response.text
    return exact(response)["alerts"]


def wait_for_alerts(server, count=1, **parameters):
    wait_until(lambda: len(alerts(server.http, **parameters)) >= count, "alerts", 120)
    return alerts(server.http, **parameters)


def minutes_ago(*pairs):
    now = int(time.time())
    return [{"timestamp": now - 60 * minutes, "t": value} for minutes, value in pairs]


def test_a_rule_is_read_back_patched_audited_and_deleted(bulk_server, device):
    http = bulk_server.http
    channel = created(bulk_server, "/v1/channels", {"name": "Duty", "url": "http://127.0.0.1:1/"})["id"]
    fields = WARM | {"deviceId": device, "for": "20m", "hysteresis": 1, "notify": [channel], "repeat": "1h"}
    fields |= {"escalate": {"after": "30m", "notify": [channel]}, "hours": {"from": "22:00", "to": "06:00"}}
    rule = created(bulk_server, "/v1/rules", fields)
    path = f"/v1/rules/{rule['id']}"
    assert rule.items() >= fields.items() and rule in http.get("/v1/rules").json()["rules"]
    assert http.patch(path, json=rule).json() == rule
    patched = exact(
        http.patch(path, content='{"above": -15.000000000000000001, "hours": {"to": "07:00"}, "repeat": null}')
    )
    assert (patched["above"], patched["hours"]["from"]) == (Decimal("-15.000000000000000001"), "22:00")
    assert "repeat" not in patched and patched["escalate"] == fields["escalate"]
    (own,) = (one for one in bulk_server.http.get("/v1/rules").json()["rules"] if one["id"] == rule["id"])
    assert own["hours"] == {"from": "22:00", "to": "07:00"}

    refusal = http.delete(f"/v1/channels/{channel}")
    assert refusal.status_code == 400 and "Freezer warm" in refusal.text
    assert [http.delete(one).status_code for one in (path, path, f"/v1/channels/{channel}")] == [204, 404, 204]
    entries = http.get("/v1/audit", params={"deviceId": device}).json()["entries"]
    assert [entry["action"] for entry in entries] == ["rule.delete", "rule.update", "rule.create"]


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"above": None}, "one condition"),
        ({"equals": True}, "one condition"),
        ({"metric": None}, "names no metric"),
        ({"above": "-15"}, "above"),
        ({"below": 0}, "swap"),
        ({"below": -16, "hysteresis": 1}, "never end"),
        ({"hysteresis": -1}, "negative"),
        ({"for": "20 min"}, "not a duration"),
        ({"for": "9h", "hours": {"from": "22:00", "to": "06:00"}}, "never fire"),
        ({"notify": ["nobody"]}, "no channel"),
        ({"escalate": {"after": "5m", "notify": []}}, "names nobody"),
        ({"deviceId": "a", "group": "b"}, "leave out one"),
        ({"treshold": 1}, "treshold"),
    ],
)
def test_a_rule_that_could_not_work_is_refused_with_the_reason(embedded, fields, words):
    response = embedded.http.post("/v1/rules", json=WARM | fields)
    assert (response.status_code, words in response.text) == (400, True), response.text


def test_a_preview_gives_past_alerts_page_by_page_and_stores_nothing(bulk_server, device):
    bulk_server.post(device, minutes_ago((300, -20), (290, -9), (280, -8), (270, -20), (30, -9), (20, -9), (10, -9)))
    rule = WARM | {"deviceId": device, "for": "10m"}
    first = bulk_server.http.post("/v1/rules/preview", json=rule, params={"limit": 1}).json()
    second = bulk_server.http.post("/v1/rules/preview", json=rule, params={"cursor": first["nextCursor"]}).json()
    found = [(one["state"], one["peak"]) for one in first["alerts"] + second["alerts"]]
    assert (found, second["nextCursor"]) == ([("firing", -9), ("resolved", -8)], None)
    gaps = bulk_server.http.post("/v1/rules/preview", json={"deviceId": device, "silentFor": "1h"}).json()["alerts"]
    assert [(one["kind"], one["since"]) for one in gaps] == [("silence", second["alerts"][0]["until"])]
    assert alerts(bulk_server.http, deviceId=device) == []


def test_an_operator_acknowledges_notes_and_mutes_within_its_groups_alone(bulk_server, device):
    server, http, other = bulk_server, bulk_server.http, f"{device}-other"
    for one in (device, other):
        http.patch(f"/v1/devices/{one}", json={"group": one})
        created(server, "/v1/rules", WARM | {"group": one})
        server.post(one, minutes_ago((50, -9), (40, -20), (0, -7)))
    (firing, past), (foreign, _) = wait_for_alerts(server, 2, group=device), wait_for_alerts(server, 2, group=other)
    assert (firing["state"], firing["peak"], past["late"], past["notes"]) == ("firing", -7, True, [])
    operator, reader = (
        server.client(created(server, "/v1/tokens", {"role": role, "groups": [device], "name": "Night"})["token"])
        for role in ("operator", "read")
    )
    assert alerts(reader) == [firing, past] and alerts(reader, state="resolved") == [past]
    assert alerts(reader, **{"from": firing["since"]}) == alerts(reader, state="firing") == [firing]
    cursor = reader.get("/v1/alerts", params={"limit": 1}).json()["nextCursor"]
    assert alerts(reader, cursor=cursor) == [past]
    assert [rule["above"] for rule in reader.get(f"/v1/devices/{device}/rules").json()["rules"]] == [-15]

    acknowledge, mute = f"/v1/alerts/{firing['id']}/acknowledge", f"/v1/devices/{device}/mute"
    assert [reader.post(path, json={}).status_code for path in (acknowledge, mute)] == [403, 403]
    assert operator.post(f"/v1/alerts/{foreign['id']}/acknowledge").status_code == 404
    assert operator.post(f"/v1/devices/{other}/mute", json={"for": "2h"}).status_code == 403
    assert operator.get("/v1/alerts", params={"deviceId": other}).status_code == 403
    assert [operator.get(path).status_code for path in ("/v1/rules", "/v1/channels")] == [403, 403]
    acknowledged = operator.post(acknowledge).json()["acknowledgedAt"]
    again = operator.post(acknowledge, json={"note": "Door ajar"}).json()
    assert (again["acknowledgedAt"], again["acknowledgedBy"], again["state"]) == (acknowledged, "Night", "firing")
    noted = operator.post(f"/v1/alerts/{firing['id']}/notes", json={"note": "Closed it"}).json()
    assert [(note["by"], note["text"]) for note in noted["notes"]] == [("Night", "Door ajar"), ("Night", "Closed it")]
    assert operator.post(mute, json={"for": "2h"}).json()["mutedUntil"] > acknowledged
    assert operator.delete(mute).status_code == 204

    # The other device is handed over: its past stays with its earlier owner.
    http.patch(f"/v1/devices/{other}", json={"group": device})
    wait_until(lambda: not alerts(http, deviceId=other, state="firing"), "the alert to be closed")
    assert alerts(http, deviceId=other)[0]["reason"] == "device left the rule"
    assert alerts(reader, deviceId=other) == []

    assert http.delete(f"/v1/devices/{device}").json()["done"]
    wait_until(lambda: not alerts(http, deviceId=device, state="firing"), "the alert to be closed")
    assert alerts(http, deviceId=device)[0]["reason"] == "device deleted"
    http.patch(f"/v1/devices/{device}", json={"group": device})
    assert alerts(reader) == []


def test_a_channels_url_is_in_no_answer_and_no_log_and_its_failure_shows(embedded, receiver):
    http, receiver.statuses["/SECRET"] = embedded.http, 302
    hook = created(embedded, "/v1/channels", {"name": "Hook", "url": f"{receiver.url}/SECRET"})
    push = created(embedded, "/v1/channels", {"name": "Push", "url": f"json://{receiver.address}/SECRET"})
    answers = [http.post(f"/v1/channels/{one['id']}/test").json() for one in (hook, push)]
    assert [answer["delivered"] for answer in answers] == [False, False] and "302" in answers[0]["error"]
    assert {request.path for request in receiver.requests} == {"/SECRET"}
    listed = {one["id"]: one for one in http.get("/v1/channels").json()["channels"]}
    assert (listed[hook["id"]]["url"], listed[hook["id"]]["failing"]) == ("http://127.0.0.1", True)
    metrics = http.get("/metrics").text
    assert f'sensorday_channel_failing{{channel="{hook["id"]}"}} 1.0' in metrics
    refused = [
        http.post("/v1/channels", json={"name": "x", "url": url}) for url in ("syslog://SECRET", "tgram://SECRET")
    ]
    assert [response.status_code for response in refused] == [400, 400]
    seen = [
        hook,
        push,
        answers,
        listed,
        metrics,
        http.get("/v1/audit").text,
        embedded.log,
        *(one.text for one in refused),
    ]
    assert "SECRET" not in str(seen) and hook["secret"] not in str(seen[1:])

    http.patch(f"/v1/channels/{hook['id']}", json={"url": f"{receiver.url}/mended"})
    assert http.post(f"/v1/channels/{hook['id']}/test").json() == {"delivered": True, "error": None}
    assert http.get(f"/v1/channels/{hook['id']}").json()["failing"] is False
    for channel in (hook, push):
        assert http.delete(f"/v1/channels/{channel['id']}").status_code == 204


def test_a_day_is_that_of_each_alert_s_device_and_a_preview_counts_only_devices_that_exist(bulk_server, device):
    zones = {"Pacific/Kiritimati": 0, "Pacific/Pago_Pago": -1}
    for number, zone in enumerate(zones):
        bulk_server.http.patch(f"/v1/devices/{device}-{number}", json={"timezone": zone, "group": device})
    created(bulk_server, "/v1/rules", WARM | {"group": device})
    start = datetime.now(UTC).replace(hour=0, minute=30) - timedelta(days=1)
    for number in range(2):
        readings = [{"ts": int(start.timestamp()) + 60 * n, "t": t} for n, t in enumerate((-20, -5, -20))]
        bulk_server.post(f"{device}-{number}", readings)
    wait_for_alerts(bulk_server, 2, group=device, state="resolved")
    for zone, days in zones.items():
        date = (start + timedelta(days=days)).date().isoformat()
        assert [one["timezone"] for one in alerts(bulk_server.http, group=device, date=date)] == [zone]
    assert len(alerts(bulk_server.http, group=device, date=start.date().isoformat(), tz="UTC")) == 2

    for device_id, count in ((f"{device}-0", 1), (f"{device}-9", 0)):
        assert (
            bulk_server.http.post("/v1/rules/preview", json=WARM | {"deviceId": device_id}).json()["devices"] == count
        )


def test_a_replay_is_judged_and_is_no_sign_of_life(embedded, device):
    created(embedded, "/v1/rules", WARM | {"deviceId": device})
    now = int(time.time())
    embedded.post(device, {"t": -9, "linkquality": 80, "last_seen": (now - 1800) * 1000})
    assert [one["state"] for one in wait_for_alerts(embedded, deviceId=device)] == ["firing"]
    assert embedded.get(device)["lastArrival"] is None


@pytest.mark.slow
def test_an_alarm_for_an_overdue_value_is_an_excursion_in_the_report(bulk_server, device):
    bulk_server.http.patch(f"/v1/devices/{device}", json={"reportsEvery": "1s"})
    created(bulk_server, "/v1/rules", WARM | {"deviceId": device, "for": "2s"})
    bulk_server.post(device, {"t": -5})
    (alert,) = wait_for_alerts(bulk_server, deviceId=device)
    span = {"from": alert["since"], "to": (datetime.now(UTC) + timedelta(hours=1)).isoformat()}
    metric = bulk_server.http.get("/v1/reports", params={"deviceId": device, **span}).json()["devices"][0]["metrics"][
        "t"
    ]
    assert ([(one["since"], one["peak"]) for one in metric["excursions"]], metric["earlierAlerts"]) == (
        [(alert["since"], -5)],
        [],
    )
