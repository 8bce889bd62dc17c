"""Two shortcuts to the writes that `Submission` would build. Each gives None where that would reject, warn or rename.

A regular batch stays in columns, which halves its cost. One reading of a known device, with metrics that it has had,
saves a seventh of its request's time.
"""

import numpy as np

from sensorday.app.sender import Sender
from sensorday.app.submission import Submission
from sensorday.app.writer import DeviceWrite
from sensorday.domain.arrival import Timing
from sensorday.domain.errors import Forbidden, Invalid
from sensorday.domain.readings import Draft, RegularBatch, Rejection
from sensorday.domain.times import DAY
from sensorday.storage.columns.batches import ColumnRequest
from sensorday.storage.layout import reading_item
from sensorday.storage.ports import Batch
from sensorday.storage.records.catalog import Catalog


def regular_writes(regular: RegularBatch, submission: Submission) -> tuple[list[DeviceWrite], ColumnRequest] | None:
    """`submission` has found every device of the batch, and has reserved every arrival."""
    timing, device_ids = submission.timing, [submission.device_ids[named] for named in regular.devices]
    writes = [DeviceWrite(submission.profiles[device_id]) for device_id in device_ids]
    devices = [write.profile.device for write in writes]
    if regular.bucket and any(device.bucket != regular.bucket for device in devices):
        return None
    received = timing.received_us(0) + np.arange(len(regular))
    takes_arrival = np.array([regular.times is None or timing.takes_arrival(device) for device in devices])
    times = np.where(takes_arrival[regular.device_places], received, 0 if regular.times is None else regular.times)
    oldest_us = int(times.min())
    if (timing.behind_us and takes_arrival.any()) or not timing.is_unremarkable(oldest_us, int(times.max())):
        return None
    for place, device in enumerate(devices):
        is_in_reach = timing.is_expired(device, oldest_us)
        if is_in_reach and timing.is_expired(device, int(times[regular.device_places == place].min())):
            return None
    # As in `Submission`: among readings from the future, the arrivals rise with the times.
    ahead = np.flatnonzero(times > received)
    received[ahead[times[ahead].argsort(kind="stable")]] = received[ahead]
    columns = ColumnRequest(regular, times, received)
    if columns.has_repeats():
        return None
    for place, batch in columns.batches(device_ids):
        writes[place].batches[batch.day] = batch
    for write, origins in zip(writes, regular.origins or (), strict=False):
        write.origins[id(origins)] = origins
    return writes, columns


def single_write(draft: Draft | Rejection, sender: Sender, timing: Timing, catalog: Catalog) -> DeviceWrite | None:
    """What is to be stored, or None if the reading has to take the general path."""
    if type(draft) is not Draft or not draft.values or sender.select or timing.behind_us:
        return None
    time_us, bucket, origins = draft.time, draft.bucket, draft.origins
    if draft != Draft(draft.device_id, time_us, draft.values, draft.source_id, bucket=bucket, origins=origins):
        return None
    try:
        profile = catalog.profiles.peek(device_id := sender.device_of(draft.device_id))
        if profile is None or (bucket and bucket != profile.device.bucket):
            return None
        timing.reserve(1, timing.arrival_us)
        received_us = timing.received_us(0)
        if time_us is None or timing.takes_arrival(profile.device):
            time_us = received_us
        elif type(time_us) is not int or not timing.is_unremarkable(time_us, time_us):
            return None
        if timing.is_expired(profile.device, time_us):
            return None
        item = reading_item(device_id, time_us, draft.values, draft.source_id, None, received_us)
    except (Invalid, Forbidden, UnicodeError):
        return None
    day = time_us // DAY
    batches = {day: Batch(device_id, day, [item], [time_us], item[2])}
    write = DeviceWrite(profile, batches, {}, None, {id(origins): origins} if origins else {})
    return write if write.is_recorded() and profile.stray_text.isdisjoint(item[2]) else None
