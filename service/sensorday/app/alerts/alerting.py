"""The parts of alerting, wired together."""

from collections.abc import Callable
from contextlib import suppress
from time import monotonic

from sensorday.app.activity import FleetActivity
from sensorday.app.alerts.alerts import Alerts
from sensorday.app.alerts.compose import Composer
from sensorday.app.alerts.delivery import Delivery
from sensorday.app.alerts.dispatch import Dispatch
from sensorday.app.alerts.evaluation import Evaluation
from sensorday.app.alerts.heartbeat import Heartbeat
from sensorday.app.alerts.open_alerts import OpenAlerts
from sensorday.app.alerts.rules import Rules
from sensorday.app.alerts.screen import Screen
from sensorday.app.alerts.silence import SilenceWatch
from sensorday.app.arrival_recorder import ArrivalRecorder
from sensorday.app.clock import ServiceClock
from sensorday.app.queries import Queries
from sensorday.app.status import FleetStatus
from sensorday.domain.errors import Invalid, Unavailable, shown
from sensorday.storage.ports import Table
from sensorday.storage.records.alerts import AlertRecords
from sensorday.storage.records.arrivals import ArrivalLog
from sensorday.storage.records.audit import Audit
from sensorday.storage.records.catalog import Catalog
from sensorday.storage.records.changes import Changes
from sensorday.storage.records.channels import ChannelRecords
from sensorday.storage.records.fleet_index import FleetIndex
from sensorday.storage.records.mutes import Mutes
from sensorday.storage.records.notification_batch import BatchRecord
from sensorday.storage.records.rules import RuleRecords

_STALLED_SECONDS = 30


class Alerting:
    def __init__(
        self,
        table: Table,
        changes: Changes,
        catalog: Catalog,
        index: FleetIndex,
        queries: Queries,
        delivery: Delivery,
        audit: Audit,
        clock: ServiceClock,
    ) -> None:
        seconds: Callable[[], float] = monotonic
        rules, channels = RuleRecords(table, changes, clock), ChannelRecords(table)
        alerts, mutes = AlertRecords(table, changes), Mutes(table, changes, clock)
        self.mutes = mutes

        self.activity = activity = FleetActivity(ArrivalLog(table), changes, clock, seconds)
        self.screen = Screen(rules, alerts)
        self.recorder = ArrivalRecorder(activity, self.screen, clock)
        self.status = FleetStatus(activity, alerts, mutes, clock)

        self.open_alerts = OpenAlerts(alerts)
        silence = SilenceWatch(activity, self.open_alerts, catalog, clock)
        self.evaluation = Evaluation(
            activity, self.recorder, rules, self.open_alerts, silence, queries, catalog, index, clock
        )
        self._composer = Composer(queries, catalog, self.open_alerts, mutes, clock)
        delivery.revise = self._composer.revised
        self.dispatch = Dispatch(
            self.open_alerts, rules, mutes, silence, BatchRecord(table), self._composer, delivery, activity, clock
        )
        self.heartbeat = Heartbeat(self.is_working, seconds)

        self._rule_records = rules
        self.rules = Rules(rules, channels, queries, index, self.screen, audit, clock)
        self.alerts = Alerts(alerts, mutes, activity, catalog, index, audit, clock)

    async def prepare(self, base_url: str, heartbeat_url: str | None, *, is_alone: bool) -> None:
        """Call before taking readings: a replica must be listed before it can be missed."""
        self._composer.base_url, self.heartbeat.url, self.activity.is_alone = base_url, heartbeat_url, is_alone
        with suppress(Unavailable):  # A full disk must not keep the service from starting. The job tries again.
            await self.recorder.tick()

    def is_working(self) -> bool:
        """Whether this replica is evaluating alerts and storing their messages, with nothing failing."""
        recent = self.activity.seconds() - _STALLED_SECONDS
        steps = (self.evaluation.succeeded, self.dispatch.succeeded)
        has_stepped = all(succeeded is not None and succeeded > recent for succeeded in steps)
        return (
            has_stepped
            and self.evaluation.last_failed < recent - 3 * _STALLED_SECONDS
            and self.recorder.is_up_to_date()
        )

    async def fleet_channels(self) -> set[str]:
        """Those that the rules for the whole fleet notify."""
        rules = (await self._rule_records.cached()).current.values()
        return {one for rule in rules if rule.device_id is None and rule.group is None for one in rule.notify}

    async def require_unused(self, channel_id: str) -> None:
        for rule in (await self._rule_records.fresh()).current.values():
            if channel_id in rule.channel_ids:
                raise Invalid(f"the rule {shown(rule.name)} notifies this channel; take it out of the rule first")

    async def forget_device(self, device_id: str) -> None:
        """After its deletion. Its alerts stay in the history, and the evaluation closes those that are firing."""
        await self.mutes.end([device_id])
        await self.recorder.note_deleted(device_id)
