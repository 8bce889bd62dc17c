"""Where in InfluxDB's data model a metric belongs that came as line protocol."""

import msgspec


class Origin(msgspec.Struct, frozen=True, gc=False, omit_defaults=True):
    """A metric's name cannot say this: JSON gives the same names, and long ones are cut."""

    measurement: str
    field: str
    tags: tuple[tuple[str, str], ...] = ()
    """All of the line's tags, the one that names the device included, sorted by key."""
    database: str | None = None
    """The database or bucket that the request named."""

    def encode(self) -> str:
        """The text that is stored with the metric."""
        return msgspec.json.encode(self).decode()


def decode_origin(text: str) -> Origin:
    """Raises `ValueError` for text that `Origin.encode` did not write."""
    return msgspec.json.decode(text, type=Origin)
