"""The table that the service needs, and whether the one that DynamoDB describes will do."""

from typing import Any

from sensorday.core.errors import Misconfigured
from sensorday.store.layout import INDEXES, PARTITION_KEY, SORT_KEY


def table_definition() -> dict[str, Any]:
    """CreateTable's parameters, without the name."""
    attributes = {PARTITION_KEY, SORT_KEY, *(name for index in INDEXES for name in (index.partition, index.sort))}
    return {
        "BillingMode": "PAY_PER_REQUEST",
        "KeySchema": _key_schema(PARTITION_KEY, SORT_KEY),
        "AttributeDefinitions": [{"AttributeName": name, "AttributeType": "S"} for name in sorted(attributes)],
        "GlobalSecondaryIndexes": [
            {
                "IndexName": index.name,
                "KeySchema": _key_schema(index.partition, index.sort),
                "Projection": {"ProjectionType": "KEYS_ONLY"},
            }
            for index in INDEXES
        ],
    }


def check_table(name: str, table: dict[str, Any]) -> list[dict[str, Any]]:
    """Gives the indexes that a described table lacks. Raises unless those and some waiting are all that it needs."""
    status = table["TableStatus"]
    if status == "DELETING":
        raise Misconfigured(f"the table {name} is being deleted; run `sensorday init` once it is gone")
    if status not in ("CREATING", "ACTIVE", "UPDATING"):
        raise Misconfigured(f"the table {name} is {status}; check its KMS key, or restore it from a backup")
    wanted = table_definition()
    types = {one["AttributeName"]: one["AttributeType"] for one in table["AttributeDefinitions"]}
    present = {index["IndexName"]: index for index in table.get("GlobalSecondaryIndexes", ())}
    indexes = wanted["GlobalSecondaryIndexes"]
    if (
        table["KeySchema"] != wanted["KeySchema"]
        or any(types.get(one["AttributeName"], "S") != "S" for one in wanted["AttributeDefinitions"])
        or any(present.get(index["IndexName"], index)["KeySchema"] != index["KeySchema"] for index in indexes)
    ):
        raise Misconfigured(f"the table {name} is not Sensorday's; set SENSORDAY_TABLE to an unused name")
    return [index for index in indexes if index["IndexName"] not in present]


def _key_schema(partition: str, sort: str) -> list[dict[str, str]]:
    return [{"AttributeName": partition, "KeyType": "HASH"}, {"AttributeName": sort, "KeyType": "RANGE"}]
