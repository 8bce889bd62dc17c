"""The demo's camera: a drawn greenhouse whose sky follows the simulated sun and clouds."""

import io
import math
import random
from datetime import datetime

from PIL import Image, ImageDraw, ImageFont

from sensorday.server.demo.fleet import cloud_cover, daylight, hour_of

_WIDTH, _HEIGHT, _HORIZON = 720, 480, 300

Colour = tuple[int, ...]


def draw_greenhouse(moment: datetime) -> bytes:
    """A JPEG of `moment`, labelled as simulated."""
    picture = Image.new("RGB", (_WIDTH, _HEIGHT))
    draw = ImageDraw.Draw(picture, "RGBA")
    light = min(1.0, 2.2 * daylight(moment))
    _draw_sky(draw, moment, light)
    draw.rectangle((0, _HORIZON, _WIDTH, _HEIGHT), fill=_lit((122, 92, 66), light))
    frame = _lit((240, 243, 240), light)
    for x in range(0, _WIDTH + 1, 180):
        draw.line((x, _HORIZON, x, 110, _WIDTH / 2 + (x - _WIDTH / 2) * 0.55, 0), fill=frame, width=5)
    for y in (110, _HORIZON):
        draw.line((0, y, _WIDTH, y), fill=frame, width=5)
    _draw_plants(draw, light)
    draw.rectangle((0, _HEIGHT - 30, _WIDTH, _HEIGHT), fill=(0, 0, 0, 150))
    draw.text((12, _HEIGHT - 25), f"SIMULATED   {moment:%Y-%m-%d %H:%M}", font=ImageFont.load_default(17))
    jpeg = io.BytesIO()
    picture.save(jpeg, "JPEG", quality=80)
    return jpeg.getvalue()


def _draw_sky(draw: ImageDraw.ImageDraw, moment: datetime, light: float) -> None:
    hour, clouds = hour_of(moment), cloud_cover(moment)
    twilight = max(0.0, 1 - min(abs(hour - 6.3), abs(hour - 19.7)) / 1.8)
    top = _mix((14, 22, 52), _mix((84, 156, 226), (150, 166, 184), clouds), light)
    bottom = _mix(_mix((34, 48, 86), (204, 228, 244), light), (250, 164, 100), twilight)
    for y in range(0, _HORIZON, 4):
        draw.rectangle((0, y, _WIDTH, y + 4), fill=_mix(top, bottom, y / _HORIZON))
    is_day = 6 <= hour <= 20
    way = (hour - 6) / 14 if is_day else (hour - 20) % 24 / 10
    centre = (40 + way * (_WIDTH - 80), 250 - 195 * math.sin(way * math.pi))
    draw.circle(centre, 32 if is_day else 18, fill=(255, 226, 130) if is_day else (226, 230, 240))
    for place in range(round(clouds * 5)):
        x, y = (place * 290 + hour * 70) % _WIDTH, 50 + place * 53 % 130
        for dx, dy, radius in ((-34, 8, 20), (0, 0, 30), (34, 8, 22)):
            draw.circle((x + dx, y + dy), radius, fill=_lit((246, 248, 250), light))


def _draw_plants(draw: ImageDraw.ImageDraw, light: float) -> None:
    chance = random.Random(1)  # The same plants in every picture.
    for x in range(60, _WIDTH, 100):
        top = chance.randint(190, 240)
        draw.line((x, 430, x, top), fill=_lit((48, 104, 52), light), width=5)
        for y in range(top, 400, 22):
            for side in (-1, 1):
                middle, level = x + side * chance.randint(14, 26), y + chance.randint(-6, 6)
                leaf = _lit((56, chance.randint(128, 168), 70), light)
                draw.ellipse((middle - 21, level - 10, middle + 21, level + 10), fill=leaf)
        for _ in range(5):
            fruit = _lit(chance.choice(((222, 62, 44), (222, 62, 44), (240, 150, 50))), light)
            draw.circle((x + chance.randint(-28, 28), chance.randint(top + 40, 395)), 9, fill=fruit)


def _lit(colour: Colour, light: float) -> Colour:
    return _mix((12, 18, 40), colour, 0.3 + 0.7 * light)


def _mix(start: Colour, end: Colour, part: float) -> Colour:
    return tuple(round(low + (high - low) * part) for low, high in zip(start, end, strict=True))
