"""`sensorday report`."""

from pathlib import Path
from typing import Annotated, Literal, get_args

import typer

from sensorday.cli.client import connect
from sensorday.cli.output import open_output
from sensorday.core.errors import Invalid

# The service sends nothing until the report is whole, and on DynamoDB it may first have to pack every day.
_WAIT_SECONDS = 1800

ReportFormat = Literal["html", "csv", "json"]


def report(
    group: Annotated[str | None, typer.Option(help="Every device of this group.")] = None,
    device: Annotated[str | None, typer.Option(help="One device.")] = None,
    month: Annotated[str | None, typer.Option(help="A calendar month, as 2026-03.")] = None,
    date: Annotated[str | None, typer.Option(help="A calendar day, as 2026-03-01.")] = None,
    start: Annotated[str | None, typer.Option("--from", help="A date, an ISO instant or an epoch.")] = None,
    to: Annotated[str | None, typer.Option(help="A date (included) or an instant (not). Default: now.")] = None,
    timezone: Annotated[str | None, typer.Option(help="For the days and times. Default: each device's.")] = None,
    metric: Annotated[list[str] | None, typer.Option(help="Only this metric; repeat it for several.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="Default: standard output.")] = None,
    format: Annotated[ReportFormat | None, typer.Option(help="Default: by the file's ending, else html.")] = None,
) -> None:
    """Write the record of a group or a device, for an inspector."""
    if bool(device) == bool(group):
        raise Invalid("say what the report is of: either --group NAME or --device ID")
    if bool(month) + bool(date) + bool(start) != 1 or (to and not start):
        raise Invalid("give one range: --month 2026-03, --date 2026-03-01, or --from with or without --to")
    ending = output.suffix.lower().removeprefix(".") if output else ""
    if ending == "pdf":
        raise Invalid("a report is not written as PDF; write it as .html, and print that to PDF from a browser")
    asked = {"group": group, "deviceId": device, "month": month, "date": date, "from": start, "to": to, "tz": timezone}
    parameters = {name: value for name, value in asked.items() if value}
    chosen = {"metric": metric or [], "format": format or (ending if ending in get_args(ReportFormat) else "html")}
    answer = connect().request("GET", "/v1/reports", params=parameters | chosen, timeout=_WAIT_SECONDS)
    with open_output(output) as file:
        file.write(answer.content)
