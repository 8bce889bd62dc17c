"""The object store on a folder."""

import asyncio
import errno
import os
import tempfile
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import takewhile
from pathlib import Path
from typing import TypeVar

from sensorday.core.errors import Unavailable
from sensorday.core.time_budget import STORE_SECONDS, current_budget
from sensorday.store.ports import transfer_seconds

T = TypeVar("T")

DISK_FULL = "the disk is full; make room on it, then send the request again"
_PROBE = "images/.probe"
# A folder that another thread has made, and not yet synced, must not pass for a durable one.
_making_folders = threading.Lock()
# Not the loop's default executor, which a stalled disk would take from all its other users.
_threads = ThreadPoolExecutor(8, "folder")


class Folder:
    def __init__(self, root: Path) -> None:
        self._root = root
        self._failed_bytes = 0
        """The size of the last picture, if it could not be saved."""

    async def put(self, key: str, data: bytes, content_type: str) -> None:
        try:
            await in_thread(lambda: write_durably(self._root / key, data), transfer_seconds(len(data)))
        except Unavailable:
            self._failed_bytes = len(data)
            raise
        self._failed_bytes = 0

    async def get(self, key: str) -> bytes | None:
        def read() -> bytes | None:
            with suppress(FileNotFoundError):
                return (self._root / key).read_bytes()
            return None

        return await in_thread(read)

    async def exists(self, key: str) -> bool:
        return await in_thread((self._root / key).exists)

    async def delete(self, key: str) -> None:
        await in_thread(lambda: (self._root / key).unlink(missing_ok=True))

    async def link(self, key: str) -> None:
        return None

    async def check(self) -> None:
        if not await in_thread(lambda: os.access(self._root, os.W_OK)):
            raise Unavailable("the data folder is missing or read-only; check the disk")
        if self._failed_bytes:
            await self.put(_PROBE, bytes(self._failed_bytes), "")
            await self.delete(_PROBE)


def write_durably(path: Path, data: bytes) -> None:
    """Leaves an owner-only file that is whole or absent after a power cut."""
    make_folder(path.parent)
    descriptor, temporary = tempfile.mkstemp(dir=path.parent, prefix=".part-")
    try:
        with open(descriptor, "wb") as file:
            file.write(data)
            file.flush()
            os.fsync(descriptor)
        os.replace(temporary, path)
    finally:
        Path(temporary).unlink(missing_ok=True)
    sync_folder(path.parent)


def make_folder(folder: Path) -> None:
    """Owner-only, and still there after a power cut."""
    with _making_folders:
        for missing in reversed(list(takewhile(lambda one: not one.is_dir(), (folder, *folder.parents)))):
            missing.mkdir(0o700, exist_ok=True)
            sync_folder(missing.parent)


def sync_folder(folder: Path) -> None:
    """Makes the folder's entries, such as a renamed file, survive a power cut."""
    if os.name == "posix":
        descriptor = os.open(folder, os.O_RDONLY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)


async def in_thread(work: Callable[[], T], extra_seconds: float = 0) -> T:
    """A stalled disk holds the thread, but the caller only for its time budget."""
    try:
        with current_budget() as budget:
            if extra_seconds:
                budget.extend(STORE_SECONDS + extra_seconds)
            result = await asyncio.get_running_loop().run_in_executor(_threads, work)
    except OSError as error:
        if error.errno in (errno.ENOSPC, errno.EDQUOT):
            raise Unavailable(DISK_FULL) from error
        raise Unavailable(f"the image folder failed ({error.strerror}); check the disk, then try again") from error
    budget.note_progress()
    return result
