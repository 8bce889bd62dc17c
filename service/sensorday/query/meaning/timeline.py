"""One metric over a range: its gaps, and its means and totals by bucket.

Values are gathered and then settled, some hundred thousand at a time, so memory follows the buckets and not the range.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from sensorday.core.devices import Metric
from sensorday.core.frames import Integers
from sensorday.core.numbers import Scaled, smallest
from sensorday.core.ranges import TimeRange
from sensorday.core.times import EARLIEST, LATEST
from sensorday.query.meaning.counters import Meter
from sensorday.query.meaning.gaps import NEIGHBOURS, find_gaps, longest_wait, next_due
from sensorday.query.meaning.held import Held, Spans
from sensorday.query.meaning.silences import Heard
from sensorday.query.meaning.sums import Sums
from sensorday.query.meaning.values import NO_VALUES, TimedValues, join_values

_CONTEXT = NEIGHBOURS + 1


@dataclass(frozen=True, slots=True)
class Question:
    """What is the same for all of a device's metrics."""

    span: TimeRange
    """In the device's zone, at whose midnight a meter may be reset."""
    starts: Integers
    """Of the buckets."""
    now_us: int
    every_us: int | None = None
    weighted: bool = False
    """Means by time and totals are wanted."""
    keep_held: bool = False
    only_totals: bool = False
    """Spares the work for means by time, which must then not be asked for."""


@dataclass(slots=True)
class Settling:
    """One round of settling a device's metrics."""

    is_last: bool
    silences: Integers
    """In rows of two, from when until when the device sent nothing for longer than its `reportsEvery` allows."""
    heard: Heard | None
    """For states, where the device has no `reportsEvery`."""
    shared: dict[object, "_Cut"] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class _Cut:
    """What follows from the times alone."""

    parts: Sequence[TimedValues]
    """Kept alive, since the identity of their times is the key under which this is shared."""
    times: Integers
    distinct: Integers | slice
    """The last place of each instant."""
    end_us: int
    spans: Spans | None
    gaps: list[tuple[int, int]]
    kept_times: Integers


