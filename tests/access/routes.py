"""Every route, with the role that it needs and the requests that try it on one target.

A new route gets a line here. If it reads anything, `world.py` gives the other customer some of that too.
"""

from collections.abc import Callable
from dataclasses import dataclass
from operator import attrgetter

from tests.support.contract import picture
from tests.support.people import new_address

ALL_TIME = "from=2024-01-01"
NOBODY = "nobody"
"""In place of a role: the route takes no token."""
ANYONE = "anyone"
USER = "user"
"""Any role, in a session."""


@dataclass(frozen=True)
class Target:
    """What a request is about."""

    device: str
    group: str
    reading: str
    alert: str
    importing: str
    note: str
    user: str = "user_" + "0" * 12
    rule: str = "rule_" + "0" * 12
    schedule: str = "absent-schedule"
    board: str = "absent-board"
    link: str = "absent-link"


@dataclass(frozen=True)
class Route:
    role: str
    requests: Callable[[Target], list[dict]] = lambda _: [{}]
    """Each may have a `query`, and a body as `json` or `content`."""
    id: Callable[[Target], str] = lambda _: "0" * 16
    whole_fleet_only: bool = False


def asking(*queries):
    return lambda target: [{"query": query.format(**vars(target))} for query in queries]


def sending(body):
    return lambda _: [{"content" if isinstance(body, bytes) else "json": body}]


def _batch(target):
    entries = [{"t": 1}, {"ts": 42, "t": 1}, {"ts": [], "t": 1}, {"t": None}]
    return [{"json": [entry | {"deviceId": target.device} for entry in entries]}]


def _lines(target):
    regular = "".join(f"m,device={target.device} t={n} {1709251200 + n}\n" for n in range(100))
    return [{"query": "db=site&precision=s", "content": text} for text in (regular, f"m,device={target.device} t=1x")]


def _statements(target):
    subjects = ("DATABASES", "MEASUREMENTS", "SERIES", "TAG KEYS", "FIELD KEYS", "TAG VALUES WITH KEY =~ /./")
    statements = [f"SHOW {subject}" for subject in subjects] + ["SELECT * FROM /./ GROUP BY *"]
    statements.append(f"SELECT count(*) FROM /./ WHERE device = '{target.device}' OR \"group\" = '{target.group}'")
    return [{"query": {"q": statement}} for statement in statements]


def _notes(target):
    return [{"json": {"text": "seen", **on}} for on in ({"deviceId": target.device}, {"group": target.group})]


def _users(target):
    return [{"json": {"email": new_address(), "name": "New", "role": "read", "groups": [target.group]}}]


def _rules(target):
    subjects = [{"deviceId": target.device}, {"group": target.group}]
    return [{"json": {"metric": "heat", "above": 100, **subject}} for subject in subjects]


def _schedules(target):
    return [{"json": {"group": target.group, "send": "report", "every": "1mo", "to": [target.user]}}]


def _boards(target):
    tiles = [{"deviceId": target.device, "metric": "heat"}]
    return [{"json": {"name": "Wall", "group": target.group, "tiles": some}} for some in ([], tiles)]


def _managed(kind, change):
    """The routes of one of a manager's records."""
    requests = {"GET": lambda _: [{}], "PATCH": sending(change), "DELETE": asking("confirm=true" * (kind == "user"))}
    return {f"{verb} /v1/{kind}s/{{id}}": Route("manager", one, attrgetter(kind)) for verb, one in requests.items()}


def _settings(target):
    rules = {f"of-{target.device}": {"deviceId": target.device, "silentFor": "9d"}}
    return [{"query": "dryRun=true&prune=true", "json": {"groups": {target.group: {}}, "rules": rules}}]


def _things_stack(target):
    return [{"json": {"end_device_ids": {"device_id": target.device}, "uplink_message": {"decoded_payload": {"t": 1}}}}]


def _chirpstack(target):
    return [{"query": "event=up", "json": {"deviceInfo": {"devEui": target.device}, "object": {"t": 1}}}]


