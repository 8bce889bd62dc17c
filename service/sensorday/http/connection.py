"""Clients' connections: uvicorn's HTTP/1.1 protocol, with what it lacks for devices on the open internet.

uvicorn has no limit on the size of headers, the time that they take, or an answer that is not read. It drops a request
whose sender closes its half of the connection, the body of one that offers HTTP/2, and an answer that is sent before
the body has ended. tests/reliability/test_connections.py shows each of these on the stock protocol.

A request costs no timer here: `ConnectionLimits` calls `check_timeouts` once a second.
"""

import asyncio
import sys
from contextlib import suppress
from http import HTTPStatus
from operator import attrgetter
from typing import Any, cast

import httptools
from starlette.responses import Response
from starlette.types import Send
from uvicorn.protocols.http.httptools_impl import HttpToolsProtocol

from sensorday.http.bodies import BODY_HAS_ARRIVED
from sensorday.http.errors import problem
from sensorday.http.middleware import EVENTS_PATH, SEND_WHOLE
from sensorday.http.monitoring import Monitor

# A cellular modem opens the connection some seconds before it sends.
_HEAD_SECONDS = 20
# Longer than the 60 s for which load balancers keep an idle connection, so that they never reuse a closing one.
_KEEP_ALIVE_SECONDS = 75
_MAX_HEAD_BYTES = 64 * 2**10
_LONG_HEAD_BYTES = 4 * 2**10
_MAX_HEADERS = 100
_MAX_PIPELINED = 32
_UNREAD_SECONDS = 30
# The rest of a refused body is discarded for this long, or this much, so that the client can read the answer.
_LINGER_SECONDS = 20
_LINGER_BYTES = 64 * 2**20
_MAX_CONNECTIONS = 10_000
# For the store's files and connections.
_SPARE_FILES = 256
_MAX_LONG_HEADS = 256

_STATUS_LINES = {status.value: f"HTTP/1.1 {status.value} {status.phrase}\r\n".encode() for status in HTTPStatus}
_LONG_HEAD = f"the address and headers are over {_MAX_HEAD_BYTES // 1024} KiB or {_MAX_HEADERS} lines; send fewer"
_OVERLOADED = "the service has too many connections; send the request again"


class _Refusal(Exception):
    """Stops the parser from inside one of its callbacks, with a status and a reason."""


