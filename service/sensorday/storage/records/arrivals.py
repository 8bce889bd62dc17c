"""The fleet's arrivals in a few items: a log for each replica, and a snapshot into which the logs are folded."""

import zlib
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from sensorday.domain.activity import Activity, Event, Outage
from sensorday.storage.layout import read_all
from sensorday.storage.ports import Attributes, Change, Item, Table
from sensorday.storage.records.packing import PACKED, fits, pack, unpack

ARRIVALS = "#arrivals"
RESTORED_ARRIVALS = "#restored-arrivals"
"""Where a restore leaves a backup's arrivals, until the next snapshot has taken them in."""

LOG_SECONDS = 10
"""A running replica adds to its log at least this often."""
SNAPSHOT_SECONDS = 300

# With the longest device ids, and no gain from compression, an item stays under DynamoDB's 400 KB.
EVENTS_AN_ITEM = 400
_DIRECTORY = "directory"


class LogEntry(msgspec.Struct, array_like=True):
    number: int
    """Counts a replica's entries from 1."""
    complete_us: int
    """The replica's events up to this time are in this entry or an earlier one."""
    events: list[Event] = []
    outages: list[Outage] = []
    is_last: bool = False
    """The replica has stopped, and nothing that it saw is lost."""


class Snapshot(msgspec.Struct, array_like=True):
    taken_us: int
    devices: dict[str, Activity]
    outages: list[Outage] = []


def _log_key(replica: str, number: int) -> str:
    return f"log#{replica}#{number:012}"


class Check(msgspec.Struct, array_like=True):
    """A reason to evaluate one rule for one device."""

    rule_id: str
    device_id: str
    first_us: int
    last_us: int
    """The times of the readings in question."""
    arrived_after_us: int | None = None
    """If set, it is not known which of the readings are new, and only those that arrived since then count."""


class Progress(msgspec.Struct, array_like=True):
    """What the evaluation of alerts must remember of the log entries that it drops."""

    rules_us: int = 0
    """The rules up to this version have been applied to their devices."""
    timers: list[tuple[int, Check]] = []
    """The states that are being held, and when each will fire."""


class ArrivalLog:
    def __init__(self, table: Table) -> None:
        self._table = table
        self._parts = 1

    async def directory(self) -> tuple[list[str], int]:
        """The replicas that have a log, and how many snapshots have been taken."""
        item = await self._table.get(ARRIVALS, _DIRECTORY) or {}
        return item.get("replicas", []), item.get("snapshots", 0)

    async def register(self, replica: str) -> None:
        await self._table.update(ARRIVALS, _DIRECTORY, Change(add={"replicas": [replica]}))

    async def unregister(self, replica: str) -> None:
        await self._table.update(ARRIVALS, _DIRECTORY, Change(discard={"replicas": [replica]}))

    async def append(self, replica: str, entry: LogEntry) -> None:
        await self._table.put([(ARRIVALS, _log_key(replica, entry.number), pack(entry))])

    async def read(self, replica: str, after: int) -> list[LogEntry]:
        rows = await read_all(self._table, ARRIVALS, _log_key(replica, after + 1), f"log#{replica}$")
        return [unpack(item, LogEntry) for _, item in rows]

    async def trim(self, replica: str, through: int) -> None:
        rows = await read_all(self._table, ARRIVALS, _log_key(replica, 0), _log_key(replica, through))
        await self._table.delete([(ARRIVALS, key) for key, _ in rows])

    async def snapshot(self) -> list[Snapshot]:
        rows = await read_all(self._table, ARRIVALS, "snapshot#", "snapshot$")
        self._parts = max([self._parts, *(item["parts"] for _, item in rows)])
        return [unpack(item, Snapshot) for _, item in rows]

    async def save_snapshot(self, snapshot: Snapshot) -> int:
        """Gives the number of snapshots taken."""
        parts = _split(snapshot, self._parts)
        self._parts = len(parts)
        # The number of parts only ever doubles. With the last written first, a device that moves is never in none.
        for place in reversed(range(len(parts))):
            await self._table.put([(ARRIVALS, f"snapshot#{place:04}", parts[place] | {"parts": len(parts)})])
        item = await self._table.update(ARRIVALS, _DIRECTORY, Change(increment=["snapshots"])) or {}
        return int(item["snapshots"])

    async def progress(self) -> Progress:
        item = await self._table.get(ARRIVALS, "progress")
        return unpack(item, Progress) if item else Progress()

    async def save_progress(self, progress: Progress) -> None:
        await self._table.put([(ARRIVALS, "progress", pack(progress))])

    async def restored(self) -> dict[str, Snapshot]:
        rows = await read_all(self._table, RESTORED_ARRIVALS)
        return {key: unpack(item, Snapshot) for key, item in rows}

    async def drop_restored(self, keys: Sequence[str]) -> None:
        await self._table.delete([(RESTORED_ARRIVALS, key) for key in keys])


def backup_items(devices: Mapping[str, Activity]) -> Iterator[Item]:
    for part in _split(Snapshot(0, dict(devices)), 1) if devices else ():
        yield RESTORED_ARRIVALS, f"{zlib.crc32(part[PACKED].encode()):08x}", part


def _split(snapshot: Snapshot, count: int) -> list[Attributes]:
    parts = [Snapshot(snapshot.taken_us, {}, snapshot.outages) for _ in range(count)]
    for device_id, activity in snapshot.devices.items():
        parts[zlib.crc32(device_id.encode()) % count].devices[device_id] = activity
    packed = [pack(part) for part in parts]
    return packed if all(map(fits, packed)) or count > len(snapshot.devices) else _split(snapshot, 2 * count)
