"""Users, from their invitation to their removal, through the API and the command."""

import pytest

from tests.alerts.receivers import Mailbox
from tests.support.people import (
    OTHER_PASSWORD,
    PASSWORD,
    code_of,
    invite,
    new_address,
    set_password,
    sign_in,
    signed_in,
)
from tests.support.processes import wait_until
from tests.support.service import Server, run_command


def status_with(server, token):
    with server.client(token) as client:
        return client.get("/v1/service").status_code


def test_from_an_invitation_to_a_removal(bulk_server, device):
    server, admin, group = bulk_server, bulk_server.http, f"{device}-site"
    admin.patch(f"/v1/devices/{device}", json={"group": group}).raise_for_status()
    user = invite(admin, "read", group, email=f" {new_address().upper()} ")
    assert (user["email"].islower(), user["hasPassword"], user["mailed"]) == (True, False, False)
    assert admin.post("/v1/users", json={"email": user["email"], "name": "Twin", "role": "read"}).status_code == 400
    with server.client() as stranger:
        assert sign_in(stranger, user["email"], "").status_code == 401
        assert set_password(stranger, user["invitation"]).status_code == 204
        assert set_password(stranger, user["invitation"], OTHER_PASSWORD).status_code == 400
        first, second, third = (sign_in(stranger, user["email"].upper()).json()["token"] for _ in range(3))
    with server.client(first) as own:
        assert own.get("/v1/service").json()["user"]["id"] == user["id"]
        assert own.post(f"/v1/devices/{device}/mute", json={"for": "1h"}).status_code == 403
        admin.patch(f"/v1/users/{user['id']}", json={"role": "operator"}).raise_for_status()
        own.post(f"/v1/devices/{device}/mute", json={"for": "1h"}).raise_for_status()

        sessions = own.get("/v1/sessions").json()["sessions"]
        assert [one["current"] for one in sessions] == [False, False, True]
        own.delete(f"/v1/sessions/{sessions[0]['id']}").raise_for_status()
        assert (status_with(server, second), status_with(server, third)) == (200, 401)

        for current, status in ((OTHER_PASSWORD, 403), (PASSWORD, 204)):
            changed = own.post("/v1/password-changes", json={"current": current, "password": OTHER_PASSWORD})
            assert changed.status_code == status
        assert (status_with(server, first), status_with(server, second)) == (200, 401)
        assert [sign_in(own, user["email"], one).status_code for one in (PASSWORD, OTHER_PASSWORD)] == [401, 201]

        admin.delete(f"/v1/users/{user['id']}").raise_for_status()
        assert status_with(server, first) == sign_in(own, user["email"], OTHER_PASSWORD).status_code == 401
    assert admin.get(f"/v1/users/{user['id']}").status_code == 404
    log = admin.get("/v1/audit", params={"group": group})
    entries = [(one["action"], one["token"], one["tokenName"]) for one in log.json()["entries"]]
    assert {(action, user["id"], "Night duty") for action in ("device.mute", "user.password")} < {*entries}
    assert {(f"user.{verb}", "admin", None) for verb in ("create", "update", "delete")} < {*entries}
    for secret in (PASSWORD, first, code_of(user["invitation"]), "argon2"):
        assert secret not in log.text + server.log


def test_which_passwords_will_do(embedded):
    user = invite(embedded.http, "read", email="refrigeration.department@example.com")
    for weak in ("moss ferry elm", "passwordpassword", "a" * 40, "1234567890123456", user["email"], PASSWORD * 11):
        assert set_password(embedded.http, user["invitation"], weak).status_code == 400, weak
    long = f"caf\u00e9 🧊 {PASSWORD * 9} "
    assert set_password(embedded.http, user["invitation"], long).status_code == 204
    assert sign_in(embedded.http, user["email"], long.replace("\u00e9", "e\u0301")).status_code == 201
    assert sign_in(embedded.http, user["email"], long.strip()).status_code == 401


