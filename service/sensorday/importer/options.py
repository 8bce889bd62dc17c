"""What a person can say about a file, where the file itself does not."""

import unicodedata
from dataclasses import dataclass, field
from datetime import datetime, tzinfo
from typing import Literal

FileFormat = Literal["csv", "json", "lp"]
DateOrder = Literal["dmy", "mdy", "ymd"]
DecimalMark = Literal["point", "comma"]
RepeatedHour = Literal["first", "second"]
Precision = Literal["s", "ms", "us", "ns"]


@dataclass(frozen=True, slots=True)
class Options:
    """The options of `sensorday import`. None or empty leaves the matter to the file."""

    device: str | None = None
    zone: tzinfo | None = None
    format: FileFormat | None = None
    encoding: str | None = None
    delimiter: str | None = None
    header_line: int | None = None
    decimal: DecimalMark | None = None
    date_order: DateOrder | None = None
    time_columns: tuple[str, ...] = ()
    time_format: str | None = None
    repeated_hour: RepeatedHour | None = None
    precision: Precision | None = None
    at: int | datetime | None = None
    device_column: str | None = None
    metric_column: str | None = None
    value_column: str | None = None
    renames: dict[str, str] = field(default_factory=dict)
    skip: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    device_tags: tuple[str, ...] = ()
    """The service's rule for InfluxDB data, which `device_column` replaces."""


def folded(name: str) -> str:
    """`name` without the differences that nobody means when typing it: case, width and spacing."""
    return " ".join(unicodedata.normalize("NFKC", name).casefold().split())
