from decimal import Decimal

import pytest

from sensorday.core.errors import Invalid


def table(*cells, delimiter=";", title="v"):
    rows = "".join(f'2024-03-14 13:{minute:02}{delimiter}"{cell}"\n' for minute, cell in enumerate(cells))
    return f"time{delimiter}{title}\n{rows}"


def column(result):
    return [value for values in result.values for value in values.values()]


@pytest.mark.parametrize(
    ("cells", "delimiter", "numbers"),
    [
        (["1.013", "998,5"], ";", ["1013", "998.5"]),
        (["1.013", "998.5"], ";", ["1.013", "998.5"]),
        (["1,013", "998.5"], ",", ["1013", "998.5"]),
        (["1,013", "0,998"], ",", ["1.013", "0.998"]),
        (["1,013"], ";", ["1.013"]),
        (["1.013"], ",", ["1.013"]),
        (["1.234.567,8", "1\u202f234,5", "1'234"], ";", ["1234567.8", "1234.5", "1234"]),
        ([" 045 ", "+7", ".5", "- 2", "3-", "1,5E-3"], ";", ["45", "7", "0.5", "-2", "-3", "0.0015"]),
        (["18446744073709551615", "0.00476416302416414"], ",", ["18446744073709551615", "0.00476416302416414"]),
    ],
)
def test_numbers(read, cells, delimiter, numbers):
    assert column(read(table(*cells, delimiter=delimiter))) == list(map(Decimal, numbers))


@pytest.mark.parametrize(("cell", "delimiter"), [("1.013", ";"), ("1,013", ","), ("1,013", "\t")])
def test_a_mark_that_may_group_thousands_needs_the_option(read, cell, delimiter):
    text = table("998", cell, delimiter=delimiter)
    with pytest.raises(Invalid, match=f'line 3: "{cell}" in "v" .*--decimal'):
        read(text)
    both = [column(read(text, decimal=mark))[1] for mark in ("point", "comma")]
    assert both == [Decimal("1.013"), 1013][:: 1 if "." in cell else -1]


def test_another_column_settles_the_decimal_mark(read):
    assert read("time;t;p\n2024-03-14 13:30;21,5;1.013\n").values == [{"t": 21.5, "p": 1013}]


@pytest.mark.parametrize(
    ("title", "cells"),
    [("Serial No", ["0012", "1E5"]), ("probe", ["28FF", "0012", "A7"]), ("power", ["900 W", "1.2 kW"]), ("v", ["10²"])],
)
def test_text_that_only_looks_like_a_number_stays_text(read, title, cells):
    assert column(read(table(*cells, title=title))) == cells


def test_truth_values(read):
    assert [repr(value) for value in column(read(table("TRUE", "false", "WAHR")))] == ["True", "False", "True"]


@pytest.mark.parametrize("mark", ["NAN", "-INF", "n/a", "#DIV/0!", "---", "--.-", "unavailable", "NULL"])
def test_a_word_for_no_value_drops_that_value_with_a_note(read, mark):
    result = read(f"time,a,b\n2024-03-14 13:30,{mark},2\n")
    assert result.values == [{"b": 2}]
    assert result.survey.notes() == [f'line 2: "{mark}" in "a" is left out as a missing value']


def test_a_number_that_may_mean_no_value_stops_until_it_is_dropped_or_kept(read):
    text = table("21,5", "-9999,0", "ERR")
    [question] = read(text).questions.values()
    assert question.startswith("line 3: -9999") and "--missing=-9999" in question and "--keep=-9999" in question
    kept, dropped = read(text, keep=("-9999",)), read(text, missing=("-9999", "ERR"))
    assert (column(kept), kept.questions) == ([21.5, -9999, "ERR"], {})
    assert kept.survey.notes()[0].startswith('line 4: "ERR"')
    assert (column(dropped), dropped.questions) == ([21.5], {})


def test_a_number_past_the_limits_refuses_its_row(read):
    result = read(table("1", "1e99"))
    assert column(result) == [1]
    assert result.refused[0].startswith('line 3: "1e99" is outside')


def test_rename_and_skip_take_the_title_or_the_name(read):
    text = "time,Temp (°C),Damp (%),Note\n2024-03-14 13:30,21.5,40,x\n"
    result = read(text, renames={"temp": "temperature", "Damp (%)": "humidity"}, skip=("Note",))
    assert result.values == [{"temperature": 21.5, "humidity": 40}]
    assert (result.units, result.questions) == ({"temperature": "°C", "humidity": "%"}, {})
    assert '"Notes" matches nothing' in read(text, skip=("Notes",)).questions["names"]
    with pytest.raises(Invalid, match='would both be stored as "Damp"'):
        read(text, renames={"Temp": "Damp"})


@pytest.mark.parametrize(
    ("cells", "marks"),
    [
        (["999,9", "1000,2"], []),
        (["999,9", "998,2"], []),
        (["999,9", "20,2"], ["999.9"]),
        (["2,6", "2214", "-200"], ["-200"]),
        (["-200", "-201"], []),
        (["-200", "-300", "-250"], []),
        (["-127", "-121", "-98"], []),
        (["4,5", "-127", "-9999", "6999", "-999,0"], ["-127", "-9999", "6999", "-999"]),
        (["-9999"], ["-9999"]),
    ],
)
def test_every_probable_mark_is_asked_about_and_no_ordinary_value(read, cells, marks):
    assert list(read(table(*cells)).questions) == [f"mark {mark}" for mark in marks]


@pytest.mark.parametrize("mark", ["?", "undefined"])
def test_marks_of_data_sets_and_grafana(read, mark):
    assert column(read(table("21,5", mark))) == [21.5]


def test_a_unit_right_behind_the_number_and_a_negative_in_brackets(read):
    result = read("time,p,u,t,floor,probe\n2024-03-14 13:30,1013hPa,3.3V,(3.25),2F,(1)\n")
    assert result.values == [{"p": 1013, "u": Decimal("3.3"), "t": Decimal("-3.25"), "floor": "2F", "probe": "(1)"}]
    assert result.units == {"p": "hPa", "u": "V"}
