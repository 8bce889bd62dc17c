"""Reads a device's range together with as much on each side of it as its metrics' timelines depend on."""

from collections.abc import AsyncIterator, Collection
from dataclasses import replace
from functools import partial

import numpy as np

from sensorday.core.devices import Metric
from sensorday.core.frames import Frame, Integers, integers
from sensorday.core.ranges import TimeRange
from sensorday.core.times import DAY, EARLIEST, HOUR, LATEST
from sensorday.query.device_view import DeviceView
from sensorday.query.meaning.around import look_around
from sensorday.query.meaning.gaps import longest_wait
from sensorday.query.meaning.silences import Heard
from sensorday.query.meaning.timeline import Question, Settling, Timeline
from sensorday.query.meaning.values import join_values, timed_values
from sensorday.store.engine import ANY_METRIC

_VALUES_AT_ONCE = 500_000
_RISES_OF_A_METER = 5
_TIME_OF_A_METER = 12 * HOUR


class Timelines:
    """Go through `frames`, and then ask for each metric's timeline by its name."""

    def __init__(
        self,
        view: DeviceView,
        span: TimeRange,
        names: Collection[str] | None = None,
        *,
        starts: Integers | None = None,
        corrected: bool = True,
        weighted: bool = False,
        keep_held: bool = False,
        only_totals: bool = False,
    ) -> None:
        """None chooses the metrics that have values in the span. Without `starts`, the span is one bucket."""
        every_us = view.device.settings.reports_every_us
        starts = integers([span.start_us]) if starts is None else starts
        local = replace(span, zone=view.zone)
        self._question = Question(local, starts, view.now_us(), every_us, weighted, keep_held, only_totals)
        self._view, self._names, self._corrected = view, names, corrected
        margin_us = max(HOUR, longest_wait(every_us) + 1)
        self._read = replace(
            span, start_us=max(span.start_us - margin_us, EARLIEST), end_us=min(span.end_us + margin_us, LATEST)
        )
        self._timelines: dict[str, Timeline] = {}
        self._begun: set[str] = set()
        """The metrics that have all that they need from before the range."""
        self._heard: Heard | None = None

    def __getitem__(self, name: str) -> Timeline:
        return self._timelines[name]

    async def frames(self) -> AsyncIterator[Frame]:
        """What `DeviceView.frames` gives for the span."""
        span, unsettled = self._question.span, 0
        for name in self._names or ():
            await self._timeline(name)
        metrics = [await self._view.metric(name) for name in self._names or await self._view.metrics()]
        if self._question.every_us or any(one.effective_kind == "state" and one.has_series for one in metrics):
            self._heard = Heard()
        async for frame in self._view.frames(self._read, self._names, corrected=self._corrected):
            if len(inside := frame.between(span.start_us, span.end_us)):
                yield inside
            if self._heard:
                self._heard.add(frame.times)
            unsettled += await self._add([frame])
            if unsettled > _VALUES_AT_ONCE:
                unsettled = 0
                await self._settle(is_last=False)
        await self._settle(is_last=True)

    async def read(self) -> "Timelines":
        """For a caller that has no use for the frames."""
        async for _ in self.frames():
            pass
        return self

    async def _timeline(self, name: str) -> Timeline:
        if name not in self._timelines:
            metric = await self._view.metric(name)
            calibrated = [entry.from_us for entry in metric.calibration or ()] if self._corrected else []
            self._timelines[name] = Timeline(metric, self._question, [*calibrated, *self._view.device.swaps_us])
        return self._timelines[name]

    async def _settle(self, *, is_last: bool) -> None:
        question, span, timelines = self._question, self._question.span, self._timelines
        present = {
            name
            for name, one in timelines.items()
            if name not in self._begun and ((is_last and self._names) or one.count_values(span.start_us, span.end_us))
        }
        await self._look_around(present, earlier=True)
        self._begun |= present
        if is_last:
            await self._look_around(self._begun, earlier=False)
        settling = Settling(is_last, np.empty((0, 2), np.int64), None if question.every_us else self._heard)
        if self._heard and question.every_us:
            end_us = min(self._read.end_us, question.now_us)
            settling.silences = self._heard.overdue(question.every_us, self._read.start_us, end_us)
        for name in self._begun:
            timelines[name].settle(settling)

    async def _look_around(self, names: set[str], *, earlier: bool) -> None:
        """Reads ever further from the range, for the metrics that lack values there."""
        timelines, span = self._timelines, self._question.span
        if earlier:
            side, rest = (EARLIEST, span.start_us), replace(span, start_us=EARLIEST, end_us=self._read.start_us)
        else:
            side, rest = (span.end_us, LATEST), replace(span, start_us=self._read.end_us, end_us=self._question.now_us)
        if rest.start_us >= rest.end_us:
            return

        def lacking() -> dict[str, int]:
            wanted = {one for one in names if timelines[one].lacks(earlier=earlier)}
            found, states = {}, {one for one in names if timelines[one].kind == "state"}
            if self._heard and states and not self._question.every_us and self._heard.lacks(*side):
                # The states are read just as far, to tell which of the readings are their changes.
                found, wanted = {ANY_METRIC: self._heard.count(*side)}, wanted | states
            return found | {one: timelines[one].count_values(*side) for one in wanted}

        take = partial(self._take, earlier=earlier)
        far = await look_around(rest, DAY, earlier=earlier, lacking=lacking, may_have=self._may_have, take=take)
        # A state holds, and a meter counts on, from its last value however long ago that was.
        lasting = [one for one in far & names if earlier and timelines[one].kind in ("state", "counter")]
        if unknown := [one for one in lasting if not timelines[one].count_values(*side)]:
            for name, time_us in (await self._view.last_times(rest, unknown, corrected=self._corrected)).items():
                await take(replace(span, start_us=time_us - DAY, end_us=time_us + 1), {name})

    async def _may_have(self, span: TimeRange, names: Collection[str]) -> set[str]:
        found = await self._view.may_have(span, set(names) - {ANY_METRIC})
        if ANY_METRIC in names and (found or await self._view.last_times(span, [ANY_METRIC], corrected=False)):
            found.add(ANY_METRIC)
        return found

    async def _take(self, span: TimeRange, names: set[str], *, earlier: bool) -> int:
        """Gives how many readings the device has there."""
        frames = [one async for one in self._view.frames(span, names, corrected=self._corrected)]
        for frame in frames:
            if self._heard and ANY_METRIC in names:
                self._heard.add(frame.times)
        await self._add(frames, earlier=earlier)
        return sum(map(len, frames))

    async def _add(self, frames: list[Frame], *, earlier: bool = False) -> int:
        """Gives how many valid values they hold."""
        count = 0
        for frame in reversed(frames) if earlier else frames:
            valid, invalid = dict(timed_values(frame)), dict(timed_values(frame.invalid()))
            for name in valid | invalid:
                (await self._timeline(name)).add(valid.get(name), invalid.get(name), is_earlier=earlier)
            count += sum(map(len, valid.values()))
        return count


async def only_rises(view: DeviceView, metric: Metric, span: TimeRange) -> bool:
    """Whether a metric of no set kind rose often, and never fell, in the last three days up to the span's end.

    Its values must cover half a day, so that a room that warms up does not pass for a meter.
    """
    if metric.kind or metric.effective_kind != "gauge":
        return False
    last_us = (await view.last_times(span, [metric.name])).get(metric.name, span.start_us)
    recent = replace(span, start_us=max(last_us - 3 * DAY, EARLIEST), end_us=last_us + 1)
    values = join_values([one async for frame in view.frames(recent, {metric.name}) for _, one in timed_values(frame)])
    steps = np.diff(values.changes().units)
    return bool(len(steps) >= _RISES_OF_A_METER and steps.min() > 0 and np.ptp(values.times) >= _TIME_OF_A_METER)
