"""The progress bar of the commands that take a while."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol


class ShowProgress(Protocol):
    def __call__(self, share_done: float, label: str | None = None) -> None: ...


@contextmanager
def progress_bar(label: str, *, is_hidden: bool = False, stays: bool = False) -> Iterator[ShowProgress]:
    """Drawn on standard error if that is a terminal, and removed at the end unless it `stays`."""
    from rich.console import Console
    from rich.progress import Progress

    is_hidden = is_hidden or not sys.stderr.isatty()
    with Progress(console=Console(stderr=True), transient=not stays, redirect_stdout=False, disable=is_hidden) as bar:
        task = bar.add_task(label, total=1)
        yield lambda share_done, label=None: bar.update(task, completed=share_done, description=label)
