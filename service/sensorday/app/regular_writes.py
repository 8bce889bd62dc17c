"""A regular batch stays in columns, which halves its cost, unless `Submission` would reject, warn or rename."""

import numpy as np

from sensorday.app.submission import Submission
from sensorday.app.writer import DeviceWrite
from sensorday.domain.readings import RegularBatch
from sensorday.storage.columns.batches import ColumnRequest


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
