"""The JSON shapes of the routes for imports."""

from typing import Annotated

from pydantic import AfterValidator, Field, StrictBool, StrictInt

from sensorday.api.models import DeviceId, Instant, Label, MetricOrigin, NextCursor, Shape, Unit
from sensorday.domain.imports import ImportState
from sensorday.domain.names import check_metric_name
from sensorday.importer.options import DateOrder, DecimalMark, FileFormat, Precision, RepeatedHour

MetricName = Annotated[str, AfterValidator(check_metric_name)]


class ImportRequest(Shape):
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


class Import(Shape):
    id: str
    file: str
    startedAt: Instant = Field(description="Also the `receivedAt` of the readings that it added.")
    state: ImportState = Field(description="`unfinished` is still running, or was interrupted.")
    added: int | None
    devices: list[str] = Field(description="The first eight.")
    deviceCount: int


class NewImport(Import):
    notes: list[str] = Field(description="What was done to the devices' settings.")


class ImportList(Shape):
    imports: list[Import]
    nextCursor: NextCursor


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


class ImportChoice(Shape):
    label: str
    options: list[list[str]] = Field(description="Pairs of a parameter and a value. An empty value takes it away.")


class ImportQuestion(Shape):
    message: str = Field(description="It names a parameter only in brackets, as `(--sheet)`.")
    choices: list[ImportChoice]


class ImportMetric(Shape):
    name: str = Field(description="As it would be stored.")
    unit: str | None
    summary: str = Field(examples=["2 numbers from 4.5 to 5.5"])


class ImportPreview(Shape):
    facts: list[list[str]] = Field(description="How the file is read, as pairs of a label and a sentence.")
    metrics: list[ImportMetric]
    spareColumns: list[str] = Field(description="Those that are stored only if they are renamed, such as row counters.")
    notes: list[str] = Field(description="What deserves a second look, and the lines that are skipped or refused.")
    questions: list[ImportQuestion] = Field(description="The file cannot be imported while there is one.")
    readings: int
    lastTime: Instant | None = Field(description="That of the newest reading.")
    refused: int
