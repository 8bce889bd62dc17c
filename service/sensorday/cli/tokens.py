"""`sensorday token create|list|revoke`."""

import sys
from enum import StrEnum
from typing import Annotated
from urllib.parse import quote

import typer

from sensorday.cli.client import connect
from sensorday.cli.output import print_table

token_commands = typer.Typer(help="Create, list and revoke tokens, through the running service.", no_args_is_help=True)

_COLUMNS = {"id": "ID", "role": "ROLE", "deviceId": "DEVICE", "createdAt": "CREATED", "name": "NAME"}


class Role(StrEnum):
    write = "write"
    read = "read"
    admin = "admin"


@token_commands.command()
def create(
    role: Annotated[Role, typer.Option(help="write posts readings and reads nothing.")] = Role.write,
    device: Annotated[str | None, typer.Option(help="Limit the token to this device.")] = None,
    name: Annotated[str | None, typer.Option(help="A reminder of who has it.")] = None,
) -> None:
    """Make a token and print its secret, which is not shown again."""
    token = connect().request("POST", "/v1/tokens", json={"role": role, "deviceId": device, "name": name}).json()
    print(f"Made the {role} token {token['id']} for {device or 'every device'}. Its secret:", file=sys.stderr)
    print(token["token"])


@token_commands.command("list")
def list_tokens(device: Annotated[str | None, typer.Option(help="Only this device's tokens.")] = None) -> None:
    """List the tokens, without their secrets."""
    tokens = connect().get("/v1/tokens", deviceId=device)["tokens"]
    print_table([[token[key] or "-" for key in _COLUMNS] for token in [_COLUMNS, *tokens]])


@token_commands.command()
def revoke(token_id: Annotated[str, typer.Argument(metavar="ID", help="As `token list` shows it.")]) -> None:
    """Revoke a token."""
    connect().request("DELETE", f"/v1/tokens/{quote(token_id, safe='')}")
    print(f"Revoked {token_id}.")
