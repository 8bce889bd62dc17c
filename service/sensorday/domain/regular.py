"""A request whose readings all have the same metrics, as arrays. Ingest takes it without an object for each reading."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass

from sensorday.domain.frames import Integers
from sensorday.domain.origins import Origin
from sensorday.domain.readings import Draft, Rejection


@dataclass(frozen=True, slots=True)
class RegularBatch:
    """It says exactly what iterating over it says, which reads the request again a reading at a time."""

    devices: Sequence[str | None]
    """As drafts name them, each once."""
    device_places: Integers
    """For each reading, the place of its device in `devices`."""
    times: Integers | None
    """None: no reading has a time."""
    scales: dict[str, int | None]
    """The metrics, each with the scale of its units. None is for booleans, which are 0 and 1."""
    units: Integers
    """int64, with a row for each metric and a column for each reading."""
    one_by_one: Callable[[], Iterator[Draft | Rejection]]
    origins: Sequence[Mapping[str, Origin]] | None = None
    """For each of `devices`."""
    bucket: str | None = None
    needs_ids: bool = True
    """False where the answer lists no dataIds. The verdict then has empty text for each."""

    def __len__(self) -> int:
        return len(self.device_places)

    def __iter__(self) -> Iterator[Draft | Rejection]:
        return self.one_by_one()
