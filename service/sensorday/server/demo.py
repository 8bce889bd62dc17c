"""The simulated market garden of `serve --demo`, which posts through the same HTTP API that real devices use.

Every value is a function of the time, so history and live data join up.
"""

import asyncio
import base64
import io
import logging
import math
import random
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import count, groupby

import httpx
from PIL import Image, ImageDraw, ImageFont

from sensorday.core.times import parse_zone, to_us
from sensorday.fleet.last_seen import LastSeen

Measured = dict[str, float | bool | str]


@dataclass(frozen=True, slots=True)
class SimulatedDevice:
    device_id: str
    name: str
    group: str
    step: timedelta
    measure: Callable[[datetime], Measured]
    units: dict[str, tuple[str, int]]
    """Unit and decimals by metric."""
    has_camera: bool = False
    silent_for: timedelta = timedelta()
    outage: tuple[timedelta, timedelta] = (timedelta(), timedelta())
    """The least and greatest age of the readings that never arrived."""
    breakdowns: tuple[tuple[timedelta, timedelta], ...] = ()
    """How long before the demo's start its cooling failed, and for how long."""

    def values(self, moment: datetime, started: datetime) -> Measured:
        values = self.measure(moment)
        for age, length in self.breakdowns:
            if timedelta() <= (broken := moment - started + age) < length:
                warming = 9 * (1 - math.exp(-broken / timedelta(minutes=50)))
                values |= {"temperature": round(float(values["temperature"]) + warming, 2), "compressor": "fault"}
        return values

    def is_online(self, age: timedelta) -> bool:
        return age >= self.silent_for and not self.outage[0] <= age < self.outage[1]


def hour_of(moment: datetime) -> float:
    return moment.hour + moment.minute / 60 + moment.second / 3600


def daylight(moment: datetime, lag_hours: float = 0) -> float:
    """0 from 20:00 to 06:00, 1 at 13:00."""
    return max(0.0, math.sin((hour_of(moment) - lag_hours - 6) / 14 * math.pi))


def cloud_cover(moment: datetime) -> float:
    """0 to 1."""
    return min(1.0, max(0.0, 0.3 + 0.45 * _drift(moment, "front", 600) + 0.3 * _drift(moment, "cloud", 14)))


def _drift(moment: datetime, name: str, minutes: float) -> float:
    """Smooth noise from -1 to 1 that takes a new direction every `minutes`."""
    knot, part = divmod(moment.timestamp() / 60 / minutes, 1)
    before, after = (math.sin(zlib.crc32(f"{name}{knot + ahead}".encode())) for ahead in (0, 1))
    return before + (after - before) * part * part * (3 - 2 * part)


def _outdoor_temperature(moment: datetime) -> float:
    return 13 + 5 * math.sin((hour_of(moment) - 9) / 12 * math.pi) + 2.5 * _drift(moment, "air", 900)


def _greenhouse(moment: datetime) -> Measured:
    sun = daylight(moment) * (1 - 0.7 * cloud_cover(moment))
    warmth = daylight(moment, lag_hours=1) ** 1.5
    temperature = 12 + 0.45 * _outdoor_temperature(moment) + 6 * warmth + 3.5 * sun + 0.35 * _drift(moment, "t", 1.5)
    return {
        "temperature": round(temperature, 2),
        "humidity": round(118 - 2.1 * temperature + 2 * _drift(moment, "mist", 50) + 1.4 * _drift(moment, "h", 2), 1),
        "co2": round(760 - 290 * warmth + 30 * _drift(moment, "soil", 80) + 16 * _drift(moment, "c", 1.5)),
        "light": round(48_000 * sun),
        "vent_open": warmth > 0.62,
    }


def _cold_store(moment: datetime) -> Measured:
    cycle = moment.timestamp() / 60 % 90 / 90
    cooling = cycle < 0.35
    door = 7 <= moment.hour < 18 and _drift(moment, "door", 6) > 0.93
    swing = 1 - cycle / 0.35 if cooling else (cycle - 0.35) / 0.65
    return {
        "temperature": round(2.6 + 1.6 * swing + 1.8 * door + 0.08 * _drift(moment, "cold", 3), 2),
        "door_open": door,
        "compressor": "cooling" if cooling else "idle",
    }


def _weather_mast(moment: datetime) -> Measured:
    return {
        "temperature": round(_outdoor_temperature(moment) + 0.2 * _drift(moment, "mast", 10), 1),
        "pressure": round(1013 - 9 * _drift(moment, "front", 600), 1),
        "wind": round(abs(3 + 2 * _drift(moment, "wind", 240) + 1.2 * _drift(moment, "gust", 5)), 1),
    }


def _soil_probe(moment: datetime) -> Measured:
    hours_since_watering = (hour_of(moment) - 6) % 24
    return {
        "moisture": round(24 + 14 * math.exp(-hours_since_watering / 11) + 0.2 * _drift(moment, "bed", 20), 1),
        "battery": round(3.02 + 0.04 * daylight(moment), 2),
    }