@pytest.mark.parametrize(
    "wrong",
    [
        {"email": "a@example.com, b@example.com"},
        {"email": "a@example.com\r\nBcc: b@example.com"},
        {"email": "Duty <a@example.com>"},
        {"role": "write"},
        {"role": "manager"},
        {"role": "admin", "groups": ["acme"]},
        {"groups": []},
    ],
)
def test_a_user_who_cannot_be_is_refused(embedded, wrong):
    body = {"email": new_address(), "name": "Night duty", "role": "read"} | wrong
    assert embedded.http.post("/v1/users", json=body).status_code == 400


def test_links_and_tokens_go_with_the_rights_of_the_user_who_made_them(embedded, device):
    admin, sites = embedded.http, [f"{device}-north", f"{device}-south"]
    user = signed_in(admin, "admin")
    path, made = f"/v1/users/{user['id']}", {}
    for site in sites:
        admin.patch(f"/v1/devices/{site}", json={"group": site}).raise_for_status()
    manager = embedded.client(admin.post("/v1/tokens", json={"role": "manager", "groups": sites}).json()["token"])
    with embedded.client(user["token"]) as own:
        for name, site, maker in [
            (sites[0], sites[0], manager),
            (sites[1], sites[1], manager),
            ("firm", sites[1], own),
        ]:
            board = maker.post("/v1/boards", json={"name": name, "group": site}).json()["id"]
            made[name] = own.post(f"/v1/boards/{board}/links", json={"name": name}).json()
        for role, groups in [("admin", None), ("read", sites), ("write", None)]:
            made[role] = own.post("/v1/tokens", json={"role": role, "name": role, "groups": groups}).json()
    for name, maker, role in [("child", "admin", "admin"), ("grandchild", "child", "read")]:
        with embedded.client(made[maker]["token"]) as script:
            made[name] = script.post("/v1/tokens", json={"role": role, "name": name}).json()
            made[f"{name}'s link"] = script.post(f"/v1/boards/{board}/links", json={"name": f"{name}'s link"}).json()
    with embedded.client(made["child"]["token"]) as script:
        invited = [invite(script, "read", *groups) for groups in (sites[:1], sites[1:], [])]
    made["another's"] = admin.post(f"/v1/boards/{board}/links").json()

    def working():
        def works(one):
            route = f"/v1/boards/{one['board']}/data" if "board" in one else "/v1/service"
            return admin.get(route, headers={"Authorization": f"Bearer {one['token']}"}).status_code == 200

        return {name for name, one in made.items() if works(one)}

    def open_invitations():
        codes = (code_of(one["invitation"]) for one in invited)
        return sum(admin.post("/v1/password-links", json={"code": code}).is_success for code in codes)

    admin.patch(path, json={"name": "Renamed"}).raise_for_status()
    by_tokens = {"child", "grandchild", "child's link", "grandchild's link"}
    # What only an admin could make goes first, so a manager who removes the user neither sees nor revokes it.
    for by, method, body, lost, invitations in [
        (admin, "PATCH", {"role": "manager", "groups": sites}, {"admin", "read", "firm", *by_tokens}, 2),
        (manager, "PATCH", {"groups": sites[1:]}, {sites[0]}, 1),
        (manager, "DELETE", None, {sites[1]}, 0),
    ]:
        before, asked = working(), by.request(method, path, json=body)
        assert asked.status_code == 409 and working() == before
        assert {name for name in made if f'"{name}"' in asked.json()["detail"]} == lost
        by.request(method, path, json=body, params={"confirm": True}).raise_for_status()
        assert (working(), open_invitations()) == (before - lost, invitations)
    assert working() == {"write", "another's"}


