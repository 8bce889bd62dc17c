"""The progress bar of the commands that take a while."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Protocol


class ShowProgress(Protocol):
    def __call__(self, share_done: float, label: str | None = None) -> None: ...


@contextmanager
def progress_bar(label: str, *, is_hidden: bool = False) -> Iterator[ShowProgress]:
    """Drawn on standard error if that is a terminal, and removed at the end."""
    from rich.console import Console
    from rich.progress import Progress

    console = Console(stderr=True)
    is_hidden = is_hidden or not console.is_terminal
    with Progress(console=console, transient=True, redirect_stdout=False, disable=is_hidden) as bar:
        task = bar.add_task(label, total=1)
        yield lambda share_done, label=None: bar.update(task, completed=share_done, description=label)
