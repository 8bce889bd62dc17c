"""Health, readiness, metrics, and what the service says about itself."""

from typing import Annotated, Literal

from fastapi import APIRouter, Request, Response
from fastapi.responses import PlainTextResponse
from prometheus_client import generate_latest

from sensorday import __version__
from sensorday.access.model import Role
from sensorday.access.people.model import UserAnswer, user_answer
from sensorday.core.answers import Answer, DeviceIdText, Instant, about, optional_time
from sensorday.core.errors import Forbidden, Misconfigured, Unavailable
from sensorday.http.dependencies import Anyone, Reader, Service, json_response, service_of
from sensorday.http.openapi import BEARER, answers, problems
from sensorday.http.routing import TokenRouter
from sensorday.ingest.formats.line_protocol import DEVICE_TAGS

router = APIRouter(tags=["operations"], responses=problems(503))
service_router = TokenRouter("operations", faults=(400, 401, 503))


class MqttStatus(Answer):
    broker: Annotated[str, about("Its address, without the user and password.")]
    topics: list[str]
    state: Literal["connecting", "connected", "disconnected"]
    since: Instant | None
    error: Annotated[str | None, about("Why there is no connection, or why messages wait or were lost.")]
    session_seconds: Annotated[int | None, about("How long the broker queues for an absent service, if it tells.")]
    waiting: Annotated[int, about("Messages in memory that are not yet stored.")]
    last_message_at: Instant | None
    last_rejection: Annotated[str | None, about("The last rejected message that names no device.")]


class DiskUseAnswer(Answer):
    state: Annotated[Literal["ok", "low", "full"], about("When low, pictures are refused. When full, readings too.")]
    total_bytes: Annotated[int, about("The size of the disk that the data folder is on.")]
    free_bytes: Annotated[int, about("Beyond the reserve for deletes.")]
    database_bytes: Annotated[int, about("Readings and records, without pictures.")]
    days_left: Annotated[float | None, about("At the last days' rate. Null unless it has been filling for 36 hours.")]


class ServiceKeep(Answer):
    readings: Annotated[str | None, about(example="800d")]
    pictures: Annotated[str | None, about(example="30d")]


class ServiceInfo(Answer):
    version: str
    store: Literal["embedded", "dynamodb"]
    public_url: Annotated[str | None, about("SENSORDAY_PUBLIC_URL: the address to give to others.")]
    timezone: Annotated[str | None, about("The zone of devices that have none of their own.")]
    device_tags: Annotated[tuple[str, ...], about("The line protocol tags that may name the device, best first.")]
    keep: Annotated[ServiceKeep, about("For devices that have no age of their own or from their group.")]
    disk: Annotated[DiskUseAnswer | None, about("Null on DynamoDB, or unless the token reads all devices.")]
    mqtt: Annotated[MqttStatus | None, about("Null without a broker, or unless the token reads all devices.")]
    role: Annotated[Role, about("The role of the token that asked.")]
    device_id: Annotated[DeviceIdText | None, about("The one device that the token reaches, if it is so limited.")]
    groups: Annotated[tuple[str, ...] | None, about("The groups that the token reaches, if it is so limited.")]
    expires_at: Instant | None
    user: Annotated[UserAnswer | None, about("Who is signed in, if the token is a session.")]


class HealthAnswer(Answer):
    status: Literal["ok"]


@router.get("/healthz", responses={200: answers(HealthAnswer)})
async def health() -> Response:
    """The process is up."""
    return json_response(HealthAnswer("ok"))


@router.get("/readyz", responses={200: answers(HealthAnswer)})
async def readiness(request: Request) -> Response:
    """The stores answer, the disk has room for readings, and the service's clock is set."""
    try:
        await service_of(request).monitor.check_stores()
    except Misconfigured:
        # The cause names the table or the bucket, and this route is open to all.
        raise Unavailable(
            "the table or the bucket is missing or closed to the service; its log has the cause"
        ) from None
    return json_response(HealthAnswer("ok"))


@router.get("/metrics", response_class=PlainTextResponse, responses=problems(400, 401, 403), openapi_extra=BEARER)
async def metrics(caller: Reader) -> Response:
    """Prometheus metrics."""
    if not caller.grant.scope.whole_fleet:
        raise Forbidden("these metrics cover every device; use a read token for the whole fleet")
    return Response(generate_latest(service_of(caller.request).monitor), media_type="text/plain; version=0.0.4")


@service_router.get("/v1/service")
async def describe_service(caller: Anyone) -> ServiceInfo:
    """The service's version, store and defaults, and the rights of the token that asks."""
    service, grant = service_of(caller.request), caller.grant
    settings, reads_all = service.settings, grant.role != "write" and grant.scope.whole_fleet
    disk = service.app.disk
    use, days = disk.use if reads_all else None, disk.days_left and round(disk.days_left, 1)
    return ServiceInfo(
        version=__version__,
        store="dynamodb" if settings.table else "embedded",
        public_url=settings.public_url,
        timezone=str(settings.timezone) if settings.timezone else None,
        device_tags=settings.device_tags or DEVICE_TAGS,
        keep=ServiceKeep(settings.keep_readings, settings.keep_pictures),
        disk=None
        if use is None
        else DiskUseAnswer(use.state, use.total_bytes, use.free_bytes, use.database_bytes, days),
        mqtt=await _mqtt_status(service) if reads_all else None,
        role=grant.role,
        device_id=grant.scope.device_id,
        groups=grant.scope.groups or None,
        expires_at=optional_time(grant.expires_us),
        user=user_answer(await caller.app.users.find(grant, grant.user_id)) if grant.user_id else None,
    )


async def _mqtt_status(service: Service) -> MqttStatus | None:
    if not service.broker_status:
        return None
    status = await service.broker_status()
    return MqttStatus(
        broker=str(service.settings.mqtt_url),
        topics=[topic.strip() for topic in service.settings.mqtt_topics.split(",") if topic.strip()],
        state=status.state,
        since=optional_time(status.since_us),
        error=status.error,
        session_seconds=status.session_seconds,
        waiting=status.waiting,
        last_message_at=optional_time(status.last_message_us),
        last_rejection=status.last_rejection,
    )
