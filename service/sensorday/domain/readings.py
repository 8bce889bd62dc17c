"""A reading, on its way in and as it comes back."""

from datetime import datetime

import msgspec

from sensorday.domain.errors import Invalid
from sensorday.domain.images import Image, StoredImage
from sensorday.domain.numbers import Scaled, is_plain_decimal, parse_number

Value = Scaled | bool | str

_DEAD_SENSOR = frozenset(sign + word for sign in ("", "+", "-") for word in ("nan", "inf", "infinity"))


class Draft(msgspec.Struct, gc=False):
    """A reading as a format read it. Ingest checks its names, size and time, so formats need not."""

    device_id: str | None
    """None: the device that the route or the token names."""
    time: int | datetime | Invalid | None
    """An instant, a wall-clock time, why the time is unreadable (harmless on the server's clock), or absent."""
    values: dict[str, Value]
    source_id: str | None = None
    image: Image | None = None
    warnings: tuple[str, ...] = ()
    units: dict[str, str] | None = None
    """Units by metric name, for metrics that have none yet."""
    device_name: str | None = None
    """A name for a device that has none yet."""
    quoted: dict[str, str] | None = None
    """By metric name, the text as sent of each quoted value that was read as a number or dropped as NaN."""


class Rejection(msgspec.Struct, frozen=True):
    """Stands in a batch where a reading could not be read."""

    reason: str
    device_id: str | None = None


class Reading(msgspec.Struct, gc=False):
    """A stored reading."""

    device_id: str
    data_id: str
    time_us: int
    received_us: int
    values: dict[str, Value]
    source_id: str | None = None
    image: StoredImage | None = None


class Note(msgspec.Struct, frozen=True):
    """Why the reading at `index` of a request was rejected, or what it was warned of."""

    index: int
    reason: str
    device_id: str | None


class Verdict(msgspec.Struct):
    """What became of each reading of a request. A `data_ids` entry that is not None is durably stored."""

    data_ids: list[str | None] = []
    rejected: list[Note] = []
    warnings: list[Note] = []
    forbidden: int = 0
    """How many of the rejected were for a device outside the token's rights."""

    @property
    def accepted(self) -> int:
        return len(self.data_ids) - len(self.rejected)


def text_value(text: str) -> Value | None:
    """What quoted text stands for: a plain decimal is a number, a dead sensor's `NaN` is None, the rest is text."""
    if is_plain_decimal(text):
        try:
            return parse_number(text)
        except Invalid:
            return text  # Too long for a measurement, so a serial number.
    return None if len(text) <= 9 and text.lower() in _DEAD_SENSOR else text
