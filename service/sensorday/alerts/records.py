"""How alerts, rules and mutes are stored.

An alert is one item, changed only by conditional updates, with pointers by which it is found. A pointer is written
before the change that needs it and removed after, so a crash leaves a spare one, never too few.
"""

import re
from collections.abc import AsyncIterator, Callable, Collection, Iterable, Mapping
from functools import partial
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from sensorday.alerts.flapping import ALERTS_BEFORE_FLAPPING, FLAPPING_WITHIN, is_flapping
from sensorday.alerts.model import Alert, Mute, Receipt, id_prefix, topic_of
from sensorday.alerts.rules.model import Rule, RuleSet, Severity
from sensorday.core.errors import Unavailable
from sensorday.core.tasks import each
from sensorday.core.times import EARLIEST, SECOND
from sensorday.store.changes import Changes, RecordCache
from sensorday.store.conditions import exists
from sensorday.store.layout import read_all, replace_item, walk
from sensorday.store.ports import Attributes, Change, Table

RULES = "#rules"
MUTES = "#mutes"
ALERTS = "#alerts"
OPEN_ALERTS = "#open-alerts"
ENDED_ALERTS = "#ended-alerts"
"""Follows a device's id. Its pointers sort by the alert's end."""

_ID = re.compile(r"\d{8}T\d{6}Z_[0-9a-f]{16}", re.ASCII)
_ATTEMPTS = 8
_RECEIPT = "reached#"
_MAX_RECENT = 30
_decode = msgspec.json.Decoder(Alert).decode


def _alert(item: Attributes) -> Alert:
    receipts = [msgspec.json.decode(item[name], type=Receipt) for name in item if name.startswith(_RECEIPT)]
    return replace(_decode(item["alert"]), reached=tuple(sorted(receipts, key=lambda one: (one.at_us, one.name))))


