"""Settings that devices inherit, moving devices, and finding them."""

from decimal import Decimal

import pytest

from tests.support.processes import wait_until
from tests.support.service import device_path, exact


def patch(server, path, body):
    response = server.http.patch(path, **{"content" if isinstance(body, str) else "json": body})
    assert response.status_code == 200, response.text
    return exact(response)


def found(server, **query):
    ids, cursor = [], {}
    while True:
        page = server.http.get("/v1/devices", params=query | cursor).json()
        ids += [one["deviceId"] for one in page["devices"]]
        if page["nextCursor"] is None:
            assert page["total"] == len(ids)
            return ids
        cursor = {"cursor": page["nextCursor"]}


def test_a_device_takes_what_it_lacks_from_its_group(server, device):
    group, path = f"/v1/groups/{device}/cold room", device_path(device)
    shared = {"t": {"unit": "°C", "decimals": 1, "valid": {"min": -60, "except": [85]}}, "unsent": {"unit": "V"}}
    patch(server, group, {"timezone": "asia/tokyo", "keep": {"readings": "800d", "pictures": "30d"}, "metrics": shared})
    server.post(device, {"t": 1})
    own = {"group": f"{device}/cold room", "keep": {"pictures": "forever"}, "metrics": {"t": {"decimals": 0}}}
    shown = patch(server, path, own)
    assert shown["effective"] == {
        "timezone": {"value": "Asia/Tokyo", "source": "group"},
        "keepReadings": {"value": "800d", "source": "group"},
        "keepPictures": {"value": "forever", "source": "device"},
    }
    assert shown["metrics"] == {"t": shared["t"] | {"decimals": 0, "types": ["number"], "inherited": ["unit", "valid"]}}
    assert server.get(device, "readings")["range"]["timezone"] == "Asia/Tokyo"

    assert patch(server, group, {"keep": {"readings": None}, "timezone": None})["keep"] == {"pictures": "30d"}
    shown = patch(server, path, {"keep": None, "metrics": {"t": {"valid": {}}}})
    assert shown["effective"] == {"keepPictures": {"value": "30d", "source": "group"}}
    assert shown["metrics"]["t"]["valid"] == {}
    assert patch(server, path, {"group": None, "metrics": None})["metrics"]["t"]["unit"] is None


def test_a_change_of_the_group_applies_to_the_very_next_reading(server, device):
    patch(server, device_path(device), {"group": device})
    server.post(device, {"ts": "2024-03-01 09:00", "build": "1.10"}, 422)
    patch(server, f"/v1/groups/{device}", {"timezone": "+09:00", "metrics": {"build": {"text": True}}})
    server.post(device, {"ts": "2024-03-01 09:00", "build": "1.10"})
    assert server.get(device, "latest")["values"] == {"build": {"value": "1.10", "timestamp": "2024-03-01T00:00:00Z"}}


def test_numbers_in_settings_keep_every_digit_and_a_range_merges(server, device):
    wide = "0.12345678901234567890123456789012345678"
    entries = f'[{{"from": "2026-03-01T09:00+09:00", "gain": {wide}}}, {{"from": "2025-01-01T00:00Z", "offset": 1e-2}}]'
    patch(
        server, device_path(device), f'{{"metrics": {{"t": {{"valid": {{"min": {wide}}}, "calibration": {entries}}}}}}}'
    )
    metric = patch(server, device_path(device), {"metrics": {"t": {"valid": {"max": 100}}}})["metrics"]["t"]
    assert metric["valid"] == {"min": Decimal(wide), "max": 100}
    assert metric["calibration"] == [
        {"from": "2025-01-01T00:00:00Z", "gain": 1, "offset": Decimal("0.01")},
        {"from": "2026-03-01T00:00:00Z", "gain": Decimal(wide), "offset": 0},
    ]
    assert server.http.patch(device_path(device), json={"metrics": {"t": {"valid": {"max": 0}}}}).status_code == 400


