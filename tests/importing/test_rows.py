"""Every line of a table is stored, skipped or refused, and the last two are reported."""

import io
import zipfile

import pytest

from sensorday.core.errors import Invalid
from sensorday.imports.model import LineNotes
from tests.support.contract import picture

HEADER = "time,a,b\n"
FIRST = "2024-03-14 13:30,1,2\n"
LAST = "2024-03-14 13:31,3,4\n"
BOTH = [{"a": 1, "b": 2}, {"a": 3, "b": 4}]


@pytest.mark.parametrize(
    ("text", "skipped"),
    [
        (HEADER + FIRST + "\n,,\n  \n" + LAST, []),
        ("\ufeff" + HEADER + FIRST + "\0\0" + LAST, []),
        (HEADER + FIRST + HEADER + LAST, ["line 3: the header again"]),
        (("\ufeffLog 7\n" + HEADER).join(["", FIRST, LAST]), ["lines 4-5: the header again"]),
        (HEADER + FIRST + "logger restarted\n" + LAST, ["line 3: a line of text"]),
        (HEADER + FIRST + "# 2024-03-14 13:30,9,9\n" + LAST, ["line 3: a line of text"]),
        (HEADER + FIRST + LAST + "Total,4,6\n", ["line 4: a summary row"]),
        (HEADER + FIRST + LAST + "\nExported by,Logger 2.1\nRows,2\n", ["lines 5-6: a footer"]),
        (HEADER + FIRST + LAST + "2024-03-14 13:32,,\n", ["line 4: a row without values"]),
    ],
)
def test_clutter_is_skipped(read, text, skipped):
    result = read(text)
    assert (result.values, result.skipped, result.refused) == (BOTH, skipped, [])


@pytest.mark.parametrize(
    ("text", "refused"),
    [
        (HEADER + FIRST + "2024-03-14 13:30,21,5,2\n" + LAST, "line 3: it has more cells"),
        (HEADER + ",8,9\n" + FIRST + LAST, "line 2: the time is empty"),
        (HEADER + FIRST + LAST + ",8,9\n", "line 4: the time is empty"),
        (HEADER + FIRST + LAST + "NaT,8,9\n", 'line 4: "NaT" is not a date'),
        (HEADER + FIRST + LAST + "########,8,9\n", 'line 4: "########" is not a date'),
        (HEADER + FIRST + LAST + "2024-03-14 13:32,2", "line 4: the file ends in the middle"),
        ("2024-03-14 13:29,8,9\n" + HEADER + FIRST + LAST, "line 1: it is above the header"),
    ],
)
def test_damage_refuses_its_row_alone(read, text, refused):
    result = read(text)
    assert result.values == BOTH
    assert [sentence[: len(refused)] for sentence in result.refused] == [refused]


def test_lines_are_counted_through_a_cell_of_several(read):
    result = read('time,note\n2024-03-14 13:30,"one\ntwo"\n2024-03-99,x\n2024-03-14 13:31,y\n')
    assert result.values == [{"note": "one\ntwo"}, {"note": "y"}]
    assert result.refused[0].startswith("line 4: ")


def archive():
    saved = io.BytesIO()
    with zipfile.ZipFile(saved, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("xl/worksheets/sheet1.xml", "<worksheet/>" * 50)
    return saved.getvalue()


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (HEADER + FIRST + "time,b,a\n" + LAST, {}, "line 3 starts a table with other columns"),
        (HEADER + FIRST * 500 + '2024-03-14 13:30,"1,2\n' + LAST, {}, "line 502 opens a quote"),
        ("time,device,a\n" + FIRST + LAST, {}, 'line 3: the file has several devices \\("1", "3"\\)'),
        ("", {}, "the file is empty"),
        (HEADER, {}, "no rows of data"),
        (archive(), {}, "not a workbook that can be opened.*unpack an archive"),
        (picture(), {}, "neither text nor a workbook; unpack an archive"),
        ((HEADER + FIRST).encode() + b"\xb0", {"encoding": "utf-8"}, "line 3 is not utf-8 text.*--encoding"),
        (HEADER + FIRST, {"encoding": "klingon"}, "not an encoding"),
        (HEADER + FIRST, {"device_column": "where"}, 'not a column of the file; it has "time", "a", "b"'),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_stops(read, content, options, message):
    with pytest.raises(Invalid, match=message):
        read(content, **options)


def test_header_line_and_delimiter_overrule_the_search(read):
    assert read("time~x~y\ntime~a~b\n2024-03-14 13:30~1~2\n", delimiter="~", header_line=1).values == [{"x": 1, "y": 2}]


def test_a_device_column(read):
    result = read("time,Sensor ID,a\n2024-03-14 13:30,x,1\n2024-03-14 13:30,a/b,2\n2024-03-14 13:30,,3\n", device=None)
    assert result.devices == ["x"]
    assert [sentence[:22] for sentence in result.refused] == ['line 3: "a/b" is not a', "line 4: it names no de"]


def test_rows_that_share_a_time_are_pointed_out(read):
    result = read("time,room,a\n2024-03-14 13:30,hall,1\n2024-03-14 13:30,cellar,2\n")
    assert "--device-column" in result.survey.notes()[0]


def test_a_short_row_among_full_ones_is_pointed_out(read):
    (note,) = read(HEADER + FIRST + "2024-03-14 13:30:30,2\n" + LAST).survey.notes()
    assert note.startswith("line 3: fewer cells")


def test_a_tally_stays_short_and_keeps_count():
    tally = LineNotes()
    for line in range(0, 20_000, 2):
        tally.add(line, f"reason {line}")
    assert tally.count == 10_000
    assert len(tally.sentences()) == 31
    assert tally.sentences()[-1].endswith("82 and 9,958 more: other reasons")


@pytest.mark.parametrize("delimiter", ",;\t")
def test_the_clock_of_a_table_without_values_is_not_stored_as_one(read, delimiter):
    rows = "".join(f"2024-03-14 13:{minute}:00{delimiter}\n" for minute in (10, 20, 30))
    with pytest.raises(Invalid, match=r"(?s)holds no readings.*2-4: a row without values"):
        read(f'"Date Time"{delimiter}Temp\n{rows}')
    with pytest.raises(Invalid, match='line 1 has no value to store beside "2024-03-14 13:10:00"'):
        read(rows)


@pytest.mark.parametrize("empty", [12, 500])
def test_the_header_is_found_above_many_rows_without_values(read, empty):
    rows = "".join(f"2024-03-14 {minute // 60:02}:{minute % 60:02}:00,\n" for minute in range(empty))
    assert read(f"time,temp\n{rows}2024-03-14 13:30:00,4.5\n").values == [{"temp": 4.5}]
