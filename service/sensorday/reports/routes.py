"""The report for an inspector."""

import asyncio
from typing import Literal

from fastapi import Response
from pydantic import Field

from sensorday.core.ranges import TimeRange
from sensorday.core.times import parse_zone, to_us
from sensorday.http.dependencies import MetricParameters, Reader
from sensorday.http.openapi import text_answers
from sensorday.http.routing import TokenRouter
from sensorday.http.shapes import DeviceId, Label, Shape
from sensorday.query.routes.readings import MEDIA_TYPES, file_headers
from sensorday.reports.model import Report, ReportPeriod
from sensorday.reports.page import report_html
from sensorday.reports.service import ReportRequest
from sensorday.reports.table import report_csv

router = TokenRouter("reports")


class SubjectParameters(Shape):
    group: Label | None = Field(None, description="Give this or `deviceId`.")
    deviceId: DeviceId | None = None


class ReportParameters(SubjectParameters, MetricParameters):
    format: Literal["json", "html", "csv"] = Field("json", description="html is one file, made to be printed.")


@router.get("/v1/reports", responses=text_answers("text/html", "text/csv"))
async def get_report(caller: Reader, params: ReportParameters) -> Report | Response:
    """The record of a group or a device: daily figures, limits, excursions, gaps, corrections and deletions."""
    zone = None if params.tz is None else parse_zone(params.tz)
    request = ReportRequest(params.group, params.deviceId, params.range, zone, params.names)
    report = await caller.app.reports.make(caller.grant, request)
    if params.format == "json":
        return report
    span = TimeRange(to_us(report.range.start), to_us(report.range.to), parse_zone(report.range.timezone))
    headers = file_headers(f"report_{params.group or params.deviceId}", span, params.format, [])
    if params.format == "csv":
        return Response(await asyncio.to_thread(report_csv, report), media_type=MEDIA_TYPES["csv"], headers=headers)
    return Response(await asyncio.to_thread(report_html, report), media_type="text/html", headers=headers)


@router.get("/v1/reports/period")
async def get_report_period(caller: Reader, params: SubjectParameters) -> ReportPeriod:
    """The days to offer for a report: last month, or this month so far for a group or a device that is newer."""
    return await caller.app.reports.usual_period(caller.grant.scope, params.group, params.deviceId)
