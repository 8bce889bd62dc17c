import json
from fractions import Fraction

import numpy as np
from hypothesis import example, given, settings
from hypothesis import strategies as st

from sensorday.core.answers import encode_json
from sensorday.core.frames import Column, Frame, integers, join_frames
from sensorday.query.series import STATS, BucketSeries, RawSeries

STARTS = [0, 10, 20, 50]
UNITS = st.one_of(
    st.integers(-999, 999),
    st.sampled_from([2**63 - 1, -(2**63), 2**63, 2**53 + 1, 10**15 - 1, 10**15 + 1, 10**38 - 1]),
    st.integers(-(2**63), 2**63 - 1),
    st.integers(-(10**38) + 1, 10**38 - 1),
)
# A part is a frame to be: its scale and, for each reading, the time since the last and the units, if it has any.
PARTS = st.lists(
    st.tuples(
        st.sampled_from([0, 1, 2, 15, 22, 23, 38]),
        st.lists(st.tuples(st.integers(0, 6), st.none() | UNITS), max_size=6),
    ),
    max_size=4,
)


def build(parts):
    """The frames, and the same readings as (time, value or None)."""
    frames, readings, now = [], [], 0
    for scale, steps in parts:
        times = [now := now + step for step, _ in steps]
        units = [one for _, one in steps]
        rows = [row for row, one in enumerate(units) if one is not None]
        columns = {"n:t": Column(integers(rows), integers([units[row] for row in rows]), scale)} if rows else {}
        frames.append(Frame(integers(times), integers(times), columns))
        readings += zip(times, [None if one is None else Fraction(one, 10**scale) for one in units], strict=True)
    return frames, readings


def answered(series, frames):
    """The columns as a client that keeps every digit would read them."""
    for frame in frames:
        series.add(frame)
    return json.loads(encode_json(dict(series.metrics())), parse_float=Fraction)


@settings(max_examples=300)
@given(PARTS)
@example([(0, [(0, 2**63 - 1), (0, 2**63 - 1)]), (0, [(0, -(2**63)), (0, -(2**63)), (0, 5)])])
def test_statistics_agree_with_fractions(parts):
    frames, readings = build(parts)
    columns = answered(BucketSeries(["t"], np.array(STARTS), STATS), frames)["t"]
    for place, (start, end) in enumerate(zip(STARTS, [*STARTS[1:], 1000], strict=True)):
        values = [value for time, value in readings if start <= time < end and value is not None]
        found = {stat: points[place] for stat, points in columns.items()}
        if not values:
            assert found == dict.fromkeys(STATS) | {"count": 0}
            continue
        assert (float(found.pop("sum")), float(found.pop("mean"))) == (
            float(sum(values)),
            float(sum(values) / len(values)),
        )
        assert found == {
            "count": len(values),
            "min": min(values),
            "max": max(values),
            "first": values[0],
            "last": values[-1],
        }


@settings(max_examples=200)
@given(PARTS)
def test_raw_values_keep_every_digit(parts):
    frames, readings = build(parts)
    series = RawSeries(["t"])
    values = answered(series, frames)["t"]["value"]
    assert list(zip(series.times_us().tolist(), values, strict=True)) == [one for one in readings if one[1] is not None]


@given(PARTS, st.integers(0, 30), st.integers(0, 30))
def test_joined_frames_can_be_cut_anywhere(parts, start, length):
    frames, readings = build(parts)
    series = RawSeries([])
    columns = answered(series, [join_frames(frames).between(start, start + length)])
    times = series.times_us().tolist()
    values = columns["t"]["value"] if columns else [None] * len(times)
    assert list(zip(times, values, strict=True)) == [one for one in readings if start <= one[0] < start + length]