class ClientConnection(HttpToolsProtocol):
    def __init__(self, limits: "ConnectionLimits", **arguments: Any) -> None:
        super().__init__(**arguments)
        self.active_at = limits.seconds
        """When the client connected, or last began a request."""
        self._limits = limits
        self._awaits_head = True
        self._answered_at: int | None = None
        """Set while the connection is kept alive between requests."""
        self._framing_bytes = 0
        """Received since the last end of headers or byte of a body."""
        self._keep_alive: bool | None = None
        """What the request asked for, held back while its body is arriving."""
        self._sent_bytes = self._unread_seconds = self._linger_seconds = 0

    @property
    def is_idle(self) -> bool:
        return not (self._owes_answer or self.socket.is_closing() or self.socket.get_write_buffer_size())

    @property
    def _owes_answer(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        self.socket = ClientTransport(transport)
        super().connection_made(cast(asyncio.Transport, self.socket))
        if not self._limits.admit(self):
            self._refuse(503, _OVERLOADED)

    def connection_lost(self, exc: Exception | None) -> None:
        self._limits.remove(self)
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._framing_bytes += len(data)
        if self.socket.is_discarding:
            if self._framing_bytes > _LINGER_BYTES:
                self.socket.abort()
            return
        if self._answered_at is not None:
            self._answered_at, self._awaits_head, self.active_at = None, True, self._limits.seconds
        try:
            self.parser.feed_data(data)
        except httptools.HttpParserUpgrade as upgrade:
            self._decline_upgrade(data[upgrade.args[0] :])
        except httptools.HttpParserError as error:
            refusal = error.__context__
            malformed = (400, "the request is not valid HTTP/1.1; check its line ends, and use http:// for this port")
            self._refuse(*(refusal.args if isinstance(refusal, _Refusal) else malformed))
        else:
            if self._framing_bytes:
                self._check_unfinished_head()
            if self.socket.is_in_body and self._keep_alive is None:
                # An answer that comes before the body's end closes the connection.
                self._keep_alive, self.cycle.keep_alive = self.cycle.keep_alive, False

    def eof_received(self) -> bool:  # type: ignore[override]
        """Stays open for an answer that is due. A device may close its half, or all, once it has sent."""
        if not self._owes_answer or self.socket.is_in_body or self.socket.is_discarding:
            return False
        if self.cycle.scope["path"] == EVENTS_PATH:  # Its reader has left.
            return False
        self.cycle.keep_alive = False
        return True

    def on_headers_complete(self) -> None:
        if len(self.headers) > _MAX_HEADERS or (
            self._framing_bytes > _MAX_HEAD_BYTES
            and len(self.url) + sum(len(name) + len(value) for name, value in self.headers) > _MAX_HEAD_BYTES
        ):
            raise _Refusal(431, _LONG_HEAD)
        if len(self.pipeline) >= _MAX_PIPELINED:
            raise _Refusal(503, _OVERLOADED)
        self._framing_bytes = 0
        if not self.parser.should_upgrade():
            HttpToolsProtocol.on_headers_complete(self)
            self.scope[SEND_WHOLE] = self._send_whole  # type: ignore[literal-required]
            self._awaits_head, self.socket.is_in_body, self.active_at = False, True, self._limits.seconds

    def on_body(self, body: bytes) -> None:
        self._framing_bytes = 0
        HttpToolsProtocol.on_body(self, body)

    def on_message_complete(self) -> None:
        if self.socket.is_in_body:
            self.socket.is_in_body = False
            if self._keep_alive is not None:
                self.cycle.keep_alive, self._keep_alive = self._keep_alive and not self.cycle.response_started, None
            self.scope[BODY_HAS_ARRIVED] = self.cycle.body  # type: ignore[literal-required]
            HttpToolsProtocol.on_message_complete(self)

    def on_response_complete(self) -> None:
        if self.pipeline:
            super().on_response_complete()
        else:
            self.flow.resume_reading()
            self._answered_at = self._limits.seconds

    def shutdown(self) -> None:
        if self._owes_answer:
            self.cycle.keep_alive, self._keep_alive = False, self._keep_alive and False
        else:
            self.socket.close_now()

    def check_timeouts(self) -> None:
        """Ends the connection if its client has run out of time. Called once a second."""
        socket, now = self.socket, self._limits.seconds
        sent_before, self._sent_bytes = self._sent_bytes, socket.sent_bytes
        is_unread = self._sent_bytes == sent_before and socket.get_write_buffer_size()
        self._unread_seconds = self._unread_seconds + 1 if is_unread else 0
        if self._unread_seconds >= _UNREAD_SECONDS:
            socket.abort()
        elif socket.is_lingering:
            self._linger_seconds += 1
            if self._linger_seconds > _LINGER_SECONDS:
                socket.close_now()
        elif self._answered_at is not None:
            if now - self._answered_at > _KEEP_ALIVE_SECONDS:
                socket.close_now()
        elif self._awaits_head and now - self.active_at > _HEAD_SECONDS:
            if self._framing_bytes:
                self._refuse(408, "the headers stopped arriving; end them with an empty line and send them again")
            socket.close_now()
        if self._framing_bytes <= _LONG_HEAD_BYTES or socket.is_discarding:
            self._limits.long_heads.discard(self)

    def _send_whole(self, response: Response, send: Send) -> bool:
        """Sends a response as one packet, where uvicorn takes two and a seventh more time for a posted reading.

        False if it must go through `send`, as when a middleware has wrapped that or a later request has begun.
        """
        cycle = self.cycle
        if send != cycle.send or cycle.disconnected or not cycle.keep_alive or self.flow.write_paused:
            return False
        self.socket.write_soon(self._encode(response), self.loop)
        cycle.response_started = cycle.response_complete = True
        self.on_response_complete()
        return True

    def _encode(self, response: Response) -> bytes:
        headers = b"\r\n".join(map(b": ".join, self.server_state.default_headers + response.raw_headers))
        return b"".join((_STATUS_LINES[response.status_code], headers, b"\r\n\r\n", response.body))

    def _check_unfinished_head(self) -> None:
        if self._framing_bytes > _MAX_HEAD_BYTES or (self.headers and len(self.headers) > _MAX_HEADERS):
            self._refuse(431, _LONG_HEAD)
        elif self._framing_bytes > _LONG_HEAD_BYTES and not self._limits.admit_long_head(self):
            self._refuse(503, _OVERLOADED)

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java and `curl --http2` offer HTTP/2, and the parser then skips the body. A new one reads it without that."""
        headers = [b"%s: %s\r\n" % header for header in self.headers if header[0] != b"upgrade"]
        if len(headers) == len(self.headers):
            self._refuse(400, "this is no proxy; send the request to one of the routes that /docs lists")
            return
        line = b"%s %s HTTP/%s\r\n" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
        self.data_received(b"".join([line, *headers, b"\r\n", rest]))

    def _refuse(self, status: int, detail: str) -> None:
        """Parses no more. If earlier requests still wait for their answers, they get them and this one gets none."""
        self.socket.is_discarding, self._awaits_head = True, False
        self.url, self.headers = b"", []
        if self._owes_answer:
            if not self.socket.is_in_body or self.cycle.response_started or self.pipeline:
                self.cycle.keep_alive = False
                return
            self.cycle.disconnected = True
            self.cycle.message_event.set()
        self.socket.write(self._encode(problem(status, detail, {"Connection": "close"})))
        self._limits.count_refusal(status)
        self.socket.close()


class ClientTransport:
    """Wraps a client's socket, to count what is sent and to close without destroying an answer."""

    def __init__(self, transport: asyncio.Transport) -> None:
        self.is_in_body = False
        """A request's body has begun and not ended."""
        self.is_discarding = False
        """What the client sends is no longer parsed."""
        self.is_lingering = False
        """Our half is closed, and the client's is left open until it has read the answer."""
        self.is_closing = transport.is_closing
        self._transport = transport
        self._written_bytes = 0
        self._held = b""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._transport, name)

    @property
    def sent_bytes(self) -> int:
        return self._written_bytes - self._transport.get_write_buffer_size()

    def write(self, data: bytes) -> None:
        data, self._held = self._held + data, b""
        # Of pipelined requests, uvicorn tells only the last that the client has left.
        if data and not self.is_lingering and not self.is_closing():
            self._written_bytes += len(data)
            self._transport.write(data)

    def write_soon(self, data: bytes, loop: asyncio.AbstractEventLoop) -> None:
        """One commit answers many requests. Their system calls cost less in a row than each amid its request's work."""
        self._held += data
        loop.call_soon(self.write, b"")

    def resume_reading(self) -> None:
        if not self.is_closing():
            self._transport.resume_reading()

    def close(self) -> None:
        """Most clients read the answer only once they have sent everything, and closing on unread bytes destroys it."""
        self.write(b"")
        if not (self.is_in_body or self.is_discarding):
            self._transport.close()
        elif not self.is_lingering and not self.is_closing():
            self.is_discarding = self.is_lingering = True
            self._transport.write_eof()
            self._transport.resume_reading()

    def close_now(self) -> None:
        """Without lingering. What was written is still sent."""
        self.write(b"")
        self._transport.close()


