"""Runs a backup or a restore: the guards before it, its progress, and its report. All go to standard error."""

import asyncio
import os
import shutil
import stat
import sys
import tempfile
from collections.abc import AsyncIterator, Callable, Generator, Iterable, Iterator
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path
from time import monotonic
from typing import BinaryIO

import msgspec

from sensorday.application import Application
from sensorday.backup.dump import dump
from sensorday.backup.load import (
    RESTORE_PATH,
    Loader,
    Outcome,
    RestoreRequest,
    batches,
    may_predate_upgrade,
    may_replace,
)
from sensorday.backup.reading import rows
from sensorday.backup.records import (
    Header,
    Record,
    RecordCounts,
    read_header,
    read_records,
    with_secrets,
    writing,
)
from sensorday.cli.client import connect_to_folders_service, require_store
from sensorday.cli.output import open_output, progress_bar
from sensorday.core.errors import Invalid, Misconfigured, Unavailable, amount
from sensorday.server.stores import open_configured
from sensorday.settings import Settings
from sensorday.store.layout import DEVICES
from sensorday.store.sqlite.opening import FolderInUse

_REDRAW_SECONDS = 0.2
_INCOMPLETE = ".incomplete"
_MAX_NAMED = 20


async def back_up(settings: Settings, path: Path | None) -> None:
    require_store(settings)
    old = _backup_at(path)
    counts, missing = RecordCounts(), list[str]()

    def suffix() -> str:
        return _INCOMPLETE if missing or (old and counts.lost_images) else ""

    with _unfinished("the backup"):
        async with open_configured(settings, "backup", only_reads=True) as app:
            if old and not await may_replace(app, old):
                raise Invalid(
                    f"{path} is a backup of another store than {_store_name(settings)}, and was left as it is; "
                    "if the data was lost, restore that file first, and otherwise name another file"
                )
            devices = sum([1 async for _ in rows(app.table, DEVICES)])
            with (
                open_output(path, 0o600, suffix) as file,
                writing(file, app.clock(), app.identity.store_id, missing) as write,
                _progress("Backing up", counts, lambda: max(counts.devices - 1, 0) / max(devices, 1)) as count,
            ):
                async for record in dump(app, missing):
                    write(record)
                    count(record)
    _say(f"Backed up {counts} from {_store_name(settings)}.")
    if counts.lost_images:
        _say(
            f"Warning: the store has lost the image of {counts.lost_images:,} of them; their values are in the backup."
        )
    _say_missing(missing)
    if suffix():
        kept = f", so it is in {os.path.realpath(path)}{_INCOMPLETE} and has replaced no whole one" if path else ""  # noqa: ASYNC240
        raise Invalid(f"the store is damaged and the backup is incomplete{kept}; run `sensorday check`")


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


def verify(file: BinaryIO, name: str) -> bool:
    """False for an incomplete backup."""
    counts, missing = RecordCounts(), list[str]()
    for _ in _with_progress("Verifying", file, name, counts, missing):
        pass
    header = read_header(file)
    assert header
    _say(f"Verified the backup of {header.started_at[:19]}Z: {counts}.")
    _say_missing(missing)
    return not missing


async def restore_from(
    file: BinaryIO,
    name: str,
    settings: Settings,
    *,
    is_whole: bool,
    tokens: bool | None,
    passwords: bool,
    replace_settings: bool,
) -> None:
    """Only the store that the backup was made of knows who has been removed since, or has a new password."""
    _check_owner(settings)
    header = read_header(file)
    assert header
    with _unfinished("the restore"), closing(_with_progress("Restoring", file, name, RecordCounts())) as records:
        async with _open_loader(settings, replace_settings) as (app, loader):
            is_own = header.store == app.identity.store_id
            keeps_tokens = not may_predate_upgrade(app, header) if tokens is None else tokens
            outcome = await loader.load(with_secrets(records, tokens=keeps_tokens, passwords=passwords or is_own))
            if is_whole and not outcome.refused:
                await loader.load([], header)
            to_check = [] if is_own else await _who_has_access(app)
    _say(f"Added {outcome.added} to {_store_name(settings)}.")
    if tokens is None and not keeps_tokens:
        _say("Tokens were left out, as release 0.1.0 kept no record of those that it revoked. --tokens restores them.")
    for line in to_check:
        _say(line)
    if outcome.expired_readings or outcome.expired_pictures:
        expired = f"{amount(outcome.expired_readings, 'reading')} and {amount(outcome.expired_pictures, 'picture')}"
        _say(f"Left out {expired} that have expired. To restore them, raise `keep` and run the command again.")
    if outcome.kept_settings:
        _say(f"Settings that differ and were kept: {outcome.kept_settings:,}. --replace-settings takes the backup's.")
    if outcome.refused:
        raise Invalid(f"all but {outcome.refused:,} of the records were restored; {outcome.first_refusal}")


