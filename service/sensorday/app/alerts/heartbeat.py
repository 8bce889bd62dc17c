"""Tells an outside watcher, once a minute, that alerts are being evaluated. It raises the alarm when that stops."""

import logging
from collections.abc import Callable

from sensorday.app.alerts import webhook

log = logging.getLogger(__name__)

_EVERY_SECONDS = 60
_RETRY_SECONDS = 15


class Heartbeat:
    def __init__(self, is_working: Callable[[], bool], seconds: Callable[[], float]) -> None:
        self.url: str | None = None
        """Often a secret, so it is never logged."""
        self.failures = 0
        self._is_working = is_working
        self._seconds = seconds
        self._due = float("-inf")

    async def step(self) -> None:
        if self.url and self._seconds() >= self._due and self._is_working():
            self._due = self._seconds() + _EVERY_SECONDS - 1
            try:
                await webhook.request("GET", self.url)
            except webhook.NotDelivered as error:
                self.failures, self._due = self.failures + 1, self._seconds() + _RETRY_SECONDS
                log.warning("the heartbeat was not taken: %s", error)
