"""The messages of a batch, one for each channel. They say in plain words what, where, since when and how bad."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from dataclasses import replace as replace_field
from datetime import UTC, tzinfo
from hashlib import blake2b
from typing import Any
from urllib.parse import urlencode

import msgspec
from msgspec.structs import replace

from sensorday.access.model import WHOLE_FLEET, Scope
from sensorday.alerts.answers import alert_answer, shown_peak
from sensorday.alerts.audience import Audience, is_shared
from sensorday.alerts.flapping import SETTLES_IN
from sensorday.alerts.model import Alert, Event, Mute, NotificationBatch
from sensorday.alerts.records import Mutes, OpenAlerts
from sensorday.alerts.rules.model import Limit, Rule, RuleSet, Silence, State
from sensorday.core.answers import encode_json
from sensorday.core.devices import IMAGE_METRIC, Device, Metric
from sensorday.core.errors import SensordayError
from sensorday.core.names import device_path
from sensorday.core.numbers import Scaled
from sensorday.core.ranges import TimeRange
from sensorday.core.readings import Reading, Value
from sensorday.core.selection import Selection
from sensorday.core.times import DAY, HOUR, format_time, to_datetime
from sensorday.fleet.catalog import Catalog
from sensorday.notify.messages import DELAYED_AFTER, LINKED_PARTS, Message, MessagePart, length_text
from sensorday.notify.recipients import Recipients
from sensorday.query.service import Queries

_LABELS: dict[Event, str] = {
    "firing": "ALARM",
    "flapping": "ALARM, flapping",
    "settled": "STILL IN ALARM, no longer flapping",
    "unmuted": "STILL IN ALARM, no longer muted",
    "escalated": "ALARM, not acknowledged",
    "repeat": "STILL IN ALARM",
    "late": "PAST ALARM, reported late",
    "muted": "Muted",
    "resolved": "Recovered",
    "closed": "Closed",
}
_CLOSINGS = {
    "rule deleted": "its rule was deleted",
    "rule changed": "its rule was changed",
    "device deleted": "the device was deleted",
    "device retired": "the device was retired",
    "device left the rule": "the rule no longer covers the device",
    "device changed hands": "the device was moved to another group, and a new alarm takes its place",
    "withdrawn": "readings that came later show that it did not last",
}


@dataclass(frozen=True, slots=True)
class Subject:
    """An alert with what a person needs to know of its device."""

    alert: Alert
    event: Event
    device: Device
    metrics: Mapping[str, Metric]
    mute: Mute | None = None
    is_followed: bool = False
    """It has ended, and a later alert of its rule and device is firing."""
    is_flapping: bool = False
    """It stands for all the alerts of a device that is still flapping."""
    has_camera: bool = False
    picture: Reading | None = None

    @property
    def name(self) -> str:
        return self.device.name or self.alert.device_id

    @property
    def zone(self) -> tzinfo:
        return self.device.zone or UTC

    @property
    def unit(self) -> str | None:
        metric = self.metrics.get(self.alert.condition.metric or "")
        return metric.unit if metric else None

    def by_id_alone(self) -> "Subject":
        device = Device(self.alert.device_id, settings=self.device.settings)
        return replace_field(self, device=device, has_camera=False)


def most_urgent_first(subjects: Sequence[Subject]) -> list[Subject]:
    """The alerts of one rule and device stay together and in the order of time, so that the last is the true one."""
    ranks: dict[str, int] = {}
    for one in subjects:
        ranks[one.alert.topic] = min([*_LABELS].index(one.event), ranks.get(one.alert.topic, len(_LABELS)))

    def place(one: Subject) -> tuple[int, bool, str, str, bool, int]:
        alert, topic = one.alert, one.alert.topic
        return ranks[topic], alert.is_silence, one.name, topic, alert.is_firing, alert.since_us

    return sorted(subjects, key=place)


def message_part(subject: Subject, base_url: str, now_us: int) -> MessagePart:
    alert, event, mute = subject.alert, subject.event, subject.mute
    text, links = _sentence(subject, now_us), [("", _chart_link(subject, base_url, now_us))]
    answer = alert_answer(alert, subject.device, subject.metrics, (mute and mute.until_us) or None)
    shaped: dict[str, Any] = msgspec.json.decode(encode_json(answer), type=dict[str, msgspec.Raw])
    shaped |= {"event": "firing" if event in ("flapping", "settled", "unmuted") else event, "url": links[0][1]}
    if mute:
        until = f" until {_moment(mute.until_us, subject.zone)}" if mute.until_us else ""
        text, shaped["mutedBy"] = f"{text} Muted by {mute.by or 'an operator'}{until}.", mute.by
    if picture := subject.picture:
        link = _chart_link(subject, base_url, now_us, picture=picture.data_id)
        links.append((f"Picture of {_moment(picture.time_us, subject.zone)}: ", link))
        href = f"{base_url}{device_path(picture.device_id)}/readings/{picture.data_id}/image"
        shaped["image"] = {"dataId": picture.data_id, "timestamp": format_time(picture.time_us), "href": href}
    return MessagePart(
        f"{_label(subject)}: {alert.rule_name}",
        text,
        subject.name,
        subject.device.group,
        tuple(links),
        picture_key=picture.image.key if picture and picture.image else None,
        tone="over" if event in ("resolved", "closed") else "news" if event == "muted" else "alarm",
        incident=alert.id,
        topic=alert.topic,
        is_reminder=event in ("repeat", "muted"),
        alerts=(encode_json(shaped),),
    )


def _chart_link(subject: Subject, base_url: str, now_us: int, **more: str) -> str:
    """The dashboard at the alert's metric and days."""
    alert = subject.alert
    end_us = max(now_us, alert.since_us) if alert.until_us is None else alert.until_us
    first, last = (to_datetime(time_us, subject.zone).date().isoformat() for time_us in (alert.since_us, end_us))
    days = {"date": first} if first == last else {"from": first, "to": last}
    metric = {"metric": alert.condition.metric} if alert.condition.metric else {}
    return f"{base_url}/?{urlencode({'device': alert.device_id} | days | metric | more)}"


