"""Channels, and how the last deliveries to each went."""

import msgspec

from sensorday.domain.alerts.channels import Channel, ChannelHealth
from sensorday.storage.conditions import exists
from sensorday.storage.layout import read_all
from sensorday.storage.ports import Attributes, Change, Table

CHANNELS = "#channels"
CHANNEL_HEALTH = "#channel-health"


def _channel(channel_id: str, item: Attributes) -> Channel:
    return Channel(channel_id, item["name"], item["url"], item["secret"], item["createdAt"])


class ChannelRecords:
    def __init__(self, table: Table) -> None:
        self._table = table

    async def all(self) -> dict[str, Channel]:
        """Oldest first."""
        channels = [_channel(*row) for row in await read_all(self._table, CHANNELS)]
        return {channel.id: channel for channel in sorted(channels, key=lambda channel: channel.created_us)}

    async def get(self, channel_id: str) -> Channel | None:
        item = await self._table.get(CHANNELS, channel_id)
        return _channel(channel_id, item) if item else None

    async def save(self, channel: Channel, *, is_new: bool) -> None:
        item = {"name": channel.name, "url": channel.url, "secret": channel.secret, "createdAt": channel.created_us}
        await self._table.update(CHANNELS, channel.id, Change(item), None if is_new else exists("url"))

    async def delete(self, channel_id: str) -> None:
        await self._table.delete([(CHANNELS, channel_id), (CHANNEL_HEALTH, channel_id)])

    async def health(self) -> dict[str, ChannelHealth]:
        return {key: msgspec.convert(item, ChannelHealth) for key, item in await read_all(self._table, CHANNEL_HEALTH)}

    async def clear_error(self, channel_id: str) -> None:
        await self._table.update(
            CHANNEL_HEALTH, channel_id, Change(remove=["failing_since_us", "error"]), exists("error")
        )

    async def record_attempt(self, channel_id: str, now_us: int, error: str | None) -> None:
        if error is None:
            change = Change({"delivered_us": now_us}, remove=["failing_since_us", "error"])
        else:
            change = Change({"error": error}, default={"failing_since_us": now_us})
        await self._table.update(CHANNEL_HEALTH, channel_id, change)
