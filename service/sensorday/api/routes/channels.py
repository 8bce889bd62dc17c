"""Channels: where messages go."""

from typing import Annotated, Any

from fastapi import Path, Query, Response

from sensorday.api import channel_models as models
from sensorday.api.dependencies import Admin, Caller, NoParameters, json_response, token_router
from sensorday.api.openapi import BEARER, REPEATABLE, problems, ref, request_body
from sensorday.api.paging import PageParameters, page_of
from sensorday.domain.alerts.channels import Channel, ChannelHealth, is_webhook, shown_url
from sensorday.domain.times import format_time

router = token_router("alerts")

ChannelPath = Annotated[str, Path(alias="id")]


@router.post(
    "/v1/channels",
    status_code=201,
    response_model=models.SavedChannel,
    responses=problems(408, 413),
    openapi_extra=BEARER | REPEATABLE | request_body({"application/json": ref(models.ChannelRequest)}),
)
async def create_channel(caller: Admin, _: NoParameters) -> Response:
    """Makes a channel. This answer is the only time that a webhook's signing secret is shown."""
    asked = await caller.json(models.ChannelRequest)
    channel_id = "ch_" + caller.unique_hex(12)
    channel = await caller.app.channels.create(caller.grant, asked.name, asked.url.strip(), channel_id)
    return json_response(_json_channel(channel, None) | _json_secret(channel), 201)


@router.get("/v1/channels", response_model=models.ChannelList, openapi_extra=BEARER)
async def list_channels(caller: Admin, params: Annotated[PageParameters, Query()]) -> Response:
    """All channels, oldest first, with how the last delivery to each went."""
    every, health = await caller.app.channels.all(), await caller.app.channels.health()
    channels, cursor = page_of(caller, "channels", every, params)
    return json_response(
        {"channels": [_json_channel(one, health.get(one.id)) for one in channels], "nextCursor": cursor}
    )


@router.get("/v1/channels/{id}", response_model=models.Channel, openapi_extra=BEARER)
async def get_channel(caller: Admin, channel_id: ChannelPath, _: NoParameters) -> Response:
    """One channel."""
    return json_response(await _with_health(caller, await caller.app.channels.get(channel_id)))


@router.patch(
    "/v1/channels/{id}",
    response_model=models.SavedChannel,
    responses=problems(408, 413),
    openapi_extra=BEARER | request_body({"application/json": ref(models.ChannelPatch)}),
)
async def patch_channel(caller: Admin, channel_id: ChannelPath, _: NoParameters) -> Response:
    """Changes the name or the URL. Messages that are waiting go to the new URL at once."""
    asked = await caller.json(models.ChannelPatch)
    channel = await caller.app.channels.change(caller.grant, channel_id, asked.name, asked.url and asked.url.strip())
    return json_response(
        await _with_health(caller, channel) | (_json_secret(channel) if asked.url else {"secret": None})
    )


@router.delete("/v1/channels/{id}", status_code=204, openapi_extra=BEARER)
async def delete_channel(caller: Admin, channel_id: ChannelPath, _: NoParameters) -> Response:
    """Deletes a channel that no rule notifies, with the messages that wait for it."""
    await caller.app.channels.delete(caller.grant, channel_id)
    return Response(status_code=204)


@router.post("/v1/channels/{id}/test", response_model=models.ChannelTest, openapi_extra=BEARER)
async def test_channel(caller: Admin, channel_id: ChannelPath, _: NoParameters) -> Response:
    """Sends a test message once, and says whether it was taken."""
    error = await caller.app.channels.test(channel_id)
    return json_response({"delivered": error is None, "error": error})


async def _with_health(caller: Caller, channel: Channel) -> dict[str, Any]:
    return _json_channel(channel, (await caller.app.channels.health()).get(channel.id))


def _json_secret(channel: Channel) -> dict[str, Any]:
    return {"secret": channel.secret if is_webhook(channel.url) else None}


def _json_channel(channel: Channel, health: ChannelHealth | None) -> dict[str, Any]:
    health = health or ChannelHealth()
    return {
        "id": channel.id,
        "name": channel.name,
        "url": shown_url(channel.url),
        "createdAt": format_time(channel.created_us),
        "failing": health.error is not None,
        "failingSince": health.failing_since_us and format_time(health.failing_since_us),
        "lastError": health.error,
        "lastDeliveredAt": health.delivered_us and format_time(health.delivered_us),
    }
