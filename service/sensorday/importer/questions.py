"""What stops an import until a person answers it."""

from collections.abc import Iterable
from typing import NamedTuple

from sensorday.domain.errors import Invalid, shown

_MAX_LISTED = 12


class Choice(NamedTuple):
    """One answer to a question, which the dashboard shows as a button."""

    label: str
    options: list[tuple[str, str]]
    """Names of the command's options, without dashes, and their values. An empty value takes the option away."""


def choice(label: str, option: str, *values: str) -> Choice:
    return Choice(label, [(option, value) for value in values])


class Question(Invalid):
    """The file can be read in more than one way. The message names the options that decide it."""

    def __init__(self, message: str, choices: Iterable[Choice] = ()) -> None:
        super().__init__(message)
        self.choices = list(choices)


def listed(titles: list[str]) -> str:
    """Titles from a file, quoted for a message."""
    more = f" and {len(titles) - _MAX_LISTED:,} more" if len(titles) > _MAX_LISTED else ""
    return ", ".join(map(shown, titles[:_MAX_LISTED])) + more
