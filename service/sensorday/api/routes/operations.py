"""Health, readiness, metrics, and what the service says about itself."""

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse

from sensorday import __version__
from sensorday.api import models
from sensorday.api.dependencies import Anyone, Caller, NoParameters, Reader, json_response
from sensorday.api.openapi import BEARER, problems
from sensorday.api.service import service_of
from sensorday.domain.errors import Forbidden, Misconfigured, Unavailable
from sensorday.domain.times import format_time
from sensorday.formats.line_protocol import DEVICE_TAGS
from sensorday.formats.settings import json_grant

router = APIRouter(tags=["operations"], responses=problems(503))


@router.get("/healthz", response_model=models.Health)
async def health() -> Response:
    """The process is up."""
    return json_response({"status": "ok"})


@router.get("/readyz", response_model=models.Health)
async def readiness(request: Request) -> Response:
    """The stores answer, the disk has room for readings, and the service's clock is set."""
    try:
        await service_of(request).monitor.check_stores()
    except Misconfigured:
        # The cause names the table or the bucket, and this route is open to all.
        raise Unavailable(
            "the table or the bucket is missing or closed to the service; its log has the cause"
        ) from None
    return json_response({"status": "ok"})


@router.get("/metrics", response_class=PlainTextResponse, responses=problems(400, 401, 403), openapi_extra=BEARER)
async def metrics(caller: Reader) -> Response:
    """Prometheus metrics."""
    if not caller.grant.scope.whole_fleet:
        raise Forbidden("these metrics cover every device; use a read token for the whole fleet")
    return Response(service_of(caller.request).monitor.exposition(), media_type="text/plain; version=0.0.4")


@router.get("/v1/service", response_model=models.ServiceInfo, responses=problems(400, 401), openapi_extra=BEARER)
async def describe_service(caller: Anyone, _: NoParameters) -> Response:
    """The service's version, store and defaults, and the rights of the token that asks."""
    settings = service_of(caller.request).settings
    return json_response(
        {
            "version": __version__,
            "store": "dynamodb" if settings.table else "embedded",
            "publicUrl": settings.public_url,
            "timezone": settings.timezone and str(settings.timezone),
            "deviceTags": settings.device_tags or DEVICE_TAGS,
            "keep": {"readings": settings.keep_readings, "pictures": settings.keep_pictures},
            "disk": _disk_use(caller),
            "mqtt": await _mqtt_status(caller),
            **json_grant(caller.grant),
        }
    )


def _disk_use(caller: Caller) -> dict[str, object] | None:
    disk = caller.app.disk
    if caller.grant.role == "write" or not caller.grant.scope.whole_fleet or not (use := disk.use):
        return None
    return {
        "state": use.state,
        "totalBytes": use.total_bytes,
        "freeBytes": use.free_bytes,
        "databaseBytes": use.database_bytes,
        "daysLeft": disk.days_left and round(disk.days_left, 1),
    }


async def _mqtt_status(caller: Caller) -> dict[str, object] | None:
    service = service_of(caller.request)
    if not service.broker_status or caller.grant.role == "write" or not caller.grant.scope.whole_fleet:
        return None
    status = await service.broker_status()
    return {
        "broker": str(service.settings.mqtt_url),
        "topics": [topic.strip() for topic in service.settings.mqtt_topics.split(",") if topic.strip()],
        "state": status.state,
        "since": status.since_us and format_time(status.since_us),
        "error": status.error,
        "sessionSeconds": status.session_seconds,
        "waiting": status.waiting,
        "lastMessageAt": status.last_message_us and format_time(status.last_message_us),
        "lastRejection": status.last_rejection,
    }
