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


def encode_origin(origin: Origin, device_id: str, first_bucket: str | None = None) -> str:
    """The text that is stored with the metric.

    The device's id is left empty, so that a fleet shares its cached metrics. Its first bucket is left out, so that
    the metric follows when that is renamed.
    """
    database = None if origin.database == first_bucket else origin.database
    tags = tuple((key, "" if value == device_id else value) for key, value in origin.tags)
    return msgspec.json.encode(msgspec.structs.replace(origin, tags=tags, database=database)).decode()


def decode_origin(text: str, device_id: str) -> Origin:
    """Raises `msgspec.MsgspecError` for text that `encode_origin` did not write."""
    origin = _DECODER.decode(text)
    return msgspec.structs.replace(origin, tags=tuple((key, value or device_id) for key, value in origin.tags))


_DECODER = msgspec.json.Decoder(Origin)
