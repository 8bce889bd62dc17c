"""Putting readings in stored order, with each resend in the place of what it repeats."""

from collections.abc import Sequence

import numpy as np

from sensorday.domain.frames import Frame, join_frames
from sensorday.storage.columns.ids import data_ids


def merge(parts: Sequence[Frame]) -> Frame:
    """In order of time, then arrival, then dataId. Of rows with one dataId, the last one stays."""
    readings = join_frames(parts)
    if (readings.times[1:] > readings.times[:-1]).all():
        return readings
    order = readings.times.argsort(kind="stable")
    times = readings.times[order]
    repeats = times[1:] == times[:-1]
    if not repeats.any():
        return readings.take(order)
    # Only readings of one instant can have one dataId, so only theirs are worked out.
    is_tied = np.append(repeats, False) | np.append(False, repeats)
    tied = order[is_tied]
    last_row = dict(zip(data_ids(readings.take(tied)), tied.tolist(), strict=True))
    kept = np.append(order[~is_tied], [last_row[data_id] for data_id in sorted(last_row)])
    return readings.take(kept[np.lexsort((readings.received[kept], readings.times[kept]))])
