"""The open alerts, as the replica that evaluates them holds them in memory. Every change goes through the store."""

from collections.abc import Callable, Iterable
from functools import partial

from msgspec.structs import replace

from sensorday.alerts.model import Alert
from sensorday.alerts.records import AlertRecords
from sensorday.core.tasks import each


class OpenAlerts:
    def __init__(self, records: AlertRecords) -> None:
        self.records = records
        self.by_id: dict[str, Alert] = {}
        self.raised = 0
        """Since the start, for `/metrics`."""
        self.is_loaded = False
        """False after a write whose outcome is unknown."""
        self._firing: dict[tuple[str, str], Alert] = {}
        self._changed_devices: set[str] = set()
        self._generation = -1

    def firing(self, rule_id: str, device_id: str) -> Alert | None:
        return self._firing.get((rule_id, device_id))

    def all_firing(self) -> list[Alert]:
        return [alert for alert in self.by_id.values() if alert.is_firing]

    async def sync(self) -> list[Alert]:
        """Loads the alerts if memory may be wrong. Takes in those that a restore has added, and gives the firing."""
        generation, added = self.records.open_generation(), []
        if not self.is_loaded:
            ids = await self.records.open_ids()
            alerts = await self.records.get_many(ids)
            await self.records.drop_pointers(ids.keys() - {alert.id for alert in alerts})
            self.by_id, self._firing = {}, {}
            await self._take_in(alerts)
            self.is_loaded = True
        elif generation != self._generation:
            added = await self.records.get_many((await self.records.open_ids()).keys() - self.by_id.keys())
            await self._take_in(added)
        self._generation = generation
        return [alert for alert in added if alert.is_firing]

    async def announce(self) -> None:
        if device_ids := list(self._changed_devices):
            await self.records.announce(device_ids)
            self._changed_devices.difference_update(device_ids)

    async def _take_in(self, alerts: list[Alert]) -> None:
        await each([alert for alert in alerts if not alert.is_firing], self.records.mend_pointer)
        self._changed_devices.update(alert.device_id for alert in alerts)
        for alert in alerts:
            twin = self.firing(alert.rule_id, alert.device_id)
            self.remember([alert])
            if twin and alert.is_firing:  # A restore has added one to that which the store had raised itself.
                kept, spare = sorted((alert, twin), key=lambda one: (one.since_us, one.id))
                await self.change(kept.id, partial(_with_twin, spare))
                await self.change(spare.id, _withdrawn_quietly)

    async def create(self, alert: Alert) -> None:
        self._changed_devices.add(alert.device_id)
        try:
            self.remember([await self.records.create(alert)])
        except BaseException:
            self.is_loaded = False
            raise
        self.raised += 1

    async def change(self, alert_id: str, changed: Callable[[Alert], Alert]) -> None:
        before = self.by_id.get(alert_id)
        try:
            alert = await self.records.change(alert_id, changed)
        except BaseException:
            self.is_loaded = False
            raise
        if alert:
            if before is None or before.until_us != alert.until_us:
                self._changed_devices.add(alert.device_id)
            self.remember([alert])

    def remember(self, alerts: Iterable[Alert]) -> None:
        for alert in alerts:
            key = alert.rule_id, alert.device_id
            if alert.is_open:
                self.by_id[alert.id] = alert
            else:
                self.by_id.pop(alert.id, None)
            if alert.until_us is None:
                self._firing[key] = alert
            elif key in self._firing and self._firing[key].id == alert.id:
                del self._firing[key]


def _with_twin(twin: Alert, alert: Alert) -> Alert:
    """Keeps what people and messages have added to either."""
    notified = max(alert.notified, twin.notified, key=lambda one: one.last_us)
    acknowledged = alert if alert.acknowledged_us else twin
    return replace(
        alert,
        notes=tuple(sorted({*alert.notes, *twin.notes}, key=lambda note: note.at_us)),
        notified=replace(notified, channels=tuple(dict.fromkeys(alert.notified.channels + twin.notified.channels))),
        acknowledged_us=acknowledged.acknowledged_us,
        acknowledged_by=acknowledged.acknowledged_by,
    )


def _withdrawn_quietly(alert: Alert) -> Alert:
    return replace(alert.close("withdrawn", alert.since_us), notified=replace(alert.notified, finished=True))