@pytest.mark.parametrize("kind", ["devices", "groups"])
@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ('{"reportsEvery": "5 minutes"}', "not a duration"),
        ('{"reportsEvery": "forever"}', "not a duration"),
        ('{"reportsEvery": 300}', "reportsEvery"),
        ('{"keep": {"readings": "0d"}}', "out of range"),
        ('{"keep": "30d"}', "keep"),
        ('{"metrics": {"t": {"valid": {"min": 2, "max": 1}}}}', "swap them"),
        ('{"metrics": {"t": {"valid": {"min": "2"}}}}', "without quotes"),
        ('{"metrics": {"t": {"valid": {"min": true}}}}', "a number"),
        ('{"metrics": {"t": {"valid": {"min": 1e99}}}}', "outside the size"),
        ('{"metrics": {"t": {"valid": {"min": 1e99999999999999999999}}}}', "body"),
        ('{"metrics": {"t": {"calibration": [{"offset": 1}]}}}', "calibration"),
        ('{"metrics": {"t": {"calibration": [{"from": "2026-03-01T00:00Z", "gain": 0}]}}}', "calibration"),
        ('{"metrics": {"t": {"calibration": [{"from": 1772323200}, {"from": "2026-03-01T00:00Z"}]}}}', "calibration"),
        ("{", "body"),
    ],
)
def test_a_wrong_setting_changes_nothing(embedded, device, kind, body, cause):
    response = embedded.http.patch(f"/v1/{kind}/{device}", content=body)
    assert (response.status_code, cause in response.json()["detail"]) == (400, True), response.text
    assert device not in embedded.http.get("/v1/groups").text + embedded.http.get(f"/v1/devices?q={device}").text


def test_many_devices_move_at_once_or_not_at_all(bulk_server, device):
    server, ids = bulk_server, [f"{device}-{n:03}" for n in range(120)]
    server.http.post("/v1/readings", json=[{"deviceId": one, "t": 1} for one in ids]).raise_for_status()

    def move(device_ids, group, **more):
        return server.http.post("/v1/moves", json={"deviceIds": device_ids, "group": group, **more})

    assert (move([*ids, device], device).status_code, found(server, group=device)) == (404, [])
    assert (move(ids[:100], device).json(), move(ids, device).json()) == ({"moved": 100}, {"moved": 20})
    assert (found(server, group=device), server.get(ids[0])["sharedFrom"]) == (ids, None)
    move(ids[:1], device + "/b")
    move(ids[1:2], device + "/b", sharedFrom=None)
    assert [server.get(one)["sharedFrom"] is None for one in ids[:2]] == [False, True]
    move(ids[2:4], None)
    assert found(server, q=device, ungrouped=True) == ids[2:4]


def test_a_search_finds_part_of_an_id_or_a_name_in_any_case(server, device):
    names = {"a": "Riverside  Pump", "b": "STRASSE cafe\u0301", "c-pump": None, "d": "apple 100%"}
    for suffix, name in names.items():
        patch(server, device_path(f"{device}-{suffix}"), {"name": name, "group": device})

    def suffixes(**query):
        return [one.removeprefix(f"{device}-") for one in found(server, group=device, limit=1, **query)]

    for text, expected in {" riverside p": ["a"], "PUMP": ["a", "c-pump"], "straße café": ["b"], "%": ["d"]}.items():
        assert suffixes(q=text) == expected
    assert (suffixes(sort="name"), suffixes(sort="name", order="desc", q="pump")) == (
        ["d", "c-pump", "a", "b"],
        ["a", "c-pump"],
    )


def test_a_search_takes_words_in_any_order_and_without_accents(embedded, device):
    for suffix, name in {"x": "Riverside Pump", "y": "Kühlraum Łódź", "z": "Søndre pump"}.items():
        patch(embedded, device_path(f"{device}-{suffix}"), {"name": name, "group": device})
    cases = {"pump riverside": "x", "kuhlraum": "y", "LODZ kühl": "y", "sondre": "z", "-z pump": "z", "pump lodz": ""}
    assert {text: "".join(one[-1] for one in found(embedded, group=device, q=text)) for text in cases} == cases


def test_numbers_in_names_and_ids_are_in_order_across_pages(embedded, device):
    names = {"1": "Zone 101", "2": "Éclair", "11": "zone 011", "101": "Zone 2"}
    for suffix, name in names.items():
        patch(embedded, device_path(f"{device}-{suffix}"), {"name": name, "group": device})
    orders = {"name": "2 101 11 1", "naturalId": "1 2 11 101", "id": "1 101 11 2"}
    for sort, suffixes in orders.items():
        assert found(embedded, group=device, sort=sort, limit=1) == [f"{device}-{one}" for one in suffixes.split()]


