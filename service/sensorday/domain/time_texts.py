"""Many instants as text at once."""

from datetime import UTC, tzinfo

import numpy as np
import numpy.typing as npt

from sensorday.domain.frames import Integers
from sensorday.domain.times import DAY, SECOND, format_time, to_datetime

_PAIRS = np.array([list(b"%02d" % number) for number in range(100)], np.uint8)
_TO_THE_SECOND, _TO_THE_MICROSECOND = 19, 26
_LONGEST_OFFSET = len("+00:53:28")


def iso_characters(times: Integers) -> npt.NDArray[np.uint8]:
    """A row of ASCII like `2026-03-01T00:30:00.000000` for each instant."""
    days, within_day = np.divmod(times, DAY)
    starts = np.flatnonzero(np.append(True, days[1:] != days[:-1]))
    midnights = (days[starts] * DAY).astype("datetime64[us]").astype("S26").view(np.uint8).reshape(-1, 26)
    characters = np.repeat(midnights, np.diff(starts, append=len(times)), axis=0)
    seconds, fraction = (part.astype(np.int32) for part in np.divmod(within_day, SECOND))
    pairs = {11: seconds // 3600, 14: seconds // 60 % 60, 17: seconds % 60}
    pairs |= {20: fraction // 10_000, 22: fraction // 100 % 100, 24: fraction % 100}
    for place, pair in pairs.items():
        characters[:, place : place + 2] = _PAIRS.take(pair, axis=0)
    return characters


def format_times(times: Integers, zone: tzinfo) -> list[bytes]:
    """What `format_time` gives for each of at least one instant."""
    days, places = np.unique(times // DAY, return_inverse=True) if zone is not UTC else (times[:1] // DAY, None)
    ends = [[_offset(day * DAY + within, zone) for within in (0, DAY - 1)] for day in days.tolist()]
    shifts = np.array([first[0] for first, _ in ends])
    suffixes = np.array([first[1] for first, _ in ends], f"S{_LONGEST_OFFSET}").view(np.uint8).reshape(len(days), -1)
    if places is not None:
        shifts, suffixes = shifts[places], suffixes[places]
    characters = np.empty((len(times), _TO_THE_MICROSECOND + _LONGEST_OFFSET), np.uint8)
    characters[:, :_TO_THE_MICROSECOND] = iso_characters(times + shifts)
    characters[:, _TO_THE_MICROSECOND:] = suffixes
    whole = np.flatnonzero(times % SECOND == 0)
    characters[whole, _TO_THE_SECOND : _TO_THE_SECOND + _LONGEST_OFFSET] = characters[whole, _TO_THE_MICROSECOND:]
    characters[whole, _TO_THE_SECOND + _LONGEST_OFFSET :] = 0
    texts: list[bytes] = characters.view(f"S{characters.shape[1]}").ravel().tolist()
    if changing := [place for place, (first, last) in enumerate(ends) if first != last]:
        for row in np.flatnonzero(np.isin(times // DAY, days[changing])).tolist():
            texts[row] = format_time(int(times[row]), zone).encode()
    return texts


def _offset(time_us: int, zone: tzinfo) -> tuple[int, bytes]:
    """In microseconds, and as it is written."""
    time_us -= time_us % SECOND
    offset = to_datetime(time_us, zone).utcoffset()
    return int(offset.total_seconds()) * SECOND if offset else 0, format_time(time_us, zone)[_TO_THE_SECOND:].encode()