def test_a_repeat_makes_one_user_and_none_who_was_removed(embedded):
    asked = {"json": {"email": new_address(), "name": "Duty", "role": "read"}, "headers": {"Idempotency-Key": "once"}}
    first, second = (embedded.http.post("/v1/users", **asked).raise_for_status().json() for _ in range(2))
    assert first["id"] == second["id"]
    assert [set_password(embedded.http, one["invitation"]).status_code for one in (first, second)] == [400, 204]
    assert embedded.http.post("/v1/users", **asked).status_code == 400
    embedded.http.delete(f"/v1/users/{first['id']}").raise_for_status()
    assert embedded.http.post("/v1/users", **asked).is_client_error


def test_a_link_tells_its_address_until_it_is_used(embedded):
    user = invite(embedded.http, "read")
    with embedded.client() as stranger:

        def check(code):
            return stranger.post("/v1/password-links", json={"code": code})

        code = code_of(user["invitation"])
        assert check(code).json() == {"email": user["email"]}
        assert set_password(stranger, user["invitation"]).status_code == 204
        assert [check(one).status_code for one in (code, code[:-1], "", "é\0")] == [400] * 4


def test_a_stranger_learns_nothing_of_an_address_and_cannot_keep_its_user_out(embedded):
    user, browser = invite(embedded.http, "operator"), "a key that only this browser has"
    set_password(embedded.http, user["invitation"], browser=browser).raise_for_status()

    def answers(email):
        tries = [sign_in(stranger, email, f"guess {n}", browser=f"{n:22}") for n in range(12)]
        tries.append(stranger.post("/v1/password-resets", json={"email": email}))
        return [(one.status_code, one.text, one.headers.get("Retry-After")) for one in tries]

    with embedded.client() as stranger:
        assert (real := answers(user["email"])) == answers(new_address())
        assert [status for status, _, _ in real] == [*[401] * 10, 429, 429, 202]
        assert sign_in(stranger, user["email"]).status_code == 429
        assert sign_in(stranger, user["email"], browser=browser).status_code == 201


def test_links_are_mailed_with_the_services_own_address(new_backend):
    def link_in(place):
        wait_until(lambda: len(mailbox.messages) > place, "the mail")
        assert mailbox.messages[place]["To"] == user["email"]
        [link] = [word for word in mailbox.messages[place].get_body("plain").get_content().split() if "#" in word]
        assert link.startswith(f"{server.url}/#invitation=")
        return link

    with Mailbox() as mailbox:
        mail = {"SENSORDAY_SMTP_URL": f"smtp://127.0.0.1:{mailbox.port}", "SENSORDAY_MAIL_FROM": "alarms@example.com"}
        with Server(new_backend("embedded"), **mail) as server:
            server.http.headers.update({"Host": "elsewhere.example", "X-Forwarded-Host": "elsewhere.example"})
            user = invite(server.http, "read")
            set_password(server.http, link_in(0)).raise_for_status()
            assert user["mailed"] and set_password(server.http, user["invitation"]).status_code == 400
            token = sign_in(server.http, user["email"]).json()["token"]
            for email in (new_address(), user["email"], user["email"]):
                answer = server.http.post("/v1/password-resets", json={"email": email})
                assert (answer.status_code, answer.json()) == (202, {"sendsMail": True})
            reset = link_in(1)
            assert status_with(server, token) == 200
            assert set_password(server.http, reset, OTHER_PASSWORD).status_code == 204
            assert status_with(server, token) == sign_in(server.http, user["email"]).status_code == 401
            wait_until(lambda: len(mailbox.messages) == 3, "the notice")
            assert "was changed" in mailbox.messages[2]["Subject"]