class AlertRecords:
    def __init__(self, table: Table, changes: Changes) -> None:
        self._table = table
        self._changes = changes
        self._firing = RecordCache(changes, self._load_firing)
        self.on_change: Callable[[Alert], None] = lambda _: None
        """Called when an alert is raised, ends, is acknowledged, or gets a note or another severity."""
        self._ends = RecordCache(changes, self._load_ends)

    async def get(self, alert_id: str) -> Alert | None:
        """`alert_id` may be any text."""
        return next(iter(await self.get_many([alert_id] if _ID.fullmatch(alert_id) else [])), None)

    async def get_many(self, alert_ids: Iterable[str]) -> list[Alert]:
        """Those that exist, in the order asked for."""
        keys = [(ALERTS, alert_id) for alert_id in dict.fromkeys(alert_ids)]
        items = await self._table.get_many(keys) if keys else {}
        return [_alert(items[key]) for key in keys if key in items]

    async def newest_first(self, before: str | None) -> AsyncIterator[list[Alert]]:
        """All alerts whose id sorts before this text, page by page."""
        async for rows in walk(self._table, ALERTS, "0", before or ":", descending=True, first_limit=128):
            yield [_alert(item) for key, item in rows if key != before]

    async def open_ids(self) -> dict[str, str]:
        """The device of each alert that may be open."""
        return {key: item["deviceId"] for key, item in await read_all(self._table, OPEN_ALERTS)}

    async def ended_ids(self, device_id: str, start_us: int | None = None) -> list[str]:
        """The device's alerts that may have ended at `start_us` or later."""
        low, high = (None, None) if start_us is None else (id_prefix(start_us), ":")
        return [key.partition("#")[2] for key, _ in await read_all(self._table, device_id + ENDED_ALERTS, low, high)]

    async def in_alarm_since(self, times_us: Mapping[str, int], recent_us: int) -> set[str]:
        """The devices that are in alarm, or have been since their time if that is before `recent_us`.

        From caches, so a moment behind.
        """
        found = times_us.keys() & (await self.firing_devices()).keys()
        if late := [one for one, time_us in times_us.items() if time_us < recent_us and one not in found]:
            ends_us = await self._ends.get_many(one + ENDED_ALERTS for one in late)
            found.update(one for one in late if times_us[one] <= ends_us[one + ENDED_ALERTS])
        return found

    async def firing_devices(self) -> Mapping[str, Severity]:
        """Each with the worst of its firing alerts."""
        return await self._firing.get(OPEN_ALERTS)

    def open_generation(self) -> int:
        """Rises when the set of open alerts may have changed."""
        return self._changes.generation(OPEN_ALERTS)

    async def announce(self, device_ids: Iterable[str]) -> None:
        """Call after these devices' alerts have begun or ended, for every replica's caches."""
        await self._changes.announce([OPEN_ALERTS, *(one + ENDED_ALERTS for one in device_ids)])

    async def create(self, alert: Alert) -> Alert:
        """Gives the alert that is stored under its id, which another replica may have raised first."""
        if await self._write(None, None, alert):
            return alert
        stored = await self.get(alert.id) or alert
        await self.mend_pointer(stored)
        return stored

    async def change(self, alert_id: str, changed: Callable[[Alert], Alert]) -> Alert | None:
        """Applies `changed` to the alert as it is now. None if there is no such alert."""
        for _ in range(_ATTEMPTS):
            item = await self._table.get(ALERTS, alert_id)
            if item is None:
                return None
            new = changed(old := _alert(item))
            if new == old or await self._write(old, item, new):
                return new
        raise Unavailable("the alert is being changed by others; send the request again")

    async def add_receipt(self, alert_id: str, receipt: Receipt) -> None:
        """The first for each recipient stands."""
        change = Change(default={_RECEIPT + receipt.recipient_id: msgspec.json.encode(receipt).decode()})
        await self._table.update(ALERTS, alert_id, change, exists("alert"))

    async def mend_pointer(self, alert: Alert) -> None:
        if alert.is_open:
            await self._table.put([(OPEN_ALERTS, alert.id, _pointer(alert))])
        else:
            await self.drop_pointers([alert.id])

    async def drop_pointers(self, alert_ids: Collection[str]) -> None:
        await self._table.delete([(OPEN_ALERTS, alert_id) for alert_id in alert_ids])

    async def _write(self, old: Alert | None, item: Attributes | None, new: Alert) -> bool:
        pointers = []
        if old is None and new.is_open:
            pointers.append((OPEN_ALERTS, new.id, _pointer(new)))
        if new.until_us is not None and (old is None or old.until_us != new.until_us):
            pointers.append(
                (new.device_id + ENDED_ALERTS, f"{id_prefix(new.until_us)}#{new.id}", {"until": new.until_us})
            )
        if pointers:
            await self._table.put(pointers)
        encoded = msgspec.json.encode(replace(new, reached=())).decode()
        if not await replace_item(self._table, ALERTS, new.id, item, {"alert": encoded}):
            return False
        if old and (old.is_open, _pointer(old)) != (new.is_open, _pointer(new)):
            await self.mend_pointer(new)
        if old is None or _news(old) != _news(new):
            self.on_change(new)
        return True

    async def _load_ends(self, partitions: Collection[str]) -> dict[str, int]:
        async def last_end_us(partition: str) -> int:
            page = await self._table.query(partition, limit=1, descending=True)
            return int(page.rows[0][1]["until"]) + SECOND if page.rows else EARLIEST  # Keys are good to the second.

        return dict(zip(partitions, await each(partitions, last_end_us), strict=True))

    async def _load_firing(self, _: Collection[str]) -> dict[str, dict[str, Severity]]:
        worst: dict[str, Severity] = {}
        for _key, item in await read_all(self._table, OPEN_ALERTS):
            if item["firing"] and worst.get(item["deviceId"]) != "alarm":
                worst[item["deviceId"]] = item.get("severity", "alarm")
        return {OPEN_ALERTS: worst}


_news = attrgetter("is_firing", "acknowledged_us", "notes", "severity")


def _pointer(alert: Alert) -> Attributes:
    return {"deviceId": alert.device_id, "firing": alert.is_firing, "severity": alert.severity}


class RuleRecords:
    """A change adds a version and none is removed, since a report shows the limits of its day."""

    def __init__(self, table: Table, changes: Changes, clock: Callable[[], int]) -> None:
        self._table = table
        self._clock = clock
        self._cache = RecordCache(changes, self._load)

    async def cached(self) -> RuleSet:
        """The same object until a rule changes, which shows within a second or two."""
        return await self._cache.get(RULES)

    async def fresh(self) -> RuleSet:
        """Versions sort by their time, so the last key tells whether the cache lacks any."""
        known, last = await self.cached(), await self._table.query(RULES, limit=1, descending=True)
        if known.changed_us == (int(last.rows[0][0].partition("#")[0]) if last.rows else 0):
            return known
        return (await self._cache.reload([RULES]))[RULES]

    async def add_version(self, rule: Rule, after: RuleSet) -> Rule:
        """Gives the rule with its times. They rise even if the clock has been set back."""
        now_us = max(self._clock(), after.changed_us + 1)
        rule = msgspec.structs.replace(rule, created_us=rule.created_us or now_us, changed_us=now_us)
        await self._table.put([(RULES, f"{now_us:018}#{rule.id}", {"rule": msgspec.json.encode(rule).decode()})])
        await self._cache.announce(RULES, after, after.with_version(rule))
        return rule

    async def _load(self, _: Collection[str]) -> dict[str, RuleSet]:
        rows = await read_all(self._table, RULES)
        return {RULES: RuleSet([msgspec.json.decode(item["rule"], type=Rule) for _, item in rows])}


