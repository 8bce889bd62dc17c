"""Alert rules. A change adds a version and none is removed, since a report shows the limits of its day."""

from collections.abc import Callable, Collection

import msgspec

from sensorday.alerts.rules.model import Rule, RuleSet
from sensorday.store.changes import Changes, RecordCache
from sensorday.store.layout import read_all
from sensorday.store.ports import Table

RULES = "#rules"

_decode = msgspec.json.Decoder(Rule).decode


class RuleRecords:
    def __init__(self, table: Table, changes: Changes, clock: Callable[[], int]) -> None:
        self._table = table
        self._changes = changes
        self._clock = clock
        self._cache = RecordCache(changes, self._load)

    async def cached(self) -> RuleSet:
        """The same object until a rule changes, which shows within a second or two."""
        return await self._cache.get(RULES)

    async def fresh(self) -> RuleSet:
        return (await self._cache.reload([RULES]))[RULES]

    async def add_version(self, rule: Rule, after: RuleSet) -> Rule:
        """Gives the rule with its times. They rise even if the clock has been set back."""
        now_us = max(self._clock(), after.changed_us + 1)
        rule = msgspec.structs.replace(rule, created_us=rule.created_us or now_us, changed_us=now_us)
        await self._table.put([(RULES, f"{now_us:018}#{rule.id}", {"rule": msgspec.json.encode(rule).decode()})])
        await self._changes.announce([RULES])
        return rule

    async def _load(self, _: Collection[str]) -> dict[str, RuleSet]:
        return {RULES: RuleSet([_decode(item["rule"]) for _, item in await read_all(self._table, RULES)])}
