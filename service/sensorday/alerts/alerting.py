"""The parts of alerting, wired together."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from operator import countOf

from sensorday.access.audit import Audit
from sensorday.access.model import Grant
from sensorday.alerts.dispatch import Dispatch
from sensorday.alerts.evaluation.checks import CheckRecords, RuleFilter
from sensorday.alerts.evaluation.job import Evaluation
from sensorday.alerts.evaluation.no_data import NoData
from sensorday.alerts.evaluation.silence import Recovery, SilenceWatch
from sensorday.alerts.messages import Composer
from sensorday.alerts.overview import Overviews
from sensorday.alerts.receipts import Receipts
from sensorday.alerts.records import AlertRecords, Mutes, OpenAlerts, RuleRecords
from sensorday.alerts.rules.service import Rules
from sensorday.alerts.service import Alerts
from sensorday.core.errors import Unavailable
from sensorday.fleet.catalog import Catalog
from sensorday.fleet.index import FleetIndex
from sensorday.fleet.last_seen import FleetStatus, LastSeen
from sensorday.fleet.problems import Problems
from sensorday.notify.delivery import Delivery
from sensorday.notify.recipients import Recipients, Use
from sensorday.notify.troubles import Heartbeat
from sensorday.query.service import Queries
from sensorday.store.changes import Changes
from sensorday.store.clock import ServiceClock
from sensorday.store.ports import Table

_STALLED_SECONDS = 30
# Only a write shows that an idle store can be written. More of them would wear its disk.
_WRITE_TEST_SECONDS = 600


class Alerting:
    def __init__(
        self,
        table: Table,
        changes: Changes,
        catalog: Catalog,
        index: FleetIndex,
        queries: Queries,
        recipients: Recipients,
        delivery: Delivery,
        audit: Audit,
        clock: ServiceClock,
        last_seen: LastSeen,
        problems: Problems,
        is_imported: Callable[[int], Awaitable[bool]],
    ) -> None:
        self._last_seen = last_seen
        self._catalog = catalog
        rules = RuleRecords(table, changes, clock)
        alerts, mutes = AlertRecords(table, changes), Mutes(table, changes, clock)
        self.mutes = mutes

        checks = CheckRecords(table, changes)
        self.filter = RuleFilter(rules, alerts, checks, last_seen, problems)
        self.status = FleetStatus(last_seen, alerts.firing_devices, mutes.all)
        self.devices_in_alarm = 0

        self.open_alerts = OpenAlerts(alerts)
        no_data = NoData(last_seen, self.open_alerts, catalog, queries, is_imported)
        silence = SilenceWatch(last_seen, self.open_alerts, catalog, no_data)
        recovery = Recovery(last_seen, rules, queries, index, is_imported)
        self.evaluation = Evaluation(last_seen, checks, rules, self.open_alerts, silence, recovery, queries, catalog)
        self._composer = Composer(queries, catalog, self.open_alerts, mutes, recipients, clock)
        receipts = Receipts(alerts, self._composer, catalog, queries, clock)
        delivery.revisers.append(receipts.revised)
        delivery.on_delivered.append(receipts.record)
        self.dispatch = Dispatch(self.open_alerts, rules, mutes, silence, table, self._composer, delivery, last_seen)
        self.heartbeat = Heartbeat(self.is_working, last_seen.seconds)

        self._rule_records = rules
        self.rules = Rules(rules, recipients, queries, index, audit, clock)
        self.overviews = Overviews(rules, catalog, recipients, delivery, clock)
        self.alerts = Alerts(alerts, mutes, last_seen, catalog, index, audit, clock)

    async def prepare(self, base_url: str, heartbeat_url: str | None, *, is_alone: bool) -> None:
        """Call before taking readings: a replica must be listed before it can be missed."""
        self._composer.base_url, self.heartbeat.url, self._last_seen.is_alone = base_url, heartbeat_url, is_alone
        with suppress(Unavailable):  # A full disk must not keep the service from starting. The job tries again.
            await self._last_seen.tick()

    async def tick(self) -> None:
        """Runs every second on each replica."""
        if self.heartbeat.url:
            self._last_seen.save_within(_WRITE_TEST_SECONDS)
        await self._last_seen.tick()
        self.devices_in_alarm = countOf((await self.open_alerts.records.firing_devices()).values(), "alarm")

    def is_working(self) -> bool:
        """Whether this replica is evaluating alerts and storing their messages, with nothing failing."""
        recent = self._last_seen.seconds() - _STALLED_SECONDS
        steps = (self.evaluation.succeeded, self.dispatch.succeeded)
        has_stepped = all(succeeded is not None and succeeded > recent for succeeded in steps)
        return (
            has_stepped
            and self.evaluation.last_failed < recent - 3 * _STALLED_SECONDS
            and self._last_seen.is_up_to_date()
        )

    async def named(self) -> tuple[list[str], list[tuple[str, ...]]]:
        """The recipients that the rules for the whole fleet name, and those of each rule and of each group."""
        rules, groups = (await self._rule_records.cached()).current.values(), await self._catalog.groups.all()
        fleet_wide = [one for rule in rules if rule.device_id is None and not rule.groups for one in rule.notify]
        of_group = {name: group.notify for name, group in groups.items()}
        of_rules = [rule.channel_ids + of_group.get(name, ()) for rule in rules for name in rule.groups or ("",)]
        return fleet_wide, [*of_rules, *of_group.values()]

    async def uses(self) -> list[Use]:
        rules = (await self._rule_records.fresh()).current.values()
        uses = [Use("rule", one.id, one.name, one.groups, one.channel_ids) for one in rules]
        groups = (await self._catalog.groups.all()).values()
        return uses + [Use("group", one.name, one.name, (one.name,), one.notify) for one in groups if one.notify]

    async def forget_device(self, device_id: str, by: Grant | None) -> None:
        """After its deletion. Its alerts stay in the history, and the evaluation closes those that are firing."""
        await self.mutes.end([device_id])
        await self._last_seen.note_deleted(device_id)
        await self.rules.forget_device(by, device_id)
