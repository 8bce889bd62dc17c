"""What the reading and admin routes share: the caller, the range, and the way they answer."""

import hashlib
import hmac
import secrets
from collections import Counter
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterable
from contextlib import asynccontextmanager, nullcontext
from dataclasses import dataclass, replace
from datetime import tzinfo
from typing import Annotated, Any, TypeVar

import msgspec
from fastapi import Depends, Path, Request, Response
from pydantic import Field, ValidationError
from starlette.requests import HTTPConnection

from sensorday.access.model import Grant, Role, Scope
from sensorday.application import Application
from sensorday.core.answers import decode_exactly, encode_json
from sensorday.core.errors import Forbidden, Invalid, shown
from sensorday.core.limits import DEFAULT_PAGE, MAX_PAGE
from sensorday.core.names import check_device_id, check_metric_name
from sensorday.core.ranges import RangeRequest, TimeRange
from sensorday.core.times import parse_zone
from sensorday.core.turns import wait_for_turn
from sensorday.http.bodies import MemoryBudget, read_body
from sensorday.http.errors import validation_error
from sensorday.http.monitoring import Monitor
from sensorday.http.shapes import Shape
from sensorday.http.signing import Cursors
from sensorday.ingest.mqtt.status import BrokerStatus
from sensorday.query.device_view import DeviceView
from sensorday.settings import Settings


class Service:
    def __init__(self, settings: Settings, app: Application) -> None:
        self.settings = settings
        self.app = app
        self.budget = MemoryBudget()
        self.monitor = Monitor(app)
        self.broker_status: Callable[[], Awaitable[BrokerStatus]] | None = None
        """Set if the service subscribes to an MQTT broker."""

    def base_url(self, request: HTTPConnection) -> str:
        """The address at which the caller reaches the service."""
        return self.settings.public_url or str(request.base_url).rstrip("/")


def service_of(request: HTTPConnection) -> Service:
    service: Service = request.scope["sensorday"]
    return service


def bearer_token(authorization: str | None) -> str | None:
    scheme, _, secret = (authorization or "").partition(" ")
    return secret.strip() if scheme.lower() == "bearer" else None


M = TypeVar("M", bound=Shape)
T = TypeVar("T")

_REQUESTS = "#requests"
_REPEATABLE = ("metric", "where", "having", "rename", "unit", "skip", "missing", "keep", "time-column", "changed")


@dataclass(frozen=True, slots=True)
class Caller:
    """A request whose token has the role and reaches the device in the path."""

    request: Request
    grant: Grant
    app: Application
    keyed_body: str = ""
    """The body that came with an `Idempotency-Key`, with its fields in order."""

    async def device(self, device_id: str) -> DeviceView:
        return await self.app.queries.device(self.grant.scope, device_id)

    def require_admin_beyond(self, patch: Shape, field: str) -> None:
        """Of these settings, a manager may change only one."""
        if self.grant.role != "admin" and (others := patch.model_fields_set - {field}):
            raise Forbidden(f"a manager changes only {shown(field)} here; ask an admin to change {shown(min(others))}")

    def unique_hex(self, digits: int) -> str:
        """For the id or the secret of what the request makes. A repeat with its `Idempotency-Key` gets the same, on
        any replica. The caller's token goes into it, so the key and a copy of the store do not give a secret away."""
        headers = self.request.headers
        key = headers.get("idempotency-key") or secrets.token_hex(20)
        request = encode_json([self.request.url.path, bearer_token(headers.get("authorization")), key, self.keyed_body])
        return hmac.digest(self.app.identity.secret, request, "sha256").hex()[:digits]

    @asynccontextmanager
    async def json_of_key(self, model: type[M]) -> AsyncIterator[tuple["Caller", M]]:
        """As `json`, with a caller whose ids depend on the body too, so that another body never replaces a record.

        Once the block has succeeded, the key refuses another body. Keys share 65,536 items, so old ones are forgotten.
        """
        parsed = _parsed(model, body := await self._body(model))
        caller = replace(self, keyed_body=msgspec.json.encode(decode_exactly(body), order="sorted").decode())
        # Hashed again, since those digits may be a token's secret.
        key, digest = (hashlib.sha256(one.unique_hex(64).encode()).hexdigest()[:20] for one in (self, caller))
        first = await self.app.table.get(_REQUESTS, key[:4])
        if first and first["key"] == key and first["body"] != digest:
            raise Invalid(
                "an earlier try has saved this with other values; change what it made, "
                "or send a new Idempotency-Key to make another"
            )
        yield caller, parsed
        await self.app.table.put([(_REQUESTS, key[:4], {"key": key, "body": digest})])

    def cursors(self, *question: object) -> Cursors:
        return Cursors(self.app.identity.secret, question)

    async def json(self, model: type[M]) -> M:
        return _parsed(model, await self._body(model))

    async def _body(self, model: type[Shape]) -> bytes:
        headers, budget = dict(self.request.scope["headers"]), service_of(self.request).budget
        body = (await read_body(self.request, headers, budget, model.max_bytes)).removeprefix(b"\xef\xbb\xbf")
        return b"{}" if model.may_be_empty and not body.strip() else body


