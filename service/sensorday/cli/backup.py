"""`sensorday backup` and `sensorday restore`."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from sensorday.settings import Settings

_DASH = Path("-")


def backup(file: Annotated[Path, typer.Argument(metavar="FILE", help="Where to write; - is standard output.")]) -> None:
    """Copy the whole configured store into one file. The service may keep running."""
    from sensorday.cli.backup_run import back_up

    asyncio.run(back_up(Settings(), None if file == _DASH else file))


def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A file from `sensorday backup`; - is standard input.")],
    check: Annotated[bool, typer.Option("--check", help="Only verify the file.")] = False,
    tokens: Annotated[bool | None, typer.Option(help="Restore the tokens that this store has not revoked.")] = None,
    replace_settings: Annotated[
        bool, typer.Option("--replace-settings", help="Where a setting differs, take the backup's.")
    ] = False,
) -> None:
    """Verify a backup, then add what the configured store lacks. Safe to repeat, and while the service runs."""
    from sensorday.cli.backup_run import open_backup, restore_from, verify

    path = None if file == _DASH else file
    name = str(path or "the input")
    with open_backup(path) as opened:
        is_whole = verify(opened, name)
        if not check:
            options = {"is_whole": is_whole, "replace_settings": replace_settings}
            asyncio.run(restore_from(opened, name, Settings(), tokens=tokens, **options))
