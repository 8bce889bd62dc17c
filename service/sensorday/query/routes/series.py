"""A device's readings as a chart's columns."""

import asyncio
from decimal import Decimal
from typing import Annotated, Any, Literal

import msgspec
from fastapi import Response
from pydantic import Field

from sensorday.core.answers import (
    Answer,
    JsonNumber,
    RangeAnswer,
    Warnings,
    about,
    encode_json,
    json_value,
    range_answer,
)
from sensorday.core.devices import MetricKind
from sensorday.core.errors import Invalid, shown
from sensorday.core.frames import integers
from sensorday.core.ranges import TimeRange
from sensorday.core.times import format_time
from sensorday.core.turns import make_room
from sensorday.http.dependencies import DevicePath, MetricParameters, Reader
from sensorday.http.openapi import text_answers
from sensorday.http.routing import TokenRouter
from sensorday.query.buckets import bucket_starts, default_interval, format_interval, parse_interval
from sensorday.query.device_view import DeviceView
from sensorday.query.export import csv_header, csv_lines
from sensorday.query.meaning.reading import Timelines, only_rises
from sensorday.query.meaning.timeline import Timeline
from sensorday.query.routes.readings import MEDIA_TYPES, file_headers
from sensorday.query.series import DEFAULT_STATS, STATS, TIME_STATS, BucketSeries, Points, RawSeries, parse_stats

router = TokenRouter("readings")

_CSV_CELLS_AT_ONCE = 10_000
_SUMMARY_STATS = ("count", "min", "max", "mean", "first", "last")


class SeriesParameters(MetricParameters):
    interval: str | None = Field(
        None,
        description="`raw`, `1w`, `1mo`, `1y`, or a whole number and s, m, h or d. Default: up to 1,000 buckets.",
        examples=["5m"],
    )
    stats: str | None = Field(
        None, description=f"Some of {','.join(STATS + TIME_STATS)}. Default: {','.join(DEFAULT_STATS)}."
    )
    format: Literal["json", "csv"] = "json"
    corrected: bool = Field(True, description="False gives the values as sent, without corrections and formulas.")
    summary: bool = Field(False, description="Adds each metric's figures for the whole range.")


class MetricSummary(Answer):
    kind: Annotated[MetricKind, about("As it was set, or else by its values.")]
    count: int
    min: JsonNumber | None
    max: JsonNumber | None
    time_mean: Annotated[float | None, about("Where no value held for any time, the mean of the readings.")]
    total: float | None
    total_unit: str | None
    before: Annotated[JsonNumber | None, about("The value that holds as the range begins.")]
    only_rises: Annotated[bool, about("It has no `kind` set, and has lately behaved like a meter.")]


class SeriesAnswer(Answer):
    time: Annotated[list[int], about("Each bucket's start, in epoch milliseconds.", example=[1772323200000])]
    metrics: Annotated[
        dict[str, dict[str, list[float | list[int] | None]]],
        about(
            "By metric, a column for each statistic, and `gaps`: pairs of from and to in epoch milliseconds.",
            example={"temperature": {"mean": [21.37], "gaps": [[1772323500000, 1772326800000]]}},
        ),
    ]
    interval: Annotated[str, about(example="5m")]
    range: RangeAnswer
    warnings: Warnings
    invalid: Annotated[dict[str, list[int]], about("For each bucket, how many values were left out as invalid.")] = (
        msgspec.field(default_factory=dict)
    )
    summary: Annotated[dict[str, MetricSummary] | None, about("With summary=true.")] = None


