"""A whole range of readings as a streamed CSV or NDJSON file."""

import asyncio
from collections.abc import AsyncIterator
from functools import partial
from urllib.parse import quote

from starlette.responses import StreamingResponse

from sensorday.api.dependencies import Caller
from sensorday.api.links import Links
from sensorday.app.device_view import DeviceView
from sensorday.domain.answers import encode_json
from sensorday.domain.ranges import TimeRange
from sensorday.domain.selection import Selection
from sensorday.domain.times import to_datetime
from sensorday.formats.csv_cells import CORRECTED_COLUMNS, FIXED_COLUMNS
from sensorday.formats.csv_rows import csv_rows
from sensorday.formats.export import INCOMPLETE, csv_header

MEDIA_TYPES = {"csv": "text/csv; charset=utf-8", "ndjson": "application/x-ndjson"}
_MAX_WARNING_HEADER = 2000


async def download_readings(
    caller: Caller, view: DeviceView, selection: Selection, kind: str, warnings: list[str], *, corrected: bool
) -> StreamingResponse:
    links, device_id, zone = Links(caller.request), view.device.device_id, selection.span.zone

    async def ndjson() -> AsyncIterator[bytes]:
        async for readings in view.stream(selection, corrected=corrected):
            yield b"".join(encode_json(shaped) + b"\n" for shaped in await links.readings(readings))

    async def csv() -> AsyncIterator[bytes]:
        names = selection.names or await view.metric_names_in(selection.span)
        header = csv_header(names, CORRECTED_COLUMNS if corrected else FIXED_COLUMNS)
        async for table in view.tables(selection, corrected=corrected):
            for piece in csv_rows(device_id, table, names, zone, partial(links.href, device_id), corrected=corrected):
                yield header + piece
                header = b""
        yield header

    pieces = csv() if kind == "csv" else ndjson()
    # Before the status goes out, so that a bad filter or a store that is down gets a proper error.
    head = await anext(pieces)

    async def chunks() -> AsyncIterator[bytes]:
        yield head
        try:
            async for piece in pieces:
                if piece:
                    yield piece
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