def _parsed(model: type[M], body: bytes) -> M:
    try:
        return model.model_validate(decode_exactly(body))
    except (msgspec.DecodeError, UnicodeError, ArithmeticError, RecursionError) as error:
        raise Invalid(f"the body is wrong: {error}; send a JSON object in UTF-8, as /docs shows") from None
    except ValidationError as error:
        raise validation_error(error.errors(), "field") from None


def _caller(role: Role | None, *, admits_boards: bool = False) -> Callable[[Request], Coroutine[Any, Any, Caller]]:
    async def check(request: Request) -> Caller:
        service = service_of(request)
        grant = await service.app.access.authenticate(bearer_token(request.headers.get("authorization")))
        device_id = request.path_params.get("deviceId")
        if not (admits_boards and grant.scope.board_id):
            grant.require(role or grant.role)
        if device_id is not None:
            await service.app.queries.require(grant.scope, device_id)
            check_device_id(device_id)
        for name, count in Counter(name for name, _ in request.query_params.multi_items()).items():
            if count > 1 and name not in _REPEATABLE:
                raise Invalid(f"the parameter {shown(name)} is given {count} times; give it once")
        await wait_for_turn(grant.token_id)
        return Caller(request, grant, service.app)

    return check


def _using_reserve(role: Role) -> Callable[[Request], AsyncIterator[Caller]]:
    """Deletes, settings, revocations and acknowledgements have to work on a full disk."""
    check = _caller(role)

    async def enter(request: Request) -> AsyncIterator[Caller]:
        caller = await check(request)
        is_small_change = request.method != "GET" and not request.url.path.startswith("/v1/imports")
        async with caller.app.disk.using_reserve() if is_small_change or request.method == "DELETE" else nullcontext():
            yield caller

    return enter


async def _stranger(request: Request) -> Caller:
    """For a route that takes no token. The grant reaches nothing."""
    return Caller(request, Grant("write", Scope()), service_of(request).app)


Stranger = Annotated[Caller, Depends(_stranger)]
Anyone = Annotated[Caller, Depends(_caller(None))]
Reader = Annotated[Caller, Depends(_caller("read"))]
Viewer = Annotated[Caller, Depends(_caller("read", admits_boards=True))]
"""A reader, or a board's public link."""
Poster = Annotated[Caller, Depends(_caller("write"))]
Operator = Annotated[Caller, Depends(_using_reserve("operator"), scope="function")]
Manager = Annotated[Caller, Depends(_using_reserve("manager"), scope="function")]
Admin = Annotated[Caller, Depends(_using_reserve("admin"), scope="function")]
DevicePath = Annotated[str, Path(alias="deviceId", examples=["gh-1"])]
IdPath = Annotated[str, Path(alias="id")]


class RangeParameters(Shape):
    date: str | None = Field(
        None, description="One calendar day. With no range at all: today.", examples=["2026-03-01"]
    )
    month: str | None = Field(None, description="One calendar month, as 2026-03, or `last`.")
    start: str | None = Field(None, alias="from", description="A date, an ISO instant or an epoch. Alone: up to now.")
    to: str | None = Field(None, description="A date, which is included, or an instant or epoch, which is not.")
    tz: str | None = Field(None, description="The zone of the calendar. Default: the device's, else UTC.")

    @property
    def range(self) -> RangeRequest:
        return RangeRequest(self.date, self.month, self.start, self.to)

    def zone(self, default: tzinfo) -> tzinfo:
        return default if self.tz is None else parse_zone(self.tz)

    def resolve(self, caller: Caller, default_zone: tzinfo) -> TimeRange:
        return self.range.resolve(self.zone(default_zone), caller.app.clock())


class MetricParameters(RangeParameters):
    metric: list[str] = Field([], description="Only these metrics. Repeat it for several.")

    @property
    def names(self) -> list[str]:
        return [check_metric_name(name) for name in dict.fromkeys(self.metric)]


Cursor = Annotated[str | None, Field(None, description="The `nextCursor` of the page before.")]


class PageParameters(Shape):
    limit: int = Field(DEFAULT_PAGE, ge=1, le=MAX_PAGE, description="The most that a page holds.")
    cursor: Cursor

    def page_of(
        self, cursors: Cursors, records: Iterable[T], position: Callable[[T], list[Any]]
    ) -> tuple[list[T], str | None]:
        """A page of a list that is held whole, in the order of `position`, and its `nextCursor`."""
        after = cursors.read(self.cursor) or []
        rest = sorted((one for one in records if position(one) > after), key=position)
        page = rest[: self.limit]
        return page, cursors.write(position(page[-1])) if len(rest) > len(page) else None


def json_response(body: object, status: int = 200) -> Response:
    return Response(encode_json(body), status, media_type="application/json")
