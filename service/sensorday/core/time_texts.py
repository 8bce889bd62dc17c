"""Many instants as text at once."""

from datetime import UTC, tzinfo

import numpy as np
import numpy.typing as npt

from sensorday.core.frames import Integers
from sensorday.core.times import DAY, SECOND, format_time, to_datetime

_DAY_SECONDS = DAY // SECOND
_ISO = np.dtype([("date", "S10"), ("minute", "S7"), ("second", "S3"), ("milli", "S3"), ("micro", "S3")])
_MINUTES = np.array([b"T%02d:%02d:" % divmod(minute, 60) for minute in range(1440)])
_SECONDS = np.array([b"%02d." % second for second in range(60)])
_THOUSANDTHS = np.array([b"%03d" % number for number in range(1000)])
_TO_THE_SECOND, _TO_THE_MICROSECOND = 19, 26
_LONGEST_OFFSET = len("+00:53:28")


def iso_characters(times: Integers) -> npt.NDArray[np.uint8]:
    """A row of ASCII like `2026-03-01T00:30:00.000000` for each instant."""
    seconds = times // SECOND
    days = seconds // _DAY_SECONDS
    starts = np.append(0, (days[1:] != days[:-1]).nonzero()[0] + 1)
    text = np.empty(len(times), _ISO)
    dates = days[starts].astype("datetime64[D]").astype("S10")
    text["date"] = dates if len(dates) == 1 else np.repeat(dates, np.diff(starts, append=len(times)))
    minutes, millis = seconds // 60, times // 1000
    text["minute"] = _MINUTES.take(minutes - days * 1440)
    text["second"] = _SECONDS.take(seconds - minutes * 60)
    text["milli"] = _THOUSANDTHS.take(millis - seconds * 1000)
    text["micro"] = _THOUSANDTHS.take(times - millis * 1000)
    return text.view(np.uint8).reshape(len(times), -1)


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
