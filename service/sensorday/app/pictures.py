"""Stored pictures, for callers that have been given a reading or a signed link to its picture."""

import asyncio

from cachetools import LRUCache

from sensorday.domain.errors import NotFound
from sensorday.domain.images import Image
from sensorday.formats.thumbnails import make_thumbnail
from sensorday.storage.layout import stored_image
from sensorday.storage.ports import Objects

_CACHED_BYTES = 4 * 2**20
_MAX_CACHED_THUMBNAIL_BYTES = 64 * 2**10


class Pictures:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects
        self._thumbnails: LRUCache[str, Image] = LRUCache(_CACHED_BYTES, lambda image: len(image.data) + 512)
        self._held = asyncio.Semaphore(4)
        # Decoding a large picture takes tens of megabytes.
        self._decoding = asyncio.Lock()

    async def read(self, key: str) -> tuple[bytes, str]:
        """The bytes and their content type."""
        data = await self._objects.get(key)
        if data is None:
            raise NotFound("the picture was deleted")
        return data, stored_image(key).content_type

    async def thumbnail(self, key: str) -> Image:
        """Made when it is first asked for and never stored, so it takes no space and cannot outlive its picture."""
        if (cached := self._thumbnails.get(key)) and await self._objects.exists(key):
            return cached
        async with self._held:
            picture = Image(*await self.read(key))
            async with self._decoding:
                thumbnail = await asyncio.to_thread(make_thumbnail, picture)
        if len(thumbnail.data) <= _MAX_CACHED_THUMBNAIL_BYTES:
            self._thumbnails[key] = thumbnail
        return thumbnail
