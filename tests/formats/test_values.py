"""The rules for values, which hold alike in every format."""

import json
from decimal import Decimal

import pytest

from sensorday.core.errors import Invalid
from sensorday.core.readings import Rejection, names_identifier
from sensorday.ingest.formats.image_upload import read_upload
from sensorday.ingest.formats.json_readings import read_readings
from sensorday.ingest.formats.line_protocol import DEVICE_TAGS, read_body
from sensorday.ingest.formats.lorawan import read_chirpstack, read_things_stack
from sensorday.ingest.formats.senml import read_pack
from sensorday.ingest.formats.thingsboard import read_telemetry
from tests.formats.payloads import chirpstack, things_stack
from tests.formats.plain import plain
from tests.support.contract import picture

AT = 1_772_325_000


def obj(fields):
    return "{" + ",".join(f'"{name}":{written}' for name, written in fields.items()) + "}"


def uplink(event, body):
    return json.dumps(event).replace('"DECODED"', body).encode()


def form(body):
    parts = [(b'name="reading"', body.encode()), (b'name="file"; filename="a.jpg"', picture())]
    sent = b"".join(b"--x\r\nContent-Disposition: form-data; %s\r\n\r\n%s\r\n" % part for part in parts)
    return read_upload(sent + b"--x--", "multipart/form-data; boundary=x", None, None)


def senml(fields):
    records = (obj({"n": f'"{name}"', "vs" if text[:1] == '"' else "v": text}) for name, text in fields.items())
    return read_pack(f"[{','.join(records)}]".encode(), "d", AT * 10**6)


def line(fields):
    listed = ",".join(f"{name}={text}" for name, text in fields.items()).replace("\\r\\n", "\r\n")
    return read_body(f"m {listed}".encode(), "ns", DEVICE_TAGS, None)[1]


JSON_FORMATS = {
    "json": lambda body: read_readings(body.encode()),
    "values": lambda body: read_readings(f'[{{"values":{body}}}]'.encode()),
    "ndjson": lambda body: list(read_readings(f'{{"a":1}}\n{body}\n'.encode()))[1:],
    "large": lambda body: read_readings(f"[{body}{' ' * 2**20}]".encode()),
    "thingsboard": lambda body: read_telemetry(body.encode()),
    "things-stack": lambda body: read_things_stack(
        uplink(things_stack(decoded_payload="DECODED", rx_metadata=0), body)
    ),
    "chirpstack": lambda body: read_chirpstack(uplink(chirpstack(object="DECODED", rxInfo=0), body), "up"),
    "form": form,
}
FORMATS = {name: lambda fields, read=read: read(obj(fields)) for name, read in JSON_FORMATS.items()}
FORMATS |= {"senml": senml, "line": line}


def read(format_name, **fields):
    """The values, the complaints and the quoted texts."""
    values, complaints, quoted = {}, [], {}
    for entry in FORMATS[format_name](fields):
        if isinstance(entry, Rejection):
            complaints.append(entry.reason)
        else:
            values |= {name.removeprefix("m."): value for name, value in plain(entry.values).items()}
            quoted |= {name.removeprefix("m."): text for name, text in (entry.quoted or {}).items()}
            complaints += entry.warnings
    return values, complaints, quoted


@pytest.mark.parametrize("name", FORMATS)
def test_padded_signed_and_scientific_numbers_in_quotes_are_numbers(name):
    texts = [" 6.8", "6.8\r\n", "+6.8", "1.2e-05", "1e-05", "06.8", "-.5", "+7", " -12 "]
    values, complaints, quoted = read(name, **{f"t{n}": json.dumps(text) for n, text in enumerate(texts)})
    assert (list(values.values()), complaints) == ([Decimal(text) for text in texts], [])
    assert list(quoted.values()) == texts


@pytest.mark.parametrize("name", FORMATS)
def test_quoted_version_stays_text(name):
    values, complaints, quoted = read(name, firmware='"1.10"', chipId='"1234"', t='"1.10"', version="2", dead='" nan"')
    assert values == {"firmware": "1.10", "chipId": "1234", "t": Decimal("1.1"), "version": 2}
    assert (len(complaints), quoted) == (1, {"t": "1.10", "dead": " nan"})


