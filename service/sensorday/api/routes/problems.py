"""What the service has lately refused from a device, or warned it of."""

from fastapi import Response
from pydantic import Field

from sensorday.api import models
from sensorday.api.dependencies import Admin, DevicePath, NoParameters, Reader, json_response, token_router
from sensorday.api.openapi import BEARER
from sensorday.domain.problems import Kind
from sensorday.domain.times import format_time

router = token_router("devices")


class DeviceProblem(models.Shape):
    kind: Kind
    reason: str = Field(description="The latest of the reasons that differ only in their numbers and times.")
    count: int = Field(examples=[12])
    firstAt: models.Instant
    lastAt: models.Instant


class DeviceProblems(models.Shape):
    problems: list[DeviceProblem] = Field(description="Newest first.")


@router.get("/v1/devices/{deviceId}/problems", response_model=DeviceProblems, openapi_extra=BEARER)
async def get_problems(caller: Reader, device_id: DevicePath, _: NoParameters) -> Response:
    """The device's recent rejections and warnings. It answers for a device whose every reading was rejected, too."""
    recent = await caller.app.queries.problems(caller.grant.scope, device_id)
    shaped = [
        {
            "kind": problem.kind,
            "reason": problem.reason,
            "count": problem.count,
            "firstAt": format_time(problem.first_us),
            "lastAt": format_time(problem.last_us),
        }
        for problem in recent
    ]
    return json_response({"problems": shaped})


@router.delete("/v1/devices/{deviceId}/problems", status_code=204, openapi_extra=BEARER)
async def dismiss_problems(caller: Admin, device_id: DevicePath, _: NoParameters) -> Response:
    """Dismisses the device's problems. One that happens again is listed anew."""
    await caller.app.deletion.problems(device_id, by=caller.grant)
    return Response(status_code=204)
