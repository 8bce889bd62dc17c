"""The demo's simulated market garden. Every value is a function of the time, so history and live data join up."""

import math
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

Values = dict[str, float | bool | str]


@dataclass(frozen=True, slots=True)
class SimulatedDevice:
    device_id: str
    name: str
    group: str
    step: timedelta
    measure: Callable[[datetime], Values]
    units: dict[str, tuple[str, int]]
    """Unit and decimals by metric."""
    has_camera: bool = False
    silent_for: timedelta = timedelta()
    outage: tuple[timedelta, timedelta] = (timedelta(), timedelta())
    """The least and greatest age of the readings that never arrived."""
    breakdowns: tuple[tuple[timedelta, timedelta], ...] = ()
    """How long before the demo's start its cooling failed, and for how long."""

    def values(self, moment: datetime, started: datetime) -> Values:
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


def _greenhouse(moment: datetime) -> Values:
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


def _cold_store(moment: datetime) -> Values:
    cycle = moment.timestamp() / 60 % 90 / 90
    cooling = cycle < 0.35
    door = 7 <= moment.hour < 18 and _drift(moment, "door", 6) > 0.93
    swing = 1 - cycle / 0.35 if cooling else (cycle - 0.35) / 0.65
    return {
        "temperature": round(2.6 + 1.6 * swing + 1.8 * door + 0.08 * _drift(moment, "cold", 3), 2),
        "door_open": door,
        "compressor": "cooling" if cooling else "idle",
    }


def _weather_mast(moment: datetime) -> Values:
    return {
        "temperature": round(_outdoor_temperature(moment) + 0.2 * _drift(moment, "mast", 10), 1),
        "pressure": round(1013 - 9 * _drift(moment, "front", 600), 1),
        "wind": round(abs(3 + 2 * _drift(moment, "wind", 240) + 1.2 * _drift(moment, "gust", 5)), 1),
    }


def _soil_probe(moment: datetime) -> Values:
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
