"""Zigbee2MQTT sends its cached states again whenever it or Home Assistant starts, also those of dead sensors.

A state that may be cached is a replay unless it brings something new: a later time than its device's last reading or,
if it has no time, other values.
"""

from sensorday.app.queries import Queries
from sensorday.domain.access import WHOLE_FLEET
from sensorday.domain.devices import Device
from sensorday.domain.readings import Draft
from sensorday.domain.times import CLOCK_TOLERANCE

_WARNING = (
    "the reading is an old state from Zigbee2MQTT's cache, so it is stored and judged but is no sign of life; "
    "if no newer one follows, check the sensor and its battery"
)
# These describe the message, and the cache does not keep them.
_UNCACHED = ("linkquality", "elapsed")


async def mark_replays(queries: Queries, device: Device, states: list[Draft], now_us: int) -> list[Draft]:
    """Marks the replays among one device's states. Gives those that would only repeat its values at a new time."""
    in_question = [state.may_be_cached and _is_old(state, now_us) for state in states]
    if not any(in_question):
        return []
    view = await queries.device(WHOLE_FLEET, device.device_id) if device.exists else None
    latest = await view.latest(corrected=False) if view else {}
    last_us = max((reading.time_us for reading in latest.values()), default=None)
    # What an earlier attempt has stored of these very states does not count, since it may not have been judged.
    before_us = states[0].received_us or now_us
    values = {name: one.values.get(name) for name, one in latest.items() if one.received_us < before_us}
    repeats = []
    for state, may_be_old in zip(states, in_question, strict=True):
        time_us = state.time if isinstance(state.time, int) and device.clock != "server" else None
        if may_be_old and (last_us is None or (time_us is not None and time_us <= last_us)):
            state.is_replay, state.warnings = True, (*state.warnings, _WARNING)
        elif may_be_old and time_us is None:
            as_text = state.quoted or {}
            names = state.values.keys() - _UNCACHED
            if all(name in values and values[name] in (state.values[name], as_text.get(name)) for name in names):
                repeats.append(state)
        values |= state.values
    return repeats


def _is_old(state: Draft, now_us: int) -> bool:
    """Or of unknown age. An `action`, such as a button press, is never cached."""
    is_recent = isinstance(state.time, int) and (state.received_us or now_us) - state.time <= CLOCK_TOLERANCE
    return not is_recent and "action" not in state.values
