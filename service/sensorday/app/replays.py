"""Tells the states that Zigbee2MQTT repeats from its cache from news. It goes by the store, so a restart of the
service or a change of replica makes no difference."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from sensorday.app.queries import Queries
from sensorday.domain.access import WHOLE_FLEET
from sensorday.domain.devices import IMAGE_METRIC
from sensorday.domain.errors import Invalid, NotFound
from sensorday.domain.names import check_device_id
from sensorday.domain.readings import Draft, Value
from sensorday.domain.times import CLOCK_TOLERANCE
from sensorday.runtime.tasks import each

# These describe the message, and the cache does not keep them.
_UNCACHED = ("linkquality", "elapsed")


@dataclass(slots=True)
class _State:
    values: dict[str, Value] = field(default_factory=dict)
    ignores_times: bool = False

    def is_repeated_by(self, draft: Draft) -> bool:
        """With no value to compare, a state counts as cached. An `action`, such as a button press, never is."""
        if (draft.time is not None and not self.ignores_times) or "action" in draft.values:
            return False
        as_text = draft.quoted or {}
        return not self.values or all(
            name in _UNCACHED or (name in self.values and self.values[name] in (value, as_text.get(name)))
            for name, value in draft.values.items()
        )


async def find_repeats(queries: Queries, drafts: Sequence[Draft]) -> list[bool]:
    """Whether each draft would get its arrival as its time, and only repeats its device's latest values."""

    async def stored_state(device_id: str) -> _State:
        try:
            view = await queries.device(WHOLE_FLEET, device_id)
        except NotFound:
            return _State()
        latest = await view.latest(corrected=False)
        values = {name: reading.values[name] for name, reading in latest.items() if name != IMAGE_METRIC}
        return _State(values, view.device.clock == "server")

    device_ids = list({draft.device_id or "" for draft in drafts})
    states = dict(zip(device_ids, await each(device_ids, stored_state), strict=True))
    repeats = []
    for draft in drafts:
        state = states[draft.device_id or ""]
        repeats.append(state.is_repeated_by(draft))
        state.values |= draft.values
    return repeats


async def split_off_replays(
    queries: Queries, drafts: Sequence[Draft], now_us: int, own_device: str | None = None
) -> tuple[list[Draft], list[Draft]]:
    """The news, and the replays. A state with an old time is a replay unless it continues its device's readings.

    Then it has waited on its way, and alerts must still see it. `own_device` is that of drafts which name none.
    """

    async def last_seen_us(device_id: str) -> int | None:
        try:
            view = await queries.device(WHOLE_FLEET, check_device_id(device_id))
        except (Invalid, NotFound):
            return None
        return (await view.overview()).last_seen_us

    old = {
        place: (device_id, draft.time)
        for place, draft in enumerate(drafts)
        if (device_id := draft.device_id or own_device) and isinstance(draft.time, int)
        if (draft.received_us or now_us) - draft.time > CLOCK_TOLERANCE
    }
    device_ids = list({device_id for device_id, _ in old.values()})
    seen_us = dict(zip(device_ids, await each(device_ids, last_seen_us), strict=True))
    cached = {place for place, (device_id, time_us) in old.items() if time_us <= (seen_us[device_id] or time_us)}
    return [one for place, one in enumerate(drafts) if place not in cached], [drafts[place] for place in cached]
