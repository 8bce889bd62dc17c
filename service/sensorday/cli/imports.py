"""`sensorday imports`, and `sensorday import --undo`."""

from typing import Annotated
from urllib.parse import quote

import typer

from sensorday.cli.client import connect
from sensorday.cli.output import print_table
from sensorday.cli.progress import progress_bar
from sensorday.domain.amounts import amount
from sensorday.domain.errors import SensordayError


def list_imports(
    device: Annotated[str | None, typer.Option(help="Only this device's imports.", metavar="ID")] = None,
) -> None:
    """List the imports, newest first, with the ids that `import --undo` takes."""
    client, cursor = connect(), None
    rows = [["ID", "STARTED", "STATE", "ADDED", "DEVICES", "FILE"]]
    while True:
        page = client.get("/v1/imports", deviceId=device, cursor=cursor)
        for one in page["imports"]:
            added = "-" if one["added"] is None else f"{one['added']:,}"
            devices = one["devices"][0] if one["deviceCount"] == 1 else amount(one["deviceCount"], "device")
            rows.append([one["id"], f"{one['startedAt'][:19]}Z", one["state"], added, devices, one["file"]])
        if not (cursor := page["nextCursor"]):
            return print_table(rows)


def undo_import(import_id: str) -> None:
    client, deleted, done = connect(), 0, False
    try:
        with progress_bar("Undoing") as show:
            while not done:
                step = client.request("DELETE", f"/v1/imports/{quote(import_id, safe='')}/readings").json()
                deleted, done = deleted + step["deleted"], step["done"]
                show(0, f"Undoing: {amount(deleted, 'reading')}")
    except (SensordayError, KeyboardInterrupt):
        if deleted:
            print(f"Stopped after deleting {amount(deleted, 'reading')}. Run it again for the rest.")
        raise
    print(f"Undid the import {import_id}: {amount(deleted, 'reading')} deleted.")
