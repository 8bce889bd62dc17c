"""The messages of a batch: one for each channel, however many alerts it has."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace as replace_field
from hashlib import blake2b

import msgspec
from msgspec.structs import replace

from sensorday.alerts.evaluation.open_alerts import OpenAlerts
from sensorday.alerts.model import Alert
from sensorday.alerts.mutes import Mutes
from sensorday.alerts.notifications.model import Mute, NotificationBatch
from sensorday.alerts.notifications.text import Subject, acknowledgement, message_part, most_urgent_first
from sensorday.alerts.rules.model import RuleSet, rule_scope
from sensorday.core.answers import encode_json
from sensorday.core.devices import IMAGE_METRIC, Device
from sensorday.core.errors import SensordayError
from sensorday.core.ranges import TimeRange
from sensorday.core.readings import Reading
from sensorday.core.selection import Selection
from sensorday.core.times import DAY, HOUR, format_time
from sensorday.fleet.catalog import Catalog
from sensorday.notify.messages import LINKED_PARTS, Message, MessagePart
from sensorday.query.service import Queries


class Composer:
    def __init__(
        self, queries: Queries, catalog: Catalog, alerts: OpenAlerts, mutes: Mutes, clock: Callable[[], int]
    ) -> None:
        self.base_url = ""
        """Where people reach the dashboard."""
        self._queries = queries
        self._catalog = catalog
        self._alerts = alerts
        self._mutes = mutes
        self._clock = clock

    async def messages(self, batch: NotificationBatch, alerts: Sequence[Alert], rules: RuleSet) -> list[Message]:
        groups = {rule.id: rule.group for rule in rules.versions}
        by_id, mutes = {alert.id: alert for alert in alerts}, await self._mutes.latest()
        profiles = await self._catalog.profiles.get_many({alert.device_id for alert in alerts})
        by_channel: dict[str, list[Subject]] = {}
        for due in batch.notifications:
            if alert := by_id.get(due.alert_id):
                profile = profiles[alert.device_id]
                device = profile.device
                # Its new name, group and pictures may be another customer's.
                is_handed_over = alert.rule_id not in rules.current and (device.shared_from_us or 0) > alert.since_us
                has_left = is_handed_over or groups.get(alert.rule_id) not in (None, device.group)
                subject = Subject(
                    alert,
                    due.event,
                    Device(alert.device_id, settings=device.settings) if has_left else device,
                    profile.metrics,
                    mutes.get(alert.device_id) if due.event == "muted" else None,
                    is_followed=not alert.is_firing and self._alerts.firing(alert.rule_id, alert.device_id) is not None,
                    has_camera=IMAGE_METRIC in profile.metrics and not has_left,
                )
                for channel_id in due.channels:
                    by_channel.setdefault(channel_id, []).append(subject)
        messages = []
        pictures: dict[str, Reading | None] = {}
        for channel_id, unordered in by_channel.items():
            subjects = most_urgent_first(unordered)
            for place, one in enumerate(subjects[:LINKED_PARTS]):
                if one.has_camera:
                    if one.alert.id not in pictures:
                        pictures[one.alert.id] = await self._nearest_picture(one, groups.get(one.alert.rule_id))
                    subjects[place] = replace_field(one, picture=pictures[one.alert.id])
            messages.append(self._message(batch, channel_id, subjects))
        return messages

    async def revised(self, message: Message) -> Message:
        """A waiting message, less the alarms that have been muted and the reminders of those acknowledged since."""
        alarms = {one.incident for one in message.parts if one.incident and one.alerts and one.tone == "alarm"}
        if not alarms:
            return message
        alerts = {alert.id: alert for alert in await self._alerts.records.get_many(alarms)}
        mutes, now_us, parts = await self._mutes.latest(), self._clock(), []
        for part in message.parts:
            alert = alerts.get(part.incident or "") if part.tone == "alarm" else None
            if alert is None:
                parts.append(part)
            elif not _is_silenced(part, alert, mutes.get(alert.device_id, Mute()), now_us):
                parts.append(_with_acknowledgement(part, alert))
        return replace(message, parts=tuple(parts))

    def _message(self, batch: NotificationBatch, channel_id: str, subjects: list[Subject]) -> Message:
        now_us = self._clock()
        state = "&state=firing" if all(one.alert.is_firing for one in subjects) else ""
        return Message(
            "msg_" + blake2b(f"{batch.token}#{channel_id}#".encode(), digest_size=12).hexdigest(),
            channel_id,
            now_us,
            tuple(message_part(one, self.base_url, now_us) for one in subjects),
            f"{self.base_url}/?alerts=history{state}",
            about=frozenset(one.alert.device_id for one in subjects),
            number=batch.number,
        )

    async def _nearest_picture(self, subject: Subject, group: str | None) -> Reading | None:
        """Nearest to the moment that the message is about. An alarm goes without one that cannot be read."""
        alert = subject.alert
        moments = {"firing": alert.fired_us, "late": alert.fired_us, "resolved": alert.until_us}
        at_us = moments.get(subject.event) or self._clock()
        with suppress(SensordayError):
            view = await self._queries.device(rule_scope(group), alert.device_id)
            for reach_us in (HOUR, DAY):
                frames = view.frames(TimeRange(at_us - reach_us, at_us + reach_us, view.zone), [IMAGE_METRIC])
                times = [int(frame.times[row]) async for frame in frames for row in frame.rows_with(IMAGE_METRIC)]
                if times:
                    time_us = min(times, key=lambda one: abs(one - at_us))
                    readings, _ = await view.page(
                        Selection(alert.device_id, TimeRange(time_us, time_us + 1, view.zone)), 100
                    )
                    return next((reading for reading in readings if reading.image), None)
        return None


def alert_ids(message: Message) -> set[str]:
    return {msgspec.json.decode(alert)["id"] for part in message.parts for alert in part.alerts}


def _fields(part: MessagePart) -> dict[str, msgspec.Raw]:
    return msgspec.json.decode(part.alerts[0], type=dict[str, msgspec.Raw])


def _is_silenced(part: MessagePart, alert: Alert, mute: Mute, now_us: int) -> bool:
    """What a mute holds back is told again at its end. A past alarm is not, so it goes out as it is."""
    event = msgspec.json.decode(_fields(part)["event"])
    is_acknowledged = alert.acknowledged_us is not None and event in ("repeat", "escalated")
    return is_acknowledged or (event != "late" and mute.holds_back(alert, now_us))


def _with_acknowledgement(part: MessagePart, alert: Alert) -> MessagePart:
    if alert.acknowledged_us is None or bytes((fields := _fields(part))["acknowledgedAt"]) != b"null":
        return part
    news = {"acknowledgedAt": format_time(alert.acknowledged_us), "acknowledgedBy": alert.acknowledged_by}
    return replace(part, text=part.text + acknowledgement(alert), alerts=(encode_json(fields | news),))
