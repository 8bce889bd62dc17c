"""Refreshes temporary credentials in a task of their own.

The SDK refreshes inside whichever call finds them near their end. That call is cancelled when its request runs out of
time, so a refresh that takes longer than a request may would start again for ever.
"""

import asyncio
import logging
from time import monotonic
from typing import Any

log = logging.getLogger(__name__)

_REFRESH_SECONDS = 120
# For this long after a refresh has begun, calls wait for it even though the old credentials still work.
_WAIT_SECONDS = 1
_EXPIRY_MARGIN_SECONDS = 30


class BackgroundRefresh:
    """Replaces the two methods by which the SDK's clients read credentials. Make it before any client."""

    def __init__(self, credentials: Any, frozen: Any) -> None:
        self._credentials = credentials
        self._frozen = frozen
        self._sdk_get = credentials.get_frozen_credentials
        self._task: asyncio.Task[Exception | None] | None = None
        self._started = 0.0
        credentials.get_frozen_credentials, credentials.get_account_id = self._get, self._get_account_id

    async def close(self) -> None:
        if self._task:
            self._task.cancel()
            await asyncio.wait([self._task])

    async def _get(self) -> Any:
        if not self._credentials.refresh_needed():
            return await self._sdk_get()
        if self._task is None or self._task.done():
            self._task, self._started = asyncio.create_task(self._refresh()), monotonic()
        task = self._task
        if not self._credentials.refresh_needed(_EXPIRY_MARGIN_SECONDS):
            await asyncio.wait([task], timeout=max(0, self._started + _WAIT_SECONDS - monotonic()))
        elif error := await asyncio.shield(task):
            raise error
        return self._frozen

    async def _get_account_id(self) -> Any:
        """DynamoDB's address depends on the account."""
        return (await self._get()).account_id

    async def _refresh(self) -> Exception | None:
        try:
            async with asyncio.timeout(_REFRESH_SECONDS):
                self._frozen = await self._sdk_get()
        except Exception as error:
            log.warning("the AWS credentials could not be refreshed: %s", str(error) or type(error).__name__)
            return error
        return None
