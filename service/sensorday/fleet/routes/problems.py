"""What the service has lately refused from a device, or warned it of."""

from typing import Annotated

from sensorday.core.answers import Answer, Instant, about
from sensorday.core.times import to_datetime
from sensorday.fleet.problems import Kind
from sensorday.http.dependencies import Admin, DevicePath, Reader
from sensorday.http.routing import TokenRouter

router = TokenRouter("devices")


class DeviceProblem(Answer):
    kind: Kind
    reason: Annotated[str, about("The latest of the reasons that differ only in their numbers and times.")]
    count: Annotated[int, about(example=12)]
    first_at: Instant
    last_at: Instant


class DeviceProblems(Answer):
    problems: Annotated[list[DeviceProblem], about("Newest first.")]


@router.get("/v1/devices/{deviceId}/problems")
async def get_problems(caller: Reader, device_id: DevicePath) -> DeviceProblems:
    """The device's recent rejections and warnings. It answers for a device whose every reading was rejected, too."""
    recent = await caller.app.queries.problems(caller.grant.scope, device_id)
    shaped = [
        DeviceProblem(one.kind, one.reason, one.count, to_datetime(one.first_us), to_datetime(one.last_us))
        for one in recent
    ]
    return DeviceProblems(shaped)


@router.delete("/v1/devices/{deviceId}/problems")
async def dismiss_problems(caller: Admin, device_id: DevicePath) -> None:
    """Dismisses the device's problems. One that happens again is listed anew."""
    await caller.app.deletion.problems(device_id, by=caller.grant)