def test_a_restore_brings_back_no_removed_user_old_password_or_session(new_backend, tmp_path):
    old, new, target = tmp_path / "old.gz", tmp_path / "new.gz", new_backend("dynalite")

    def assert_as_last_left(server):
        assert [one["role"] for one in server.http.get("/v1/users").json()["users"]] == ["read", "read"]
        assert sign_in(server.http, left["email"]).status_code == 401
        assert [sign_in(server.http, kept["email"], one).status_code for one in (PASSWORD, OTHER_PASSWORD)] == [
            401,
            201,
        ]
        assert {status_with(server, one) for one in (left["token"], kept["token"], first, second)} == {401}
        assert set_password(server.http, invited["invitation"]).status_code == 400

    with Server(new_backend("embedded")) as server:
        admin = server.http
        left, kept, invited = signed_in(admin, "admin"), signed_in(admin, "admin"), invite(admin, "read")
        script, _ = (admin.post("/v1/tokens", json={"role": one, "name": "Script"}).json() for one in ("read", "write"))
        with server.client(left["token"]) as own:
            first = own.post("/v1/tokens", json={"role": "admin"}).json()["token"]
        with server.client(first) as own:
            second = own.post("/v1/tokens", json={"role": "read"}).json()["token"]
        assert server.run("backup", old).returncode == 0
        admin.delete(f"/v1/users/{left['id']}", params={"confirm": True}).raise_for_status()
        admin.patch(f"/v1/users/{kept['id']}", json={"role": "read"}).raise_for_status()
        for user in (invited, kept):
            link = admin.post(f"/v1/users/{user['id']}/invitation").json()["invitation"]
        set_password(admin, link, OTHER_PASSWORD).raise_for_status()
        restored = server.run("restore", old)
        assert restored.returncode == 0 and "cannot know" not in restored.stderr
        assert_as_last_left(server)
        assert server.run("backup", new).returncode == 0
    said = run_command("restore", old, "--tokens", **target.environment).stderr
    assert f"user {left['email']} (admin, no password)" in said and "--passwords restores them" in said
    assert f"token {script['id']} (read) Script" in said and "(write)" not in said
    with Mailbox() as mailbox:
        mail = {"SENSORDAY_SMTP_URL": f"smtp://127.0.0.1:{mailbox.port}", "SENSORDAY_MAIL_FROM": "alarms@example.com"}
        with Server(target, **mail) as server:
            assert [one["hasPassword"] for one in server.http.get("/v1/users").json()["users"]] == [False] * 3
            assert sign_in(server.http, left["email"]).status_code == 401
            server.http.post("/v1/password-resets", json={"email": left["email"]}).raise_for_status()
            server.http.post(f"/v1/users/{kept['id']}/invitation").raise_for_status()
            wait_until(lambda: mailbox.messages, "the invitation")
            assert status_with(server, second) == 200
            asked = server.http.delete(f"/v1/users/{left['id']}")
            assert asked.json()["detail"].count("revoke the token") == 2
        assert [one["To"] for one in mailbox.messages] == [kept["email"]]
    for file in (old, new, old):
        assert run_command("restore", file, "--passwords", **target.environment).returncode == 0
    with Server(target) as server:
        assert_as_last_left(server)


@pytest.mark.slow
def test_the_command_adds_resets_and_removes(embedded, device):
    email = new_address()
    added = embedded.run("user", "add", email, "--role", "manager", "--group", device)
    set_password(embedded.http, added.stdout.strip()).raise_for_status()
    set_password(embedded.http, embedded.run("user", "reset", email).stdout.strip(), OTHER_PASSWORD).raise_for_status()
    assert sign_in(embedded.http, email, OTHER_PASSWORD).status_code == 201
    [line] = [line.split() for line in embedded.run("user", "list").stdout.splitlines() if email in line]
    assert line[1:5] == [email, "manager", device, "set"]

    rule = {"name": "Fridge warm", "deviceId": device, "metric": "t", "above": 8, "notify": [line[0]]}
    rule_id = embedded.http.post("/v1/rules", json=rule).raise_for_status().json()["id"]
    asked = embedded.run("user", "remove", email)
    assert asked.returncode == 1 and 'the rule "Fridge warm"' in asked.stderr and "add --confirm" in asked.stderr
    assert embedded.run("user", "remove", email, "--confirm").returncode == 0
    assert embedded.http.get(f"/v1/users/{line[0]}").status_code == 404
    embedded.http.delete(f"/v1/rules/{rule_id}").raise_for_status()
