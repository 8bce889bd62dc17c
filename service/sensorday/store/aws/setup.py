"""Creates the table, its indexes and the private bucket where they are missing."""

import time
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import boto3
import stamina
from botocore.config import Config
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError, NoRegionError

from sensorday.core.errors import Misconfigured
from sensorday.store.aws.clients import NO_CREDENTIALS, NO_REGION, is_aws_endpoint, s3_options
from sensorday.store.dynamodb.table import check_table, table_definition

_WAIT_SECONDS = 1800
_CONFIG = Config(retries={"mode": "standard", "total_max_attempts": 4}, connect_timeout=5, read_timeout=30)

PUBLIC_ACCESS_BLOCK = dict.fromkeys(
    ("BlockPublicAcls", "IgnorePublicAcls", "BlockPublicPolicy", "RestrictPublicBuckets"), True
)
# A page that fetches a picture's `href` is redirected to S3 with the origin "null", so no narrower rule would do.
# Reading still takes a signed link.
CORS_RULE = {"AllowedMethods": ["GET"], "AllowedOrigins": ["*"], "AllowedHeaders": ["*"]}


def set_up(table: str, bucket: str, region: str | None) -> Iterator[str]:
    """Does what is missing, and tells of each step. Safe to repeat."""
    try:
        session = boto3.Session(region_name=region)
        yield from _set_up_table(session.client("dynamodb", config=_CONFIG), table)
        on_aws = is_aws_endpoint(session.client("s3").meta.endpoint_url)
        yield from _set_up_bucket(session.client("s3", config=_CONFIG.merge(Config(**s3_options(not on_aws)))), bucket)
    except NoCredentialsError:
        raise Misconfigured(NO_CREDENTIALS) from None
    except NoRegionError:
        raise Misconfigured(NO_REGION) from None
    except (BotoCoreError, ClientError, ValueError) as error:
        cause = " ".join(str(error).split())
        raise Misconfigured(f"{cause}; check the names, the AWS_* variables and their permissions") from None


def _code(error: ClientError) -> str:
    return str(error.response.get("Error", {}).get("Code"))


def _set_up_table(client: Any, name: str) -> Iterator[str]:
    is_new = False
    try:
        client.describe_table(TableName=name)
    except client.exceptions.ResourceNotFoundException:
        with suppress(client.exceptions.ResourceInUseException):
            client.create_table(TableName=name, **table_definition())
            is_new = True
    yield f"Created the table {name}." if is_new else f"The table {name} exists."
    table = _when_active(client, name)
    if is_new:  # For a table that exists, its owner may have chosen to go without.
        yield _turn_on_recovery(client, name)
    # An index of a provisioned table needs a capacity. It holds only devices, so little will do to begin with.
    is_provisioned = bool(table.get("ProvisionedThroughput", {}).get("WriteCapacityUnits"))
    capacity = {"ProvisionedThroughput": {"ReadCapacityUnits": 5, "WriteCapacityUnits": 5}} if is_provisioned else {}
    for index in check_table(name, table):
        # Some servers replace the table's definitions with those given, so give the ones it has as well.
        keys = [{"AttributeName": key["AttributeName"], "AttributeType": "S"} for key in index["KeySchema"]]
        keys += [one for one in table["AttributeDefinitions"] if one not in keys]
        client.update_table(
            TableName=name, AttributeDefinitions=keys, GlobalSecondaryIndexUpdates=[{"Create": index | capacity}]
        )
        table = _when_active(client, name)
        yield f"Created the index {index['IndexName']}."


def _turn_on_recovery(client: Any, name: str) -> str:
    """The service works without it, so a stand-in that lacks the call or a missing permission stops nothing."""
    # For a while after a table becomes active, DynamoDB answers that its backups are still being enabled.
    retry = stamina.retry(on=client.exceptions.ContinuousBackupsUnavailableException, attempts=None, timeout=1200)
    try:
        retry(client.update_continuous_backups)(
            TableName=name, PointInTimeRecoverySpecification={"PointInTimeRecoveryEnabled": True}
        )
    except ClientError as error:
        return (
            f"Point-in-time recovery is OFF ({_code(error)}); on AWS, turn it on in the table's Backups tab, "
            "which needs dynamodb:UpdateContinuousBackups."
        )
    return "Turned on point-in-time recovery."


def _when_active(client: Any, name: str) -> Any:
    """The SDK's waiter polls every 20 s and ignores indexes."""
    give_up, pause = time.monotonic() + _WAIT_SECONDS, 0.05
    while time.monotonic() < give_up:
        with suppress(client.exceptions.ResourceNotFoundException):  # DescribeTable may lag just after CreateTable.
            table = client.describe_table(TableName=name)["Table"]
            check_table(name, table)
            states = {index.get("IndexStatus", "ACTIVE") for index in table.get("GlobalSecondaryIndexes", ())}
            if states | {table["TableStatus"]} == {"ACTIVE"}:
                return table
        time.sleep(pause)
        pause = min(2 * pause, 2)
    raise Misconfigured(f"the table {name} is still not active; run `sensorday init` again later")


def _set_up_bucket(client: Any, name: str) -> Iterator[str]:
    try:
        client.head_bucket(Bucket=name)
    except ClientError as error:
        if _code(error) not in ("404", "NoSuchBucket", "NotFound"):
            raise Misconfigured(
                f"the bucket {name} is another account's, or closed to these credentials ({_code(error)}); "
                "set SENSORDAY_BUCKET to a name of your own"
            ) from None
    else:
        yield f"The bucket {name} exists."
        return
    region = client.meta.region_name
    location = {} if region == "us-east-1" else {"CreateBucketConfiguration": {"LocationConstraint": region}}
    # Replicas that start together may all run `init`.
    with suppress(client.exceptions.BucketAlreadyOwnedByYou):
        client.create_bucket(Bucket=name, **location)
    try:
        client.put_public_access_block(Bucket=name, PublicAccessBlockConfiguration=PUBLIC_ACCESS_BLOCK)
    except ClientError:
        # Other servers may lack the call. Their new buckets are private as they are.
        if is_aws_endpoint(client.meta.endpoint_url):
            raise
    yield f"Created the private bucket {name}."
    try:
        client.put_bucket_cors(Bucket=name, CORSConfiguration={"CORSRules": [CORS_RULE]})
    except ClientError as error:
        yield f"It has no CORS rule ({_code(error)}), so your own pages can show pictures but may not fetch() them."
