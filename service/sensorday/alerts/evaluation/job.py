"""The job that evaluates alerts. Marks and timers say which devices to look at, and the store says what is true."""

import logging
from collections import deque
from collections.abc import Iterable
from dataclasses import dataclass, field
from functools import partial
from itertools import islice
from math import inf

from msgspec.structs import replace

from sensorday.alerts.evaluation.checks import Check, CheckRecords
from sensorday.alerts.evaluation.history import LOOK_BACK
from sensorday.alerts.evaluation.no_data import as_implied
from sensorday.alerts.evaluation.silence import Recovery, SilenceWatch, is_silence_new_groups
from sensorday.alerts.evaluation.value_check import ValueCheck
from sensorday.alerts.model import Alert, Closing
from sensorday.alerts.records import OpenAlerts, RuleRecords
from sensorday.alerts.rules.model import RuleSet, Silence
from sensorday.core.errors import Damaged, Forbidden, Misconfigured, NotFound, Unavailable
from sensorday.core.tasks import each
from sensorday.core.times import SECOND
from sensorday.fleet.catalog import Catalog
from sensorday.fleet.last_seen import LastSeen
from sensorday.fleet.last_seen_records import SAVE_SECONDS
from sensorday.query.service import Queries

log = logging.getLogger(__name__)

POLL_SECONDS = 2
"""How often the job looks for other replicas' marks and arrivals."""
# Within this time every replica knows of a changed rule or alert, and so which readings need a mark.
_NEWS_SECONDS = 3
_CHECKS_A_STEP = 400
_SWEEP_CHECKS_A_STEP = 40

_Pair = tuple[str, str]
"""A rule's id and a device's."""


