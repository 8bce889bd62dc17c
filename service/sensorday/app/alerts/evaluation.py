"""The job that evaluates alerts. The replicas' logs say which devices to look at, and the store says what is true."""

import logging
from collections import deque
from functools import partial
from itertools import islice

from msgspec.structs import replace

from sensorday.app.activity import FleetActivity
from sensorday.app.alerts.devices import device_ids_in
from sensorday.app.alerts.open_alerts import OpenAlerts
from sensorday.app.alerts.recovery import Recovery
from sensorday.app.alerts.silence import SilenceWatch
from sensorday.app.alerts.value_check import ValueCheck
from sensorday.app.arrival_recorder import ArrivalRecorder
from sensorday.app.clock import ServiceClock
from sensorday.app.queries import Queries
from sensorday.domain.activity import Event
from sensorday.domain.alerts.alert import Alert, Closing
from sensorday.domain.alerts.rules import Rule, RuleSet, Silence, rule_scope
from sensorday.domain.errors import Damaged, Forbidden, Misconfigured, NotFound, Unavailable
from sensorday.runtime.tasks import each
from sensorday.storage.records.arrivals import SNAPSHOT_SECONDS, Check, Progress
from sensorday.storage.records.catalog import Catalog
from sensorday.storage.records.fleet_index import FleetIndex
from sensorday.storage.records.rules import RuleRecords

log = logging.getLogger(__name__)

OTHERS_READ_SECONDS = 2
_CHECKS_A_STEP = 200
_SWEEP_CHECKS_A_STEP = 40

Key = tuple[str, str]
"""A rule's id and a device's."""


