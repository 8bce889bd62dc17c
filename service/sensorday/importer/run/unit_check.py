"""Keeping values in one unit out of a metric that holds another."""

from collections.abc import Iterator

from sensorday.domain.errors import shown
from sensorday.importer.questions import Question
from sensorday.importer.text.units import is_same_unit


def unit_conflicts(device_id: str, in_file: dict[str, str], stored: dict[str, str]) -> Iterator[tuple[str, Question]]:
    """Each metric whose unit in the file is not the one that it has. Both arguments are units by metric."""
    for name, unit in in_file.items():
        if name in stored and not is_same_unit(unit, stored[name]):
            message = (
                f"{shown(name)} of {shown(device_id)} is in {shown(stored[name])} and the file says {shown(unit)}, and "
                f"values are never converted; export the file in {shown(stored[name])}, --rename the column to another "
                "metric, or correct the metric's unit"
            )
            yield name, Question(message)
