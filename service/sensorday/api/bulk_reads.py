"""Bounds the memory of large answers: few are built at a time, and few bytes wait for slow clients."""

import asyncio

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sensorday.domain.errors import Unavailable
from sensorday.runtime.time_budget import OutOfTime, current_budget

_BUILT_AT_ONCE = 16
_MAX_HELD_BYTES = 96 * 2**20
_PIECE_BYTES = 256 * 2**10
# A stream also holds the readings that its last chunk was made of.
_STREAM_WEIGHT = 8
_BUSY = "the service is busy with other large answers; send the request again"


def is_bulk_read(scope: Scope) -> bool:
    path: str = scope["path"]
    return path == "/query" or (
        scope["method"] == "GET"
        and (path.endswith(("/readings", "/series", "/v1/devices", "/v1/reports")) or path.startswith("/images/"))
        and not path.endswith("/thumbnail")  # These are small, and wait in a queue of their own.
    )


class BulkReads:
    def __init__(self, app: ASGIApp) -> None:
        self._app = app
        self._slots = asyncio.Semaphore(_BUILT_AT_ONCE)
        self._held_bytes = 0

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._acquire_slot()
        has_slot, held = True, 0
        response_start: Message = {}

        async def send_counted(message: Message) -> None:
            nonlocal has_slot, held, response_start
            if message["type"] == "http.response.start":
                response_start = message  # Kept back until the size of the answer is known.
                return
            body, is_stream = message.get("body", b""), message.get("more_body")
            if has_slot and self._held_bytes > _MAX_HELD_BYTES and (is_stream or len(body) > _PIECE_BYTES):
                raise Unavailable(_BUSY)
            weight = len(body) * (_STREAM_WEIGHT if is_stream else 1)
            self._held_bytes += weight - held
            held = weight
            if has_slot:  # The answer is built. A slow client must not keep the slot.
                has_slot = False
                self._slots.release()
                await send(response_start)
            # Sent whole, the body would lie in the connection's buffer after the request, where nothing counts it.
            start = 0
            while len(body) - start > _PIECE_BYTES:
                await send({**message, "body": body[start : start + _PIECE_BYTES], "more_body": True})
                start += _PIECE_BYTES
            await send({**message, "body": body[start:]} if start else message)

        try:
            await self._app(scope, receive, send_counted)
        finally:
            self._held_bytes -= held
            if has_slot:
                self._slots.release()

    async def _acquire_slot(self) -> None:
        try:
            with current_budget():
                await self._slots.acquire()
        except OutOfTime:
            raise Unavailable(_BUSY) from None
