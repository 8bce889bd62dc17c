"""Each page of the guide, followed on an empty store. Its `sh` blocks are run in order, in one shell."""

import json
import re
import shlex
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import httpx
import pytest

from tests.alerts.receivers import Receiver
from tests.docs.test_api_page import fits
from tests.support import ROOT
from tests.support.contract import picture
from tests.support.influxd import influxd_command
from tests.support.manual import blocks, page, run_shell
from tests.support.processes import free_port, listening
from tests.support.service import Server
from tests.support.stand_ins import Backend

SEPARATOR = "--- next block ---"


@pytest.fixture
def service(new_backend):
    """As after `make run`: commands have only the data folder to go by."""
    with Server(new_backend("embedded"), SENSORDAY_ADMIN_TOKEN=None) as server:
        yield server


def follow(name, server, folder, **environment):
    """Saves the page's files and runs its commands. Gives what each block printed."""
    (folder / "photo.jpg").write_bytes(picture())
    for file, text in re.findall(r"`(\w+\.yaml)`:\n\n```yaml\n(.*?)```", page(name), re.DOTALL):
        (folder / file).write_text(text, encoding="utf-8")
    script = f"echo {SEPARATOR}\n".join(blocks(name, "sh"))
    settings = {**server.backend.environment, "URL": server.url, "TOKEN": server.token, **environment}
    return run_shell(script, folder, **settings).split(SEPARATOR)


@pytest.mark.slow
def test_a_first_alarm_reaches_the_phone(service, tmp_path):
    cold, warm, cold_again = blocks("first-alarm.md", "sh")
    with Receiver() as phone:
        channel = {"name": "My phone", "url": f"ntfy://{phone.address}/topic"}
        notify = [service.http.post("/v1/channels", json=channel).json()["id"]]
        rule = {"name": "Freezer warm", "deviceId": "freezer-1", "metric": "temperature", "above": -15}
        service.http.post("/v1/rules", json=rule | {"notify": notify}).raise_for_status()
        run_shell(cold + warm, tmp_path, URL=service.url, TOKEN=service.token)
        headline = phone.wait("/")[0].json["message"].splitlines()[0]
        assert f"`{headline}`" in page("first-alarm.md")
        run_shell(cold_again, tmp_path, URL=service.url, TOKEN=service.token)
        assert phone.wait("/", 2)[1].json["message"].startswith("Recovered: Freezer warm")
        assert [one.headers.get("x-priority") for one in phone.requests] == ["high", None]


@pytest.mark.slow
def test_cold_rooms_get_a_report_and_each_defrost_recipe_alarms_when_it_says(service, tmp_path):
    follow("cold-rooms.md", service, tmp_path)
    report = (tmp_path / "acme.html").read_text(encoding="utf-8")
    assert all(text in report for text in ("Dairy fridge", "Meat fridge", "4.1"))

    day = datetime.now(ZoneInfo("Europe/Berlin")).date() - timedelta(days=3)
    two = datetime.fromisoformat(f"{day}T02:00Z")
    service.http.patch("/v1/groups/acme", json={"timezone": "UTC"})

    def alarms(device, warm, defrost):
        """For each recipe, the minutes from 02:00 at which it fires."""
        readings = [
            {"ts": (two + timedelta(minutes=minute)).isoformat(), "defrost": minute in defrost}
            | {"temperature": 11 if minute in warm else 4}
            for minute in range(-90, 120, 5)
        ]
        service.post(device, readings)
        service.http.patch(f"/v1/devices/{device}", json={"group": "acme"})
        rule = {"deviceId": device, "metric": "temperature", "above": 8, "for": "15m"}
        recipes = [
            {"unless": service.http.get("/v1/rules/acme-warm").json()["unless"]},
            {"hours": [{"from": "03:00", "to": "02:00"}]},
            {"for": "45m"},
        ]
        answers = [service.http.post("/v1/rules/preview", json=rule | recipe).json() for recipe in recipes]
        return [
            [(datetime.fromisoformat(alert["firedAt"]) - two) / timedelta(minutes=1) for alert in answer["alerts"]]
            for answer in answers
        ]

    assert alarms("defrosts", warm=range(40), defrost=range(40)) == [[], [], []]
    assert alarms("fails-at-0100", warm=range(-60, 100), defrost=range(25)) == [[-45], [-45], [-15]]
    assert alarms("flag-sticks", warm=range(-10, 100), defrost=range(120)) == [[65], [75], [35]]


