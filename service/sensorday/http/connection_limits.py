"""All open connections: how many there may be, and the clock that times them out."""

import asyncio
import sys
from contextlib import suppress
from operator import attrgetter
from typing import Protocol

from sensorday.http.client_transport import ClientTransport
from sensorday.http.monitoring import Monitor

_MAX_CONNECTIONS = 10_000
# For the store's files and connections.
_SPARE_FILES = 256
_MAX_LONG_HEADS = 256


class Connection(Protocol):
    socket: ClientTransport
    active_at: int

    @property
    def is_idle(self) -> bool: ...

    def check_timeouts(self) -> None: ...


class ConnectionLimits:
    def __init__(self, monitor: Monitor) -> None:
        self.seconds = 0
        """A coarse clock. It stands still while the process does, so clients are not blamed for a stall of ours."""
        self.long_heads: set[Connection] = set()
        """The connections whose unfinished headers are long."""
        self._monitor = monitor
        self._limit = _connection_limit()
        self._admitted: set[Connection] = set()
        self._refused: set[Connection] = set()
        self._searched_at = -1
        """When a search last found too few idle connections. It is not repeated in that second."""
        asyncio.get_running_loop().call_later(1, self._tick)

    def admit(self, connection: Connection) -> bool:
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

    def admit_long_head(self, connection: Connection) -> bool:
        """Headers are held until they end, and need no token, so only so many long ones may be under way."""
        if len(self.long_heads) < _MAX_LONG_HEADS:
            self.long_heads.add(connection)
        return connection in self.long_heads

    def remove(self, connection: Connection) -> None:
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


def _connection_limit() -> int:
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
