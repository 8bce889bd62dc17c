"""Events of ChirpStack v4's HTTP integration."""

from sensorday.domain.errors import Invalid
from sensorday.domain.readings import Draft
from sensorday.formats.lorawan import Uplink, member, read_event, uplink_readings

_UPLINK_KEYS = frozenset({"rxInfo", "fPort", "data"})


def read_chirpstack(body: bytes, kind: str | None) -> list[Draft]:
    """Empty for an event that is not an uplink. `kind` is the query's `event`, which a relay may have dropped."""
    if kind and kind != "up":
        return []
    event = read_event(body)
    info = event.get("deviceInfo")
    if not isinstance(eui := member(info, "devEui"), str):
        raise Invalid('the body lacks "deviceInfo.devEui"; send the JSON of the HTTP integration of ChirpStack v4')
    if not kind and _UPLINK_KEYS.isdisjoint(event):
        return []
    return uplink_readings(
        Uplink(
            eui.lower(),
            member(info, "deviceName"),
            time=event.get("time"),
            counter=event.get("fCnt"),
            port=event.get("fPort"),
            payload=event.get("data"),
            decoded=event.get("object"),
            gateways=event.get("rxInfo"),
        )
    )
