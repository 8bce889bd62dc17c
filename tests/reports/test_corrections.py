"""Valid ranges and calibration give the same values on every route."""

import csv
import io
import json
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sensorday.core.device_settings import Calibration, ValidRange
from sensorday.core.devices import Metric
from sensorday.core.frames import Column, Frame, integers
from sensorday.core.numbers import fraction, smallest
from sensorday.query.corrections import correct, sent_bounds
from tests.support.contract import at, column, from_now
from tests.support.service import columns, device_path

DAY = {"date": "2024-03-01"}
SETTINGS = {
    "valid": {"min": -60, "max": 100, "except": [85]},
    "calibration": [{"from": "2024-03-01T00:02:00Z", "gain": 1.1, "offset": -0.4, "note": "ice bath"}],
}
SENT = [0.1, 85, 0.1, -127, 100, 4, 100.01]
CORRECTED = [Decimal("0.1"), None, Decimal("-0.29"), None, Decimal("109.6"), 4, None]
VALID = [value for value in CORRECTED if value is not None]

numbers = st.builds(smallest, st.integers(-300, 300) | st.integers(-(10**20), 10**20), st.integers(0, 4))


@given(
    st.builds(ValidRange, st.none() | numbers, st.none() | numbers, st.lists(numbers, max_size=3).map(tuple)),
    st.dictionaries(st.integers(0, 9), st.tuples(numbers.filter(lambda gain: gain.units), numbers), max_size=3),
    st.lists(numbers, max_size=6),
    st.tuples(numbers, numbers),
)
def test_values_and_columns_are_corrected_as_fractions_are(valid, entries, values, limits):
    values = [*values, *valid.excepted, *filter(None, (valid.min, valid.max))] or [limits[0]]
    calibration = tuple(Calibration(start, *entries[start]) for start in sorted(entries))
    metric = Metric("t", frozenset("0"), valid=valid, calibration=calibration or None)
    expected = {}
    for time, value in enumerate(map(fraction, values)):
        is_outside = (valid.min and value < fraction(valid.min)) or (valid.max and value > fraction(valid.max))
        if not is_outside and value not in map(fraction, valid.excepted):
            earlier = [start for start in entries if start <= time]
            gain, offset = map(fraction, entries[max(earlier)]) if earlier else (1, 0)
            expected[time] = value * gain + offset

    rows, units = np.arange(len(values)), [value.units * 10 ** (4 - value.scale) for value in values]
    frame = correct({metric.name: metric}, Frame(rows, rows, {f"n:{metric.name}": Column(rows, integers(units), 4)}))
    kept, invalid = frame.numbers().get(metric.name), frame.invalid().numbers().get(metric.name)
    pairs = zip(kept.rows.tolist(), kept.units.tolist(), strict=True) if kept else ()
    assert {row: Fraction(one, 10**kept.scale) for row, one in pairs} == expected
    assert (invalid.rows.tolist() if invalid else []) == [row for row in rows if row not in expected]
    least, greatest = sent_bounds(metric, *limits, 4)
    surely_good = [value for time, value in expected.items() if least <= units[time] <= greatest]
    assert all(fraction(limits[0]) <= value <= fraction(limits[1]) for value in surely_good)


def configure(server, device, **metrics):
    server.http.patch(device_path(device), json={"metrics": metrics}).raise_for_status()


@pytest.fixture
def probe(bulk_server, device):
    """The settings come after the readings, and apply to them all the same."""
    bulk_server.post(device, [at(f"00:0{minute}:00", t=value, n=minute) for minute, value in enumerate(SENT)])
    configure(bulk_server, device, t=SETTINGS)
    return device


def export(server, device, **parameters):
    return server.http.get(device_path(device) + "/readings", params=DAY | parameters).content.decode("utf-8-sig")


def test_series_and_latest_are_corrected_unless_asked(bulk_server, probe):
    def raw(**parameters):
        return bulk_server.get(probe, "series", interval="raw", **DAY, **parameters)["metrics"]["t"]["value"]

    assert raw() == CORRECTED
    assert raw(metric="t") == VALID
    assert list(map(float, raw(corrected="false"))) == SENT
    day = bulk_server.get(probe, "series", interval="1d", stats="count,min,max", **DAY)
    assert columns(day)["t"] == {"count": [4], "min": [Decimal("-0.29")], "max": [Decimal("109.6")]}
    assert day["invalid"] == {"t": [3]}
    assert bulk_server.get(probe, "latest")["values"]["t"] == {"value": 4, "timestamp": "2024-03-01T00:05:00Z"}
    assert bulk_server.get(probe, "latest", corrected="false")["values"]["t"]["value"] == Decimal("100.01")
    [listed] = bulk_server.http.get("/v1/devices", params={"q": probe, "include": "latest"}).json()["devices"]
    assert (listed["latest"]["values"]["t"]["value"], listed["lastSeen"]) == (4, "2024-03-01T00:06:00Z")


def test_latest_looks_far_back_and_gives_nothing_if_nothing_is_valid(bulk_server, device):
    bulk_server.post(device, [at("2021-01-01T00:00:00Z", t=1), at("00:00:00", t=85, u=85), at("00:01:00", t=85)])
    configure(bulk_server, device, t=SETTINGS, u=SETTINGS)
    assert bulk_server.get(device, "latest")["values"] == {"t": {"value": 1, "timestamp": "2021-01-01T00:00:00Z"}}


