"""Zigbee2MQTT sends its cached states again whenever it or Home Assistant starts, also those of dead sensors.

A state that may be cached is a replay unless it brings something new: a later time than its device's last reading or,
if it has no time, other values.
"""

from bisect import bisect_left
from collections.abc import Collection
from datetime import UTC

from sensorday.access.model import WHOLE_FLEET
from sensorday.core.devices import Device
from sensorday.core.ranges import TimeRange
from sensorday.core.readings import Draft, Reading
from sensorday.core.selection import Selection
from sensorday.core.tasks import each
from sensorday.core.times import CLOCK_TOLERANCE
from sensorday.query.service import Queries
from sensorday.store.engine import ReadingStore
from sensorday.store.layout import key_time

_PAGE_READINGS = 2000
# A page that passes fewer of the wanted times than this costs more than asking for each.
_MIN_WANTED_A_PAGE = 20


async def stored_at(readings: ReadingStore, device_id: str, times: Collection[int]) -> dict[str, Reading]:
    """The device's readings that have one of these times, by dataId."""
    ordered, wanted, passed = sorted(times), set(times), 0
    selection, after = Selection(device_id, TimeRange(ordered[0], ordered[-1] + 1, UTC)), None
    found: dict[str, Reading] = {}
    while True:
        page, after = await readings.page(selection, _PAGE_READINGS, after)
        found |= {reading.data_id: reading for reading in page if reading.time_us in wanted}
        if after is None:
            return found
        before, passed = passed, bisect_left(ordered, key_time(after))
        if len(wanted) > 1 and len(page) == _PAGE_READINGS and passed - before < _MIN_WANTED_A_PAGE:
            for more in await each(ordered[passed:], lambda time_us: stored_at(readings, device_id, [time_us])):
                found |= more
            return found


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
