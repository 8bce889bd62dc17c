"""Feeds the simulated fleet to a running service, through the same HTTP API that real devices use."""

import asyncio
import base64
import logging
from collections.abc import Callable
from datetime import datetime, timedelta
from itertools import count, groupby

import httpx

from sensorday.core.times import parse_zone, to_us
from sensorday.fleet.last_seen import LastSeen
from sensorday.server.demo.camera import draw_greenhouse
from sensorday.server.demo.fleet import FLEET, RULE, SimulatedDevice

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
