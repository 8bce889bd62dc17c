"""A workbook gives what its CSV gives."""

import io
from datetime import date, datetime, time
from decimal import Decimal

import openpyxl
import pandas
import pytest
import xlwt

from sensorday.core.errors import Invalid

TITLES = ["#", "Date-Time (EDT)", "Temperature (°C)", "Pressure", "Note"]
ROWS = [[1, datetime(2024, 5, 1, 23, 50), 21.5, 1.013, "1,5"], [2, datetime(2024, 5, 2), 0.1 + 0.2, 2, None]]
CSV = ",".join(TITLES) + '\n1,2024-05-01 23:50:00,21.5,1.013,"1,5"\n2,2024-05-02 00:00:00,0.3,2,\n'
EVENTS = [["#", "Date-Time (EDT)", "Started"], [1, datetime(2024, 5, 1, 23, 50), "Logged"]]
DETAILS = [["Serial number", 21000123], ["First sample", datetime(2024, 5, 1, 23, 50)]]


def xlsx(**sheets):
    book, saved = openpyxl.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(saved)
    return saved.getvalue()


def xls(**sheets):
    book, saved, dated = xlwt.Workbook(), io.BytesIO(), xlwt.easyxf(num_format_str="M/D/YY h:mm")
    for name, rows in sheets.items():
        sheet = book.add_sheet(name)
        for line, row in enumerate(rows):
            for place, cell in enumerate(row):
                sheet.write(line, place, cell, *[dated][: isinstance(cell, datetime)])
    book.save(saved)
    return saved.getvalue()


def ods(**sheets):
    saved = io.BytesIO()
    with pandas.ExcelWriter(saved, engine="odf") as writer:
        for name, rows in sheets.items():
            pandas.DataFrame(rows, dtype=object).to_excel(writer, sheet_name=name, header=False, index=False)
    return saved.getvalue()


@pytest.mark.parametrize("save", [xlsx, xls, ods])
def test_the_sheet_of_readings_is_found_and_read_like_its_csv(read, save):
    book = read(save(Details=DETAILS, Data=[TITLES, *ROWS], Events=EVENTS), zone=None)
    assert book.times == ["2024-05-02T03:50:00Z", "2024-05-02T04:00:00Z"]
    assert book.values[0] == {"Temperature": 21.5, "Pressure": Decimal("1.013"), "Note": 1.5}
    text = read(CSV, zone=None, decimal="point")
    assert (book.values, book.units, book.questions) == (text.values, text.units, {})


def test_dates_and_clock_times_in_cells_of_their_own(read):
    rows = [[], [None, "Date", "Time", "door"], [None, date(2024, 5, 1), time(13, 30, 5, 250_000), True]]
    result = read(xlsx(Log=[*rows, [None, "soon", time(1), False], rows[-1]]))
    assert (result.times[0], result.values[0]) == ("2024-05-01T13:30:05.250000Z", {"door": True})
    assert result.refused[0].startswith("line 4: ")


MERGED = [
    [None, "Date", "Time", "Air", None, "Rain of the day"],
    [None, date(2024, 5, 1), time(8), 4.5, None, 3],
    [None, None, time(9), 5.5],
    [None, date(2024, 5, 2), time(8), 6.5],
    [None, None, time(9), 7.5],
    [None, None, time(10), 8.5],
]
MERGES = [(1, 2, 1), (1, 2, 5), (3, 4, 1)]


@pytest.mark.parametrize("engine", ["openpyxl", "odf"])
def test_a_merged_date_stands_in_each_of_its_rows_and_a_merged_number_in_the_first(read, engine):
    saved = io.BytesIO()
    with pandas.ExcelWriter(saved, engine=engine) as writer:
        rows = [[f"{cell:%H:%M}" if isinstance(cell, time) else cell for cell in row] for row in MERGED]
        pandas.DataFrame(rows, dtype=object).to_excel(writer, sheet_name="Log", header=False, index=False)
        for top, bottom, column in MERGES:
            if engine == "odf":
                cell = writer.sheets["Log"].childNodes[top].childNodes[column]
                cell.setAttribute("numberrowsspanned", bottom - top + 1)
            else:
                writer.sheets["Log"].merge_cells(None, top + 1, column + 1, bottom + 1, column + 1)
    result = read(saved.getvalue())
    assert result.times == [f"2024-05-0{day}T0{hour}:00:00Z" for day in (1, 2) for hour in (8, 9)]
    assert result.values == [{"Air": 4.5, "Rain of the day": 3}, {"Air": 5.5}, {"Air": 6.5}, {"Air": 7.5}]
    assert result.refused == ["line 6: the time is empty; fill it in"]


def test_several_sheets_with_data_need_the_option(read):
    book = xlsx(Hall=[TITLES, ROWS[0]], Cellar=[TITLES, ROWS[1]])
    with pytest.raises(Invalid, match=r'the sheets "Hall", "Cellar" all hold data.*--sheet'):
        read(book, zone=None)
    assert read(book, zone=None, sheet="cellar").times == ["2024-05-02T04:00:00Z"]
    with pytest.raises(Invalid, match='sheet "Attic" is not in the workbook'):
        read(book, sheet="Attic")


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        (xlsx(), {}, "the workbook is empty"),
        (xlsx(Data=[TITLES, *ROWS])[:-300], {}, "not a workbook that can be opened"),
        (xls(Data=[TITLES, *ROWS])[:1000], {}, "not a workbook that can be opened"),
        (CSV, {"sheet": "Data"}, "has no sheets"),
    ],
    ids=["empty", "cut xlsx", "cut xls", "text"],
)
def test_what_cannot_be_read_says_why(read, content, options, message):
    with pytest.raises(Invalid, match=message):
        read(content, **options)
