"""Checking a whole file. The result says how it is read, what is open, and what would be stored."""

from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import filterfalse, islice
from pathlib import Path
from zoneinfo import ZoneInfo

from sensorday.domain.errors import Invalid, Misconfigured, shown
from sensorday.domain.limits import MAX_METRICS
from sensorday.domain.origins import Origin
from sensorday.importer.destination import KnownDevices
from sensorday.importer.entries import Block, Refused, Row
from sensorday.importer.options import Options
from sensorday.importer.questions import Question, choice, keep_name, listed
from sensorday.importer.run.batches import BatchWriter
from sensorday.importer.run.line_notes import LineNotes
from sensorday.importer.run.marks import MARKS, parse_marks
from sensorday.importer.run.readings import UNNAMED, Readings
from sensorday.importer.run.report import describe, left_out, notes
from sensorday.importer.run.series_check import SeriesCheck
from sensorday.importer.run.survey import Survey
from sensorday.importer.sources.detect import open_source
from sensorday.importer.sources.json_file import JsonFile
from sensorday.importer.text.file import TextFile
from sensorday.importer.text.vocabulary import DEVICE, SERIES, key


@dataclass(slots=True)
class Plan:
    facts: list[tuple[str, str]]
    metrics: list[tuple[str, str | None, str]]
    """The name and the unit of each, and a summary of its values."""
    spare_columns: list[str]
    notes: list[str]
    questions: dict[str, Question]
    """By topic. Nothing is stored while there is one."""
    rows: int
    """How many readings the batches hold."""
    repeats: set[int]
    """The positions of those that repeat an earlier one. They are found by a hash, so they are sent all the same."""
    last_time_us: int | None
    skipped: LineNotes
    refused: LineNotes
    units: dict[str, dict[str, str]]
    """By device, for every device in the file, and metric."""
    origins: dict[str, dict[str, Origin]]
    """Likewise, for InfluxDB's files."""
    zone: str | None
    """Where the devices are, if `--timezone` named a place. An offset describes just a clock."""
    states_zone: bool
    """Whether the file or the options gave the zone or the offset of the logger's clock."""
    batches: Path

    @property
    def readings(self) -> int:
        return self.rows - len(self.repeats)

    def left_out(self) -> list[str]:
        return list(left_out(self.skipped, self.refused))


def check_file(file: TextFile, options: Options, devices: KnownDevices, batches: Path) -> Plan:
    """Writes the readings to the file `batches`. Raises `Invalid` if the file cannot be read to its end."""
    options = replace(options, device_tags=devices.device_tags)
    source = open_source(file, options, devices.own_device)
    readings, survey = Readings(source, options, devices), Survey()
    series = SeriesCheck(source.label_names)
    try:
        with closing(BatchWriter(batches)) as writer:
            for entry in readings:
                if isinstance(entry, Block):
                    writer.add_block(entry)
                elif isinstance(entry, Row) and not writer.add_row(entry):
                    entry = Refused(entry.line, "it is larger than a request may be; split it")
                elif isinstance(entry, Row) and source.label_names:
                    series.add(entry)
                survey.add(entry)
    except OSError as error:
        raise Misconfigured(
            f"cannot write to {batches.parent} ({error.strerror}); set TMPDIR to a larger folder"
        ) from None
    repeats = set()
    for position, line in writer.repeats():
        survey.skipped.add(line, "the same reading as an earlier row")
        repeats.add(position)
    questions = readings.questions | series.questions() | source.questions
    if isinstance(source, JsonFile) and not source.is_export and len(survey.units) == 1:
        texts = [name for name in survey.changing(SERIES) if survey.metrics[name].has_other_text]
        for name in filterfalse(source.renaming.mentions, [*survey.changing(DEVICE), *texts]):
            questions["series"] = Question(
                f"{shown(name)} changes, so it seems to tell sensors apart, as their ids do (--device-column)",
                keep_name("It is a value", name),
            )
    for name in options.units.keys() & survey.metrics.keys():
        survey.set_unit(name, options.units[name])
    if unused := [*source.renaming.unused(), *(options.units.keys() - survey.metrics.keys())]:
        questions["names"] = Question(
            f"{listed(unused)} matches nothing in the file, which has {listed([*survey.metrics])}"
        )
    questions |= survey.questions(MARKS if source.is_export else parse_marks(options.keep))
    if not source.is_export:
        questions = dict(_against_devices(survey, devices, options)) | questions
    if not survey.readings and not survey.refused.count and not questions:
        skipped = (f"Skipped {sentence}" for sentence in survey.skipped.sentences())
        raise Invalid("\n".join(["the file holds no readings; check that it is the right one", *skipped]))
    return Plan(
        describe(file, source.facts, readings, survey),
        [(name, one.unit, one.summary) for name, one in islice(survey.metrics.items(), MAX_METRICS)],
        source.spare_columns,
        notes(survey),
        questions,
        survey.readings,
        repeats,
        survey.span[1] if survey.span else None,
        survey.skipped,
        survey.refused,
        survey.units,
        survey.origins,
        str(options.zone) if isinstance(options.zone, ZoneInfo) else None,
        source.zone is not None,
        batches,
    )


def _against_devices(survey: Survey, devices: KnownDevices, options: Options) -> Iterator[tuple[str, Question]]:
    """The questions about metrics that a device has in another unit, or under nearly the same name."""
    unnamed = {key(name): name for name in survey.metrics if name not in options.renames.values()}
    for device_id in survey.units.keys() - {UNNAMED}:
        facts = devices.facts_of(device_id)
        for name, question in facts.unit_conflicts(device_id, survey.units[device_id]):
            yield f"unit of {name}", question
        for own in facts.units:
            if own not in survey.metrics and (name := unnamed.get(key(own), own)) not in facts.units:
                cause = f"the file has {shown(name)}, and {shown(device_id)} has the metric {shown(own)}"
                same = choice(f"Store it as {own}", "rename", f"{name}={own}")
                yield f"name of {name}", Question(cause, same, keep_name("Keep them apart", name))
