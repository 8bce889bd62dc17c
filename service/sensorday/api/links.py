"""Links to pictures, made when a reading is read."""

import asyncio
import hmac
from functools import cached_property
from typing import Any

from starlette.requests import Request

from sensorday.api.service import service_of
from sensorday.api.signing import signature
from sensorday.app.application import Application
from sensorday.domain.images import StoredImage
from sensorday.domain.names import device_path
from sensorday.domain.readings import Reading
from sensorday.domain.times import SECOND, format_time
from sensorday.formats.export import json_reading

THUMBNAIL = "/thumbnail"
"""Follows a picture's key in the path of its thumbnail."""

_LINK_SECONDS = 3600
# Links made within the same ten minutes are equal, so a browser fetches the picture once.
_LINK_STEP_SECONDS = 600


class Links:
    def __init__(self, request: Request) -> None:
        self._request = request
        self._app = service_of(request).app

    @cached_property
    def _base(self) -> str:
        return service_of(self._request).base_url(self._request)

    def href(self, device_id: str, data_id: str) -> str:
        """The lasting address of a reading's picture, which needs a token."""
        return f"{self._base}{device_path(device_id)}/readings/{data_id}/image"

    async def url(self, image: StoredImage) -> tuple[str, int]:
        """A link that needs no token, and the second at which it ends."""
        now = self._app.clock() // SECOND
        if link := await self._app.pictures.direct_link(image.key):
            await asyncio.sleep(0)  # Signing for S3 takes half a millisecond, and a page may hold thousands.
            return link[0], now + link[1]
        expires = now - now % _LINK_STEP_SECONDS + _LINK_SECONDS
        return self._signed(image.key, expires), expires

    async def image(self, reading: Reading) -> dict[str, Any] | None:
        if reading.image is None:
            return None
        url, expires = await self.url(reading.image)
        return {
            "url": url,
            # S3's links end at any second. Rounding up makes this one last as long, and keeps it equal for a while.
            "thumbnailUrl": self._signed(reading.image.key + THUMBNAIL, expires + -expires % _LINK_STEP_SECONDS),
            "expiresAt": format_time(expires * SECOND),
            "href": self.href(reading.device_id, reading.data_id),
            "contentType": reading.image.content_type,
            "bytes": reading.image.size_bytes,
        }

    async def readings(self, readings: list[Reading]) -> list[dict[str, Any]]:
        return [json_reading(reading, await self.image(reading) if reading.image else None) for reading in readings]

    def _signed(self, path: str, expires: int) -> str:
        return f"{self._base}/{path}?expires={expires}&signature={_sign(self._app, path, str(expires))}"


def is_good_link(app: Application, key: str, expires: str, signed: str) -> bool:
    is_ours = hmac.compare_digest(_sign(app, key, expires).encode(), signed.encode())
    return is_ours and int(expires) * SECOND > app.clock()


def _sign(app: Application, key: str, expires: str) -> str:
    return signature(app.identity.secret, "image", key, expires).hex()
