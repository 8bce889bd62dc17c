"""One client's connection: uvicorn's HTTP/1.1 with the limits that it lacks.

A request costs no timer here. `Crowd` looks at every connection once a second instead.
"""

import asyncio
from typing import TYPE_CHECKING, Any, cast

import httptools
from starlette.responses import Response
from uvicorn.protocols.http.flow_control import HIGH_WATER_LIMIT
from uvicorn.protocols.http.httptools_impl import STATUS_LINE, HttpToolsProtocol, RequestResponseCycle

from sensorday.api.errors import problem
from sensorday.api.middleware import ANSWER_AT_ONCE

if TYPE_CHECKING:
    from sensorday.api.crowd import Crowd

# A cellular modem opens the connection some seconds before it sends.
_HEAD_SECONDS = 20
# Longer than the 60 s for which load balancers keep an idle connection, so that they never reuse a closing one.
_KEEP_ALIVE_SECONDS = 75
_MAX_HEAD_BYTES = 64 * 2**10
_LONG_HEAD_BYTES = 4 * 2**10
_MAX_HEADERS = 100
_MAX_PIPELINED = 32
_UNREAD_SECONDS = 30
# Most clients read the answer only once they have sent everything, and closing on unread bytes destroys it.
_LINGER_SECONDS = 20
_LINGER_BYTES = 64 * 2**20

_LONG_HEAD = f"the address and headers are over {_MAX_HEAD_BYTES // 1024} KiB or {_MAX_HEADERS} lines; send fewer"
_OVERLOADED = "the service has too many connections; send the request again"


class _Refusal(Exception):
    """Stops the parser from inside one of its callbacks, with a status and a reason."""


