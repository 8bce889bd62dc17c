"""Messages that wait to be delivered. One that is too large for an item goes on in further items."""

from collections.abc import Collection, Sequence
from itertools import groupby
from typing import Any

import msgspec
from msgspec.structs import replace

from sensorday.domain.messages import Message, MessagePart
from sensorday.storage.conditions import Not, exists
from sensorday.storage.layout import read_all
from sensorday.storage.ports import Change, Row, Table
from sensorday.storage.records.packing import PACKED, pack, unpack

OUTBOX = "#outbox"
_ITEM_CHARS = 300_000  # DynamoDB holds 400 KB an item.


class Outbox:
    def __init__(self, table: Table) -> None:
        self._table = table

    async def add(self, message: Message) -> None:
        """A message that is there already stays as it is."""
        packed = pack(message)[PACKED]
        first, *rest = (packed[start : start + _ITEM_CHARS] for start in range(0, len(packed), _ITEM_CHARS))
        if rest and not await self._table.get(OUTBOX, message.key):
            await self._table.put([(OUTBOX, f"{message.key}/{n:04}", {PACKED: one}) for n, one in enumerate(rest)])
        change = Change({PACKED: first, "items": 1 + len(rest)})
        await self._table.update(OUTBOX, message.key, change, Not(exists(PACKED)))

    async def get(self, key: str) -> Message | None:
        return next(iter(await self._read(key, key + "/:")), None)

    async def all(self) -> list[Message]:
        """Oldest first."""
        return await self._read("message#", "message$")

    async def outdate(self, key: str, topics: Collection[str]) -> None:
        """Takes the parts on these topics out of a message."""
        await self._table.update(OUTBOX, key, Change(add={"outdated": [*topics]}), exists(PACKED))

    async def remove(self, key: str) -> None:
        rest = await read_all(self._table, OUTBOX, key + "/", key + "/:")
        await self._table.delete([(OUTBOX, key)])
        if rest:
            await self._table.delete([(OUTBOX, one) for one, _ in rest])

    async def _read(self, low: str, high: str) -> list[Message]:
        groups = groupby(await read_all(self._table, OUTBOX, low, high), lambda row: row[0].partition("/")[0])
        return [message for key, rows in groups if (message := _message(key, [*rows]))]


def _message(key: str, rows: Sequence[Row]) -> Message | None:
    """None without its first item, which is written last and removed first."""
    first_key, first = rows[0]
    if first_key != key:
        return None
    if "items" not in first:
        return _from_format_2(unpack(first, dict[str, Any]))
    message = unpack({PACKED: "".join(item[PACKED] for _, item in rows[: first["items"]])}, Message)
    return replace(message, parts=tuple(one for one in message.parts if one.topic not in first.get("outdated", ())))


def _from_format_2(old: dict[str, Any]) -> Message:
    """That format kept the finished text and the webhook's body. They are sent as they were."""
    raw = msgspec.json.decode(old["body"], type=dict[str, msgspec.Raw])["alerts"]
    alerts = msgspec.json.decode(raw)
    heading, _, text = old["text"].partition("\n\n")
    part = MessagePart(
        heading,
        text,
        picture_key=old["picture_key"],
        tone="alarm" if old["is_alarm"] else "over",
        incident=alerts[0]["id"] if len(alerts) == 1 else None,
        alerts=tuple(map(bytes, msgspec.json.decode(raw, type=list[msgspec.Raw]))),
    )
    about = frozenset(alert["deviceId"] for alert in alerts)
    return Message(old["id"], old["channel_id"], old["created_us"], (part,), about=about, number=old["batch_number"])