_READINGS = asking(*(f"{ALL_TIME}&{more}" for more in ("limit=1", "limit=1&order=desc", "format=csv", "format=ndjson")))
_FLEET = asking(
    "include=latest",
    "limit=1",
    "limit=1&sort=name",
    "limit=1&sort=lastSeen",
    "limit=1&sort=silence",
    "group={group}",
    "q={device}",
)
_ALERTS = asking("", "limit=1", "state=firing", "deviceId={device}", "group={group}")
_REPORTS = asking(
    *(
        f"{subject}&{span}&format={kind}"
        for subject in ("deviceId={device}", "group={group}")
        for span in ("date=2024-03-01", "tz=UTC")
        for kind in ("json", "html", "csv")
    )
)
_ADMIN_ONLY = """
    POST /v1/devices/{deviceId}/loggers, DELETE /v1/devices/{deviceId}/loggers/{loggerId}, GET /v1/loggers,
    GET /v1/loggers/{loggerId},
    DELETE /v1/devices/{deviceId}, DELETE /v1/devices/{deviceId}/readings,
    DELETE /v1/devices/{deviceId}/readings/{dataId}, DELETE /v1/devices/{deviceId}/problems,
    POST /v1/moves, GET /v1/audit, GET /v1/tokens, POST /v1/tokens, DELETE /v1/tokens/{id},
    GET /v1/channels, POST /v1/channels, PUT /v1/channels/{id}, GET /v1/channels/{id}, PATCH /v1/channels/{id},
    DELETE /v1/channels/{id}, POST /v1/channels/{id}/test, GET /v1/imports, DELETE /v1/imports/{id}/readings,
    POST /v1/devices/{deviceId}/imports, POST /v1/devices/{deviceId}/imports/preview
"""

