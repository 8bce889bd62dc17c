"""The job that turns what is due into stored messages.

The order of its writes makes each message exist once, whenever it is stopped: the batch, on condition that no other
replica has begun one; its messages, whose ids follow from it; each alert's record of them; then the batch's end.
"""

import secrets
from collections.abc import Callable, Iterable, Mapping
from functools import partial

from msgspec.structs import replace

from sensorday.app.activity import FleetActivity
from sensorday.app.alerts.compose import Composer
from sensorday.app.alerts.delivery import Delivery
from sensorday.app.alerts.open_alerts import OpenAlerts
from sensorday.app.alerts.silence import SilenceWatch
from sensorday.domain.alerts.alert import Alert
from sensorday.domain.alerts.notifications import Notice, due_notice
from sensorday.domain.alerts.rules import RuleSet
from sensorday.runtime.tasks import each
from sensorday.storage.records.mutes import Mutes
from sensorday.storage.records.outbox import Batch, Outbox
from sensorday.storage.records.rules import RuleRecords

# A message waits until nothing more has become due for a moment, which is longer where other replicas may have news.
_QUIET_SECONDS = 2
_SHARED_QUIET_SECONDS = 4
_MAX_WAIT_SECONDS = 8
_MAX_NOTICES = 5000


class Dispatch:
    def __init__(
        self,
        alerts: OpenAlerts,
        rules: RuleRecords,
        mutes: Mutes,
        silence: SilenceWatch,
        outbox: Outbox,
        composer: Composer,
        delivery: Delivery,
        activity: FleetActivity,
        clock: Callable[[], int],
    ) -> None:
        self._alerts = alerts
        self._rules = rules
        self._mutes = mutes
        self._silence = silence
        self._outbox = outbox
        self._composer = composer
        self._delivery = delivery
        self._activity = activity
        self._clock = clock
        self._may_be_unfinished = True
        self._due_since: dict[str, float] = {}
        self.succeeded: float | None = None
        """When a step last ended with nothing amiss, in monotonic seconds."""

    async def start(self) -> None:
        self._may_be_unfinished, self._due_since = True, {}

    async def step(self) -> None:
        await self._dispatch()
        self.succeeded = self._activity.seconds()

    async def _dispatch(self) -> None:
        if self._may_be_unfinished:
            await self._finish(await self._outbox.batch())
        if not self._alerts.by_id:
            return
        rules, mutes = await self._rules.cached(), await self._mutes.all()
        due = {one.alert_id: one for one in self._due(self._alerts.by_id.values(), rules, mutes)}
        if not (alert_ids := self._ready(due)):
            return
        # The last batch is read before the alerts, so that what another replica tells meanwhile fails the condition.
        last = await self._outbox.batch()
        if last.notices:
            await self._finish(last)
            return
        alerts = await self._alerts.records.get_many(alert_ids[:_MAX_NOTICES])
        self._alerts.remember(alerts)
        if notices := self._due(alerts, rules, mutes):
            batch = Batch(last.number + 1, secrets.token_hex(8), tuple(notices))
            self._may_be_unfinished = True
            if await self._outbox.replace_batch(last, batch):
                await self._finish(batch)

    def _due(self, alerts: Iterable[Alert], rules: RuleSet, mutes: Mapping[str, int]) -> list[Notice]:
        now_us = self._clock()
        notices = (
            due_notice(alert, rules.current.get(alert.rule_id), now_us, muted=mutes.get(alert.device_id, 0) > now_us)
            for alert in alerts
        )
        return [notice for notice in notices if notice]

    def _ready(self, due: dict[str, Notice]) -> list[str]:
        """The alerts to tell of now, once those that belong in the same message have had time to join them."""
        by_id, now = self._alerts.by_id, self._activity.seconds()
        held = self._silence.held_back(by_id[key] for key in due) if due else set()
        self._due_since = {key: self._due_since.get(key, now) for key in due if key not in held}
        if not self._due_since:
            return []
        quiet = _SHARED_QUIET_SECONDS if self._activity.others() else _QUIET_SECONDS
        waits = [now - since for since in self._due_since.values()]
        if min(waits) < quiet and max(waits) < _MAX_WAIT_SECONDS:
            return []
        leaving = {(by_id[key].condition, due[key].event) for key in self._due_since}
        self._due_since = {}
        return [key for key in due if (by_id[key].condition, due[key].event) in leaving]

    async def _finish(self, batch: Batch) -> None:
        self._may_be_unfinished = True
        if batch.notices:
            alerts = await self._alerts.records.get_many(notice.alert_id for notice in batch.notices)
            # An alert records a round only after every message is stored, and some may have been delivered since.
            rounds = {notice.alert_id: notice.notified.rounds for notice in batch.notices}
            if all(alert.notified.rounds < rounds[alert.id] for alert in alerts):
                messages = await self._composer.messages(batch, alerts, await self._rules.cached())
                await each(messages, self._outbox.add)
                await self._record(batch.notices[0])
                self._delivery.add(messages)
            else:
                await self._delivery.load()
            await each(batch.notices, self._record)
            await self._outbox.replace_batch(batch, Batch(batch.number, batch.token))
        self._may_be_unfinished = False

    async def _record(self, notice: Notice) -> None:
        await self._alerts.change(notice.alert_id, partial(_with_round, notice))


def _with_round(notice: Notice, alert: Alert) -> Alert:
    return replace(alert, notified=notice.notified) if alert.notified.rounds < notice.notified.rounds else alert
