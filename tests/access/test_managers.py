"""What a manager may do for their own customer, and what they may never do."""

import uuid
from types import SimpleNamespace

import pytest

from tests.support.contract import from_now
from tests.support.people import OTHER_PASSWORD, invite, new_address, set_password, sign_in, signed_in
from tests.support.processes import wait_until
from tests.support.service import Server


@pytest.fixture(scope="module")
def firm(new_backend):
    with Server(new_backend("embedded")) as server:
        yield server


@pytest.fixture
def acme(firm):
    """A customer with a fridge and a manager, whose client is `http`. `rival` is another customer's group."""
    group, rival, fridge = (f"{name}-{uuid.uuid4().hex[:8]}" for name in ("acme", "rival", "fridge"))
    firm.http.patch(f"/v1/devices/{fridge}", json={"group": group}).raise_for_status()
    manager = signed_in(firm.http, "manager", group, name="Shop manager")
    with firm.client(manager["token"]) as http:
        yield SimpleNamespace(group=group, rival=rival, fridge=fridge, manager=manager, http=http)


def made(http, kind, **body):
    return http.post(f"/v1/{kind}", json=body).raise_for_status().json()["id"]


def test_a_manager_gains_no_rights(firm, acme):
    own, colleague = f"/v1/users/{acme.manager['id']}", signed_in(acme.http, "operator", acme.group)
    more = [{"role": "admin", "groups": None}, {"groups": None}, {"groups": [acme.group, acme.rival]}]
    for rights in more:
        new = {"email": new_address(), "name": "Other self", "role": "read"}
        assert acme.http.post("/v1/users", json=new | rights).status_code == 403
        assert acme.http.patch(f"/v1/users/{colleague['id']}", json=rights).status_code == 403
        assert acme.http.patch(own, json=rights).is_client_error
    # Nor those of a colleague, who may get more later.
    assert acme.http.post(f"/v1/users/{colleague['id']}/invitation").status_code == 403
    assert acme.http.patch(f"/v1/users/{colleague['id']}", json={"email": new_address()}).status_code == 403
    invited = invite(acme.http, "read", acme.group)
    firm.http.patch(f"/v1/users/{invited['id']}", json={"groups": None}).raise_for_status()
    assert set_password(acme.http, invited["invitation"]).status_code == 400

    brief = {"role": "manager", "groups": [acme.group], "expiresAt": from_now(hours=1)}
    with firm.client(firm.http.post("/v1/tokens", json=brief).json()["token"]) as visitor:
        assert visitor.post("/v1/users", json=new | {"groups": [acme.group]}).status_code == 403


@pytest.mark.slow
@pytest.mark.parametrize("more", [{"role": "admin", "groups": None}, {"groups": None}, {"groups": ["another"]}])
def test_an_account_that_a_manager_took_up_is_lost_to_them_when_it_gets_more_rights(firm, acme, more, tmp_path):
    taken, backup = signed_in(acme.http, "read", acme.group), tmp_path / "backup.gz"
    path = f"/v1/users/{taken['id']}"
    assert firm.http.patch(path, json={"role": "manager"}).json()["hasPassword"]
    assert firm.http.patch(path, json=more | {"role": more.get("role", "read")}).status_code == 409
    assert "role" not in more or firm.run("backup", backup).returncode == 0
    assert not firm.http.patch(path, params={"confirm": True}, json={"role": "read"} | more).json()["hasPassword"]
    assert "role" not in more or firm.run("restore", backup).returncode == 0
    with firm.client(taken["token"]) as as_taken:
        assert as_taken.get("/v1/service").status_code == sign_in(as_taken, taken["email"]).status_code == 401
    set_password(firm.http, firm.http.post(f"{path}/invitation").json()["invitation"]).raise_for_status()
    assert firm.http.patch(path, json={"role": "admin", "groups": None}).json()["hasPassword"]


def test_a_manager_learns_nothing_of_other_people(firm, acme):
    theirs = signed_in(firm.http, "operator", acme.rival)
    hidden = [theirs, invite(firm.http, "read"), invite(firm.http, "read", acme.group, acme.rival)]
    assert [one["id"] for one in acme.http.get("/v1/users").json()["users"]] == [acme.manager["id"]]
    for user in hidden:
        for method in ("GET", "PATCH", "DELETE"):
            assert acme.http.request(method, f"/v1/users/{user['id']}", json={}).status_code == 404
        assert acme.http.patch(f"/v1/groups/{acme.group}", json={"notify": [user["id"]]}).status_code == 400

    twin = invite(acme.http, "read", acme.group, email=theirs["email"])
    set_password(acme.http, twin["invitation"], OTHER_PASSWORD).raise_for_status()
    with firm.client(sign_in(acme.http, twin["email"], OTHER_PASSWORD).json()["token"]) as as_twin:
        assert as_twin.get("/v1/service").json()["groups"] == [acme.group]
    with firm.client(sign_in(acme.http, theirs["email"]).json()["token"]) as as_theirs:
        assert as_theirs.get("/v1/service").json()["groups"] == [acme.rival]

    made(firm.http, "rules", name=f"Also for {acme.rival}", silentFor="9d", notify=[twin["id"]])
    asked = acme.http.delete(f"/v1/users/{twin['id']}")
    assert asked.status_code == 409 and "a rule that an admin" in asked.text and acme.rival not in asked.text


