"""Stored pictures, for callers that have been given a reading or a signed link to its picture."""

from sensorday.domain.errors import NotFound
from sensorday.storage.layout import stored_image
from sensorday.storage.ports import Objects


class Pictures:
    def __init__(self, objects: Objects) -> None:
        self._objects = objects

    async def direct_link(self, key: str) -> tuple[str, int] | None:
        """An address of the object store's own, and the seconds it lasts. None: the service serves the bytes."""
        return await self._objects.link(key)

    async def read(self, key: str) -> tuple[bytes, str]:
        """The bytes and their content type."""
        data = await self._objects.get(key)
        if data is None:
            raise NotFound("the picture was deleted")
        return data, stored_image(key).content_type
