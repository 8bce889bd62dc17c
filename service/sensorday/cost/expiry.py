"""What deleting a day's readings and pictures consumes, for one device, once they have reached their age."""

import math
from dataclasses import dataclass

from sensorday.core.device_settings import longest_pause_us
from sensorday.core.times import DAY

# The audit entry and its pointer beforehand, and the entry again with its count. Each entry is stored twice.
_AUDIT_WRITES = 5
# The device, its metrics, the audit entry, day items, the newest values, and the looks for blocks and for what is left.
_READS_A_PASS = 14
_ITEMS_A_LEASE = 1000


@dataclass(frozen=True, slots=True)
class Expiry:
    writes: float = 0
    reads: float = 0


def _passes(age_us: int, *, of_pictures: bool) -> float:
    """Pauses are drawn evenly from half of the longest to all of it."""
    return DAY / (0.75 * longest_pause_us(age_us, of_pictures=of_pictures))


def readings_expiry(age_us: int, items: float, item_writes: float, item_reads: float) -> Expiry:
    """A delete costs what the item's write did, and the items are read to find their keys and pictures."""
    passes = _passes(age_us, of_pictures=False)
    busy = min(passes, items)
    # A lease is taken and released for each page, and the day item goes at the end.
    day_writes = 2 * (busy + 1 + math.floor(items / (busy + 1) / _ITEMS_A_LEASE)) + 1
    return Expiry(item_writes + day_writes + busy * _AUDIT_WRITES, item_reads + busy * _READS_A_PASS + passes * 2)


def pictures_expiry(age_us: int, pictures: float, item_reads: float) -> Expiry:
    """A pass searches the readings of the last few hours, and takes a lease if it finds a picture."""
    passes = _passes(age_us, of_pictures=True)
    busy = min(passes, pictures)
    searches = passes * (3 + item_reads / 8)
    return Expiry(pictures + busy * (2 + _AUDIT_WRITES), pictures + searches + busy * _READS_A_PASS)
