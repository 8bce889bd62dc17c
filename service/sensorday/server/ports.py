"""The two ports on DynamoDB and S3, and on SQLite and a folder."""

from collections.abc import AsyncIterator
from contextlib import aclosing, asynccontextmanager
from pathlib import Path

from sensorday.domain.errors import Misconfigured
from sensorday.storage.objects.folder import Folder, make_folder
from sensorday.storage.ports import Objects, Table, TableStats


@asynccontextmanager
async def open_embedded(folder: Path) -> AsyncIterator[tuple[Table, Objects]]:
    from sensorday.storage.sqlite.opening import open_sqlite

    make_data_folder(folder)
    async with open_sqlite(folder / "sensorday.db") as table:
        yield table, Folder(folder)


@asynccontextmanager
async def open_aws(
    table: str, bucket: str, region: str | None = None, s3_public_url: str | None = None
) -> AsyncIterator[tuple[Table, Objects]]:
    # Imported here, so that the embedded store does not carry the SDK in memory.
    from sensorday.storage.aws.clients import open_clients
    from sensorday.storage.dynamodb.table import DynamoTable
    from sensorday.storage.objects.s3 import Bucket

    stats = TableStats()
    async with (
        open_clients(region, s3_public_url) as clients,
        aclosing(DynamoTable(clients.dynamodb, table, stats)) as opened,
    ):
        yield opened, Bucket(clients, bucket, stats)


def make_data_folder(folder: Path) -> None:
    try:
        make_folder(folder)
    except OSError as error:
        raise Misconfigured(
            f"cannot create the data folder {folder} ({error.strerror}); set SENSORDAY_DATA_DIR to a writable one"
        ) from None
