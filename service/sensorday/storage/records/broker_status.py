"""How the MQTT subscription is doing, as the replica that holds it tells the others and its own next start."""

from collections.abc import Callable

import msgspec

from sensorday.domain.broker import BrokerStatus
from sensorday.domain.times import CLOCK_TOLERANCE
from sensorday.storage.layout import STORE
from sensorday.storage.ports import Table

_KEY = (STORE, "mqtt")


class BrokerStatusRecord:
    def __init__(self, table: Table, clock: Callable[[], int]) -> None:
        self._table = table
        self._clock = clock

    async def save(self, status: BrokerStatus) -> None:
        await self._table.put([(*_KEY, {"status": msgspec.json.encode(status).decode(), "at": self._clock()})])

    async def load(self, *, if_recent: bool) -> BrokerStatus | None:
        """None if no replica has saved one, or with `if_recent` none lately."""
        item = await self._table.get(*_KEY)
        if item is None or (if_recent and self._clock() - item["at"] > 2 * CLOCK_TOLERANCE):
            return None
        return msgspec.json.decode(item["status"], type=BrokerStatus)
