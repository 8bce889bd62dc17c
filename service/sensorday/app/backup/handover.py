"""A restore beside a running service on the embedded store, where only the service may write.

The command leaves each batch as a file in the data folder, and the service loads it and leaves an answer. That needs
the same access as a restore without a service, and no token or network, so it also works from another container.
"""

import asyncio
import secrets
from collections.abc import Callable, Iterable
from contextlib import suppress
from pathlib import Path
from time import monotonic, time

import msgspec

from sensorday.app.application import Application
from sensorday.app.backup.file import Header
from sensorday.app.backup.finish import finish_restore
from sensorday.app.backup.load import Loader, Outcome, batches
from sensorday.app.backup.records import Record
from sensorday.domain.errors import SensordayError, Unavailable

FOLDER = "restoring"

_POLL_SECONDS = 0.005
_EAGER_SECONDS = 2.0
_LOOK_FOR_SERVICE_SECONDS = 1.0
_ABANDONED_SECONDS = 3600


class _Request(msgspec.Struct):
    records: list[Record]
    replace_settings: bool = False
    finished: Header | None = None
    """The backup, once all of it has been restored."""


class _Answer(msgspec.Struct):
    outcome: Outcome | None = None
    error: str | None = None


class Handover:
    """The command's side. It stands in for `Loader`."""

    def __init__(self, data_dir: Path, is_served: Callable[[], bool], *, replace_settings: bool) -> None:
        self._folder = data_dir / FOLDER
        self._is_served = is_served
        self._replace_settings = replace_settings

    async def load(self, records: Iterable[Record]) -> Outcome:
        outcome = Outcome()
        for batch in batches(records):
            outcome.add(await self._send(_Request(batch, self._replace_settings)))
        return outcome

    async def note_restored(self, header: Header) -> None:
        await self._send(_Request([], finished=header))

    async def _send(self, request: _Request) -> Outcome:
        path = self._folder / f"{secrets.token_hex(8)}.request"
        answer_path, looked = path.with_suffix(".answer"), monotonic()
        try:
            self._folder.mkdir(0o700, exist_ok=True)
            _write(path, request)
            while not answer_path.exists():
                await asyncio.sleep(_POLL_SECONDS)
                if monotonic() - looked > _LOOK_FOR_SERVICE_SECONDS:
                    looked = monotonic()
                    if not self._is_served():
                        raise Unavailable("the service has stopped; run the command again")
                    if not path.exists() and not answer_path.exists():
                        raise Unavailable("the service could not answer; check the disk, then run the command again")
            answer = msgspec.json.decode(answer_path.read_bytes(), type=_Answer)
        except OSError as error:
            raise Unavailable(f"cannot write in {self._folder} ({error.strerror}); check the disk") from None
        finally:
            for leftover in (path, path.with_suffix(".part"), answer_path):
                leftover.unlink(missing_ok=True)
        if answer.outcome is None:
            raise Unavailable(answer.error)
        return answer.outcome


class HandoverReceiver:
    """The service's side, a job."""

    def __init__(self, app: Application, data_dir: Path) -> None:
        self._app = app
        self._folder = data_dir / FOLDER
        self._eager_until = 0.0

    async def step(self) -> bool:
        for path in await asyncio.to_thread(self._requests):
            try:
                answer = await self._answer(await asyncio.to_thread(path.read_bytes))
                await asyncio.to_thread(_write, path.with_suffix(".answer"), answer)
            finally:
                await asyncio.to_thread(path.unlink, missing_ok=True)
            self._eager_until = monotonic() + _EAGER_SECONDS
        if is_eager := monotonic() < self._eager_until:
            await asyncio.sleep(_POLL_SECONDS)
        return is_eager

    async def _answer(self, data: bytes) -> _Answer:
        try:
            request = msgspec.json.decode(data, type=_Request)
            for record in request.records:
                record.check()
            outcome = await Loader(self._app, replace_settings=request.replace_settings).load(request.records)
            if request.finished:
                await finish_restore(self._app, request.finished)
        except msgspec.DecodeError:
            return _Answer(error="the service is of another release than this command; restart it, or stop it")
        except SensordayError as error:
            return _Answer(error=str(error))
        return _Answer(outcome)

    def _requests(self) -> list[Path]:
        """Also clears away what a killed command has left."""
        found = []
        with suppress(FileNotFoundError):
            for path in self._folder.iterdir():
                if time() - path.stat().st_mtime > _ABANDONED_SECONDS:
                    path.unlink()
                elif path.suffix == ".request":
                    found.append(path)
        return found


def _write(path: Path, message: msgspec.Struct) -> None:
    """Whole or not at all. It is not synced, so it seldom reaches the disk."""
    path.with_suffix(".part").write_bytes(msgspec.json.encode(message))
    path.with_suffix(".part").replace(path)