class ConnectionLimits:
    """All open connections: how many there may be, and the clock that times them out."""

    def __init__(self, monitor: Monitor) -> None:
        self.seconds = 0
        """A coarse clock. It stands still while the process does, so clients are not blamed for a stall of ours."""
        self.long_heads: set[ClientConnection] = set()
        """The connections whose unfinished headers are long."""
        self._monitor = monitor
        self._limit = connection_limit()
        self._admitted: set[ClientConnection] = set()
        self._refused: set[ClientConnection] = set()
        self._searched_at = -1
        """When a search last found too few idle connections. It is not repeated in that second."""
        asyncio.get_running_loop().call_later(1, self._tick)

    def admit(self, connection: ClientConnection) -> bool:
        """Makes room, if need be, by closing the connections that have been idle longest."""
        if len(self._admitted) >= self._limit and self._searched_at != self.seconds:
            idle = sorted((one for one in self._admitted if one.is_idle), key=attrgetter("active_at"))
            wanted = max(1, self._limit // 10)
            if len(idle) < wanted:
                self._searched_at = self.seconds
            for one in idle[:wanted]:
                one.socket.close_now()
                self._admitted.remove(one)
        if len(self._admitted) < self._limit:
            self._admitted.add(connection)
            return True
        if len(self._refused) >= _SPARE_FILES // 4:
            self._refused.pop().socket.abort()
        self._refused.add(connection)
        return False

    def admit_long_head(self, connection: ClientConnection) -> bool:
        """Headers are held until they end, and need no token, so only so many long ones may be under way."""
        if len(self.long_heads) < _MAX_LONG_HEADS:
            self.long_heads.add(connection)
        return connection in self.long_heads

    def remove(self, connection: ClientConnection) -> None:
        for members in (self._admitted, self._refused, self.long_heads):
            members.discard(connection)

    def count_refusal(self, status: int) -> None:
        self._monitor.observe("other", "other", status, 0)

    def _tick(self) -> None:
        asyncio.get_running_loop().call_later(1, self._tick)
        self.seconds += 1
        self._monitor.connections = len(self._admitted)
        for connection in (*self._admitted, *self._refused):
            connection.check_timeouts()


def connection_limit() -> int:
    """Raises the process's limit of open files, often 1,024, as far as it may and needs to."""
    if sys.platform == "win32":
        return 500  # What select() can watch.
    import resource

    wanted = _MAX_CONNECTIONS + _SPARE_FILES
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (min(wanted, hard) if hard >= 0 else wanted, hard))
        files = resource.getrlimit(resource.RLIMIT_NOFILE)[0]
        return max(files - _SPARE_FILES, files // 4)
    return _MAX_CONNECTIONS
