"""`sensorday init`."""

import asyncio
from contextlib import suppress

from sensorday.settings import Settings


def init() -> None:
    """Create the table, its indexes and the private bucket if they are missing. Safe to repeat."""
    settings = Settings()
    if settings.table and settings.bucket:
        from sensorday.storage.aws.setup import set_up

        for step in set_up(settings.table, settings.bucket, settings.region):
            print(step, flush=True)
    asyncio.run(_open(settings))
    if not settings.table:
        print(f"The embedded store is in {settings.data_dir}. For AWS, set SENSORDAY_TABLE and SENSORDAY_BUCKET.")
    print("Ready: run `sensorday serve`.")


async def _open(settings: Settings) -> None:
    """Opening the store records its format, and proves that the service will be able to."""
    from sensorday.server.stores import open_configured
    from sensorday.storage.sqlite.ownership import FolderInUse

    with suppress(FolderInUse):  # Then the process that has it open has proved that.
        async with open_configured(settings, "init"):
            pass
