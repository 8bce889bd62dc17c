from decimal import Decimal
from fractions import Fraction

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sensorday.core.answers import encode_json, json_value
from sensorday.core.errors import Invalid
from sensorday.core.numbers import Scaled, parse_number, whole_number
from sensorday.core.readings import text_value
from sensorday.ingest.formats.json_readings import read_readings

SPELLINGS = st.from_regex(r"-?(0|[1-9][0-9]{0,40})(\.[0-9]{1,45})?([eE][+-]?[0-7]?[0-9])?", fullmatch=True)


def is_within_limits(text):
    digits = "".join(map(str, Decimal(text).as_tuple().digits)).strip("0")
    return not digits or (len(digits) <= 38 and Fraction(1, 10**38) <= abs(Fraction(text)) <= 10**38)


@given(SPELLINGS)
def test_number_comes_back_with_its_value_or_is_refused_for_a_limit(text):
    (entry,) = read_readings(f'{{"t": {text}}}'.encode())
    if is_within_limits(text):
        assert Fraction(encode_json(json_value(entry.values["t"])).decode()) == Fraction(text)
    else:
        assert "38" in entry.reason


@given(st.integers(-(10**38) + 1, 10**38 - 1), st.integers(0, 38), st.integers(0, 5))
def test_equal_numbers_are_equal_objects_however_they_are_spelt(units, scale, zeros):
    number = parse_number(f"{units}e-{scale}")
    assert Fraction(number.units, 10**number.scale) == Fraction(units, 10**scale)
    assert number == parse_number(f"{units * 10**zeros}E-{scale + zeros}") == parse_number(str(number))
    assert whole_number(units) == parse_number(f"{units}.0")


@pytest.mark.parametrize(
    ("text", "units", "scale"),
    [("21.37", 2137, 2), ("-0.0", 0, 0), ("0e999999999999", 0, 0), ("1.50e3", 1500, 0), ("+.5", 5, 1), ("5.", 5, 0)],
)
def test_number_has_its_smallest_scale(text, units, scale):
    assert parse_number(text) == Scaled(units, scale)


@pytest.mark.parametrize(
    "text", ["", ".", "-", "1e", "21,5", "1_000", " 1", "1\n", "٣", "0x10", "nan", "1e" + "9" * 5000]
)
def test_other_text_is_no_number(text):
    with pytest.raises(Invalid):
        parse_number(text)


@pytest.mark.parametrize(
    "text", ["0012", "1E5", "+4930123456", "12e4", "1.", "21,5", "", "nano", "true", "1234567891" * 4]
)
def test_quoted_code_stays_text(text):
    assert text_value(text) == text


@pytest.mark.parametrize(
    ("text", "value"), [("21.5", Scaled(215, 1)), ("-7", Scaled(-7, 0)), ("NaN", None), ("-Infinity", None)]
)
def test_quoted_decimal_is_a_number_and_quoted_nan_is_nothing(text, value):
    assert text_value(text) == value


def test_every_number_padded_to_two_digits_is_a_number():
    assert [text_value(f"{n:02}") for n in range(-9, 100)] == [Scaled(n, 0) for n in range(-9, 100)]
