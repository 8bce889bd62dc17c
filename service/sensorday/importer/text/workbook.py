"""A sheet of an .xlsx, .xls or .ods workbook as the CSV that the rest of the importer reads."""

import csv
from datetime import datetime, time, timedelta
from itertools import islice
from pathlib import Path

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from sensorday.domain.errors import Invalid, shown
from sensorday.importer.options import folded
from sensorday.importer.questions import Question, choice, listed
from sensorday.importer.text.cells import read_number
from sensorday.importer.times.timestamps import is_time

_ROWS_EXAMINED = 400


def save_sheet(path: Path, name: str, wanted: str | None, target: Path) -> str:
    """Writes the sheet `wanted`, or the only one with readings, to `target` in UTF-8. Returns the sheet's name."""
    try:
        with path.open("rb") as raw, target.open("w", encoding="utf-8", newline="") as saved:
            sheet = _choose(CalamineWorkbook.from_filelike(raw), wanted)
            csv.writer(saved).writerows(map(_text, row) for row in (sheet.iter_rows() if sheet.height else ()))
            return sheet.name
    except CalamineError as error:
        raise Invalid(
            f"{shown(name)} is not a workbook that can be opened ({shown(error)}); unpack an archive, "
            "take a password off, or save the sheet as CSV"
        ) from None


def _choose(book: CalamineWorkbook, wanted: str | None) -> CalamineSheet:
    sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    if wanted is not None:
        for sheet in sheets:
            if folded(sheet.name) == folded(wanted):
                return book.get_sheet_by_name(sheet.name, load_merged_cells=False)
        names = [sheet.name for sheet in sheets]
        raise _which_sheet(f"--sheet {shown(wanted)} is not in the workbook, which has {listed(names)}", names)
    visible = (
        book.get_sheet_by_name(sheet.name, load_merged_cells=False)
        for sheet in sheets
        if sheet.visible == SheetVisibleEnum.Visible
    )
    filled = [sheet for sheet in visible if sheet.height]
    candidates = [sheet for sheet in filled if _has_readings(sheet)] or filled
    if not candidates:
        raise Invalid("the workbook is empty; export it again")
    if len(candidates) > 1:
        names = [sheet.name for sheet in candidates]
        raise _which_sheet(f"the sheets {listed(names)} all hold data", names)
    return candidates[0]


def _which_sheet(cause: str, names: list[str]) -> Question:
    return Question(
        f"{cause}; import one at a time, as with --sheet {shown(names[0] if names else 'NAME')}",
        (choice(name, "sheet", name) for name in names),
    )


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
