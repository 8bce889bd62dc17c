import pytest

from sensorday.core.times import DAY, MINUTE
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
    assert days_left([(0, 11 * GIB), (DAY, 20 * GIB)], 4 * DAY, use) == 40
    assert days_left([(0, 9 * GIB)], 4 * DAY, use) is None
    assert days_left([(0, 11 * GIB)], 59 * MINUTE, use) is days_left([], DAY, use) is None
    assert days_left([], DAY, DiskUse(32 * GIB, 0, 0)) == 0
