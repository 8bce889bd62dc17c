"""What arrivals, status and alerts consume in a day while all is well. It does not grow with the number of rules."""

import math
import random
from dataclasses import dataclass

from sensorday.domain.activity import Activity, Event
from sensorday.domain.times import SECOND
from sensorday.storage.records.arrivals import EVENTS_AN_ITEM, LOG_SECONDS, SNAPSHOT_SECONDS, LogEntry, Snapshot
from sensorday.storage.records.packing import PACKED, pack

_DAY_SECONDS = 86_400
_KEY_BYTES = 60
_SAMPLE_DEVICES = 400
_NOW_US = 1_800_000_000 * SECOND
# The lease is renewed this often, and each other replica looks at it four times as often.
_LEASE_SECONDS = 10
_OTHERS_READ_SECONDS = 2
_CHANNELS_READ_SECONDS = 30


@dataclass(frozen=True, slots=True)
class AlertingUsage:
    log_writes: float
    lease_writes: float
    reads: float


def alerting_usage(devices: int, every_seconds: float, replicas: int) -> AlertingUsage:
    """Without the look for changed rules once a second, which requests share."""
    entries, snapshots, others = _DAY_SECONDS / LOG_SECONDS, _DAY_SECONDS / SNAPSHOT_SECONDS, replicas - 1
    events = devices * min(1, LOG_SECONDS / every_seconds / replicas)
    items = max(1, math.ceil(events / EVENTS_AN_ITEM))
    item_bytes, snapshot_bytes = _entry_bytes(math.ceil(events / items)), _snapshot_bytes(devices, every_seconds)
    entry_reads = math.ceil(items * item_bytes / 4096)

    # An entry is written and later deleted. A snapshot comes with a write of the directory.
    log_writes = replicas * entries * items * 2 * math.ceil(item_bytes / 1024)
    log_writes += snapshots * (math.ceil(snapshot_bytes / 1024) + 1)
    # Each entry is read by the other replicas, by the evaluation, and to be deleted.
    reads = replicas * entries * (replicas * entry_reads + items * item_bytes / 4096)
    reads += replicas * (entries + 2 * _DAY_SECONDS / _CHANNELS_READ_SECONDS)
    if others:
        reads += replicas * (_DAY_SECONDS / _OTHERS_READ_SECONDS - entries)
        reads += others * snapshots * math.ceil(snapshot_bytes / 4096)
    renewals = _DAY_SECONDS / _LEASE_SECONDS
    return AlertingUsage(log_writes, renewals, reads + (1 + 4 * others) * renewals)


def _entry_bytes(count: int) -> int:
    chance = random.Random(0)
    times = sorted(_NOW_US + chance.randrange(LOG_SECONDS * SECOND) for _ in range(count))
    taken = [(one, one - chance.randrange(SECOND)) for one in times]
    events = [Event(f"sensor-{chance.randrange(10_000):05}", one, own, own, _NOW_US) for one, own in taken]
    return _KEY_BYTES + len(pack(LogEntry(1, _NOW_US, events))[PACKED])


def _snapshot_bytes(devices: int, every_seconds: float) -> float:
    chance, sample = random.Random(0), {}
    for place in range(min(devices, _SAMPLE_DEVICES)):
        arrival_us = _NOW_US + chance.randrange(math.ceil(every_seconds * SECOND))
        sample[f"sensor-{place:05}"] = Activity(arrival_us, (round(every_seconds),) * 8, arrival_us)
    return _KEY_BYTES + len(pack(Snapshot(_NOW_US, sample))[PACKED]) * devices / len(sample)
