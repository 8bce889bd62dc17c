"""`sensorday import` against the real service."""

import base64
import io
import json
from decimal import Decimal

import pytest
from PIL import Image

from tests.support.processes import free_port
from tests.support.service import ADMIN_TOKEN, Server, device_path, run_command

LOG = "Zeit;Temp [°C];Zähler\n14.03.2024 13:30;21,37;18446744073709551615\n14.03.2024 13:45;-0,1000000000000000055;7\n"
DAY = {"date": "2024-03-14", "tz": "UTC"}


@pytest.fixture
def saved(tmp_path):
    def save(text, encoding="utf-8"):
        path = tmp_path / "log.csv"
        path.write_text(text, encoding)
        return path

    return save


@pytest.fixture(scope="module")
def other(new_backend):
    """A second store, on a service with a default zone and device tag."""
    with Server(new_backend("embedded"), SENSORDAY_TIMEZONE="Asia/Tokyo", SENSORDAY_DEVICE_TAGS="host") as server:
        yield server


def times(server, device):
    return [reading["timestamp"] for reading in server.readings(device, **DAY)]


def test_a_file_is_stored_exactly_and_once(embedded, device, saved):
    embedded.http.patch(device_path(device), json={"timezone": "Europe/Berlin", "clock": "server"})
    for _ in range(2):
        done = embedded.run("import", saved(LOG, "cp1252"), "--device", device, "--rename", "Temp=temperature")
        assert (done.returncode, done.stdout.splitlines()[-1]) == (0, "2 readings stored, 0 skipped, 0 refused.")
    assert [(reading["timestamp"], reading["values"]) for reading in embedded.readings(device, **DAY)] == [
        ("2024-03-14T12:30:00Z", {"temperature": Decimal("21.37"), "Zähler": 18446744073709551615}),
        ("2024-03-14T12:45:00Z", {"temperature": Decimal("-0.1000000000000000055"), "Zähler": 7}),
    ]
    assert embedded.get(device)["metrics"]["temperature"]["unit"] == "°C"


@pytest.mark.slow
def test_the_default_zone_applies_and_another_unit_stops(other, device, saved):
    assert other.run("import", saved(LOG), "--device", device).returncode == 0
    assert times(other, device)[0] == "2024-03-14T04:30:00Z"
    in_fahrenheit = saved("Zeit;F (°F)\n14.03.2024 15:00;70\n")
    for token in (other.token, other.new_token("write")):
        options = ["--device", device, "--timezone", "UTC", "--rename", "F=Temp"]
        done = other.run("import", in_fahrenheit, *options, SENSORDAY_TOKEN=token)
        assert done.returncode == 1 and 'is in "°C" and the file says "°F"' in done.stderr
    assert (other.get(device)["metrics"]["Temp"]["unit"], len(times(other, device))) == ("°C", 2)
    assert other.run("import", saved(LOG.replace("°C", "degC")), "--device", device).returncode == 0


@pytest.mark.parametrize(
    ("last_row", "options", "message"),
    [
        ("", [], "line 2: 2024-03-14 13:30:00 has no time zone"),
        ("27.10.2024 02:30;1;1\n", ["--timezone", "Europe/Berlin"], "line 5002: 2024-10-27 02:30:00 happened twice"),
        ("", ["--timezone", "UTC", "--skip", "Tmp"], '"Tmp" matches nothing'),
    ],
)
@pytest.mark.slow
def test_an_open_question_stops_before_anything_is_stored(embedded, device, saved, last_row, options, message):
    header, rows = LOG.split("\n", 1)
    done = embedded.run("import", saved(f"{header}\n{rows * 2500}{last_row}"), "--device", device, *options)
    assert done.returncode == 1 and message in done.stderr
    embedded.get(device, status=404)


def test_refused_rows_are_named_and_fail_the_command(embedded, device, saved):
    text = LOG + "31.02.2024 10:00;1;1\n14.03.2099 10:00;1;1\n14.03.2024 14:00;2;2\nSumme;3;3\n"
    done = embedded.run("import", saved(text), "--device", device, "--timezone", "UTC")
    skipped, unreadable, ahead, total = done.stdout.splitlines()[-4:]
    assert skipped == "Skipped line 7: a summary row"
    assert unreadable.startswith('Refused line 4: "31.02.2024 10:00"')
    assert ahead.startswith("Refused line 5: ") and "24 hours ahead" in ahead
    assert (done.returncode, total) == (1, "3 readings stored, 1 skipped, 2 refused.")


@pytest.mark.slow
def test_a_write_token_imports_for_its_own_device_alone(other, device, saved):
    token = {"SENSORDAY_TOKEN": other.new_token("write", device)}
    assert "--timezone" in other.run("import", saved(LOG), **token).stderr
    foreign = other.run("import", saved(LOG), "--timezone", "UTC", "--device", "another", **token)
    assert foreign.returncode == 1 and "this token is for the device" in foreign.stderr
    done = other.run("import", saved(LOG), "--timezone", "UTC", **token)
    assert done.returncode == 0 and "takes an admin token" in done.stdout
    assert times(other, device) == ["2024-03-14T13:30:00Z", "2024-03-14T13:45:00Z"]