@pytest.mark.parametrize(
    "name",
    ["fw", "FW_VER", "swVersion", "app.version", "serial_no", "SerialNumber", "ID", "sensorID", "ids.id.0", "zipcode"],
)
def test_names_of_identifiers(name):
    assert names_identifier(name)
    assert names_identifier(f"m.{name}{{site=a}}")


@pytest.mark.parametrize("name", ["humid", "grid", "id_temp", "serial.rate", "t{kind=id}", "no", "build", "温度", "sw"])
def test_names_of_measurements(name):
    assert not names_identifier(name)


@pytest.mark.parametrize("bad", ["ovf", "-OVF", "nan", "3.4028235e38", '"3.4028235e38"', "9" * 45, "?", "1.2.3", ""])
@pytest.mark.parametrize("name", FORMATS)
def test_bad_value_is_dropped_alone(name, bad):
    values, complaints, _ = read(name, a="1", lux=bad, t="20.5")
    assert (values, len(complaints)) == ({"a": 1, "t": Decimal("20.5")}, 1)
    assert "lux" in complaints[0] or "record 2" in complaints[0]


@pytest.mark.parametrize(
    ("body", "values", "warned"),
    [
        (b"{temperature:25}", {"temperature": 25}, []),
        (b"{'a': 'on', 'b': True, 'c': None}", {"a": "on", "b": True}, ["c"]),
        (b'{"a": +5, "b": .5, "c": 007, "d": 2.}', {"a": 5, "b": Decimal("0.5"), "c": 7, "d": 2}, []),
        (b'{"t": "6.8\r\n", "s": "a\tb"}', {"t": Decimal("6.8"), "s": "a\tb"}, []),
        (b'{"unit": "\xb0C", "path": "C:\\data", "s": "\\ud800", "t": 1}', {"t": 1}, ["unit", "path", "s"]),
        (b'{"s": "\\ud83d\\ude00 {a:nan}", "t": nan}', {"s": "😀 {a:nan}"}, ["t"]),
        (b'{"t": 1, "fft": [%s1]}' % (b"1," * 3000), {"t": 1}, ["fft"]),
        (b'{"t": 1, "a": [[[[[[[[1]]]]]]]]}', {"t": 1}, ["a.0.0.0.0.0.0.0"]),
        (b'{"t": 1, "n": %s}' % (b"7" * 5000), {"t": 1}, ["n"]),
        (b'{"t": 1, "a.b": 1, "a": {"b": 2}}', {"t": 1}, ["a.b"]),
        (b'{"t": 1, "t": 2, "s": "\\u003a"}', {"t": 2, "s": ":"}, ["t"]),
    ],
    ids=range(11),
)
def test_json_as_firmware_prints_it(body, values, warned):
    for reader in (read_readings, read_telemetry):
        [draft] = reader(body)
        assert (plain(draft.values), [warning.split('"')[1] for warning in draft.warnings]) == (values, warned)


def test_repeated_key_is_warned_of_beside_a_bad_number():
    first, second = read_readings(b'[{"t":1,"t":2},{"x":1e99}]')
    assert (plain(first.values), "given twice" in first.warnings[0]) == ({"t": 2}, True)
    assert "outside the size" in second.reason


@pytest.mark.parametrize(
    ("body", "words"),
    [
        (b'{"t": nan, "h": 40,}', 'trailing comma in object) at `{"t": nan, "h": 40,▸}`'),
        (b'{"t": 21,5}', '`{"t": 21,▸5}`'),
        (b'{"t": 21 "h": 4}', '`{"t": 21 ▸"h": 4}`'),
        (b'{"t": 21.5, "h"', 'truncated) at `{"t": 21.5, "h"▸`'),
        (b"\xff\x01", "▸\\xff\\x01"),
        ('{"t": 1}'.encode("utf-16"), "not UTF-8"),
    ],
)
def test_broken_body_is_quoted_at_its_fault(body, words):
    with pytest.raises(Invalid) as raised:
        list(read_readings(body))
    assert words in str(raised.value)


