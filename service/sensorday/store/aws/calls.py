"""One call to DynamoDB or S3: its retries, and its errors in the service's own terms.

The SDK's HTTP session is changed to give up on a call that stalls, and to wait for one that is merely slow.
"""

import asyncio
import logging
import random
import socket
from collections.abc import AsyncIterable, AsyncIterator, Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass
from inspect import isawaitable
from io import BytesIO
from time import monotonic
from typing import Any, TypeVar

import aiohttp
from aiobotocore.awsrequest import AioAWSResponse
from aiobotocore.httpsession import AIOHTTPSession
from botocore.exceptions import BotoCoreError, ClientError, NoCredentialsError
from botocore.parsers import ResponseParserError
from cachetools import TTLCache

from sensorday.core.errors import Unavailable
from sensorday.core.time_budget import OutOfTime, TimeBudget, current_budget, request_budget
from sensorday.store.ports import TableStats, transfer_seconds

T = TypeVar("T")

log = logging.getLogger(__name__)

_TRANSIENT_CODES = frozenset(
    {
        "ProvisionedThroughputExceededException",
        "ThrottlingException",
        "RequestLimitExceeded",
        "LimitExceededException",
        "Throttling",
        "TransactionConflictException",
        "ReplicatedWriteConflictException",
        "RequestTimeout",
        "RequestTimeoutException",
        "SlowDown",
        "OperationAborted",
        "ConditionalRequestConflict",
        # An upload that was damaged on its way.
        "BadDigest",
        "IncompleteBody",
        "XAmzContentSHA256Mismatch",
    }
)
# RuntimeError is the SDK's word for credentials that are still expired after a refresh.
_TRANSIENT_ERRORS = (TimeoutError, BotoCoreError, ResponseParserError, aiohttp.ClientError, OSError, RuntimeError)
_REMEDIES = {
    code: remedy
    for remedy, codes in {
        "check this machine's clock and the AWS credentials": (
            "RequestTimeTooSkewed",
            "InvalidSignatureException",
            "SignatureDoesNotMatch",
        ),
        "renew the service's AWS credentials": (
            "ExpiredToken",
            "ExpiredTokenException",
            "InvalidAccessKeyId",
            "NoCredentials",
            "UnrecognizedClientException",
        ),
        "run `sensorday init`": ("ResourceNotFoundException", "NoSuchBucket"),
        "it found the call invalid, and the service's log has its reason": ("ValidationException",),
    }.items()
    for code in codes
}
# Answers that callers ask for, and not faults.
_EXPECTED_CODES = frozenset({"ConditionalCheckFailedException", "404", "NoSuchKey", "NotFound"})
# An outage fails every call in the same way, and one line a minute says as much as thousands.
_logged_lately: TTLCache[tuple[str, str, str], bool] = TTLCache(maxsize=256, ttl=60)


class Refused(Unavailable):
    """AWS answered with an error that trying again at once will not cure."""

    def __init__(self, service: str, code: str) -> None:
        remedy = _REMEDIES.get(code, "check the service's permissions and resources; its log has AWS's own words")
        super().__init__(f"{service} refused the request ({code}); {remedy}")
        self.code = code


class DamagedAnswer(Exception):
    """An answer that failed its checksum or could not be read."""


def backoff_seconds(attempt: int) -> float:
    return random.uniform(0.5, 1) * min(0.02 * 2.0 ** min(attempt, 8), 0.5)


async def call(service: str, send: Callable[[], Awaitable[T]], stats: TableStats, *, retry: bool = True) -> T:
    """Sends until it works, the answer is final (`Refused`), or the time budget is spent (`Unavailable`)."""
    # A call that is not retried is a batch of several requests' writes, so no one request's budget limits it.
    budget = current_budget() if retry else TimeBudget()
    token = request_budget.set(budget)  # The transport gives time back to it.
    cause, attempt = "no answer", 0
    try:
        with suppress(OutOfTime), budget:
            while True:
                try:
                    return await send()
                except (ClientError, DamagedAnswer, *_TRANSIENT_ERRORS) as error:
                    cause = _transient_cause(service, error)
                if not retry:
                    break
                stats.retries += 1
                await asyncio.sleep(backoff_seconds(attempt))
                attempt += 1
    finally:
        request_budget.reset(token)
    raise Unavailable(f"{service} is slow, down or throttled ({cause}); send the request again")


