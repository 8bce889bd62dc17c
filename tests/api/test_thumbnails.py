import io
import random

import pytest
from PIL import Image as Pillow

from sensorday.core.images import read_image
from sensorday.store.pictures import make_thumbnail
from tests.support.service import device_path


def noise(mode, size, kind, **options):
    file, blank = io.BytesIO(), Pillow.new(mode, size)
    Pillow.frombytes(mode, size, random.Random(1).randbytes(len(blank.tobytes()))).save(file, kind, **options)
    return file.getvalue()


def opened(data):
    return Pillow.open(io.BytesIO(make_thumbnail(read_image(data)).data))


def test_a_thumbnail_is_small_and_its_link_opens_nothing_else(server, device):
    data = noise("RGB", (1280, 720), "JPEG")
    assert server.http.post(device_path(device) + "/images", content=data).status_code == 201
    link = server.readings(device, start="2020-01-01")[0]["image"]["thumbnailUrl"]
    with server.client() as anyone:
        small = anyone.get(link)
        assert small.headers["content-type"] == "image/jpeg"
        assert Pillow.open(io.BytesIO(small.content)).size == (320, 180)
        assert len(small.content) < len(data) / 10
        assert anyone.get(link.replace("/thumbnail", "")).status_code == 403
        assert anyone.get(link.replace("expires=", "expires=1")).status_code == 403


@pytest.mark.parametrize(
    ("mode", "kind"),
    [("L", "JPEG"), ("CMYK", "JPEG"), ("RGBA", "WEBP"), *((mode, "PNG") for mode in ("1", "P", "LA", "RGBA", "I;16"))],
)
def test_every_kind_of_picture_gets_one(mode, kind):
    small = opened(noise(mode, (1600, 800), kind))
    assert (small.format, small.size) == ("JPEG", (320, 160))
    assert mode != "I;16" or 100 < small.convert("L").getpixel((9, 9)) < 156


def test_a_thumbnail_stands_as_its_picture_is_shown():
    exif = Pillow.Exif()
    exif[0x0112] = 6
    assert opened(noise("RGB", (800, 400), "JPEG", exif=exif)).size == (160, 320)


def test_a_picture_that_is_small_huge_or_damaged_stands_for_itself():
    huge = io.BytesIO()
    Pillow.new("1", (4000, 4000)).save(huge, "PNG")
    for data in (noise("RGB", (64, 48), "PNG"), huge.getvalue(), noise("RGB", (800, 800), "JPEG")[:5000]):
        assert make_thumbnail(read_image(data)).data == data