@pytest.mark.parametrize(
    ("entries", "values"),
    [
        ([{"value_type": "P1", "value": "7"}, {"value_type": "t", "value": "21"}], {"s.P1": 7, "s.t": 21}),
        ([{"value_type": "t", "value": "21"}], {"s.t": 21}),
        ([{"name": "in", "t": 1, "h": 2}, {"Name": "out", "t": 3}], {"s.in.t": 1, "s.in.h": 2, "s.out.t": 3}),
        ([{"sensor": "a", "type": "t", "value": 1, "unit": "C"}], {"s.a.t": 1}),
        ([{"id": 2, "v": 230, "i": 1}], {"s.2.v": 230, "s.2.i": 1}),
        ([{"type": "t", "value": 1}, {"type": "t", "value": 2}], {"s.t": 1, "s.t.2": 2}),
        ([{"name": "firmware", "value": "1.10"}], {"s.firmware": "1.10"}),
        ([{"name": "only"}, {"t": 1, "time": 5}, 7], {"s.0.name": "only", "s.1.t": 1, "s.1.time": 5, "s.2": 7}),
    ],
)
@pytest.mark.parametrize("name", JSON_FORMATS)
def test_entries_of_a_list_go_by_their_names(name, entries, values):
    [draft] = JSON_FORMATS[name](json.dumps({"s": entries}))
    assert (plain(draft.values), draft.warnings) == (values, ())


def test_named_value_is_the_same_metric_alone_and_in_a_batch():
    dust, degrees = {"value_type": "P1", "value": "7.1"}, {"value_type": "t", "value": 21.5, "unit": "°C", "ts": AT}
    first, second = read_readings(json.dumps([dust, degrees]).encode())
    assert (plain(first.values), plain(second.values)) == ({"P1": Decimal("7.1")}, {"t": Decimal("21.5")})
    assert (second.units, [second]) == ({"t": "°C"}, list(read_readings(json.dumps(degrees).encode())))


@pytest.mark.parametrize(
    ("lists", "history"),
    [
        (
            {"history": [{"timestamp": AT - 60, "t": 1}, {"time": "2026-03-01T00:28:00Z", "t": 2}]},
            [(60, {"t": 1}), (120, {"t": 2})],
        ),
        ({"probe": {"samples": [{"ts": AT - 5, "t": 1}] * 2}}, [(5, {"probe.t": 1})] * 2),
        ({"in": [{"ts": AT, "t": 1}], "co2": [{"ts": AT, "value": 2}]}, [(0, {"in.t": 1, "co2": 2})]),
        (
            {"messages": [[{"type": kind, "measurementValue": 1, "timestamp": AT * 1000} for kind in "ab"]]},
            [(0, {"messages.a": 1, "messages.b": 1})],
        ),
    ],
)
@pytest.mark.parametrize("name", JSON_FORMATS)
def test_entries_with_times_become_readings(name, lists, history):
    live, *earlier = JSON_FORMATS[name](json.dumps({"t": 9} | lists))
    assert plain(live.values) == {"t": 9}
    assert [(AT - draft.time // 10**6, plain(draft.values)) for draft in earlier] == history


def test_histories_follow_the_requests_own_readings():
    log = [{"ts": AT + n, "t": n} for n in (1, 2)]
    entries = read_readings(json.dumps([{"deviceId": "a", "log": log}, {"deviceId": "b", "t": 3}]).encode())
    assert [(draft.device_id, plain(draft.values)["t"]) for draft in entries] == [("a", 1), ("b", 3), ("a", 2)]


def test_histories_are_bounded():
    reading = {"log": [{"ts": AT + n, "t": 1} for n in range(15_000)]}
    entries = list(read_readings(json.dumps([reading, reading]).encode()))
    assert (len(entries), "20,000" in entries[1].reason) == (15_001, True)


@pytest.mark.parametrize(("clock", "epoch", "time"), [("21:36", AT, AT * 10**6), ("", 0, None), (None, None, None)])
def test_shelly_status(clock, epoch, time):
    status = {"time": clock, "unixtime": epoch, "meters": [{"power": 5, "timestamp": AT + 3600}]}
    [draft] = read_readings(json.dumps(status).encode())
    assert (draft.time, plain(draft.values)["meters.0.power"], draft.warnings) == (time, 5, ())
