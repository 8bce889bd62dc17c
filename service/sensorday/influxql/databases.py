"""Which series a database, a retention policy and FROM choose."""

from collections.abc import Mapping, Sequence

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
    known: Mapping[str, list[Series]], sources: Sequence[Measurement], database: str | None, policy: str | None
) -> list[Series]:
    """Without `sources`, from every measurement.

    A database or a policy that nothing was written to chooses nothing out, so that a dashboard finds its series under
    the names that they had before a move. A series that was written to no database is in all of them.
    """
    chosen: dict[Series, None] = {}
    for name, members in known.items():
        for source in sources or [Measurement(name)]:
            if source.matches(name):
                own = _in_database(members, known, source.database or database)
                chosen |= dict.fromkeys(_in_policy(own, source.policy or policy or DEFAULT_POLICY))
    return list(chosen)


def _in_database(members: list[Series], known: Mapping[str, list[Series]], database: str | None) -> list[Series]:
    if not database or database == ALL_DATABASES:
        return members
    own = [one for one in members if one.bucket is None or database in (one.bucket, split_bucket(one.bucket)[0])]
    if len(own) == len(members):
        return own
    buckets = (one.bucket for others in known.values() for one in others if one.bucket)
    return own if any(database in (bucket, split_bucket(bucket)[0]) for bucket in buckets) else members


def _in_policy(members: list[Series], policy: str) -> list[Series]:
    if not any(one.bucket and split_bucket(one.bucket)[1] == policy for one in members):
        return members
    return [one for one in members if one.bucket is None or split_bucket(one.bucket)[1] == policy]