def test_a_greenhouse_shows_the_figures_that_the_page_gives(service, tmp_path):
    follow("greenhouse.md", service, tmp_path)
    assert str(service.get("climate", "latest")["values"]["vpd"]["value"]) == "0.95"
    since = (datetime.now(UTC) - timedelta(hours=1)).isoformat()
    assert service.get("meter", "series", start=since, summary=True)["summary"]["energy"]["total"] == 1.5
    assert service.get("camera", "latest")["image"]


@pytest.mark.main_job
@pytest.mark.parametrize("store", ["moto"])
@pytest.mark.slow
def test_an_app_finds_the_answers_keys_and_links_that_the_page_gives(new_backend, tmp_path, store):
    backend = new_backend(store)
    with Server(backend) as server:
        printed = follow("app-on-aws.md", server, tmp_path, SENSORDAY_URL=server.url, SENSORDAY_TOKEN=server.token)
        link = server.get("gh-1", "latest")["image"]["url"]
    for shown, answer in zip(blocks("app-on-aws.md", "json"), printed[1:4], strict=True):
        assert fits(json.loads(shown), json.loads(answer)), answer
    key = {"pk": {"S": "gh-1#2025-06-01"}, "dataId": {"S": json.loads(printed[1])["dataIds"][0]}}
    item = backend.boto3_client("dynamodb").get_item(TableName=backend.name, Key=key)["Item"]
    assert (item["2:temperature"], item["b:door"]) == ({"N": "2137"}, {"BOOL": True})
    assert link.startswith(backend.s3_url)
    assert httpx.get(link).content == (tmp_path / "photo.jpg").read_bytes()


def test_history_from_influxdb_joins_the_live_readings(program, service, tmp_path):
    program("influxd")
    command, settings = influxd_command(tmp_path / "influxd", port := free_port())
    with listening(command, port, **settings) as url:
        httpx.post(f"{url}/query", data={"q": "CREATE DATABASE farm"}, timeout=60).raise_for_status()
        line = "room,device=gh-1 temperature=30 1748757600"
        httpx.post(f"{url}/write?db=farm&precision=s", content=line, timeout=60).raise_for_status()
        printed = follow("leaving-influxdb.md", service, tmp_path, INFLUX=url)
    assert "room.temperature" in printed[0]
    [series] = json.loads(printed[-1])["results"][0]["series"]
    assert (series["tags"], series["values"][0][1:]) == ({"device": "gh-1"}, [2, 30])


@pytest.mark.slow
def test_the_trial_restore_holds_the_readings(service, tmp_path):
    service.post("freezer-1", {"ts": "2025-06-01T00:00Z", "temperature": -19})
    assert "#invitation=" in follow("keeping-it-running.md", service, tmp_path)[-1]
    with Server(Backend("embedded", tmp_path / "trial")) as restored:
        assert restored.readings("freezer-1", date="2025-06-01")[0]["values"] == {"temperature": -19}


@pytest.mark.slow
def test_the_cron_line_makes_a_backup_with_only_the_settings_of_its_file(service, tmp_path):
    service.post("freezer-1", {"temperature": -19})
    [crontab] = blocks("keeping-it-running.md", "crontab")
    assert not re.search(r"(?<!\\)%", crontab), "cron ends a command at a bare %"
    places = {"/var/lib/sensorday": service.backend.folder, "/var/backups/sensorday": tmp_path}
    for path, here in places.items():
        assert path in page("deploy.md")
        crontab = crontab.replace(path, shlex.quote(str(here)))
    setting, job = crontab.replace("/opt/sensorday/bin/", "").replace("\\%", "%").splitlines()
    run_shell(f"export {setting}\n{job.split(maxsplit=6)[-1]}", tmp_path)
    [backup] = tmp_path.glob("day-[1-7].ndjson.gz")
    assert "1 reading" in service.run("restore", backup, "--check").stderr


def test_every_button_and_field_that_the_guide_names_is_in_the_dashboard():
    source = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "service/sensorday/web/js").rglob("*.js"))
    guide = "".join(path.read_text(encoding="utf-8") for path in (ROOT / "docs/guide").glob("*.md"))
    names = {" ".join(name.split()) for name in re.findall(r"\*\*([^*]+)\*\*", guide)}
    assert {name for name in names if name[0].isupper() and name not in source} == set()
