"""Importing a file that was uploaded whole, as the dashboard does. Nothing is kept between two requests."""

import asyncio
import pickle
import sys
from collections.abc import AsyncIterator, Coroutine
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, TypeVar

from sensorday.app.backup.retry import with_retries
from sensorday.app.imports.service import Imports
from sensorday.app.imports.settings import FileSettings
from sensorday.app.sender import Sender
from sensorday.domain.access import Grant
from sensorday.domain.errors import Invalid, SensordayError, TooLarge, Unavailable
from sensorday.formats.regular_json import read_batch
from sensorday.importer.destination import BatchRemark, BatchVerdict
from sensorday.importer.options import Options
from sensorday.importer.run.plan import Plan
from sensorday.importer.run.upload import Upload
from sensorday.runtime.time_budget import use_budget
from sensorday.storage.engine import ReadingStore

T = TypeVar("T")

_CHECK_SECONDS = 120
_QUEUE_SECONDS = 30
_USE_THE_COMMAND = "import it with the command `sensorday import`"


@dataclass(frozen=True, slots=True)
class ImportProgress:
    import_id: str
    share_done: float
    stored: int
    outcome: list[str] | None = None
    """The closing report, once the import has finished."""
    refused: int = 0


class Uploads:
    def __init__(self, imports: Imports, readings: ReadingStore) -> None:
        self._imports = imports
        self._readings = readings
        self._checking = imports.checking

    @asynccontextmanager
    async def checked(
        self, name: str, content: bytes, options: Options, device_tags: tuple[str, ...]
    ) -> AsyncIterator[Plan | Invalid]:
        """The plan for a file of `options.device`, or what keeps it from being read."""
        assert options.device is not None
        now = await self._imports.settings.current(options.device)
        with TemporaryDirectory(prefix="sensorday-", ignore_cleanup_errors=True) as folder:
            await asyncio.to_thread(Path(folder, "upload").write_bytes, content)
            result = await self._check_apart(folder, pickle.dumps((name, options, device_tags, now)))
            if isinstance(result, SensordayError) and not isinstance(result, Invalid):
                raise result
            yield result

    async def store(self, grant: Grant, name: str, plan: Plan) -> AsyncIterator[ImportProgress]:
        """Gives the import's id before anything is stored, then its progress, and last its outcome."""
        wanted = FileSettings(plan.units, plan.origins, plan.zone, plan.states_zone)
        started, notes = await self._imports.start(grant, name, wanted)
        upload = Upload(plan, _LocalTarget(self._imports, self._readings, grant, started.id))
        yield ImportProgress(started.id, 0, 0)
        steps = upload.steps()
        while (share_done := await asyncio.to_thread(next, steps, None)) is not None:
            yield ImportProgress(started.id, share_done, upload.stored)
        with use_budget():
            await self._imports.finish(started.id, upload.added)
        outcome = [*(f"Note: {note}" for note in notes), *upload.outcome()]
        yield ImportProgress(started.id, 1, upload.stored, outcome, upload.refused.count)

    async def _check_apart(self, folder: str, task: bytes) -> Plan | SensordayError:
        """In a process of its own, one at a time, so that no file can slow live readings or exhaust the memory."""
        try:
            await asyncio.wait_for(self._checking.acquire(), _QUEUE_SECONDS)
        except TimeoutError:
            raise Unavailable("another file is being read; try again in a minute") from None
        try:
            command = sys.executable, "-P", "-m", "sensorday.importer.run.worker", folder
            pipe = asyncio.subprocess.PIPE
            process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=pipe)
            try:
                answer, _ = await asyncio.wait_for(process.communicate(task), _CHECK_SECONDS)
            except TimeoutError:
                raise TooLarge(f"the file takes over {_CHECK_SECONDS} seconds to read; {_USE_THE_COMMAND}") from None
            finally:
                with suppress(ProcessLookupError):
                    process.kill()
        finally:
            self._checking.release()
        if process.returncode:
            raise TooLarge(f"the file is damaged, or takes too much memory to be read here; {_USE_THE_COMMAND}")
        result: Plan | SensordayError = pickle.loads(answer)
        return result


class _LocalTarget:
    """Lets `Upload`, which runs in a thread, call the application."""

    def __init__(self, imports: Imports, readings: ReadingStore, grant: Grant, import_id: str) -> None:
        self._write = partial(imports.write, import_id, sender=Sender(grant.scope, historic=True))
        self._readings = readings
        self._loop = asyncio.get_running_loop()

    def post(self, body: bytes) -> BatchVerdict:
        verdict = self._call(with_retries(lambda: self._write(read_batch(body))))
        rejected, warnings = (
            [BatchRemark(note.index, note.reason) for note in notes] for notes in (verdict.rejected, verdict.warnings)
        )
        return BatchVerdict(verdict.accepted, rejected, warnings, verdict.already_stored or 0, verdict.conflicting)

    def has_reading(self, device_id: str, data_id: str) -> bool:
        return self._call(with_retries(lambda: self._readings.get(device_id, data_id))) is not None

    def _call(self, work: Coroutine[Any, Any, T]) -> T:
        return asyncio.run_coroutine_threadsafe(work, self._loop).result()
