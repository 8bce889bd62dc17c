"""What the read engine asks of a store, what it gets back, and how it picks a selection's readings from that."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace

import numpy as np

from sensorday.core.devices import IMAGE_METRIC
from sensorday.core.frames import DIGEST, Frame, Integers, metric_of
from sensorday.core.ranges import TimeRange
from sensorday.core.selection import Selection
from sensorday.store.codec.ids import data_ids
from sensorday.store.codec.items import from_rows
from sensorday.store.conditions import Condition
from sensorday.store.filtering import filter_condition, passes
from sensorday.store.layout import key_time, time_key
from sensorday.store.ports import RECEIVED, Row


@dataclass(frozen=True, slots=True)
class Wanted:
    """Tells by its key whether a column is needed."""

    names: frozenset[str] | None
    """The metrics. None: all."""
    arrivals: bool = True

    def __call__(self, key: str) -> bool:
        name = metric_of(key)
        return (self.names is None or name in self.names) if name else self.arrivals and key == RECEIVED


@dataclass(slots=True)
class Read:
    """A store must give the readings of `span` that meet `where`. The other fields let it do less.

    The engine may change `any_of`, `sought` and `size` between two parts.
    """

    device_id: str
    span: TimeRange
    descending: bool = False
    where: Condition | bool = True
    after: str | None = None
    """A position up to which the readings have been given before."""
    wanted: Wanted | None = None
    """None: every column."""
    any_of: Collection[str] = ()
    all_of: Collection[str] = ()
    """A reading is of no use unless it has one of the first metrics, if any are named, and all of the second."""
    sought: Callable[[Frame], Integers] | None = None
    """In a descending search for a few readings, gives the rows of an outline that are of use."""
    size: int = 25_000
    """How many readings will probably do."""
    most: int = 25_000
    """About how many a part may hold."""

    def has_use_for(self, has: Callable[[str], bool]) -> bool:
        """Whether a chunk or a day is worth reading, given which metrics it has."""
        return all(map(has, self.all_of)) and (not self.any_of or any(map(has, self.any_of)))

    def position_past(self, start_us: int, end_us: int) -> str | None:
        """The position that follows every reading of a span in this order. None if the read ends there."""
        if self.descending:
            return time_key(start_us - 1) + "~" if start_us > self.span.start_us else None
        return time_key(end_us) if end_us < self.span.end_us else None


@dataclass(frozen=True, slots=True)
class ReadPart:
    readings: Frame | list[Row]
    """Oldest first. Items are left as they are, since a few are quicker to look through than to turn into columns."""
    position: str | None
    """With this part, every reading up to here has been given. None: up to the end."""
    examined: int

    def frame(self) -> Frame:
        return from_rows(self.readings) if isinstance(self.readings, list) else self.readings


class Selector:
    """A store knows values only as they were sent, so filters on transformed metrics are applied here."""

    def __init__(self, selection: Selection, after: str | None = None) -> None:
        self._selection = selection
        self._after = after
        filters, span = selection.filters, selection.span
        where = filter_condition(filters, selection.metrics)
        self._filters = [one for one in filters if not one.is_field and one.name in selection.transformed]
        if self._filters:
            where = filter_condition([one for one in filters if one not in self._filters], selection.metrics)
        if after and selection.descending:
            span = replace(span, end_us=min(span.end_us, key_time(after) + 1))
        elif after:
            span = replace(span, start_us=max(span.start_us, key_time(after)))
        needed = {
            IMAGE_METRIC if one.is_field else one.name
            for one in filters
            if one.operator != "missing" and not (one.is_field and one.name == "sourceId")
        }
        self.read = Read(selection.device_id, span, selection.descending, where, after, None, selection.names, needed)

    def choose(self, sent: Frame) -> tuple[Frame, Integers]:
        """The frame transformed, and its rows that are selected."""
        selection, names = self._selection, self._selection.names
        frame = selection.transform(sent) if selection.transform else sent
        rows = (sent if selection.with_invalid else frame).rows_with(*names) if names else np.arange(len(sent))
        return frame, rows[passes(self._filters, selection.metrics, frame)[rows]] if self._filters else rows

    def in_order(self, sent: Frame, enough: int | None = None) -> tuple[Frame, list[str]]:
        """The selected readings and metrics in the selection's order, and their dataIds. It may stop after `enough`."""
        (frame, rows), after, descending = self.choose(sent), self._after, self._selection.descending
        times = sent.times[rows]
        if enough and after:  # Some of its instant may have been given already.
            enough += int((times == key_time(after)).sum())
        if enough and enough < len(rows):  # dataIds take time to work out.
            rows = rows[times >= times[-enough] if descending else times <= times[enough - 1]]
        ids = data_ids(sent if len(rows) == len(sent) else sent.take(rows))
        if descending or after or len(rows) < len(sent) or (times[1:] == times[:-1]).any():
            order = sorted(range(len(ids)), key=ids.__getitem__, reverse=descending)
            if after:
                order = [place for place in order if (ids[place] < after if descending else ids[place] > after)]
            frame, ids = frame.take(rows[order]), [ids[place] for place in order]
        return frame.with_columns(self._is_shown), ids

    def _is_shown(self, key: str) -> bool:
        name, names = metric_of(key) or metric_of(key.partition(":")[2]), self._selection.names
        return key != DIGEST and (not names or name in names or name in ("", IMAGE_METRIC))
