"""A picture, as sent and as stored."""

import hashlib

import msgspec

EXTENSIONS = {"image/jpeg": "jpg", "image/png": "png", "image/webp": "webp"}


class Image(msgspec.Struct, frozen=True):
    """A picture's bytes as sent, with the type that their first bytes show."""

    data: bytes
    content_type: str

    def digest(self) -> bytes:
        return hashlib.sha256(self.data).digest()


class StoredImage(msgspec.Struct, frozen=True):
    key: str
    content_type: str
    size_bytes: int
