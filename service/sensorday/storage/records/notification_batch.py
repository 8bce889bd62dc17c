"""The batch of notifications that is being turned into messages. It lies beside them, in the outbox's partition."""

import msgspec

from sensorday.domain.alerts.notifications import Notification
from sensorday.storage.conditions import Not, Test, exists
from sensorday.storage.ports import Change, Table
from sensorday.storage.records.outbox import OUTBOX
from sensorday.storage.records.packing import pack, unpack

_KEY = (OUTBOX, "batch")


class NotificationBatch(msgspec.Struct, frozen=True):
    """What is told together. There is one at a time, and it is stored before any of its messages."""

    number: int = 0
    token: str = ""
    """Random, and part of its messages' ids."""
    notifications: tuple[Notification, ...] = msgspec.field(default=(), name="notices")
    """Empty once its messages are stored and its alerts have recorded that."""


class BatchRecord:
    def __init__(self, table: Table) -> None:
        self._table = table

    async def get(self) -> NotificationBatch:
        item = await self._table.get(*_KEY)
        return unpack(item, NotificationBatch) if item else NotificationBatch()

    async def replace(self, old: NotificationBatch, new: NotificationBatch) -> bool:
        """False if another replica has replaced `old` first."""
        # The new token passes too, in case the client retries a write that landed.
        unchanged = Test("token", "IN", (old.token, new.token)) if old.number else Not(exists("token"))
        return await self._table.update(*_KEY, Change(pack(new) | {"token": new.token}), unchanged) is not None
