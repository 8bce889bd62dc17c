"""Numbers that probably stand for "no value", and would ruin a chart and a mean if they were stored."""

from collections.abc import Iterable

from sensorday.domain.errors import shown
from sensorday.domain.numbers import Scaled, parse_number
from sensorday.domain.readings import Value
from sensorday.importer.questions import Question, choice
from sensorday.importer.text.cells import read_number

# What loggers write for "no value", and what a DS18B20, a register or a meter reads with nothing attached.
_NINES = [f"{'9' * digits}{fraction}" for digits in range(2, 9) for fraction in ("", ".9", ".99", ".999")]
_OTHERS = (
    "-127 -200 -888 -888.88 -8888 -9998 6999 -6999 7999 -7999 32767 -32767 -32768 65535 327.67 -327.68 3276.7 -3276.8 "
    "6553.5 2147483647 -2147483648 4294967295 1e20 1e30 -1e30 9.96921e36 9.9e37 -9.9e37 9.91e37"
)
MARKS = frozenset(map(parse_number, [*_NINES[1:], *(f"-{nines}" for nines in _NINES), *_OTHERS.split()]))


def size(number: Scaled) -> float:
    """For putting numbers in order, never for storing them."""
    return number.units / 10**number.scale  # type: ignore[no-any-return]


def is_probable(mark: Scaled, ordinary: tuple[float, float] | None) -> bool:
    """`ordinary` is the range of the metric's other values. Among air pressures, 999.9 is just another."""
    if ordinary is None or size(mark) <= -9999:
        return True
    # A mark lies well beyond them, on the side away from zero.
    return 0.95 * size(mark) > ordinary[1] if mark.units > 0 else 0.95 * size(mark) < ordinary[0]


def ask_about(mark: Scaled, places: list[tuple[str, str]]) -> Question:
    """`places` are the metrics that hold the mark, each with its lines."""
    lines, names = places[0][1], ", ".join(shown(name) for name, _ in places[:8])
    return Question(
        f'{lines}: {mark} in {names} may mean "no value"',
        choice(f"Leave {mark} out", "missing", str(mark)),
        choice(f"{mark} is a real value", "keep", str(mark)),
    )


def parse_marks(typed: Iterable[str]) -> set[Value]:
    """The values of `--missing` or `--keep`. A number counts in any spelling: -9999 is also -9999.0."""
    values: set[Value] = set(typed)
    for text in typed:
        if (number := read_number(text)) and (not number.is_ambiguous or number.point == text):
            values.add(parse_number(number.under("point")))
    return values
