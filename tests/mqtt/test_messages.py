"""Topics and payloads, without a broker."""

import json
import re
from decimal import Decimal

import pytest
from paho.mqtt.client import topic_matches_sub

from sensorday.core.errors import Invalid
from sensorday.core.readings import Rejection
from sensorday.ingest.formats.line_protocol import DEVICE_TAGS
from sensorday.ingest.mqtt.inbox import Inbox, InboxMessage
from sensorday.ingest.mqtt.payloads import read_message
from sensorday.ingest.mqtt.status import parse_broker
from sensorday.ingest.mqtt.topics import find_source, parse_routes
from tests.formats.plain import plain
from tests.support.manual import section

AT = 1_772_325_000
PRESETS = "zigbee2mqtt, tasmota, esphome, shelly"
SHELLY = {"method": "NotifyStatus", "params": {"ts": AT, "switch:0": {"id": 0, "apower": 5}, "sys": {"uptime": 1}}}


def read(topics, topic, payload):
    routes = parse_routes(topics)
    if (source := find_source(routes, topic)) is None:
        return []
    assert any(topic_matches_sub(one, topic) for route in routes for one in route.filters)
    payload = payload if isinstance(payload, bytes) else payload.encode()
    return list(read_message(source, payload, DEVICE_TAGS, AT * 10**6))


def test_the_manuals_patterns():
    rows = re.findall(r"^\| `(.+)` \| `(.+)` \| `(.+)` \| `(.+)` \| `(.+)` \|$", section("mqtt.md", "Patterns"), re.M)
    assert len(rows) == 6
    for pattern, topic, payload, device, metric in rows:
        [draft] = read(pattern, topic, payload)
        assert (draft.device_id, list(draft.values)) == (device, [metric])


@pytest.mark.parametrize(
    ("topic", "payload", "device", "values"),
    [
        (
            "zigbee2mqtt/hall/door",
            '{"contact":true,"action":"","time":5,"x":null}',
            "hall:door",
            {"contact": True, "time": 5},
        ),
        ("zigbee2mqtt/bridge lamp", '{"state":"ON"}', "bridge lamp", {"state": "ON"}),
        ("tele/shed/plug/SENSOR", '{"Time":"2026-03-01T09:30:00","A":{"Id":"12"}}', "shed:plug", {"A.Id": "12"}),
        ("plug/tele/SENSOR", '{"A":{"T":nan,"H":4}}', "plug", {"A.H": 4}),
        ("home/attic/sensor/temp/state", " 21.50\n", "home:attic", {"temp": Decimal("21.5")}),
        ("attic/sensor/version/state", "2026.10", "attic", {"version": "2026.10"}),
        ("attic/sensor/temp/state", "None", "attic", {}),
        ("attic/binary_sensor/door/state", "ON", "attic", {"door": True}),
        ("shellyplus1-a8/events/rpc", json.dumps(SHELLY), "shellyplus1-a8", {"switch:0.apower": 5}),
        ("shellies/ht-1/sensor/temperature", "04.5", "ht-1", {"sensor.temperature": Decimal("4.5")}),
        ("shellies/m/status", '{"motion":true,"timestamp":5,"lux":70}', "m", {"motion": True, "lux": 70}),
        ("shellies/trv/status", '{"tmp":{"value":19},"bat":9}', "trv", {"tmp.value": 19, "bat": 9}),
        ("attic/sensor/mode/state", "[idle]", "attic", {"mode": "[idle]"}),
        ("attic/sensor/mode/state", "{idle}", "attic", {"mode": "{idle}"}),
        (
            "tele/zb/SENSOR",
            '{"ZbReceived":{"0x1A2B":{"Device":"0x1A2B","Name":"Fridge","T":4}}}',
            "zb:0x1A2B",
            {"T": 4},
        ),
        ("tele/zb/SENSOR", '{"Fridge":{"Device":"0x1A2B","T":4}}', "zb:Fridge", {"T": 4}),
        ("tele/zb/1A2B/SENSOR", '{"ZbReceived":{"0x1A2B":{"Device":"0x1A2B","T":4}}}', "zb:1A2B", {"T": 4}),
        ("tele/Big_fridge/ZbReceived", '{"Device":"0x1A2B","Name":"Big fridge","T":4}', "Big_fridge", {"T": 4}),
        ("shellies/a/b/relay/0", "off", "a:b", {"relay.0": False}),
    ],
)
def test_presets(topic, payload, device, values):
    [draft] = read(PRESETS, topic, payload)
    assert (draft.device_id, plain(draft.values)) == (device, values)


