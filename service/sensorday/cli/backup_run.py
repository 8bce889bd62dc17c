"""Runs a backup or a restore: the guards before it, its progress, and its report. All go to standard error."""

import os
import shutil
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from time import monotonic
from typing import BinaryIO

from rich.console import Console
from rich.progress import Progress

from sensorday.app.backup.dump import count_devices, dump
from sensorday.app.backup.file import read_header, read_records, writing
from sensorday.app.backup.load import Loader
from sensorday.app.backup.records import Record, Tally, TokenRecord
from sensorday.cli.output import open_output
from sensorday.domain.errors import Invalid, Misconfigured, Unavailable
from sensorday.server.stores import open_configured
from sensorday.settings import Settings

_REDRAW_SECONDS = 0.2
_LOG_SECONDS = 30.0


async def back_up(settings: Settings, path: Path | None) -> None:
    # A nightly job under the wrong user would otherwise replace good backups with empty ones.
    if not settings.table and not os.path.exists(settings.data_dir / "sensorday.db"):  # noqa: ASYNC240
        raise Misconfigured(
            f"there is no store in {settings.data_dir}; run as the service's user, with its SENSORDAY_* settings"
        )
    _check_target(path)
    tally = Tally()
    with _unfinished("the backup"):
        async with open_configured(settings) as store:
            devices = await count_devices(store.table)
            with (
                open_output(path, 0o600) as file,
                writing(file, store.clock()) as write,
                _progress("Backing up", tally, lambda: max(tally.devices - 1, 0) / max(devices, 1)) as count,
            ):
                async for record in dump(store):
                    write(record)
                    count(record)
    _say(f"Backed up {tally} from {_store_name(settings)}.")
    if tally.lost_images:
        _say(f"Warning: the store has lost the image of {tally.lost_images:,} of them; their values are in the backup.")


@contextmanager
def open_backup(path: Path | None) -> Iterator[BinaryIO]:
    """A file that can be read twice. A pipe is first copied to a temporary one."""
    try:
        with ExitStack() as stack:
            file: BinaryIO = stack.enter_context(path.open("rb")) if path else sys.stdin.buffer
            if not file.seekable():
                pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
                shutil.copyfileobj(pipe, file)
            yield file
    except OSError as error:
        raise Misconfigured(f"cannot read {path or 'the input'} ({error.strerror}); check the path and disk") from None


def verify(file: BinaryIO, name: str) -> None:
    tally = Tally()
    for _ in _with_progress("Verifying", file, name, tally):
        pass
    header = read_header(file)
    assert header
    _say(f"Verified the backup of {header.started_at[:19]}Z: {tally}.")


async def restore_from(file: BinaryIO, name: str, settings: Settings, *, tokens: bool, replace_settings: bool) -> None:
    _check_owner(settings)
    records = (
        one for one in _with_progress("Restoring", file, name, Tally()) if tokens or type(one) is not TokenRecord
    )
    with _unfinished("the restore"), closing(records):
        async with open_configured(settings) as store:
            outcome = await Loader(store, replace_settings=replace_settings).load(records)
    _say(f"Added {outcome.added} to {_store_name(settings)}.")
    if outcome.added.tokens:
        _say("Tokens revoked since the backup work again; see `sensorday token list`. The admin token is unchanged.")
    if outcome.kept_settings:
        _say(f"Settings that differ and were kept: {outcome.kept_settings:,}. --replace-settings takes the backup's.")
    if outcome.refused:
        raise Invalid(f"all but {outcome.refused:,} of the records were restored; {outcome.first_refusal}")


def _check_target(path: Path | None) -> None:
    if path is None:
        if sys.stdout.isatty():
            raise Invalid("a backup is not text; name a file, or redirect the output")
    elif os.path.isfile(path) and path.stat().st_size:
        with open_backup(path) as old:
            if read_header(old) is None:
                raise Invalid(f"{path} exists and is not a backup; name another file, or remove it first")


def _check_owner(settings: Settings) -> None:
    """Images are owner-only files, so the service could not read those that another user restored."""
    folder = settings.data_dir
    if (
        not settings.table
        and os.name == "posix"
        and os.path.isdir(folder)
        and os.geteuid() == 0 != folder.stat().st_uid
    ):
        raise Misconfigured(f"{folder} is not root's; restore as its owner, with sudo -u")


@contextmanager
def _unfinished(job: str) -> Iterator[None]:
    try:
        yield
    except Unavailable as error:
        raise Unavailable(f"{job} did not finish: {error}") from None


def _with_progress(verb: str, file: BinaryIO, name: str, tally: Tally) -> Iterator[Record]:
    size_bytes = file.seek(0, os.SEEK_END)
    with _progress(verb, tally, lambda: file.tell() / size_bytes) as count:
        for record in read_records(file, name):
            count(record)
            yield record


@contextmanager
def _progress(verb: str, tally: Tally, share_done: Callable[[], float]) -> Iterator[Callable[[Record], None]]:
    """Counts records: on a bar in a terminal, and in a log as a line now and then."""
    console = Console(stderr=True)
    period = _REDRAW_SECONDS if console.is_terminal else _LOG_SECONDS
    due = monotonic() + period
    with Progress(console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal) as bar:
        task = bar.add_task(verb, total=1)

        def count(record: Record) -> None:
            nonlocal due
            tally.count(record)
            if monotonic() >= due:
                due = monotonic() + period
                bar.update(task, description=f"{verb}: {tally}", completed=share_done())
                if not console.is_terminal:
                    _say(f"{verb}: {tally} ({share_done():.0%})")

        yield count


def _store_name(settings: Settings) -> str:
    return f"the table {settings.table} and the bucket {settings.bucket}" if settings.table else str(settings.data_dir)


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
