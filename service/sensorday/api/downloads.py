"""A whole range of readings as a streamed CSV or NDJSON file."""

import asyncio
from collections.abc import AsyncIterator
from urllib.parse import quote

from starlette.responses import StreamingResponse

from sensorday.api.dependencies import Caller
from sensorday.api.links import Links
from sensorday.domain.ranges import TimeRange
from sensorday.domain.readings import Reading
from sensorday.domain.times import to_datetime
from sensorday.formats.export import INCOMPLETE, csv_header, csv_lines, csv_row, encode_json
from sensorday.storage.dynamodb.days import metric_tag, read_days
from sensorday.storage.dynamodb.pages import Selection, read_stream

MEDIA_TYPES = {"csv": "text/csv; charset=utf-8", "ndjson": "application/x-ndjson"}
_MAX_WARNING_HEADER = 2000


async def download_readings(caller: Caller, selection: Selection, kind: str, warnings: list[str]) -> StreamingResponse:
    links = Links(caller.request)
    names = (selection.names or await _metrics_in_range(caller, selection)) if kind == "csv" else []
    columns = set(names)

    async def lines(readings: list[Reading]) -> bytes:
        if kind == "ndjson":
            return b"".join(encode_json(shaped) + b"\n" for shaped in await links.readings(readings))
        # A reading with a metric that the header lacks arrived after the export began, and is no part of it.
        whole = (reading for reading in readings if reading.values.keys() <= columns)
        return csv_lines(csv_row(reading, names, selection.span.zone, links.href(reading)) for reading in whole)

    pages = read_stream(caller.store.table, selection)
    # Before the status goes out, so that a bad filter or a store that is down gets a proper error.
    head = (csv_header(names) if kind == "csv" else b"") + await lines(await anext(pages))

    async def chunks() -> AsyncIterator[bytes]:
        yield head
        try:
            async for readings in pages:
                yield await lines(readings)
                await asyncio.sleep(0)
        except Exception:
            yield INCOMPLETE.encode() + b"\n"
            raise

    headers = file_headers(selection.device_id, selection.span, kind, warnings)
    return StreamingResponse(chunks(), media_type=MEDIA_TYPES[kind], headers=headers)


def file_headers(device_id: str, span: TimeRange, extension: str, warnings: list[str]) -> dict[str, str]:
    days = dict.fromkeys(str(to_datetime(at, span.zone).date()) for at in (span.start_us, span.end_us - 1))
    name = quote("_".join([device_id, *days]), safe="")
    headers = {"Content-Disposition": f"attachment; filename*=UTF-8''{name}.{extension}"}
    if warnings:
        headers["Sensorday-Warnings"] = quote(" | ".join(warnings), safe=' ";|')[:_MAX_WARNING_HEADER].strip()
    return headers


async def _metrics_in_range(caller: Caller, selection: Selection) -> list[str]:
    store, device_id, span = caller.store, selection.device_id, selection.span
    tags: set[str] = set()
    async for days in read_days(store.table, device_id, span.first_day, span.last_day):
        tags.update(*(day.tags for day in days))
    items = await store.catalog.metrics(device_id)
    confirmed = await store.fleet.confirmed(
        device_id, [item for item in items.values() if metric_tag(item.name) in tags]
    )
    return [name for name, metric in confirmed.items() if metric.kinds]