def test_a_manager_makes_own_rules_but_touches_no_channel_and_no_rule_of_the_firm(firm, acme):
    channel = made(firm.http, "channels", name="Firm", url="http://127.0.0.1:1/hook")
    warm = {"metric": "heat", "above": 8}
    firms = made(firm.http, "rules", group=acme.group, **warm)
    for method in ("GET", "PATCH", "DELETE"):
        assert acme.http.request(method, f"/v1/rules/{firms}", json={"above": 80}).status_code == 404
    own = [made(acme.http, "rules", **warm, **one) for one in ({"group": acme.group}, {"deviceId": acme.fridge})]
    firm.http.patch(f"/v1/rules/{own[0]}", json={"above": 9}).raise_for_status()
    assert [rule["id"] for rule in acme.http.get("/v1/rules").json()["rules"]] == own
    for beyond in ({"group": None}, {"group": acme.rival}, {"groups": [acme.group, acme.rival]}):
        assert acme.http.patch(f"/v1/rules/{own[0]}", json=beyond).status_code == 403
        assert acme.http.post("/v1/rules/preview", json=warm | beyond).status_code == 403
    for calling in ({"notify": [channel]}, {"escalate": {"after": "5m", "notify": [channel]}}):
        assert acme.http.patch(f"/v1/rules/{own[0]}", json=calling).status_code == 400
    acme.http.patch(f"/v1/rules/{own[0]}", json={"notify": [acme.manager["id"]]}).raise_for_status()
    acme.http.delete(f"/v1/rules/{own[1]}").raise_for_status()

    group = f"/v1/groups/{acme.group}"
    assert acme.http.patch(group, json={"notify": [channel]}).status_code == 400
    firm.http.patch(group, json={"notify": [channel]}).raise_for_status()
    assert acme.http.patch(group, json={"notify": [acme.manager["id"]]}).json()["notify"] == [
        acme.manager["id"],
        channel,
    ]
    assert acme.http.patch(group, json={"notify": None}).json()["notify"] == [channel]


def test_a_manager_names_a_device_and_changes_nothing_that_the_record_rests_on(firm, acme):
    paths = {f"/v1/devices/{acme.fridge}": "name", f"/v1/groups/{acme.group}": "notify"}
    document = firm.http.get("/openapi.json").json()["components"]["schemas"]
    for (path, allowed), shape in zip(paths.items(), ("DevicePatch", "GroupPatch"), strict=True):
        for field in document[shape]["properties"].keys() - {allowed}:
            assert acme.http.patch(path, json={allowed: None, field: None}).status_code == 403, field
    assert acme.http.patch(f"/v1/devices/{acme.fridge}", json={"name": "Cheese"}).json()["name"] == "Cheese"
    assert acme.http.patch("/v1/devices/a-new-one", json={"name": "New"}).status_code == 403


def test_a_manager_changes_no_report_of_the_past(firm, acme):
    def report():
        span = {"group": acme.group, "from": start, "to": end}
        return firm.http.get("/v1/reports", params=span).raise_for_status().json()["devices"]

    start, end = from_now(hours=-3), from_now(hours=-1)
    firm.post(acme.fridge, [{"timestamp": from_now(minutes=-10 * n), "heat": n % 9} for n in range(1, 20)])
    made(firm.http, "rules", group=acme.group, metric="heat", above=7)
    firms = made(firm.http, "notes", deviceId=acme.fridge, at=from_now(hours=-2), text="Door left open")
    before = report()
    assert "Door left open" in str(before) and before[0]["metrics"]["heat"]["excursions"]
    made(acme.http, "rules", group=acme.group, metric="heat", below=2)
    for method in ("PATCH", "DELETE"):
        assert acme.http.request(method, f"/v1/notes/{firms}", json={"text": "All well"}).status_code == 403
    assert report() == before
    own = made(acme.http, "notes", deviceId=acme.fridge, text="Seal replaced")
    assert [note.get("mayChange") for note in acme.http.get("/v1/notes").json()["notes"]] == [True, None]
    acme.http.delete(f"/v1/notes/{own}").raise_for_status()


def test_a_managers_rule_sees_nothing_from_before_a_move_and_acts_carry_the_managers_name(firm, acme, device):
    firm.http.patch(f"/v1/devices/{device}", json={"group": acme.rival}).raise_for_status()
    firm.post(device, {"heat": 777})
    firm.http.patch(f"/v1/devices/{device}", json={"group": acme.group}).raise_for_status()
    rule = {"deviceId": device, "metric": "heat", "above": 8}
    assert [alert["peak"] for alert in firm.http.post("/v1/rules/preview", json=rule).json()["alerts"]] == [777]
    assert acme.http.post("/v1/rules/preview", json=rule).json()["alerts"] == []
    made(acme.http, "rules", **rule)
    firm.post(device, {"heat": 9})
    wait_until(lambda: acme.http.get("/v1/alerts").json()["alerts"], "the alert")
    [alert] = acme.http.get("/v1/alerts").json()["alerts"]
    alert = acme.http.post(f"/v1/alerts/{alert['id']}/acknowledge", json={"note": "Door shut"}).json()
    assert (alert["peak"], alert["acknowledgedBy"], alert["notes"][0]["by"]) == (9, "Shop manager", "Shop manager")
