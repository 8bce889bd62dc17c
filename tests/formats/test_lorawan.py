import json
import uuid
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sensorday.ingest.formats.lorawan import read_chirpstack, read_things_stack
from tests.formats.payloads import chirpstack, things_stack
from tests.formats.plain import plain
from tests.support.service import device_path

THINGS_STACK, CHIRPSTACK = "/v1/webhooks/things-stack", "/v1/webhooks/chirpstack?event=up"
SIGNAL = {"rssi": -97, "snr": Decimal("-1.25")}
RAW = {"rawPayload": "CGY=", "fPort": 2}


@pytest.fixture
def eui():
    return "AB" + uuid.uuid4().hex[:14].upper()


def read(**uplink):
    [draft] = read_things_stack(json.dumps(things_stack(**uplink)).encode())
    return draft


@pytest.mark.parametrize(("path", "make"), [(THINGS_STACK, things_stack), (CHIRPSTACK, chirpstack)])
def test_uplink_is_stored_once_and_names_only_an_unnamed_device(embedded, eui, path, make):
    assert embedded.http.post(path, json=make(eui)).status_code == 201
    device = embedded.get(eui.lower())
    assert (device["name"], device["metrics"]["rssi"]["unit"]) == ("north-field", "dBm")
    embedded.http.patch(device_path(eui.lower()), json={"name": "Mine"})
    assert embedded.http.post(path, json=make(eui)).status_code == 201
    [reading] = embedded.readings(eui.lower(), date="2026-03-01")
    assert (reading["timestamp"], reading["sourceId"]) == ("2026-03-01T00:30:00.123456Z", "17")
    assert reading["values"] == {"temperature": Decimal("21.5"), "soil.moisture": 31, **SIGNAL}
    assert embedded.get(eui.lower())["name"] == "Mine"


def test_undecoded_uplink_keeps_its_payload_with_a_note(embedded, eui):
    assert embedded.http.post(CHIRPSTACK, json=chirpstack(eui, object=None)).status_code == 201
    assert embedded.readings(eui.lower(), date="2026-03-01")[0]["values"] == SIGNAL | RAW
    [problem] = embedded.get(eui.lower(), "problems")["problems"]
    assert "nothing was decoded" in problem["reason"]


def test_other_events_are_acknowledged_and_store_nothing(embedded, eui):
    join = {"end_device_ids": {"dev_eui": eui}, "join_accept": {}}
    status = {"deviceInfo": {"devEui": eui}, "margin": 7}
    assert embedded.http.post(THINGS_STACK, json=join).status_code == 204
    assert embedded.http.post("/v1/webhooks/chirpstack?event=status", json=status).status_code == 204
    assert embedded.http.post("/v1/webhooks/chirpstack", json=status).status_code == 204
    embedded.get(eui.lower(), status=404)


@pytest.mark.parametrize(
    ("path", "body", "words"),
    [
        (CHIRPSTACK, b"\n\x24\x08\x96\x01", "Protobuf"),
        (CHIRPSTACK, json.dumps(things_stack()), "deviceInfo.devEui"),
        (THINGS_STACK, json.dumps(chirpstack()), "end_device_ids"),
        (THINGS_STACK, "[]", "one event"),
    ],
    ids=["protobuf", "things-stack", "chirpstack", "array"],
)
def test_wrong_body_is_explained(embedded, path, body, words):
    response = embedded.http.post(path, content=body)
    assert response.status_code == 400
    assert words in response.json()["detail"]


def test_webhooks_need_a_token_that_reaches_the_device(embedded, eui):
    for token, status in [(None, 401), (embedded.new_token("read"), 403), (embedded.new_token("write", "x"), 403)]:
        with embedded.client(token) as client:
            assert client.post(THINGS_STACK, json=things_stack(eui)).status_code == status
            assert client.post(CHIRPSTACK, json=chirpstack(eui)).status_code == status


@pytest.mark.parametrize(
    ("uplink", "values", "warning"),
    [
        ({"decoded_payload": {"rssi": -3, "time": 5}}, {"decoded.rssi": -3, "time": 5}, None),
        ({"decoded_payload": {"a": 1e-45}}, RAW, "cannot be stored"),
        ({"decoded_payload": {}}, RAW, "nothing was decoded"),
        ({"decoded_payload": None, "frm_payload": None, "f_port": None}, {}, None),
        ({"decoded_payload": {"a": 1}, "decoded_payload_warnings": ["low battery"]}, {"a": 1}, "low battery"),
        (
            {"decoded_payload": {"messages": [{"type": "CO2", "measurementId": 4100, "measurementValue": 415}, [7]]}},
            {"messages.CO2": 415, "messages.1.0": 7},
            None,
        ),
    ],
)
def test_decoded_payloads(uplink, values, warning):
    draft = read(**uplink)
    assert plain(draft.values) == SIGNAL | values
    assert warning in draft.warnings[0] if warning else not draft.warnings


def test_envelope_numbers_may_be_quoted_or_have_a_point():
    assert read(f_cnt=17.0, rx_metadata=[{"rssi": "-97", "snr": "-1.25"}]) == read()


def test_device_without_eui_goes_by_its_id():
    assert read(eui=None).device_id == read(eui="0" * 16).device_id == "north-field"


@given(st.lists(st.tuples(st.integers(-140, -1), st.integers(-20, 20)), min_size=1))
def test_signal_is_the_strongest_gateways(signals):
    gateways = [{"rssi": rssi} | ({"snr": snr} if snr else {}) for rssi, snr in signals]
    values = plain(read_chirpstack(json.dumps(chirpstack(rxInfo=gateways)).encode(), None)[0].values)
    assert (values["rssi"], values["snr"]) == max(signals)


@pytest.mark.parametrize("snr", ["NaN", None])
def test_the_strongest_gateway_counts_even_without_a_readable_snr(snr):
    gateways = [{"rssi": -110, "snr": 3}, {"rssi": -60, "snr": snr}]
    values = plain(read_chirpstack(json.dumps(chirpstack(rxInfo=gateways)).encode(), None)[0].values)
    assert (values["rssi"], "snr" in values) == (-60, False)
