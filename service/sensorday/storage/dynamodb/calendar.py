"""Which local days have data."""

from datetime import date, timedelta

from sensorday.domain.ranges import TimeRange, whole_days
from sensorday.domain.times import DAY, to_datetime
from sensorday.runtime.tasks import each
from sensorday.storage.dynamodb.days import SAMPLE, list_days
from sensorday.storage.layout import key_time, readings_pk, time_key
from sensorday.storage.ports import Table


async def local_days(table: Table, device_id: str, span: TimeRange) -> list[date]:
    """Exact after deletes and crashes too, because only a reading that is there counts as proof.

    Each day item names one of its readings. One batch get of those proves most days, and a one-item Query
    settles each day that is left.
    """
    days = await list_days(table, device_id, span.first_day, span.last_day)
    samples = await table.get_many(
        (readings_pk(device_id, day.day), day.item[SAMPLE]) for day in days if SAMPLE in day.item
    )
    instants = (key_time(data_id) for _, data_id in samples)
    proven = {to_datetime(at, span.zone).date() for at in instants if span.start_us <= at < span.end_us}

    unproven: list[tuple[date, int, int]] = []
    for day in days:
        start_us, end_us = max(day.day * DAY, span.start_us), min((day.day + 1) * DAY, span.end_us)
        local = to_datetime(start_us, span.zone).date()
        while start_us < end_us:
            next_us = min(whole_days(local, local, span.zone).end_us, end_us)
            if local not in proven and start_us < next_us:
                unproven.append((local, start_us, next_us))
            local, start_us = local + timedelta(1), max(start_us, next_us)

    async def confirm(part: tuple[date, int, int]) -> None:
        local, start_us, end_us = part
        pk = readings_pk(device_id, start_us // DAY)
        if local not in proven and (await table.query(pk, time_key(start_us), time_key(end_us), limit=1)).rows:
            proven.add(local)

    await each(unproven, confirm)
    return sorted(proven)
