"""How many items may wait to be written. Past that, writes are shed."""

from sensorday.domain.errors import Unavailable
from sensorday.storage.ports import TableStats

SMALL_ITEMS = 100
"""A write of up to this many items counts as live, not as a backfill."""

# Backfills are shed first, so that they cannot crowd out live readings.
_MAX_BEFORE_LARGE = 60_000
_MAX_BEFORE_SMALL = 100_000


def admit(stats: TableStats, items: int) -> None:
    """Counts the items as queued. The caller takes them off again."""
    if stats.queued >= (_MAX_BEFORE_SMALL if items <= SMALL_ITEMS else _MAX_BEFORE_LARGE):
        raise Unavailable("too many writes are waiting for the store; send the request again")
    stats.queued += items
