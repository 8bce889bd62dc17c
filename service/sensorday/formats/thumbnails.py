"""A small JPEG of a picture."""

import io
from typing import Any

from sensorday.domain.images import Image
from sensorday.formats.images import open_picture

SIDE_PIXELS = 320
# A baseline JPEG is decoded at down to an eighth of its size. Any other picture is decoded whole, at up to six bytes
# a pixel.
_MAX_DECODED_PIXELS = 13_000_000
_QUALITY = 75


def make_thumbnail(image: Image) -> Image:
    """The picture itself if it is small already, too large to decode, or undecodable. Blocks, so run it in a thread."""
    from PIL import ImageOps

    file = io.BytesIO()
    try:
        with open_picture(image) as picture:
            pixels = picture.width * picture.height
            if max(picture.size) <= SIDE_PIXELS:
                return image
            picture.draft("RGB", (SIDE_PIXELS, SIDE_PIXELS))
            if (pixels if "progressive" in picture.info else picture.width * picture.height) > _MAX_DECODED_PIXELS:
                return image
            small = ImageOps.contain(_in_eight_bits(picture), (SIDE_PIXELS, SIDE_PIXELS))
            ImageOps.exif_transpose(small).convert("RGB").save(file, "JPEG", quality=_QUALITY)
    except Exception:  # Pillow reports damage in many ways, and a browser may still make something of the picture.
        return image
    return min(image, Image(file.getvalue(), "image/jpeg"), key=lambda one: len(one.data))


def _in_eight_bits(picture: Any) -> Any:
    """Pillow would clip the 16 bits of a thermal camera's picture to white, and resize a palette without smoothing."""
    if picture.mode.startswith("I"):
        return picture.point(lambda level: level / 257).convert("L")
    return picture.convert("RGB") if picture.mode in ("1", "P") else picture
