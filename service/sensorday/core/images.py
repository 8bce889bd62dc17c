"""Telling a whole JPEG, PNG or WebP from anything else."""

import hashlib
from functools import cache
from typing import Any

import msgspec

from sensorday.core.errors import Invalid, TooLarge
from sensorday.core.limits import MAX_IMAGE_BYTES, MAX_IMAGE_PIXELS, BoundedReads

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


_MAX_READS = 200_000
_JPEG_SCAN = b"\xff\xda"
_JPEG_END = b"\xff\xd9"
_PNG_END = b"IEND\xaeB`\x82"


@cache
def _plugins() -> dict[str, tuple[Any, Any]]:
    """By content type, Pillow's function that opens such a file and its test of the first bytes.

    `PIL.Image.open` would also warn of a large picture, and warnings cannot be silenced for one thread alone.
    """
    # A service without cameras never pays for the import.
    from PIL import Image as Pillow
    from PIL.JpegImagePlugin import JpegImageFile
    from PIL.PngImagePlugin import PngImageFile
    from PIL.WebPImagePlugin import WebPImageFile

    names = (kind.format for kind in (JpegImageFile, PngImageFile, WebPImageFile))
    return {Pillow.MIME[name]: Pillow.OPEN[name] for name in names}


def read_image(data: bytes) -> Image:
    """Finds the picture's type, which is quick. `check_whole` does the slow part."""
    if len(data) > MAX_IMAGE_BYTES:
        raise TooLarge(f"the image is over {MAX_IMAGE_BYTES // 2**20} MiB; send it smaller or more compressed")
    for content_type, (_, accepts) in _plugins().items():
        if accepts(data[:16]):
            return Image(data, content_type)
    raise Invalid("the image is not a JPEG, PNG or WebP; send the file's bytes unchanged (curl: --data-binary @file)")


def open_picture(image: Image) -> Any:
    """A Pillow image that has yet to be decoded."""
    return _plugins()[image.content_type][0](BoundedReads(image.data, _MAX_READS))


def check_whole(image: Image) -> None:
    """Raises `Invalid` for a picture that is cut off, damaged or huge. Blocks, so run it in a thread."""
    try:
        with open_picture(image) as picture:
            if picture.width * picture.height > MAX_IMAGE_PIXELS:
                megapixels = MAX_IMAGE_PIXELS // 10**6
                raise Invalid(f"the image claims over {megapixels} megapixels; send it at a lower resolution")
            if image.content_type == "image/jpeg":
                _check_jpeg(picture, image.data, header_bytes=picture.fp.tell())
            else:
                picture.verify()
            # Pillow stops short of a PNG's last checksum.
            if image.content_type == "image/png" and _PNG_END not in image.data:
                raise EOFError
    except Invalid:
        raise
    except Exception:  # Pillow reports damage as OSError, SyntaxError, ValueError, struct.error and more.
        raise Invalid("the image is cut off or damaged; send the whole file again") from None


def _check_jpeg(picture: Any, data: bytes, header_bytes: int) -> None:
    bands_in_first_scan = data[data.rfind(_JPEG_SCAN, 0, header_bytes) + 4]
    if "progressive" in picture.info or bands_in_first_scan < len(picture.getbands()):
        # Decoding several scans would hold every coefficient, six bytes a pixel, however small the file is.
        if data.find(_JPEG_END, header_bytes) < 0:
            raise EOFError
    else:
        # A JPEG has no checksum or length, so only decoding finds a cut. An eighth of the size will do.
        picture.draft("L", (1, 1))
        picture.load()
