"""The outermost middleware: each request's id, time budget, error answer, log line and metrics."""

import asyncio
import itertools
import logging
import secrets
import sys
from collections import Counter
from collections.abc import Sequence
from time import perf_counter

from fastapi.routing import APIRoute
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sensorday.core.errors import SensordayError, Unavailable
from sensorday.core.time_budget import TimeBudget, request_budget
from sensorday.core.turns import BUSY, FairSlots, ReadTurn, current_turn, wait_for_turn
from sensorday.http.bodies import OVERLOADED
from sensorday.http.dependencies import Service
from sensorday.http.errors import problem, status_of
from sensorday.http.monitoring import request_id

log = logging.getLogger(__name__)

SEND_WHOLE = "sensorday.send_whole"
"""In the scope, if the server offers it: a function that tries to send a `Response` faster than `send` does."""

EVENTS_PATH = "/v1/events"
"""Its answers have no end, so they have a limit of their own, and count neither as in progress nor as slow."""

_MAX_IN_FLIGHT = 2048
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"})
_PROBES = ("/healthz", "/readyz", "/metrics")
_NO_SNIFFING = (b"x-content-type-options", b"nosniff")


class RequestMiddleware:
    """Calls the posting routes directly, which works because they take only the request.

    They are ordinary routes of `app` as well. FastAPI's middleware and dependency solver would double their cost.
    """

    def __init__(self, app: ASGIApp, posting_routes: Sequence[APIRoute], service: Service) -> None:
        self._app = app
        self._bulk_reads = BulkReads(app)
        self._posting_routes = posting_routes
        self._service = service
        self._id_prefix = secrets.token_hex(4)
        self._numbers = itertools.count(1)
        # An open dashboard asks all day, and its lines would push the admin token and every fault off the screen.
        self._is_on_terminal = sys.stderr.isatty()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        started, status, detail = perf_counter(), 0, None
        service = scope["sensorday"] = self._service
        this_id = f"{self._id_prefix}-{next(self._numbers):x}"
        request_id.set(this_id)
        request_budget.set(time_budget := TimeBudget())
        send_whole = scope.pop(SEND_WHOLE, None)
        own_headers = [(b"x-request-id", this_id.encode()), _NO_SNIFFING]

        async def send_with_id(message: Message) -> None:
            nonlocal status
            if not status:
                status = message["status"]
                message["headers"] = [*message["headers"], *own_headers]
            await send(message)

        is_counted = scope["path"] != EVENTS_PATH
        service.monitor.in_flight += is_counted
        try:
            if service.monitor.in_flight > _MAX_IN_FLIGHT:
                raise Unavailable(OVERLOADED)
            if route := self._posting_route(scope, scope["path"]):
                answer: Response = await route.endpoint(Request(scope, receive))
                answer.raw_headers += own_headers
                status = answer.status_code
                # An error's headers may quote the sender, and only `send` checks them.
                if status >= 300 or not (send_whole and send_whole(answer, send)):
                    await answer(scope, receive, send)
            else:
                await (self._bulk_reads if is_bulk_read(scope) else self._app)(scope, receive, send_with_id)
        except ClientDisconnect:
            status = status or 499
        except (Exception, asyncio.CancelledError) as error:
            if isinstance(error, SensordayError):
                response = problem(status_of(error), str(error))
                detail = str(error) if response.status_code == 503 else None
            elif isinstance(error, asyncio.CancelledError):  # The time for finishing requests has run out.
                response = problem(503, detail := "the service is stopping; send the request again")
            else:
                log.exception("unexpected failure")
                response = problem(500, f"the service failed; its log has the cause under the request id {this_id}")
            # The traceback holds the body or the answer, in cycles that the garbage collector would be slow to find.
            error.__traceback__ = error.__context__ = error.__cause__ = None
            if status:
                # Mid-stream. Returning without the last chunk makes the server cut the connection.
                status = response.status_code
            else:
                await response(scope, receive, send_with_id)
        finally:
            time_budget.is_open = False
            service.monitor.in_flight -= is_counted
            service.budget.release(scope)
            self._log_and_count(scope, status, perf_counter() - started if is_counted else 0, detail)

    def _posting_route(self, scope: Scope, path: str) -> APIRoute | None:
        if scope["method"] == "POST":
            for route in self._posting_routes:
                if match := route.path_regex.fullmatch(path):
                    scope["route"], scope["path_params"] = route, match.groupdict()
                    return route
            # Firmware's settings often end a path with a slash, and would show the 404 to nobody.
            if path.endswith("/"):
                return self._posting_route(scope, path.rstrip("/"))
        return None

    def _log_and_count(self, scope: Scope, status: int, seconds: float, detail: str | None) -> None:
        # The route's pattern, never the path or the query: tokens and signatures travel in both.
        route = getattr(scope.get("route"), "path", "other")
        method = scope["method"] if scope["method"] in _METHODS else "other"
        self._service.monitor.observe(method, route, status, seconds)
        is_routine = status < 300 and (method == "POST" or route in _PROBES or route == "other" or self._is_on_terminal)
        level = logging.WARNING if status >= 500 else logging.DEBUG if is_routine or status == 304 else logging.INFO
        if log.isEnabledFor(level):
            device_id = scope.get("path_params", {}).get("deviceId")
            fields = {"method": method, "route": route, "status": status, "ms": round(seconds * 1000, 1)}
            log.log(level, detail or "request", extra={"fields": fields | {"deviceId": device_id and device_id[:128]}})