@pytest.mark.slow
def test_stopped_and_muted_devices_are_counted_and_found_beside_an_alarm(bulk_server, device):
    server, (dead, warm, quiet) = bulk_server, [f"{device}-{name}" for name in ("pump-dead", "pump-warm", "quiet")]
    rule = {"name": "Warm", "group": device, "metric": "t", "above": 8}
    for one in (dead, warm, quiet):
        patch(server, device_path(one), {"group": device, "reportsEvery": "1d" if one == warm else "1s"})
    rule_id = server.http.post("/v1/rules", json=rule).raise_for_status().json()["id"]
    server.http.post(
        "/v1/readings", json=[{"deviceId": one, "t": 1 if one == quiet else 9} for one in (dead, warm, quiet)]
    )
    server.http.post(f"{device_path(warm)}/mute", json={"for": "1h"}).raise_for_status()
    wait_until(lambda: found(server, group=device, status="alarm") == [dead, warm], "the alarms")
    wait_until(lambda: found(server, group=device, silent=True) == [dead, quiet], "the silences")
    assert found(server, group=device, status="silent") == [quiet]
    assert found(server, group=device, muted=True) == found(server, group=device, silent=False) == [warm]
    page = server.http.get("/v1/devices", params={"group": device, "q": "pump", "silent": True}).json()
    assert [(one["status"], one["silent"]) for one in page["devices"]] == [("alarm", True)]
    assert page["counts"] == {"devices": 2, "status": {"alarm": 2}, "silent": 1, "muted": 1}
    counts = {"devices": 3, "status": {"alarm": 2, "silent": 1}, "silent": 2, "muted": 1}
    assert {"group": device, **counts} in server.http.get("/v1/groups").json()["groups"]
    server.http.delete(f"/v1/rules/{rule_id}").raise_for_status()


def test_statuses_are_counted_and_filtered_and_a_rejected_device_is_listed(bulk_server, device):
    server, (ok, waiting, silent, rejected) = bulk_server, [f"{device}-{n}" for n in range(4)]
    for one in (ok, waiting, silent):
        patch(server, device_path(one), {"group": device, "reportsEvery": "1s" if one == silent else "1d"})
    server.http.post("/v1/readings", json=[{"deviceId": one, "t": 1} for one in (ok, silent)])
    server.post(rejected, {"ts": 42, "t": 1}, 422)
    wait_until(lambda: found(server, q=device, status="silent") == [silent], "the silence")
    for status, one in {"ok": ok, "waiting": waiting, "problem": rejected}.items():
        assert found(server, q=device, status=status, include="latest") == [one]
    totals = server.http.get("/v1/groups").json()
    counts = {"devices": 3, "status": {"silent": 1, "waiting": 1, "ok": 1}, "silent": 1, "muted": 0}
    assert {"group": device, **counts} in totals["groups"]
    assert totals["fleet"]["devices"] == server.http.get("/v1/devices?limit=1").json()["total"]
    server.http.delete(device_path(rejected)).raise_for_status()
    assert found(server, q=device, sort="lastSeen")[0] == waiting and found(server, q=rejected) == []


def test_a_second_move_to_the_same_group_shares_the_history(server, device):
    server.post(device, {"timestamp": "2024-03-01T10:00:00Z", "t": 1})
    server.http.patch(f"/v1/devices/{device}", json={"group": f"{device}/a"})
    move = {"deviceIds": [device], "group": f"{device}/b"}
    customer = server.client(
        server.http.post("/v1/tokens", json={"role": "read", "groups": [move["group"]]}).json()["token"]
    )
    for body, moved, seen in ((move, 1, 0), (move, 0, 0), (move | {"sharedFrom": None}, 0, 1)):
        assert server.http.post("/v1/moves", json=body).json() == {"moved": moved}
        assert len(customer.get(f"/v1/devices/{device}/readings?date=2024-03-01").json()["readings"]) == seen


def test_no_group_differs_from_another_only_in_case(server, device):
    group, alike = f"{device}/North", f"{device}/north"
    server.http.patch(f"/v1/devices/{device}", json={"group": group}).raise_for_status()
    server.http.patch(f"/v1/devices/{device}-2", json={}).raise_for_status()
    for method, path, body in (
        ("PATCH", f"devices/{device}-2", {"group": alike}),
        ("PATCH", f"groups/{alike}", {"timezone": "UTC"}),
        ("POST", "moves", {"deviceIds": [f"{device}-2"], "group": alike}),
        ("POST", "tokens", {"role": "write", "groups": [alike]}),
        ("POST", "rules", {"silentFor": "1d", "group": alike}),
    ):
        answer = server.http.request(method, f"/v1/{path}", json=body)
        assert answer.status_code == 400 and f'the group "{group}"' in answer.json()["detail"]

    # With all its devices, a group may change its spelling.
    server.http.patch(f"/v1/devices/{device}", json={"group": alike}).raise_for_status()
    assert server.http.patch(f"/v1/devices/{device}-2", json={"group": group}).status_code == 400