class Timeline(Sums):
    """Takes values in order of time, those around the range included. Its figures hold after the last settling."""

    def __init__(self, metric: Metric, question: Question, restarts: Sequence[int] = ()) -> None:
        """At each of `restarts`, a counter's readings become those of another meter."""
        super().__init__(metric, question.starts)
        self.gaps: list[tuple[int, int]] = []
        """Cut to the range, and to the present."""
        self.before: Scaled | None = None
        """The value that holds as the range begins."""
        self._has_series, self._question = metric.has_series, question
        self._meter = Meter(question.span, restarts) if self.kind == "counter" and question.weighted else None
        self._parts: list[TimedValues] = []
        self._failed: list[Integers] = []
        self._settled_us = question.span.start_us
        self._held: list[Held] = []

    def add(self, valid: TimedValues | None, invalid: TimedValues | None, *, is_earlier: bool = False) -> None:
        """The values of a frame that follows all so far, unless it comes before them all."""
        if valid:
            self._parts.insert(0 if is_earlier else len(self._parts), valid)
        if invalid and self.kind != "state":
            # Of a run of nothing but invalid values, only the ends can lie near a valid one.
            times = invalid.times
            self._failed.append(times if valid else np.union1d(times[:_CONTEXT], times[-_CONTEXT:]))

    def count_values(self, start_us: int, end_us: int) -> int:
        """Of those that are at hand."""
        return sum(map(len, self._between(start_us, end_us)))

    def lacks(self, *, earlier: bool) -> bool:
        """Whether more values from before the range, or from after it, could change a figure."""
        span = self._question.span
        outside = join_values(self._between(EARLIEST, span.start_us) if earlier else self._between(span.end_us, LATEST))
        if self._meter:
            return len(outside) < _CONTEXT or self._meter.lacks(outside, self._parts, earlier=earlier)
        return len(outside) < _CONTEXT and not self._is_even_across(
            span.start_us + 1 if earlier else span.end_us, earlier
        )

    def _is_even_across(self, edge_us: int, earlier: bool) -> bool:
        """Whether the waits across an end of the range and just inside it are no gaps, whatever lies further out."""
        before = join_values([part[-_CONTEXT:] for part in self._between(EARLIEST, edge_us)]).times
        after = join_values([part[:_CONTEXT] for part in self._between(edge_us, LATEST)]).times
        times = np.append(before[-1:], after[:_CONTEXT]) if earlier else np.append(before[-_CONTEXT:], after[:1])
        waits = np.diff(times)
        return (
            len(waits) == _CONTEXT and not self._failed and waits.min() > 0 and waits.max() <= longest_wait(waits.min())
        )

    def _between(self, start_us: int, end_us: int) -> list[TimedValues]:
        near = (part for part in self._parts if part.times[0] < end_us and part.times[-1] >= start_us)
        return [part.between(start_us, end_us) for part in near]

    def settle(self, settling: Settling) -> None:
        """Works out all that later values cannot change, and keeps the values that the rest depends on."""
        start_us, question = self._settled_us, self._question
        if not self._parts:
            end_us = min(question.span.end_us, question.now_us)
            if settling.is_last and start_us < end_us and self._has_series:
                self.gaps.append((start_us, end_us))
            return
        key = start_us, *(id(part.times) for part in self._parts)
        if self.kind == "state" or self._failed:
            cut = self._cut(settling)
        else:
            cut = settling.shared.get(key) or settling.shared.setdefault(key, self._cut(settling))
        self.gaps += cut.gaps
        self._settled_us = cut.end_us
        if question.weighted or question.keep_held or self.kind == "direction":
            self._weigh(join_values(self._parts, cut.times), cut, start_us, is_last=settling.is_last)
        if not settling.is_last:
            kept = join_values(self._between(cut.kept_times[0], LATEST))
            self._parts = [TimedValues(cut.kept_times, kept.units.copy(), kept.scale)]
            self._failed = [late for times in self._failed if len(late := times[times > cut.kept_times[0]])]

    def _cut(self, settling: Settling) -> _Cut:
        question, start_us = self._question, self._settled_us
        every = np.concatenate([part.times for part in self._parts])
        is_repeated = every[1:] == every[:-1]
        distinct = np.flatnonzero(np.append(~is_repeated, True)) if is_repeated.any() else slice(None)
        times = every[distinct]
        states = join_values(self._parts, every).units[distinct] if self.kind == "state" else None
        failed = np.concatenate(self._failed) if self._failed else None
        # A clock that is ahead may have dated values in the future.
        until_us = max(question.now_us, int(times[-1]) + 1)
        is_gap = find_gaps(times, until_us, states=states, every_us=question.every_us, failed=failed)
        silences, heard = settling.silences, settling.heard
        known_us = until_us if settling.is_last else int(times[-_CONTEXT]) if len(times) > _CONTEXT else start_us
        if heard and states is not None:
            silences = heard.out_of_rhythm(times, states, until_us)
            known_us = known_us if settling.is_last else min(known_us, heard.known_us() or start_us)
        has_failed_since = failed is not None and (failed > times[-1]).any()
        if settling.is_last and is_gap[-1] and len(times) > 1 and not has_failed_since:
            is_gap[-1] = False
            silences = np.vstack([silences[silences[:, 1] <= times[-1]], [next_due(times), until_us]])

        end_us = max(start_us, min(known_us, question.span.end_us))
        low, high = max(int(times.searchsorted(start_us, "right")) - 1, 0), int(times.searchsorted(end_us))
        gaps, spans = [], None
        if start_us < min(times[0], end_us) and self._begins_with_gap(times[:_CONTEXT], until_us):
            gaps.append((start_us, min(int(times[0]), end_us)))
        if low < high and start_us < end_us:
            edges = np.append(times[low:high], end_us)
            edges[0] = max(edges[0], start_us)
            spans = Spans(edges, ~is_gap[low:high], slice(low, high), question.starts)
            spans = spans.without(silences) if len(silences) else spans
            gaps += spans.gaps()
        first = high - _CONTEXT
        if heard and states is not None:
            first = min(first, int(times.searchsorted(heard.needed_us(end_us))) - 1)
        kept = every[every.searchsorted(times[max(first, 0)]) :].copy()
        return _Cut(self._parts, every, distinct, end_us, spans, gaps, kept)

    def _begins_with_gap(self, times: Integers, until_us: int) -> bool:
        """The time before a metric's first value counts as a wait that begins with the range."""
        span, every_us = self._question.span, self._question.every_us
        is_gap = find_gaps(np.append(span.start_us, times), until_us, every_us=every_us)[0]
        return bool(is_gap or times[0] >= span.end_us)

    def _weigh(self, values: TimedValues, cut: _Cut, start_us: int, *, is_last: bool) -> None:
        spans, question = cut.spans, self._question
        self._add_readings(values.between(start_us, cut.end_us))
        distinct = values[cut.distinct]
        if self._meter:
            self._add_to_total(self._meter.count(distinct, is_last=is_last))
        if spans is None:
            return
        if spans.edges[0] == question.span.start_us and spans.is_held[0]:
            self.before = smallest(int(distinct.units[spans.places][0]), values.scale)
        if question.keep_held:
            self._held.append(Held(spans.edges, distinct.units[spans.places], values.scale, spans.is_held))
        if question.weighted:
            self._add_spans(spans, distinct, only_totals=question.only_totals)

    def held(self) -> Held:
        """From the range's start, or the metric's first value, up to the range's end or the present."""
        if not self._held:
            return Held(np.array([self._question.span.start_us]), NO_VALUES.units, 0, np.zeros(0, bool))
        values = join_values([TimedValues(one.edges[:-1], one.units, one.scale) for one in self._held])
        is_held = np.concatenate([one.is_held for one in self._held])
        return Held(np.append(values.times, self._held[-1].edges[-1]), values.units, values.scale, is_held)
