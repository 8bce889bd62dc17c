"""What arrivals, status and alerts consume in a day while all is well. It does not grow with the number of rules."""

import math
import random
from dataclasses import dataclass

from sensorday.core.times import SECOND
from sensorday.fleet.activity import Activity, LastSeenMap
from sensorday.fleet.last_seen_records import PACKED, SAVE_SECONDS, SAVES_A_WHOLE_MAP, pack

_DAY_SECONDS = 86_400
_KEY_BYTES = 60
_SAMPLE_DEVICES = 400
_NOW_US = 1_800_000_000 * SECOND
# The lease is renewed this often, and each other replica looks at it four times as often.
_LEASE_SECONDS = 10
_POLL_SECONDS = 2
_CHANNELS_READ_SECONDS = 30


@dataclass(frozen=True, slots=True)
class AlertingUsage:
    map_writes: float
    lease_writes: float
    reads: float


def alerting_usage(devices: int, every_seconds: float, replicas: int) -> AlertingUsage:
    """Without the look for changed rules once a second, which requests share."""
    saves, others = _DAY_SECONDS / SAVE_SECONDS, replicas - 1
    # A save that finds no device changed writes the header alone.
    changed = devices * min(1, SAVE_SECONDS / every_seconds / replicas)
    whole_maps = saves * min(1, changed) / SAVES_A_WHOLE_MAP
    parts = whole_maps * (SAVES_A_WHOLE_MAP - 1)
    part_bytes = _map_bytes(math.ceil(changed), every_seconds, SAVE_SECONDS)
    whole_bytes = _map_bytes(devices, every_seconds, every_seconds)

    def units(unit_bytes: int) -> float:
        return parts * math.ceil(part_bytes / unit_bytes) + whole_maps * math.ceil(whole_bytes / unit_bytes)

    # Each replica reads the others' maps, the headers and the channels' health.
    reads = replicas * (others * units(4096) + saves + 2 * _DAY_SECONDS / _CHANNELS_READ_SECONDS)
    # The replica with the lease looks for marks. Among others it does so more often, and for their headers too.
    polls, renewals = _DAY_SECONDS / _POLL_SECONDS, _DAY_SECONDS / _LEASE_SECONDS
    reads += (2 * polls - saves if others else saves) + (1 + 4 * others) * renewals
    return AlertingUsage(replicas * (saves + units(1024)), renewals, reads)


def _map_bytes(devices: int, every_seconds: float, within_seconds: float) -> float:
    chance, sample = random.Random(0), {}
    for place in range(min(devices, _SAMPLE_DEVICES)):
        arrival_us = _NOW_US + chance.randrange(math.ceil(within_seconds * SECOND))
        sample[f"sensor-{place:05}"] = Activity(arrival_us, (round(every_seconds),) * 8, arrival_us)
    return _KEY_BYTES + len(pack(LastSeenMap(_NOW_US, sample))[PACKED]) * devices / len(sample)
