"""The checks that the alert job owes: marks that readings have left, and timers for a rule's `for`."""

import secrets
from collections.abc import Sequence

import msgspec

from sensorday.store.changes import Changes
from sensorday.store.layout import STORE, read_all
from sensorday.store.ports import Attributes, Table

ALERT_CHECKS = "#alert-checks"

_SWEPT = (STORE, "rules-applied")


class Check(msgspec.Struct, frozen=True, array_like=True):
    """A reason to evaluate one rule for one device."""

    rule_id: str
    device_id: str
    first_us: int
    last_us: int
    """The times of the readings in question."""
    lag_us: int = 0
    """By how much the device's clock is slow, where that is known."""
    due_us: int = 0
    """For a timer, the service's time at which to check."""


class CheckRecords:
    def __init__(self, table: Table, changes: Changes) -> None:
        self.has_new_marks = False
        """This replica has stored marks since it last read them."""
        self._table = table
        self._changes = changes

    async def add_marks(self, checks: Sequence[Check], now_us: int) -> None:
        prefix = f"mark#{now_us:018}#{secrets.token_hex(6)}"
        await self._table.put([(ALERT_CHECKS, f"{prefix}#{n}", _item(check)) for n, check in enumerate(checks)])
        self.has_new_marks = True

    async def marks(self, limit: int) -> dict[str, Check]:
        """The oldest, by key."""
        self.has_new_marks = False
        page = await self._table.query(ALERT_CHECKS, "mark#", "mark$", limit=limit)
        self.has_new_marks |= page.last_key is not None
        return {key: _check(item) for key, item in page.rows}

    async def delete_marks(self, keys: Sequence[str]) -> None:
        await self._table.delete([(ALERT_CHECKS, key) for key in keys])

    def generation(self) -> int:
        """Rises when a restore may have added timers."""
        return self._changes.generation(ALERT_CHECKS)

    async def timers(self) -> list[Check]:
        return [_check(item) for _, item in await read_all(self._table, ALERT_CHECKS, "timer#", "timer$")]

    async def save_timer(self, timer: Check) -> None:
        await self._table.put([(ALERT_CHECKS, _timer_key(timer), _item(timer))])

    async def delete_timer(self, timer: Check) -> None:
        await self._table.delete([(ALERT_CHECKS, _timer_key(timer))])

    async def swept_us(self) -> int:
        """The rules up to this version have been checked for all their devices."""
        return int((await self._table.get(*_SWEPT) or {}).get("version", 0))

    async def save_swept(self, rules_us: int) -> None:
        await self._table.put([(*_SWEPT, {"version": rules_us})])


def _timer_key(timer: Check) -> str:
    return f"timer#{timer.rule_id}#{timer.device_id}"


def _item(check: Check) -> Attributes:
    return {"check": msgspec.json.encode(check).decode()}


def _check(item: Attributes) -> Check:
    return msgspec.json.decode(item["check"], type=Check)
