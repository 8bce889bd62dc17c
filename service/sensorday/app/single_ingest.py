"""The short path of ingest, for the commonest request: one reading of a known device, with metrics that it has had.

Whatever the general path would record, reject, warn of or rename makes it step aside. It saves a seventh of such
a request's time.
"""

from sensorday.app.sender import Sender
from sensorday.app.writer import DeviceWrite
from sensorday.domain.arrival import Timing
from sensorday.domain.errors import Forbidden, Invalid
from sensorday.domain.readings import Draft, Rejection
from sensorday.domain.times import DAY
from sensorday.storage.layout import reading_item
from sensorday.storage.ports import Batch
from sensorday.storage.records.catalog import Catalog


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
