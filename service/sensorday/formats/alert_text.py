"""Messages in plain words: what, where, since when and how bad."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, tzinfo
from urllib.parse import urlencode

from sensorday.domain.alerts.alert import Alert
from sensorday.domain.alerts.notifications import Event
from sensorday.domain.alerts.rules import Limit, Silence, State
from sensorday.domain.amounts import amount
from sensorday.domain.devices import Device, Metric
from sensorday.domain.numbers import Scaled
from sensorday.domain.readings import Reading, Value
from sensorday.domain.times import DAY, HOUR, MINUTE, SECOND, to_datetime

DESCRIBED = 5
"""A message describes so many alerts in full, and names the devices of the rest."""
_NAMED = 60

_LABELS: dict[Event, str] = {
    "firing": "ALARM",
    "escalated": "ALARM, not acknowledged",
    "repeat": "STILL IN ALARM",
    "late": "PAST ALARM, reported late",
    "resolved": "Recovered",
    "closed": "Closed",
}
_CLOSINGS = {
    "rule deleted": "its rule was deleted",
    "rule changed": "its rule was changed",
    "device deleted": "the device was deleted",
    "device left the rule": "the rule no longer covers the device",
    "withdrawn": "readings that came later show that it did not last",
}


@dataclass(frozen=True, slots=True)
class Subject:
    """An alert with what a person needs to know of its device."""

    alert: Alert
    event: Event
    device: Device
    metrics: Mapping[str, Metric]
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


def most_urgent_first(subjects: Sequence[Subject]) -> list[Subject]:
    events = list(_LABELS)
    return sorted(subjects, key=lambda one: (events.index(one.event), one.alert.is_silence, one.name, one.alert.id))


def title(subjects: Sequence[Subject]) -> str:
    if len(subjects) == 1:
        return f"{_label(subjects[0])}: {subjects[0].alert.rule_name}, {subjects[0].name}"
    counts = Counter((_label(one), one.alert.rule_name) for one in subjects)
    parts = [f"{label}: {rule}, {amount(count, 'alert')}" for (label, rule), count in counts.most_common(3)]
    return "; ".join(parts) + ("; and more" if len(counts) > 3 else "")


def text(subjects: Sequence[Subject], base_url: str, now_us: int) -> str:
    """The title, then a paragraph an alert. `subjects` has the most urgent first."""
    paragraphs = [title(subjects)]
    for one in subjects[:DESCRIBED]:
        lines = [f"{_label(one)}: {one.alert.rule_name}"] if len(subjects) > 1 else []
        lines += [_sentence(one, now_us), chart_link(one, base_url, now_us)]
        if one.picture:
            link = chart_link(one, base_url, now_us, picture=one.picture.data_id)
            lines.append(f"Picture of {_moment(one.picture.time_us, one.zone)}: {link}")
        paragraphs.append("\n".join(lines))
    rest: dict[str, list[str]] = {}
    for one in subjects[DESCRIBED : DESCRIBED + _NAMED]:
        rest.setdefault(f"{_label(one)}: {one.alert.rule_name}", []).append(one.name)
    paragraphs += [f"{heading}\nAlso {', '.join(names)}." for heading, names in rest.items()]
    if (unnamed := len(subjects) - DESCRIBED - _NAMED) > 0:
        paragraphs.append(f"And {unnamed:,} more: {base_url}/")
    return "\n\n".join(paragraphs)


def chart_link(subject: Subject, base_url: str, now_us: int, **more: str) -> str:
    """The dashboard at the alert's metric and days."""
    alert = subject.alert
    end_us = max(now_us, alert.since_us) if alert.until_us is None else alert.until_us
    first, last = (to_datetime(time_us, subject.zone).date().isoformat() for time_us in (alert.since_us, end_us))
    days = {"date": first} if first == last else {"from": first, "to": last}
    metric = {"metric": alert.condition.metric} if alert.condition.metric else {}
    return f"{base_url}/?{urlencode({'device': alert.device_id} | days | metric | more)}"


def _label(subject: Subject) -> str:
    return "PAST ALARM" if subject.event == "late" and not subject.alert.late else _LABELS[subject.event]


def _sentence(subject: Subject, now_us: int) -> str:
    alert, condition = subject.alert, subject.alert.condition
    where = subject.name + (f" ({subject.device.group})" if subject.device.group else "")
    since = _moment(alert.since_us, subject.zone)
    if alert.until_us is None:
        verb, when = "has been", f"since {since} ({_length(max(now_us, alert.fired_us) - alert.since_us)})"
    else:
        until = _moment(alert.until_us, subject.zone)
        verb, when = "was", f"from {since} to {until} ({_length(alert.until_us - alert.since_us)})"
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
            worst = f"{'Highest' if is_high else 'Lowest'}: {_value(alert.peak, subject.unit)}"
            said = f"{where}: {condition.metric} {verb} {side} {when}. {worst}."
    if alert.closed:
        return f"{said} The alert was closed because {_CLOSINGS[alert.closed]}."
    if alert.is_firing:
        return said
    return f"{said} {'It is reporting again.' if alert.is_silence else 'It then went back to normal.'}"


def _value(value: Value | None, unit: str | None) -> str:
    if isinstance(value, Scaled):
        return f"{value} {unit}" if unit else str(value)
    return str(value).lower() if isinstance(value, bool) else f'"{value}"'


def _moment(time_us: int, zone: tzinfo) -> str:
    local = to_datetime(time_us, zone)
    return f"{local:%H:%M %Z} on {local.day} {local:%b}"


def _length(length_us: int) -> str:
    if length_us < MINUTE:
        return f"{length_us // SECOND} s"
    days, hours, minutes = length_us // DAY, length_us % DAY // HOUR, length_us % HOUR // MINUTE
    parts = [(days, "d"), (hours, "h")] if days else [(hours, "h"), (minutes, "min")]
    return " ".join(f"{number} {unit}" for number, unit in parts if number)
