"""What the uplinks of all LoRaWAN network servers have in common, and the reading that one makes."""

from dataclasses import dataclass
from typing import Any

from sensorday.domain.errors import Invalid
from sensorday.domain.readings import Draft
from sensorday.formats.json_numbers import as_number
from sensorday.formats.json_readings import read_time
from sensorday.formats.json_text import read_document
from sensorday.formats.json_values import JsonValues

_NETWORK_METRICS = ("rssi", "snr", "rawPayload", "fPort")
_UNITS = {"rssi": "dBm", "snr": "dB"}


@dataclass(frozen=True, slots=True)
class Uplink:
    """Fields are JSON values as the network sent them, None where it left one out."""

    device_id: str
    device_name: Any
    time: Any
    counter: Any
    port: Any
    payload: Any
    decoded: Any
    gateways: Any
    warnings: tuple[str, ...] = ()


def read_event(body: bytes) -> dict[str, Any]:
    try:
        event = read_document(body)
    except Invalid as error:
        if body.lstrip().startswith(b"{"):
            raise
        raise type(error)("the body is not JSON; set the integration's format to JSON, not Protobuf") from None
    if not isinstance(event, dict):
        raise Invalid("the body is not a JSON object; send one event a request, as the network server does")
    return event


def member(document: Any, key: str) -> Any:
    """`document[key]`, or None whatever else `document` is."""
    return document.get(key) if isinstance(document, dict) else None


def uplink_readings(uplink: Uplink) -> list[Draft]:
    """The uplink's reading, then those of its buffered history.

    Networks do not send an uplink again, so its raw payload is kept if the decoded values cannot be.
    """
    note = "nothing was decoded; add a payload formatter or codec in the network server"
    try:
        values = _decoded_values(uplink.decoded)
    except Invalid as error:
        values, note = JsonValues(), f"the decoded payload cannot be stored ({error})"
    values.warnings[:0] = uplink.warnings
    network = _strongest(uplink.gateways)
    if not values.values and not values.history:
        if isinstance(uplink.payload, str) and uplink.payload:
            values.values["rawPayload"] = uplink.payload
            network["fPort"] = as_number(uplink.port or 0)
            values.warnings.append(f"the payload is kept in base64 as rawPayload, since {note}")
        elif uplink.decoded:
            values.warnings.append(note)
    for name, number in network.items():
        values.add(name, number)
    values.units |= {name: unit for name, unit in _UNITS.items() if name in values.values}
    drafts = values.drafts(uplink.device_id, read_time(uplink.time))
    counter = as_number(uplink.counter)
    drafts[0].source_id = str(counter) if counter and not counter.scale else None
    drafts[0].device_name = uplink.device_name if isinstance(uplink.device_name, str) else None
    drafts[0].is_sent_once = True
    return drafts


def _decoded_values(decoded: Any) -> JsonValues:
    values = JsonValues()
    if isinstance(decoded, dict):
        values.warn_of_repeats(decoded, "")
        values.add_object({f"decoded.{key}" if _is_taken(key, given) else key: given for key, given in decoded.items()})
    elif decoded is not None:
        values.add("decoded", decoded)
    values.check()
    return values


def _is_taken(key: str, given: Any) -> bool:
    return key in _NETWORK_METRICS and not isinstance(given, dict | list)


def _strongest(gateways: Any) -> dict[str, Any]:
    """The RSSI and SNR at the gateway that heard the device best. Networks leave out an SNR of zero."""
    heard = [
        (rssi, as_number(gateway.get("snr", 0)))
        for gateway in (gateways if isinstance(gateways, list) else ())
        if (rssi := as_number(member(gateway, "rssi") or member(gateway, "channel_rssi")))
    ]
    if not heard:
        return {}
    rssi, snr = max(heard, key=lambda signal: [number.as_decimal() for number in signal if number])
    return {"rssi": rssi, "snr": snr}
