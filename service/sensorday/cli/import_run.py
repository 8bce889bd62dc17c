"""An import from start to end: survey the file, stop at any open question, then store it."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from zoneinfo import ZoneInfo

import typer
from rich.console import Console
from rich.progress import Progress

from sensorday.cli.client import connect
from sensorday.cli.import_service import Service
from sensorday.cli.import_upload import Upload
from sensorday.domain.amounts import amount
from sensorday.domain.errors import Invalid, SensordayError, shown
from sensorday.importer.entries import Source
from sensorday.importer.options import Options
from sensorday.importer.run.readings import Readings
from sensorday.importer.run.report import conclude, describe
from sensorday.importer.run.survey import Survey
from sensorday.importer.sources.detect import open_source
from sensorday.importer.text.file import TextFile
from sensorday.settings import read_settings


def run_import(path: Path, options: Options, *, dry_run: bool) -> bool:
    """False if rows were refused. Raises a `SensordayError` for what stops the whole import."""
    file = TextFile(path, options.encoding)
    service = _reach_service(is_needed=not dry_run)
    options = replace(options, device_tags=(service or read_settings()).device_tags)
    with _progress(file, "Checking"):
        source = open_source(file, options, service.own_device if service else None)
        readings = _readings(source, options, service)
        survey = readings.survey()
    questions = readings.questions
    if dry_run or not questions:
        _print(describe([("File", f"{shown(path.name)}, {file.encoding}"), *source.facts], readings, survey))
    if service is None:
        # With no service to ask, these two may yet be answered by the token or the device's settings.
        _print(f"Unless the service knows: {questions.pop(key)}" for key in ("device", "zone") if key in questions)
    if questions:
        raise Invalid("\n".join([*questions.values(), "Nothing was stored."]))
    if not survey.readings and not survey.refused.count:
        _print(f"Skipped {sentence}" for sentence in survey.skipped.sentences())
        raise Invalid("the file holds no readings; check that it is the right one")
    if dry_run or service is None:
        _print(conclude(f"Dry run: {amount(survey.readings, 'reading')} to store", survey.skipped, survey.refused))
        return not survey.refused.count
    service.check_rights(list(survey.units))
    if isinstance(options.zone, ZoneInfo):
        _print(_set_zone(service, options.zone, list(survey.units)))
    upload = Upload(service)
    try:
        with _progress(file, "Storing"):
            upload.send(_readings(source, options, service))
    except (SensordayError, KeyboardInterrupt):
        _print([f"Stopped after {amount(upload.stored, 'reading')}. Run it again: nothing is stored twice."])
        raise
    _print(f"Note: {sentence}" for sentence in upload.warnings.sentences())
    _print(_set_units(service, survey))
    _print(conclude(f"{amount(upload.stored, 'reading')} stored", upload.skipped, upload.refused))
    return not upload.refused.count


def _reach_service(*, is_needed: bool) -> Service | None:
    try:
        return Service(connect())
    except SensordayError:
        if is_needed:
            raise
        return None


def _readings(source: Source, options: Options, service: Service | None) -> Readings:
    return Readings(source, options, service.own_device, service.zone_of) if service else Readings(source, options)


def _set_zone(service: Service, zone: ZoneInfo, device_ids: list[str]) -> Iterator[str]:
    """Only a named zone says where a device is, and so when its days begin. An offset describes just its clock."""
    if service.role != "admin":
        yield f"Note: {zone} is not set as the zone of the device's days, which takes an admin token"
    elif filled := [device_id for device_id in device_ids if service.fill_zone(device_id, zone)]:
        whose = shown(filled[0]) if len(filled) == 1 else amount(len(filled), "device")
        yield f"Note: {whose} had no time zone; it is now {zone}"


def _set_units(service: Service, survey: Survey) -> Iterator[str]:
    wanted = {device_id: units for device_id, units in survey.units.items() if units}
    if wanted and service.role != "admin":
        yield "Note: the file's units are not set on the metrics, which takes an admin token"
        return
    for device_id, units in wanted.items():
        for name, unit in service.fill_units(device_id, units).items():
            yield (
                f"Note: {shown(name)} of {shown(device_id)} keeps its unit {shown(unit)}, "
                f"though the file says {shown(units[name])}; values are never converted"
            )


@contextmanager
def _progress(file: TextFile, doing: str) -> Iterator[None]:
    console = Console(stderr=True)
    with Progress(console=console, transient=True, disable=not console.is_terminal) as progress:
        task = progress.add_task(doing, total=file.size + 1)
        file.on_progress = lambda bytes_read: progress.update(task, completed=bytes_read)
        yield


def _print(lines: Iterable[str]) -> None:
    for line in lines:
        typer.echo(line)
