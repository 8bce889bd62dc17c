"""`sensorday import`: its options. The work is in `import_run`, which is loaded only when the command runs."""

from pathlib import Path
from typing import Annotated, Any

import typer

from sensorday.cli.imports import undo_import
from sensorday.domain.errors import Invalid
from sensorday.importer.options import DateOrder, DecimalMark, FileFormat, Precision, RepeatedHour, parse_options

_NOT_OF_READING = ("file", "dry_run", "undo")


def _option(name: str, description: str, metavar: str | None = None) -> Any:
    """An option for what a file leaves open. The message that stops an import names the one to use."""
    return typer.Option(name, help=description, metavar=metavar)


def import_file(
    context: typer.Context,
    file: Annotated[
        Path | None, typer.Argument(help="A table, workbook, JSON or line protocol file.", metavar="FILE")
    ] = None,
    device: Annotated[str | None, typer.Option(help="The device that the readings belong to.", metavar="ID")] = None,
    timezone: Annotated[
        str | None, typer.Option(help="The zone of times that have none: Europe/Berlin, +09:00.", metavar="ZONE")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Show how the file is read, and store nothing.")] = False,
    rename: Annotated[
        list[str] | None, typer.Option(help="Store a column or metric under another name.", metavar="OLD=NEW")
    ] = None,
    unit: Annotated[
        list[str] | None, _option("--unit", "A metric's unit, in place of the file's.", "NAME=UNIT")
    ] = None,
    skip: Annotated[list[str] | None, typer.Option(help="Leave a column or metric out.", metavar="COLUMN")] = None,
    missing: Annotated[
        list[str] | None, typer.Option(help="A value that means no value, such as -9999.", metavar="[NAME=]VALUE")
    ] = None,
    keep: Annotated[
        list[str] | None,
        typer.Option(help="A value that was measured, though it looks like no value.", metavar="VALUE"),
    ] = None,
    undo: Annotated[str | None, typer.Option(help="Delete what that import added.", metavar="ID")] = None,
    sheet: Annotated[str | None, _option("--sheet", "The sheet of a workbook that has several.", "NAME")] = None,
    columns: Annotated[str | None, _option("--columns", "The titles of a table without a header.", "A,B,C")] = None,
    ignore_file_zone: Annotated[
        bool, _option("--ignore-file-zone", "Go by --timezone, whatever zone the file states.")
    ] = False,
    date_order: Annotated[DateOrder | None, _option("--date-order", "How to read a date such as 01/02/24.")] = None,
    decimal: Annotated[DecimalMark | None, _option("--decimal", "The decimal mark in 1,234 and 1.234.")] = None,
    repeated_hour: Annotated[
        RepeatedHour | None, _option("--repeated-hour", "Which pass of the repeated autumn hour is meant.")
    ] = None,
    follows_summer_time: Annotated[
        bool, _option("--follows-summer-time", "A row in the skipped spring hour is from a clock that changed late.")
    ] = False,
    time_column: Annotated[
        list[str] | None, _option("--time-column", "The time's column; repeat it to join several.", "COLUMN")
    ] = None,
    time_format: Annotated[
        str | None, _option("--time-format", "A strptime pattern, excel (day numbers) or epoch.", "PATTERN")
    ] = None,
    at: Annotated[
        str | None, _option("--at", "The time of JSON or line protocol readings without one.", "TIME")
    ] = None,
    precision: Annotated[Precision | None, _option("--precision", "The unit of line protocol times.")] = None,
    device_column: Annotated[str | None, _option("--device-column", "The column of device ids.", "COLUMN")] = None,
    metric_column: Annotated[
        str | None, _option("--metric-column", "The column that names what each row measures.", "COLUMN")
    ] = None,
    value_column: Annotated[
        str | None, _option("--value-column", "The column of values beside --metric-column.", "COLUMN")
    ] = None,
    header_line: Annotated[int | None, _option("--header-line", "The line of the column titles.", "LINE")] = None,
    delimiter: Annotated[str | None, _option("--delimiter", "One character, tab or space.", "CHARACTER")] = None,
    encoding: Annotated[str | None, _option("--encoding", "Such as utf-8, cp1252 or cp932.", "NAME")] = None,
    format: Annotated[FileFormat | None, _option("--format", "The kind of file; lp is line protocol.")] = None,
) -> None:
    """Load a logger file or an export through a running service. Running it again stores nothing twice."""
    from sensorday.cli.import_run import run_import

    if undo is not None:
        if file is not None or dry_run:
            raise Invalid(
                "--undo takes an import's id, and neither a file nor --dry-run; `sensorday imports` lists the ids"
            )
        undo_import(undo)
        return
    if file is None:
        raise Invalid("say what to do: give the FILE to import, or --undo ID")
    options = parse_options(**{name: value for name, value in context.params.items() if name not in _NOT_OF_READING})
    if not run_import(file, options, dry_run=dry_run):
        raise typer.Exit(1)
