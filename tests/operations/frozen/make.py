"""Freezes a small store of each back end in today's format: `python -m tests.operations.frozen.make`.

Run it once for each new FORMAT_VERSION, and keep the older folders as they are: they stand for data in the field.
"""

import base64
import json
import os
import shutil
import tempfile
from pathlib import Path

from sensorday.core.times import now_us
from sensorday.store.layout import FORMAT_VERSION
from tests.operations.stores import CAMERA, answers, bodies, fill, records, typed_items
from tests.support.embedded import count_rows, run_sql
from tests.support.processes import clean_environment, wait_until
from tests.support.service import Server, device_path
from tests.support.stand_ins import Backend, run_dynalite, run_moto

FREEZER = "freezer"
REGULAR = "\n".join(f'{{"ts": {1709251200 + n * 60}, "temperature": -{18 + n % 3}.{n}, "on": true}}' for n in range(40))
"""A batch that the embedded store logs as a matrix."""


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps(value, ensure_ascii=False, sort_keys=True, default=lambda data: base64.b64encode(data).decode())
    path.write_text(text + "\n", encoding="utf-8")


def add_records(server):
    """One of each kind. No rule that can fire has a channel, so a thawed store sends nothing."""

    def send(method, path, body=None):
        return server.http.request(method, path, json=body).raise_for_status()

    valid = {"min": -60, "max": 100, "except": [85]}
    calibration = [{"from": "2024-03-01T00:20:00Z", "gain": 1, "offset": -0.5, "note": "ice bath"}]
    group = {"keep": {"readings": "36500d"}, "metrics": {"temperature": {"valid": valid}, "build": {"text": True}}}
    send("PATCH", "/v1/groups/cold", group)
    send("PATCH", device_path(FREEZER), {"group": "cold", "metrics": {"temperature": {"calibration": calibration}}})
    send("POST", "/v1/tokens", {"role": "operator", "groups": ["cold"], "expiresAt": "2124-01-01T00:00:00Z"})
    send("DELETE", "/v1/tokens/" + send("POST", "/v1/tokens", {"role": "read"}).json()["id"])

    units = {FREEZER: {"temperature": "°C"}}
    import_id = send("POST", "/v1/imports", {"file": "march.csv", "devices": units}).json()["id"]
    imported = {"deviceId": FREEZER, "ts": "2024-02-01T00:00:00Z", "temperature": -21}
    send("POST", f"/v1/readings?importId={import_id}&historic=true", [imported])
    send("POST", f"/v1/imports/{import_id}/finish", {"added": 1})
    server.post(FREEZER, REGULAR)

    channel = send("POST", "/v1/channels", {"name": "Night duty", "url": f"{server.url}/healthz"}).json()["id"]
    send("POST", "/v1/rules", {"name": "Flood", "metric": "water", "above": 1, "notify": [channel]})
    send("POST", "/v1/rules", {"name": "Door open", "metric": "gap", "above": 5})
    for gap, state in ((9, "firing"), (0, "resolved"), (8, "firing")):
        server.post(FREEZER, {"gap": gap})
        found = wait_until(lambda s=state: send("GET", f"/v1/alerts?state={s}").json()["alerts"], f"a {state} alert")
    send("POST", f"/v1/alerts/{found[0]['id']}/acknowledge", {"note": "Restocking"})


def record(server, token, folder):
    """Keeps what went into the store and what the service then said, but for what changes as time passes."""
    said = answers(server)
    for device in said["devices"].values():
        del device["device"]["status"]
    expected = {"token": token, "sent": bodies() | {FREEZER: REGULAR}, "answers": said, "records": records(server)}
    write_json(folder / "expected.json", expected | {"frozenAt": now_us()})


def freeze_embedded(scratch, folder):
    backend = Backend("embedded", scratch)
    with Server(backend) as server:
        token = fill(server)
        add_records(server)
    with Server(backend) as server:
        wait_until(lambda: count_rows(backend, "log_days") == 1, "the days before today to be sealed")
        # So that both forms of log entry are frozen too.
        server.post(CAMERA, bodies()[CAMERA])
        server.post(FREEZER, REGULAR)
        record(server, token, folder)
    server.run("backup", folder / "backup.ndjson.gz").check_returncode()
    assert set(run_sql(backend, "SELECT substr(data, 1, 1) FROM log WHERE length(data)")) == {(b"[",), (b"{",)}
    assert count_rows(backend, "chunks")
    assert not (scratch / "sensorday.db-wal").exists()
    shutil.copytree(scratch, folder / "data", ignore=shutil.ignore_patterns("address", "reserve", "*.lock"))


def freeze_dynamodb(scratch, folder):
    with run_dynalite(scratch) as dynamodb_url, run_moto() as s3_url:
        backend = Backend.on_aws("dynalite", scratch, dynamodb_url, s3_url)
        with Server(backend) as server:
            token = fill(server)
            add_records(server)
            record(server, token, folder)
        save_aws(backend, folder)


def save_aws(backend, folder):
    write_json(folder / "items.json", typed_items(backend))
    s3, objects = backend.boto3_client("s3"), []
    for entry in s3.list_objects_v2(Bucket=backend.name).get("Contents", []):
        found = s3.get_object(Bucket=backend.name, Key=entry["Key"])
        objects.append({"Key": entry["Key"], "ContentType": found["ContentType"], "Body": found["Body"].read()})
    write_json(folder / "objects.json", objects)


def freeze_each(prefix, embedded, dynamodb):
    target = Path(__file__).parent / f"{prefix}-{FORMAT_VERSION}"
    if target.exists():
        raise SystemExit(f"{target} exists; remove it only if no release has written that format")
    environment = clean_environment()
    os.environ.clear()
    os.environ.update(environment)
    for name, freeze in (("embedded", embedded), ("dynamodb", dynamodb)):
        with tempfile.TemporaryDirectory() as scratch:
            freeze(Path(scratch), target / name)


if __name__ == "__main__":
    freeze_each("format", freeze_embedded, freeze_dynamodb)
