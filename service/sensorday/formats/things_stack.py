"""Webhook messages of The Things Stack."""

from sensorday.domain.errors import Invalid, shown
from sensorday.domain.readings import Draft
from sensorday.formats.lorawan import Uplink, member, read_event, uplink_readings


def read_things_stack(body: bytes) -> list[Draft]:
    """Empty for a message that is not an uplink."""
    event = read_event(body)
    ids, message = event.get("end_device_ids"), event.get("uplink_message")
    if message is None and ids is not None:
        return []
    name, eui = member(ids, "device_id"), member(ids, "dev_eui")
    # A device that is activated by personalisation may have no DevEUI.
    device_id = eui.lower() if isinstance(eui, str) and eui.strip("0") else name
    if not isinstance(device_id, str) or not isinstance(message, dict):
        raise Invalid(
            'the body lacks "end_device_ids" or "uplink_message"; send the JSON of a webhook of The Things Stack v3, '
            "and keep both if you filter its fields"
        )
    complaints = message.get("decoded_payload_warnings")
    return uplink_readings(
        Uplink(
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
    )