def _transient_cause(service: str, error: Exception) -> str:
    """The error's code or type. Raises `Refused` unless trying again may help."""
    if isinstance(error, NoCredentialsError):
        raise Refused(service, "NoCredentials") from None
    if not isinstance(error, ClientError):
        _log_fault(service, type(error).__name__, str(error))
        return type(error).__name__
    code: str = error.response.get("Error", {}).get("Code") or "no error code"
    if code not in _EXPECTED_CODES:
        _log_fault(service, code, str(error), error.response.get("ResponseMetadata", {}).get("RequestId"))
    status = error.response.get("ResponseMetadata", {}).get("HTTPStatusCode", 500)
    if status < 500 and status not in (408, 429) and code not in _TRANSIENT_CODES:
        raise Refused(service, code) from error
    return code


def _log_fault(service: str, code: str, text: str, aws_request_id: str | None = None) -> None:
    """AWS's text names accounts, roles and tables, so it goes to the log and never to the client."""
    # The complaint about a wrong signature goes on to quote the signed headers, the session token among them.
    text = text.partition("\n")[0][:1000]
    # S3's addresses differ for each picture.
    if (key := (service, code, text.partition("://")[0])) not in _logged_lately:
        _logged_lately[key] = True
        log.warning("%s failed (%s): %s", service, code, text, extra={"fields": {"awsRequestId": aws_request_id}})


# Short enough for a second attempt to finish within the request's time budget.
_STALL_SECONDS = 2.0
CHUNK_BYTES = 16 * 2**10
"""A transfer has stalled when it takes `_STALL_SECONDS` for this much, which is 65 kbit/s."""


class Transfer:
    """Inside `with`, raises `TimeoutError` on a stall. Time in which bytes move is given back to the time budget."""

    def __init__(self) -> None:
        self._budget = current_budget()
        self._stall = TimeBudget(_STALL_SECONDS)
        self._bytes = 0
        self._chunk_began = monotonic()

    def __enter__(self) -> "Transfer":
        self._stall.__enter__()
        return self

    def __exit__(self, kind: type[BaseException] | None, error: object, trace: object) -> None:
        try:
            self._stall.__exit__(kind, error, trace)
        except OutOfTime:
            raise TimeoutError from None

    async def download(self, chunks: AsyncIterable[bytes]) -> bytes:
        self._chunk_began = monotonic()  # The wait for the answer to begin is not given back.
        self._stall.extend(_STALL_SECONDS)
        received = []
        async for chunk in chunks:
            received.append(chunk)
            self._count(len(chunk))
        return b"".join(received)

    async def upload(self, file: Any) -> AsyncIterator[bytes]:
        size = 0
        # Over TLS the SDK wraps a file in one that appends a checksum, and whose `read` is a coroutine.
        while chunk := (await read if isawaitable(read := file.read(CHUNK_BYTES)) else read):
            yield chunk
            size += len(chunk)
            self._count(len(chunk))
        # A proxy on the way may still have all of it to pass on.
        self._stall.extend(_STALL_SECONDS + transfer_seconds(size))

    def _count(self, size: int) -> None:
        self._bytes += size
        if self._bytes >= CHUNK_BYTES:
            now = monotonic()
            self._stall.extend(_STALL_SECONDS)
            self._budget.refund(now - self._chunk_began)
            self._bytes, self._chunk_began = 0, now


@dataclass(frozen=True, slots=True)
class _Downloaded:
    body: bytes

    async def read(self) -> bytes:
        return self.body


class StallTimeoutSession(AIOHTTPSession):  # type: ignore[misc]
    def __init__(self, *, connector_args: dict[str, Any], **options: Any) -> None:
        super().__init__(connector_args=connector_args | {"socket_factory": _new_socket}, **options)

    async def send(self, request: Any) -> Any:
        """The caller of an operation that streams its answer reads that with a `Transfer` of its own."""
        is_streamed, request.stream_output = request.stream_output, True
        with Transfer() as transfer:
            if hasattr(request.body, "read"):
                request.body = transfer.upload(request.body)
            elif len(request.body or b"") > CHUNK_BYTES:
                request.body = transfer.upload(BytesIO(request.body))
            response = await super().send(request)
            if is_streamed and response.status_code < 300:
                return response
            async with response.raw:
                body = await transfer.download(response.raw.content.iter_any())
        return AioAWSResponse(response.url, response.status_code, response.headers, _Downloaded(body))


def _new_socket(address: tuple[Any, ...]) -> socket.socket:
    """The kernel would take megabytes of an upload at once, and their slow way out would then look like a stall."""
    created = socket.socket(*address[:3])
    with suppress(AttributeError, OSError):
        created.setsockopt(socket.IPPROTO_TCP, socket.TCP_NOTSENT_LOWAT, CHUNK_BYTES)
    return created
