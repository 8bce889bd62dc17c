"""Reading a file in a test the way `import` does, without a service."""

from dataclasses import dataclass
from datetime import UTC

from sensorday.domain.numbers import Scaled
from sensorday.domain.times import format_time
from sensorday.importer.entries import Row
from sensorday.importer.options import Options
from sensorday.importer.run.readings import Readings
from sensorday.importer.run.survey import Survey
from sensorday.importer.sources.detect import open_source
from sensorday.importer.text.file import TextFile


@dataclass
class Result:
    rows: list[Row]
    survey: Survey
    questions: dict[str, str]

    @property
    def times(self):
        return [format_time(row.draft.time) for row in self.rows]

    @property
    def values(self):
        """Numbers as `Decimal`, so that they compare exactly and differ from text."""
        return [
            {
                name: value.as_decimal() if isinstance(value, Scaled) else value
                for name, value in row.draft.values.items()
            }
            for row in self.rows
        ]

    @property
    def devices(self):
        return [row.draft.device_id for row in self.rows]

    @property
    def units(self):
        return {name: metric.unit for name, metric in self.survey.metrics.items() if metric.unit}

    @property
    def refused(self):
        return self.survey.refused.sentences()

    @property
    def skipped(self):
        return self.survey.skipped.sentences()


def read_path(path, **given):
    options = Options(**{"device": "d", "zone": UTC, **given})
    source = open_source(TextFile(path, options.encoding), options)
    readings = Readings(source, options)
    survey = readings.survey()
    return Result([entry for entry in Readings(source, options) if isinstance(entry, Row)], survey, readings.questions)
