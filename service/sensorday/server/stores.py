"""Opens the store that the settings name."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sensorday.app.application import Application, open_application
from sensorday.domain.errors import Unavailable
from sensorday.domain.settings import DeviceSettings
from sensorday.server.ports import open_aws, open_embedded
from sensorday.settings import Settings
from sensorday.storage.ports import NewReadingStore

_RESEND = "send the request again"


def reading_store_for(*, is_embedded: bool) -> NewReadingStore:
    """Only the engine in use is imported, which keeps the other out of memory."""
    if is_embedded:
        from sensorday.storage.sqlite.readings import SqliteReadings

        return SqliteReadings
    from sensorday.storage.dynamodb.readings import DynamoReadings

    return DynamoReadings


@asynccontextmanager
async def open_configured(settings: Settings, *, trust_clock: bool = False) -> AsyncIterator[Application]:
    """A fault's remedy is worded for a client, and leaves the block worded for whoever ran the command."""
    if settings.table and settings.bucket:
        opening = open_aws(settings.table, settings.bucket, settings.region, settings.s3_public_url)
    else:
        opening = open_embedded(settings.data_dir)
    new_readings = reading_store_for(is_embedded=not settings.table)
    try:
        async with (
            opening as (table, objects),
            open_application(
                table, objects, new_readings, DeviceSettings(settings.timezone), trust_clock=trust_clock
            ) as app,
        ):
            yield app
    except Unavailable as error:
        cause, _, remedy = str(error).partition("; ")
        if remedy == _RESEND and settings.table:
            remedy = f"check the network and the AWS_* variables, then {_RESEND}"
        raise Unavailable(f"{cause}; {remedy.replace(_RESEND, 'run the command again')}") from None