_MAX_HELD_BYTES = 96 * 2**20
"""One token may use half."""
_PIECE_BYTES = 256 * 2**10
# A stream also holds the readings that its last chunk was made of.
_STREAM_WEIGHT = 8


def is_bulk_read(scope: Scope) -> bool:
    path: str = scope["path"]
    return path == "/query" or (
        scope["method"] == "GET"
        and (path.endswith(("/readings", "/series", "/v1/devices", "/v1/reports")) or path.startswith("/images/"))
        and not path.endswith("/thumbnail")  # These are small, and wait in a queue of their own.
    )


class BulkReads:
    """Bounds the memory of large answers: few are built at a time, and few bytes wait for slow clients."""

    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._slots = FairSlots(16, for_each_token=4), FairSlots(2, for_each_token=1)
        self._held_bytes: Counter[str | None] = Counter()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        current_turn.set(turn := ReadTurn(*self._slots))
        held = 0
        response_start: Message | None = None

        async def send_counted(message: Message) -> None:
            nonlocal held, response_start
            if message["type"] == "http.response.start":
                response_start = message  # Kept back until the size of the answer is known.
                return
            body, is_stream = message.get("body", b""), message.get("more_body")
            if response_start and (is_stream or len(body) > _PIECE_BYTES) and self._is_full(turn.token_id):
                raise Unavailable(BUSY)
            weight = len(body) * (_STREAM_WEIGHT if is_stream else 1)
            self._held_bytes += Counter({turn.token_id: weight - held})
            held = weight
            if response_start:  # The answer is built. A slow client must not keep the turn.
                turn.end()
                await send(response_start)
                response_start = None
            # Sent whole, the body would lie in the connection's buffer after the request, where nothing counts it.
            start = 0
            while len(body) - start > _PIECE_BYTES:
                await send({**message, "body": body[start : start + _PIECE_BYTES], "more_body": True})
                start += _PIECE_BYTES
            await send({**message, "body": body[start:]} if start else message)

        try:
            if scope["path"].startswith("/images/"):  # Their links need no token.
                await wait_for_turn(None)
            await self._app(scope, receive, send_counted)
        finally:
            self._held_bytes -= Counter({turn.token_id: held})
            turn.end()

    def _is_full(self, token_id: str | None) -> bool:
        return self._held_bytes.total() > _MAX_HELD_BYTES or self._held_bytes[token_id] > _MAX_HELD_BYTES // 2
