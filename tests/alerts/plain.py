"""The rules as the manual words them, one reading at a time: what the product's evaluation is compared with."""

from datetime import UTC, timedelta

from sensorday.core.times import to_datetime


def _day_of_hours(hours, time_us, zone):
    """The date on which the hours around this time began, or None outside them."""
    if hours is None:
        return True
    local = to_datetime(time_us, zone)
    if hours.start < hours.end:
        return local.date() if hours.start <= local.time() < hours.end else None
    if local.time() >= hours.start:
        return local.date()
    return local.date() - timedelta(days=1) if local.time() < hours.end else None


def plain_limit(limit, readings, zone=UTC, *, is_overdue=False):
    """[since, until, peak] of each alert, for (time, Decimal) pairs in order. `is_overdue`: none came for long."""
    above, below, margin = (number and number.as_decimal() for number in (limit.above, limit.below, limit.hysteresis))

    def excess(value):
        return max(([] if above is None else [value - above]) + ([] if below is None else [below - value]))

    alerts, run, run_day, firing = [], [], None, False
    for time_us, value in readings:
        day = _day_of_hours(limit.hours, time_us, zone)
        if firing and excess(value) <= -margin:
            alerts[-1][1], firing, run = time_us, False, []
        elif firing:
            alerts[-1][2] = max(alerts[-1][2], value, key=lambda one: (excess(one), one))
        elif excess(value) > 0 and day:
            run, run_day = [*(run if day == run_day else []), (time_us, value)], day
            if firing := time_us - run[0][0] >= limit.for_us:
                alerts.append([run[0][0], None, max((one for _, one in run), key=lambda one: (excess(one), one))])
        else:
            run = []
    if is_overdue and run and not firing:
        alerts.append([run[0][0], None, max((one for _, one in run), key=lambda one: (excess(one), one))])
    return alerts


def plain_state(state, readings, now_us):
    """The same for a state rule without hours."""
    alerts, since_us = [], None
    for time_us, value in readings:
        if value == state.equals:
            since_us = time_us if since_us is None else since_us
            continue
        if since_us is not None and time_us - since_us >= state.for_us:
            alerts.append([since_us, time_us, state.equals])
        since_us = None
    if since_us is not None and now_us - since_us >= state.for_us:
        alerts.append([since_us, None, state.equals])
    return alerts
