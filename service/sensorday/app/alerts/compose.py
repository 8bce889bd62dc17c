"""The messages of a batch: one for each channel, however many alerts it has."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from hashlib import blake2b
from typing import Any

from sensorday.app.queries import Queries
from sensorday.domain.alerts.alert import Alert
from sensorday.domain.alerts.rules import RuleSet, rule_scope
from sensorday.domain.devices import IMAGE_METRIC, Device
from sensorday.domain.errors import SensordayError
from sensorday.domain.ranges import TimeRange
from sensorday.domain.readings import Reading
from sensorday.domain.selection import Selection
from sensorday.domain.times import DAY, HOUR, format_time
from sensorday.formats import alert_text
from sensorday.formats.alert_json import json_alert
from sensorday.formats.alert_text import Subject
from sensorday.formats.export import encode_json
from sensorday.formats.paths import device_path
from sensorday.storage.records.catalog import Catalog
from sensorday.storage.records.outbox import Batch, Message


class Composer:
    def __init__(self, queries: Queries, catalog: Catalog, clock: Callable[[], int]) -> None:
        self.base_url = ""
        """Where people reach the dashboard."""
        self._queries = queries
        self._catalog = catalog
        self._clock = clock

    async def messages(self, batch: Batch, alerts: Sequence[Alert], rules: RuleSet) -> list[Message]:
        groups = {rule.id: rule.group for rule in rules.versions}
        by_id = {alert.id: alert for alert in alerts}
        profiles = await self._catalog.profiles.get_many({alert.device_id for alert in alerts})
        by_channel: dict[str, list[Subject]] = {}
        for notice in batch.notices:
            if alert := by_id.get(notice.alert_id):
                profile, group = profiles[alert.device_id], groups.get(alert.rule_id)
                device = profile.device
                if group not in (None, device.group):  # Its new name and group may be another customer's.
                    device = Device(alert.device_id, settings=device.settings)
                subject = Subject(alert, notice.event, device, profile.metrics)
                for channel_id in notice.channels:
                    by_channel.setdefault(channel_id, []).append(subject)
        messages = []
        pictures: dict[str, Reading | None] = {}
        for channel_id, unordered in by_channel.items():
            subjects = alert_text.most_urgent_first(unordered)
            for place, one in enumerate(subjects[: alert_text.DESCRIBED]):
                if IMAGE_METRIC in one.metrics:
                    if one.alert.id not in pictures:
                        pictures[one.alert.id] = await self._nearest_picture(one, groups.get(one.alert.rule_id))
                    subjects[place] = replace(one, picture=pictures[one.alert.id])
            messages += self._fitting(batch, channel_id, subjects, "")
        return messages

    def _fitting(self, batch: Batch, channel_id: str, subjects: list[Subject], part: str) -> list[Message]:
        """One message, unless that would be too large to store."""
        now_us = self._clock()
        message_id = "msg_" + blake2b(f"{batch.token}#{channel_id}#{part}".encode(), digest_size=12).hexdigest()
        text = alert_text.text(subjects, self.base_url, now_us)
        images = (one.picture.image for one in subjects if one.picture)
        message = Message(
            message_id,
            channel_id,
            batch.number,
            now_us,
            frozenset(one.alert.id for one in subjects),
            text,
            encode_json({"id": message_id, "text": text, "alerts": [self._json(one, now_us) for one in subjects]}),
            is_alarm=subjects[0].event not in ("resolved", "closed"),
            is_reminder=all(one.event == "repeat" for one in subjects),
            picture_key=next((image.key for image in images if image), None),
        )
        if len(subjects) == 1 or message.fits:
            return [message]
        half = len(subjects) // 2
        first = self._fitting(batch, channel_id, subjects[:half], part + "0")
        return first + self._fitting(batch, channel_id, subjects[half:], part + "1")

    def _json(self, subject: Subject, now_us: int) -> dict[str, Any]:
        shaped = json_alert(subject.alert, subject.device, subject.metrics, None)
        shaped |= {"event": subject.event, "url": alert_text.chart_link(subject, self.base_url, now_us)}
        if picture := subject.picture:
            href = f"{self.base_url}{device_path(picture.device_id)}/readings/{picture.data_id}/image"
            shaped["image"] = {"dataId": picture.data_id, "timestamp": format_time(picture.time_us), "href": href}
        return shaped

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