class Connection(HttpToolsProtocol):
    def __init__(self, crowd: "Crowd", **arguments: Any) -> None:
        super().__init__(**arguments)
        self.heard_at = crowd.seconds
        """When the client connected, or last began a request."""
        self._crowd = crowd
        self._has_head_due = True
        self._answered_at: int | None = None
        """Set while the connection is kept alive between requests."""
        self._is_in_body = False
        self._framing_bytes = 0
        """Received since the last end of headers or byte of a body."""
        self._earlier: list[RequestResponseCycle] = []
        """Empty unless the client has ever sent a request before the last was answered."""
        self._keep_alive: bool | None = None
        """What the request asked for, held back while its body is arriving."""
        self._is_deaf = False
        self._close_at: int | None = None
        self._unsent = self._unread_seconds = 0

    @property
    def is_idle(self) -> bool:
        is_answered = self.cycle is None or self.cycle.response_complete
        return is_answered and not self.transport.is_closing() and not self.transport.get_write_buffer_size()

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        if not self._crowd.admit(self):
            self._refuse(503, _OVERLOADED)

    def connection_lost(self, exc: Exception | None) -> None:
        self._crowd.leave(self)
        for cycle in self._earlier:  # uvicorn tells only the last of pipelined requests.
            cycle.disconnected = True
            cycle.message_event.set()
        super().connection_lost(exc)

    def data_received(self, data: bytes) -> None:
        self._framing_bytes += len(data)
        if self._is_deaf:
            if self._framing_bytes > _LINGER_BYTES:
                self.transport.abort()
            return
        if self._answered_at is not None:
            self._answered_at, self._has_head_due, self.heard_at = None, True, self._crowd.seconds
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
            if self._is_in_body and self._keep_alive is None:
                # An answer that comes before the body's end closes the connection, lingering.
                self._keep_alive, self.cycle.keep_alive = self.cycle.keep_alive, False
                self.cycle.transport = cast(asyncio.Transport, _Lingering(self))

    def eof_received(self) -> bool:  # type: ignore[override]
        """Stays open for an answer that is due. A device may close its half, or all, once it has sent."""
        cycle = self.cycle
        if cycle is None or cycle.response_complete or self._is_in_body or self._is_deaf:
            return False
        cycle.keep_alive = False
        return True

    def on_headers_complete(self) -> None:
        if len(self.headers) > _MAX_HEADERS or (
            self._framing_bytes > _MAX_HEAD_BYTES
            and len(self.url) + sum(len(name) + len(value) for name, value in self.headers) > _MAX_HEAD_BYTES
        ):
            raise _Refusal(431, _LONG_HEAD)
        self._framing_bytes = 0
        if self.parser.should_upgrade():
            return
        previous = self.cycle
        if previous is not None and not previous.response_complete:
            self._earlier = [*(cycle for cycle in self._earlier if not cycle.response_complete), previous]
            if len(self._earlier) > _MAX_PIPELINED:
                raise _Refusal(503, _OVERLOADED)
        HttpToolsProtocol.on_headers_complete(self)
        self.scope[ANSWER_AT_ONCE] = self._answer_at_once  # type: ignore[literal-required]
        self._has_head_due, self._is_in_body, self.heard_at = False, True, self._crowd.seconds

    def on_body(self, body: bytes) -> None:
        self._framing_bytes = 0
        cycle = self.cycle
        cycle.body += body
        if len(cycle.body) > HIGH_WATER_LIMIT:
            self.flow.pause_reading()
        cycle.message_event.set()

    def on_message_complete(self) -> None:
        if self._is_in_body:
            cycle, self._is_in_body = self.cycle, False
            if self._keep_alive is not None:
                cycle.keep_alive, self._keep_alive = self._keep_alive and not cycle.response_started, None
            cycle.more_body = False
            cycle.message_event.set()

    def on_response_complete(self) -> None:
        if self.pipeline:
            super().on_response_complete()
        elif not self.transport.is_closing():
            self.flow.resume_reading()
            self._answered_at = self._crowd.seconds

    def resume_writing(self) -> None:
        self._unread_seconds = 0
        super().resume_writing()

    def shutdown(self) -> None:
        self._keep_alive = self._keep_alive and False
        super().shutdown()

    def inspect(self) -> None:
        """Ends the connection if its client has run out of time. Called once a second."""
        unsent, now = self.transport.get_write_buffer_size(), self._crowd.seconds
        self._unread_seconds = self._unread_seconds + 1 if unsent and unsent == self._unsent else 0
        self._unsent = unsent
        if self._unread_seconds >= _UNREAD_SECONDS:
            self.transport.abort()
        elif self._close_at is not None:
            if now > self._close_at:
                self.transport.close()
        elif self._answered_at is not None:
            if now - self._answered_at > _KEEP_ALIVE_SECONDS:
                self.transport.close()
        elif self._has_head_due and now - self.heard_at > _HEAD_SECONDS:
            if self._framing_bytes:
                self._refuse(408, "the headers stopped arriving; end them with an empty line and send them again")
            self.transport.close()
        if self._framing_bytes <= _LONG_HEAD_BYTES or self._is_deaf:
            self._crowd.long_heads.discard(self)

    def close_after_answer(self) -> None:
        """Closes at once if the request has ended. Else drops what still comes, for a while, so the answer is read."""
        if not (self._is_in_body or self._is_deaf):
            self.transport.close()
        elif self._close_at is None and not self.transport.is_closing():
            self._is_deaf, self._close_at = True, self._crowd.seconds + _LINGER_SECONDS
            if self.cycle is not None:
                self.cycle.body = bytearray()
            self.transport.write_eof()
            self.flow.resume_reading()

    def _answer_at_once(self, response: Response) -> bool:
        """Sends a whole answer as one packet, where uvicorn takes two. False if anything is out of the ordinary."""
        cycle = self.cycle
        if self._earlier or cycle.disconnected or not cycle.keep_alive or self.flow.write_paused:
            return False
        self._write(response)
        cycle.response_started = cycle.response_complete = True
        self.on_response_complete()
        return True

    def _write(self, response: Response) -> None:
        headers = [b"%s: %s\r\n" % header for header in (*self.server_state.default_headers, *response.raw_headers)]
        self.transport.write(b"".join([STATUS_LINE[response.status_code], *headers, b"\r\n", response.body]))

    def _check_unfinished_head(self) -> None:
        if self._framing_bytes > _MAX_HEAD_BYTES or (self.headers and len(self.headers) > _MAX_HEADERS):
            self._refuse(431, _LONG_HEAD)
        elif self._framing_bytes > _LONG_HEAD_BYTES and not self._crowd.admit_long_head(self):
            self._refuse(503, _OVERLOADED)

    def _decline_upgrade(self, rest: bytes) -> None:
        """Java and `curl --http2` offer HTTP/2, and the parser then skips the body. It gets the request anew."""
        headers = [b"%s: %s\r\n" % header for header in self.headers if header[0] != b"upgrade"]
        if len(headers) == len(self.headers):
            self._refuse(400, "this is no proxy; send the request to one of the routes that /docs lists")
            return
        line = b"%s %s HTTP/%s\r\n" % (self.parser.get_method(), self.url, self.parser.get_http_version().encode())
        self.parser = httptools.HttpRequestParser(self)
        self.parser.set_dangerous_leniencies(lenient_data_after_close=True)
        self.data_received(b"".join([line, *headers, b"\r\n", rest]))

    def _refuse(self, status: int, detail: str) -> None:
        """Parses no more. Requests that came whole before this one are still answered, and then it is not."""
        cycle, is_broken = self.cycle, self._is_in_body
        self._is_deaf, self._has_head_due = True, False
        self.url, self.headers = b"", []
        if cycle is not None and not cycle.response_complete:
            if not is_broken or cycle.response_started or self.pipeline:
                cycle.keep_alive, cycle.transport = False, cast(asyncio.Transport, _Lingering(self))
                return
            cycle.disconnected = True
            cycle.message_event.set()
        self._write(problem(status, detail, {"Connection": "close"}))
        self._crowd.refused(status)
        self.close_after_answer()


class _Lingering:
    """Stands for the transport in one request, whose end calls `close`."""

    def __init__(self, connection: Connection) -> None:
        self.write = connection.transport.write
        self.is_closing = connection.transport.is_closing
        self.close = connection.close_after_answer
