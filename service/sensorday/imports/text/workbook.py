"""A sheet of an .xlsx, .xls or .ods workbook as the CSV that the rest of the importer reads."""

import csv
from collections.abc import Iterable, Iterator
from datetime import datetime, time, timedelta
from functools import partial
from itertools import islice
from pathlib import Path
from xml.etree.ElementTree import ParseError, iterparse
from zipfile import BadZipFile, ZipFile

from python_calamine import (
    CalamineError,
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from sensorday.core.errors import Invalid, shown
from sensorday.imports.options import folded
from sensorday.imports.questions import Question, choice, listed
from sensorday.imports.text.cells import read_number
from sensorday.imports.times.timestamps import is_time

_ROWS_EXAMINED = 400
_ODS = "{urn:oasis:names:tc:opendocument:xmlns:table:1.0}"


def save_sheet(path: Path, name: str, wanted: str | None, target: Path) -> str:
    """Writes the sheet `wanted`, or the only one with readings, to `target` in UTF-8. Returns the sheet's name."""
    try:
        with path.open("rb") as raw, target.open("w", encoding="utf-8", newline="") as saved:
            book = CalamineWorkbook.from_filelike(raw)
            sheet = _choose(book, wanted)
            if sheet.height:
                csv.writer(saved).writerows(_unmerged(sheet, _merged_ranges(book, sheet.name, path)))
            return sheet.name
    except (CalamineError, BadZipFile, ParseError) as error:
        raise Invalid(
            f"{shown(name)} is not a workbook that can be opened ({shown(error)}); unpack an archive, "
            "take a password off, or save the sheet as CSV"
        ) from None


def _choose(book: CalamineWorkbook, wanted: str | None) -> CalamineSheet:
    read = partial(book.get_sheet_by_name, load_merged_cells=False)
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is not None:
        names = [sheet.name for sheet in sheets]
        if name := next((name for name in names if folded(name) == folded(wanted)), None):
            return read(name)
        cause = f"the sheet {shown(wanted)} is not in the workbook, which has {listed(names)}"
    else:
        filled = [
            sheet for one in sheets if one.visible == SheetVisibleEnum.Visible and (sheet := read(one.name)).height
        ]
        if not (candidates := list(filter(_has_readings, filled)) or filled):
            raise Invalid("the workbook is empty; export it again")
        if len(names := [sheet.name for sheet in candidates]) == 1:
            return candidates[0]
        cause = f"the sheets {listed(names)} all hold data, and one is imported at a time"
    raise Question(cause, *(choice(name, "sheet", name) for name in names))


def _merged_ranges(book: CalamineWorkbook, name: str, path: Path) -> Iterator[tuple[int, int, int]]:
    """The first row, the last row and the column of each merged cell, counted from 0."""
    try:
        ranges = book.get_sheet_by_name(name, load_merged_cells=True).merged_cell_ranges or ()
        yield from ((top, bottom, left) for (top, left), (bottom, _) in ranges)
    except MergedCellsNotSupported:  # In an .ods file.
        row, is_wanted = 0, False
        with ZipFile(path) as archive, archive.open("content.xml") as content:
            for event, element in iterparse(content, ("start", "end")):
                if event == "start" and element.tag == f"{_ODS}table":
                    is_wanted = element.get(f"{_ODS}name") == name
                elif event == "end" and element.tag == f"{_ODS}table-row":
                    column = 0
                    for cell in element if is_wanted else ():
                        if span := cell.get(f"{_ODS}number-rows-spanned"):
                            yield row, row + int(span) - 1, column
                        column += int(cell.get(f"{_ODS}number-columns-repeated", 1))
                    row += is_wanted * int(element.get(f"{_ODS}number-rows-repeated", 1))
                    element.clear()


def _unmerged(sheet: CalamineSheet, ranges: Iterable[tuple[int, int, int]]) -> Iterator[list[str]]:
    """A date or a label that is merged over rows of data stands in each. A number does not: it may be their total."""
    waiting, open_cells = sorted(ranges, reverse=True), {}
    for number, row in enumerate(sheet.iter_rows()):
        # The rows leave out the empty columns on the left.
        cells, margin = list(map(_text, row)), (sheet.end or (0, 0))[1] + 1 - len(row)
        while waiting and waiting[-1][0] <= number:
            _, bottom, column = waiting.pop()
            cell = cells[column - margin] if 0 <= column - margin < len(cells) else ""
            if cell and (is_time(cell) or (not read_number(cell) and any(map(is_time, cells)))):
                open_cells[column - margin] = bottom, cell
        for place, (bottom, cell) in open_cells.items():
            if number <= bottom:
                cells[place] = cell
        yield cells


def _has_readings(sheet: CalamineSheet) -> bool:
    """Loggers add sheets of events and details, which have no number beside a time but the row's own, first."""
    for row in islice(sheet.iter_rows(), _ROWS_EXAMINED):
        cells = [text for text in map(_text, row) if text]
        if any(map(is_time, cells)) and any(read_number(cell) for cell in cells[1:] if not is_time(cell)):
            return True
    return False


def _text(cell: object) -> str:
    if isinstance(cell, float):
        if cell.is_integer() and abs(cell) < 1e19:
            return str(int(cell))
        # A spreadsheet shows and exports 15 digits. The added 0 keeps 1.013 from being read as a thousand and 13.
        text = f"{cell:.15g}"
        return text + "0" if text[-4:-3] == "." and "e" not in text else text
    if isinstance(cell, datetime):
        return cell.isoformat(" ")
    if isinstance(cell, timedelta):
        minutes, seconds = divmod(round(cell.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return cell.isoformat() if isinstance(cell, time) else str(cell)
