"""Runs a backup or a restore: the guards before it, its progress, and its report. All go to standard error."""

import os
import shutil
import stat
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Generator, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from time import monotonic
from typing import BinaryIO

from sensorday.app.application import Application
from sensorday.app.backup.dump import count_devices, dump
from sensorday.app.backup.file import Header, read_header, read_records, writing
from sensorday.app.backup.handover import Handover
from sensorday.app.backup.lineage import may_predate_upgrade, may_replace
from sensorday.app.backup.load import Loader
from sensorday.app.backup.records import Record, RecordCounts, TokenRecord
from sensorday.cli.output import open_output
from sensorday.cli.progress import progress_bar
from sensorday.domain.amounts import amount
from sensorday.domain.errors import Invalid, Misconfigured, Unavailable
from sensorday.server.stores import open_configured
from sensorday.settings import Settings
from sensorday.storage.sqlite.ownership import FolderInUse, own_folder

_REDRAW_SECONDS = 0.2
_LOG_SECONDS = 30.0


async def back_up(settings: Settings, path: Path | None) -> None:
    # A nightly job under the wrong user would otherwise replace good backups with empty ones.
    if not settings.table and not os.path.exists(settings.data_dir / "sensorday.db"):  # noqa: ASYNC240
        raise Misconfigured(
            f"there is no store in {settings.data_dir}; run as the service's user, with its SENSORDAY_* settings"
        )
    old = _backup_at(path)
    counts = RecordCounts()
    with _unfinished("the backup"):
        async with open_configured(settings, "backup", only_reads=True) as app:
            if old and not await may_replace(app, old):
                raise Invalid(
                    f"{path} is a backup of another store than {_store_name(settings)}, and was left as it is; "
                    "if the data was lost, restore that file first, and otherwise name another file"
                )
            devices = await count_devices(app.table)
            with (
                open_output(path, 0o600) as file,
                writing(file, app.clock(), app.identity.store_id) as write,
                _progress("Backing up", counts, lambda: max(counts.devices - 1, 0) / max(devices, 1)) as count,
            ):
                async for record in dump(app):
                    write(record)
                    count(record)
    _say(f"Backed up {counts} from {_store_name(settings)}.")
    if counts.lost_images:
        _say(
            f"Warning: the store has lost the image of {counts.lost_images:,} of them; their values are in the backup."
        )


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
    counts = RecordCounts()
    for _ in _with_progress("Verifying", file, name, counts):
        pass
    header = read_header(file)
    assert header
    _say(f"Verified the backup of {header.started_at[:19]}Z: {counts}.")


async def restore_from(
    file: BinaryIO, name: str, settings: Settings, *, tokens: bool | None, replace_settings: bool
) -> None:
    """`tokens=None` restores them unless the store cannot tell which of them it has revoked."""
    _check_owner(settings)
    header = read_header(file)
    assert header
    with _unfinished("the restore"), closing(_with_progress("Restoring", file, name, RecordCounts())) as records:
        async with _open_loader(settings, replace_settings) as (app, loader):
            are_tokens_in_doubt = tokens is None and may_predate_upgrade(app, header)
            without_tokens = tokens is False or are_tokens_in_doubt
            outcome = await loader.load(one for one in records if not (without_tokens and type(one) is TokenRecord))
            if not outcome.refused:
                await loader.note_restored(header)
    _say(f"Added {outcome.added} to {_store_name(settings)}.")
    if are_tokens_in_doubt:
        _say("Tokens were left out, as release 0.1.0 kept no record of those that it revoked. --tokens restores them.")
    if outcome.added.tokens:
        _say("Check the restored tokens with `sensorday token list`. The admin token is unchanged.")
    if outcome.expired_readings or outcome.expired_pictures:
        expired = f"{amount(outcome.expired_readings, 'reading')} and {amount(outcome.expired_pictures, 'picture')}"
        _say(f"Left out {expired} that have expired. To restore them, raise `keep` and run the command again.")
    if outcome.kept_settings:
        _say(f"Settings that differ and were kept: {outcome.kept_settings:,}. --replace-settings takes the backup's.")
    if outcome.refused:
        raise Invalid(f"all but {outcome.refused:,} of the records were restored; {outcome.first_refusal}")


@asynccontextmanager
async def _open_loader(
    settings: Settings, replace_settings: bool
) -> AsyncIterator[tuple[Application, Loader | Handover]]:
    """Where a service has the embedded store open, the service does the writing."""
    async with AsyncExitStack() as stack:
        try:
            app = await stack.enter_async_context(open_configured(settings, "restore"))
            loader: Loader | Handover = Loader(app, replace_settings=replace_settings, is_alone=not settings.table)
        except FolderInUse as error:
            if error.command != "serve":
                raise
            app = await stack.enter_async_context(open_configured(settings, "restore", only_reads=True))
            loader = Handover(settings.data_dir, partial(_is_served, settings), replace_settings=replace_settings)
        yield app, loader
    if isinstance(loader, Loader) and not settings.table:
        # Opened anew, the store seals at once the days for which it would still expect writes.
        with suppress(FolderInUse, Unavailable):
            async with open_configured(settings, "restore") as app:
                await app.finish_background_work()


def _is_served(settings: Settings) -> bool:
    try:
        with own_folder(settings.data_dir, "restore"):
            return False
    except FolderInUse as error:
        return error.command == "serve"


def _backup_at(path: Path | None) -> Header | None:
    """The backup that would be replaced. Raises for a target that holds anything else."""
    if path is None and sys.stdout.isatty():
        raise Invalid("a backup is not text; name a file, or pipe the output")
    if path is None and os.name == "posix" and stat.S_ISREG(os.fstat(sys.stdout.fileno()).st_mode):
        with suppress(PermissionError):  # The shell has made the file, readable by all under the usual umask.
            os.fchmod(sys.stdout.fileno(), 0o600)
    if path is None or not os.path.isfile(path) or not path.stat().st_size:
        return None
    with open_backup(path) as old:
        if header := read_header(old):
            return header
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


def _with_progress(verb: str, file: BinaryIO, name: str, counts: RecordCounts) -> Generator[Record]:
    size_bytes = file.seek(0, os.SEEK_END)
    with _progress(verb, counts, lambda: file.tell() / size_bytes) as count:
        for record in read_records(file, name):
            count(record)
            yield record


@contextmanager
def _progress(verb: str, counts: RecordCounts, share_done: Callable[[], float]) -> Iterator[Callable[[Record], None]]:
    """Counts records: on a bar in a terminal, and in a log as a line now and then."""
    is_terminal = sys.stderr.isatty()
    period = _REDRAW_SECONDS if is_terminal else _LOG_SECONDS
    due = monotonic() + period
    with progress_bar(verb) as show:

        def count(record: Record) -> None:
            nonlocal due
            counts.count(record)
            if monotonic() >= due:
                due = monotonic() + period
                show(share_done(), f"{verb}: {counts}")
                if not is_terminal:
                    _say(f"{verb}: {counts} ({share_done():.0%})")

        yield count


def _store_name(settings: Settings) -> str:
    return f"the table {settings.table} and the bucket {settings.bucket}" if settings.table else str(settings.data_dir)


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
