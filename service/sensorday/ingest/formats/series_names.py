"""Metric names for formats whose series have several parts: `disk.used{fstype=ext4,path=/}`.

Each part escapes the marks that would end it, so no two series get the same name.
"""

import re
from collections.abc import Mapping
from functools import lru_cache
from hashlib import blake2b

from sensorday.core.errors import Invalid, shown
from sensorday.core.limits import MAX_LABEL_CHARS, MAX_METRIC_NAME_BYTES
from sensorday.core.names import is_label
from sensorday.core.readings import Draft


def _escapes(marks: str) -> dict[int, str]:
    return {ord(mark): "\\" + mark for mark in "\\" + marks}


_MEASUREMENT, _FIELD, _TAG_KEY, _TAG_VALUE = map(_escapes, (".{", "{", ",=", ","))

_HAS_TAGS = re.compile(r"(?:[^\\{]++|\\.)*+\{.*\}").fullmatch

BUCKET_TAG = "_bucket"
"""InfluxDB reserves names that begin with an underscore, so no sender's own tag has this one."""

Stem = tuple[str, str]
"""What comes before and after the field in the names of one series."""


def series_stem(measurement: str, tags: Mapping[str, str]) -> Stem:
    listed = ",".join(f"{key.translate(_TAG_KEY)}={tags[key].translate(_TAG_VALUE)}" for key in sorted(tags))
    return fitted(measurement.translate(_MEASUREMENT)), fitted(f"{{{listed}}}") if tags else ""


def metric_name(stem: Stem, field: str) -> str:
    """A field called `value` says nothing, and is left out."""
    before, after = stem
    return fitted(before + after if field == "value" else f"{before}.{field.translate(_FIELD)}{after}")


def bucket_name(database: str, retention_policy: str = "") -> str | None:
    """One name for a bucket of InfluxDB 2 and for the database and retention policy that InfluxDB 1 calls it."""
    name = f"{database}/{retention_policy}".rstrip("/").removesuffix("/autogen")
    if database and not is_label(name, MAX_LABEL_CHARS):
        raise Invalid(f"{shown(name)} is not a bucket or database; use up to {MAX_LABEL_CHARS} printable characters")
    return name if database else None


@lru_cache(4096)
def in_bucket(name: str, bucket: str) -> str:
    """The name of a metric in a bucket other than its device's first: `air.temp{_bucket=oven}`."""
    tag = f"{BUCKET_TAG}={bucket.translate(_TAG_VALUE)}"
    return fitted(f"{name[:-1]},{tag}}}" if _HAS_TAGS(name) else f"{name}{{{tag}}}")


def move_to_bucket(draft: Draft, bucket: str) -> None:
    """Renames the draft's metrics by `in_bucket`."""
    if origins := draft.origins:
        draft.origins = {in_bucket(name, bucket): origins[name] for name in (*draft.values, *(draft.quoted or ()))}
    draft.values = {in_bucket(name, bucket): value for name, value in draft.values.items()}
    draft.quoted = draft.quoted and {in_bucket(name, bucket): text for name, text in draft.quoted.items()}


def fitted(name: str) -> str:
    """`name`, or if that is too long for a metric, its beginning and a digest of the whole."""
    encoded = name.encode()
    if len(encoded) <= MAX_METRIC_NAME_BYTES:
        return name
    ending = "~" + blake2b(encoded, digest_size=8).hexdigest()
    return encoded[: MAX_METRIC_NAME_BYTES - len(ending)].decode(errors="ignore") + ending
