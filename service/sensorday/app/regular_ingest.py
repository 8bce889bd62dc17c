"""The fast path of ingest: a regular batch is stored as columns, if no reading in it needs a word of its own.

Whatever the general path would reject, warn of or rename makes the fast path step aside, before any reading is stored.
"""

from collections.abc import Collection

import numpy as np

from sensorday.app.submission import Submission
from sensorday.app.writer import DeviceWrite
from sensorday.domain.frames import Integers
from sensorday.domain.regular import RegularBatch
from sensorday.storage.columns.batches import ColumnRequest


class RegularSubmission:
    """`submission` has found every device of the batch, and has reserved every arrival."""

    def __init__(self, regular: RegularBatch, submission: Submission) -> None:
        self._regular = regular
        self._submission = submission
        self._device_ids = [submission.device_ids[named] for named in regular.devices]
        self._profiles = [submission.profiles[device_id] for device_id in self._device_ids]

    def build_writes(self) -> Collection[DeviceWrite] | None:
        """None if the batch has to take the general path."""
        regular, timing = self._regular, self._submission.timing
        if regular.bucket and any(profile.device.bucket != regular.bucket for profile in self._profiles):
            return None
        received = timing.received_us(0) + np.arange(len(regular))
        times = self._instants(received)
        if times is None or self._has_expired(times):
            return None
        # As in `Submission`: among readings from the future, the arrivals rise with the times.
        ahead = np.flatnonzero(times > received)
        received[ahead[times[ahead].argsort(kind="stable")]] = received[ahead]
        self._request = ColumnRequest(regular, times, received)
        if self._request.has_repeats():
            return None
        writes = [DeviceWrite(profile) for profile in self._profiles]
        for place, batch in self._request.batches(self._device_ids):
            writes[place].batches[batch.day] = batch
        for write, origins in zip(writes, regular.origins or (), strict=False):
            write.origins[id(origins)] = origins
        return writes

    def acknowledge(self) -> None:
        regular = self._regular
        self._submission.verdict.data_ids += self._request.data_ids() if regular.needs_ids else [""] * len(regular)

    def _has_expired(self, times: Integers) -> bool:
        timing, oldest_us = self._submission.timing, int(times.min())
        return any(
            timing.is_expired(profile.device, oldest_us)
            and timing.is_expired(profile.device, int(times[self._regular.device_places == place].min()))
            for place, profile in enumerate(self._profiles)
        )

    def _instants(self, received: Integers) -> Integers | None:
        regular, timing = self._regular, self._submission.timing
        takes_arrival = np.array([timing.takes_arrival(profile.device) for profile in self._profiles])
        if regular.times is None or takes_arrival.any():
            if timing.behind_us:
                return None
            if regular.times is None:
                return received.copy()
        times = np.where(takes_arrival[regular.device_places], received, regular.times)
        return times if timing.is_unremarkable(int(times.min()), int(times.max())) else None
