"""Damaged messages give drafts, rejections or `Invalid`, and through the API never a 5xx."""

import copy
import json
import os
import random

import pytest

from sensorday.core.errors import Invalid
from sensorday.core.numbers import Scaled
from sensorday.core.readings import Rejection
from sensorday.ingest.formats.ecowitt import read_station_form
from sensorday.ingest.formats.json_readings import read_readings
from sensorday.ingest.formats.line_protocol import DEVICE_TAGS, read_body
from sensorday.ingest.formats.lorawan import read_chirpstack, read_things_stack
from sensorday.ingest.formats.senml import read_pack
from sensorday.ingest.formats.thingsboard import read_attributes, read_telemetry
from sensorday.ingest.mqtt.payloads import read_message
from sensorday.ingest.mqtt.topics import TopicSource
from tests.formats.payloads import SENML, TELEMETRY, chirpstack, things_stack
from tests.reliability.kit import metric

ROUNDS = int(os.environ.get("FUZZ_ROUNDS", "3000"))
LINES = (
    b'room,device=a,k\\ =v t=21.5,n=3i,s="a \\"b\\"\nc",b=t 1772325000000000000\n# note\nm v=1\nm,id=b v=2 1772325000\n'
)
SENSECAP = {"messages": [{"type": "CO2", "measurementValue": 415}], "rssi": 1}
LISTS = {
    "s": [{"name": "a", "value": "1", "unit": "C"}, {"id": 1, "t": 2, "measurementId": 3}],
    "history": [{"ts": 1772325000, "t": 1}, [{"type": "b", "value": 2, "timestamp": "2026-03-01T00:30:00Z"}]],
}
PIECES = [
    *(bytes([mark]) for mark in b'\\", =\n\r#{}[]:-0e\0\xff'),
    b"\\ud800",
    b"nan",
    b"9" * 45,
    b"1e-999",
    "é".encode(),
]
ODD = [None, True, 0, -1, 10**37, -(10**37), 10**50, 1e-37, 1e99, float("nan"), "", "a/b", "\ud800", "\0", "x" * 300]
ODD += ["1", [], {}, [[1]], [{}], {"": 1}, {"a": {"b": None}}]

# The message, its reader and its route.
FORMATS = {
    "lines": (LINES, lambda body: read_body(body, "ns", DEVICE_TAGS, None)[1], "/write?precision=h&historic=true"),
    "senml": (SENML, lambda body: read_pack(body, None, 10**15), "/v1/readings?historic=true"),
    "telemetry": (TELEMETRY, read_telemetry, "/api/v1/{}/telemetry"),
    "attributes": (TELEMETRY[0], read_attributes, "/api/v1/{}/attributes"),
    "things-stack": (
        things_stack(decoded_payload=SENSECAP, decoded_payload_warnings=["low"]),
        lambda body: read_things_stack(body),
        "/v1/webhooks/things-stack",
    ),
    "chirpstack": (chirpstack(object=None), lambda body: read_chirpstack(body, None), "/v1/webhooks/chirpstack"),
    "lists": (LISTS, read_readings, "/api/v1/{}/telemetry"),
    "station": (
        b"PASSKEY=A&dateutc=2026-03-01+00:30:00&tempf=61.2&winddir=069",
        read_station_form,
        "/api/v1/{}/telemetry",
    ),
}
MQTT = {
    "general": LISTS,
    "switch": b"21.5",
    "zigbee2mqtt": {"last_seen": 1772325000000, "t": 1, "update": {"state": "idle"}},
    "tasmota": {"Time": "2026-03-01T00:30:00", "A": {"T": 1, "Power": [1, 2]}},
    "shelly": {"method": "NotifyStatus", "params": {"ts": 1772325000.5, "switch:0": {"id": 0, "apower": 1, "a": [2]}}},
}


def places(node):
    for key in list(node) if isinstance(node, dict) else range(len(node)) if isinstance(node, list) else ():
        yield node, key
        yield from places(node[key])


def damaged(message, rounds):
    rng = random.Random(8428)
    for _ in range(rounds):
        body = message
        if not isinstance(message, bytes):
            document = copy.deepcopy(message)
            for node, key in rng.sample(list(places(document)), rng.randint(1, 3)):
                node[key] = rng.choice(ODD)
            body = json.dumps(document).encode()
        for _ in range(rng.randint(1, 4) if body is message else rng.choice([0, 0, 1])):
            at = rng.randrange(len(body))
            body = body[:at] + rng.choice(PIECES) + body[at + rng.randrange(4) :]
        yield body


@pytest.mark.parametrize("name", FORMATS)
def test_reader_raises_nothing_but_invalid(name):
    message, read, _ = FORMATS[name]
    drafts = 0
    for body in damaged(message, ROUNDS):
        try:
            entries = read(body)
        except Invalid:
            continue
        for entry in filter(None, entries):
            if isinstance(entry, Rejection):
                assert 0 < len(entry.reason.encode()) < 2000
            else:
                drafts += 1
                assert {type(value) for value in entry.values.values()} <= {Scaled, bool, str}
    assert drafts > ROUNDS / 10


@pytest.mark.parametrize("metric_name", [None, "m"])
@pytest.mark.parametrize("dialect", MQTT)
def test_mqtt_payload_never_raises(dialect, metric_name):
    source = TopicSource(dialect, "d", metric_name)
    bodies = damaged(MQTT[dialect], ROUNDS // 3)
    entries = [entry for body in bodies for entry in read_message(source, body, DEVICE_TAGS, 10**15)]
    assert {entry.device_id for entry in entries} == {"d"}
    assert {isinstance(entry, Rejection) for entry in entries} == {True, False}


@pytest.mark.slow
@pytest.mark.parametrize("name", FORMATS)
def test_route_never_fails(embedded, device, name):
    message, _, route = FORMATS[name]
    route = route.format(embedded.new_token("write", device))
    accepted, statuses = metric(embedded, "readings_accepted_total"), set()
    for body in damaged(message, ROUNDS // 20):
        response = embedded.http.post(route, content=body, headers={"Content-Type": "application/senml+json"})
        assert response.status_code in (200, 201, 204, 207, 400, 422), (response.text, body)
        statuses.add(response.status_code)
    # The messages reached the reader and the store: some were refused, and some were still good.
    assert 400 in statuses
    assert metric(embedded, "readings_accepted_total") - accepted > ROUNDS / 200
