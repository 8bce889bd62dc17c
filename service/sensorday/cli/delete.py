"""`sensorday delete`."""

import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer

from sensorday.cli.client import connect
from sensorday.cli.output import progress_bar
from sensorday.core.errors import Invalid, SensordayError, amount
from sensorday.core.names import device_path
from sensorday.core.times import format_time, now_us

# A filter may have years of readings to go through before its first answer.
_TIMEOUT_SECONDS = 3600


def delete(
    device: Annotated[str, typer.Option(metavar="ID", help="The device.")],
    start: Annotated[str, typer.Option("--from", help="A date, an ISO instant or an epoch.")],
    to: Annotated[str | None, typer.Option(help="A date (included) or an instant (not). Default: now.")] = None,
    timezone: Annotated[str | None, typer.Option(help="For the days. Default: the device's.")] = None,
    where: Annotated[list[str] | None, typer.Option(help="A filter such as temperature:eq:85. All must hold.")] = None,
    only_pictures: Annotated[bool, typer.Option("--only-pictures", help="The values stay.")] = False,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only count.")] = False,
    yes: Annotated[bool, typer.Option("--yes", help="Do not ask first.")] = False,
) -> None:
    """Delete a device's readings, or their pictures alone. It counts them and asks first."""
    client, path = connect(), f"{device_path(device)}/readings"
    noun = "picture" if only_pictures else "reading"
    query = {"from": start, "to": to, "tz": timezone, "where": where, "only": "images" if only_pictures else None}

    def send(**more: Any) -> Any:
        return client.request("DELETE", path, params=query | more, timeout=_TIMEOUT_SECONDS).json()

    if dry_run or not yes:
        # Readings that are made while the question is open must not go with those that were counted.
        query["to"] = format_time(now_us()) if to is None else to
        matched = send(dryRun=True)["matched"]
        print(f"This would delete {amount(matched, noun)}.")
        if dry_run or not matched:
            return
        if not sys.stdin.isatty():
            raise Invalid("nothing was deleted, since there is no terminal to ask in; add --yes")
        typer.confirm("This cannot be undone. Go on?", abort=True)
    print(f"Deleted {amount(delete_in_steps(send, 'Deleting', noun), noun)}.")


def delete_in_steps(send: Callable[[], Any], label: str, noun: str) -> int:
    """Repeats a request until it is `done`, and gives how many it deleted in all."""
    deleted, done = 0, False
    try:
        with progress_bar(label) as show:
            while not done:
                step = send()
                deleted, done = deleted + step["deleted"], step["done"]
                show(0, f"{label}: {amount(deleted, noun)}")
    except (SensordayError, KeyboardInterrupt):
        if deleted:
            print(f"Stopped after deleting {amount(deleted, noun)}. Run it again for the rest.")
        raise
    return deleted
