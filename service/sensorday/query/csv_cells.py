"""Cells of Sensorday's own CSV: safe in a spreadsheet, and read back as the same values."""

from sensorday.core.numbers import is_decimal, parse_number
from sensorday.core.readings import Value, text_value

FIXED_COLUMNS = ("deviceId", "timestamp", "receivedAt", "dataId", "sourceId", "image")
AS_SENT = "asSent"
"""In a corrected export: a JSON object of the values that were changed or left out, for an import to restore."""
CORRECTED_COLUMNS = (*FIXED_COLUMNS, AS_SENT)
BOM = "\ufeff"

_BOOLEANS = {"true": True, "false": False}
_FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")


def guard(text: str) -> str:
    """`text` behind an apostrophe if a spreadsheet would run it as a formula, or if it begins with one itself."""
    return "'" + text if text.startswith(("'", "\t", "\r", "\n")) or text.lstrip().startswith(_FORMULA_STARTS) else text


def unguard(cell: str) -> str:
    return cell.removeprefix("'")


def write_cell(value: Value | None) -> str:
    if value is None:
        return ""
    if isinstance(value, bool):
        return "true" if value else "false"
    if isinstance(value, str):
        looks_typed = not value or value.lower() in _BOOLEANS or is_decimal(value) or text_value(value) != value
        return "'" + value if looks_typed else guard(value)
    return str(value)


def read_cell(cell: str) -> Value | None:
    if cell.startswith("'"):
        return unguard(cell)
    if cell.lower() in _BOOLEANS:
        return _BOOLEANS[cell.lower()]
    if is_decimal(cell):  # A spreadsheet saves 0.00001 as 1E-05.
        return parse_number(cell)
    return text_value(cell) if cell else None
