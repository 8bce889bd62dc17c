"""A range as a chart's columns."""

import asyncio
from decimal import Decimal
from typing import Annotated, Any, Literal

import msgspec
from fastapi import Response
from pydantic import Field

from sensorday.core.answers import Answer, RangeAnswer, Warnings, about, encode_json, range_answer
from sensorday.core.errors import Invalid
from sensorday.core.ranges import TimeRange
from sensorday.core.times import format_duration, format_time
from sensorday.core.turns import make_room
from sensorday.http.dependencies import DevicePath, MetricParameters, Reader
from sensorday.http.openapi import text_answers
from sensorday.http.routing import TokenRouter
from sensorday.query.buckets import bucket_starts, default_interval, parse_interval
from sensorday.query.device_view import DeviceView
from sensorday.query.export import csv_header, csv_lines
from sensorday.query.routes.readings import MEDIA_TYPES, file_headers
from sensorday.query.series import DEFAULT_STATS, STATS, BucketSeries, RawSeries, parse_stats

router = TokenRouter("readings")

_CSV_CELLS_AT_ONCE = 10_000


class SeriesParameters(MetricParameters):
    interval: str | None = Field(
        None, description="`raw`, or a whole number and s, m, h or d. Default: up to 1,000 buckets.", examples=["5m"]
    )
    stats: str | None = Field(None, description=f"Some of {','.join(STATS)}. Default: {','.join(DEFAULT_STATS)}.")
    format: Literal["json", "csv"] = "json"
    corrected: bool = Field(True, description="False gives the values as sent, without valid ranges and calibration.")


class SeriesAnswer(Answer):
    time: Annotated[list[int], about("Each bucket's start, in epoch milliseconds.", example=[1772323200000])]
    metrics: Annotated[dict[str, dict[str, list[float | None]]], about(example={"temperature": {"mean": [21.37]}})]
    interval: Annotated[str, about(example="5m")]
    range: RangeAnswer
    warnings: Warnings
    invalid: Annotated[dict[str, list[int]], about("For each bucket, how many values were left out as invalid.")] = (
        msgspec.field(default_factory=dict)
    )


@router.get("/v1/devices/{deviceId}/series", responses=text_answers("text/csv"))
async def get_series(caller: Reader, device_id: DevicePath, params: SeriesParameters) -> SeriesAnswer | Response:
    """Statistics for buckets that follow the local calendar, or the raw values. Booleans count as 0 and 1."""
    view, names = await caller.device(device_id), params.names
    span = params.resolve(caller, view.zone)
    series, interval = await _empty_series(params, view, span)
    unseen = set(names)
    invalid = BucketSeries([], series.times_us(), ["count"]) if interval != "raw" else None
    async for frame in view.frames(span, set(names) or None, corrected=params.corrected):
        series.add(frame)
        await make_room(series.count_points())
        if unseen:
            unseen -= frame.numbers().keys()
        if invalid and (left_out := frame.invalid()).columns:
            invalid.add(left_out)
    warnings = await view.name_warnings(sorted(unseen), for_series=True)
    if params.format == "csv":
        headers = file_headers(device_id, span, "csv", warnings)
        return Response(await _csv(series, span), media_type=MEDIA_TYPES["csv"], headers=headers)
    # Each metric becomes text before the next becomes Python objects.
    metrics: dict[str, Any] = {name: msgspec.Raw(encode_json(columns)) for name, columns in series.metrics()}
    times = (series.times_us() // 1000).tolist()
    counts: dict[str, Any] = {name: stats["count"] for name, stats in invalid.metrics()} if invalid else {}
    return SeriesAnswer(times, metrics, interval, range_answer(span), warnings, counts)


async def _empty_series(
    params: SeriesParameters, view: DeviceView, span: TimeRange
) -> tuple[RawSeries | BucketSeries, str]:
    if params.interval == "raw":
        if params.stats is not None:
            raise Invalid("interval=raw has one value a reading and no statistics; leave out stats")
        return RawSeries(params.names), "raw"
    stats = DEFAULT_STATS if params.stats is None else parse_stats(params.stats)
    if params.interval is None:
        interval_us = default_interval(span, len(stats) * (len(params.names) or await view.count_metrics()))
    else:
        interval_us = parse_interval(params.interval)
    return BucketSeries(params.names, bucket_starts(span, interval_us), stats), format_duration(interval_us)


async def _csv(series: RawSeries | BucketSeries, span: TimeRange) -> bytes:
    """Whole, since a stream would keep the columns, many times its size, for as long as a slow client takes."""
    columns = {f"{name}.{stat}": points for name, stats in series.metrics() for stat, points in stats.items()}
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