def _label(subject: Subject) -> str:
    is_past = subject.is_followed or (subject.event == "late" and not subject.alert.late)
    label = "PAST ALARM" if is_past and not subject.is_flapping else _LABELS[subject.event]
    if subject.alert.severity == "warning":
        return label.replace("IN ALARM", "A WARNING").replace("ALARM", "WARNING")
    return label


def _sentence(subject: Subject, now_us: int) -> str:
    alert, condition = subject.alert, subject.alert.condition
    where = subject.name + (f" ({subject.device.group})" if subject.device.group else "")
    since = _moment(alert.since_us, subject.zone)
    if alert.until_us is None:
        verb, when = "has been", f"since {since} ({length_text(max(now_us, alert.fired_us) - alert.since_us)})"
    else:
        until = _moment(alert.until_us, subject.zone)
        verb, when = "was", f"from {since} to {until} ({length_text(alert.until_us - alert.since_us)})"
    match condition:
        case Silence(metric=None):
            said = f"{where} {verb} silent {when}."
        case Silence():
            said = f"{where} {verb} without a valid value of {condition.metric} {when}."
        case State():
            said = f"{where}: {condition.metric} {verb} {_value(condition.equals, None)} {when}."
        case Limit():
            assert isinstance(alert.peak, Scaled)
            above, below = condition.above, condition.below
            is_high = below is None or (above is not None and alert.peak.as_decimal() > above.as_decimal())
            side = f"above {_value(above, subject.unit)}" if is_high else f"below {_value(below, subject.unit)}"
            worst = f"{'Highest' if is_high else 'Lowest'}: {_value(shown_peak(alert, subject.metrics), subject.unit)}"
            said = f"{where}: {condition.metric} {verb} {side} {when}. {worst}."
    if subject.is_flapping:
        steady = length_text(SETTLES_IN)
        return f"{said} It is flapping in and out of alarm. You will hear how it stands once it is steady for {steady}."
    if alert.is_firing:
        return f"{said} Acknowledged by {alert.acknowledged_by or 'an operator'}." if alert.acknowledged_us else said
    if alert.closed:
        said += f" The alert was closed because {_CLOSINGS[alert.closed]}."
    if subject.is_followed:
        return f"{said} It is in alarm again now."
    if alert.closed:
        return said
    if alert.notified.flapping:
        return f"{said} It was flapping, and that has stopped."
    return f"{said} {'It is reporting again.' if alert.is_silence else 'It then went back to normal.'}"


def _value(value: Value | None, unit: str | None) -> str:
    if isinstance(value, Scaled):
        return f"{value} {unit}" if unit else str(value)
    return str(value).lower() if isinstance(value, bool) else f'"{value}"'


def _moment(time_us: int, zone: tzinfo) -> str:
    local = to_datetime(time_us, zone)
    return f"{local:%H:%M %Z} on {local.day} {local:%b}"


