"""The UTC months in which some readings of a device have had their pictures deleted, and have kept their values.

A dataId is a digest that includes the picture, so such a reading can no longer be verified against its dataId.
"""

from collections.abc import Iterable

from sensorday.domain.times import DAY
from sensorday.storage.layout import date_key, read_all
from sensorday.storage.ports import Table

PICTURE_MONTHS = "#pictures-deleted"
"""Follows a device's id."""


def month_key(time_us: int) -> str:
    return date_key(time_us // DAY)[:7]


class PictureMonths:
    def __init__(self, table: Table) -> None:
        self._table = table

    async def note(self, device_id: str, times: Iterable[int]) -> None:
        """Call before the readings of these instants lose their pictures."""
        await self._table.put([(device_id + PICTURE_MONTHS, key, {}) for key in set(map(month_key, times))])

    async def of(self, device_id: str) -> set[str]:
        return {key for key, _ in await read_all(self._table, device_id + PICTURE_MONTHS)}
