"""What every kind of file is read into."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from datetime import tzinfo
from typing import NamedTuple

import msgspec

from sensorday.domain.errors import shown
from sensorday.domain.numbers import Scaled
from sensorday.domain.readings import Draft, Value
from sensorday.importer.options import Options
from sensorday.importer.questions import Question
from sensorday.importer.renaming import Renaming


class Row(msgspec.Struct, gc=False):
    """A reading and the line that it starts on."""

    line: int
    draft: Draft
    series: str | None = None
    """What the row measures, in a file with one value a row. Each series keeps its own order in time."""
    pictured_id: str | None = None
    """The `dataId` of an exported reading that had a picture."""
    zone: tzinfo | None = None
    """The zone that the row itself names for its wall-clock time."""


class BlockColumn(NamedTuple):
    name: str
    cells: Sequence[str]
    numbers: dict[str, Scaled]
    """What each of the cells stands for, but an empty one."""


class Block(msgspec.Struct):
    """Many rows of one device that hold only a time and numbers, as columns, which are several times faster.

    Any step that cannot take them as columns takes `entries()` instead, and the result is the same.
    """

    lines: Sequence[int]
    times: list[int]
    is_wall_clock: bool
    """Whether `times` are as `clock_us` counts them, and not instants yet."""
    columns: list[BlockColumn]
    entries: Callable[[], Iterator["Entry"]]
    units: dict[str, str]
    device_id: str = ""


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


class FileReader(ABC):
    """A file whose way of writing is known."""

    is_export = False
    """Whether Sensorday wrote it, so that each value was stored once already and none is a mark for "no value"."""

    def __init__(self, options: Options, kind: str) -> None:
        self.facts = [("Format", kind)]
        """How it is read, as labels and sentences for a person."""
        self.zone = options.zone
        """The zone of its wall-clock times, from the file or the options."""
        self.renaming = Renaming(options)
        self.questions: dict[str, Question] = {}
        self.label_names: list[str] = []
        """The columns of text beside numbers, which may name a sensor unless the user says otherwise."""
        self.spare_columns: list[str] = []
        """Those that are stored only if they are renamed, such as a row counter."""
        self._options = options

    @abstractmethod
    def entries(self) -> Iterator[Entry | Block]:
        """One pass over the file. Raises `Invalid` where reading on would be guessing."""
