"""The job that turns what is due into stored messages.

The order of its writes makes each message exist once, whenever it is stopped: the batch, on condition that no other
replica has begun one; its messages, whose ids follow from it; each alert's record of them; then the batch's end.
"""

import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial

from msgspec.structs import replace

from sensorday.alerts.evaluation.silence import SilenceWatch
from sensorday.alerts.flapping import Flapping
from sensorday.alerts.messages import Composer
from sensorday.alerts.model import Alert, Mute, Notification, NotificationBatch, due_notification
from sensorday.alerts.records import Mutes, OpenAlerts, RuleRecords
from sensorday.alerts.rules.model import RuleSet
from sensorday.core.tasks import each
from sensorday.fleet.last_seen import LastSeen
from sensorday.fleet.last_seen_records import pack, unpack
from sensorday.notify.delivery import Delivery
from sensorday.notify.records import OUTBOX
from sensorday.store.conditions import Not, Test, exists
from sensorday.store.ports import Change, Table

# A message waits until nothing more has become due for a moment, which is longer where other replicas may have news.
_QUIET_SECONDS = 2
_SHARED_QUIET_SECONDS = 4
_MAX_WAIT_SECONDS = 8
# A buffer may come in many requests. Once a rule's late alarms have been told, its next ones gather for this long.
_LATE_EVERY_SECONDS = 300
_MAX_NOTIFICATIONS = 5000
_NO_MUTE = Mute()
_BATCH_KEY = (OUTBOX, "batch")


@dataclass(eq=False)
class Dispatch:
    _alerts: OpenAlerts
    _rules: RuleRecords
    _mutes: Mutes
    _silence: SilenceWatch
    _table: Table
    _composer: Composer
    _delivery: Delivery
    _last_seen: LastSeen
    _may_be_unfinished: bool = True
    _due_since: dict[str, float] = field(default_factory=dict)
    _late_told: dict[str, float] = field(default_factory=dict)
    """When a late alarm of each rule last left."""
    succeeded: float | None = None
    """When a step last ended with nothing amiss, in monotonic seconds."""

    async def start(self) -> None:
        self._may_be_unfinished, self._due_since = True, {}

    async def step(self) -> None:
        await self._dispatch()
        self.succeeded = self._last_seen.seconds()

    async def _dispatch(self) -> None:
        if self._may_be_unfinished:
            await self._finish(await self._batch())
        if not self._alerts.by_id:
            return
        rules, mutes = await self._rules.cached(), await self._mutes.latest()
        due = {one.alert_id: one for one in await self._due([*self._alerts.by_id.values()], rules, mutes)}
        if not (alert_ids := self._ready(due)):
            return
        # The last batch is read before the alerts, so that what another replica tells meanwhile fails the condition.
        last = await self._batch()
        if last.notifications:
            await self._finish(last)
            return
        alerts = await self._alerts.records.get_many(alert_ids[:_MAX_NOTIFICATIONS])
        self._alerts.remember(alerts)
        if notifications := await self._due(alerts, rules, mutes):
            batch = NotificationBatch(last.number + 1, secrets.token_hex(8), tuple(notifications))
            self._may_be_unfinished = True
            if await self._replace_batch(last, batch):
                await self._finish(batch)

    async def _due(self, alerts: Sequence[Alert], rules: RuleSet, mutes: Mapping[str, Mute]) -> list[Notification]:
        audience = await self._composer.audience(alerts)

        def due(alert: Alert) -> Notification | None:
            rule, mute = rules.current.get(alert.rule_id), mutes.get(alert.device_id, _NO_MUTE)
            return due_notification(alert, rule and audience.addressed(rule, alert), mute, audience.now_us)

        flapping = Flapping(self._alerts.by_id.values(), due, audience.now_us)
        return [one for one in map(flapping.due, alerts) if one]

    def _ready(self, due: dict[str, Notification]) -> list[str]:
        """The alerts to tell of now, once those that belong in the same message have had time to join them."""
        by_id, now = self._alerts.by_id, self._last_seen.seconds()
        held = self._silence.held_back(by_id[key] for key in due) if due else set()
        late = {key: by_id[key].rule_id for key, one in due.items() if one.event == "late" and one.channels}
        gathering = {rule_id for rule_id, told in self._late_told.items() if now - told < _LATE_EVERY_SECONDS}
        held |= {key for key, rule_id in late.items() if rule_id in gathering and by_id[key].late}
        self._due_since = {key: self._due_since.get(key, now) for key in due if key not in held}
        if not self._due_since:
            return []
        quiet = _SHARED_QUIET_SECONDS if self._last_seen.others() else _QUIET_SECONDS
        waits = [now - since for since in self._due_since.values()]
        if min(waits) < quiet and max(waits) < _MAX_WAIT_SECONDS:
            return []
        leaving = {(by_id[key].condition, due[key].event) for key in self._due_since}
        # What is held back must not be told after later news of its device.
        devices = {by_id[key].device_id for key in self._due_since}
        self._due_since = {}
        ready = [
            key for key in due if (by_id[key].condition, due[key].event) in leaving or by_id[key].device_id in devices
        ]
        self._late_told |= {late[key]: now for key in ready if key in late}
        return ready

    async def _finish(self, batch: NotificationBatch) -> None:
        self._may_be_unfinished = True
        if batch.notifications:
            alerts = await self._alerts.records.get_many(one.alert_id for one in batch.notifications)
            # An alert records a round only after every message is stored, and some may have been delivered since.
            rounds = {one.alert_id: one.notified.rounds for one in batch.notifications}
            if all(alert.notified.rounds < rounds[alert.id] for alert in alerts):
                messages = await self._composer.messages(batch, alerts, await self._rules.cached())
                await each(messages, self._delivery.outbox.add)
                await self._record(batch.notifications[0])
                self._delivery.add(messages)
            else:
                await self._delivery.load()
            await each(batch.notifications, self._record)
            await self._replace_batch(batch, NotificationBatch(batch.number, batch.token))
        self._may_be_unfinished = False

    async def _record(self, notification: Notification) -> None:
        await self._alerts.change(notification.alert_id, partial(_with_round, notification))

    async def _batch(self) -> NotificationBatch:
        item = await self._table.get(*_BATCH_KEY)
        return unpack(item, NotificationBatch) if item else NotificationBatch()

    async def _replace_batch(self, old: NotificationBatch, new: NotificationBatch) -> bool:
        """False if another replica has replaced `old` first."""
        # The new token passes too, in case the client retries a write that landed.
        unchanged = Test("token", "IN", (old.token, new.token)) if old.number else Not(exists("token"))
        return await self._table.update(*_BATCH_KEY, Change(pack(new) | {"token": new.token}), unchanged) is not None


def _with_round(notification: Notification, alert: Alert) -> Alert:
    notified = notification.notified
    return replace(alert, notified=notified) if alert.notified.rounds < notified.rounds else alert
