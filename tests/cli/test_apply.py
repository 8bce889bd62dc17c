"""`sensorday settings` and `sensorday apply`."""

import base64
import re
from decimal import Decimal

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st
from typer.main import get_command
from typer.testing import CliRunner

from sensorday.cli.main import app
from sensorday.cli.settings_file import BOOLEANS, NUMBERS, SettingsFile, as_yaml
from sensorday.core.errors import Invalid
from tests.support.contract import OPENAPI, at
from tests.support.manual import blocks, page
from tests.support.people import invite
from tests.support.processes import wait_until
from tests.support.service import Server, exact

[EXAMPLE] = blocks("settings-file.md", "yaml")
URL = "http://127.0.0.1:1/never-called/hush"
SECRET = "whsec_" + base64.b64encode(b"hush" * 8).decode()


@pytest.fixture
def run(tmp_path, monkeypatch):
    """`run(server, text, *options)` applies the text, and gives all that is printed."""

    def apply(server, text, *options, token=None):
        (tmp_path / "f.yaml").write_text(text, encoding="utf-8")
        monkeypatch.chdir(tmp_path)
        variables = {"SENSORDAY_URL": server.url, "SENSORDAY_TOKEN": token or server.token, "NIGHT_URL": URL}
        result = CliRunner().invoke(app, ["apply", "f.yaml", *options], env=variables)
        assert isinstance(result.exception, Invalid | None), result.exception
        return result.output + str(result.exception or "")

    return apply


def state(server):
    return [exact(server.http.get(f"/v1/{path}")) for path in ("settings", "audit?from=2024-01-01&limit=5")]


@pytest.mark.parametrize("kind", ["embedded", "dynalite"])
def test_a_file_is_applied_once_written_out_and_pruned(new_backend, run, kind):
    with Server(new_backend(kind)) as server:
        empty = state(server)
        shown = run(server, EXAMPLE, "--dry-run")
        assert state(server) == empty
        assert run(server, EXAMPLE) == shown.replace("Would make 6", "Made 6")
        assert 'create device 007\n  name: "Dairy fridge"' in shown and "hush" not in shown

        server.post("007", {"temperature": 9})
        more = f"""
            channels:
              rota: {{name: Duty, rota: [{{to: [day], hours: {{from: 06:00, to: 18:00}}}}]}}
              day: {{name: no, url: "${{NIGHT_URL}}", secret: {SECRET}}}
            devices:
              70e3:
                name: ${{NIGHT_URL}}
                maxPerMinute: 60
                metrics: {{t: {{valid: {{except: [85], max: 0.10000000000000000000001}}}}}}
            rules:
              now: {{deviceId: 007, metric: temperature, above: 8, notify: [rota], ignoreSilence: true}}
        """
        assert run(server, more).endswith("Made 4 changes.\n")
        alerts = lambda: [(one["id"], one["state"]) for one in server.http.get("/v1/alerts").json()["alerts"]]  # noqa: E731
        wait_until(alerts, "the alert")
        before, firing, written = state(server), alerts(), server.run("settings").stdout
        assert "hush" not in written and SECRET not in written and "max: 0.10000000000000000000001\n" in written
        assert yaml.safe_load(written)["channels"]["day"] == {"name": "no"}
        for text, *options in ((EXAMPLE,), (more,), (written, "--prune")):
            assert run(server, text, *options) == "Nothing to change.\n"
        assert (state(server), alerts()) == (before, firing)

        changed = EXAMPLE.replace("${NIGHT_URL}", "${NIGHT_URL}/2").replace(", decimals: 1", "")
        assert run(server, changed) == 'update channel night\n  url: "(hidden)" -> "(hidden)"\nMade 1 change.\n'
        assert re.findall(r"(?m)^\w+ \w+ \S+$", run(server, changed, "--prune"))[:-1] == [
            "update group north",
            "delete rule now",
            "delete channel rota",
            "delete channel day",
        ]
        assert run(server, "rules:\nschedules:\nboards:\ngroups:\nchannels:\ndevices:", "--prune").count("delete ") == 5
        assert [name for name, entries in state(server)[0].items() if entries] == ["devices"]
        assert state(server)[0]["devices"] == before[0]["devices"]


@pytest.mark.parametrize(
    ("right", "wrong", "cause"),
    [
        ("above: 8.0", "above: 8,0", "give a number"),
        ("above: 8.0", "abvoe: 8.0", '"abvoe" is not a field'),
        ("for: 15m", "for: soon", "not a duration"),
        ("for: 15m", "above: 9", "is already on line"),
        ("    for: 15m", "\tfor: 15m", "indent with spaces"),
        ("Europe/Oslo", "Europe/Olso", "Europe/Olso"),
        ("notify: [night]", "notify: [nihgt]", "no channel or user"),
        ("${NIGHT_URL}", "${NIHGT_URL}", "NIHGT_URL"),
        ("deviceId: 007", "deviceId: 7", 'no device "7"'),
        ("{unit: °C, decimals: 1}", "{formula: temperature + 1}", "cycle"),
        ("schedules:", "schedule:", "not a section"),
        ("fridge-warm:", "fridge warm:", "cannot be an id"),
        ("name: North house", "name: !secret house", "tag"),
    ],
)
def test_a_mistake_names_its_line_and_applies_nothing(embedded, run, right, wrong, cause):
    before, line = embedded.http.get("/v1/channels/night").status_code, EXAMPLE.partition(right)[0].count("\n") + 1
    first = run(embedded, EXAMPLE.replace(right, wrong)).splitlines()[0]
    assert first.startswith(f"f.yaml:{line}: ") and cause in first, first
    assert before == embedded.http.get("/v1/channels/night").status_code == 404


