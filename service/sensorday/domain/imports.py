"""One run of the importer, as the service remembers it."""

from dataclasses import dataclass
from typing import Literal

ImportState = Literal["unfinished", "finished", "undoing", "undone"]

ARRIVALS = 1000
"""How many microseconds from its start an import keeps for the arrival times of its readings."""


@dataclass(frozen=True, slots=True)
class Import:
    id: str
    """Sorts by the time of the start."""
    file: str
    started_us: int
    """Also the arrival time of the readings that it adds, which is how they are found again."""
    device_ids: list[str]
    """The first few."""
    device_count: int
    state: ImportState = "unfinished"
    added: int | None = None
    """How many readings it added, once it has finished."""
    timezone: str | None = None
    """The zone that it gives to a device that has none."""
    states_zone: bool = False
    """Whether the file or its user said what zone or offset the logger's clock has."""

    def has_arrival(self, received_us: int) -> bool:
        return 0 <= received_us - self.started_us < ARRIVALS

    @property
    def is_taken_back(self) -> bool:
        return self.state in ("undoing", "undone")
