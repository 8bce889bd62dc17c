"""`sensorday settings` and `sensorday apply`."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from sensorday.cli.client import connect
from sensorday.cli.output import open_output
from sensorday.core.answers import decode_exactly, encode_json
from sensorday.core.errors import Invalid, Unavailable, amount

# A first run for thousands of devices writes each of them.
_WAIT_SECONDS = 3600


def settings(
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: standard output.")] = None,
) -> None:
    """Write the groups, devices, rules, channels, boards and schedules as YAML, without secrets."""
    from sensorday.cli.settings_file import as_yaml

    text = as_yaml(decode_exactly(connect().request("GET", "/v1/settings", timeout=_WAIT_SECONDS).content))
    with open_output(output) as file:
        file.write(text.encode())


def apply(
    file: Annotated[Path, typer.Argument(help="YAML, as `sensorday settings` writes it.")],
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show the changes, and make none.")] = False,
    prune: Annotated[
        bool, typer.Option("--prune", help="Remove what the file's sections leave out, but never a device.")
    ] = False,
    confirm: Annotated[
        bool,
        typer.Option("--confirm", help="Go ahead with a change that removes data, rules, tokens or recipients."),
    ] = False,
) -> None:
    """Make the service's settings those of a file. If it has a mistake, nothing is changed."""
    from sensorday.cli.settings_file import SettingsFile

    source, options = SettingsFile(file), {"dryRun": dry_run, "prune": prune, "confirm": confirm}
    body = encode_json(source.settings)
    client = connect()
    try:
        response = client.request("POST", "/v1/settings/apply", params=options, content=body, timeout=_WAIT_SECONDS)
    except Unavailable as error:
        raise Unavailable(f"{error}. If a part of the file was applied, applying it again does the rest") from None
    result = decode_exactly(response.content)
    for change in result["changes"]:
        _print_change(change)
    for mistake in result["mistakes"]:
        at, reason = mistake["at"], mistake["reason"].replace("send it again with confirm=true", "add --confirm")
        entry = f"{_entry(*at[:2])}: " if len(at) > 1 else ""
        print(f"{source.place_of(at, reason)}: {entry}{reason}", file=sys.stderr)
    count = amount(len(result["changes"]), "change")
    if result["mistakes"]:
        made = f"made only the {count} above" if result["changes"] else "changed nothing"
        raise Invalid(f"{made}; mend the file, and apply it again")
    print("Nothing to change." if not result["changes"] else f"Would make {count}." if dry_run else f"Made {count}.")


def _entry(section: str, entry_id: str) -> str:
    return f"{section.removesuffix('s')} {entry_id}"


def _print_change(change: dict[str, Any]) -> None:
    before, after = change["before"], change["after"]
    print(change["action"], _entry(change["section"], change["id"]))
    for name in before | after:
        old, new = (encode_json(one[name]).decode() if name in one else "unset" for one in (before, after))
        print(f"  {name}:", {"create": new, "delete": old}.get(change["action"], f"{old} -> {new}"))
