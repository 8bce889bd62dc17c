"""What the use cases need from storage: a table of small records and a store of pictures. Readings are in engine.py.

Every call ends within the time budget (core/time_budget.py), or raises `Unavailable`. A write that raised may
still have landed.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from sensorday.core.errors import Unavailable
from sensorday.store.conditions import Condition

BINARY = "data"
"""The one attribute that may hold bytes."""

RECEIVED = "receivedAt"

Attributes = dict[str, Any]
"""Text, whole numbers, booleans, and sets of text (as non-empty lists, in no order)."""

Key = tuple[str, str]
Item = tuple[str, str, Attributes]
Row = tuple[str, Attributes]


@dataclass(frozen=True, slots=True)
class Index:
    """A keys-only index over the items that have both attributes. It may lag a moment behind the table."""

    name: str
    partition: str
    sort: str


@dataclass(slots=True)
class Page:
    rows: list[Row]
    last_key: str | None
    """The sort key to continue after. None only when nothing follows; a key does not promise that something does."""
    examined: int
    """Items read, those that the condition left out included."""


@dataclass(slots=True)
class Change:
    """An update of one item, safe to apply twice. No attribute appears in two fields."""

    assign: Attributes = field(default_factory=dict)
    default: Attributes = field(default_factory=dict)
    """Assigned only where the attribute is absent."""
    remove: Iterable[str] = ()
    add: dict[str, list[str]] = field(default_factory=dict)
    discard: dict[str, list[str]] = field(default_factory=dict)
    increment: Iterable[str] = ()
    """For versions, never for totals: a retry may count twice."""

    def applied_to(self, item: Attributes) -> Attributes:
        changed = self.default | item | self.assign
        changed |= {name: sorted({*item.get(name, ()), *members}) for name, members in self.add.items()}
        changed |= {name: sorted({*item.get(name, ())} - {*members}) for name, members in self.discard.items()}
        changed |= {name: item.get(name, 0) + 1 for name in self.increment}
        removed = set(self.remove)
        return {name: value for name, value in changed.items() if name not in removed and value != []}


@dataclass(slots=True)
class TableStats:
    """Running totals for `/metrics`, the writes that wait now, and the store's health."""

    queued: int = 0
    retries: int = 0
    read_units: float = 0
    write_units: float = 0
    damaged: bool | None = False
    """Whether damage is known. None from the service's start until the store has been verified."""


class Table(Protocol):
    stats: TableStats

    async def get(self, pk: str, sk: str) -> Attributes | None: ...

    async def get_many(self, keys: Iterable[Key]) -> dict[Key, Attributes]: ...

    async def query(
        self,
        pk: str,
        low: str | None = None,
        high: str | None = None,
        *,
        limit: int,
        after: str | None = None,
        descending: bool = False,
        where: Condition | None = None,
        consistent: bool = True,
    ) -> Page:
        """Examines up to `limit` items, or a few megabytes, with sort keys from `low` to `high` inclusive.

        `after` lies within those bounds.
        """

    async def query_index(
        self, index: Index, partition: str, *, limit: int, after: tuple[str, str] | None, descending: bool
    ) -> tuple[list[tuple[str, str]], bool]:
        """Devices' (index sort key, sort key) pairs that follow `after`, and whether more may follow."""

    async def put(self, items: Sequence[Item]) -> None:
        """Returns when all are durable. Keys may repeat. Concurrent calls share round trips."""

    async def delete(self, keys: Sequence[Key]) -> None: ...

    async def update(self, pk: str, sk: str, change: Change, only_if: Condition | None = None) -> Attributes | None:
        """The item after the change, created if need be. None if `only_if` did not hold."""

    async def delete_if(self, pk: str, sk: str, only_if: Condition) -> bool: ...

    async def check(self) -> None:
        """Raises `Misconfigured` for what an operator must mend, `Unavailable` for what may pass."""


class Objects(Protocol):
    """Keys are made by the layout and never hold a user's text."""

    async def put(self, key: str, data: bytes, content_type: str) -> None: ...

    async def get(self, key: str) -> bytes | None: ...

    async def exists(self, key: str) -> bool: ...

    async def delete(self, key: str) -> None: ...

    async def link(self, key: str) -> tuple[str, int] | None:
        """An address that opens with no token, and the seconds it lasts. None: the service serves the bytes."""

    async def check(self) -> None:
        """As `Table.check`."""


@dataclass(slots=True)
class Batch:
    """Readings of one device and UTC day, as `layout.reading_item` makes them, in the order of their request.

    A regular request's batches keep columns, and make `items` only when asked. All else is quick on either kind.
    """

    device_id: str
    day: int
    items: list[Item] = field(default_factory=list)
    times: list[int] = field(default_factory=list)
    """The instant of each item."""
    attributes: Attributes = field(default_factory=dict)
    """Every attribute that some item has, in order of first use, with its value in the last such item."""

    def add(self, item: Item, time_us: int) -> None:
        self.items.append(item)
        self.times.append(time_us)
        self.attributes.update(item[2])

    def data_ids(self) -> list[str]:
        return [item[1] for item in self.items]

    def values_of(self, attribute: str) -> list[Any]:
        """A metric's attribute in each item that has it."""
        return [item[2][attribute] for item in self.items if attribute in item[2]]

    def lies_within(self, attribute: str, low: float, high: float) -> bool:
        """Whether every value of an attribute that the batch has is from `low` to `high`."""
        values = self.values_of(attribute)
        return bool(low <= min(values) and max(values) <= high)

    def set_arrival(self, received_us: int) -> None:
        for attributes in (self.attributes, *(item[2] for item in self.items)):
            attributes[RECEIVED] = received_us


def transfer_seconds(size_bytes: int) -> float:
    """Time allowed for an upload on top of the time budget: none for a small one, then enough for 4 Mbit/s."""
    return max(0, size_bytes - 2**20) / 500_000


SMALL_ITEMS = 100
"""A write of up to this many items counts as live, not as a backfill."""

# Backfills are shed first, so that they cannot crowd out live readings.
_MAX_BEFORE_LARGE = 60_000
_MAX_BEFORE_SMALL = 100_000


def admit(stats: TableStats, items: int) -> None:
    """Counts the items as queued. The caller takes them off again."""
    if stats.queued >= (_MAX_BEFORE_SMALL if items <= SMALL_ITEMS else _MAX_BEFORE_LARGE):
        raise Unavailable("too many writes are waiting for the store; send the request again")
    stats.queued += items
