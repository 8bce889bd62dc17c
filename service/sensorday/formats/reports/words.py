"""The parts of a report that both the page and the CSV give in words."""

from collections.abc import Iterable
from decimal import Decimal
from typing import Any

import msgspec

from sensorday.domain.amounts import amount
from sensorday.domain.reports.report import Deletion, Note

_DELETED = {"deleted": "deleted", "expired": "deleted for their age", "undone": "of an import, which was undone"}


def exact(value: object, unit: str | None = None) -> str:
    """Every digit of a number, without an exponent."""
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, msgspec.Raw):
        value = Decimal(bytes(value).decode())
    if not isinstance(value, int | float | Decimal):
        return "" if value is None else str(value)
    text = f"{Decimal(str(value)):f}".removesuffix(".0")
    return f"{text} {unit}" if unit else text


def length(seconds: float) -> str:
    if seconds < 60:
        return f"{seconds:.0f} s"
    minutes, rest = divmod(round(seconds), 60)
    parts = ((minutes // 1440, "d"), (minutes // 60 % 24, "h"), (minutes % 60, "min"), (rest * (minutes < 10), "s"))
    return " ".join(f"{number} {unit}" for number, unit in parts if number)


def condition_text(condition: dict[str, Any], unit: str | None) -> str:
    if "equals" in condition:
        parts = [f"not {exact(condition['equals'])}"]
    else:
        sides = (("at least", "below"), ("at most", "above"))
        parts = [" and ".join(f"{word} {exact(condition[key], unit)}" for word, key in sides if key in condition)]
    if hours := condition.get("hours"):
        parts.append(f"from {hours['from']} to {hours['to']}")
    if condition["for"] != "0s":
        parts.append(f"an excursion after {condition['for']}")
    if condition.get("hysteresis"):
        parts.append(f"it ends {exact(condition['hysteresis'], unit)} inside the limit")
    return "; ".join(parts)


def valid_text(valid: dict[str, Any]) -> str:
    parts = [f"{word} {exact(valid[key])}" for word, key in (("at least", "min"), ("at most", "max")) if key in valid]
    return ", ".join(parts + [f"not {exact(value)}" for value in valid.get("except", ())]) or "any"


def deletion_text(deletion: Deletion) -> str:
    what = "Readings" if deletion.count is None else amount(deletion.count, "reading")
    where = f" with {' and '.join(deletion.where)}" if deletion.where else ""
    return f"{what}{where} {_DELETED[deletion.kind]}" + (f" by {deletion.by}" if deletion.by else "")


def note_texts(notes: Iterable[Note]) -> list[str]:
    return [f"{note.text} ({note.by})" if note.by else note.text for note in notes]