@dataclass(eq=False)
class Composer:
    _queries: Queries
    _catalog: Catalog
    _alerts: OpenAlerts
    _mutes: Mutes
    _recipients: Recipients
    _clock: Callable[[], int]
    base_url: str = ""
    """Where people reach the dashboard."""

    async def audience(self, alerts: Sequence[Alert]) -> Audience:
        profiles = await self._catalog.profiles.get_many({alert.device_id for alert in alerts})
        return Audience(await self._recipients.directory(), profiles, self._clock())

    async def messages(self, batch: NotificationBatch, alerts: Sequence[Alert], rules: RuleSet) -> list[Message]:
        last_versions = {rule.id: rule for rule in rules.versions}
        by_id, mutes = {alert.id: alert for alert in alerts}, await self._mutes.latest()
        audience = await self.audience(alerts)
        by_channel: dict[str, list[Subject]] = {}
        for due in batch.notifications:
            if alert := by_id.get(due.alert_id):
                profile = audience.profiles[alert.device_id]
                device = profile.device
                # Its new name, group and pictures may be another customer's.
                groups = last_versions[alert.rule_id].groups if alert.rule_id in last_versions else ()
                may_change_hands = alert.rule_id not in rules.current or len(groups) > 1
                is_handed_over = may_change_hands and (device.shared_from_us or 0) > alert.since_us
                has_left = is_handed_over or device.group not in (groups or [device.group])
                firing = self._alerts.firing(alert.rule_id, alert.device_id, alert.is_silence)
                subject = Subject(
                    alert,
                    due.event,
                    Device(alert.device_id, settings=device.settings) if has_left else device,
                    profile.metrics,
                    mutes.get(alert.device_id) if due.event == "muted" else None,
                    is_followed=not alert.is_firing and firing is not None,
                    is_flapping=due.notified.flapping,
                    has_camera=IMAGE_METRIC in profile.metrics and not has_left,
                )
                for channel_id in due.channels:
                    is_outsider = audience.is_outsider(channel_id, rules, alert)
                    by_channel.setdefault(channel_id, []).append(subject.by_id_alone() if is_outsider else subject)
        messages = []
        pictures: dict[str, Reading | None] = {}
        for channel_id, unordered in by_channel.items():
            subjects = most_urgent_first(unordered)
            for place, one in enumerate(subjects[:LINKED_PARTS]):
                if one.has_camera:
                    if one.alert.id not in pictures:
                        pictures[one.alert.id] = await self._nearest_picture(one, last_versions.get(one.alert.rule_id))
                    subjects[place] = replace_field(one, picture=pictures[one.alert.id])
            messages.append(self._message(batch, channel_id, subjects))
        return messages

    async def revised(self, message: Message) -> Message:
        """A waiting message, less the alarms that have been muted and the reminders of those acknowledged since.

        If it has waited long, it says which of its alarms have ended.
        """
        alarms = {one.incident for one in message.parts if one.incident and one.alerts and one.tone == "alarm"}
        if not alarms:
            return message
        alerts = {alert.id: alert for alert in await self._alerts.records.get_many(alarms)}
        mutes, now_us, parts = await self._mutes.latest(), self._clock(), []
        for part in message.parts:
            alert = alerts.get(part.incident or "") if part.tone == "alarm" else None
            if alert is None or not _is_silenced(part, alert, mutes.get(alert.device_id, Mute()), now_us):
                is_old = now_us - message.created_us >= DELAYED_AFTER
                has_ended = is_old and alert and not alert.is_firing and _as_told(part)["state"] == "firing"
                parts.append(replace(part, text=f"{part.text} This alert has ended since.") if has_ended else part)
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

    async def _nearest_picture(self, subject: Subject, rule: Rule | None) -> Reading | None:
        """Nearest to the moment that the message is about. An alarm goes without one that cannot be read."""
        alert = subject.alert
        moments = {"firing": alert.fired_us, "late": alert.fired_us, "resolved": alert.until_us}
        at_us = moments.get(subject.event) or self._clock()
        # It goes to the group's people too, who must get none from before the device was theirs.
        scope = rule.scope if rule else WHOLE_FLEET
        if subject.device.group and is_shared(alert, subject.device):
            scope = Scope(groups=(subject.device.group,))
        with suppress(SensordayError):
            view = await self._queries.device(scope, alert.device_id)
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


def _as_told(part: MessagePart) -> dict[str, Any]:
    return msgspec.json.decode(part.alerts[0], type=dict[str, Any])


def _is_silenced(part: MessagePart, alert: Alert, mute: Mute, now_us: int) -> bool:
    """What a mute holds back is told again at its end. A past alarm is not, so it goes out as it is."""
    event = _as_told(part)["event"]
    is_acknowledged = alert.acknowledged_us is not None and event in ("repeat", "escalated")
    return is_acknowledged or (event != "late" and mute.holds_back(alert, now_us))