@router.get("/v1/devices/{deviceId}/series", responses=text_answers("text/csv"))
async def get_series(caller: Reader, device_id: DevicePath, params: SeriesParameters) -> SeriesAnswer | Response:
    """Statistics for buckets that follow the local calendar, or the raw values. Booleans count as 0 and 1."""
    view, names = await caller.device(device_id), params.names
    span = params.resolve(caller, view.zone)
    series, stats, interval = await _empty_series(params, view, span)
    starts = series.times_us() if stats else None
    weighted = params.summary or not set(stats).isdisjoint(TIME_STATS)
    only_totals, chosen = not params.summary and "timeMean" not in stats, set(names) or None
    timelines = Timelines(
        view, span, chosen, starts=starts, corrected=params.corrected, weighted=weighted, only_totals=only_totals
    )
    invalid = BucketSeries([], series.times_us(), ["count"]) if stats else None
    whole = BucketSeries(names, integers([span.start_us]), _SUMMARY_STATS) if params.summary else None
    unseen = set(names)
    async for frame in timelines.frames():
        series.add(frame)
        await make_room(series.count_points())
        if whole:
            whole.add(frame)
        if unseen:
            unseen -= frame.numbers().keys()
        if invalid and (left_out := frame.invalid()).columns:
            invalid.add(left_out)
    warnings = await view.name_warnings(sorted(unseen), for_series=True, corrected=params.corrected)
    for name in names if "total" in stats else ():
        if (metric := await view.metric(name)).has_series and not metric.has_total:
            warnings.append(f"{shown(name)} is a {metric.effective_kind}, which has no total; set its kind")
    columns = ((name, _with_time(stats, plain, timelines[name])) for name, plain in series.metrics())
    if params.format == "csv":
        titled = {f"{name}.{stat}": points for name, stats in columns for stat, points in stats.items()}
        headers = file_headers(device_id, span, "csv", warnings)
        return Response(await _csv(titled, series, span), media_type=MEDIA_TYPES["csv"], headers=headers)
    # Each metric becomes text before the next becomes Python objects.
    metrics: dict[str, Any] = {
        name: msgspec.Raw(encode_json(stats | {"gaps": [(a // 1000, b // 1000) for a, b in timelines[name].gaps]}))
        for name, stats in columns
    }
    counts: dict[str, Any] = {name: stats["count"] for name, stats in invalid.metrics()} if invalid else {}
    summary = None
    if whole:
        summary = {name: await _summary(view, span, name, one, timelines[name]) for name, one in whole.metrics()}
    times = (series.times_us() // 1000).tolist()
    return SeriesAnswer(times, metrics, interval, range_answer(span), warnings, counts, summary)


async def _empty_series(
    params: SeriesParameters, view: DeviceView, span: TimeRange
) -> tuple[RawSeries | BucketSeries, tuple[str, ...], str]:
    """With its statistics, and its interval as text."""
    if params.interval == "raw":
        if params.stats is not None:
            raise Invalid("interval=raw has one value a reading and no statistics; leave out stats")
        return RawSeries(params.names), (), "raw"
    stats = DEFAULT_STATS if params.stats is None else parse_stats(params.stats)
    if params.interval is not None:
        interval = parse_interval(params.interval)
    else:
        interval = default_interval(span, len(stats) * (len(params.names) or await view.count_metrics()))
    return BucketSeries(params.names, bucket_starts(span, interval), stats), stats, format_interval(interval)


def _with_time(stats: tuple[str, ...], plain: dict[str, Points], timeline: Timeline) -> dict[str, Any]:
    """The columns in the order asked, with those that depend on what the metric means."""
    figures = {"timeMean": timeline.time_means, "total": timeline.totals}
    if timeline.kind == "direction":
        figures["mean"] = timeline.means
    return {stat: figures[stat]() if stat in figures else plain[stat] for stat in stats or plain}


async def _summary(
    view: DeviceView, span: TimeRange, name: str, plain: dict[str, Any], timeline: Timeline
) -> MetricSummary:
    metric, [count], [least], [greatest], [mean], [first], [last] = await view.metric(name), *plain.values()
    if (time_mean := timeline.time_mean()) is None:
        time_mean = timeline.mean() if timeline.kind == "direction" else mean
    return MetricSummary(
        timeline.kind,
        count,
        least,
        greatest,
        time_mean,
        timeline.total(),
        metric.effective_total_unit if metric.has_total else None,
        json_value(timeline.before),
        only_rises=first == least != greatest == last and await only_rises(view, metric, span),
    )


async def _csv(columns: dict[str, Points], series: RawSeries | BucketSeries, span: TimeRange) -> bytes:
    """Whole, since a stream would keep the columns, many times its size, for as long as a slow client takes."""
    pieces = [csv_header(columns, fixed=["time"])]
    times, step = series.times_us(), _CSV_CELLS_AT_ONCE // (len(columns) + 1) + 1
    for start in range(0, len(times), step):
        cells = [[_cell(point) for point in points[start : start + step]] for points in columns.values()]
        labels = [format_time(time_us, span.zone) for time_us in times[start : start + step].tolist()]
        pieces.append(csv_lines(zip(labels, *cells, strict=True)))
        await asyncio.sleep(0)
    return b"".join(pieces)


def _cell(point: int | float | Decimal | None) -> str:
    return "" if point is None else str(point).removesuffix(".0")
