"""Which of a device's readings and pictures are past the age that it keeps them for."""

from collections.abc import Callable

from sensorday.domain.settings import DeviceSettings
from sensorday.domain.times import DAY, EARLIEST, HOUR, SECOND


def kept_from(keep_us: int | None, clock: Callable[[], int]) -> int:
    """The oldest instant that is kept. `clock` must give a time that has surely been reached."""
    return EARLIEST if keep_us is None else max(EARLIEST, clock() - keep_us)


def longest_pause_us(age_us: int, *, of_pictures: bool) -> int:
    """Between two of a device's deletes. Long pauses save writes, but a picture is shown until it is deleted."""
    return min(max(age_us // 100, SECOND), HOUR if of_pictures else DAY)


def expired_reading(settings: DeviceSettings) -> str:
    return (
        f"the reading is older than the {settings.keep_readings} that this device keeps readings for, so it has "
        "expired; check the device's clock, or raise keep.readings in its settings"
    )


def expired_picture(settings: DeviceSettings) -> str:
    return (
        f"the picture is older than the {settings.keep_pictures} that this device keeps pictures for, so it has "
        "expired; check the device's clock, or raise keep.pictures in its settings"
    )
