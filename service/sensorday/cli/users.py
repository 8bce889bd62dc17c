"""`sensorday user add|list|reset|remove`."""

import secrets
import sys
from typing import Annotated, Any

import typer

from sensorday.access.people.model import UserRole
from sensorday.cli.client import Client, connect
from sensorday.cli.output import print_table
from sensorday.core.errors import Invalid, NotFound, shown

user_commands = typer.Typer(help="Add, list and remove users, through the running service.", no_args_is_help=True)

Who = Annotated[str, typer.Argument(metavar="EMAIL", help="Their address, or their id as `user list` shows it.")]


@user_commands.command()
def add(
    email: str,
    role: Annotated[UserRole, typer.Option(help="A manager needs --group, and an admin takes none.")] = "read",
    group: Annotated[list[str] | None, typer.Option(help="Limit them to this group; repeat it for several.")] = None,
    name: Annotated[str | None, typer.Option(help="For the audit log and notes. Default: the address.")] = None,
) -> None:
    """Add a user, and print the link with which they choose a password."""
    request = {"email": email, "name": name or email, "role": role, "groups": group or None}
    user = connect().request("POST", "/v1/users", json=request, headers={"Idempotency-Key": secrets.token_hex()}).json()
    print(f"Added {user['email']} with the role {role} for {_reach(user)}.", file=sys.stderr)
    _print_link(user)


@user_commands.command("list")
def list_users() -> None:
    """List the users."""
    rows = [
        [one["id"], one["email"], one["role"], _reach(one), "set" if one["hasPassword"] else "invited", one["name"]]
        for one in connect().listed("/v1/users", "users")
    ]
    print_table([["ID", "EMAIL", "ROLE", "FOR", "PASSWORD", "NAME"], *rows])


@user_commands.command()
def reset(who: Who) -> None:
    """Print a link with which a user chooses a new password. The old one works until then."""
    client = connect()
    _print_link(client.request("POST", f"/v1/users/{_find(client, who)}/invitation").json())


@user_commands.command()
def remove(
    who: Who,
    confirm: Annotated[
        bool, typer.Option("--confirm", help="Also if that revokes links or leaves nobody to tell.")
    ] = False,
) -> None:
    """Remove a user, end their sessions, and revoke their links."""
    client = connect()
    try:
        client.request("DELETE", f"/v1/users/{_find(client, who)}", params={"confirm": confirm})
    except Invalid as error:
        raise Invalid(str(error).replace("send it again with confirm=true", "add --confirm")) from None
    print(f"Removed {who}.")


def _find(client: Client, who: str) -> str:
    ids: list[str] = [
        one["id"] for one in client.listed("/v1/users", "users") if who.lower() in (one["id"], one["email"])
    ]
    if not ids:
        raise NotFound(f"there is no user {shown(who)}; `sensorday user list` shows them")
    if len(ids) > 1:
        raise Invalid(f"several users have the address {shown(who)}; give an id from `sensorday user list`")
    return ids[0]


def _reach(user: dict[str, Any]) -> str:
    return ",".join(user["groups"] or ["every device"])


def _print_link(answer: dict[str, Any]) -> None:
    mailed = ", and is being mailed to them" if answer["mailed"] else ""
    print(f"This link sets their password. It works once, within three days{mailed}:", file=sys.stderr)
    print(answer["invitation"], flush=True)