FLEET = (
    SimulatedDevice(
        "demo-greenhouse",
        "Tomato house",
        "Greenhouses",
        timedelta(minutes=1),
        _greenhouse,
        {"temperature": ("°C", 1), "humidity": ("%", 0), "co2": ("ppm", 0), "light": ("lx", 0)},
        has_camera=True,
        outage=(timedelta(hours=50), timedelta(hours=53)),
    ),
    SimulatedDevice(
        "demo-soil-probe",
        "Seedling bed",
        "Greenhouses",
        timedelta(minutes=15),
        _soil_probe,
        {"moisture": ("%", 1), "battery": ("V", 2)},
        silent_for=timedelta(hours=9),
    ),
    SimulatedDevice(
        "demo-cold-store",
        "Cold store",
        "Packing shed",
        timedelta(minutes=3),
        _cold_store,
        {"temperature": ("°C", 1)},
        breakdowns=((timedelta(hours=75), timedelta(hours=2)), (timedelta(minutes=80), timedelta.max)),
    ),
    SimulatedDevice(
        "demo-weather-mast",
        "Weather mast",
        "Outdoors",
        timedelta(minutes=5),
        _weather_mast,
        {"temperature": ("°C", 1), "pressure": ("hPa", 1), "wind": ("m/s", 1)},
    ),
)

RULE = {
    "name": "Cold store warm",
    "group": "Packing shed",
    "metric": "temperature",
    "above": 7,
    "for": "15m",
    "hysteresis": 1,
}


_WIDTH, _HEIGHT, _HORIZON = 720, 480, 300

Colour = tuple[int, ...]


def draw_greenhouse(moment: datetime) -> bytes:
    """A JPEG of `moment`, labelled as simulated. Its sky follows the simulated sun and clouds."""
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


_HISTORY = timedelta(days=7)
_LIVE_STEP_SECONDS = 5
_LIVE_STEPS_A_PICTURE = 24

_log = logging.getLogger(__name__)


async def run_demo(url: str, token: str, seeded: Callable[[], None], last_seen: LastSeen) -> None:
    """Posts a week of history, calls `seeded`, then posts live readings and pictures until cancelled."""
    headers = {"Authorization": f"Bearer {token}"}
    # The service is this very process, so a proxy from the environment could only be in the way.
    async with httpx.AsyncClient(base_url=url, headers=headers, timeout=120, trust_env=False) as client:
        # The simulated sun rises when the viewer's does.
        zone_name = datetime.now().astimezone().strftime("%z")
        now = datetime.now(parse_zone(zone_name))
        # The request log would put the demo's own requests ahead of the welcome text.
        logging.disable(logging.INFO)
        try:
            (await client.post("/v1/rules", json=RULE)).raise_for_status()
            for device in FLEET:
                await _seed(client, device, zone_name, now)
                if device.silent_for:  # Its history has only just arrived, so its last arrival is simulated too.
                    last_seen.change(device.device_id).arrival_us = to_us(now - device.silent_for)
        finally:
            logging.disable(logging.NOTSET)
        seeded()
        await _run_live(client, now)


async def _seed(client: httpx.AsyncClient, device: SimulatedDevice, zone_name: str, now: datetime) -> None:
    settings = {
        "name": f"{device.name} (simulated)",
        "group": device.group,
        "timezone": zone_name,
        "metrics": {name: {"unit": unit, "decimals": decimals} for name, (unit, decimals) in device.units.items()},
    }
    (await client.patch(f"/v1/devices/{device.device_id}", json=settings)).raise_for_status()
    history = [moment for moment in _moments(now, device.step) if device.is_online(now - moment)]
    for _, day in groupby(history, key=datetime.date):
        await _post(client, device, [_reading(device, moment, now, is_picture_due=not moment.minute) for moment in day])
    if device.silent_for:
        # What a logger sends after its battery sagged and its clock reset. The refusal shows under Problems.
        restarted = {"timestamp": "1970-01-01T00:00:42Z", "values": device.measure(now)}
        await client.post(f"/v1/devices/{device.device_id}/readings", json=restarted)


async def _run_live(client: httpx.AsyncClient, started: datetime) -> None:
    for step in count():
        now = datetime.now(started.tzinfo).replace(microsecond=0)
        is_picture_due = step % _LIVE_STEPS_A_PICTURE == 0
        try:
            for device in FLEET:
                if not device.silent_for:
                    await _post(client, device, [_reading(device, now, started, is_picture_due=is_picture_due)])
        except httpx.HTTPError as error:
            _log.warning("a simulated reading was not stored (%s); the next follows in %d s", error, _LIVE_STEP_SECONDS)
        await asyncio.sleep(_LIVE_STEP_SECONDS)


def _moments(now: datetime, step: timedelta) -> list[datetime]:
    """Every `step` from the midnight a week ago up to `now`."""
    first = (now - _HISTORY).replace(hour=0, minute=0, second=0, microsecond=0)
    return [first + turn * step for turn in range((now - first) // step + 1)]


def _reading(
    device: SimulatedDevice, moment: datetime, started: datetime, *, is_picture_due: bool
) -> dict[str, object]:
    reading: dict[str, object] = {"timestamp": moment.isoformat(), "values": device.values(moment, started)}
    if device.has_camera and is_picture_due:
        reading["image"] = base64.b64encode(draw_greenhouse(moment)).decode()
    return reading


async def _post(client: httpx.AsyncClient, device: SimulatedDevice, readings: list[dict[str, object]]) -> None:
    (await client.post(f"/v1/devices/{device.device_id}/readings", json=readings)).raise_for_status()
