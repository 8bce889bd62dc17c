import base64
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sensorday.core.errors import Invalid
from sensorday.core.numbers import Scaled
from sensorday.core.readings import Draft, Rejection
from sensorday.ingest.formats.json_readings import read_readings
from tests.support.contract import picture

ONE, TWO = Scaled(1, 0), Scaled(2, 0)
TEXT = st.lists(st.sampled_from([*'{}[],:"\\\n\u2028 é😀', "nan", "inf"]), max_size=6).map(
    lambda bits: "".join(bits) + "!"
)
BATCHES = st.lists(st.dictionaries(TEXT, TEXT | st.booleans(), min_size=1, max_size=3), min_size=1, max_size=4)


def read(body):
    return list(read_readings(body if isinstance(body, bytes) else body.encode()))


@given(BATCHES, st.booleans(), st.booleans())
def test_every_way_to_write_a_batch_gives_the_same_readings(batch, is_ascii, has_dead_sensor):
    sent = [reading | ({"dead": float("nan")} if has_dead_sensor else {}) for reading in batch]
    array = json.dumps(sent, ensure_ascii=is_ascii)
    lines = [json.dumps(reading, ensure_ascii=is_ascii) for reading in sent]
    bodies = [array, "\ufeff" + array, array + "\0", json.dumps(sent, indent="\t", separators=(",", " : "))]
    bodies += ["\n".join(lines), "\ufeff" + "\r\n\r\n".join(lines) + "\r\n", "\r".join(lines)]
    for body in bodies:
        assert [(draft.values, len(draft.warnings)) for draft in read(body)] == [
            (one, has_dead_sensor) for one in batch
        ]


def test_large_body_is_read_like_a_small_one():
    body = '[{"a": 1.50, "a": 2, "d": nan}, {"b": 1e99}, 7, {"c": [true, "x"]}]'
    assert read(body + " " * 2**20) == read(body)
    assert [type(entry) for entry in read(body)] == [Draft, Rejection, Rejection, Draft]


@settings(max_examples=300)
@given(
    st.lists(st.sampled_from([*'{}[],:"\\\n-1', '"ts":', '"values":', '"image":', '{"t":1}', "nan", "1e99", "\xff"]))
)
def test_any_body_gives_entries_or_a_clear_error(bits):
    try:
        reasons = [entry.reason for entry in read("".join(bits).encode("latin-1")) if isinstance(entry, Rejection)]
    except Invalid as error:
        reasons = [str(error)]
    assert all("; " in reason for reason in reasons)


@pytest.mark.parametrize(
    ("body", "values", "warned"),
    [
        ('{"a": {"b": [1, {"c": 2}]}}', {"a.b.0": ONE, "a.b.1.c": TWO}, []),
        ('{"values": {"time": 1, "image": 2}}', {"time": ONE, "image": TWO}, []),
        ('{"values": [1, 2]}', {"values.0": ONE, "values.1": TWO}, []),
        ('{"a": {"time": 1}}', {"a.time": ONE}, []),
        ('{"values": {"a": 1}, "b": 2}', {"a": ONE}, ["b"]),
        ('{"time": 5, "timestamp": 6, "a": 1}', {"a": ONE}, ["time"]),
        ('{"a": 1, "b": {}, "c": [], "d": [null]}', {"a": ONE}, ["b", "c", "d.0"]),
        ('{"a": -nan, "b": INF, "c": -Infinity, "nan": "inf!"}', {"nan": "inf!"}, ["a", "b", "c"]),
        ('{"a": 1, "a": 2}', {"a": TWO}, ["a"]),
        ('{"a"\t: 1, "a": 2}', {"a": TWO}, ["a"]),
        ('{"a": 1, "a": true}', {"a": True}, ["a"]),
        ('{"s": {"a": 1, "a": 2}, "t": "12:00"}', {"s.a": TWO, "t": "12:00"}, ["s.a"]),
    ],
)
def test_values_and_the_keys_that_are_not_stored(body, values, warned):
    (draft,) = read(body)
    assert (draft.values, [warning.split('"')[1] for warning in draft.warnings]) == (values, warned)


@pytest.mark.parametrize("key", ["timestamp", "Timestamp", "ts", "TS", "time", "Time"])
def test_fields_are_known_in_any_letter_case(key):
    body = json.dumps({key: 1709287200, "Device_Id": 42, "DATAID": 7, "t": 1})
    assert read(body) == [Draft("42", 1709287200 * 10**6, {"t": ONE}, "7")]


@pytest.mark.parametrize(
    "text",
    [
        base64.encodebytes(picture()).decode(),
        base64.urlsafe_b64encode(picture()).decode().rstrip("="),
        "data:image/jpeg;base64," + base64.b64encode(picture()).decode(),
    ],
    ids=["wrapped", "url-safe", "data-url"],
)
def test_usual_forms_of_base64(text):
    assert read(json.dumps({"image": text}))[0].image.data == picture()


@pytest.mark.parametrize(
    ("broken", "cause"),
    [
        (b'{"a.b": 1, "a": {"b": 2}}', "two keys"),
        (b'{"image": "cam.jpg"}', "base64"),
        (b'{"dataId": true}', "dataId"),
        (b'{"dataId": 1e400}', "outside the size"),
        (b'{"deviceId": 1.5}', "device id"),
        (b'{"s": "\xe9"}', "UTF-8"),
        (b'{"t": 1,}', "trailing comma"),
        (b'{"t": 2', "truncated"),
    ],
)
def test_broken_line_fails_alone(broken, cause):
    first, rejection, last = read(b'{"t": 1}\n' + broken + b'\n{"t": 2}')
    assert (first.values, cause in rejection.reason, last.values) == ({"t": ONE}, True, {"t": TWO})


@pytest.mark.parametrize("body", ['[\n{"t": 1},\n{"t": 2}\n', '{"values":\n{"t": 1}\n', '{"t": 1}{"t": 2}', "[" * 5000])
def test_pieces_of_a_broken_document_are_not_taken_for_readings(body):
    with pytest.raises(Invalid):
        read(body)
