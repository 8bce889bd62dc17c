import pytest

from sensorday.core.times import DAY
from sensorday.store.disk_watch import DiskUse, days_left

MIB, GIB = 2**20, 2**30


@pytest.mark.parametrize(
    ("total", "free", "state"),
    [(32 * GIB, 513 * MIB, "ok"), (32 * GIB, 511 * MIB, "low"), (32 * GIB, 3 * MIB, "full"), (GIB, 110 * MIB, "ok")],
)
def test_pictures_are_refused_long_before_readings(total, free, state):
    assert DiskUse(total, free, 0).state == state


def test_days_left_follow_the_free_space():
    use = DiskUse(32 * GIB, 10 * GIB, 0)

    def left(*free_gib):
        return days_left([(day * DAY, one * GIB) for day, one in enumerate(free_gib)], len(free_gib) * DAY, use)

    assert left(12, 11.5, 11, 10.5) == left(30, 11.5, 11, 10.5) == left(30, 29.5, 29, 28.5) == 20
    # One import, wherever it falls, and also if a sample was taken during it.
    assert left(30, 10, 10, 10) is left(30, 20, 10, 10) is left(30, 30, 20, 10) is left(30, 30, 30, 30) is None
    assert left(30, 20) is left(8, 9, 9, 10) is left() is None
    assert days_left([], DAY, DiskUse(32 * GIB, 0, 0)) == 0
