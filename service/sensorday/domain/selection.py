"""Which readings a read asks for, and which of two readings is the more recent."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass, field

from sensorday.domain.devices import Metric
from sensorday.domain.filters import Filter
from sensorday.domain.frames import Frame
from sensorday.domain.ranges import TimeRange
from sensorday.domain.readings import Reading

Transform = Callable[[Frame], Frame]
"""Gives the same rows with other values, such as corrected ones."""


@dataclass(frozen=True, slots=True)
class Selection:
    """Which readings of a device, in which order."""

    device_id: str
    span: TimeRange
    descending: bool = False
    names: Sequence[str] = ()
    """Only these metrics, and only the readings that have one of them."""
    filters: Sequence[Filter] = ()
    metrics: dict[str, Metric] = field(default_factory=dict)
    """The device's metric records, which a store needs for filters. The query service fills it in."""
    with_invalid: bool = False
    """In a corrected read, a value that is left out as invalid also counts as having one of `names`."""
    transform: Transform | None = None
    transformed: Collection[str] = ()
    """The metrics that `transform` may change. `names` and `filters` go by what it gives."""


def recency(reading: Reading) -> tuple[int, int, str]:
    """Sorts readings for `latest`. A reading is no newer than its arrival, and of equals the last to arrive wins."""
    return min(reading.time_us, reading.received_us), reading.received_us, reading.data_id