async def _who_has_access(app: Application) -> list[str]:
    """Lines that name each user, and each token that can read. Those that only write may be thousands."""
    users = (await app.user_records.reload()).values()
    tokens = [one for one in await app.tokens.all() if one.grant.role != "write"]
    lines = [f"  user {one.email} ({one.role}{'' if one.password_hash else ', no password'})" for one in users]
    for one in tokens:
        kind = "a board's public link" if one.grant.scope.board_id else one.grant.role
        lines.append(f"  token {one.id} ({kind}) {one.name or ''}".rstrip())
    if lines:
        lines.insert(0, "This store cannot know who was removed after the backup. These can now read or be mailed:")
        lines.append("Take out those who should not with `sensorday user remove` and `sensorday token revoke`.")
    if not all(one.password_hash for one in users):
        lines.append(
            "A user with no password needs a link from `sensorday user reset`. "
            "If nobody has left or changed theirs since the backup, --passwords restores them."
        )
    return lines


class _ServiceLoader:
    """Has the running service do what `Loader` does."""

    def __init__(self, settings: Settings, key: str, replace_settings: bool) -> None:
        self._replace_settings = replace_settings
        self._client = connect_to_folders_service(settings, key)

    async def load(self, records: Iterable[Record], finished: Header | None = None) -> Outcome:
        outcome = Outcome()
        for batch in batches(records):
            body = msgspec.json.encode(RestoreRequest(batch, self._replace_settings, finished, outcome))
            answer = await asyncio.to_thread(self._client.request, "POST", RESTORE_PATH, content=body)
            outcome = msgspec.json.decode(answer.content, type=Outcome)
        return outcome


@asynccontextmanager
async def _open_loader(
    settings: Settings, replace_settings: bool
) -> AsyncIterator[tuple[Application, Loader | _ServiceLoader]]:
    """Where a service has the embedded store open, the service does the writing."""
    async with AsyncExitStack() as stack:
        try:
            app = await stack.enter_async_context(open_configured(settings, "restore"))
            loader: Loader | _ServiceLoader = Loader(app, replace_settings, is_alone=not settings.table)
        except FolderInUse as error:
            if error.command != "serve":
                raise
            app = await stack.enter_async_context(open_configured(settings, "restore", only_reads=True))
            loader = _ServiceLoader(settings, app.identity.restore_key, replace_settings)
        yield app, loader
        await app.background.finish()
    if isinstance(loader, Loader) and not settings.table:
        # Opened anew, the store seals at once the days for which it would still expect writes.
        with suppress(FolderInUse, Unavailable):
            async with open_configured(settings, "restore") as app:
                await app.finish_background_work()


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


def _with_progress(
    verb: str, file: BinaryIO, name: str, counts: RecordCounts, missing: list[str] | None = None
) -> Generator[Record]:
    size_bytes = file.seek(0, os.SEEK_END)
    with _progress(verb, counts, lambda: file.tell() / size_bytes) as count:
        for record in read_records(file, name, missing):
            count(record)
            yield record


@contextmanager
def _progress(verb: str, counts: RecordCounts, share_done: Callable[[], float]) -> Iterator[Callable[[Record], None]]:
    """Counts records, and shows them on a bar."""
    due = 0.0
    with progress_bar(verb) as show:

        def count(record: Record) -> None:
            nonlocal due
            counts.count(record)
            if monotonic() >= due:
                due = monotonic() + _REDRAW_SECONDS
                show(share_done(), f"{verb}: {counts}")

        yield count


def _store_name(settings: Settings) -> str:
    return f"the table {settings.table} and the bucket {settings.bucket}" if settings.table else str(settings.data_dir)


def _say_missing(missing: list[str]) -> None:
    for what in missing[:_MAX_NAMED]:
        _say(f"Missing from the backup: {what}.")
    if len(missing) > _MAX_NAMED:
        _say(f"The backup's last line names {len(missing) - _MAX_NAMED:,} more.")


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
