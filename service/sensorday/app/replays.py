"""Tells the states that Zigbee2MQTT repeats from its cache from those that were only delayed."""

from collections.abc import Sequence

from sensorday.app.queries import Queries
from sensorday.domain.access import WHOLE_FLEET
from sensorday.domain.errors import Invalid, NotFound
from sensorday.domain.names import check_device_id
from sensorday.domain.readings import Draft
from sensorday.domain.times import CLOCK_TOLERANCE
from sensorday.runtime.tasks import each


async def find_replays(
    queries: Queries, drafts: Sequence[Draft], arrival_us: int = 0, own_device: str | None = None
) -> set[int]:
    """The places of the old states that do not continue their device's readings.

    An old state that is newer than the device's last reading has waited on its way, and alerts must still see it.
    `arrival_us` and `own_device` are for drafts that have neither.
    """
    old = {
        place: (device_id, draft.time)
        for place, draft in enumerate(drafts)
        if (device_id := draft.device_id or own_device) and isinstance(draft.time, int)
        if (draft.received_us or arrival_us) - draft.time > CLOCK_TOLERANCE
    }

    async def last_seen_us(device_id: str) -> int | None:
        try:
            view = await queries.device(WHOLE_FLEET, check_device_id(device_id))
        except (Invalid, NotFound):
            return None
        return (await view.overview()).last_seen_us

    device_ids = list({device_id for device_id, _ in old.values()})
    seen_us = dict(zip(device_ids, await each(device_ids, last_seen_us), strict=True))
    return {place for place, (device_id, time_us) in old.items() if time_us <= (seen_us[device_id] or time_us)}
