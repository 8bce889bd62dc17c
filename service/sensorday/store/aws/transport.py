"""The SDK's HTTP session, changed to give up on a call that stalls and to wait for one that is merely slow."""

import socket
from collections.abc import AsyncIterable, AsyncIterator
from contextlib import suppress
from dataclasses import dataclass
from inspect import isawaitable
from io import BytesIO
from time import monotonic
from typing import Any

from aiobotocore.awsrequest import AioAWSResponse
from aiobotocore.httpsession import AIOHTTPSession

from sensorday.core.time_budget import OutOfTime, TimeBudget, current_budget
from sensorday.store.ports import transfer_seconds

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