class Evaluation:
    def __init__(
        self,
        activity: FleetActivity,
        recorder: ArrivalRecorder,
        rules: RuleRecords,
        alerts: OpenAlerts,
        silence: SilenceWatch,
        queries: Queries,
        catalog: Catalog,
        index: FleetIndex,
        clock: ServiceClock,
    ) -> None:
        self.succeeded: float | None = None
        """When a step last ended with nothing amiss, in monotonic seconds."""
        self.failed_checks = 0
        self.last_failed = float("-inf")
        self._activity = activity
        self._recorder = recorder
        self._rules = rules
        self._alerts = alerts
        self._silence = silence
        self._queries = queries
        self._catalog = catalog
        self._index = index
        self._clock = clock
        self._values = ValueCheck(alerts, clock)
        self._reset(Progress())

    @property
    def waiting(self) -> int:
        return len(self._checks) + len(self._sweep)

    async def start(self) -> None:
        """Takes up the work from what the store holds. Log entries that were evaluated before are evaluated again."""
        self._alerts.is_loaded = False
        await self._activity.refresh(0)
        self._reset(await self._activity.log.progress())

    async def step(self) -> bool:
        """True if more is waiting."""
        activity = self._activity
        if activity.others():
            await activity.refresh(OTHERS_READ_SECONDS)
        await self._alerts.sync()
        rules = await self._read_logs()
        await self._close_orphans(rules)
        self._sweep_changed(rules)
        for key, (due_us, check) in list(self._timers.items()):
            if due_us <= self._clock():
                self._queue(check)
                del self._timers[key]
        await self._run_checks(rules)
        await self._recover(rules)
        await self._silence.resolve()
        if self._recorder.is_up_to_date() and not self._is_missing_arrivals():
            await self._silence.raise_due(rules)
        await self._alerts.announce()
        self.succeeded = activity.seconds()
        if self._checks or self._sweep or (self._recovery and not self._recovery.is_done):
            return True
        if self._recovery or activity.seconds() - self._folded >= SNAPSHOT_SECONDS:
            await self._fold()
        return False

    def _reset(self, progress: Progress) -> None:
        self._positions: dict[str, int] = {}
        self._checks: dict[Key, Check] = {}
        self._sweep: deque[Check] = deque()
        """Checks that may wait for those of readings that have just come."""
        self._timers = {(check.rule_id, check.device_id): (due_us, check) for due_us, check in progress.timers}
        self._swept_us = progress.rules_us
        self._saved = progress
        self._recovery: Recovery | None = None
        self._folded = float("-inf")

    async def _read_logs(self) -> RuleSet:
        """Turns new log entries into checks, and gives rules that are no older than any that screened them."""
        rules = await self._rules.cached()
        for key, replica in list(self._activity.replicas.items()):
            if (number := replica.number) > self._positions.get(key, 0):
                entries = await self._activity.log.read(key, self._positions.get(key, 0)) if rules.versions else []
                events = [
                    event for entry in entries if entry.number <= number for event in entry.events if event.last_us
                ]
                if any(event.rules_us > rules.changed_us for event in events):
                    rules = await self._rules.fresh()
                profiles = await self._catalog.profiles.get_many({event.device_id for event in events})
                for event in events:
                    for rule in rules.covering(event.device_id, profiles[event.device_id].device.group):
                        await self._consider(rule, event)
                self._positions[key] = number
        return rules

    async def _consider(self, rule: Rule, event: Event) -> None:
        if isinstance(rule.condition, Silence):
            return
        device_id, key = event.device_id, (rule.id, event.device_id)
        if max(event.rules_us, event.arrival_us) < rule.created_us:
            # A device at its first report may not have been known yet when the new rule looked at its devices.
            if rule.changed_us <= self._swept_us and not self._activity.of(device_id).gaps:
                self._sweep_device(rule, device_id)
            return
        # A good reading matters if it may end an alert, stop a timer, or fall within an alert that has ended.
        if (
            event.suspect
            or event.rules_us < rule.changed_us
            or key in self._checks
            or key in self._timers
            or self._alerts.firing(*key)
            or event.first_us <= await self._alerts.last_end_us(device_id)
        ):
            self._queue(Check(*key, event.first_us, event.last_us))

    def _queue(self, check: Check) -> None:
        key = check.rule_id, check.device_id
        if old := self._checks.get(key):
            check = _joined(check, old)
        self._checks[key] = check

    def _sweep_changed(self, rules: RuleSet) -> None:
        """A new or changed rule looks at how its devices are now."""
        if rules.changed_us > self._swept_us:
            for rule in rules.current.values():
                if rule.changed_us > self._swept_us and not isinstance(rule.condition, Silence):
                    for device_id in [rule.device_id] if rule.device_id else self._activity.devices:
                        self._sweep_device(rule, device_id)
            self._swept_us = rules.changed_us

    def _sweep_device(self, rule: Rule, device_id: str) -> None:
        if (known := self._activity.of(device_id)).arrival_us:
            its_now_us = self._clock() + known.ahead_us
            self._sweep.append(Check(rule.id, device_id, its_now_us, its_now_us))

    async def _run_checks(self, rules: RuleSet) -> None:
        async def run_queued(key: Key) -> None:
            await self._run(rules, self._checks[key])
            del self._checks[key]

        await each(list(islice(self._checks, _CHECKS_A_STEP)), run_queued, 8)
        # Two checks of one rule and device must not run at once.
        taken: dict[Key, Check] = {}
        for check in islice(self._sweep, _SWEEP_CHECKS_A_STEP):
            if taken.setdefault((check.rule_id, check.device_id), check) is not check:
                break
        await each(taken.values(), partial(self._run, rules), 8)
        for _ in taken:
            self._sweep.popleft()

    async def _run(self, rules: RuleSet, check: Check) -> None:
        key, rule = (check.rule_id, check.device_id), rules.current.get(check.rule_id)
        profile = await self._catalog.profiles.get(check.device_id)
        if (
            rule is None
            or isinstance(rule.condition, Silence)
            or not rule.covers(check.device_id, profile.device.group)
        ):
            self._timers.pop(key, None)
            return
        if timer := self._timers.get(key):  # Its stretch of readings is looked at with these.
            check = _joined(check, timer[1])
        scope, ahead_us = rule_scope(rule.group), self._activity.of(check.device_id).ahead_us
        try:
            due_us = await self._values.run(rule, await self._queries.device(scope, check.device_id), check, ahead_us)
        except (NotFound, Forbidden):
            due_us = None
        except Exception as error:
            if isinstance(error, Unavailable | Misconfigured) and not isinstance(error, Damaged):
                raise
            # One device's damaged day must not stop the alarms of all others.
            log.exception("the rule %s could not be evaluated for the device %s", rule.id, check.device_id)
            self.failed_checks, self.last_failed = self.failed_checks + 1, self._activity.seconds()
            return
        if due_us is None:
            self._timers.pop(key, None)
        else:
            held_us = due_us - rule.condition.for_us
            self._timers[key] = due_us - ahead_us, Check(*key, held_us, held_us)

    async def _close_orphans(self, rules: RuleSet) -> None:
        firing, now_us = self._alerts.all_firing(), self._clock()
        profiles = await self._catalog.profiles.get_many({alert.device_id for alert in firing})

        def closing(alert: Alert) -> Closing | None:
            rule, device = rules.current.get(alert.rule_id), profiles[alert.device_id].device
            if rule is None:
                return "rule deleted"
            if self._activity.of(alert.device_id).deleted_us >= alert.raised_us:
                return "device deleted"
            if (type(rule.condition), rule.condition.metric) != (type(alert.condition), alert.condition.metric):
                return "rule changed"
            # Nothing is known of the group of a device that is being deleted.
            if not rule.covers(alert.device_id, device.group if device.exists else rule.group):
                return "device left the rule"
            is_relaxed = alert.is_silence and rule.condition.for_us > max(
                alert.condition.for_us, now_us - alert.since_us
            )
            return "rule changed" if is_relaxed else None

        def close(reason: Closing, alert: Alert) -> Alert:
            return alert.close(reason, now_us) if alert.is_firing else alert

        closings = [(alert.id, partial(close, reason)) for alert in firing if (reason := closing(alert))]
        await each(closings, lambda pair: self._alerts.change(*pair))

    def _is_missing_arrivals(self) -> bool:
        if self._recovery:
            return not self._recovery.is_done
        return bool(self._activity.dead()) or not self._activity.snapshots

    async def _recover(self, rules: RuleSet) -> None:
        activity = self._activity
        if self._recovery is None and self._is_missing_arrivals():
            dead = activity.dead()
            # A replica that logged nothing at all died within moments of the last that was heard of any.
            logged = [one.complete_us or activity.others_seen_us for one in dead.values()]
            device_ids = await device_ids_in(self._index, None)
            self._recovery = Recovery(
                list(dead), min(logged, default=None), device_ids, activity, self._recorder, self._queries, self._clock
            )
        if self._recovery and not self._recovery.is_done:
            self._sweep += await self._recovery.step(rules)

    async def _fold(self) -> None:
        """Nothing is waiting, so the log entries that were read have done their work."""
        activity, progress = self._activity, Progress(self._swept_us, list(self._timers.values()))
        if progress != self._saved:
            await activity.log.save_progress(progress)
            self._saved = progress
        recovered = set(self._recovery.replicas if self._recovery else ()) & activity.dead().keys()
        finished = [
            key
            for key, one in activity.replicas.items()
            if (one.has_stopped or key in recovered) and one.number == self._positions.get(key, 0)
        ]
        await activity.fold(self._positions, finished)
        self._positions = {key: number for key, number in self._positions.items() if key in activity.replicas}
        self._recovery, self._folded = None, activity.seconds()


def _joined(check: Check, other: Check) -> Check:
    return replace(check, first_us=min(check.first_us, other.first_us), last_us=max(check.last_us, other.last_us))
