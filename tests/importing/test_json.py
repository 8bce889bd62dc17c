import json
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from sensorday.core.errors import Invalid

ONE = '{"timestamp": "2024-03-14T13:30:00Z", "t": 21.37, "note": "a \\" } {"}'
TWO = '{"ts": 1710423060000, "values": {"t": 0.1000000000000000055}}'
BOTH = [{"t": Decimal("21.37"), "note": 'a " } {'}, {"t": Decimal("0.1000000000000000055")}]


@pytest.mark.parametrize(
    "text",
    [
        f"{ONE}\n{TWO}\n",
        f"\ufeff{ONE}\r\n  \r\n{TWO}",
        f"{ONE}\r{TWO}\r",
        f"[{ONE},{TWO}]",
        f"// saved today\n[\n  {ONE},\n  {TWO},\n]\n",
        f"{ONE}{TWO}",
        f"[{ONE},{TWO}]".replace(", ", ",\n    "),
        f'{{"readings": [{ONE}, {TWO}], "nextCursor": null}}',
    ],
)
@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_layouts(read, text, encoding):
    result = read(text, encoding)
    assert result.times == ["2024-03-14T13:30:00Z", "2024-03-14T13:31:00Z"]
    assert (result.values, result.refused) == (BOTH, [])


def test_an_array_on_one_long_line(read):
    notes = ['{\\"}' * (place % 50) + "." for place in range(2000)]
    text = json.dumps([{"ts": 1710423060 + place, "note": note} for place, note in enumerate(notes)])
    assert [values["note"] for values in read(text).values] == notes


@pytest.mark.parametrize("shift", range(4))
def test_a_long_string_may_be_split_anywhere(read, shift):
    note = "x" * shift + '\\"' * 50_000
    assert read(json.dumps({"ts": 1710423060, "note": note})).values == [{"note": note}]


@pytest.mark.parametrize("broken", ['{"ts": 17104', '{"t": "cut', '{"ts": 1710423060,', '{"t": 1,, "u": 2}', "boot ok"])
@pytest.mark.parametrize("place", [0, 1, 2])
def test_a_broken_line_is_refused_alone(read, broken, place):
    lines = [ONE, TWO]
    lines.insert(place, broken)
    result = read("\n".join(lines))
    assert result.values == BOTH
    assert [sentence[:8] for sentence in result.refused] == [f"line {place + 1}: "]


def test_readings_without_a_time_need_one_from_the_user(read):
    text = '{"t": 1}\n{"t": 1}\n'
    result = read(text)
    assert result.rows == [] and "--at" in result.refused[0]
    assert read(text, at=1710423000_000000).times == ["2024-03-14T13:30:00Z", "2024-03-14T13:30:00.000001Z"]


@pytest.mark.parametrize(
    ("fields", "options"),
    [
        ('"created_at": "2024-03-14T13:30:00Z"', {}),
        ('"date": "14.03.2024", "time": "13:30"', {}),
        ('"time": "3/14/2024 1:30 PM"', {}),
        ('"seen": 1710423000', {"time_columns": ("seen",)}),
    ],
)
def test_other_time_keys(read, fields, options):
    result = read(f'{{{fields}, "t": 1}}', **options)
    assert (result.times, result.values) == (["2024-03-14T13:30:00Z"], [{"t": 1}])


def test_options_apply_to_flattened_names(read):
    text = '{"ts": 1710423000, "room": "hall", "dht": {"t": 21, "h": -9999.0}, "rssi": -60, "dead": nan}'
    result = read(text, device=None, device_column="room", renames={"dht.t": "t"}, skip=("rssi",), missing=("-9999",))
    assert (result.devices, result.values) == (["hall"], [{"t": 21}])
    assert len(result.survey.notes()) == 2


def test_readings_inside_a_wrapper_take_its_device(read):
    result = read(f'{{\n"deviceId": "hall",\n"firmware": 7,\n"data": [\n{ONE},\n{TWO}\n]\n}}', device=None)
    assert (result.devices, result.values) == (["hall", "hall"], BOTH)
    assert result.skipped == ['line 1: "firmware" beside the readings']


def test_senml_is_not_taken_for_flat_readings(read):
    with pytest.raises(Invalid, match="line 1 begins a SenML pack"):
        read('[{"bn": "hall", "bt": 1710423000, "n": "t", "v": 21.5}]', at=0)


@pytest.mark.parametrize(
    ("text", "route"),
    [
        ('[{"n": "hall:t", "t": 1710423000, "v": 21.5}]', "/v1/readings"),
        ('{"end_device_ids": {}, "uplink_message": {}}', "/v1/webhooks/things-stack"),
        ('{"deduplicationId": "1", "time": "2024-03-14T13:30:00Z", "deviceInfo": {}}', "/v1/webhooks/chirpstack"),
    ],
)
def test_a_payload_with_a_route_of_its_own_is_sent_there(read, text, route):
    with pytest.raises(Invalid, match=route):
        read(text)


def test_any_date_of_the_file_settles_the_order(read):
    first = '{"time": "01/03/2024 13:30", "t": 1}\n'
    assert read(first + '{"time": "03/14/2024 13:30", "t": 2}').times[0] == "2024-01-03T13:30:00Z"
    with pytest.raises(Invalid, match=r"line 1: .*--date-order"):
        read(first)


def test_the_zone_in_the_times_key_and_a_given_one_that_differs(read):
    text = '[[{"time_utc": "2024-03-14 13:30", "t": 1}]]'
    assert read(text, zone=None).times == ["2024-03-14T13:30:00Z"]
    with pytest.raises(Invalid, match=r"in UTC, you say Asia/Tokyo.*--ignore-file-zone"):
        read(text, zone=ZoneInfo("Asia/Tokyo"))
    assert read(text, zone=ZoneInfo("Asia/Tokyo"), ignore_file_zone=True).times == ["2024-03-14T04:30:00Z"]


def test_a_changing_key_that_sounds_like_a_device_is_a_question(read):
    text = '{"ts": 1710423000, "device": "a", "t": 1}\n{"ts": 1710423005, "device": "b", "t": 9}'
    question = read(text).questions["series"]
    assert question.startswith('"device" changes') and "--device-column" in question
    assert read(text, device=None, device_column="device").devices == ["a", "b"]
    assert read(text, renames={"device": "device"}).questions == {}
