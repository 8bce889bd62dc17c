"""What an import reports. Text from the file passes through `shown`, so it cannot act on the terminal."""

from collections.abc import Iterator
from datetime import UTC
from itertools import islice

from sensorday.domain.amounts import amount
from sensorday.domain.errors import shown
from sensorday.domain.readings import Value
from sensorday.domain.times import format_time
from sensorday.importer.entries import Row
from sensorday.importer.run.line_notes import LineNotes
from sensorday.importer.run.readings import Readings
from sensorday.importer.run.survey import Survey
from sensorday.importer.text.file import TextFile

_MAX_METRICS = 40
_MAX_LISTED = 8


def describe(
    file: TextFile, of_source: list[tuple[str, str]], readings: Readings, survey: Survey
) -> list[tuple[str, str]]:
    """How the file is read and what it holds, as labels and sentences."""
    facts = [
        ("File", f"{shown(file.name)}, {f'sheet {shown(file.sheet)}' if file.sheet else file.encoding}"),
        *of_source,
    ]
    if readings.zones and "zone" not in readings.questions:
        facts.append(("Zone", _listed(sorted({str(zone) for zone in readings.zones.values()}))))
    if survey.span:
        device_id = next(iter(survey.units))
        facts.append(("Devices" if len(survey.units) > 1 else "Device", _listed(list(map(shown, survey.units)))))
        facts.append(("Span", " to ".join(_time(time_us, device_id, readings) for time_us in survey.span)))
    for place, (name, metric) in enumerate(islice(survey.metrics.items(), _MAX_METRICS)):
        unit = f" in {shown(metric.unit)}" if metric.unit else ""
        facts.append(("" if place else "Metrics", f"{shown(name)}{unit}: {metric.summary}"))
    if len(survey.metrics) > _MAX_METRICS:
        facts.append(("", f"and {len(survey.metrics) - _MAX_METRICS:,} more"))
    facts += [(f"Line {row.line}", _example(row, readings)) for row in survey.examples]
    return facts


def notes(survey: Survey) -> list[str]:
    pictures = (
        f"an export holds no pictures, so {amount(survey.pictured, 'reading')} will be without theirs "
        "unless already stored; backup and restore carry pictures"
    )
    return [*survey.notes(), *([pictures] if survey.pictured else [])]


def left_out(skipped: LineNotes, refused: LineNotes) -> Iterator[str]:
    yield from (f"Skipped {sentence}" for sentence in skipped.sentences())
    yield from (f"Refused {sentence}" for sentence in refused.sentences())


def conclude(outcome: str, skipped: LineNotes, refused: LineNotes) -> Iterator[str]:
    yield from left_out(skipped, refused)
    yield f"{outcome}, {skipped.count:,} skipped, {refused.count:,} refused."


def _listed(texts: list[str]) -> str:
    return ", ".join(texts[:_MAX_LISTED]) + (f" and {len(texts) - _MAX_LISTED:,} more" if texts[_MAX_LISTED:] else "")


def _time(time_us: int, device_id: str, readings: Readings) -> str:
    """In the zone that the file's clock was read in; as written while that zone is unknown."""
    zone = readings.zones.get(device_id, UTC)
    return format_time(time_us, zone) if zone else format_time(time_us).removesuffix("Z")


def _example(row: Row, readings: Readings) -> str:
    draft = row.draft
    assert isinstance(draft.time, int) and draft.device_id is not None
    values = [f"{shown(name)} {_value(value)}" for name, value in draft.values.items()]
    return f"{_time(draft.time, draft.device_id, readings)}  {_listed(values)}"


def _value(value: Value) -> str:
    return shown(value) if isinstance(value, str) else str(value).lower()
