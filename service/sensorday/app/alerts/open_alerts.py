"""The open alerts, as the replica that evaluates them holds them in memory. Every change goes through the store."""

from collections.abc import Callable, Iterable

from sensorday.domain.alerts.alert import Alert
from sensorday.runtime.tasks import each
from sensorday.storage.records.alerts import AlertRecords


class OpenAlerts:
    def __init__(self, records: AlertRecords) -> None:
        self.records = records
        self.by_id: dict[str, Alert] = {}
        self.raised = 0
        """Since the start, for `/metrics`."""
        self.is_loaded = False
        """False after a write whose outcome is unknown."""
        self._firing: dict[tuple[str, str], Alert] = {}
        self._last_ends: dict[str, int] = {}
        self._has_news = False
        self._generation = -1

    def firing(self, rule_id: str, device_id: str) -> Alert | None:
        return self._firing.get((rule_id, device_id))

    def all_firing(self) -> list[Alert]:
        return [alert for alert in self.by_id.values() if alert.is_firing]

    async def last_end_us(self, device_id: str) -> int:
        if device_id not in self._last_ends:
            stored_us = await self.records.last_end_us(device_id)
            self._last_ends[device_id] = max(stored_us, self._last_ends.get(device_id, 0))
        return self._last_ends[device_id]

    async def sync(self) -> None:
        """Loads the alerts if memory may be wrong, and takes in those that a restore has added."""
        generation = self.records.open_generation()
        if not self.is_loaded:
            ids = await self.records.open_ids()
            alerts = await self.records.get_many(ids)
            await self.records.drop_pointers(ids.keys() - {alert.id for alert in alerts})
            await each([alert for alert in alerts if not alert.is_firing], self.records.mend_pointer)
            self.by_id, self._firing, self._last_ends = {}, {}, {}
            self.remember(alerts)
            self.is_loaded, self._has_news = True, bool(ids)
        elif generation != self._generation:
            added = await self.records.get_many((await self.records.open_ids()).keys() - self.by_id.keys())
            if ended := [alert for alert in added if not alert.is_firing]:  # Since the backup was made.
                self._has_news = True
                await each(ended, self.records.mend_pointer)
            self.remember(added)
        self._generation = generation

    async def announce(self) -> None:
        if self._has_news:
            await self.records.announce()
            self._has_news = False

    async def create(self, alert: Alert) -> None:
        self._has_news = True
        try:
            self.remember([await self.records.create(alert)])
        except BaseException:
            self.is_loaded = False
            raise
        self.raised += 1

    async def change(self, alert_id: str, changed: Callable[[Alert], Alert]) -> None:
        was_firing = alert_id in self.by_id and self.by_id[alert_id].is_firing
        try:
            alert = await self.records.change(alert_id, changed)
        except BaseException:
            self.is_loaded = False
            raise
        if alert:
            self._has_news |= alert.is_firing != was_firing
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
                continue
            if key in self._firing and self._firing[key].id == alert.id:
                del self._firing[key]
            if alert.device_id in self._last_ends:
                self._last_ends[alert.device_id] = max(self._last_ends[alert.device_id], alert.until_us)