@dataclass(eq=False)
class Evaluation:
    _last_seen: LastSeen
    _checks: CheckRecords
    _rules: RuleRecords
    _alerts: OpenAlerts
    _silence: SilenceWatch
    _recovery: Recovery
    _queries: Queries
    _catalog: Catalog
    succeeded: float | None = None
    """When a step last ended with nothing amiss, in monotonic seconds."""
    failed_checks: int = 0
    last_failed: float = -inf
    _polled: float = -inf
    _marks: dict[str, Check] = field(default_factory=dict)
    _timers: dict[_Pair, tuple[float, Check]] = field(default_factory=dict)
    _timers_generation: int = -1
    _repeats: list[tuple[float, Check]] = field(default_factory=list)
    """Timers and repeats have the monotonic time at which they are due."""
    _sweep: deque[Check] = field(default_factory=deque)
    _swept_us: int = 0
    _sweeping_us: int = 0
    """The versions of the rules that have been checked for all their devices, and that are about to be."""
    _sweep_due: float = inf

    def __post_init__(self) -> None:
        self._values = ValueCheck(self._alerts, self._last_seen)

    @property
    def waiting(self) -> int:
        return len(self._marks) + len(self._sweep)

    async def start(self) -> None:
        """Takes up the work from what the store holds. A check that was done before changes nothing."""
        self._alerts.is_loaded, self._polled, self._sweep_due = False, -inf, inf
        self._timers, self._timers_generation, self._sweep = {}, -1, deque()
        await self._last_seen.refresh(0)
        self._swept_us = self._sweeping_us = await self._checks.swept_us()

    async def step(self) -> bool:
        """True if more is waiting."""
        last_seen, was_loaded = self._last_seen, self._alerts.is_loaded
        if last_seen.others():
            await last_seen.refresh(POLL_SECONDS)
        for alert in await self._alerts.sync():
            self._repeat(Check(alert.rule_id, alert.device_id, alert.since_us, alert.since_us))
        await self._read_timers()
        rules = await self._read_marks()
        await self._close_orphans(rules)
        await self._follow_severities(rules)
        is_recovering = await self._recovery.step()
        if not is_recovering:
            await self._plan_sweep(rules)
        # The last owner of the job may have changed an alert, and died before it could repeat the check.
        has_more = await self._run_checks(rules, must_repeat=not was_loaded)
        await self._silence.resolve()
        if last_seen.is_up_to_date() and not is_recovering:
            await self._silence.raise_due(rules)
        await self._alerts.announce()
        self.succeeded = last_seen.seconds()
        return has_more or is_recovering

    async def _read_timers(self) -> None:
        if (generation := self._checks.generation()) != self._timers_generation:
            for timer in await self._checks.timers():
                if (timer.rule_id, timer.device_id) not in self._timers:
                    self._start_timer(timer, self._last_seen.now_us())
            self._timers_generation = generation

    async def _read_marks(self) -> RuleSet:
        """Gives rules that have every rule which a mark names, unless it was deleted."""
        rules, now = await self._rules.cached(), self._last_seen.seconds()
        # A replica knows of its own marks. While it seems alone, it looks no more often than it does for others.
        pause = POLL_SECONDS if self._last_seen.others() else SAVE_SECONDS
        if self._checks.has_new_marks or (rules.versions and now - self._polled >= pause):
            self._marks, self._polled = await self._checks.marks(_CHECKS_A_STEP), now
        is_stale = any(mark.rule_id not in rules.current for mark in self._marks.values())
        return await self._rules.fresh() if is_stale else rules

    async def _plan_sweep(self, rules: RuleSet) -> None:
        """A new or changed rule looks at how its devices are now, once no replica filters by its last version."""
        last_seen = self._last_seen
        if not self._sweep and self._sweep_due == inf:
            if self._swept_us < self._sweeping_us:
                await self._checks.save_swept(self._sweeping_us)
                self._swept_us = self._sweeping_us
            if rules.changed_us > self._swept_us:
                self._sweeping_us = rules.changed_us
                self._sweep_due = last_seen.seconds() + (0 if last_seen.is_alone else _NEWS_SECONDS)
        if last_seen.seconds() >= self._sweep_due:
            await last_seen.refresh(0)
            self._sweep_due, now_us = inf, last_seen.now_us()
            self._sweep += (
                Check(rule.id, device_id, now_us, now_us)
                for rule in rules.current.values()
                if rule.changed_us > self._swept_us and not isinstance(rule.condition, Silence)
                for device_id in ([rule.device_id] if rule.device_id else last_seen.devices)
                if last_seen.of(device_id).arrival_us
            )

    async def _run_checks(self, rules: RuleSet, *, must_repeat: bool) -> bool:
        """True if more are waiting. Each check stays where it waits until all of them have been done."""
        now, now_us = self._last_seen.seconds(), self._last_seen.now_us()
        timers = [timer for due, timer in self._timers.values() if due <= now][:_CHECKS_A_STEP]
        repeats = [check for due, check in self._repeats if due <= now][:_CHECKS_A_STEP]
        sweep = list(islice(self._sweep, _SWEEP_CHECKS_A_STEP))
        # Good readings leave no mark while a timer runs, so it looks at all that have come since.
        timers = [replace(timer, last_us=max(timer.last_us, now_us - timer.lag_us)) for timer in timers]
        by_pair: dict[_Pair, list[Check]] = {}
        for check in [*timers, *_joined(self._marks.values()), *repeats, *sweep]:
            by_pair.setdefault((check.rule_id, check.device_id), []).append(check)

        async def run_in_turn(checks: list[Check]) -> None:
            for check in checks:
                await self._run(rules, check, must_repeat)

        await each(by_pair.values(), run_in_turn, 8)
        del self._repeats[: len(repeats)]
        for _ in sweep:
            self._sweep.popleft()
        if self._marks:
            await self._checks.delete_marks(list(self._marks))
        is_full, self._marks = _CHECKS_A_STEP in (len(self._marks), len(timers), len(repeats)), {}
        return is_full or bool(self._sweep)

    async def _run(self, rules: RuleSet, check: Check, must_repeat: bool) -> None:
        pair, rule, timer = (check.rule_id, check.device_id), rules.current.get(check.rule_id), None
        device = (await self._catalog.profiles.get(check.device_id)).device
        rule, group = None if device.retired_us else rule, device.group
        # A timer that has run out shows that its time has come, even if the clock was set back meanwhile.
        now_us = max(self._last_seen.now_us(), check.due_us)
        try:
            if rule and not isinstance(rule.condition, Silence) and rule.covers(check.device_id, group):
                view = await self._queries.device(rule.scope, check.device_id)
                has_changed, timer = await self._values.run(rule, view, check, now_us)
                if has_changed or must_repeat:
                    self._repeat(check)
        except (NotFound, Forbidden):
            pass
        except Exception as error:
            if isinstance(error, Unavailable | Misconfigured) and not isinstance(error, Damaged):
                raise
            # One device's damaged day must not stop the alarms of all others.
            log.exception("the rule %s could not be evaluated for the device %s", *pair)
            self.failed_checks, self.last_failed = self.failed_checks + 1, self._last_seen.seconds()
        running = None if check.due_us or pair not in self._timers else self._timers[pair][1]
        if timer and running:
            first_us = min(running.first_us, timer.first_us)
            timer = replace(running if running.due_us <= timer.due_us else timer, first_us=first_us)
        if timer and timer != running:
            await self._checks.save_timer(timer)
            self._start_timer(timer, now_us)
        elif not timer and check.due_us:
            await self._checks.delete_timer(check)
            del self._timers[pair]

    def _start_timer(self, timer: Check, now_us: int) -> None:
        due = self._last_seen.seconds() + (timer.due_us - now_us) / SECOND
        self._timers[timer.rule_id, timer.device_id] = due, timer

    def _repeat(self, check: Check) -> None:
        """A good reading may have come without a mark before its replica knew of the alert."""
        self._repeats.append((self._last_seen.seconds() + _NEWS_SECONDS, replace(check, due_us=0)))

    async def _close_orphans(self, rules: RuleSet) -> None:
        firing, now_us = self._alerts.all_firing(), self._last_seen.now_us()
        profiles = await self._catalog.profiles.get_many({alert.device_id for alert in firing})

        def closing(alert: Alert) -> Closing | None:
            rule, device = rules.current.get(alert.rule_id), profiles[alert.device_id].device
            if alert.raised_us <= self._last_seen.of(alert.device_id).deleted_us <= now_us + self._last_seen.skew_us:
                return "device deleted"
            if device.retired_us:
                return "device retired"
            if rule is None:
                return "rule deleted"
            rule = as_implied(rule, alert, device)
            if (type(rule.condition), rule.condition.metric) != (type(alert.condition), alert.condition.metric):
                return "rule changed"
            # Nothing is known of the group of a device that is being deleted.
            if not rule.covers(alert.device_id, device.group if device.exists else next(iter(rule.groups), None)):
                return "device left the rule"
            # A rule for several groups is as one rule for each: the next group gets an alert of its own.
            if len(rule.groups) > 1 and alert.raised_us < (device.shared_from_us or 0) <= now_us:
                return "device left the rule"
            is_hidden = alert.is_silence and alert.since_us < (device.shared_from_us or 0)
            if is_hidden and is_silence_new_groups(rule.condition, device, self._last_seen.complete_us()):
                return "device changed hands"
            is_relaxed = alert.is_silence and rule.condition.for_us > max(
                alert.condition.for_us, now_us - alert.since_us
            )
            return "rule changed" if is_relaxed else None

        def closed(alert: Alert) -> Alert:
            return alert.close(reason, now_us) if alert.is_firing and (reason := closing(alert)) else alert

        await each(filter(closing, firing), lambda alert: self._alerts.change(alert.id, closed))

    async def _follow_severities(self, rules: RuleSet) -> None:
        for alert in self._alerts.all_firing():
            if (rule := rules.current.get(alert.rule_id)) and rule.severity != alert.severity:
                await self._alerts.change(alert.id, partial(replace, severity=rule.severity))


def _joined(marks: Iterable[Check]) -> Iterable[Check]:
    """One check for each rule, device and stretch of time. Readings by a slow clock are kept apart from the others."""
    joined: dict[tuple[str, str, int, bool], Check] = {}
    for mark in marks:
        old = joined.get(key := (mark.rule_id, mark.device_id, mark.last_us // LOOK_BACK, mark.lag_us > 0), mark)
        joined[key] = replace(mark, first_us=min(old.first_us, mark.first_us), last_us=max(old.last_us, mark.last_us))
    return (joined[key] for key in sorted(joined, key=lambda key: key[2]))