@pytest.mark.parametrize(
    "topic",
    [
        *(f"zigbee2mqtt/{rest}" for rest in ("bridge/state", "a/b/availability", "a/set", "a/set/state", "a/get")),
        *("tele/plug/LWT", "tele/plug/STATE", "cmnd/plug/POWER", "stat/plug/RESULT"),
        *("attic/status", "attic/debug", "attic/switch/fan/command", "homeassistant/sensor/attic/state"),
        *("shellies/announce", "shellies/a/online", "shellies/a/relay/0/command", "a/status/switch:0", "a/events/rpc"),
        "shellies/a/sensor/act_reasons",
    ],
)
def test_presets_skip_status_and_commands(topic):
    assert read(PRESETS, topic, '{"state": "online"}') == []


@pytest.mark.parametrize(
    ("payload", "values"),
    [
        (b'\xef\xbb\xbf[{"t": 1}, {"t": 2}]\r\n', [{"t": 1}, {"t": 2}]),
        (b'{"n": 1}\n{n: 2}', [{"n": 1}, {"n": 2}]),
        (b'[{"n": "t", "u": "Cel", "v": 1}]', [{"t[Cel]": 1}]),
        (b"air,host=d t=1\nair,host=gateway t=2 1772325000", [{"air.t": 1}, {"air.t{host=gateway}": 2}]),
        (b"007", [{"value": 7}]),
        (b"", []),
    ],
)
def test_payloads(payload, values):
    drafts = read("farm/{device}", "farm/d", payload)
    assert [(draft.device_id, plain(draft.values)) for draft in drafts] == [("d", one) for one in values]


@pytest.mark.parametrize(
    ("payload", "words"),
    [(b"@/some/file", "not JSON"), (b'{"t": 1', "truncated"), (b"\xff\x00", "UTF-8"), (b'{"deviceId":"e"}', "another")],
)
def test_unreadable_payload_is_its_devices_problem(payload, words):
    [rejection] = read("farm/{device}", "farm/d", payload)
    assert (type(rejection), rejection.device_id, words in rejection.reason) == (Rejection, "d", True)


@pytest.mark.parametrize(
    "topics", ["a/{dev}", "{device}/{device}", "a/#/b", "a+/b", "zigbee", "$share/g/a", "a/{device"]
)
def test_bad_pattern_is_refused(topics):
    with pytest.raises(Invalid, match="write a pattern like"):
        parse_routes(topics)


def test_address():
    broker = parse_broker("mqtts://me:p%2Fs@s@[::1]")
    assert (str(broker), broker.user, broker.password) == ("mqtts://[::1]:8883", "me", "p/s@s")
    assert "p/s" not in repr(broker)


@pytest.mark.parametrize("url", ["host", "http://u:secret@h", "mqtt://u:secret/1@h", "mqtt://u:1#secret@h", "mqtt://"])
def test_bad_address_is_not_quoted(url):
    with pytest.raises(Invalid) as raised:
        parse_broker(url)
    assert "secret" not in str(raised.value)


class Acknowledgements(list):
    is_closed = False
    acknowledge = list.extend
    __hash__ = object.__hash__


def test_messages_are_acknowledged_in_order_and_on_their_own_connection():
    inbox, old, new = Inbox(parse_routes("a/{device}")), Acknowledgements(), Acknowledgements()

    def add(connection, packet_id, topic="a/d", **flags):
        flags = {"is_retained": False, "is_redelivery": False, "subscriptions": []} | flags
        inbox.add(InboxMessage(connection, packet_id, topic, b"1"), **flags)

    add(old, 1)
    old.is_closed = True
    inbox.expect_redelivery()
    add(new, 1, is_redelivery=True)
    add(new, 2, "other")
    add(new, 3, is_retained=True)
    add(new, 4)
    batch = inbox.next_batch(100)
    assert ([bool(message.source) for message in batch], new) == ([True, False, False, False, True], [])
    inbox.finish(batch)
    assert (old, new, len(inbox)) == ([], [1, 2, 3, 4], 0)
