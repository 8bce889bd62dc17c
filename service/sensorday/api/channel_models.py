"""The JSON shapes of channels."""

from typing import Annotated

from pydantic import Field

from sensorday.api.models import Instant, Label, NextCursor, Shape
from sensorday.domain.alerts.channels import MAX_URL_CHARS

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


class Channel(Shape):
    id: str
    name: str
    url: str = Field(description="The scheme, and the host where that is no secret.", examples=["https://example.com"])
    createdAt: Instant
    failing: bool = Field(description="Its last delivery failed.")
    failingSince: Instant | None
    lastError: str | None
    lastDeliveredAt: Instant | None


class SavedChannel(Channel):
    secret: str | None = Field(description="Signs a webhook's messages. It is shown only when a URL is set.")


class ChannelList(Shape):
    channels: list[Channel]
    nextCursor: NextCursor


class ChannelTest(Shape):
    delivered: bool
    error: str | None


BODIES = (ChannelRequest, ChannelPatch)
