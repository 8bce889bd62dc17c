"""Readings and series on their way out, as JSON values and as CSV."""

import csv
import io
from collections.abc import Iterable, Sequence
from typing import Any

import msgspec

from sensorday.domain.numbers import Scaled
from sensorday.domain.readings import Reading, Value
from sensorday.domain.times import format_time
from sensorday.formats.csv_cells import AS_SENT, BOM, FIXED_COLUMNS, guard

INCOMPLETE = "ERROR: this export is incomplete because the store failed; run it again"
"""Ends a stream that broke off, in case the cut connection goes unnoticed."""

encode_json = msgspec.json.Encoder(decimal_format="number").encode


def json_value(value: Value) -> Any:
    """What `encode_json` writes as exactly this value."""
    if type(value) is Scaled:
        return msgspec.Raw(str(value)) if value.scale else value.units
    return value


def json_reading(reading: Reading, image: dict[str, Any] | None) -> dict[str, Any]:
    shaped: dict[str, Any] = {
        "deviceId": reading.device_id,
        "dataId": reading.data_id,
        "timestamp": format_time(reading.time_us),
        "receivedAt": format_time(reading.received_us),
        "values": {name: json_value(value) for name, value in reading.values.items()},
    }
    if reading.as_sent:
        shaped[AS_SENT] = {name: json_value(value) for name, value in reading.as_sent.items()}
    if reading.source_id is not None:
        shaped["sourceId"] = reading.source_id
    if image:
        shaped["image"] = image
    return shaped


def csv_lines(rows: Iterable[Iterable[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    return text.getvalue().encode()


def csv_header(names: Iterable[str], fixed: Sequence[str] = FIXED_COLUMNS) -> bytes:
    """With a byte order mark, without which Excel takes UTF-8 for the local code page."""
    # A metric called timestamp would otherwise replace that column for anyone who reads cells by title.
    titles = ("'" + name if name in fixed or name == AS_SENT else guard(name) for name in names)
    return BOM.encode() + csv_lines([[*fixed, *titles]])
