"""Freezes a small store of each back end in today's format: `python -m tests.operations.frozen.make`.

Run it once for each new FORMAT_VERSION, and keep the older folders as they are: they stand for data in the field.
"""

import base64
import json
import os
import shutil
import tempfile
from pathlib import Path

from sensorday.domain.times import now_us
from sensorday.storage.layout import FORMAT_VERSION
from tests.operations.stores import CAMERA, answers, bodies, fill, typed_items
from tests.support.embedded import count_rows
from tests.support.processes import clean_environment, wait_until
from tests.support.service import Server
from tests.support.stand_ins import Backend, run_dynalite, run_moto


def write_json(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    text = json.dumps(value, ensure_ascii=False, sort_keys=True, default=lambda data: base64.b64encode(data).decode())
    path.write_text(text + "\n", encoding="utf-8")


def record(server, token, folder):
    """Keeps what went into the store and what the service then said."""
    expected = {"token": token, "sent": bodies(), "answers": answers(server), "frozenAt": now_us()}
    write_json(folder / "expected.json", expected)


def freeze_embedded(scratch, folder):
    backend = Backend("embedded", scratch)
    with Server(backend) as server:
        token = fill(server)
    with Server(backend) as server:
        wait_until(lambda: not count_rows(backend, "log"), "the days to be sealed")
        server.post(CAMERA, bodies()[CAMERA])  # So that the log is frozen too.
        record(server, token, folder)
        server.run("backup", folder / "backup.ndjson.gz").check_returncode()
    assert count_rows(backend, "log") and count_rows(backend, "chunks")
    assert not (scratch / "sensorday.db-wal").exists()
    shutil.copytree(scratch, folder / "data", ignore=shutil.ignore_patterns("address", "*.lock"))


def freeze_dynamodb(scratch, folder):
    with run_dynalite(scratch) as dynamodb_url, run_moto() as s3_url:
        backend = Backend.on_aws("dynalite", scratch, dynamodb_url, s3_url)
        with Server(backend) as server:
            record(server, fill(server), folder)
        write_json(folder / "items.json", typed_items(backend))
        s3, objects = backend.boto3_client("s3"), []
        for entry in s3.list_objects_v2(Bucket=backend.name)["Contents"]:
            found = s3.get_object(Bucket=backend.name, Key=entry["Key"])
            objects.append({"Key": entry["Key"], "ContentType": found["ContentType"], "Body": found["Body"].read()})
        write_json(folder / "objects.json", objects)


if __name__ == "__main__":
    target = Path(__file__).parent / f"format-{FORMAT_VERSION}"
    if target.exists():
        raise SystemExit(f"{target} exists; remove it only if no release has written that format")
    environment = clean_environment()
    os.environ.clear()
    os.environ.update(environment)
    for name, freeze in (("embedded", freeze_embedded), ("dynamodb", freeze_dynamodb)):
        with tempfile.TemporaryDirectory() as scratch:
            freeze(Path(scratch), target / name)
