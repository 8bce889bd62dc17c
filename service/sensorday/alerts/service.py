"""Alerts as people use them: lists, acknowledgements, notes and mutes, all within a token's scope."""

from collections.abc import AsyncIterator, Callable, Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo

from msgspec.structs import replace

from sensorday.access.audit import Audit
from sensorday.access.model import Grant, Scope
from sensorday.alerts.audience import may_see
from sensorday.alerts.model import Alert, AlertNote, id_prefix
from sensorday.alerts.records import AlertRecords, Mutes
from sensorday.alerts.rules.model import Severity
from sensorday.core.answers import optional_time
from sensorday.core.errors import Invalid, NotFound, shown
from sensorday.core.ranges import TimeRange
from sensorday.core.tasks import each
from sensorday.core.times import DAY, LATEST
from sensorday.fleet.catalog import Catalog, Profile
from sensorday.fleet.index import FleetIndex
from sensorday.fleet.last_seen import LastSeen

MAX_NOTES = 50
# Up to this many devices, their own pointers are read. For more it is quicker to go through all alerts.
_FEW_DEVICES = 100
_READ_AT_ONCE = 200


@dataclass(frozen=True, slots=True)
class AlertFilter:
    firing: bool | None = None
    device_id: str | None = None
    group: str | None = None
    rule_id: str | None = None
    span: TimeRange | None = None
    """Alerts that were firing at some time within it."""
    span_in: Callable[[tzinfo], TimeRange] | None = None
    """Gives the part of `span` that counts for a device in a zone, since each zone's days begin at another time."""
    severity: Severity | None = None

    def takes(self, alert: Alert, profile: Profile) -> bool:
        span = self.span_in(profile.device.zone or UTC) if self.span_in else self.span
        return (
            self.firing in (None, alert.is_firing)
            and self.device_id in (None, alert.device_id)
            and self.group in (None, profile.device.group)
            and self.rule_id in (None, alert.rule_id)
            and self.severity in (None, alert.severity)
            and (span is None or alert.touches(span.start_us, span.end_us - 1))
        )


@dataclass(eq=False)
class Alerts:
    _records: AlertRecords
    _mutes: Mutes
    _last_seen: LastSeen
    _catalog: Catalog
    _index: FleetIndex
    _audit: Audit
    _clock: Callable[[], int]

    async def page(
        self, scope: Scope, wanted: AlertFilter, limit: int, after: str | None = None
    ) -> tuple[list[Alert], str | None]:
        """Newest first. A page is full unless it is the last, and its position is the id of its last alert."""
        await self._last_seen.refresh()
        found: list[Alert] = []
        async for alerts in self._candidates(scope, wanted, after):
            profiles = await self.profiles(alerts)
            found += (
                alert
                for alert in alerts
                if wanted.takes(alert, profiles[alert.device_id])
                and self._is_visible(scope, alert, profiles[alert.device_id])
            )
            if len(found) > limit:
                return found[:limit], found[limit - 1].id
        return found, None

    async def get(self, scope: Scope, alert_id: str) -> Alert:
        await self._last_seen.refresh()
        alert = await self._records.get(alert_id)
        if alert and self._is_visible(scope, alert, await self._catalog.profiles.get(alert.device_id)):
            return alert
        raise NotFound(f"there is no alert {shown(alert_id)}; GET /v1/alerts lists their ids")

    async def profiles(self, alerts: Sequence[Alert]) -> dict[str, Profile]:
        return await self._catalog.profiles.get_many({alert.device_id for alert in alerts})

    async def annotate(self, by: Grant, alert_id: str, text: str | None, *, acknowledge: bool) -> Alert:
        """Adds a note, an acknowledgement or both. The first acknowledgement stands."""
        seen, now_us, name = await self.get(by.scope, alert_id), self._clock(), by.label

        def changed(alert: Alert) -> Alert:
            if acknowledge and alert.acknowledged_us is None:
                alert = replace(alert, acknowledged_us=now_us, acknowledged_by=name)
            if not text or (alert.notes and (alert.notes[-1].by, alert.notes[-1].text) == (name, text)):
                return alert  # The same note again is a request that was sent twice.
            if len(alert.notes) >= MAX_NOTES:
                raise Invalid(f"the alert has {MAX_NOTES} notes, which is the most; leave the note out")
            return replace(alert, notes=(*alert.notes, AlertNote(now_us, name, text)))

        annotated = await self._records.change(alert_id, changed) or seen
        if acknowledge and seen.flapping:
            await self._acknowledge_flapping(annotated)
        detail = {"id": alert_id, "ruleName": seen.rule_name} | ({"note": text} if text else {})
        if annotated.acknowledged_us == now_us:
            await self._audit.record(by, "alert.acknowledge", seen.device_id, detail)
        elif annotated.notes and annotated.notes[-1].at_us == now_us:
            await self._audit.record(by, "alert.note", seen.device_id, detail)
        return annotated

    async def _acknowledge_flapping(self, seen: Alert) -> None:
        """While a device flaps, reminders go by the alert that said so, whichever of its alerts a person has seen."""

        def changed(alert: Alert) -> Alert:
            if alert.topic != seen.topic or not alert.notified.flapping or alert.acknowledged_us:
                return alert
            return replace(alert, acknowledged_us=seen.acknowledged_us, acknowledged_by=seen.acknowledged_by)

        ids = [key for key, device_id in (await self._records.open_ids()).items() if device_id == seen.device_id]
        await each(ids, lambda key: self._records.change(key, changed))

    async def mute(self, by: Grant, device_id: str, length_us: int) -> int | None:
        """Gives the end of the mute. A length of 0 ends it now."""
        until_us = self._clock() + length_us if length_us else None
        await (self._mutes.set(device_id, until_us, by.label) if until_us else self._mutes.end([device_id]))
        await self._audit.record(by, "device.mute", device_id, {"until": optional_time(until_us)})
        return until_us

    def _is_visible(self, scope: Scope, alert: Alert, profile: Profile) -> bool:
        """The alerts of a device that was deleted are nothing to whoever is given its id next."""
        if scope.whole_fleet:
            return True
        return (
            may_see(scope, alert, profile.device) and alert.raised_us > self._last_seen.of(alert.device_id).deleted_us
        )

    async def _candidates(self, scope: Scope, wanted: AlertFilter, after: str | None) -> AsyncIterator[list[Alert]]:
        """In descending order of id, all that the filter may take."""
        device_ids: list[str] | None = None
        if one := wanted.device_id or scope.device_id:
            device_ids = [one]
        elif (groups := scope.groups if wanted.group is None else [wanted.group]) and not wanted.firing:
            device_ids = [device_id for group in groups for device_id in await self._index.device_ids(group)]
        if not wanted.firing and (device_ids is None or len(device_ids) > _FEW_DEVICES):
            # An id holds the alert's start as first found, which late readings may have moved back a little.
            end = id_prefix(min(wanted.span.end_us + DAY, LATEST)) if wanted.span else None
            async for alerts in self._records.newest_first(min(filter(None, (after, end)), default=None)):
                yield alerts
            return
        ids = {
            key
            for key, device_id in (await self._records.open_ids()).items()
            if device_ids is None or device_id in device_ids
        }
        if not wanted.firing:
            start_us = wanted.span.start_us if wanted.span else None
            ids.update(*await each(device_ids or (), lambda device_id: self._records.ended_ids(device_id, start_us)))
        ordered = sorted((key for key in ids if after is None or key < after), reverse=True)
        for start in range(0, len(ordered), _READ_AT_ONCE):
            yield await self._records.get_many(ordered[start : start + _READ_AT_ONCE])
