"""Channels: where messages go."""

from typing import Annotated

from msgspec.structs import asdict
from pydantic import Field

from sensorday.core.answers import Answer, Instant, NextCursor, about, optional_time
from sensorday.core.times import to_datetime
from sensorday.http.dependencies import Admin, Caller, IdPath, PageParameters
from sensorday.http.openapi import REPEATABLE
from sensorday.http.routing import TokenRouter
from sensorday.http.shapes import Label, Shape
from sensorday.notify.model import MAX_URL_CHARS, Channel, ChannelHealth, is_webhook, shown_url

router = TokenRouter("alerts")


SecretUrl = Annotated[
    str,
    Field(
        description="`http(s)://` is the signed webhook, and all else an Apprise URL. It is never shown again.",
        json_schema_extra={"maxLength": MAX_URL_CHARS},
    ),
]


class ChannelRequest(Shape):
    name: Label = Field(examples=["Night duty"])
    url: SecretUrl


class ChannelPatch(Shape):
    name: Label | None = None
    url: SecretUrl | None = None


class ChannelAnswer(Answer):
    id: str
    name: str
    url: Annotated[str, about("The scheme, and the host where that is no secret.", example="https://example.com")]
    created_at: Instant
    failing: Annotated[bool, about("Its last delivery failed.")]
    failing_since: Instant | None
    last_error: str | None
    last_delivered_at: Instant | None


class SavedChannel(ChannelAnswer):
    secret: Annotated[str | None, about("Signs a webhook's messages. It is shown only when a URL is set.")]


class ChannelList(Answer):
    channels: list[ChannelAnswer]
    next_cursor: NextCursor


class ChannelTest(Answer):
    delivered: bool
    error: str | None


@router.post("/v1/channels", status_code=201, openapi_extra=REPEATABLE)
async def create_channel(caller: Admin, body: ChannelRequest) -> SavedChannel:
    """Makes a channel. This answer is the only time that a webhook's signing secret is shown."""
    channel_id = "ch_" + caller.unique_hex(12)
    channel = await caller.app.channels.create(caller.grant, body.name, body.url.strip(), channel_id)
    return SavedChannel(**asdict(_channel_answer(channel, None)), secret=_secret(channel))


@router.get("/v1/channels")
async def list_channels(caller: Admin, params: PageParameters) -> ChannelList:
    """All channels, oldest first, with how the last delivery to each went."""
    every, health = await caller.app.channels.all(), await caller.app.channels.health()
    channels, cursor = params.page_of(caller.cursors("channels"), every, lambda one: [one.created_us, one.id])
    return ChannelList([_channel_answer(one, health.get(one.id)) for one in channels], cursor)


@router.get("/v1/channels/{id}")
async def get_channel(caller: Admin, channel_id: IdPath) -> ChannelAnswer:
    """One channel."""
    return await _with_health(caller, await caller.app.channels.get(channel_id))


@router.patch("/v1/channels/{id}")
async def patch_channel(caller: Admin, channel_id: IdPath, body: ChannelPatch) -> SavedChannel:
    """Changes the name or the URL. Messages that are waiting go to the new URL at once."""
    channel = await caller.app.channels.change(caller.grant, channel_id, body.name, body.url and body.url.strip())
    return SavedChannel(**asdict(await _with_health(caller, channel)), secret=_secret(channel) if body.url else None)


@router.delete("/v1/channels/{id}")
async def delete_channel(caller: Admin, channel_id: IdPath) -> None:
    """Deletes a channel that no rule notifies, with the messages that wait for it."""
    await caller.app.channels.delete(caller.grant, channel_id)


@router.post("/v1/channels/{id}/test")
async def test_channel(caller: Admin, channel_id: IdPath) -> ChannelTest:
    """Sends a test message once, and says whether it was taken."""
    error = await caller.app.channels.test(channel_id)
    return ChannelTest(delivered=error is None, error=error)


async def _with_health(caller: Caller, channel: Channel) -> ChannelAnswer:
    return _channel_answer(channel, (await caller.app.channels.health()).get(channel.id))


def _secret(channel: Channel) -> str | None:
    return channel.secret if is_webhook(channel.url) else None


def _channel_answer(channel: Channel, health: ChannelHealth | None) -> ChannelAnswer:
    health = health or ChannelHealth()
    return ChannelAnswer(
        id=channel.id,
        name=channel.name,
        url=shown_url(channel.url),
        created_at=to_datetime(channel.created_us),
        failing=health.error is not None,
        failing_since=optional_time(health.failing_since_us),
        last_error=health.error,
        last_delivered_at=optional_time(health.delivered_us),
    )
