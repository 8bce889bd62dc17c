"""A policy with groups, hours and `unless`, through the API."""

import re

import pytest

from sensorday.core.times import HOUR, MINUTE, parse_time
from tests.alerts.test_routes import created

UNLESS = {"metric": "defrost", "equals": True, "grace": "20m"}
CLOSED = [{"days": ["sat", "sun"]}, {"from": "18:00", "to": "06:00"}]
FRIDGE = {"name": "Fridge", "metric": "t", "above": 8, "for": "15m", "unless": UNLESS, "hours": CLOSED}
FRIDAY = parse_time("2024-03-01T00:00+01:00")


def ms(hours):
    return (FRIDAY + round(hours * HOUR)) // 1000


def test_preview_report_and_chart_agree_on_hours_and_defrosts(server, device):
    def reading(minute):
        is_warm = any(start <= minute / 60 < end for start, end in ((12, 14), (19, 19.75), (22, 25)))
        is_defrosting = any(start <= minute / 60 < end for start, end in ((19, 19.5), (22, 48)))
        return {"ts": (FRIDAY + minute * MINUTE) // 1000, "t": 12 if is_warm else 4, "defrost": is_defrosting}

    http, days = server.http, {"from": "2024-03-01", "to": "2024-03-02", "tz": "Europe/Berlin"}
    settings = {"group": device, "name": "Dairy", "timezone": "Europe/Berlin"}
    http.patch(f"/v1/devices/{device}", json=settings).raise_for_status()
    server.post(device, [reading(minute) for minute in range(0, 48 * 60, 5)])
    asked = FRIDGE | {"groups": [f"{device}-other", device], "ignoreSilence": True}
    rule = created(server, "/v1/rules", asked)
    assert rule.items() >= (asked | {"unless": UNLESS | {"atMost": "2h"}, "severity": "alarm"}).items()

    (previewed,) = http.post("/v1/rules/preview", params=days, json=rule).json()["alerts"]
    (reported,) = http.get("/v1/reports", params=days | {"deviceId": device}).json()["devices"]
    for found in (previewed, *reported["metrics"]["t"]["excursions"]):
        assert (found["since"], found["until"]) == ("2024-03-01T23:00:00Z", "2024-03-02T00:00:00Z")
    assert len(reported["metrics"]["t"]["excursions"]) == 1
    (limit,) = http.get(f"/v1/devices/{device}/limits", params=days).json()["limits"]
    assert limit["spans"] == [[ms(0), ms(6)], [ms(18), ms(48)]]
    assert limit["excused"] == [[ms(19), ms(19 + 50 / 60)], [ms(22), ms(24)]]
    assert reported["metrics"]["t"]["limits"][0]["spans"] == limit["spans"]
    shown = {"deviceId": device, "from": "2024-02-29T23:00:00Z", "to": "2024-03-02T23:00:00Z", "tz": "Asia/Tokyo"}
    (elsewhere,) = http.get("/v1/reports", params=shown).json()["devices"]
    assert elsewhere["metrics"]["t"]["timeInLimits"] == reported["metrics"]["t"]["timeInLimits"]
    page = http.get("/v1/reports", params=shown | {"format": "html"}).text
    drawn = re.search('class="limits" d="(.*?)"', page)[1]
    assert re.findall(r"M(\S+) .*?H([\d.]+)", drawn) == [("52.0", "134.5"), ("299.5", "712.0")]

    change = {"deviceId": device, "groups": None, "above": 9, "hours": None, "unless": {"atMost": "1h"}}
    changed = http.patch(f"/v1/rules/{rule['id']}", json=change | {"severity": "warning"}).json()
    assert (changed["unless"], changed["severity"]) == (UNLESS | {"atMost": "1h"}, "warning")
    assert [one["deviceName"] for one in http.get("/v1/rules").json()["rules"] if one["id"] == rule["id"]] == ["Dairy"]
    since = http.get(f"/v1/devices/{device}/limits", params={"from": "2024-03-01", "to": "2100-01-01"}).json()
    assert [one["above"] for one in since["limits"]] == [9]
    old, new = http.get(f"/v1/devices/{device}/limits", params={"from": "2024-03-01"}).json()["limits"]
    changed_ms = parse_time(changed["changedAt"]) // 1000
    assert (old["above"], new["above"], new["spans"][0][0]) == (8, 9, changed_ms) and old["spans"][-1][1] <= changed_ms

    for scope in ({"deviceId": None, "group": device}, {"groups": [device]}, {"group": device}):
        patched = http.patch(f"/v1/rules/{rule['id']}", json=scope).json()
        assert [patched.get(name) for name in ("group", "groups")] == [scope.get("group"), scope.get("groups")]
    http.delete(f"/v1/rules/{rule['id']}").raise_for_status()


@pytest.mark.parametrize(
    ("fields", "words"),
    [
        ({"groups": []}, '"groups" is wrong'),
        ({"groups": ["a"], "group": "b"}, "leave that out"),
        ({"severity": "critical"}, "'alarm' or 'warning'"),
        ({"hours": []}, '"hours" is wrong'),
        ({"hours": [{}]}, '"from" and "to", or "days"'),
        ({"hours": [{"days": ["saturday"]}]}, "'sat'"),
        ({"hours": "night"}, "give a window such as"),
        ({"for": "3d"}, "never fire"),
        ({"unless": {"metric": "defrost"}}, '"unless.equals" is missing'),
        ({"unless": UNLESS | {"metric": "t"}}, "name the flag"),
        ({"unless": UNLESS | {"grace": "2h"}}, "make atMost longer"),
        ({"unless": UNLESS | {"atMost": "31d"}}, "over 30 days"),
        ({"above": None, "for": None, "silentFor": "1h"}, "silent device"),
        ({"above": None, "for": None, "unless": None, "silentFor": "1h", "ignoreSilence": True}, "leave it out"),
    ],
)
def test_a_policy_that_cannot_work_is_refused(embedded, fields, words):
    refusal = embedded.http.post("/v1/rules", json=FRIDGE | fields)
    assert refusal.status_code == 400 and words in refusal.json()["detail"]
