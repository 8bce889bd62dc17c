"""Opens the store that the settings name."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from sensorday.app.application import Store, open_store
from sensorday.domain.errors import Unavailable
from sensorday.server.ports import open_aws, open_embedded
from sensorday.settings import Settings

_RESEND = "send the request again"


@asynccontextmanager
async def open_configured(settings: Settings) -> AsyncIterator[Store]:
    """A fault's remedy is worded for a client, and leaves the block worded for whoever ran the command."""
    if settings.table and settings.bucket:
        opening = open_aws(settings.table, settings.bucket, settings.region, settings.s3_public_url)
    else:
        opening = open_embedded(settings.data_dir)
    try:
        async with opening as (table, objects), open_store(table, objects, settings.timezone) as store:
            yield store
    except Unavailable as error:
        cause, _, remedy = str(error).partition("; ")
        if remedy == _RESEND and settings.table:
            remedy = f"check the network and the AWS_* variables, then {_RESEND}"
        raise Unavailable(f"{cause}; {remedy.replace(_RESEND, 'run the command again')}") from None
