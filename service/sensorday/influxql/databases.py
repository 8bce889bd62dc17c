"""Which series a database, a retention policy and FROM choose."""

from collections.abc import Mapping, Sequence
from functools import cache

from sensorday.influxql.budget import Budget
from sensorday.influxql.series import Series
from sensorday.influxql.syntax import Measurement

ALL_DATABASES = "sensorday"
"""The database that holds every series."""
DEFAULT_POLICY = "autogen"
ANY_POLICY = "*"


def split_bucket(bucket: str) -> tuple[str, str]:
    """The database and the retention policy that a write named."""
    database, _, policy = bucket.partition("/")
    return database, policy or DEFAULT_POLICY


def choose_series(
    known: Mapping[str, list[Series]],
    sources: Sequence[Measurement],
    database: str | None,
    policy: str | None,
    budget: Budget,
) -> list[Series]:
    """Without `sources`, from every measurement.

    A database or a policy that nothing was written to excludes nothing, so that a dashboard finds its series under the
    names that they had before a move. A series that was written to no database is in all of them.
    """

    @cache
    def databases() -> set[str]:
        buckets = {one.bucket for members in known.values() for one in members if one.bucket}
        return {name for bucket in buckets for name in (bucket, split_bucket(bucket)[0])}

    chosen: dict[Series, None] = {}
    for source in sources or map(Measurement, known):
        names = [source.name] if isinstance(source.name, str) else filter(source.name.matches, known)
        for members in (known.get(name, []) for name in names):
            budget.check_time()
            buckets = {one.bucket for one in members if one.bucket}
            if (wanted := source.database or database or ALL_DATABASES) != ALL_DATABASES:
                own = {bucket for bucket in buckets if wanted in (bucket, split_bucket(bucket)[0])}
                buckets = own if own or (buckets and wanted in databases()) else buckets
            wanted = source.policy or policy or DEFAULT_POLICY
            buckets = {bucket for bucket in buckets if split_bucket(bucket)[1] == wanted} or buckets
            chosen |= dict.fromkeys(one for one in members if one.bucket is None or one.bucket in buckets)
    return list(chosen)
