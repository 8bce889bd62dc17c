"""What every kind of file is read into."""

from collections.abc import Iterator
from datetime import tzinfo
from typing import Protocol

import msgspec

from sensorday.domain.errors import shown
from sensorday.domain.readings import Draft, Value
from sensorday.importer.renaming import Renaming


class Row(msgspec.Struct, gc=False):
    """A reading and the line that it starts on."""

    line: int
    draft: Draft
    series: str | None = None
    """What the row measures, in a file with one value a row. Each series keeps its own order in time."""
    pictured_id: str | None = None
    """The `dataId` of an exported reading that had a picture."""


class Refused(msgspec.Struct, frozen=True):
    """A line that holds data and cannot be stored."""

    line: int
    reason: str


class Skipped(msgspec.Struct, frozen=True):
    """A line with nothing to store, such as a footer."""

    line: int
    reason: str


Entry = Row | Refused | Skipped


def left_out(mark: Value, name: str) -> str:
    return f"{shown(mark)} in {shown(name)} is left out as a missing value"


class Source(Protocol):
    """A file whose way of writing is known."""

    facts: list[tuple[str, str]]
    """How it is read, as labels and sentences for a person."""
    zone: tzinfo | None
    """The zone of its wall-clock times, from the file or the options."""
    renaming: Renaming

    def entries(self) -> Iterator[Entry]:
        """One pass over the file. Raises `Invalid` where reading on would be guessing."""
