"""Freezes a store of each back end in the midst of an alarm: `python -m tests.operations.frozen.make_alarm`.

Like make.py, it is run once for each released format. Three freezers are too warm: the alarm of one was delivered,
that of another waits for a receiver that is down, and the third is muted. A fourth device has an import alone.
"""

import shutil
import tempfile
from pathlib import Path

from sensorday.core.times import now_us
from tests.alerts.receivers import Receiver
from tests.operations.frozen.make import freeze_each, save_aws, write_json
from tests.operations.stores import records
from tests.support.processes import wait_until
from tests.support.service import Server, device_path, run_command
from tests.support.stand_ins import Backend, run_dynalite, run_moto

TOLD, WAITING, MUTED, IMPORTED = "freezer-told", "freezer-waiting", "freezer-muted", "archive"
LOGGER_FILE = "time,Temperature (°C)\n" + "".join(f"2024-03-01T{hour:02}:00:00Z,-2{hour % 4}.5\n" for hour in range(24))


def state(server):
    """The fleet's records, and each device with its readings."""
    span = {"start": "2024-01-01", "to": "2124-01-01", "tz": "UTC"}
    devices = {
        device: {
            "device": server.http.get(device_path(device)).raise_for_status().json(),
            "readings": [[one["dataId"], one["receivedAt"]] for one in server.readings(device, **span)],
        }
        for device in (TOLD, WAITING, MUTED, IMPORTED)
    }
    return {"devices": devices, "records": records(server)}


def raise_alarms(backend, folder):
    with Receiver() as receiver, Server(backend, SENSORDAY_PUBLIC_URL="https://sensorday.example") as server:

        def send(method, path, body=None):
            return server.http.request(method, path, json=body).raise_for_status().json()

        send("PATCH", "/v1/groups/cold", {"timezone": "Europe/Berlin"})
        channel = send("POST", "/v1/channels", {"name": "Night duty", "url": f"{receiver.url}/duty"})["id"]
        rule = {"name": "Freezer warm", "group": "cold", "metric": "temperature", "above": -15, "notify": [channel]}
        send("POST", "/v1/rules", rule)
        send("POST", "/v1/rules", {"name": "Logger dead", "group": "cold", "silentFor": "12h", "notify": [channel]})
        for device in (TOLD, WAITING, MUTED):
            send("PATCH", device_path(device), {"group": "cold"})
            server.post(device, {"temperature": -20})
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "march.csv").write_text(LOGGER_FILE, encoding="utf-8")
            server.run("import", Path(scratch, "march.csv"), "--device", IMPORTED).check_returncode()
        send("POST", f"{device_path(MUTED)}/mute", {"for": "2h"})
        server.post(MUTED, {"temperature": -7})
        server.post(TOLD, {"temperature": -8})
        receiver.wait("/duty")
        receiver.statuses["/duty"] = 503
        server.post(WAITING, {"temperature": -9})
        waiting = receiver.wait("/duty", 2, status=503)[0].json
        wait_until(lambda: len(send("GET", "/v1/alerts?state=firing")["alerts"]) == 3, "three alerts")
        expected = state(server) | {"message": waiting, "frozenAt": now_us()}
    write_json(folder / "expected.json", expected)


def freeze_embedded(scratch, folder):
    backend = Backend("embedded", scratch)
    raise_alarms(backend, folder)
    run_command("backup", folder / "backup.ndjson.gz", **backend.environment).check_returncode()
    assert not (scratch / "sensorday.db-wal").exists()
    shutil.copytree(scratch, folder / "data", ignore=shutil.ignore_patterns("address", "reserve", "*.lock"))


def freeze_dynamodb(scratch, folder):
    with run_dynalite(scratch) as dynamodb_url, run_moto() as s3_url:
        backend = Backend.on_aws("dynalite", scratch, dynamodb_url, s3_url)
        raise_alarms(backend, folder)
        save_aws(backend, folder)


if __name__ == "__main__":
    freeze_each("alarm", freeze_embedded, freeze_dynamodb)