def test_a_move_that_expires_readings_waits_for_confirmation(embedded, run, device):
    embedded.post(device, at("2024-01-01T00:00Z", t=1))
    text = f"groups:\n  {device}: {{keep: {{readings: 30d}}}}\ndevices:\n  {device}: {{group: {device}}}\n"
    refusal = run(embedded, text)
    assert refusal.startswith("f.yaml:4: ") and "delete 1 reading" in refusal and "add --confirm" in refusal
    assert embedded.http.get(f"/v1/groups/{device}").json()["keep"] is None
    assert run(embedded, text, "--confirm").endswith("Made 2 changes.\n")


def test_a_manager_applies_within_their_rights(embedded, run, device):
    text = f"groups:\n  {device}: {{timezone: Asia/Tokyo}}\ndevices:\n  {device}: {{group: {device}, name: Old}}\n"
    run(embedded, f"{text}rules:\n  {device}: {{group: {device}, silentFor: 1h}}")
    token = embedded.http.post("/v1/tokens", json={"role": "manager", "groups": [device]}).json()["token"]
    written = embedded.run("settings", SENSORDAY_TOKEN=token).stdout
    assert {name: one for name, one in yaml.safe_load(written).items() if one} == yaml.safe_load(text)
    assert "changes only" in run(embedded, written.replace("Asia/Tokyo", "UTC"), token=token)
    assert "role admin" in run(embedded, "channels: {hook: {name: Hook}}", token=token)
    edited = written.replace("Old", "New").replace(
        "rules: {}", f"rules: {{m{device}: {{group: {device}, silentFor: 2h}}}}"
    )
    assert run(embedded, edited, "--prune", token=token).endswith("Made 2 changes.\n")
    assert embedded.http.get(f"/v1/rules/{device}").status_code == 200


@pytest.mark.slow
def test_an_admins_file_leaves_what_a_customer_has_set_up(new_backend, run):
    with Server(new_backend("embedded")) as server:
        run(server, EXAMPLE)
        written, user = server.http.get("/v1/settings").json(), invite(server.http, "operator", "north")["id"]
        token = server.http.post("/v1/tokens", json={"role": "manager", "groups": ["north"]}).json()["token"]
        own = f"""
            rules: {{door: {{group: north, silentFor: 1h}}}}
            boards: {{door: {{name: Door, group: north}}}}
            schedules: {{door: {{group: north, send: report, every: 1w, to: [{user}]}}}}
        """
        assert run(server, own, token=token).endswith("Made 3 changes.\n")
        assert server.http.get("/v1/settings").json() == written
        assert run(server, EXAMPLE, "--prune") == "Nothing to change.\n"
        assert run(server, own.replace("1h", "9h").replace("Door", "Wall").replace("1w", "1d")).count("is taken") == 3
        assert run(server, own, token=token) == "Nothing to change.\n"

        with server.client(token) as manager:
            assert manager.patch("/v1/groups/north", json={"notify": [user]}).status_code == 200
        for text, *options in ((EXAMPLE,), ("groups:", "--prune")):
            assert f"list {user} there, or to stop telling them add --confirm" in run(server, text, *options)
        assert run(server, EXAMPLE, "--confirm").endswith("Made 1 change.\n")


_TEXT = st.sampled_from(["no", "007", "089", "1e5", "null", "~", "true", "<<", "18:00", "2026-01-01", "a: b", "#"])


@given(_TEXT | st.text(min_size=1), st.decimals(allow_nan=False, allow_infinity=False, places=20))
def test_what_is_written_is_read_back(tmp_path_factory, text, number):
    settings = {"rules": {text: {"name": text, "equals": text, "except": [text], "above": number}}}
    path = tmp_path_factory.getbasetemp() / "written.yaml"
    path.write_bytes(as_yaml(settings).encode())
    assert SettingsFile(path).settings == settings


def test_merged_fields_and_loose_numbers_are_read(tmp_path):
    (tmp_path / "f.yaml").write_text("rules:\n  a: &a {above: +.5, name: 1.50}\n  b: {<<: *a, above: 08}\n")
    rules = {"a": {"above": Decimal("0.5"), "name": "1.50"}, "b": {"above": 8, "name": "1.50"}}
    assert SettingsFile(tmp_path / "f.yaml").settings == {"rules": rules}


def test_the_reader_knows_every_field_that_is_no_text():
    schemas, found = OPENAPI["components"]["schemas"], {"number": set(), "boolean": set()}

    def walk(schema, field):
        if "$ref" in schema:
            schema = schemas[schema["$ref"].rpartition("/")[2]]
        found.get({"integer": "number"}.get(schema.get("type"), schema.get("type")), set()).add(field)
        for name, inner in schema.get("properties", {}).items():
            walk(inner, name)
        for inner in (*schema.get("anyOf", ()), schema.get("items"), schema.get("additionalProperties")):
            if isinstance(inner, dict):
                walk(inner, field)

    for name in ("ChannelRequest", "GroupPatch", "DevicePatch", "RuleRequest", "ScheduleRequest", "BoardRequest"):
        walk(schemas[name], "")
    assert found["number"] <= {*NUMBERS, "except"} and found["boolean"] == {*BOOLEANS}


def test_every_option_is_described():
    options = {one for option in get_command(app).commands["apply"].params for one in option.opts if one[0] == "-"}
    assert set(re.findall(r"--[a-z-]+[a-z]", page("settings-file.md"))) == options
