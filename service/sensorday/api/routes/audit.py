"""The audit log, which no route alters."""

from datetime import UTC
from typing import Annotated, Any

from fastapi import Query, Response
from pydantic import Field

from sensorday.api import models
from sensorday.api.dependencies import Admin, Cursor, Limit, RangeParameters, json_response, token_router
from sensorday.api.openapi import BEARER
from sensorday.api.signing import read_cursor, write_cursor
from sensorday.domain.audit import AuditFilter
from sensorday.domain.ranges import all_time
from sensorday.domain.times import format_time

router = token_router("audit")


class AuditParameters(RangeParameters):
    deviceId: models.DeviceId | None = None
    group: models.Label | None = Field(None, description="Entries that name it, or are about a device now in it.")
    by: models.Label | None = Field(None, description="The id or the name of the token that acted.")
    limit: Limit
    cursor: Cursor


class AuditEntry(models.Shape):
    at: models.Instant
    action: str = Field(examples=["readings.delete"])
    token: str | None = Field(description="The token's id, `admin` for the admin token, null for the service itself.")
    tokenName: str | None
    deviceId: models.DeviceId | None
    detail: dict[str, Any] = Field(description="What changed, with its range and count. Never a secret.")


class AuditPage(models.Shape):
    entries: list[AuditEntry]
    nextCursor: models.NextCursor


@router.get("/v1/audit", response_model=AuditPage, openapi_extra=BEARER)
async def list_audit_entries(caller: Admin, params: Annotated[AuditParameters, Query()]) -> Response:
    """Who changed or deleted what, newest first. With no range: all of it."""
    app, question = caller.app, ("audit", params.model_dump(exclude={"limit", "cursor"}))
    span = params.resolve(caller, app.default_zone or UTC) if params.range.is_given else all_time(UTC)
    after = read_cursor(app.identity.secret, question, params.cursor) if params.cursor else None
    device_ids = await app.fleet.device_ids(params.group) if params.group else set()
    wanted = AuditFilter(params.by, params.group, device_ids) if params.by or params.group else None
    entries, after = await app.audit.page(params.deviceId, span, params.limit, after, wanted)
    shaped = [
        {
            "at": format_time(entry.at_us),
            "action": entry.action,
            "token": entry.token_id,
            "tokenName": entry.token_name,
            "deviceId": entry.device_id,
            "detail": entry.detail,
        }
        for entry in entries
    ]
    return json_response(
        {"entries": shaped, "nextCursor": after and write_cursor(app.identity.secret, question, after)}
    )
