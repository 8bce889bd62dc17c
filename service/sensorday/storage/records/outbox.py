"""Messages that wait to be delivered, and the batch that is being turned into messages."""

import msgspec

from sensorday.domain.alerts.notifications import Notice
from sensorday.storage.conditions import Not, Test, exists
from sensorday.storage.layout import read_all
from sensorday.storage.ports import Change, Table
from sensorday.storage.records.packing import PACKED, fits, pack, unpack

OUTBOX = "#outbox"
_BATCH = "batch"


class Batch(msgspec.Struct, frozen=True):
    """What is told together. There is one at a time, and it is stored before any of its messages."""

    number: int = 0
    token: str = ""
    """Random, and part of its messages' ids."""
    notices: tuple[Notice, ...] = ()
    """Empty once its messages are stored and its alerts have recorded that."""


class Message(msgspec.Struct, frozen=True):
    id: str
    channel_id: str
    batch_number: int
    created_us: int
    alert_ids: frozenset[str]
    text: str
    body: bytes
    """What a webhook is sent."""
    is_alarm: bool
    picture_key: str | None = None
    is_reminder: bool = False
    """It only repeats, so a later message about its alerts makes it needless."""

    @property
    def key(self) -> str:
        return f"message#{self.batch_number:012}#{self.id}"

    @property
    def fits(self) -> bool:
        return fits(pack(self))


class Outbox:
    def __init__(self, table: Table) -> None:
        self._table = table

    async def batch(self) -> Batch:
        item = await self._table.get(OUTBOX, _BATCH)
        return unpack(item, Batch) if item else Batch()

    async def replace_batch(self, old: Batch, new: Batch) -> bool:
        """False if another replica has replaced `old` first."""
        # The new token passes too, in case the client retries a write that landed.
        unchanged = Test("token", "IN", (old.token, new.token)) if old.number else Not(exists("token"))
        return await self._table.update(OUTBOX, _BATCH, Change(pack(new) | {"token": new.token}), unchanged) is not None

    async def add(self, message: Message) -> None:
        """A message that is there already stays as it is."""
        await self._table.update(OUTBOX, message.key, Change(pack(message)), Not(exists(PACKED)))

    async def get(self, key: str) -> Message | None:
        item = await self._table.get(OUTBOX, key)
        return unpack(item, Message) if item else None

    async def all(self) -> list[Message]:
        """Oldest first."""
        return [unpack(item, Message) for _, item in await read_all(self._table, OUTBOX, "message#", "message$")]

    async def remove(self, key: str) -> None:
        await self._table.delete([(OUTBOX, key)])
