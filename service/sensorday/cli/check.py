"""`sensorday check`."""

import asyncio

import typer

from sensorday.cli.client import require_store
from sensorday.core.errors import amount
from sensorday.settings import Settings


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
    from sensorday.store.sqlite.damage import DamagedFile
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
    from sensorday.backup.check import Checked, find_faults
    from sensorday.server.stores import open_configured

    checked, faults = Checked(), 0
    async with open_configured(settings, "check", only_reads=True) as app:
        async for fault in find_faults(app, checked, only_pictures=only_pictures):
            print(fault, flush=True)
            faults += 1
    readings = "" if only_pictures else f"{amount(checked.readings, 'reading')} and "
    print(f"Checked {readings}{amount(checked.pictures, 'picture')} of {amount(checked.devices, 'device')}.")
    return faults
