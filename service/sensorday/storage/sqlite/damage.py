"""Damage to the embedded store: it is an error wherever it is met, and is remembered for `/readyz`."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

from sensorday.domain.errors import Damaged, shown
from sensorday.storage.columns.chunks import BadBytes
from sensorday.storage.layout import date_key

log = logging.getLogger(__name__)


def damaged_file(cause: object) -> Damaged:
    return Damaged(f"the database is damaged ({cause})", "restore a backup into a new folder")


class DamagedDay(Damaged):
    def __init__(self, device_id: str, day: int, cause: object) -> None:
        fault = f"the readings of {shown(device_id)} on {date_key(day)} UTC are damaged ({cause})"
        super().__init__(fault, "delete that UTC day and restore a backup")
        self.key = device_id, day


@contextmanager
def reading_day(device_id: str, day: int) -> Iterator[None]:
    """Says whose bytes were bad."""
    try:
        yield
    except BadBytes as error:
        raise DamagedDay(device_id, day, error) from None


class KnownDamage:
    def __init__(self) -> None:
        self._found: dict[tuple[str, int] | None, str] = {}
        """By device and day, or under None for the file as a whole."""

    def __contains__(self, key: tuple[str, int]) -> bool:
        return key in self._found

    def note(self, error: Damaged) -> None:
        key = error.key if isinstance(error, DamagedDay) else None
        if key not in self._found:
            self._found[key] = str(error)
            log.error("%s", error)

    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except Damaged as error:
            self.note(error)
            raise

    def forget(self, device_id: str, day: int) -> None:
        self._found.pop((device_id, day), None)

    def check(self) -> None:
        """`/readyz` needs no token, so the message names no device."""
        if self._found:
            raise Damaged("the database is damaged", "do as it says")
