"""`sensorday token create|list|revoke`."""

import sys
from typing import Annotated, Any
from urllib.parse import quote

import typer

from sensorday.access.model import Role
from sensorday.cli.client import connect
from sensorday.cli.output import print_table
from sensorday.core.ranges import RangeRequest
from sensorday.core.times import SECOND, format_time, now_us, parse_duration, parse_zone

token_commands = typer.Typer(help="Create, list and revoke tokens, through the running service.", no_args_is_help=True)

_COLUMNS = {"id": "ID", "role": "ROLE", "reach": "FOR", "createdAt": "CREATED", "name": "NAME"}


@token_commands.command()
def create(
    role: Annotated[Role, typer.Option(help="write posts readings and reads nothing.")] = "write",
    device: Annotated[str | None, typer.Option(help="Limit the token to this one device.")] = None,
    group: Annotated[list[str] | None, typer.Option(help="Limit it to this group; repeat it for several.")] = None,
    expires: Annotated[str | None, typer.Option(help="A duration such as 90d, a last day, or an instant.")] = None,
    name: Annotated[str | None, typer.Option(help="A reminder of who has it.")] = None,
) -> None:
    """Make a token and print its secret, which is not shown again."""
    client = connect()
    service = client.get("/v1/service")
    request = {"role": role, "deviceId": device, "groups": group or None, "name": name}
    request["expiresAt"] = None if expires is None else _expiry(expires, service["timezone"] or "UTC")
    token = client.request("POST", "/v1/tokens", json=request).json()
    print(f"Made the {role} token {token['id']} for {_reach(token) or 'every device'}. Its secret:", file=sys.stderr)
    print(token["token"], flush=True)
    # Only to a terminal, since standard error often goes to a log.
    if role != "write" and sys.stderr.isatty():
        address = service["publicUrl"] or client.url
        print(f"This link opens the dashboard with it: {address}/#token={token['token']}", file=sys.stderr)


def _expiry(text: str, zone: str) -> str:
    now = now_us() // SECOND * SECOND
    if text[:-1].isdecimal() and text[-1:].isalpha():
        return format_time(now + parse_duration(text))
    return format_time(RangeRequest(start="0001-01-01", end=text).resolve(parse_zone(zone), now).end_us)


def _reach(token: dict[str, Any]) -> str | None:
    return token["deviceId"] or ",".join(f"group:{name}" for name in token["groups"] or ()) or None


@token_commands.command("list")
def list_tokens(device: Annotated[str | None, typer.Option(help="Only this device's tokens.")] = None) -> None:
    """List the tokens, without their secrets."""
    tokens = connect().get("/v1/tokens", deviceId=device)["tokens"]
    columns = _COLUMNS | ({"expiresAt": "EXPIRES"} if any(token["expiresAt"] for token in tokens) else {})
    listed = (token | {"reach": _reach(token)} for token in tokens)
    print_table([[token[key] or "-" for key in columns] for token in [columns, *listed]])


@token_commands.command()
def revoke(token_id: Annotated[str, typer.Argument(metavar="ID", help="As `token list` shows it.")]) -> None:
    """Revoke a token."""
    connect().request("DELETE", f"/v1/tokens/{quote(token_id, safe='')}")
    print(f"Revoked {token_id}.")
