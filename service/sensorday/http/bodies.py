"""Reading a request's body within the limits of size, time and the service's memory."""

import gzip
import zlib
from contextlib import nullcontext
from time import monotonic

from starlette.requests import ClientDisconnect, Request
from starlette.types import Scope

from sensorday.core.errors import Invalid, TooLarge, Unavailable, shown
from sensorday.core.limits import MAX_BODY_BYTES, BoundedReads
from sensorday.core.time_budget import OutOfTime, TimeBudget
from sensorday.http.errors import Stalled

OVERLOADED = "the service is overloaded; send the request again"
BODY_HAS_ARRIVED = "sensorday.body_has_arrived"
"""In the scope once the server holds the end of the body, so that reading it needs no time limit.

Its value is the part that the application has not received yet.
"""

_STALL_SECONDS = 10
# Below this rate, after the first _STALL_SECONDS, a client counts as stalled. A 2G modem is several times faster.
_MIN_BYTES_PER_SECOND = 500

_NO_LIMIT = nullcontext()

_CHARGED = "sensorday.charged"
_BUDGET_BYTES = 176 * 2**20
# Kept for small requests, so that backfills cannot crowd out live readings.
_RESERVE_BYTES = 32 * 2**20
_SMALL_BYTES = 16 * 2**10
_INFLATE_STEP_BYTES = 2**20
# The largest body takes a few thousand. Padding is read a byte at a time.
_MAX_GZIP_READS = 30_000


class MemoryBudget:
    """Roughly how much memory the requests in progress may take. Past it, new work is shed with a 503."""

    def __init__(self) -> None:
        self.used = 0

    def charge(self, request: Request, body_bytes: int) -> None:
        """Raises the request's share to what a body of that size takes: itself, a copy, and a decoded slice."""
        charged = request.scope.get(_CHARGED, 0)
        more = 16 * 2**10 + 2 * body_bytes + 12 * min(body_bytes, 2**19) - charged
        if more > 0:
            if self.used + more > _BUDGET_BYTES - (_RESERVE_BYTES if body_bytes > _SMALL_BYTES else 0):
                raise Unavailable(OVERLOADED)
            self.used += more
            request.scope[_CHARGED] = charged + more

    def release(self, scope: Scope) -> None:
        self.used -= scope.get(_CHARGED, 0)


async def read_body(
    request: Request, headers: dict[bytes, bytes], budget: MemoryBudget, limit: int = MAX_BODY_BYTES
) -> bytes:
    """The body with gzip undone. Call it once, and only after the token was checked."""
    declared = headers.get(b"content-length", b"")
    if declared.isdigit() and int(declared) > limit:
        raise _too_large(limit)
    encoding = headers.get(b"content-encoding", b"").strip().lower()
    if encoding not in (b"", b"identity", b"gzip", b"x-gzip"):
        raise Invalid(f"the Content-Encoding {shown(encoding.decode('latin-1'))} is not supported; use gzip or none")
    if (arrived := request.scope.get(BODY_HAS_ARRIVED)) and len(arrived) <= min(limit, _SMALL_BYTES):
        budget.charge(request, len(body := bytes(arrived)))
    else:
        try:
            body = await _receive(request, budget, limit)
        except OutOfTime:
            raise Stalled("the body stopped arriving; check Content-Length and send the request again") from None
    # No JSON, text or picture begins like gzip, so the header is not needed to tell.
    if body.startswith(b"\x1f\x8b"):
        return _inflate(request, body, budget, limit)
    if body and encoding.endswith(b"gzip"):
        raise Invalid("the body is not gzip, though Content-Encoding says so; compress it or drop the header")
    return body


async def _receive(request: Request, budget: MemoryBudget, limit: int) -> bytes:
    started = monotonic()
    received = bytearray()
    with _NO_LIMIT if BODY_HAS_ARRIVED in request.scope else TimeBudget(_STALL_SECONDS) as time_budget:
        while True:
            message = await request.receive()
            if message["type"] != "http.request":
                raise ClientDisconnect
            chunk: bytes = message.get("body", b"")
            if len(received) + len(chunk) > limit:
                raise _too_large(limit)
            budget.charge(request, len(received) + len(chunk))
            if not message.get("more_body"):
                return b"".join((received, chunk)) if received else chunk
            received += chunk
            if time_budget:
                behind_seconds = max(0, monotonic() - started - len(received) / _MIN_BYTES_PER_SECOND)
                time_budget.extend(_STALL_SECONDS - behind_seconds)


def _inflate(request: Request, packed: bytes, budget: MemoryBudget, limit: int) -> bytes:
    plain = bytearray()
    try:
        with gzip.open(BoundedReads(packed, _MAX_GZIP_READS)) as file:
            while step := file.read(_INFLATE_STEP_BYTES):
                plain += step
                if len(plain) > limit:
                    raise _too_large(limit)
                budget.charge(request, len(plain))
    except (OSError, EOFError, OverflowError, zlib.error):
        raise Invalid("the gzip body is damaged or cut off; send it again") from None
    return bytes(plain)


def _too_large(limit: int) -> TooLarge:
    return TooLarge(
        f"the body is over {limit / 2**20:g} MiB, counted after gzip is undone; send it in smaller requests"
    )