def test_a_dry_run_needs_no_service_and_prints_text_as_text(saved):
    nobody = {"SENSORDAY_URL": f"http://127.0.0.1:{free_port()}", "SENSORDAY_TOKEN": ADMIN_TOKEN}
    done = run_command("import", saved(LOG.replace(";7", ";[red]\x1b[2J")), "--dry-run", **nobody)
    assert done.returncode == 0
    assert '2024-03-14T13:30:00  "Temp" 21.37' in done.stdout and "--timezone" in done.stdout
    assert r'"[red]\x1b[2J"' in done.stdout and "\x1b" not in done.stdout
    assert "cannot reach Sensorday" in run_command("import", saved(LOG), **nobody).stderr


@pytest.mark.slow
def test_a_named_zone_fills_an_unset_one(embedded, device, saved):
    def imported(zone):
        done = embedded.run("import", saved(LOG), "--device", device, "--timezone", zone)
        return embedded.get(device)["timezone"], "had no time zone" in done.stdout

    assert imported("+01:00") == (None, False)
    assert imported("Europe/Berlin") == ("Europe/Berlin", True)
    assert imported("Europe/Paris") == ("Europe/Berlin", False)


@pytest.mark.slow
def test_only_a_new_device_leaves_the_services_zone_for_the_files(other, device, saved):
    other.post(device, {"t": 1})
    for name, zone in ((device, "Asia/Tokyo"), (f"{device}-new", "Europe/Berlin")):
        other.run("import", saved(LOG), "--device", name, "--timezone", "Europe/Berlin")
        assert other.get(name)["effectiveTimezone"] == zone


@pytest.mark.slow
def test_line_protocol_follows_the_services_device_tags(other, device, saved):
    assert other.run("import", saved(f"disk,device=sda1,host={device} used=7 1710423000\n")).returncode == 0
    assert [reading["values"] for reading in other.readings(device, **DAY)] == [{"disk.used{device=sda1}": 7}]
    found = other.http.get("/query", params={"q": f"SELECT used FROM disk WHERE host = '{device}'"}).json()
    assert found["results"][0]["series"][0]["values"] == [["2024-03-14T13:30:00Z", 7]]


def test_what_is_set_aside_is_said(embedded, device, saved):
    text = "Time (CDT),power\n2024-03-14 13:30,900 W\n2024-03-14 13:31,1.2 kW\n"
    options = ["--device", device, "--timezone", "UTC", "--ignore-file-zone", "--dry-run"]
    done = embedded.run("import", saved(text), *options)
    assert "the file's own UTC-05:00" in done.stdout
    assert done.returncode == 1 and '"power" mixes "W", "kW"' in done.stderr
    assert embedded.run("import", saved(text), *options, "--rename", "power=power").returncode == 0


def test_a_dry_run_stores_nothing(other, device, saved):
    done = other.run("import", saved(LOG), "--device", device, "--dry-run")
    assert "2024-03-14T13:30:00+09:00" in done.stdout and "2 readings to store" in done.stdout
    other.get(device, status=404)


def picture():
    file = io.BytesIO()
    Image.new("RGB", (4, 4)).save(file, "PNG")
    return base64.b64encode(file.getvalue()).decode()


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["csv", "ndjson"])
def test_an_export_comes_back_the_same(embedded, other, device, tmp_path, ending):
    values = {"=sum": "=1+1", "code": "0012", "word": "true", "door": True, "empty": "", "note": ' a,"b"\r\nc '}
    readings = [
        {"timestamp": "1999-10-31T00:30:00.000001Z", "dataId": "000123", "values": values},
        {"timestamp": "1999-10-31T01:30:00Z", "dataId": "-7", "values": {"time": "1.234", "dataId": -9999}},
        {"timestamp": "1999-10-31T01:30:00Z", "values": {"big": "18446744073709551615.5"}},
        {"timestamp": "1999-10-31T02:00:00Z", "values": {"n": 1}, "image": picture()},
    ]
    embedded.post(device, readings, historic=True)
    path = tmp_path / f"export.{ending}"
    embedded.run("export", "--device", device, "--from", "1999-10-31", "--timezone", "Europe/Berlin", "-o", path)

    def stored(server):
        found = server.readings(device, date="1999-10-31", tz="UTC")
        return [(reading["timestamp"], reading["values"], reading.get("sourceId")) for reading in found]

    before = stored(embedded)
    assert len(before) == 4
    again, moved = embedded.run("import", path), other.run("import", path)
    assert "stored already, with its picture" in again.stdout and "an export holds no pictures" in moved.stdout
    assert (again.returncode, moved.returncode) == (0, 0)
    assert stored(embedded) == stored(other) == before
    unchecked = embedded.run("import", path, SENSORDAY_TOKEN=embedded.new_token("write"))
    assert unchecked.returncode == 1 and "--skip image" in unchecked.stdout
    assert stored(embedded) == before


def test_a_picture_inside_a_json_reading_is_stored(embedded, device, saved):
    path = saved(json.dumps({"deviceId": device, "timestamp": "2024-03-14T13:30:00Z", "image": picture()}))
    assert embedded.run("import", path).returncode == 0
    assert embedded.readings(device, **DAY)[0]["image"]["contentType"] == "image/png"
