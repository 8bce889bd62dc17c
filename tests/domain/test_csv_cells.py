import csv
import io

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sensorday.core.numbers import Scaled, parse_number
from sensorday.query.export import csv_lines, guard, read_cell, unguard, write_cell

TEXT = st.lists(st.sampled_from([*"'\"=+-@,.01E \t\r\n\0温", "true", "NaN"]), max_size=4).map("".join)
NUMBERS = st.builds("{}e-{}".format, st.integers(-(10**38) + 1, 10**38 - 1), st.integers(0, 38)).map(parse_number)


@given(st.lists(st.none() | st.booleans() | TEXT | NUMBERS, min_size=2))
def test_row_reads_back_as_the_same_values(values):
    (row,) = csv.reader(io.StringIO(csv_lines([map(write_cell, values)]).decode(), newline=""))
    assert list(map(read_cell, row)) == values


@given(TEXT)
def test_guarded_text_is_no_formula_and_reads_back(text):
    assert not guard(text).lstrip().startswith(tuple("=+-@"))
    assert unguard(guard(text)) == text


@pytest.mark.parametrize(
    ("value", "cell"),
    [
        (Scaled(-1815, 2), "-18.15"),
        (Scaled(1, 7), "0.0000001"),
        (False, "false"),
        (None, ""),
        ("ok", "ok"),
        ("0012", "'0012"),
        ("1E5", "'1E5"),
        ("21.5", "'21.5"),
        ("NaN", "'NaN"),
        ("TRUE", "'TRUE"),
        (" =A1", "' =A1"),
        ("＝A1", "'＝A1"),
    ],
)
def test_cases(value, cell):
    assert write_cell(value) == cell


def test_a_number_that_a_spreadsheet_saved_with_an_exponent_is_that_number():
    assert read_cell("1E-05") == Scaled(1, 5)
