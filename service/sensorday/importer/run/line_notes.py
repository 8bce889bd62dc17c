"""Counting lines by what was said about them, in bounded memory."""

from dataclasses import dataclass, field

_MAX_REASONS = 30
_MAX_RUNS = 12
_OTHER = "other reasons"


@dataclass(slots=True)
class Lines:
    """Line numbers, shown as `lines 4-9, 12 and 30 more`."""

    runs: list[list[int]] = field(default_factory=list)
    unlisted: int = 0

    def add(self, line: int) -> None:
        if self.runs and 0 <= line - self.runs[-1][1] <= 1:
            self.runs[-1][1] = line
        elif len(self.runs) < _MAX_RUNS:
            self.runs.append([line, line])
        else:
            self.unlisted += 1

    def __str__(self) -> str:
        runs = ", ".join(str(first) if first == last else f"{first}-{last}" for first, last in sorted(self.runs))
        more = f" and {self.unlisted:,} more" if self.unlisted else ""
        return f"line{'' if runs.isdigit() else 's'} {runs}{more}"


class LineNotes:
    def __init__(self) -> None:
        self.count = 0
        self._lines: dict[str, Lines] = {}

    def add(self, line: int, reason: str) -> None:
        self.count += 1
        if reason not in self._lines:
            reason = reason if len(self._lines) < _MAX_REASONS else _OTHER
            self._lines.setdefault(reason, Lines())
        self._lines[reason].add(line)

    def sentences(self) -> list[str]:
        """One for each reason, such as `lines 4-9, 12: a footer`."""
        return [f"{lines}: {reason}" for reason, lines in self._lines.items()]
