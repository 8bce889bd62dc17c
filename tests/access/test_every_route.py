"""Walks every route of the OpenAPI document with each kind of token."""

import base64
import re
from contextlib import closing
from urllib.parse import unquote

import httpx
import pytest

from tests.access.routes import ANYONE, NOBODY, ROUTES, USER
from tests.access.world import ABSENT, SECRETS, ZENITHS_DAY, add_managed, populate, write_note
from tests.support.contract import from_now
from tests.support.people import signed_in
from tests.support.processes import wait_until
from tests.support.service import Server

SCOPES = {"fleet": {}, "groups": {"groups": ["acme/north", "acme/south"]}, "device": {"deviceId": "acme-1"}}
MAY = {"write": {"write"}, "read": {"read"}, "operator": {"read", "operator"}}
MAY["manager"] = {*MAY["operator"], "manager"}


class World:
    def __init__(self, server):
        self.server = server
        self.own, self.moved, self.foreign = populate(server)
        self.http = server.client()

    def token(self, role, **fields):
        return self.server.http.post("/v1/tokens", json={"role": role, **fields}).raise_for_status().json()

    def secret(self, role, scope):
        """A manager is a user, and the others are tokens."""
        if role == "manager":
            return signed_in(self.server.http, role, *SCOPES[scope]["groups"])["token"]
        return self.token(role, **SCOPES[scope])["token"]

    def answers(self, name, secret, target):
        """To each of the route's requests, and to the later pages of a list."""
        route, (method, template) = ROUTES[name], name.split()
        path = template.format(
            deviceId=target.device,
            loggerId=target.device,
            group=target.group,
            linkId=target.link,
            dataId=target.reading,
            id=route.id(target),
            token=secret or "none",
            folder="00",
            name="0.jpg",
        )
        headers = {"Authorization": f"Bearer {secret}"} if secret else {}
        for request in route.requests(target):
            options = {"params": request.pop("query", None), "headers": headers, **request}
            sent = self.http.build_request(method, path, **options)
            answer = self.opening(sent) if name == "GET /v1/events" else self.http.send(sent)
            if name == "DELETE /v1/notes/{id}":
                write_note(self.server, self.own.device, self.own.group)
            if (method, route.role, answer.status_code) == ("DELETE", "manager", 204):
                vars(target).update(add_managed(self.server, target.group))
            yield answer
            while cursor := re.search(r'"nextCursor":"([^"]+)"', answer.text):
                yield (answer := self.http.get(sent.url.copy_set_param("cursor", cursor[1]), headers=headers))

    def opening(self, request):
        """A stream has no end. tests/api/test_events.py tries what it goes on to tell."""
        with closing(self.http.send(request, stream=True)) as answer:
            return httpx.Response(answer.status_code, content=answer.read() if answer.is_error else b"")

    def zeniths_state(self):
        device = self.foreign.device
        paths = [f"devices/{device}{route}" for route in ("/readings?from=2024-01-01&format=csv", "/problems")]
        paths += [
            f"alerts?deviceId={device}",
            f"imports?deviceId={device}",
            "groups/zenith-site",
            *(f"{kind}s/{getattr(self.foreign, kind)}" for kind in ("user", "rule", "schedule", "board")),
            f"notes?deviceId={device}",
        ]
        shown = self.server.get(device)
        settings = [shown[key] for key in ("group", "metrics", "mutedUntil", "lastArrival")]
        return [*settings, *(self.server.http.get(f"/v1/{path}").raise_for_status().text for path in paths)]


@pytest.fixture(scope="module", params=["embedded", "dynalite"])
def world(request, new_backend):
    with Server(new_backend(request.param)) as server:
        world = World(server)
        with world.http:
            yield world


def rights(*scopes):
    pairs = [(role, scope) for role in MAY for scope in scopes if role != "manager" or scope == "groups"]
    return pytest.mark.parametrize(("role", "scope"), pairs)


def told(answer):
    """All that an answer tells, with its cursor decoded."""
    cursors = re.findall(r'"nextCursor":"([^"]+)"', answer.text)
    decoded = [base64.urlsafe_b64decode(cursor + "==").decode("latin-1") for cursor in cursors]
    return " ".join([answer.text, *map(unquote, answer.headers.values()), *decoded]).lower()


def unnamed(text, target):
    """Without the names that the request itself gave."""
    for name in vars(target).values():
        text = text.replace(name.lower(), "?")
    return text


def test_the_walk_knows_every_route(world):
    paths = world.http.get("/openapi.json").json()["paths"]
    assert {f"{method.upper()} {path}" for path, methods in paths.items() for method in methods} == ROUTES.keys()


@pytest.mark.slow
def test_without_a_valid_token_only_the_open_routes_answer(world):
    revoked, expired = world.token("admin"), world.token("admin", expiresAt=from_now(seconds=5))
    world.server.http.delete(f"/v1/tokens/{revoked['id']}").raise_for_status()
    removed = signed_in(world.server.http, "admin")
    assert next(world.answers("GET /v1/service", removed["token"], world.own)).status_code == 200
    world.server.http.delete(f"/v1/users/{removed['id']}").raise_for_status()
    with world.server.client(expired["token"]) as late:
        wait_until(lambda: "expired" in late.get("/v1/service").json().get("detail", ""), "the expiry")
    for secret in (None, "sd_" + "0" * 40, revoked["token"], expired["token"], removed["token"]):
        for name, route in ROUTES.items():
            answer = next(world.answers(name, secret, world.foreign))
            assert (answer.status_code == 401) == (route.role != NOBODY), name
            assert not [word for word in SECRETS if word in told(answer)], name


