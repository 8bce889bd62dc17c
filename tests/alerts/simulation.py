"""Replicas under the real scheduler on simulated time, so that hours pass in moments and any write can be the last."""

import json
from contextlib import AsyncExitStack, suppress
from dataclasses import dataclass, replace

from sensorday.access.model import WHOLE_FLEET, Grant
from sensorday.alerts.rules.model import Rule
from sensorday.alerts.service import AlertFilter
from sensorday.core.errors import Unavailable
from sensorday.core.times import DAY, HOUR, SECOND
from sensorday.notify.webhook import NotDelivered, json_body
from sensorday.server.schedule import service_jobs
from sensorday.store.dynamodb.readings import DynamoReadings
from sensorday.store.jobs import JobLease, Scheduler
from tests.alerts.timers import Timers
from tests.storage.replicas import MARCH_1, Clock, Replica, draft

ADMIN = Grant("admin", WHOLE_FLEET)
START_US = MARCH_1 + 40 * DAY + 12 * HOUR
JOBS = ("arrivals", "alerts", "messages", "delivery")


@dataclass
class Sent:
    at_us: int
    channel: str
    id: str
    text: str
    alerts: list
    attachments: list = ()

    @property
    def events(self):
        return [(alert["deviceId"], alert["event"]) for alert in self.alerts]


class Simulation:
    def __init__(self, ports, backend, size, monkeypatch):
        self.clock = Clock(START_US)
        self.seconds = 1000.0
        self.replicas = []
        self.sent = []
        self.answer = lambda channel: "taken"
        """Or "refused", "refused for good", or "lost" for a message that arrives while its sender gives up waiting."""
        self.tells_troubles = False
        """Off unless asked for, since a long `skip` looks like a step of the clock."""
        self._ports, self._size = ports, size
        self._is_alone = size == 1 and backend.kind == "embedded"
        self._new_readings = backend.new_readings if self._is_alone else DynamoReadings
        self._monkeypatch, self._timers = monkeypatch, Timers(lambda: self.seconds)
        self._running = {}
        """By replica, its scheduler and what stops it."""
        self._faults = []
        for module in ("fleet.last_seen", "notify.delivery", "notify.troubles", "store.clock", "store.changes"):
            monkeypatch.setattr(f"sensorday.{module}.monotonic", lambda: self.seconds)

    @property
    def app(self):
        return self.replicas[0].app

    @property
    def now_us(self):
        return self.clock.now_us

    @property
    def leader(self):
        """The replica that evaluates alerts, if any does."""
        owners = [one for one, (scheduler, _) in self._running.items() if scheduler.stats["alerts"].is_running]
        assert len(owners) <= 1
        return owners[0] if owners else None

    async def start_missing(self):
        await self._stop_dead()
        for replica in [one for one in self.replicas if one.wire.is_dead]:
            self.replicas.remove(replica)
            await replica.crash()
        while len(self.replicas) < self._size:
            replica = Replica(self._ports, self.clock, self._new_readings)
            replica.app.delivery.send = self._receive
            await replica.app.alerting.prepare("http://dashboard", None, is_alone=self._is_alone)
            self.replicas.append(replica)

    async def restart(self, *, down_for=0, clean=False):
        for replica in self.replicas:
            if clean:
                await self._stop_jobs(replica)
                await replica.app.close()
            replica.wire.is_dead = True
        self.skip(down_for)
        await self.start_missing()

    async def close(self):
        for replica in self.replicas:
            replica.wire.is_dead = True
            await self._stop_jobs(replica)
            await replica.crash()

    def skip(self, seconds):
        """Time passes, and no job runs."""
        self.seconds += seconds
        self.clock.now_us += int(seconds * SECOND)

    async def run(self, seconds, every=1):
        """Time passes in steps of `every`, and after each the jobs that are due run."""
        self._timers.install(self._monkeypatch)
        for _ in range(0, seconds, every):
            self.skip(every)
            for replica in self.replicas:
                if replica not in self._running and not replica.wire.is_dead:
                    await self._start_jobs(replica)
                with suppress(Unavailable):
                    await replica.app.changes.catch_up()
                    await replica.app.background.finish()
            await self._stop_dead()
            while await self._timers.run_next():
                await self._stop_dead()
                if self._faults:
                    raise self._faults.pop()

    async def _start_jobs(self, replica):
        jobs = [
            replace(job, step=self._watched(job.step), start=job.start and self._watched(job.start))
            for job in service_jobs(replica.app, is_embedded=self._is_alone)
            if job.name in JOBS or (job.name == "troubles" and self.tells_troubles)
        ]
        scheduler, stack = Scheduler(jobs, None if self._is_alone else JobLease(replica.app.table)), AsyncExitStack()
        await stack.enter_async_context(scheduler.running())
        self._running[replica] = scheduler, stack

    def _watched(self, step):
        """The scheduler only logs a job's fault, which must fail the test."""

        async def watched():
            try:
                return await step()
            except Exception as fault:
                if not isinstance(fault, Unavailable):
                    self._faults.append(fault)
                raise

        return watched

    async def _stop_jobs(self, replica):
        if running := self._running.pop(replica, None):
            await running[1].aclose()

    async def _stop_dead(self):
        for replica in self.replicas:
            if replica.wire.is_dead:
                await self._stop_jobs(replica)

    async def _receive(self, channel, message):
        answer = self.answer(channel.name)
        if answer not in ("refused", "refused for good"):
            self.sent.append(Sent(self.now_us, channel.name, **json.loads(json_body(message))))
        if answer != "taken":
            raise NotDelivered(answer, is_refusal=answer == "refused for good")

    async def channel(self, name="duty"):
        return (await self.app.channels.create(ADMIN, name, "http://127.0.0.1:1/never-called")).id

    async def rule(self, condition, notify=None, **fields):
        channels = (await self.channel(),) if notify is None else notify
        return await self.app.alerting.rules.save(ADMIN, Rule("", "Rule", condition, notify=channels, **fields))

    async def post(self, device_id, ago=0, replica=0, **values):
        """A reading taken `ago` microseconds ago."""
        await self.replicas[replica].write(draft(device_id, self.now_us - ago, **values))

    async def alerts(self, **wanted):
        """Oldest first."""
        return (await self.app.alerting.alerts.page(WHOLE_FLEET, AlertFilter(**wanted), 10_000))[0][::-1]

    async def status(self, device_id, replica=0):
        return (await self.replicas[replica].app.alerting.status.view()).status(device_id)

    def events(self):
        return [message.events for message in self.sent]
