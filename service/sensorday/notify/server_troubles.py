"""What every service watches on its own machine: the disk, the database and the clock."""

from math import inf

from sensorday.core.errors import Damaged, Unavailable
from sensorday.fleet.last_seen import LastSeen
from sensorday.notify.troubles import Trouble
from sensorday.store.disk_watch import DiskWatch, margin_bytes
from sensorday.store.ports import Table

_DISK_WARNING_DAYS = 7
_MAKE_ROOM = "delete readings or pictures, set keep, or make room on the disk"


def server_troubles(disk: DiskWatch, table: Table, last_seen: LastSeen) -> list[Trouble]:
    async def check_disk() -> str | bool | None:
        if disk.use is None:
            return None
        if disk.is_full():
            return f"readings are refused; {_MAKE_ROOM}"
        try:
            await table.check()
        except Damaged:
            pass
        except Unavailable:
            return "readings are refused, since the database cannot be written; check the disk, and any quota on it"
        # Tidying up gives a little room, which readings soon take again.
        return None if disk.use.free_bytes < 2 * margin_bytes(disk.use.total_bytes) else False

    async def check_room() -> str | bool | None:
        if (use := disk.use) is None or disk.is_full():
            return None
        # A small card that is not filling is no trouble until pictures have only this much left.
        little_bytes = (use.free_bytes - use.picture_room_bytes) / 4
        days = inf if disk.days_left is None else disk.days_left * use.picture_room_bytes / use.free_bytes
        if (room := min(use.picture_room_bytes / little_bytes, days / _DISK_WARNING_DAYS)) >= 1:
            return False if room >= 2 else None  # A disk that hovers around the mark is one trouble.
        when = "pictures are refused" if disk.is_low else "pictures will soon be refused"
        return f"{use.free_bytes // 10**6:,} MB are free, so {when}, and readings next; {_MAKE_ROOM}"

    async def check_damage() -> str | bool | None:
        return table.stats.damaged and "some stored data cannot be read; run sensorday check, and do as it says"

    async def check_clock() -> str | bool | None:
        return last_seen.clock_trouble() or False

    return [
        Trouble("disk", "the disk is full or failing", "the disk takes readings again", check_disk, 10),
        Trouble("room", "the disk is nearly full", "the disk has room again", check_room, 60),
        Trouble("damage", "the database is damaged", "no damage is left in the database", check_damage),
        Trouble("clock", "the clock may be wrong", "the clock is steady again", check_clock),
    ]