@rights(*SCOPES)
def test_a_role_opens_its_own_routes_and_no_other(world, role, scope):
    secret = world.secret(role, scope)
    for name, route in ROUTES.items():
        may = route.role in {ANYONE, *MAY[role]} and (scope == "fleet" or not route.whole_fleet_only)
        if "{token}" in name:
            may &= scope == "device"
        if re.match("(PATCH|DELETE) /v1/notes/", name):  # An admin wrote it.
            may &= scope == "fleet"
        if name in ("GET /v1/groups/{group}", "GET /v1/notified") or re.match("GET /v1/(boards/|default-b)", name):
            may &= scope != "device"
        if route.role != NOBODY and (route.role, role) != (USER, "manager"):
            answer = next(world.answers(name, secret, world.own))
            refusal = 404 if name.startswith("GET /v1/boards/") and route.role in MAY[role] else 403
            assert answer.status_code < 400 if may else answer.status_code == refusal, (name, answer.text)


def test_a_boards_link_opens_that_board_and_nothing_else(world):
    secret = world.token("read", board=world.own.board)["token"]
    for name, route in ROUTES.items():
        if route.role != NOBODY and name != "GET /v1/events":
            for target in (world.own, world.foreign):
                is_its_own = (name, target) == ("GET /v1/boards/{id}/data", world.own)
                statuses = {answer.status_code for answer in world.answers(name, secret, target)}
                assert statuses == {200 if is_its_own else 403}, name


def test_an_admin_is_refused_nothing(world):
    secret = world.token("admin")["token"]
    for name in ROUTES.keys() - {name for name in ROUTES if re.search("{token}|{folder}|session|password", name)}:
        target = world.own if name.startswith("GET") else type(ABSENT)(**vars(ABSENT) | {"device": "admins-own"})
        assert next(world.answers(name, secret, target)).status_code not in (401, 403, 500), name


@rights("groups", "device")
@pytest.mark.slow
def test_a_customer_learns_nothing_of_another_and_changes_nothing_of_theirs(world, role, scope):
    secret, before = world.secret(role, scope), world.zeniths_state()
    for name in ROUTES:
        for target in (world.own, world.moved):
            for answer in world.answers(name, secret, target):
                assert answer.status_code < 500
                # A device's problems quote the other id that its own token has tried.
                text = told(answer).replace(world.foreign.device, "?") if name.endswith("/problems") else told(answer)
                assert not [word for word in SECRETS if word in text], (name, answer.text)
        # A write token for groups would create the absent device, so it cannot but learn that an id is taken.
        creates = (role, scope) == ("write", "groups") and ROUTES[name].role == "write" and "{id}" not in name
        foreign = list(world.answers(name, secret, world.foreign))
        for answer in foreign:
            assert not [word for word in SECRETS if word in unnamed(told(answer), world.foreign)], (name, answer.text)
        if not creates:
            absent = list(world.answers(name, secret, ABSENT))
            assert [one.status_code for one in foreign] == [one.status_code for one in absent], name
            for one, other in zip(foreign, absent, strict=True):
                if one.is_error:
                    assert unnamed(one.text.lower(), world.foreign) == unnamed(other.text.lower(), ABSENT), name
    assert world.zeniths_state() == before


def test_an_admin_finds_zeniths_people_rules_and_schedules_where_a_manager_must_not(world):
    for name in (name for name in ROUTES if ROUTES[name].role == "manager" and name.startswith("GET")):
        assert any("zenith" in told(answer) for answer in world.answers(name, world.server.token, world.foreign)), name


def test_nothing_dates_from_before_a_move(world):
    secret = world.token("read", groups=["acme/south"])["token"]
    for name in (name for name in ROUTES if ROUTES[name].role in ("read", ANYONE)):
        for answer in world.answers(name, secret, world.moved):
            times = re.sub(r"[-:]", "", unnamed(told(answer), world.moved))
            assert f"{ZENITHS_DAY}t1" not in times, (name, answer.text)
    with world.server.client(secret) as customer:
        assert "2024-03-01" not in customer.get("/v1/devices/moved-1/days").json()["days"]
        assert customer.get("/v1/groups").json()["fleet"]["devices"] == customer.get("/v1/devices").json()["total"] == 1


def test_the_walk_would_notice_a_leak(world):
    """A token for the whole fleet finds Zenith's secrets in every route that reads."""
    secret = world.token("read")["token"]
    silent = {"GET /metrics", "GET /v1/devices/{deviceId}/days", "GET /v1/devices/{deviceId}/readings/{dataId}/image"}
    silent |= {"GET /v1/events", "GET /v1/reports/period"}
    for name in {name for name in ROUTES if ROUTES[name].role == "read" or "/query" in name} - silent:
        text = " ".join(told(answer) for answer in world.answers(name, secret, world.foreign))
        assert any(word in text.replace(world.foreign.device, "") for word in SECRETS), name
