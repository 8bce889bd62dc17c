"""Bounds the memory of large answers: few are built at a time, and few bytes wait for slow clients."""

from collections import Counter

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from sensorday.core.errors import Unavailable
from sensorday.core.turns import BUSY, FairSlots, ReadTurn, current_turn, wait_for_turn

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