class Mutes:
    """Each device's latest mute, with the times of those shortly before it."""

    def __init__(self, table: Table, changes: Changes, clock: Callable[[], int]) -> None:
        self._table = table
        self._changes = changes
        self._clock = clock
        self._cache = RecordCache(changes, self._load)

    async def latest(self) -> dict[str, Mute]:
        """By device id, those that have ended included."""
        return await self._cache.get(MUTES)

    async def all(self) -> dict[str, int]:
        """The end of each mute that is on, by device id."""
        now_us, mutes = self._clock(), await self.latest()
        return {device_id: mute.until_us for device_id, mute in mutes.items() if mute.is_on(now_us)}

    async def set(self, device_id: str, until_us: int, by: str | None) -> None:
        item = await self._table.get(MUTES, device_id)
        await self._save({device_id: (_mute(item) if item else Mute()).renewed(self._clock(), until_us, by)})

    async def end(self, device_ids: Collection[str]) -> None:
        """A mute's item stays, or a restore would put the mute back."""
        mutes, now_us = (await self._cache.reload([MUTES]))[MUTES], self._clock()
        if ended := {one: mutes[one].ended(now_us) for one in device_ids if mutes.get(one, Mute()).until_us > now_us}:
            await self._save(ended)

    async def _save(self, mutes: dict[str, Mute]) -> None:
        await self._table.put([(MUTES, key, {"mute": msgspec.json.encode(one).decode()}) for key, one in mutes.items()])
        await self._changes.announce([MUTES])

    async def _load(self, _: Collection[str]) -> dict[str, dict[str, Mute]]:
        return {MUTES: {device_id: _mute(item) for device_id, item in await read_all(self._table, MUTES)}}


def _mute(item: Attributes) -> Mute:
    """Format 2 kept only the end."""
    if "mute" not in item:
        return Mute(version=int(item["until"] > 0), until_us=item["until"])
    return msgspec.json.decode(item["mute"], type=Mute)


class OpenAlerts:
    """Held in memory by the replica that evaluates them. Every change goes through the store."""

    def __init__(self, records: AlertRecords) -> None:
        self.records = records
        self.by_id: dict[str, Alert] = {}
        self.raised = 0
        """Since the start, for `/metrics`."""
        self.is_loaded = False
        """False after a write whose outcome is unknown."""
        self._firing: dict[str, Alert] = {}
        """By topic."""
        self._changed_devices: set[str] = set()
        self._generation = -1

    def firing(self, rule_id: str, device_id: str, is_silence: bool = False) -> Alert | None:
        return self._firing.get(topic_of(rule_id, device_id, is_silence))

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
            twin = self._firing.get(alert.topic)
            self.remember([alert])
            if twin and alert.is_firing:  # A restore has added one to that which the store had raised itself.
                kept, spare = sorted((alert, twin), key=lambda one: (one.since_us, one.id))
                await self.change(kept.id, partial(_with_twin, spare))
                await self.change(spare.id, _withdrawn_quietly)

    async def create(self, alert: Alert) -> None:
        if alert.fired_us > (recent_us := alert.raised_us - FLAPPING_WITHIN):
            ids = await self.records.ended_ids(alert.device_id, recent_us)
            if len(ids) >= ALERTS_BEFORE_FLAPPING:
                alert = replace(alert, flapping=is_flapping(alert, await self.records.get_many(ids[-_MAX_RECENT:])))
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
            if before is None or (before.until_us, before.severity) != (alert.until_us, alert.severity):
                self._changed_devices.add(alert.device_id)
            self.remember([alert])

    def remember(self, alerts: Iterable[Alert]) -> None:
        for alert in alerts:
            key = alert.topic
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
