"""Which readings of an import's batch the store lacks, and the arrival time that each gets."""

from dataclasses import dataclass, field, replace

from sensorday.app.lookup import stored_at
from sensorday.app.writer import DeviceWrite
from sensorday.domain.imports import ARRIVALS, Import
from sensorday.storage.engine import ReadingStore
from sensorday.storage.layout import RECEIVED, metric_names


@dataclass(slots=True)
class NewReadings:
    write: DeviceWrite
    delays: set[int] = field(default_factory=set)
    """By how many microseconds some of them arrive after the import's start."""
    already_stored: dict[str, int] = field(default_factory=dict)
    """The arrival times of the others that were there before the import, by dataId."""
    conflicting: int = 0
    """How many of them have a metric that a reading from before the import has at the same time."""


async def new_readings(readings: ReadingStore, of: Import, write: DeviceWrite) -> NewReadings:
    """Each arrives at the import's start, or a microsecond after the last row with its time and one of its metrics.

    So the later of two such rows wins `latest`, as it does in a request.
    """
    batches = write.batches.values()
    times = {time_us for batch in batches for time_us in batch.times}
    stored = await stored_at(readings, write.profile.device.device_id, times)
    if not stored and len(times) == sum(len(batch.times) for batch in batches):
        for batch in batches:
            batch.set_arrival(of.started_us)
        return NewReadings(write)

    new = NewReadings(replace(write, batches={}))
    sent = {data_id for batch in batches for data_id in batch.data_ids()}
    last_delays: dict[tuple[int, str], int] = {}
    from_before: set[tuple[int, str]] = set()
    for data_id, reading in stored.items():
        delay = reading.received_us - of.started_us
        if data_id in sent:
            if not of.has_arrival(reading.received_us):
                new.already_stored[data_id] = reading.received_us
        elif of.has_arrival(reading.received_us):
            for name in reading.values:
                last_delays[reading.time_us, name] = max(delay, last_delays.get((reading.time_us, name), 0))
        else:
            from_before.update((reading.time_us, name) for name in reading.values)
    for batch in batches:
        for (pk, data_id, attributes), time_us in zip(batch.items, batch.times, strict=True):
            # Stored rows count too, so that a batch that is sent again after a failure gets the same delays.
            places = [(time_us, name) for name in metric_names(attributes)]
            delay = min(max((last_delays.get(place, -1) for place in places), default=-1) + 1, ARRIVALS - 1)
            last_delays.update(dict.fromkeys(places, delay))
            if data_id not in stored:
                new.write.add((pk, data_id, attributes | {RECEIVED: of.started_us + delay}), time_us)
                new.delays.add(delay)
                new.conflicting += not from_before.isdisjoint(places)
    new.delays.discard(0)
    return new
