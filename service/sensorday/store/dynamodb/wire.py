"""Items to and from DynamoDB's typed JSON, several times faster than the SDK's own serialiser and parser."""

import zlib
from decimal import Decimal
from typing import Any

import msgspec

from sensorday.store.aws.calls import DamagedAnswer
from sensorday.store.layout import PARTITION_KEY, SORT_KEY
from sensorday.store.ports import Attributes, Item

WireItem = dict[str, dict[str, Any]]

_OPERATIONS = ("Query", "GetItem", "BatchGetItem", "BatchWriteItem", "UpdateItem", "DeleteItem")


class Typed(msgspec.Struct, gc=False):
    S: str | None = None
    N: str | None = None
    BOOL: bool | None = None
    B: bytes | None = None
    SS: list[str] | None = None


class Capacity(msgspec.Struct):
    CapacityUnits: float = 0


class Reply(msgspec.Struct):
    """The fields that the service reads from any data call's answer."""

    Item: dict[str, Typed] | None = None
    Attributes: dict[str, Typed] | None = None
    Items: list[dict[str, Typed]] = []
    ScannedCount: int = 0
    LastEvaluatedKey: dict[str, Typed] | None = None
    Responses: dict[str, list[dict[str, Typed]]] = {}
    UnprocessedKeys: dict[str, dict[str, Any]] = {}
    UnprocessedItems: dict[str, list[dict[str, Any]]] = {}
    ConsumedCapacity: Capacity | list[Capacity] | None = None

    @property
    def units(self) -> float:
        consumed = self.ConsumedCapacity or []
        return sum(part.CapacityUnits for part in (consumed if isinstance(consumed, list) else [consumed]))


_decode = msgspec.json.Decoder(Reply).decode
_encode = msgspec.json.Encoder().encode


def to_typed(value: Any) -> dict[str, Any]:
    kind = type(value)
    if kind is int:
        return {"N": str(value)}
    return {"S" if kind is str else "BOOL" if kind is bool else "B" if kind is bytes else "SS": value}


def wire_key(pk: str, sk: str) -> WireItem:
    return {PARTITION_KEY: {"S": pk}, SORT_KEY: {"S": sk}}


def wire_item(pk: str, sk: str, attributes: Attributes) -> WireItem:
    item = wire_key(pk, sk)
    for name, value in attributes.items():
        item[name] = {"N": str(value)} if type(value) is int else to_typed(value)
    return item


def plain_item(item: dict[str, Typed]) -> Item:
    pk, sk = item.pop(PARTITION_KEY).S or "", item.pop(SORT_KEY).S or ""
    try:
        return pk, sk, {name: int(value.N) if value.N else _plain(value) for name, value in item.items()}
    except ValueError:  # A whole number written with an exponent.
        return pk, sk, {name: int(Decimal(value.N)) if value.N else _plain(value) for name, value in item.items()}


def _plain(value: Typed) -> Any:
    return value.S if value.S is not None else value.BOOL if value.BOOL is not None else value.SS or value.B or b""


def install_hooks(client: Any) -> None:
    """Makes the client's data calls return `{"Answer": Reply}`. Signing, sending and errors stay the SDK's."""
    for operation in _OPERATIONS:
        client.meta.events.register(f"before-parse.dynamodb.{operation}", _parse)
    client.meta.events.register("before-parameter-build.dynamodb.BatchWriteItem", _encode_batch)
    client.meta.events.register("before-call.dynamodb.BatchWriteItem", _use_encoded_batch)


def _parse(response_dict: dict[str, Any], customized_response_dict: dict[str, Any], **_: Any) -> None:
    if response_dict["status_code"] >= 300:
        return
    body, checksum = response_dict["body"], response_dict["headers"].get("x-amz-crc32")
    if checksum is not None and checksum != str(zlib.crc32(body)):
        raise DamagedAnswer
    try:
        answer = _decode(body)
    except msgspec.DecodeError:
        raise DamagedAnswer from None
    customized_response_dict["Answer"] = answer
    response_dict["body"] = b"{}"


def _encode_batch(params: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
    """Encodes the request itself, and leaves the SDK an empty one to serialise."""
    context["batch"] = _encode(params)
    params["RequestItems"] = {table: [] for table in params["RequestItems"]}


def _use_encoded_batch(params: dict[str, Any], context: dict[str, Any], **_: Any) -> None:
    params["body"] = context["batch"]