def test_the_fleet_list_gives_up_on_a_probe_that_has_long_been_dead(bulk_server, device):
    codes = [{"ts": 1709251200 + 60 * minute, "t": 85} for minute in range(600)]
    bulk_server.post(device, [at("2024-01-01T00:00:00Z", t=1), *codes, at("09:00:00", u=2), at("10:00:00", u=85)])
    configure(bulk_server, device, t={"valid": SETTINGS["valid"]}, u={"valid": SETTINGS["valid"]})
    [listed] = bulk_server.http.get("/v1/devices", params={"q": device, "include": "latest"}).json()["devices"]
    assert {name: one["value"] for name, one in listed["latest"]["values"].items()} == {"u": 2}
    assert bulk_server.get(device, "latest")["values"]["t"]["value"] == 1


def test_readings_stay_as_sent_unless_asked(bulk_server, probe):
    assert list(map(float, column(bulk_server.readings(probe, **DAY), "t"))) == SENT
    corrected = bulk_server.readings(probe, corrected="true", limit=2, **DAY)
    assert column(corrected, "t") == CORRECTED
    changed = [None, 85, Decimal("0.1"), -127, 100, None, Decimal("100.01")]
    assert [reading.get("asSent", {}).get("t") for reading in corrected] == changed
    for parameters in ({}, {"where": "t:ne:7777"}):
        rows = list(csv.DictReader(io.StringIO(export(bulk_server, probe, format="csv", corrected=1, **parameters))))
        kept = [place for place, value in enumerate(CORRECTED) if value is not None or not parameters]
        assert [row["t"] for row in rows] == [str(CORRECTED[place] or "") for place in kept]
        assert [json.loads(row["asSent"] or "{}", parse_float=Decimal).get("t") for row in rows] == [
            changed[place] for place in kept
        ]


@pytest.mark.parametrize(
    ("where", "minutes"),
    [
        (["t:gt:50"], [4]),
        (["t:eq:-0.29"], [2]),
        (["t:eq:85"], []),
        (["t:missing"], [1, 3, 6]),
        (["t:between:0,5", "n:gt:0"], [5]),
        (["t:exists"], [0, 2, 4, 5]),
    ],
)
def test_filters_see_corrected_values(bulk_server, probe, where, minutes):
    asked = {"where": where, "corrected": "true", "metric": "n", "limit": 1, **DAY}
    assert [one["values"] for one in bulk_server.readings(probe, **asked)] == [{"n": n} for n in minutes]
    assert column(bulk_server.readings(probe, order="desc", **asked), "n") == minutes[::-1]


def test_a_mistyped_filter_is_refused_also_where_no_reading_would_meet_it(bulk_server, probe):
    refusal = bulk_server.get(probe, "readings", 400, where="t:gt:8,5", corrected="true", date="2020-01-01")
    assert "give a number" in refusal["detail"]


def test_a_groups_range_applies_and_leaves_text_and_contacts_alone(bulk_server, device):
    valid = {"valid": {"min": 5}}
    bulk_server.http.patch(f"/v1/groups/{device}", json={"metrics": {"t": valid, "door": valid}}).raise_for_status()
    bulk_server.http.patch(device_path(device), json={"group": device}).raise_for_status()
    bulk_server.post(device, [at("00:00:00", t=4, door=True), at("00:01:00", t=5), at("00:02:00", t="err")])
    corrected = bulk_server.readings(device, corrected="true", **DAY)
    assert [reading["values"] for reading in corrected] == [{"door": True}, {"t": 5}, {"t": "err"}]
    series = columns(bulk_server.get(device, "series", interval="raw", **DAY))
    assert series == {"door": {"value": [1, None, None]}, "t": {"value": [None, 5, None]}}


def test_rules_see_corrected_values(bulk_server, probe):
    rule = {"name": "Warm", "deviceId": probe, "metric": "t", "above": 50}
    [alert] = bulk_server.http.post("/v1/rules/preview", params=DAY, json=rule).json()["alerts"]
    assert (alert["since"], alert["until"], alert["peak"]) == ("2024-03-01T00:04:00Z", "2024-03-01T00:05:00Z", 109.6)


@pytest.mark.parametrize("in_one_request", [False, True])
def test_a_probe_that_keeps_sending_invalid_values_gets_a_problem(bulk_server, device, in_one_request):
    configure(bulk_server, device, t={"valid": SETTINGS["valid"]})

    def send(values):
        readings = [{"timestamp": from_now(seconds=-place), "t": value} for place, value in enumerate(values)]
        for body in [readings] if in_one_request else readings:
            bulk_server.post(device, body)
        return bulk_server.get(device, "problems")["problems"]

    assert send([4.5, 85, *[4] * 12]) == []
    [problem] = send([-127] * (40 if in_one_request else 3))
    assert '"t" keeps sending values that are not valid, such as -127' in problem["reason"]


@pytest.mark.slow
@pytest.mark.parametrize("ending", ["csv", "ndjson"])
def test_importing_a_corrected_export_stores_nothing_again(bulk_server, probe, tmp_path, ending):
    bulk_server.post(probe, [at("00:10:00", t=85), at("00:11:00", asSent=1)])
    before, file = bulk_server.readings(probe, **DAY), tmp_path / f"corrected.{ending}"
    exported = bulk_server.run("export", "--device", probe, "--from", "2024-03-01", "--corrected", "-o", file)
    assert "109.6" in file.read_text(), exported.stderr
    imported = bulk_server.run("import", file)
    assert imported.returncode == 0, imported.stdout + imported.stderr
    assert bulk_server.readings(probe, **DAY) == before
