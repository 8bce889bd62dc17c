"""The audit log, which no route alters."""

from datetime import UTC
from typing import Annotated, Any

from pydantic import Field

from sensorday.access.audit import AuditFilter
from sensorday.core.answers import Answer, DeviceIdText, Instant, NextCursor, about
from sensorday.core.ranges import all_time
from sensorday.core.times import to_datetime
from sensorday.http.dependencies import Admin, PageParameters, RangeParameters
from sensorday.http.routing import TokenRouter
from sensorday.http.shapes import DeviceId, Label

router = TokenRouter("audit")


class AuditParameters(RangeParameters, PageParameters):
    deviceId: DeviceId | None = None
    group: Label | None = Field(None, description="Entries that name it, or are about a device now in it.")
    by: Label | None = Field(None, description="The id or the name of the token that acted.")


class AuditEntryAnswer(Answer):
    at: Instant
    action: Annotated[str, about(example="readings.delete")]
    token: Annotated[str | None, about("The token's id, `admin` for the admin token, null for the service itself.")]
    token_name: str | None
    device_id: DeviceIdText | None
    detail: Annotated[dict[str, Any], about("What changed, with its range and count. Never a secret.")]


class AuditPage(Answer):
    entries: list[AuditEntryAnswer]
    next_cursor: NextCursor


@router.get("/v1/audit")
async def list_audit_entries(caller: Admin, params: AuditParameters) -> AuditPage:
    """Who changed or deleted what, newest first. With no range: all of it."""
    app, cursors = caller.app, caller.cursors("audit", params.model_dump(exclude={"limit", "cursor"}))
    span = params.resolve(caller, app.default_zone or UTC) if params.range.is_given else all_time(UTC)
    after = cursors.read(params.cursor)
    device_ids = await app.fleet.device_ids(params.group) if params.group else set()
    wanted = AuditFilter(params.by, params.group, device_ids) if params.by or params.group else None
    entries, after = await app.audit.page(params.deviceId, span, params.limit, after, wanted)
    shaped = [
        AuditEntryAnswer(to_datetime(one.at_us), one.action, one.token_id, one.token_name, one.device_id, one.detail)
        for one in entries
    ]
    return AuditPage(shaped, cursors.write(after))
