"""The JSON shapes of the routes for imports."""

from typing import Annotated

from pydantic import Field, StrictBool, StrictInt

from sensorday.core.answers import Answer, Instant, NextCursor, about
from sensorday.core.limits import MAX_BODY_BYTES
from sensorday.fleet.routes.shapes import MetricOrigin
from sensorday.http.shapes import DeviceId, Label, MetricName, Shape, Unit
from sensorday.imports.options import DateOrder, DecimalMark, FileFormat, Precision, RepeatedHour
from sensorday.imports.records import ImportState


class ImportRequest(Shape):
    max_bytes = MAX_BODY_BYTES

    file: Label = Field(description="The file's name, for the list of imports.", examples=["fridge.csv"])
    devices: dict[DeviceId, dict[MetricName, Unit]] = Field(
        description="Each device of the file, with the units that the file gives its metrics.",
        examples=[{"gh-1": {}}],
    )
    origins: dict[DeviceId, dict[MetricName, MetricOrigin]] = Field({}, description="Of metrics from InfluxDB's files.")
    timezone: str | None = Field(None, description="For devices that have no zone.", examples=["Europe/Berlin"])
    statesZone: StrictBool = Field(False, description="Whether the times were read without the devices' own zones.")


class ImportEnd(Shape):
    added: StrictInt = Field(ge=0, lt=2**53, description="How many readings the import added.")


class ImportAnswer(Answer):
    id: str
    file: str
    started_at: Annotated[Instant, about("Also the `receivedAt` of the readings that it added.")]
    state: Annotated[ImportState, about("`unfinished` is still running, or was interrupted.")]
    added: int | None
    devices: Annotated[list[str], about("The first eight.")]
    device_count: int


class NewImport(ImportAnswer):
    notes: Annotated[list[str], about("What was done to the devices' settings.")]


class ImportList(Answer):
    imports: list[ImportAnswer]
    next_cursor: NextCursor


class FileParameters(Shape):
    """The options of `sensorday import`."""

    name: Label = Field("upload", description="The file's name.")
    timezone: str | None = None
    ignore_file_zone: bool = Field(False, alias="ignore-file-zone")
    rename: list[str] = Field([])
    unit: list[str] = Field([])
    skip: list[str] = Field([])
    missing: list[str] = Field([])
    keep: list[str] = Field([])
    date_order: DateOrder | None = Field(None, alias="date-order")
    decimal: DecimalMark | None = None
    repeated_hour: RepeatedHour | None = Field(None, alias="repeated-hour")
    follows_summer_time: bool = Field(False, alias="follows-summer-time")
    time_column: list[str] = Field([], alias="time-column")
    time_format: str | None = Field(None, alias="time-format")
    at: str | None = None
    precision: Precision | None = None
    device_column: str | None = Field(None, alias="device-column")
    metric_column: str | None = Field(None, alias="metric-column")
    value_column: str | None = Field(None, alias="value-column")
    columns: str | None = None
    header_line: int | None = Field(None, alias="header-line", le=10**6)
    delimiter: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    format: FileFormat | None = None


class ImportChoice(Answer):
    label: str
    options: Annotated[list[tuple[str, str]], about("Pairs of a parameter and a value. An empty value takes it away.")]


class ImportQuestion(Answer):
    message: Annotated[str, about("It names a parameter only in brackets (--sheet).")]
    choices: list[ImportChoice]


class ImportMetric(Answer):
    name: Annotated[str, about("As it would be stored.")]
    unit: str | None
    summary: Annotated[str, about(example="2 numbers from 4.5 to 5.5")]


class ImportPreview(Answer):
    facts: Annotated[list[tuple[str, str]], about("How the file is read, as pairs of a label and a sentence.")]
    metrics: list[ImportMetric]
    spare_columns: Annotated[list[str], about("Those that are stored only if they are renamed, such as row counters.")]
    notes: Annotated[list[str], about("What deserves a second look, and the lines that are skipped or refused.")]
    questions: Annotated[list[ImportQuestion], about("The file cannot be imported while there is one.")]
    readings: int
    last_time: Annotated[Instant | None, about("That of the newest reading.")]
    refused: int
