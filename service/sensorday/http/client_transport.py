"""The transport that uvicorn writes its answers to."""

import asyncio
from typing import Any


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
