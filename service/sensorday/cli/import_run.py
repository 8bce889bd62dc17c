"""`sensorday import FILE` at the terminal: what it prints while the importer checks a file and stores it."""

import gc
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

import typer

from sensorday.cli.client import connect
from sensorday.cli.import_service import RemoteService
from sensorday.cli.progress import progress_bar
from sensorday.domain.amounts import amount
from sensorday.domain.errors import Invalid, SensordayError
from sensorday.importer.destination import KnownDevices
from sensorday.importer.options import Options
from sensorday.importer.run.plan import Plan, check_file
from sensorday.importer.run.report import conclude
from sensorday.importer.run.upload import Upload
from sensorday.importer.text.file import TextFile
from sensorday.settings import read_settings


def run_import(path: Path, options: Options, *, dry_run: bool) -> bool:
    """False if rows were refused. Raises a `SensordayError` for what stops the whole import."""
    file = TextFile(path, options.encoding, options.sheet)
    service = _reach_service(is_needed=not dry_run)
    devices = service.devices if service else KnownDevices(tuple(read_settings().device_tags))
    with TemporaryDirectory(prefix="sensorday-") as folder:
        with progress_bar("Checking") as file.on_progress, _fewer_collections():
            plan = check_file(file, options, devices, Path(folder, "batches"))
        questions = plan.questions
        if dry_run or not questions:
            width = max(len(label) for label, _ in plan.facts)
            _print(f"{label:{width}}  {text}" for label, text in plan.facts)
            _print(f"Note: {note}" for note in plan.notes)
        if service is None:
            # With no service to ask, these two may yet be answered by the token or the device's settings.
            _print(f"Unless the service knows: {questions.pop(key)}" for key in ("device", "zone") if key in questions)
        if questions:
            raise Invalid("\n".join([*map(str, questions.values()), "Nothing was stored."]))
        if dry_run or service is None:
            _print(conclude(f"Dry run: {amount(plan.readings, 'reading')} to store", plan.skipped, plan.refused))
            return not plan.refused.count
        return _store(service, file.name, plan)


def _store(service: RemoteService, name: str, plan: Plan) -> bool:
    import_id, notes = service.start(name, plan)
    _print([f"Import id: {import_id}", *(f"Note: {note}" for note in notes)])
    upload = Upload(plan, service)
    try:
        with progress_bar("Storing") as show:
            for share_done in upload.steps():
                show(share_done)
        service.finish(upload.added)
    except (SensordayError, KeyboardInterrupt):
        typer.echo(
            f"Stopped after {amount(upload.stored, 'reading')}. Run it again: nothing is stored twice. "
            f"Or take them back with `sensorday import --undo {import_id}`."
        )
        raise
    _print(upload.outcome())
    return not upload.refused.count


@contextmanager
def _fewer_collections() -> Iterator[None]:
    """Each row is a list, so a tenth of a check would go to looking for cycles. Requests do leave large ones."""
    usual = gc.get_threshold()
    gc.set_threshold(20_000)
    try:
        yield
    finally:
        gc.set_threshold(*usual)


def _reach_service(*, is_needed: bool) -> RemoteService | None:
    try:
        return RemoteService(connect())
    except SensordayError:
        if is_needed:
            raise
        return None


def _print(lines: Iterable[str]) -> None:
    for line in lines:
        typer.echo(line)
