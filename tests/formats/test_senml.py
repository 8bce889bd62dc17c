import json
from decimal import Decimal

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sensorday.core.answers import encode_json
from sensorday.core.errors import Invalid, TooLarge
from sensorday.ingest.formats.senml import read_pack
from sensorday.store.layout import reading_item
from tests.formats.payloads import SENML
from tests.formats.plain import plain

NOW_US = 1_800_000_000_000_000


def read(records, device="gw"):
    return read_pack(encode_json(records), device, NOW_US)


def test_records_of_one_instant_make_one_reading():
    now, before = read(SENML, None)
    assert (now.device_id, now.time, before.time) == ("pump-7", 1_772_325_000_500_000, 1_772_324_940_500_000)
    assert plain(now.values) == {"inlet[Cel]": Decimal("21.5"), "running": True, "state": "ok"}
    assert plain(before.values) == {"power[W]": Decimal("20.1"), "sum(power[W])": 1200}
    assert (now.units, before.units) == ({"inlet[Cel]": "Cel"}, {"power[W]": "W", "sum(power[W])": "W·s"})


def test_base_names_of_other_things_stay_in_the_metric():
    [draft] = read([{"bn": "a/", "n": "t", "v": 1}, {"bn": "b/", "n": "t", "v": 2}, {"bn": "gw/", "n": "t", "v": 3}])
    assert plain(draft.values) == {"a/t": 1, "b/t": 2, "t": 3}


def test_small_times_are_relative_to_now():
    times = [draft.time for draft in read([{"n": "a", "v": 1, "t": t} for t in (0, -1.5, 2**28 - 1, 2**28)])]
    assert times == [None, NOW_US - 1_500_000, NOW_US + (2**28 - 1) * 10**6, 2**28 * 10**6]


def test_two_values_of_one_name_and_instant_are_both_kept():
    assert [plain(draft.values) for draft in read([{"n": "a", "v": 1}, {"n": "a", "v": 2}])] == [{"a": 1}, {"a": 2}]


def test_instant_too_large_for_one_reading_becomes_several():
    drafts = read([{"n": f"n{number}", "vs": "\x01" * 1000} for number in range(100)])
    assert sum(len(draft.values) for draft in drafts) == 100
    for draft in drafts:
        reading_item("gw", NOW_US, draft.values, None, None, NOW_US)


def test_dead_sensor_is_warned_of_and_base_record_is_no_reading():
    [draft] = read_pack(b'[{"bn":"x"},{"n":"a","v":nan},{"n":"b","v":"2","other":1}]', "gw", NOW_US)
    assert plain(draft.values) == {"xb": 2}
    assert '"xa" is not stored' in draft.warnings[0]


@pytest.mark.parametrize(
    ("record", "words"),
    [
        ({"n": "a"}, "has 0 values"),
        ({"battery": 21}, "not a SenML name"),
        ({"n": "a[V]", "v": 1}, "not a SenML name"),
        ({"n": "a", "v": 1, "vs": "x"}, "has 2 values"),
        ({"n": "a", "v": True}, "not a number"),
        ({"n": "a", "v": 1e99}, "outside the size"),
        ({"n": "a", "vb": 1}, "true or false"),
        ({"n": "a", "v": 1, "t": "noon"}, '"t"'),
    ],
)
def test_bad_record_is_rejected_alone(record, words):
    good, bad = read([{"n": "ok", "v": 1}, record])
    assert plain(good.values) == {"ok": 1}
    assert bad.reason.startswith("record 2: ")
    assert words in bad.reason


@pytest.mark.parametrize("record", [{"bver": 11}, {"secret_": 1}, {"bt": "noon"}, {"bn": 7}, 5])
def test_record_that_others_depend_on_fails_the_pack(record):
    with pytest.raises(Invalid, match="record 2"):
        read([{"n": "ok", "v": 1}, record])


def test_too_many_records():
    with pytest.raises(TooLarge):
        read_pack(json.dumps([{"n": "a", "v": 1}] * 20_001).encode(), "gw", NOW_US)


numbers = st.decimals(-1000, 1000, places=6)
words = st.sampled_from(["a", "b:", "gw:"])
records = st.fixed_dictionaries(
    {"n": words, "v": numbers},
    optional={
        "bn": words,
        "bu": words,
        "u": words,
        "bv": numbers,
        "t": numbers,
        "bt": numbers.map(Decimal(2 * 10**9).__add__),
    },
)


@given(st.lists(records, min_size=1, max_size=8))
def test_pack_reads_like_its_resolved_form(pack):
    base, resolved = {"bn": "", "bu": "", "bt": 0, "bv": 0}, []
    for record in pack:
        base |= {label: record[label] for label in base if label in record}
        name, unit = base["bn"] + record["n"], record.get("u", base["bu"])
        resolved.append({"n": name, "u": unit, "t": base["bt"] + record.get("t", 0), "v": base["bv"] + record["v"]})
    drafts = read(pack)
    assert drafts == read(resolved)
    assert {value for draft in drafts for value in plain(draft.values).values()} == {one["v"] for one in resolved}
