"""One process at a time writes to a data folder.

A second `serve` would take the first one's address file and raise its alerts again, and SQLite before 3.51.3 can lose
a commit when two processes write and checkpoint at once.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from sensorday.core.errors import Misconfigured

_LOCK, _OWNER = "owner.lock", "owner"
# A service that is being restarted may still be closing its store, and a backup owns the folder for a moment.
_WAIT_SECONDS = 2.0


class FolderInUse(Misconfigured):
    def __init__(self, folder: Path) -> None:
        self.command, process = "serve", ""
        with suppress(OSError, ValueError):
            self.command, number = (folder / _OWNER).read_text().split()
            process = f" (process {number})"
        remedy = "stop it first" if self.command == "serve" else "wait until it is done"
        super().__init__(
            f"another `sensorday {self.command}`{process} is using the data folder {folder}; "
            f"{remedy}, or set SENSORDAY_DATA_DIR to another folder"
        )


@contextmanager
def own_folder(folder: Path, command: str) -> Iterator[None]:
    """Raises `FolderInUse`. The system frees the lock when its process ends, however it ends."""
    lock = FileLock(folder / _LOCK, mode=0o600)
    try:
        try:
            lock.acquire(0)
        except Timeout:
            lock.acquire(0 if FolderInUse(folder).command == "serve" != command else _WAIT_SECONDS)
    except Timeout:
        raise FolderInUse(folder) from None
    except OSError as error:
        raise Misconfigured(
            f"cannot write in {folder} ({error.strerror}); check its permissions, or set SENSORDAY_DATA_DIR"
        ) from None
    try:
        with suppress(OSError):  # The disk may be full.
            (folder / _OWNER).touch(0o600)
            (folder / _OWNER).write_text(f"{command} {os.getpid()}\n")
        _give_to_folder_owner(folder)
        yield
    finally:
        with suppress(OSError):
            (folder / _OWNER).unlink()
        lock.release()


def _give_to_folder_owner(folder: Path) -> None:
    """A command that root runs must not lock the service's user out."""
    with suppress(OSError, AttributeError):
        os.chown(folder / _LOCK, folder.stat().st_uid, -1, follow_symlinks=False)
