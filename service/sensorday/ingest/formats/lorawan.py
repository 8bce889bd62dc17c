"""The uplinks of The Things Stack's webhooks and of ChirpStack v4's HTTP integration."""

from typing import Any

from sensorday.core.errors import Invalid, shown
from sensorday.core.readings import Draft
from sensorday.ingest.formats.json_readings import read_time
from sensorday.ingest.formats.json_text import read_document
from sensorday.ingest.formats.json_values import JsonValues, as_number

_NETWORK_METRICS = ("rssi", "snr", "rawPayload", "fPort")
_UPLINK_KEYS = frozenset({"rxInfo", "fPort", "data"})
_UNITS = {"rssi": "dBm", "snr": "dB"}


def read_things_stack(body: bytes) -> list[Draft]:
    """Empty for a message that is not an uplink."""
    event = _read_event(body)
    ids, message = event.get("end_device_ids"), event.get("uplink_message")
    if message is None and ids is not None:
        return []
    name, eui = _member(ids, "device_id"), _member(ids, "dev_eui")
    # A device that is activated by personalisation may have no DevEUI.
    device_id = eui.lower() if isinstance(eui, str) and eui.strip("0") else name
    if not isinstance(device_id, str) or not isinstance(message, dict):
        raise Invalid(
            'the body lacks "end_device_ids" or "uplink_message"; send the JSON of a webhook of The Things Stack v3, '
            "and keep both if you filter its fields"
        )
    complaints = message.get("decoded_payload_warnings")
    return _uplink_readings(
        device_id,
        name,
        time=event.get("received_at") or message.get("received_at"),
        counter=message.get("f_cnt"),
        port=message.get("f_port"),
        payload=message.get("frm_payload"),
        decoded=message.get("decoded_payload"),
        gateways=message.get("rx_metadata"),
        warnings=tuple(
            f"the payload formatter warns: {shown(text)}"
            for text in (complaints if isinstance(complaints, list) else ())
            if isinstance(text, str)
        ),
    )


def read_chirpstack(body: bytes, kind: str | None) -> list[Draft]:
    """Empty for an event that is not an uplink. `kind` is the query's `event`, which a relay may have dropped."""
    if kind and kind != "up":
        return []
    event = _read_event(body)
    info = event.get("deviceInfo")
    if not isinstance(eui := _member(info, "devEui"), str):
        raise Invalid('the body lacks "deviceInfo.devEui"; send the JSON of the HTTP integration of ChirpStack v4')
    if not kind and _UPLINK_KEYS.isdisjoint(event):
        return []
    return _uplink_readings(
        eui.lower(),
        _member(info, "deviceName"),
        time=event.get("time"),
        counter=event.get("fCnt"),
        port=event.get("fPort"),
        payload=event.get("data"),
        decoded=event.get("object"),
        gateways=event.get("rxInfo"),
    )


def _read_event(body: bytes) -> dict[str, Any]:
    try:
        event = read_document(body)
    except Invalid as error:
        if body.lstrip().startswith(b"{"):
            raise
        raise type(error)("the body is not JSON; set the integration's format to JSON, not Protobuf") from None
    if not isinstance(event, dict):
        raise Invalid("the body is not a JSON object; send one event a request, as the network server does")
    return event


def _member(document: Any, key: str) -> Any:
    """`document[key]`, or None whatever else `document` is."""
    return document.get(key) if isinstance(document, dict) else None


def _uplink_readings(device_id: str, device_name: Any, warnings: tuple[str, ...] = (), **uplink: Any) -> list[Draft]:
    """The uplink's reading, then those of its buffered history. `uplink` has JSON values as the network sent them.

    Networks do not send an uplink again, so its raw payload is kept if the decoded values cannot be.
    """
    note = "nothing was decoded; add a payload formatter or codec in the network server"
    try:
        values = _decoded_values(uplink["decoded"])
    except Invalid as error:
        values, note = JsonValues(), f"the decoded payload cannot be stored ({error})"
    values.warnings[:0] = warnings
    network = _strongest(uplink["gateways"])
    if not values.values and not values.history:
        if isinstance(uplink["payload"], str) and uplink["payload"]:
            values.values["rawPayload"] = uplink["payload"]
            network["fPort"] = as_number(uplink["port"] or 0)
            values.warnings.append(f"the payload is kept in base64 as rawPayload, since {note}")
        elif uplink["decoded"]:
            values.warnings.append(note)
    for name, number in network.items():
        values.add(name, number)
    values.units |= {name: unit for name, unit in _UNITS.items() if name in values.values}
    drafts = values.drafts(device_id, read_time(uplink["time"]))
    counter = as_number(uplink["counter"])
    drafts[0].source_id = str(counter) if counter and not counter.scale else None
    drafts[0].device_name = device_name if isinstance(device_name, str) else None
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
        if (rssi := as_number(_member(gateway, "rssi") or _member(gateway, "channel_rssi")))
    ]
    if not heard:
        return {}
    rssi, snr = max(heard, key=lambda signal: [number.as_decimal() for number in signal if number])
    return {"rssi": rssi, "snr": snr}
