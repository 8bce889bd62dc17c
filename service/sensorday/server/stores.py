"""Opens the store that the settings name."""

from collections.abc import AsyncIterator
from contextlib import AsyncExitStack, asynccontextmanager, closing, suppress
from pathlib import Path
from typing import cast

from sensorday.app.application import Application, open_application
from sensorday.domain.errors import Unavailable
from sensorday.domain.settings import DeviceSettings
from sensorday.server.ports import make_data_folder, open_aws, open_embedded
from sensorday.settings import Settings
from sensorday.storage.engine import NewReadingStore
from sensorday.storage.ports import Objects, Table, Volume
from sensorday.storage.sqlite.ownership import FolderInUse, own_folder
from sensorday.storage.sqlite.table import SqliteTable
from sensorday.storage.sqlite.verification import verifying
from sensorday.storage.sqlite.volume import SqliteVolume, make_room_to_start

_RESEND = "send the request again"


def reading_store_for(*, is_embedded: bool) -> NewReadingStore:
    """Only the engine in use is imported, which keeps the other out of memory."""
    if is_embedded:
        from sensorday.storage.sqlite.readings import SqliteReadings

        return SqliteReadings
    from sensorday.storage.dynamodb.readings import DynamoReadings

    return DynamoReadings


@asynccontextmanager
async def open_configured(
    settings: Settings, command: str, *, only_reads: bool = False, trust_clock: bool = False
) -> AsyncIterator[Application]:
    """Raises `FolderInUse` if another process writes to the embedded store, unless this command only reads.

    A fault's remedy is worded for a client, and leaves the block worded for whoever ran the command.
    """
    if only_reads and not settings.table:
        with suppress(FolderInUse):  # A store of an older format needs writes first, unless its owner has made them.
            async with open_configured(settings, command):
                pass
    defaults = DeviceSettings(settings.timezone, None, settings.keep_readings, settings.keep_pictures)
    new_readings, volume = reading_store_for(is_embedded=not settings.table), None
    try:
        async with AsyncExitStack() as stack:
            if settings.table and settings.bucket:
                opening = open_aws(settings.table, settings.bucket, settings.region, settings.s3_public_url)
                table, objects = await stack.enter_async_context(opening)
            else:
                table, objects, volume = await _open_folder(stack, settings.data_dir, None if only_reads else command)
            app = await stack.enter_async_context(
                open_application(table, objects, new_readings, defaults, trust_clock=trust_clock, volume=volume)
            )
            if command == "serve" and not settings.table:
                await stack.enter_async_context(verifying(cast(SqliteTable, table).database))
            yield app
    except Unavailable as error:
        cause, _, remedy = str(error).partition("; ")
        if remedy == _RESEND and settings.table:
            remedy = f"check the network and the AWS_* variables, then {_RESEND}"
        raise Unavailable(f"{cause}; {remedy.replace(_RESEND, 'run the command again')}") from None


async def _open_folder(stack: AsyncExitStack, folder: Path, owner: str | None) -> tuple[Table, Objects, Volume | None]:
    """Without an owner, for reading alone."""
    make_data_folder(folder)
    if owner:
        stack.enter_context(own_folder(folder, owner))
        make_room_to_start(folder)
    table, objects = await stack.enter_async_context(open_embedded(folder))
    database = cast(SqliteTable, table).database
    if not owner:
        database.writer.is_read_only = True
        return table, objects, None
    volume = stack.enter_context(closing(SqliteVolume(database)))
    await volume.limit_log()
    return table, objects, volume