ROUTES = {
    **{name: Route(NOBODY) for name in ("GET /healthz", "GET /readyz", "GET /health", "GET /ping", "HEAD /ping")},
    "GET /images/{folder}/{name}": Route(NOBODY),
    "GET /images/{folder}/{name}/thumbnail": Route(NOBODY),
    "GET /v1/service": Route(ANYONE),
    **{f"POST /v1/{name}": Route(NOBODY) for name in ("sessions", "password", "password-links", "password-resets")},
    "GET /v1/sessions": Route(USER),
    "DELETE /v1/sessions/{id}": Route(USER),
    "POST /v1/password-changes": Route(USER, sending({"current": "", "password": ""})),
    "PATCH /v1/devices/{deviceId}": Route("manager", sending({"name": None})),
    "GET /v1/users": Route("manager", asking("", "limit=1")),
    "POST /v1/users": Route("manager", _users),
    "POST /v1/users/{id}/invitation": Route("manager", id=lambda target: target.user),
    **_managed("user", {"name": "Changed"}),
    "PATCH /v1/groups/{group}": Route("manager", lambda target: [{"json": {"notify": [target.user]}}]),
    "GET /v1/rules": Route("manager", asking("", "limit=1")),
    "POST /v1/rules": Route("manager", _rules),
    "POST /v1/rules/preview": Route("manager", _rules),
    **_managed("rule", {"for": "1h"}),
    "PUT /v1/rules/{id}": Route("manager", _rules, attrgetter("rule")),
    "PUT /v1/schedules/{id}": Route("manager", _schedules, attrgetter("schedule")),
    "PUT /v1/boards/{id}": Route("manager", _boards, attrgetter("board")),
    "GET /v1/settings": Route("manager"),
    "POST /v1/settings/apply": Route("manager", _settings),
    "GET /query": Route(ANYONE, _statements),
    "POST /query": Route(ANYONE, _statements),
    "GET /metrics": Route("read", whole_fleet_only=True),
    "GET /v1/devices": Route("read", _FLEET),
    "GET /v1/groups": Route("read", asking("", "limit=1")),
    "GET /v1/groups/{group}": Route("read"),
    "GET /v1/devices/{deviceId}": Route("read"),
    "GET /v1/devices/{deviceId}/latest": Route("read"),
    "GET /v1/devices/{deviceId}/days": Route("read"),
    "GET /v1/devices/{deviceId}/problems": Route("read"),
    "GET /v1/devices/{deviceId}/rules": Route("read"),
    "GET /v1/devices/{deviceId}/limits": Route("read"),
    "GET /v1/devices/{deviceId}/formula-preview": Route("read", asking("metric=twice&formula=heat*1&decimals=1")),
    "GET /v1/devices/{deviceId}/series": Route("read", asking(ALL_TIME, f"{ALL_TIME}&interval=raw&format=csv")),
    "GET /v1/devices/{deviceId}/readings": Route("read", _READINGS),
    "GET /v1/devices/{deviceId}/readings/{dataId}": Route("read"),
    "GET /v1/devices/{deviceId}/readings/{dataId}/image": Route("read"),
    "GET /v1/events": Route("read", asking("", "deviceId={device}", "group={group}")),
    "GET /v1/notified": Route("operator", asking("group={group}")),
    "GET /v1/recipients": Route("manager", asking("", "limit=1")),
    "POST /v1/recipients/{id}/test": Route("manager", id=lambda target: target.user),
    "GET /v1/alerts": Route("read", _ALERTS),
    "GET /v1/alerts/{id}": Route("read", id=lambda target: target.alert),
    "GET /v1/notes": Route("read", asking("", "limit=1", "deviceId={device}", "group={group}", "q=for")),
    "GET /v1/notes/{id}": Route("read", id=lambda target: target.note),
    "POST /v1/notes": Route("operator", _notes),
    "PATCH /v1/notes/{id}": Route("operator", sending({"text": "changed"}), lambda target: target.note),
    "DELETE /v1/notes/{id}": Route("operator", id=lambda target: target.note),
    "POST /v1/boards": Route("manager", _boards),
    **_managed("board", {"name": "Changed"}),
    "GET /v1/boards": Route("read", asking("", "limit=1", "group={group}")),
    "GET /v1/boards/{id}": Route("read", id=attrgetter("board")),
    "GET /v1/boards/{id}/data": Route("read", asking("", "changed={device}"), attrgetter("board")),
    "GET /v1/default-board": Route("read", asking("group={group}", "", "group=acme/north&changed={device}")),
    "GET /v1/boards/{id}/links": Route("manager", id=attrgetter("board")),
    "POST /v1/boards/{id}/links": Route("manager", id=attrgetter("board")),
    "DELETE /v1/boards/{id}/links/{linkId}": Route("manager", id=attrgetter("board")),
    "GET /v1/reports": Route("read", _REPORTS),
    "GET /v1/reports/period": Route("read", asking("deviceId={device}", "group={group}")),
    "GET /v1/schedules": Route("manager", asking("", "limit=1")),
    "POST /v1/schedules": Route("manager", _schedules),
    "POST /v1/schedules/{id}/run": Route("manager", id=lambda target: target.schedule),
    **_managed("schedule", {"every": "1w"}),
    "POST /v1/alerts/{id}/acknowledge": Route("operator", id=lambda target: target.alert),
    "POST /v1/alerts/{id}/notes": Route("operator", sending({"note": "seen"}), lambda target: target.alert),
    "POST /v1/devices/{deviceId}/mute": Route("operator", sending({"for": "1h"})),
    "DELETE /v1/devices/{deviceId}/mute": Route("operator"),
    "POST /v1/devices/{deviceId}/readings": Route("write", lambda _: [{"json": {"t": 1}}, {"content": "{"}]),
    "POST /v1/devices/{deviceId}/images": Route("write", sending(picture())),
    "POST /v1/readings": Route("write", _batch),
    "POST /write": Route("write", _lines),
    "POST /api/v2/write": Route("write", _lines),
    "POST /api/v1/{token}/telemetry": Route("write", sending({"t": 1})),
    "POST /api/v1/{token}/attributes": Route("write", sending({"t": 1})),
    "POST /v1/webhooks/things-stack": Route("write", _things_stack),
    "POST /v1/webhooks/chirpstack": Route("write", _chirpstack),
    "POST /v1/imports": Route("write", lambda to: [{"json": {"file": "a.csv", "devices": {to.device: {"t": "K"}}}}]),
    "PUT /v1/imports/{id}/progress": Route(
        "write", sending({"added": 0, "refused": 0, "reached": "2026-03-01T00:00:00Z"}), lambda target: target.importing
    ),
    "POST /v1/imports/{id}/finish": Route("write", sending({"added": 0}), lambda target: target.importing),
    **{name.strip(): Route("admin") for name in _ADMIN_ONLY.split(",")},
}
