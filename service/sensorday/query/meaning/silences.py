"""When a device sent nothing at all although it should have, which ends a state that is sent only on change."""

import numpy as np

from sensorday.core.frames import Integers, integers
from sensorday.core.times import HOUR, MINUTE, SECOND
from sensorday.query.meaning.gaps import NEIGHBOURS, RANK, RHYTHMS_TO_A_GAP, find_gaps, longest_wait

# The rhythm is sought in this many minutes with readings on each side, which leaves room for a busy door.
_REACH = 2 * NEIGHBOURS
# The minute that is furthest away may have been read only in part.
_CONTEXT = _REACH + 2
# Waits are equal if they differ by less than this time and this share of their length together.
_JITTER, _DRIFT = 3 * SECOND, 0.01
# A device that looks each minute and sends what has changed can seem steady, and then pause, by chance.
_SHORTEST = HOUR


class Heard:
    """The first and last reading of each minute. So a logger that sends each metric by itself still has a rhythm."""

    def __init__(self) -> None:
        self._parts = [integers([])]

    def add(self, times: Integers) -> None:
        self._parts.append(times[_ends_of_minutes(times).ravel()])

    def minutes(self) -> Integers:
        """In rows of two."""
        times = np.sort(np.concatenate(self._parts), kind="stable")
        self._parts = [times[_ends_of_minutes(times).ravel()]]
        return self._parts[0].reshape(-1, 2)

    def count(self, start_us: int, end_us: int) -> int:
        firsts, lasts = self.minutes().T
        return int(np.count_nonzero((firsts >= start_us) & (lasts < end_us)))

    def lacks(self, start_us: int, end_us: int) -> bool:
        """Whether the silences of a range could depend on more readings from this side of it."""
        return self.count(start_us, end_us) < _CONTEXT

    def known_us(self) -> int | None:
        """Later readings change no silence before this."""
        return int(minutes[-_CONTEXT, 0]) if len(minutes := self.minutes()) > _CONTEXT else None

    def needed_us(self, from_us: int) -> int:
        """Readings before this change no silence from that instant on."""
        firsts = self.minutes()[:, 0]
        return int(firsts[max(int(firsts.searchsorted(from_us)) - _CONTEXT, 0)])

    def overdue(self, every_us: int, start_us: int, end_us: int) -> Integers:
        """In rows of two, the silences that are longer than `reportsEvery` allows."""
        waits = np.concatenate([[start_us], self.minutes().ravel(), [end_us]]).reshape(-1, 2)
        return np.asarray(waits[waits[:, 1] - waits[:, 0] > longest_wait(every_us)])

    def out_of_rhythm(self, times: Integers, states: Integers, until_us: int) -> Integers:
        """In rows of two, the gaps in readings that came by the clock: five of the waits around equal their rhythm.

        `times` and `states` are those of a state, whose own changes are no sign of a clock.
        """
        minutes = self.minutes()
        firsts, lasts = minutes[max(minutes[:, 1].searchsorted(times[0]) - _CONTEXT, 0) :].T
        is_change = np.append(True, states[1:] != states[:-1])
        routine = np.flatnonzero(~np.isin(firsts, times[is_change]))
        if not len(routine):
            return np.empty((0, 2), np.int64)
        places = np.flatnonzero(find_gaps(firsts, max(until_us, int(lasts[-1]))))
        nearest = routine.searchsorted(places, "right")[:, None] + np.arange(-NEIGHBOURS - 1, NEIGHBOURS + 1)
        around = routine[nearest.clip(0, len(routine) - 1)]
        is_near = abs(around - places[:, None]) <= _REACH
        waits = np.delete(np.diff(firsts[around]) * is_near[:, 1:] * is_near[:, :-1], NEIGHBOURS, axis=1)
        rhythms = np.sort(waits, axis=1)[:, -RANK]
        # Or they are half as long, where a few readings were lost or slipped into the minute before.
        beats = rhythms[:, None] / np.array([1, 2])[:, None, None]
        is_steady = (abs(waits - beats) < _JITTER + _DRIFT * beats).sum(axis=2).max(axis=0) > RANK
        since, until, longest = lasts[places], np.append(firsts[1:], until_us)[places], RHYTHMS_TO_A_GAP * rhythms
        # A door that goes on moving after a probe has died shows that their logger lives.
        stopped_for = since - firsts[around[:, NEIGHBOURS]]
        is_silence = is_steady & (rhythms > 0) & (stopped_for >= 0) & (stopped_for <= longest)
        is_silence &= until - since > longest.clip(_SHORTEST)
        # A pump's plug may send only while the pump runs, and is then silent from being switched off until it is on.
        is_off = np.isin(since // MINUTE, times[is_change & (states == 0)] // MINUTE)
        is_on_next = np.diff(times[is_change].searchsorted([until, until + MINUTE]), axis=0)[0] > 0
        is_silence &= ~(is_off & (is_on_next | (until == until_us)))
        # Like a last value, the last reading holds for one usual wait.
        return np.asarray(np.column_stack([since + rhythms * (places == len(firsts) - 1), until])[is_silence])


def _ends_of_minutes(times: Integers) -> Integers:
    firsts = np.flatnonzero(np.diff(minutes := times // MINUTE, prepend=minutes[:1] - 1))
    return np.column_stack([firsts, np.append(firsts, len(times))[1:] - 1])
