"""Titles are given to the columns that they stand over, and nothing else is taken for a header."""

import pytest

from sensorday.core.errors import Invalid
from sensorday.imports.options import parse_options

ROWS = "2024-03-14 13:30     5.5    7.5     90\n2024-03-14 13:40     5.0    7.0     91\n"


@pytest.mark.parametrize(
    ("heading", "names"),
    [
        (
            "                    Temp     Hi    Out\n      Date  Time     Out   Temp    Hum\n-----\n",
            "Temp Out,Hi Temp,Out Hum",
        ),
        ("                    Temp     Hi\n      Date  Time     Out   Temp    Bar\n", "Temp Out,Hi Temp,Bar"),
        ("      Date  Time     Out   Temp    Hum\n                            max\n", "Out,Temp max,Hum"),
        ("Date       Time  Air temp  Dew pt  Hum\n", "Air temp,Dew pt,Hum"),
        ("Date Time Temp (C) Dew (C) Hum\n", "Temp,Dew,Hum"),
        ("Weather log of the north farm\nDate Time Temp Dew Hum\n", "Temp,Dew,Hum"),
    ],
)
def test_titles_above_columns_that_spaces_line_up(read, heading, names):
    assert read(heading + ROWS).values[0] == dict(zip(names.split(","), (5.5, 7.5, 90), strict=True))


def test_units_go_to_the_columns_that_they_stand_under(read):
    heading = "      Date  Time    Temp    Dew    Hum\n                      °C             %\n"
    assert read(heading + ROWS).units == {"Temp": "°C", "Hum": "%"}


def test_more_words_than_columns_stop_until_the_titles_are_given(read):
    text = "Date Time Air temp Dew point Hum\n" + ROWS
    with pytest.raises(Invalid, match=r"line 1 has 7 words for 5 columns.*--columns"):
        read(text)
    assert read(text, columns=("date", "time", "a", "b", "c")).values[0] == {"a": 5.5, "b": 7.5, "c": 90}


def test_a_gap_in_a_row_of_spaces_is_refused(read):
    result = read("Date Time a b c\n" + ROWS + "2024-03-14 13:50            7.0     91\n")
    assert len(result.values) == 2 and result.refused[0].startswith("line 4: it has fewer cells")


@pytest.mark.parametrize(
    "heading",
    [
        "[Channel 2 from data header]\n  Identification =TEMPERATURE\n  Range =100.0 C\n\n[Data]\n2\n",
        "[Series settings of the logger]\n",
        "Location = north farm well\n",
        "## Recorder 4 DST CTD\n#D Data: 2 2024-03-14 13:30 2024-03-14 13:40\n",
        "Logger of the north farm\nData\n",
        "Weather log of the farm\n",
        "# written by the logger\n",
        "".join(f"Setting{number} =on\n" for number in range(40)),
    ],
)
def test_sections_settings_and_comments_are_no_header(read, heading):
    result = read(heading + ROWS + "END OF DATA FILE\n")
    assert result.values == [{"column3": t, "column4": t + 2, "column5": h} for t, h in ((5.5, 90), (5, 91))]
    assert result.refused == []


def test_comments_with_times_above_numbered_rows(read):
    heading = "#B\tCreated:\t17-05-2024 18:00:00\n##\tRecorder\t4\tCTD\n#D\tData:\t2\t14-05-2024 22:00:00\n"
    result = read(heading + "1\t14-05-2024 22:00:00\t12.5\t7\n2\t14-05-2024 22:10:00\t13.5\t8\n")
    assert result.values == [{"column3": 12.5, "column4": 7}, {"column3": 13.5, "column4": 8}]


def test_columns_gives_titles_with_their_units(read):
    columns = parse_options(columns='date, time,"Temp, °C",,Hum (%)').columns
    result = read(ROWS, columns=columns)
    assert (result.values[0], result.units) == ({"Temp": 5.5, "column4": 7.5, "Hum": 90}, {"Temp": "°C", "Hum": "%"})
    with pytest.raises(Invalid, match=r"has 4 titles .* line 1 5 cells"):
        read(ROWS, columns=columns[1:])


@pytest.mark.parametrize(
    ("text", "values", "units"),
    [
        ("time,Unit,Value\n{},C,22\n", {"Value": 22}, {"Value": "C"}),
        ("time,Temp,Units\n{},22,°F\n", {"Temp": 22}, {"Temp": "°F"}),
        ("time,Ch1,Ch1_Unit,Ch2,Ch2_Unit\n{},40,%RH,22,C\n", {"Ch1": 40, "Ch2": 22}, {"Ch1": "%RH", "Ch2": "C"}),
        ("time,Unit,Value\n{},AHU-1,22\n", {"Unit": "AHU-1", "Value": 22}, {}),
        ("time,Temp,Hum,Unit\n{},22,40,C\n", {"Temp": 22, "Hum": 40, "Unit": "C"}, {}),
    ],
)
def test_a_column_of_units(read, text, values, units):
    result = read(text.format("2024-03-14 13:30"))
    assert (result.values, result.units) == ([values], units)


def test_a_unit_that_changes_is_a_question(read):
    text = "time,Unit,Value\n2024-03-14 13:30,C,22\n2024-03-14 13:40,°C,22\n2024-03-14 13:50,F,71\n"
    assert read(text).questions["unit of Value"].startswith('line 4: "Value" is in "F" here and in "C" before')


@pytest.mark.parametrize(
    ("encoding", "title"),
    [
        *(("cp1252", title) for title in ("Lumière", "Señal", "Umidità", "Nedbør", "Größe", "Volume m³", "T ºC")),
        *(("cp1250", title) for title in ("Wilgotność", "Ciepło", "Hőmérséklet", "Teplota vnější")),
        *(("cp1251", title) for title in ("Темп", "Давление")),
        *(("cp932", title) for title in ("温度", "電圧")),
        *(("cp949", title) for title in ("온도", "습도")),
        ("cp1254", "Sıcaklık"),
        ("cp1253", "Θερμοκρασία"),
    ],
)
def test_the_letters_of_a_title_come_out_right(read, encoding, title):
    above = "Range: 0 to 50 °C\n" if encoding.startswith("cp12") else ""
    text = f"{above}Timestamp;Relative humidity (%);{title};Battery (V)\n2024-03-14 13:30;40;4.5;3\n"
    saved, clean = read(text, encoding), read(text)
    assert (saved.values, saved.units) == (clean.values, clean.units)


def test_letters_with_several_likely_readings_stop_and_are_shown(read):
    with pytest.raises(Invalid, match=r"--encoding cp1252 \(Ò1\), or .*--encoding cp1251 \(Т1\)"):
        read("time;Т1\r\n2024-03-14 13:30;4.5\r\n", "cp1251")


@pytest.mark.parametrize(("encoding", "title"), [("cp1250", "Čas"), ("cp1250", "věž"), ("cp1252", "Sèche")])
def test_a_word_too_short_to_tell_is_a_question(read, encoding, title):
    with pytest.raises(Invalid, match=rf"--encoding {encoding} \({title}\)"):
        read(f"time;{title}\r\n2024-03-14 13:30;4.5\r\n", encoding)


def test_a_label_that_begins_like_a_comment_is_data(read):
    result = read("note,time,t\nok,2024-03-14 13:30,1\n#warm,2024-03-14 13:40,2\n")
    assert result.values == [{"note": "ok", "t": 1}, {"note": "#warm", "t": 2}]
