"""What stops an import until a person answers it.

The command and the dashboard show the same sentences. So a sentence speaks in plain words, and names an option only in
brackets behind them: `name the file's encoding (--encoding cp1252)`. The dashboard shows its own field in their place.
"""

import shlex
from collections.abc import Callable, Iterable
from typing import NamedTuple

from sensorday.core.errors import Invalid, shown

_MAX_LISTED = 12
_SWITCHES = ("ignore-file-zone", "follows-summer-time")


class Choice(NamedTuple):
    """One answer to a question: a button in the dashboard, and options for the command."""

    label: str
    options: list[tuple[str, str]]
    """Names of the command's options, without dashes, and their values. An empty value takes the option away."""

    def __str__(self) -> str:
        typed = " ".join(_as_typed(*option) for option in self.options)
        return _printable(f"{'add' if self.options[0][1] else 'leave out'} {typed} ({self.label})")


def choice(label: str, option: str, *values: str) -> Choice:
    return Choice(label, [(option, value) for value in values])


def keep_name(label: str, name: str) -> Choice:
    """A column that is renamed, if only to its own name, is stored as a value and not asked about."""
    return choice(label, "rename", f"{name}={name}")


class Question(Invalid):
    """The file can be read in more than one way."""

    def __init__(self, cause: str, *choices: Choice) -> None:
        super().__init__(cause)
        self.cause, self.choices = cause, choices

    def __str__(self) -> str:
        answers = ", or ".join(map(str, self.choices))
        return f"{self.cause}. {answers[0].upper()}{answers[1:]}" if answers else self.cause


def listed(titles: Iterable[str], spell: Callable[[str], str] = shown) -> str:
    """Titles from a file, quoted for a message."""
    texts = list(titles)
    more = f" and {len(texts) - _MAX_LISTED:,} more" if len(texts) > _MAX_LISTED else ""
    return ", ".join(map(spell, texts[:_MAX_LISTED])) + more


def _as_typed(option: str, value: str) -> str:
    if not value or option in _SWITCHES:
        return f"--{option}"
    return f"--{option}{'=' if value[0] in '+-' else ' '}{shlex.quote(value)}"


def _printable(text: str) -> str:
    return "".join(char if char.isprintable() else "?" for char in text)
