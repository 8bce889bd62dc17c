"""`sensorday backup`, `restore` and `check`, which open the store themselves. What they need is loaded only then."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from sensorday.cli.client import require_store
from sensorday.core.errors import amount
from sensorday.settings import Settings

_DASH = Path("-")


def backup(file: Annotated[Path, typer.Argument(metavar="FILE", help="Where to write; - is standard output.")]) -> None:
    """Copy the whole configured store into one file. The service may keep running."""
    from sensorday.cli.backup_run import back_up

    asyncio.run(back_up(Settings(), None if file == _DASH else file))


def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A file from `sensorday backup`; - is standard input.")],
    check: Annotated[bool, typer.Option("--check", help="Only verify the file.")] = False,
    tokens: Annotated[
        bool | None,
        typer.Option(help="Default: restore them, unless release 0.1.0 made both the backup and the store."),
    ] = None,
    passwords: Annotated[
        bool, typer.Option("--passwords", help="Restore passwords to another store too, when nobody has left since.")
    ] = False,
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
            options = {"is_whole": is_whole, "passwords": passwords, "replace_settings": replace_settings}
            asyncio.run(restore_from(opened, name, Settings(), tokens=tokens, **options))


def check() -> None:
    """Verify the whole configured store: every reading and picture. The service may keep running."""
    settings = Settings()
    faults = (
        asyncio.run(_check_readings(settings, only_pictures=False)) if settings.table else _check_embedded(settings)
    )
    if faults:
        print(f"The store is damaged in {amount(faults, 'place')}.")
        raise typer.Exit(1)
    print("The store is whole.")


def _check_embedded(settings: Settings) -> int:
    from sensorday.store.sqlite.connections import DamagedFile
    from sensorday.store.sqlite.opening import prepare_file
    from sensorday.store.sqlite.verification import verify_file

    path = settings.data_dir / "sensorday.db"
    require_store(settings)
    prepare_file(path)
    found = verify_file(path, in_full=True)
    for error in found.damage:
        print(f"{error.fault}; {error.remedy}")
    sealed = f"{amount(found.readings, 'reading')} in {amount(found.chunks, 'chunk')}"
    print(f"Checked {path}: {amount(found.records, 'record')}, {sealed}, and {found.logged:,} in the log.")
    if any(isinstance(error, DamagedFile) for error in found.damage):
        print("The pictures were not checked, since the database cannot be relied on.")
        return len(found.damage)
    return len(found.damage) + asyncio.run(_check_readings(settings, only_pictures=True))


async def _check_readings(settings: Settings, *, only_pictures: bool) -> int:
    from sensorday.backup.reading import find_faults
    from sensorday.backup.records import RecordCounts
    from sensorday.server.stores import open_configured

    checked, faults = RecordCounts(), 0
    async with open_configured(settings, "check", only_reads=True) as app:
        async for fault in find_faults(app, checked, only_pictures=only_pictures):
            print(fault, flush=True)
            faults += 1
    readings = "" if only_pictures else f"{amount(checked.readings, 'reading')} and "
    print(f"Checked {readings}{amount(checked.images, 'picture')} of {amount(checked.devices, 'device')}.")
    return faults
